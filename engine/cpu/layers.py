"""RMSNorm and RoPE in a few fused operations.

On a CPU MLX spells each out in dozens of small ones, which make up half of a pass's graph. Handing
those out takes a core from the products.
"""

import math
from collections.abc import Callable
from functools import partial

import mlx.core as mx
from mlx import nn

from engine.target.wiring import intercept


def fuse(module: nn.Module) -> None:
    """Only MLX's own layers, whose arithmetic is known, and only in float32."""
    if type(module) is nn.RMSNorm and module.weight.dtype == mx.float32:
        constants = mx.array(1 / module.weight.size), mx.array(module.eps)
        intercept(module, partial(_normalise, module.weight, *constants))
    elif type(module) is nn.RoPE and _is_plain(module):
        half = module.dims // 2
        speeds = mx.exp(-mx.arange(half) * (math.log(module.base) / half))
        mx.eval(speeds)
        intercept(module, partial(_rotate, speeds))


def _is_plain(rope: nn.RoPE) -> bool:
    return not rope.traditional and rope.scale == 1 and "_freqs" not in rope


def _normalise(
    weight: mx.array, share: mx.array, eps: mx.array, _: Callable[..., mx.array], x: mx.array
) -> mx.array:
    squares = mx.square(x.astype(mx.float32)).sum(axis=-1, keepdims=True)
    return x * _inverse_size(squares, share, eps) * weight


def _rotate(
    speeds: mx.array, rope: Callable[..., mx.array], x: mx.array, offset: int | mx.array = 0
) -> mx.array:
    """`x` is [batch, heads, rows, width]; an array holds an offset for each of the batch."""
    if x.dtype != mx.float32 or x.ndim != 4 or x.shape[-1] != 2 * speeds.size:
        return rope(x, offset=offset)
    rows = x.shape[2]
    if isinstance(offset, mx.array):
        positions = offset.reshape(-1, 1, 1, 1) + mx.arange(rows)[:, None]
    else:
        positions = mx.array([[float(offset + row)] for row in range(rows)])
    return mx.concatenate(_turn(*mx.split(x, 2, axis=-1), *_waves(positions, speeds)), axis=-1)


@partial(mx.compile, shapeless=True)
def _inverse_size(squares: mx.array, share: mx.array, eps: mx.array) -> mx.array:
    return mx.rsqrt(squares * share + eps)


@partial(mx.compile, shapeless=True)
def _waves(positions: mx.array, speeds: mx.array) -> list[mx.array]:
    angles = positions * speeds
    return [mx.cos(angles), mx.sin(angles)]


@partial(mx.compile, shapeless=True)
def _turn(first: mx.array, second: mx.array, cos: mx.array, sin: mx.array) -> list[mx.array]:
    return [first * cos - second * sin, first * sin + second * cos]
