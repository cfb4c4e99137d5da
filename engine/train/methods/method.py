"""What the learner asks of a kind of head."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from mlx import nn

from engine.target.model import Model
from engine.train.corpus import Conversation
from engine.train.sample import Sample

LONGEST_GAP = 2000

Config = dict[str, Any]


class Guesses(NamedTuple):
    outputs: mx.array  # [rows, width]; the target's output rows turn them into logits
    at: mx.array  # the rows whose final states they stand for


class Method:
    """Owns the network that learns, which need not be the one that is saved."""

    network: Any
    taps: tuple[int, ...]
    discount = 0.7  # the weight of each further depth in the loss

    def __init__(self, head: Any, target: Model) -> None:
        self.network, self.taps, self.target = head, head.taps, target

    def start(self, sample: Sample) -> Iterator[None]:
        """Fit the first weights. Yields wherever it may be interrupted."""
        raise NotImplementedError

    def first_guesses(self, conversation: Conversation) -> mx.array:
        """An output for each row but the first, made without that row's own state."""
        raise NotImplementedError

    def guesses(
        self, conversation: Conversation, weights: np.ndarray, chance: np.random.Generator
    ) -> list[Guesses]:
        """By depth. Where only some rows can be afforded, `weights` say which matter."""
        raise NotImplementedError

    def finished(self) -> nn.Module:
        """The head in its published layout."""
        head: nn.Module = self.network
        return head

    def tapped(self, conversation: Conversation) -> mx.array:
        states = [conversation.states[tap] for tap in self.taps]
        return mx.concatenate(states, axis=-1).astype(mx.float32)


def stretched(rows: int, chance: np.random.Generator) -> mx.array:
    """Positions. Half of the conversations get a gap, so that a head meets long distances too."""
    gap = chance.integers(LONGEST_GAP) * chance.integers(2)
    return mx.array(np.arange(rows) + gap * (np.arange(rows) > chance.integers(rows)), mx.int32)


def some_rows(weights: np.ndarray, share: float, chance: np.random.Generator) -> mx.array:
    count = max(int(share * np.count_nonzero(weights)), 2)
    odds = weights.astype(float) ** 2
    return mx.array(np.sort(chance.choice(odds.size, count, False, odds / odds.sum())), mx.int32)
