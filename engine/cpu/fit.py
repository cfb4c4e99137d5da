"""Weights in the form that the device multiplies fastest."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import mlx.core as mx
from mlx import nn
from mlx_lm.models.base import scaled_dot_product_attention
from mlx_lm.utils import dequantize_model, get_total_parameters

from engine.cache.packed import Apart
from engine.cpu.attention import attend, attend_narrow
from engine.cpu.functions import swiglu
from engine.cpu.lanes import is_confined, on_cpu
from engine.cpu.products import SharedMatrix, across_lanes, can_share
from engine.target.wiring import intercept

MEMORY_SHARE = 0.7  # of the machine's, that float32 weights may take
WIDE_ATTENTION = 10_000  # scores; below this MLX's own attention is as quick


def fit_to_device(network: nn.Module) -> None:
    """Load the weights, ready for inference."""
    widen(network)
    for module in network.modules():
        reroute_attention(module)
        if on_cpu():
            _share_product(module)
            _share_feed_forward(module)


def widen(network: nn.Module) -> None:
    """On a CPU only float32 reaches BLAS; other products are slow loops."""
    if on_cpu() and _fits_as_float32(network):
        dequantize_model(network)
        network.set_dtype(mx.float32)
    # Module by module, so that the stored and the widened weights are never both whole in memory.
    for module in reversed(network.modules()):
        mx.eval(module.parameters())
    mx.clear_cache()


def reroute_attention(module: nn.Module) -> None:
    """mlx-lm's layers call a function of their own file, so it is replaced there."""
    for kind in type(module).__mro__:
        names = vars(sys.modules[kind.__module__])
        if names.get("scaled_dot_product_attention") is scaled_dot_product_attention:
            names["scaled_dot_product_attention"] = _attention


def _attention(
    queries: mx.array,
    keys: Any,
    values: Any,
    cache: Any,
    scale: float,
    mask: Any,
    sinks: mx.array | None = None,
) -> mx.array:
    """With one of mlx-lm's own caches, this is mlx-lm's own attention."""
    if isinstance(keys, Apart):
        return _attend_apart(queries, keys, values, scale, mask, sinks)
    if _is_ours(queries, cache, mask, sinks) and _scores(queries, keys) >= WIDE_ATTENTION:
        return attend(queries, keys, values, scale, mask)
    return scaled_dot_product_attention(queries, keys, values, cache, scale, mask, sinks)


def _attend_apart(
    queries: mx.array, keys: Apart, values: Apart, scale: float, mask: Apart, sinks: mx.array | None
) -> mx.array:
    """Each text of a shared pass attends to its own cache."""
    caches, packing = keys.cache.caches, keys.cache.packing
    own = packing.split(queries, 2)
    if _is_ours(queries, caches[0], None, sinks):
        scores = [_scores(*pair) for pair in zip(own, keys.parts, strict=True)]
        if max(scores) < WIDE_ATTENTION:
            texts = list(zip(packing.rows, keys.parts, values.parts, mask.parts, strict=True))
            return attend_narrow(queries, texts, scale, spread=sum(scores) >= 2 * WIDE_ATTENTION)
    each = zip(own, keys.parts, values.parts, caches, mask.parts, strict=True)
    outputs = [_attention(q, k, v, cache, scale, seen, sinks) for q, k, v, cache, seen in each]
    return mx.concatenate(outputs, axis=2)


def _is_ours(queries: mx.array, cache: Any, mask: Any, sinks: mx.array | None) -> bool:
    """Whether cpu/attention.py can stand in."""
    plain_mask = not isinstance(mask, mx.array) or (mask.ndim == 2 and mask.dtype == mx.bool_)
    plain = getattr(cache, "shares_attention", False) and sinks is None and plain_mask
    return plain and queries.dtype == mx.float32 and on_cpu()


def _scores(queries: mx.array, keys: mx.array) -> int:
    return queries.size // queries.shape[-1] * keys.shape[-2]


def _share_product(module: nn.Module) -> None:
    if type(module) not in (nn.Linear, nn.Embedding) or not can_share(module.weight):
        return
    matrix, bias = SharedMatrix(module.weight), module.get("bias")
    method = "as_linear" if isinstance(module, nn.Embedding) else "__call__"
    _share(module, matrix if bias is None else lambda x: matrix(x) + bias, method)


def _share_feed_forward(module: nn.Module) -> None:
    """Keep the activation in the lanes too, if a trial shows the module to be a SwiGLU."""
    if set(module.children()) != {"gate_proj", "up_proj", "down_proj"}:
        return
    inputs = module.gate_proj, module.up_proj
    if not all(set(part) == {"weight"} and can_share(part.weight) for part in inputs):
        return
    gate, up = (SharedMatrix(part.weight) for part in inputs)
    shared = partial(_feed_forward, gate, up, module.down_proj)
    trial = 4 * mx.random.normal((1, 1, module.up_proj.weight.shape[1]), key=mx.random.key(0))
    expected = module(trial)
    if gate.tiles_like(up) and mx.abs(shared(trial) - expected).max() <= 1e-4 * expected.max():
        _share(module, shared, "__call__")


def _share(module: nn.Module, shared: Callable[[mx.array], mx.array], method: str) -> None:
    intercept(module, lambda whole, x: (whole if is_confined() else shared)(x), method)


def _feed_forward(
    gate: SharedMatrix, up: SharedMatrix, down: Callable[[mx.array], mx.array], x: mx.array
) -> mx.array:
    def activate(rows: mx.array, lane: int) -> mx.array:
        return swiglu(gate.part(rows, lane), up.part(rows, lane))

    return down(across_lanes(x, gate.parts, activate))


def machine_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def _fits_as_float32(network: nn.Module) -> bool:
    return bool(4 * get_total_parameters(network) < MEMORY_SHARE * machine_memory())
