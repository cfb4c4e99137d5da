"""The simulated cases that the governor is held to, each with its bound, for any curve and seed.

The tests run seed 0 of each. `tests.benchmarks.governor` runs as many as it is asked for.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from engine.drafters.protocol import Needs
from engine.governor.statistics import DrafterStatistics
from tests.engine.governor.curves import CURVES, Curve
from tests.engine.governor.simulation import Head, Machine, Pattern, Task, Text, play

TASKS = {
    "hard": Task(0.25, 0),
    "prose": Task(0.5, 0),
    "code": Task(0.8, 0.1),
    "edit": Task(0.6, 0.8),
}
FOREIGN = Task(0.6, 0, foreign=0.8)  # a head trained on other text: as sure as ever, seldom right
BUDGETS = (1, 2, 3, 7, 15, 31)
LENGTH = 400
EARLIER = 1_000_000  # added to a seed, for the reply before


class Scenario(NamedTuple):
    run: Callable  # from a curve and a seed to its figures, by name
    bounds: dict  # the least that each may be


@cache
def text_of(task, length, seed):
    return Text(task, length, seed)


def against_fixed_choices(curve, seed):
    """`auto` over plain decoding, and over the best fixed drafter and budget: the worst task's."""
    over_plain, over_fixed = [], []
    for task in TASKS.values():
        auto = play(Machine(curve), text_of(task, LENGTH, seed), [Pattern(), Head()]).speedup
        over_plain.append(auto)
        over_fixed.append(auto / max(_speedup(curve, *each) for each in _fixed_choices(task, seed)))
    return {"over plain decoding": min(over_plain), "over the best fixed choice": min(over_fixed)}


def useless_head(curve, seed):
    """Three short replies in a row, with a head that is never right."""
    figures, later = {}, []
    for length in (16, 96):
        texts = [text_of(TASKS["prose"], length, 3 * seed + turn) for turn in range(3)]
        first, *others = _over_plain(curve, texts, Head(useless=True))
        figures[f"a useless head's first reply of {length} tokens"] = first
        later += others
    return figures | {"its later replies": min(later)}


def foreign_head(curve, seed):
    """The worst of ten short replies of each length, after one of 96 tokens has shown that the
    head does not suit such text."""
    first, short = text_of(FOREIGN, 96, 99 + seed * EARLIER), []
    for length in (8, 16, 32):
        texts = [text_of(FOREIGN, length, 10 * seed + turn) for turn in range(10)]
        short += _over_plain(curve, [first, *texts], Head(needs=Needs()))[1:]
    return {"a head for other text, in 8 to 32 tokens": min(short)}


def recovery(curve, seed):
    """Code after 200 tokens that the head missed, or was unsure of, over the same code afresh."""
    code, figures = text_of(TASKS["code"], LENGTH, seed), {}
    for name, task in (("missed", FOREIGN), ("hard", TASKS["hard"])):
        _, after = _in_a_row(curve, [text_of(task, 200, seed + EARLIER), code], Head())
        figures[f"the reply after a {name} one"] = after / _fresh_code(curve, seed)
    return figures


def recovery_within_a_reply(curve, seed):
    """100 missed tokens and then code, over plain decoding and then that code afresh."""
    text, code = Text(FOREIGN, 100 + LENGTH, seed + EARLIER), text_of(TASKS["code"], LENGTH, seed)
    text.beliefs[100:], text.tokens[100:] = code.beliefs, code.tokens
    ideal = text.length / (100 + LENGTH / _fresh_code(curve, seed))
    return {"a reply that turns easy": play(Machine(curve), text, [Head()]).speedup / ideal}


def missed_after_good(curve, seed):
    texts = [text_of(TASKS["code"], 200, seed + EARLIER), text_of(FOREIGN, 200, seed)]
    return {"a missed reply after a good one": _over_plain(curve, texts, Head())[1]}


def dear_trees(curve, seed):
    """A fork doubles a pass. Over the same machine with a target that takes only chains."""
    dear, text = replace(curve, forks=curve.passes), text_of(TASKS["code"], LENGTH, seed)
    free, chains = (play(Machine(dear), text, [Head()], forks=f).speedup for f in (True, False))
    return {"with dear trees, over chains": free / chains}


SCENARIOS = [
    Scenario(
        against_fixed_choices, {"over plain decoding": 0.97, "over the best fixed choice": 0.95}
    ),
    Scenario(
        useless_head,
        {
            "a useless head's first reply of 16 tokens": 0.88,
            "a useless head's first reply of 96 tokens": 0.97,
            "its later replies": 0.99,
        },
    ),
    Scenario(foreign_head, {"a head for other text, in 8 to 32 tokens": 0.98}),
    Scenario(recovery, {"the reply after a missed one": 0.9, "the reply after a hard one": 0.9}),
    Scenario(recovery_within_a_reply, {"a reply that turns easy": 0.85}),
    Scenario(missed_after_good, {"a missed reply after a good one": 0.9}),
    Scenario(dear_trees, {"with dear trees, over chains": 0.95}),
]


@cache
def _fresh_code(curve, seed):
    return play(Machine(curve), text_of(TASKS["code"], LENGTH, seed), [Head()]).speedup


def _in_a_row(curve, texts, head):
    statistics = DrafterStatistics()
    return [play(Machine(curve), text, [head], statistics=statistics).speedup for text in texts]


def _over_plain(curve, texts, head):
    """Against plain replies of the same lengths, whose first steps are not pipelined either."""
    plain = [_plain_speedup(curve.seconds(1) / curve.pipelined, text.length) for text in texts]
    return [
        speedup / each for speedup, each in zip(_in_a_row(curve, texts, head), plain, strict=True)
    ]


@cache
def _plain_speedup(single_row, length):
    machine = Machine(Curve({1: single_row, 32: single_row}, pipelined=1.0))
    return play(machine, text_of(FOREIGN, length, 0), []).speedup


@cache
def _fixed_choices(task, seed):
    """Each one's passes by rows, and its draft steps. They are the same on every machine."""
    text, curve = text_of(task, LENGTH, seed), CURVES["H100"]
    drafters = (Pattern(), Head()) if any(text.copied) else (Head(),)
    outcomes = [play(Machine(curve), text, [d], budget) for d in drafters for budget in BUDGETS]
    return [
        (Counter(each.rows), sum(report.draft_seconds for report in each.reports) / curve.step)
        for each in outcomes
    ]


def _speedup(curve, passes, steps):
    seconds = sum(curve.seconds(rows) * times for rows, times in passes.items())
    return LENGTH * curve.pipelined / (seconds + steps * curve.step)
