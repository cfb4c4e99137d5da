"""Weights in the form that the device multiplies fastest."""

import os

import mlx.core as mx
from mlx import nn
from mlx_lm.utils import dequantize_model, get_total_parameters

MEMORY_SHARE = 0.7  # of the machine's, that float32 weights may take


def on_cpu() -> bool:
    return mx.default_device().type == mx.DeviceType.cpu


def fit_to_device(network: nn.Module) -> None:
    """Load the weights. On a CPU only float32 reaches BLAS; other products are slow loops."""
    if on_cpu() and _fits_as_float32(network):
        dequantize_model(network)
        network.set_dtype(mx.float32)
    # Module by module, so that the stored and the widened weights are never both whole in memory.
    for module in reversed(network.modules()):
        mx.eval(module.parameters())
    mx.clear_cache()


def _fits_as_float32(network: nn.Module) -> bool:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return bool(4 * get_total_parameters(network) < MEMORY_SHARE * memory)
