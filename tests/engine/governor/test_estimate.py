"""The estimate's cost model, against what other engines publish."""

import pytest

from tests.benchmarks.estimate import PEERS, TREE_GAIN, peer_speedup, tree_gain


@pytest.mark.parametrize("peer", PEERS)
def test_it_gives_a_peers_published_speedup_within_10_percent(peer):
    chip, published = PEERS[peer]
    assert peer_speedup(chip) == pytest.approx(published, rel=0.1)


def test_its_texts_give_a_tree_the_published_gain():
    assert tree_gain() == pytest.approx(TREE_GAIN, abs=0.04)
