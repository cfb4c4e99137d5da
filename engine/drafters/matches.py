"""How long a stretch of the text each draft token would repeat, worked out on the device.

`ngram` finds matches on the host, and so cannot follow a neural draft without waiting for it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import mlx.core as mx
import numpy as np

WINDOW = 2048  # of the text's latest tokens
LONGEST = 6  # tokens, the draft token included; a longer match is hardly surer


class Matches(NamedTuple):
    """For some branches of a draft, a match that is under way at each place in the text."""

    tokens: mx.array  # [places]: the token that would continue it
    lengths: mx.array  # [branches, places]: its length with that token

    @classmethod
    def at_root(cls, text: Sequence[int], vocabulary: int) -> Self:
        # MLX does not check an index, and a tokenizer may have more tokens than the logits.
        tokens = np.minimum(np.array(text[-WINDOW:], np.int32), vocabulary - 1)
        holds, lengths = np.ones(tokens.size, bool), np.ones(tokens.size, np.int32)
        for back in range(1, min(LONGEST, tokens.size)):
            holds[back - 1] = False
            holds[back:] &= tokens[:-back] == tokens[-back]
            lengths += holds
        return cls(mx.array(tokens), mx.array(lengths)[None])

    def after(self, parents: mx.array, tokens: mx.array) -> Self:
        """The branches that add `tokens` to those numbered `parents`."""
        held = self.lengths[parents] * mx.equal(self.tokens, tokens[:, None])
        return type(self)(self.tokens, mx.pad(held[:, :-1], [(0, 0), (1, 0)]) + 1)

    def strengths(self, candidates: mx.array, vocabulary: int) -> mx.array:
        """Of [branches, n] tokens: 0 for one that the text lacks, 1 for the longest matches."""
        table = mx.zeros((len(self.lengths), vocabulary), mx.int32)
        longest = mx.take_along_axis(table.at[:, self.tokens].maximum(self.lengths), candidates, -1)
        return mx.minimum(longest, LONGEST) / LONGEST
