"""Products with a weight matrix, shared out among the lanes. No weight is held twice.

BLIS picks its kernel by how the two matrices lie in memory, and the quickest way to lay them out
depends on the number of input rows.
"""

from collections.abc import Callable, Sequence
from itertools import count

import mlx.core as mx

from engine.cpu import blas
from engine.cpu.lanes import lanes, shares

WORTH_SHARING = 100_000  # weights
WORTH_SPLITTING = 400_000  # a smaller matrix goes whole to one lane, which saves joining its parts
DOT_ROWS = 4  # the input rows that BLIS's kernel for dot products takes at a time
VECTOR = 8  # floats in a register; the other kernel takes the input rows a register at a time

_turn = count()


def can_share(weight: mx.array) -> bool:
    return weight.ndim == 2 and weight.size >= WORTH_SHARING and weight.dtype == mx.float32


class SharedMatrix:
    """Each lane multiplies by some of the matrix's rows, and so computes some of the features."""

    def __init__(self, weight: mx.array) -> None:
        is_split = weight.size >= WORTH_SPLITTING
        # Small matrices take turns, so that a layer's keys and values are computed side by side.
        self.first_lane = 0 if is_split else next(_turn)
        cuts = shares(len(weight)) if is_split else [slice(None)]
        # With a batch axis, as their inputs have, a product needs no reshaping around it.
        self.parts = [weight[rows][None] for rows in cuts]
        self.transposed = [part.swapaxes(1, 2) for part in self.parts]
        mx.eval(self.parts, self.transposed)


def multiply(
    x: mx.array, matrices: Sequence[SharedMatrix], combine: Callable[..., mx.array] = lambda y: y
) -> mx.array:
    """`combine` of x @ weight.T for each matrix. It must treat each feature on its own."""
    if x.ndim != 3 or len(x) != 1:
        flat = multiply(x.reshape(1, -1, x.shape[-1]), matrices, combine)
        return flat.reshape(*x.shape[:-1], -1)
    rows, streams = x.shape[1], lanes()
    weights_first = DOT_ROWS <= rows < blas.SMALL_BELOW and blas.loaded() == blas.BLIS
    columns = _as_columns(x) if weights_first else x
    pieces = []
    for at in range(len(matrices[0].parts)):
        with mx.stream(streams[(matrices[0].first_lane + at) % len(streams)]):
            each = (
                m.parts[at] @ columns if weights_first else x @ m.transposed[at] for m in matrices
            )
            pieces.append(combine(*each))
    if not weights_first:
        return mx.concatenate(pieces, axis=2)
    features = mx.concatenate(pieces, axis=1).swapaxes(1, 2)
    return features if features.shape[1] == rows else features[:, :rows]


def _as_columns(x: mx.array) -> mx.array:
    """[1, rows, width] as [1, width, rows], stored and padded as the kernel for them needs."""
    rows = x.shape[1]
    if rows == DOT_ROWS:
        return mx.contiguous(x).swapaxes(1, 2)
    if padding := -rows % VECTOR:
        return mx.pad(x.swapaxes(1, 2), [(0, 0), (0, 0), (0, padding)])
    return mx.contiguous(x.swapaxes(1, 2))
