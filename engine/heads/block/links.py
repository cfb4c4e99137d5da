"""Small heads that tie a slot to the token chosen before it, which the backbone never saw.

Each takes one slot's output and [n] tokens that might precede it.
"""

from typing import Protocol

import mlx.core as mx
from mlx import nn

from engine.sampling.ranking import top


class Columns(Protocol):
    """The tokens that a slot's logits are for (see drafters/vocabulary.py)."""

    @property
    def token_ids(self) -> mx.array | None: ...

    def bias(self, layer: nn.Module, codes: mx.array) -> mx.array: ...


class Markov(nn.Module):
    """DSpark's bias on a slot's logits: a low-rank table of what follows what."""

    def __init__(self, vocabulary: int, columns: int, rank: int, gate_width: int | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.markov_w1 = nn.Embedding(vocabulary, rank)
        self.markov_w2 = nn.Linear(rank, columns, bias=False)
        if gate_width:
            self.gate_proj = nn.Linear(gate_width + rank, rank)

    def __call__(
        self, logits: mx.array, output: mx.array, previous: mx.array, columns: Columns
    ) -> mx.array:
        codes = self.markov_w1(previous)
        if "gate_proj" in self:
            codes *= mx.sigmoid(self.gate_proj(_beside(output, codes)))
        return logits + columns.bias(self.markov_w2, codes)


class Confidence(nn.Module):
    """DSpark's estimate that a slot's token will be accepted."""

    def __init__(self, width: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.proj = nn.Linear(width, 1)

    def __call__(self, output: mx.array, codes: mx.array) -> mx.array:
        return mx.sigmoid(self.proj(_beside(output, codes))[:, 0].astype(mx.float32))


class Selector(nn.Module):
    """DFlash 2 scores a slot's best few tokens again, and rules out the rest."""

    def __init__(self, vocabulary: int, width: int, rank: int, candidates: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.candidates = candidates
        self.predecessor_codebook = nn.Embedding(vocabulary, rank)
        self.successor_codebook = nn.Embedding(vocabulary, rank)
        self.hidden_projection = nn.Linear(width, rank, bias=False)

    def __call__(
        self, logits: mx.array, output: mx.array, previous: mx.array, columns: Columns
    ) -> mx.array:
        best, scores = top(logits[None], self.candidates)
        tokens = best if columns.token_ids is None else columns.token_ids[best]
        contexts = self.predecessor_codebook(previous) * self.hidden_projection(output[None])
        scores = scores + contexts @ self.successor_codebook(tokens[0]).T
        never = mx.full((previous.size, logits.size), -mx.inf, scores.dtype)
        return mx.put_along_axis(never, mx.broadcast_to(best, scores.shape), scores, axis=-1)


def _beside(output: mx.array, codes: mx.array) -> mx.array:
    return mx.concatenate([mx.broadcast_to(output, (len(codes), output.size)), codes], axis=-1)
