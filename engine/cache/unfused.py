"""Attention in separate operations, for keys and values that MLX's fused kernel cannot read."""

from typing import Any, Protocol

import mlx.core as mx
from mlx_lm.models.base import create_causal_mask


class Operand(Protocol):
    """Keys or values, [batch, heads, positions, width], however they are stored."""

    @property
    def heads(self) -> int: ...

    def multiply(self, x: mx.array, transpose: bool) -> mx.array:
        """`x` times them, or times their transpose."""


def attend_unfused(
    queries: mx.array,
    keys: Operand,
    values: Operand,
    scale: float,
    mask: Any,
    sinks: mx.array | None,
) -> mx.array:
    batch, heads, rows, width = queries.shape
    # The query heads that share a key head become rows of one product.
    grouped = (queries * scale).reshape(batch, keys.heads, -1, width)
    scores = keys.multiply(grouped, transpose=True).reshape(batch, heads, rows, -1)
    length = scores.shape[-1]
    if mask is not None:
        visible = create_causal_mask(rows, length - rows) if isinstance(mask, str) else mask
        scores = mx.where(visible, scores, -mx.inf)
    if sinks is not None:  # one more score for each head, with no value behind it
        sink = mx.broadcast_to(sinks.astype(scores.dtype)[:, None, None], (batch, heads, rows, 1))
        scores = mx.concatenate([scores, sink], axis=-1)
    weights = mx.softmax(scores, axis=-1, precise=True)[..., :length]
    mixed = values.multiply(weights.reshape(batch, keys.heads, -1, length), transpose=False)
    return mixed.reshape(batch, heads, rows, -1)
