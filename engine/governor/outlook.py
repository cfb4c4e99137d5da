"""What a neural drafter's next tree will probably be worth, before paying for it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from engine.tree import Node, node_depths, path_chances

MAX_DEPTH = 8
RANKS = 6
SLOWEST_GAIN = 0.1


class Outlook:
    """The typical recent tree: each level's best path chances, relative to the level above."""

    def __init__(self) -> None:
        self._ratios = np.zeros((MAX_DEPTH, RANKS))
        self._ratios[:, :2] = 0.85, 0.15  # hopeful, so that a new drafter is tried
        self._seen = np.zeros(MAX_DEPTH)

    def chances(self) -> NDArray[np.float64]:
        """Path chances by level and rank."""
        above = np.concatenate([[1.0], np.cumprod(self._ratios[:-1, 0])])
        return np.asarray(self._ratios * above[:, None])

    def saw(self, nodes: Sequence[Node]) -> None:
        levels = by_level(nodes)
        drafted = int(np.count_nonzero(levels[:, 0]))
        for level in range(drafted):
            ratios = levels[level] / (levels[level - 1, 0] if level else 1.0)
            self._seen[level] += 1
            gain = max(1 / (self._seen[level] + 1), SLOWEST_GAIN)
            self._ratios[level] += gain * (ratios - self._ratios[level])
        if drafted:
            # Levels that were not drafted drift towards the last that was, so depth can return.
            deeper = self._ratios[drafted:]
            deeper += SLOWEST_GAIN * (self._ratios[drafted - 1] - deeper)


def by_level(nodes: Sequence[Node]) -> NDArray[np.float64]:
    levels: list[list[float]] = [[] for _ in range(MAX_DEPTH)]
    for depth, chance in zip(node_depths(nodes), path_chances(nodes), strict=True):
        if depth <= MAX_DEPTH:
            levels[depth - 1].append(chance)
    return np.array([sorted(level + [0.0] * RANKS, reverse=True)[:RANKS] for level in levels])
