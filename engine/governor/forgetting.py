"""How fast the governor's estimates forget. Both spans are in tokens."""

import math

PASSING = 100  # for which a text stays as easy, or as well suited to a drafter, as it is now
LASTING = 2000  # that a drafter's record covers, over all replies


def kept(tokens: float, span: int) -> float:
    """The share of the evidence that still counts after so many tokens."""
    return math.exp(-tokens / span)
