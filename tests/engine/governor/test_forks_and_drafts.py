"""A tree is priced apart from a chain, and a draft at the length of its context."""

from dataclasses import replace

import pytest

from engine.drafters.protocol import Needs
from engine.governor.costs import Costs, DraftCost, Step
from tests.engine.governor.curves import CURVES
from tests.engine.governor.scenarios import TASKS
from tests.engine.governor.simulation import Client, Head, Machine, Text, play, serve

CHEAP = CURVES["M5 Max"]
DEAR = replace(CHEAP, forks={4: 1.0})
LONG = 32_000


def forked_share(curve, costs=None, length=300):
    return play(Machine(curve), Text(TASKS["code"], length), [Head()], costs=costs).forked


def test_only_a_chip_on_which_trees_are_dear_gets_chains():
    assert forked_share(DEAR) == 0
    assert forked_share(replace(CHEAP, forks={4: 0.05})) > 0.7


def test_a_batch_gets_chains_there_too():
    clients = [Client(Text(TASKS["code"], 100, seed), [Head()]) for seed in range(2)]
    assert serve(Machine(DEAR), clients) > 1.5
    assert [client.forked for client in clients] == [0, 0]


def test_live_rounds_find_trees_dear_and_lay_that_neither_to_chains_nor_to_the_gauge():
    costs = Machine(CHEAP).calibrate()
    assert forked_share(DEAR, costs, length=600) > 0
    assert forked_share(DEAR, costs) < 0.15
    assert costs.passes(0)[7] == pytest.approx(CHEAP.seconds(8), rel=0.1)
    assert costs.plain(0) == pytest.approx(CHEAP.pipelined, rel=0.1)


def test_trees_that_stalls_have_overpriced_are_tried_again():
    costs = Machine(DEAR).calibrate()
    for _ in range(2500):
        costs.saw_pass(8, 100, CHEAP.seconds(8))
    assert forked_share(CHEAP, costs) > 0.5


class GrowingHead(Machine):
    """Its head's steps take three times as long at the long context."""

    def draft_seconds(self, steps, context):
        return super().draft_seconds(steps, context) * (1 + 2 * context / LONG)


@pytest.mark.parametrize("forks", [True, False], ids=["a tree", "a lazy chain"])
def test_a_heads_step_is_learnt_at_a_long_context_and_not_laid_to_short_ones(forks):
    class LazyHead(Head):
        def propose(self, *asked):
            tree, steps = super().propose(*asked)
            return replace(tree, levels=tree.levels * forks), steps

    machine, head = GrowingHead(CHEAP), LazyHead(needs=Needs())
    costs = machine.calibrate()
    play(machine, Text(TASKS["code"], 800), [head], prompt=LONG, costs=costs, forks=forks)
    assert costs.draft("head", 4, LONG) == pytest.approx(machine.draft_seconds(4, LONG), rel=0.2)
    assert costs.draft("head", 4, 0) == pytest.approx(machine.draft_seconds(4, 0), rel=0.03)


def test_until_then_it_grows_with_the_context_as_a_pass_does():
    costs = Costs([Step(rows, 0.03, 0.03 / LONG) for rows in (0, 1)])
    costs.add_draft("head", DraftCost(0.002, 0.001))
    assert [costs.draft("head", 3, n) for n in (0, LONG)] == pytest.approx([0.004, 0.008])
