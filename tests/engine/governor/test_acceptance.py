"""What is learnt of each drafter's confidence, and of several drafters together."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.governor.statistics import DrafterStatistics
from engine.records import ROOT
from engine.tree import Node
from tests.engine.governor.simulation import Block, Head, Pattern

DRAFTERS = [Pattern(), Block(), Head()]


def guess(token, chance):
    return [Node(token, ROOT, chance, "")]


def saw(tracker, nodes, token):
    tracker.saw_outcome(nodes, [token])
    tracker.saw_tokens(1)


def test_an_overconfident_drafter_is_calibrated():
    tracker = DrafterStatistics().tracker("overconfident")
    for round_ in range(400):
        saw(tracker, guess(1, 0.9), 1 if round_ % 4 == 0 else 2)
    assert tracker.calibrate(guess(1, 0.9))[0].chance == pytest.approx(0.25, abs=0.06)


def test_a_drafter_that_is_overconfident_only_when_sure_keeps_its_modest_guesses():
    tracker = DrafterStatistics().tracker("uneven")
    for round_ in range(400):
        saw(tracker, guess(1, 0.9), 1 if round_ % 4 == 0 else 2)
        saw(tracker, guess(1, 0.5), 1 if round_ % 2 == 0 else 2)
    assert tracker.calibrate(guess(1, 0.5))[0].chance == pytest.approx(0.5, abs=0.08)


def test_one_missed_reply_among_good_ones_is_laid_to_its_text():
    statistics = DrafterStatistics()
    for right_of_ten in (8, 8, 8, 8, 1):
        tracker = statistics.tracker("head")
        for round_ in range(200):
            saw(tracker, guess(1, 0.8), 1 if round_ % 10 < right_of_ten else 2)
    assert tracker.calibrate(guess(1, 0.8))[0].chance < 0.2
    assert statistics.tracker("head").calibrate(guess(1, 0.8))[0].chance > 0.55


def taught(rounds, count):
    """A gate's chances for each round's guesses, after it has seen `count` of those rounds."""
    gate, chance = DrafterStatistics().gate(DRAFTERS, "greedy"), random.Random(0)
    for _ in range(count):
        offers, odds = chance.choice(rounds)
        gate.saw(gate.merge(offers), chance.choices(range(len(odds)), odds))
    return [[node.chance for node in gate.merge(offers).nodes] for offers, _ in rounds]


def test_the_gate_learns_that_a_drafter_adds_nothing_to_another():
    agree = [guess(1, 0.6), [], guess(1, 0.6)], (0.4, 0.6)
    differ = [guess(2, 0.6), [], guess(1, 0.6)], (0.39, 0.6, 0.01)
    (both,), (other, head) = taught([agree, differ], 800)
    assert (both, head, other) == pytest.approx((0.6, 0.6, 0.01), abs=0.08)


def test_a_drafter_alone_at_a_position_keeps_its_chance():
    deep = [*guess(1, 0.6), Node(2, 0, 0.3, "")]
    ((_, below),) = taught([([guess(1, 0.6), [], deep], (0.9, 0.1))], 100)
    assert below == pytest.approx(0.3)


@st.composite
def trees(draw):
    nodes = []
    for _ in range(draw(st.integers(0, 8))):
        parent, token = draw(st.integers(ROOT, len(nodes) - 1)), draw(st.integers(0, 2))
        if not any((node.parent, node.token) == (parent, token) for node in nodes):
            nodes.append(Node(token, parent, draw(st.floats(0.01, 0.33)), ""))
    return nodes


def texts(nodes):
    spelled = []
    for node in nodes:
        spelled.append((*(() if node.parent == ROOT else spelled[node.parent]), node.token))
    return spelled


@given(st.lists(trees(), min_size=3, max_size=3))
def test_a_merged_tree_holds_each_guess_once_with_chances_that_add_up(offers):
    merged = DrafterStatistics().gate(DRAFTERS, "greedy").merge(offers).nodes
    assert sorted(texts(merged)) == sorted({text for nodes in offers for text in texts(nodes)})
    for parent in range(ROOT, len(merged)):
        assert sum(node.chance for node in merged if node.parent == parent) < 1
