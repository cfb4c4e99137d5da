"""What a round costs when several sequences share its pass.

The staircase that was measured for one sequence gives the price of rows. What company adds to it
is learnt here from live rounds, apart from the stored costs, which stay those of a lone reply.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from engine.governor.costs import Costs

MAX_GUESSES = 64  # in one pass, of all sequences together
SLOWEST_GAIN = 0.1
OUTLIER = 0.5  # of a round's expected time; one stall must not teach more than this
RELENTING = 0.99  # a plain round; the surcharge on guessing fades, so that it is tried again


class Quote(NamedTuple):
    sequences: int
    plain: float  # seconds for a pipelined round without guesses
    passes: NDArray[np.float64]  # and for a round with 0, 1, 2… guesses


@dataclass
class _Extra:
    """Seconds over the staircase: each sequence's attention, sampling and work on the host."""

    seconds: float = 0.0
    seen: int = 0

    def saw(self, seconds: float, expected: float) -> None:
        self.seen += 1
        surprise = min(max(seconds - expected, -OUTLIER * expected), OUTLIER * expected)
        self.seconds += max(1 / self.seen, SLOWEST_GAIN) * surprise


class Tariff:
    def __init__(self) -> None:
        self._plain: dict[int, _Extra] = defaultdict(_Extra)  # by the number of sequences
        self._guessing: dict[int, _Extra] = defaultdict(_Extra)

    def quote(self, costs: Costs, positions: Sequence[int], taken: int = 0) -> Quote:
        """`taken` rows are spoken for, besides one for each sequence."""
        count, context = len(positions), sum(positions) // len(positions)
        measured = costs.passes(context)
        rows = np.arange(count + taken, count + taken + MAX_GUESSES + 1)
        # Past the widest step a pass is taken to cost its rows, as several passes would.
        passes = measured[np.minimum(rows, measured.size) - 1] * np.maximum(rows / measured.size, 1)
        plain = passes[0] - max(measured[0] - costs.plain(context), 0)
        least = -plain / 2  # the staircase may have been corrected since the extras were learnt
        return Quote(
            count,
            float(plain + max(self._plain[count].seconds, least)),
            passes + max(self._guessing[count].seconds, least),
        )

    def saw_plain(self, quote: Quote, seconds: float) -> None:
        plain, guessing = self._plain[quote.sequences], self._guessing[quote.sequences]
        plain.saw(seconds, quote.plain)
        guessing.seconds = plain.seconds + RELENTING * max(guessing.seconds - plain.seconds, 0)

    def saw_guessing(self, quote: Quote, guesses: int, seconds: float) -> None:
        """Plain rounds are presumed no dearer than last seen, so doubt ends in timing them."""
        plain, guessing = self._plain[quote.sequences], self._guessing[quote.sequences]
        guessing.saw(seconds, float(quote.passes[guesses]))
        plain.seconds = min(plain.seconds, guessing.seconds)
