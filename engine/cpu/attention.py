"""Attention with the key heads shared out among the lanes, and a cheap softmax."""

import mlx.core as mx
from mlx_lm.models.base import create_causal_mask

from engine.cpu.functions import decay
from engine.cpu.lanes import own_lane, shares


def attend(
    queries: mx.array, keys: mx.array, values: mx.array, scale: float, mask: mx.array | str | None
) -> mx.array:
    """Arrays are [batch, heads, rows, width]; a mask is "causal", or boolean [rows, keys]."""
    batch, heads, rows, width = queries.shape
    _, key_heads, length, _ = keys.shape
    visible = create_causal_mask(rows, length - rows) if isinstance(mask, str) else mask
    # The query heads that share a key head become rows of one product.
    grouped = (queries * scale).reshape(batch, key_heads, -1, width)
    axis = 0 if batch > 1 else 1
    pieces = []
    for lane, share in enumerate(shares(grouped.shape[axis])):
        with own_lane(lane):
            index = (slice(None), share) if axis else share
            pieces.append(_attend(grouped[index], keys[index], values[index], visible))
    return mx.concatenate(pieces, axis=axis).reshape(batch, heads, rows, -1)


def _attend(
    queries: mx.array, keys: mx.array, values: mx.array, visible: mx.array | None
) -> mx.array:
    scores = queries @ keys.swapaxes(-1, -2)
    if visible is not None:
        hidden = mx.where(visible, 0.0, -mx.inf)
        scores = (scores.reshape(-1, *visible.shape) + hidden).reshape(scores.shape)
    weights = decay(scores - mx.stop_gradient(scores.max(axis=-1, keepdims=True)))
    return (weights @ values) / (weights @ mx.ones((weights.shape[-1], 1)))
