"""Noise on the states that a head reads while it learns.

A state tells its row from all others, so a head that sees it clearly learns the text by heart.
"""

from collections.abc import Iterable, Mapping

import mlx.core as mx
import numpy as np

from engine.train.corpus import Conversation

STRENGTH = 0.25  # in standard deviations of each feature
SPARE_ROWS = 4096


class Blur:
    """Cuts its noise from one stock, as drawing it afresh would take much of a CPU's time."""

    def __init__(self, sample: Mapping[int, mx.array], longest: int) -> None:
        self._scales = {tap: STRENGTH * states.std(axis=0) for tap, states in sample.items()}
        width = next(iter(self._scales.values())).size
        self._stock = mx.random.normal((longest + SPARE_ROWS, width))
        mx.eval(self._scales, self._stock)

    def __call__(
        self, conversation: Conversation, taps: Iterable[int], chance: np.random.Generator
    ) -> Conversation:
        def blurred(tap: int) -> mx.array:
            start = int(chance.integers(SPARE_ROWS))
            noise = self._stock[start : start + conversation.tokens.size]
            return conversation.states[tap] + self._scales[tap] * noise

        return conversation._replace(states={tap: blurred(tap) for tap in taps})
