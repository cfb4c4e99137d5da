"""Attention for a few rows too many for Metal's decoding kernels, as several calls of them.

Past those kernels' limits (`use_fallback` in MLX's metal/scaled_dot_product_attention.cpp), MLX
writes out every score, or takes a kernel for prompts that does not divide the keys among cores.
"""

from typing import Any

import mlx.core as mx

KERNEL_ROWS = 8
# Rows × query heads for each KV head. The kernel that divides the keys takes no array as its mask,
# and before the M5 it needs two KV heads.
VECTOR_QUERIES, SPLIT_KEY_QUERIES = 32, 128
KERNEL_WIDTHS = (64, 96, 128, 256)  # of a head
MAX_ROWS = 16  # each part reads all the keys again, so a wider pass is left whole
MIN_KEYS = 1024  # with fewer, attention is too small a part of the pass to pay for more calls


def rows_at_once(queries: mx.array, keys: mx.array, values: mx.array, mask: Any) -> int | None:
    """How many rows each part should have, if the pass is worth splitting."""
    _, heads, rows, width = queries.shape
    if not 1 < rows <= MAX_ROWS or keys.shape[2] < MIN_KEYS:
        return None
    key_heads = keys.shape[1]
    vector_only = isinstance(mask, mx.array) or key_heads == 1
    limit = VECTOR_QUERIES if vector_only else SPLIT_KEY_QUERIES
    most = min(KERNEL_ROWS, limit // (heads // key_heads))
    has_kernel = width in KERNEL_WIDTHS and width == values.shape[-1]
    return most if has_kernel and 0 < most < rows else None


def attend_in_parts(
    queries: mx.array,
    keys: mx.array,
    values: mx.array,
    scale: float,
    mask: Any,
    sinks: mx.array | None,
    rows: int,
) -> mx.array:
    total = queries.shape[2]
    cuts = list(range(rows, total, rows))
    has_rows = isinstance(mask, mx.array) and mask.ndim > 1 and mask.shape[-2] > 1
    masks = mx.split(mask, cuts, axis=-2) if has_rows else [mask] * (len(cuts) + 1)

    def attend(part: mx.array, own_mask: Any, stop: int) -> mx.array:
        own_keys, own_values = keys, values
        if isinstance(mask, str):  # causal: MLX lines the last row up with the last key
            end = keys.shape[2] - total + stop
            own_keys, own_values = keys[:, :, :end], values[:, :, :end]
        return mx.fast.scaled_dot_product_attention(
            part, own_keys, own_values, scale=scale, mask=own_mask, sinks=sinks
        )

    parts = map(attend, mx.split(queries, cuts, axis=2), masks, [*cuts, total])
    return mx.concatenate(list(parts), axis=2)
