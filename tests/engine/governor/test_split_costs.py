"""The governor on a cluster: every pass pays for the link, and no step is pipelined."""

from dataclasses import replace

import pytest

from tests.engine.governor.curves import CURVES
from tests.engine.governor.simulation import Head, Machine, Task, Text, play

LINK = 0.5  # of a pass of one row
LENGTH = 300


class SplitMachine(Machine):
    def __init__(self):
        super().__init__(CURVES["M3 Ultra"])

    def seconds(self, rows, forks=False):
        return super().seconds(max(rows, 1), forks) + LINK

    def calibrate(self):
        return replace(super().calibrate(), pipelines=False)

    def submit_ahead(self, passes):
        raise AssertionError("the other ranks cannot be told a root that is not known")


def test_the_gauges_plain_step_follows_live_rounds():
    machine = SplitMachine()
    costs = machine.calibrate()
    for step in costs.steps[:2]:  # as if they were timed while the link was busy
        step.seconds *= 1.15
    outcome = play(machine, Text(Task(0.6, 0), LENGTH), [], costs=costs)
    assert outcome.reports[-1].plain_seconds == pytest.approx(1 + LINK, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_it_is_near_the_best_fixed_budget_and_parks_a_useless_head(seed):
    text = Text(Task(0.6, 0), LENGTH, seed)
    best = max(play(SplitMachine(), text, [Head()], budget).speedup for budget in (1, 3, 7))
    assert play(SplitMachine(), text, [Head()]).speedup >= 0.95 * best > 1.2
    assert play(SplitMachine(), text, [Head(useless=True)]).speedup >= 0.97
