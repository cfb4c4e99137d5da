"""The text that a head's first weights are fitted to, and what all heads take from it."""

from collections.abc import Callable, Iterator, Sequence

import mlx.core as mx
import numpy as np

from engine.target.model import Model
from engine.target.wiring import FINAL
from engine.train.corpus import Conversation
from engine.train.fitting import Matrix, fit, principal, separator, tensor, unit, whitener

GLANCE = 48  # conversations, from which scales and main directions are taken
CONTRAST = 1.6  # least squares hedges towards the mean, and so towards the commonest tokens
COPY_LOGITS = 17.0  # that a token gains when all of a lookup's attention is on it


class Sample:
    """A *score state* is the target's final state with each feature scaled to a variance of 1."""

    def __init__(
        self,
        target: Model,
        readers: Sequence[Callable[[], Conversation]],
        vocabulary: Sequence[int],
    ) -> None:
        self._target, self._readers = target, readers
        self._vocabulary = mx.array(list(vocabulary))
        self._glance = [read() for read in readers[:GLANCE]]
        final = self.glance(FINAL)
        self.scale = final.std(axis=0) + 1e-3 * final.std()
        self._mean = final.mean(axis=0)

    def __iter__(self) -> Iterator[Conversation]:
        return (read() for read in self._readers)

    def glance(self, tap: int) -> mx.array:
        return mx.concatenate([one.states[tap] for one in self._glance]).astype(mx.float32)

    @property
    def tokens(self) -> mx.array:
        return mx.concatenate([one.tokens for one in self._glance])

    @property
    def score_states(self) -> Matrix:
        return np.array(self.glance(FINAL) / self.scale)

    def embed(self, tokens: mx.array) -> mx.array:
        return unit(self._target.embedding(tokens))

    def bold(self, final: mx.array) -> mx.array:
        """The score state that a guess at `final` is fitted to."""
        return (self._mean + CONTRAST * (final.astype(mx.float32) - self._mean)) / self.scale

    def spare(self, count: int) -> Matrix:
        """The directions in which score states vary least, where a head may keep other things."""
        states = self.score_states
        return principal(states.T @ states)[1][:, -count:]

    def code(self, tap: int, count: int) -> Matrix:
        """Maps a normed state to a few numbers that are alike where the text before it is."""
        return whitener(np.array(unit(self.glance(tap))), count)

    def copier(self, count: int) -> tuple[Matrix, Matrix]:
        """From a normed embedding to `count` numbers, and on to a score state that names it."""
        rows = np.array(self._target.output_rows(self._vocabulary).astype(mx.float32))
        reader = separator(rows, count)
        writer = COPY_LOGITS / count * reader.T / np.array(self.scale)
        codes = (rows - rows.mean(axis=0)) @ reader
        return fit(np.array(self.embed(self._vocabulary)), codes).weights, writer

    def output_gains(self, moments: Matrix) -> mx.array:
        """For the last norm, so that outputs with these second moments keep their size."""
        return self.scale * tensor(np.sqrt(np.diag(moments).mean(keepdims=True)))
