"""What a pass and a draft cost on this machine: measured once, then corrected by live rounds."""

import math
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

PIPELINED = 0  # stands among the row counts for a plain step that overlaps the next

HEAT_GAIN = 0.1
EVEN_CONTEXT = 2048  # tokens; here a surprise is laid half to the context and half to the pass
SLOWEST_GAIN = 0.02
OUTLIER = math.log(1.5)  # one stalled round must not teach more than this
DOUBTFUL = math.log(1.15)  # wide passes have drifted so far that plain ones may have too
DISPROVED = 1.2  # times a round that was really played; no plain step costs as much


@dataclass
class Step:
    """One step of the cost staircase."""

    rows: int
    seconds: float  # with an empty context
    per_token: float  # more, for each token of context
    seen: int = 0

    def at(self, context: int) -> float:
        return self.seconds + self.per_token * context

    def correct(self, factor: float, attention: float, context: int) -> None:
        """Scale the cost at this context, and add `attention` seconds to it through the slope."""
        wanted = self.at(context) * factor + attention
        self.per_token = max(self.per_token + attention / max(context, 1), 0)
        self.seconds = max(wanted - self.per_token * context, self.seconds / 2)


@dataclass
class DraftCost:
    first: float  # seconds for the first level of a draft
    deeper: float  # and for each further one


@dataclass
class Costs:
    steps: list[Step]  # PIPELINED, then rising row counts
    drafts: dict[str, DraftCost] = field(default_factory=dict)
    heat: float = 1.0  # how much slower than when measured the whole machine now runs
    drift: float = 0.0  # of wide passes since a plain step was last timed, as a logarithm
    pipelines: bool = True  # if not, a plain step is a pass of one row, and is corrected as one

    @property
    def in_doubt(self) -> bool:
        """Whether only timing a plain step can tell dear rows from a slow machine."""
        return abs(self.drift) > DOUBTFUL

    def plain(self, context: int) -> float:
        return self._seconds(self.steps[0 if self.pipelines else 1], context)

    def passes(self, context: int) -> NDArray[np.float64]:
        """Seconds for a pass over a tree of 0, 1, 2… nodes.

        Nothing is known between two steps, so the dearer of the two is assumed.
        """
        seconds = np.array([step.at(context) for step in self.steps[1:]])
        below, above = _neighbours(tuple(step.rows for step in self.steps[1:]))
        return np.asarray(self.heat * np.maximum(seconds[below], seconds[above]))

    def draft(self, drafter: str, depth: int) -> float:
        cost = self.drafts[drafter]
        return self.heat * (cost.first + cost.deeper * (depth - 1)) if depth else 0.0

    def saw_pass(self, rows: int, context: int, seconds: float) -> None:
        """A step's first surprises mean it was mismeasured; later ones, that the machine changed.

        Keeping the two apart stops a dear wide pass from raising the gauge's plain baseline. The
        longer the context, the more of a surprise goes to the slope, so that short contexts keep
        their costs.
        """
        step = next((step for step in self.steps if step.rows == rows), None)
        if step is None:
            return
        surprise = _surprise(seconds, self._seconds(step, context))
        to_slope = context**2 / (context**2 + EVEN_CONTEXT**2)
        step.seen += 1
        own, alike = max(1 / (step.seen + 1), SLOWEST_GAIN), [step]
        if rows > 1:
            self.drift += own * surprise
            alike += self._unseen_above(rows)
        elif self.in_doubt:
            own, self.drift = 0.5, surprise / 2
            alike = [other for other in self.steps if other.rows <= 1] + self._unseen_above(1)
        before, change = step.at(context), math.expm1(own * surprise)
        for other in alike:
            other.correct(1 + (1 - to_slope) * change, to_slope * change * before, context)
        common = HEAT_GAIN * (1 - 2 * own) * surprise
        self.heat *= math.exp((1 - to_slope) * common)
        self.drift += common * (rows > 1)
        for other in self.steps:
            other.correct(1, to_slope * common * before, context)

    def saw_at_most(self, rows: int, context: int, seconds: float) -> None:
        """A stall only ever adds time, so one quick round proves that the machine was busy when
        it was measured. Waiting for more proof would leave the gauge flattering."""
        if 0 < DISPROVED * seconds < self.plain(context):
            passes = self.passes(context)
            self.heat *= seconds / float(passes[min(rows, passes.size) - 1])
            self.drift = 0.0

    def add_draft(self, drafter: str, now: DraftCost) -> None:
        self.drafts[drafter] = DraftCost(now.first / self.heat, now.deeper / self.heat)

    def saw_draft(self, drafter: str, depth: int, seconds: float) -> None:
        factor = math.exp(HEAT_GAIN * _surprise(seconds, self.draft(drafter, depth)))
        cost = self.drafts[drafter]
        cost.first, cost.deeper = cost.first * factor, cost.deeper * factor

    def _unseen_above(self, rows: int) -> list[Step]:
        """Each follows the nearest seen step below it; following several would compound them."""
        return list(takewhile(lambda step: not step.seen, (s for s in self.steps if s.rows > rows)))

    def _seconds(self, step: Step, context: int) -> float:
        return self.heat * step.at(context)


def cheapest_row(passes: NDArray[np.float64]) -> float:
    """Seconds that each draft token adds to a pass, on the step where that is least."""
    added = passes[1:] - passes[0]
    return float((added / np.arange(1, added.size + 1)).min())


@cache
def _neighbours(rows: tuple[int, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For 1, 2, 3… rows, the steps at or below and at or above that many."""
    wanted = np.arange(1, rows[-1] + 1)
    return np.maximum(np.searchsorted(rows, wanted, "right") - 1, 0), np.searchsorted(rows, wanted)


def _surprise(seconds: float, expected: float) -> float:
    return min(max(math.log(max(seconds, 1e-9) / expected), -OUTLIER), OUTLIER)
