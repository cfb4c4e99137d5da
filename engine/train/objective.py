"""What a head learns: the target's distribution and final state, several guesses deep.

As in EAGLE-3, deeper guesses start from the head's own states, so they hold when it drafts.
"""

from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from mlx import nn

from engine.cache.cache import Cache
from engine.cpu.functions import logsumexp, softmax
from engine.heads.head import Head
from engine.train.corpus import Conversation

DEPTH_WEIGHTS = (1.0, 0.7, 0.5)
DEEP_SHARE = 0.45  # of the rows, that are followed past the first guess
QUESTION_WEIGHT = 0.5  # only replies are ever drafted, but questions are text too
STATE_WEIGHT = 20.0
SHARPNESS = 1.5  # of the teacher: most replies are drawn below temperature 1
LONGEST_GAP = 2000

_NO_TARGET = Cache(list)  # the heads that Hunch trains never read the target's keys


class Lesson(NamedTuple):
    conversation: Conversation  # as the head reads it
    final: mx.array  # the target's final states, which it is to predict
    output_rows: mx.array  # the target's, for the tokens that compete in this lesson
    skip: int  # rows of the template's preamble, which are the same everywhere
    depth: int
    chance: np.random.Generator


class Unrolled:
    """A head's cache during training.

    A deeper row sees the first guesses' keys up to its own start, then its own line of guesses.
    """

    shares_attention = True

    def __init__(self, positions: mx.array) -> None:
        self._positions = self.offset = positions
        self._starts = mx.arange(positions.size)
        self._stored: list[tuple[mx.array, mx.array]] = []

    def deepen(self, starts: mx.array) -> None:
        self._starts = starts
        self.offset = self._positions[starts] + len(self._stored)

    def make_mask(self, rows: int, **_: Any) -> mx.array:
        earlier = self._starts[:, None] >= mx.arange(self._positions.size)
        return mx.concatenate([earlier, *[mx.eye(rows, dtype=mx.bool_)] * len(self._stored)], 1)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        self._stored.append((keys, values))
        keys, values = (mx.concatenate(list(parts), 2) for parts in zip(*self._stored, strict=True))
        return keys, values


def first_guesses(head: Head, conversation: Conversation, cache: Unrolled) -> tuple[mx.array, ...]:
    """Row t's output stands for the target's final state at t + 1."""
    tapped = mx.concatenate([conversation.states[tap][:-1] for tap in head.taps], axis=-1)
    states = head.project(tapped[None].astype(mx.float32))
    return head(conversation.tokens[None, 1:], states, [cache], _NO_TARGET)


def loss(head: Head, lesson: Lesson) -> mx.array:
    tokens, replying, _ = lesson.conversation
    final = lesson.final.astype(mx.float32)
    teacher = softmax(SHARPNESS * final @ lesson.output_rows.T)
    weights = mx.where(mx.roll(replying, -1), 1, QUESTION_WEIGHT)
    weights *= mx.arange(tokens.size) >= lesson.skip
    # A few features hold most of the variance; unweighted, they would be all that is learnt.
    variance = final[lesson.skip :].var(axis=0)
    spread = variance + 0.1 * variance.mean() + 1e-6

    def error(outputs: mx.array, at: mx.array) -> mx.array:
        logits = outputs @ lesson.output_rows.T
        entropy = logsumexp(logits)[:, 0] - (teacher[at] * logits).sum(axis=-1)
        distance = (mx.square(outputs - final[at]) / spread).mean(axis=-1)
        return ((entropy + STATE_WEIGHT * distance) * weights[at]).sum() / weights[at].sum()

    cache = Unrolled(_positions(tokens.size - 1, lesson.chance))
    outputs, states = first_guesses(head, lesson.conversation, cache)
    total = error(outputs[0], mx.arange(1, tokens.size))
    starts = _deep_starts(np.array(weights)[: -len(DEPTH_WEIGHTS)], lesson.chance)
    states = states[:, starts]
    for depth, weight in enumerate(DEPTH_WEIGHTS[1 : lesson.depth], start=2):
        cache.deepen(starts)
        outputs, states = head(tokens[starts + depth][None], states, [cache], _NO_TARGET)
        total += weight * error(outputs[0], starts + depth)
    return total / sum(DEPTH_WEIGHTS[: lesson.depth])


def gradients(head: Head, lesson: Lesson) -> dict[str, Any]:
    found: dict[str, Any] = nn.value_and_grad(head, loss)(head, lesson)[1]
    return found


def _positions(rows: int, chance: np.random.Generator) -> mx.array:
    """Half of the conversations get a gap, so that the head meets long distances too."""
    gap = chance.integers(LONGEST_GAP) * chance.integers(2)
    return mx.array(np.arange(rows) + gap * (np.arange(rows) > chance.integers(rows)), mx.int32)


def _deep_starts(weights: np.ndarray, chance: np.random.Generator) -> mx.array:
    count = max(int(DEEP_SHARE * np.count_nonzero(weights)), 2)
    odds = weights.astype(float) ** 2
    return mx.array(np.sort(chance.choice(odds.size, count, False, odds / odds.sum())), mx.int32)
