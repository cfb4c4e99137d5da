"""What a head learns: the target's distribution and final state, several guesses deep."""

from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np
from mlx import nn

from engine.cpu.functions import logsumexp, softmax
from engine.train.corpus import Conversation
from engine.train.methods.method import Guesses, Method

QUESTION_WEIGHT = 0.5  # only replies are ever drafted, but questions are text too
STATE_WEIGHT = 2.0
SHARPNESS = 1.5  # of the teacher: most replies are drawn below temperature 1


class Lesson(NamedTuple):
    conversation: Conversation  # as the head reads it
    final: mx.array  # the target's final states, which it is to predict
    output_rows: mx.array  # the target's, for the tokens that compete in this lesson
    chance: np.random.Generator


def loss(method: Method, lesson: Lesson) -> mx.array:
    final = lesson.final.astype(mx.float32)
    teacher = softmax(SHARPNESS * final @ lesson.output_rows.T)
    # The cross-entropy's linear half needs only the teacher's mean output row.
    expected = teacher @ lesson.output_rows
    weights = mx.where(mx.roll(lesson.conversation.replying, -1), 1, QUESTION_WEIGHT)
    # A few features hold most of the variance; unweighted, they would be all that is learnt.
    variance = final.var(axis=0)
    spread = variance + 0.1 * variance.mean() + 1e-6

    def error(guesses: Guesses) -> mx.array:
        outputs, at = guesses
        logits = outputs @ lesson.output_rows.T
        entropy = logsumexp(logits)[:, 0] - (outputs * expected[at]).sum(axis=-1)
        distance = (mx.square(outputs - final[at]) / spread).mean(axis=-1)
        return ((entropy + STATE_WEIGHT * distance) * weights[at]).sum() / weights[at].sum()

    levels = method.guesses(lesson.conversation, np.array(weights), lesson.chance)
    shares = method.discount ** mx.arange(len(levels))
    return (shares * mx.stack([error(level) for level in levels])).sum() / shares.sum()


def gradients(method: Method, lesson: Lesson) -> dict[str, Any]:
    found: dict[str, Any] = nn.value_and_grad(method.network, loss)(method, lesson)[1]
    return found
