"""Chains and trees from several positions' logits, against a search of every path."""

from itertools import product

import numpy as np
import pytest

from engine.drafters.growth import MIN_CHANCE
from engine.drafters.protocol import Budget
from engine.drafters.ranking_fit import MODEL_PRIOR
from engine.drafters.scorer import DraftScorer
from engine.drafters.slots import Linked, draft_linked, draft_slots
from engine.records import ROOT
from engine.request import Sampling
from engine.sampling.sampler import Purpose, Sampler
from engine.tree import best_branch, path_chances

# isort: split
import mlx.core as mx

VOCABULARY, SLOTS, TEXT = 7, 3, [2, 5]


def scorer(vocabulary=VOCABULARY, token_ids=None, rule="coupled", **sampling):
    sampler = Sampler(Sampling(**sampling), Sampling(), rule, vocabulary)
    return DraftScorer(sampler, TEXT, token_ids, MODEL_PRIOR.mean)


def tables(seed, linked):
    """Probabilities by slot, previous token and token."""
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet([0.5] * VOCABULARY, (SLOTS, VOCABULARY if linked else 1))
    return np.broadcast_to(chances, (SLOTS, VOCABULARY, VOCABULARY)).copy()


def draft(chances, linked, budget, how, confidence=None):
    logits = mx.log(mx.array(chances))
    if not linked:
        return draft_slots(logits[:, 0], budget, how, "slots")

    def link(slot, previous):
        stated = None if confidence is None else mx.full(previous.shape, confidence)
        return Linked(logits[slot, previous], stated)

    return draft_linked(link, SLOTS, budget, how, "slots")


def paths(tree):
    tokens = [TEXT[-1], *(node.token for node in tree.nodes)]
    return [tuple(tokens[row] for row in lineage[1:]) for lineage in tree.lineages[1:]]


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_the_tree_holds_the_likeliest_paths(seed, linked):
    chances = tables(seed, linked)
    every = {
        path: np.prod(chances[range(depth), (TEXT[-1], *path[:-1]), path])
        for depth in range(1, SLOTS + 1)
        for path in product(range(VOCABULARY), repeat=depth)
    }
    best = [path for path in sorted(every, key=every.get)[:-11:-1] if every[path] >= MIN_CHANCE]
    tree = draft(chances, linked, Budget(10, SLOTS, True), scorer())
    assert paths(tree) == best
    assert path_chances(tree.nodes) == pytest.approx([every[path] for path in best], rel=1e-4)


@pytest.mark.parametrize("linked", [False, True])
@pytest.mark.parametrize("forks", [False, True])
def test_a_drafter_that_knows_the_target_foresees_its_coupled_draws(linked, forks):
    for seed in range(5):
        chances, how, drawn = tables(seed, linked), scorer(temperature=1.0, seed=seed), [TEXT[-1]]
        for slot in range(SLOTS):
            row = mx.log(mx.array(chances[slot, drawn[-1]]))[None]
            drawn.append(how.sampler.perturb(row, 1, [slot], Purpose.TARGET).argmax().item())
        nodes = draft(chances, linked, Budget(50, SLOTS, forks), how).nodes
        assert [nodes[index].token for index in best_branch(nodes)] == drawn[1:]


@pytest.mark.parametrize("confidence", [0.1, 0.95])
def test_a_stated_confidence_moves_the_best_guess_and_bounds_its_rivals(confidence):
    chances = tables(0, True)
    tree = draft(chances, True, Budget(30, SLOTS, True), scorer(), confidence)
    best, *rivals = (node for node in tree.nodes if node.parent == ROOT)
    own = chances[0, TEXT[-1]]
    assert best.token == own.argmax()
    assert best.chance == pytest.approx((confidence * own.max()) ** 0.5)
    assert best.chance + sum(node.chance for node in rivals) <= 1


def test_a_drawn_chain_carries_its_distribution_over_the_targets_vocabulary():
    ids, chances = mx.arange(VOCABULARY) * 3, tables(0, False)
    how = scorer(30, ids, "rejection", temperature=1.0, seed=0)
    chain = draft(chances, False, Budget(SLOTS, SLOTS, False), how)
    np.testing.assert_allclose(np.array(chain.drawn_from[:, ids]), chances[:, 0], atol=1e-5)
    assert all(node.token % 3 == 0 for node in chain.nodes)


def test_a_hopeless_head_still_offers_its_best_guess():
    flat = mx.zeros((SLOTS, 500)).at[0, 7].add(0.1)
    (node,) = draft_slots(flat, Budget(8, SLOTS, True), scorer(500), "slots").nodes
    assert node.token == 7
    assert node.chance < MIN_CHANCE
