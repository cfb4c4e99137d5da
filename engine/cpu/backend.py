"""The engine's one way to the CPU's arithmetic. On a GPU all of it falls back to MLX's own."""

import os

import mlx.core as mx
from mlx import nn
from mlx_lm.utils import dequantize_model, get_total_parameters

from engine.cpu.attention import attend as attend
from engine.cpu.attention import attend_packed as attend_packed
from engine.cpu.attention import count_scores as count_scores
from engine.cpu.attention import forget_masks
from engine.cpu.functions import logsumexp as logsumexp
from engine.cpu.functions import softmax as softmax
from engine.cpu.lanes import cores as cores
from engine.cpu.lanes import lanes as lanes
from engine.cpu.lanes import machine_cores as machine_cores
from engine.cpu.lanes import on_cpu as on_cpu
from engine.cpu.lanes import own_lane as own_lane
from engine.cpu.lanes import ranks_here as ranks_here
from engine.cpu.lanes import share_machine as share_machine
from engine.cpu.layers import faster_call as faster_call
from engine.cpu.layers import forget_angles

MEMORY_SHARE = 0.7  # of the machine's, that float32 weights may take


def widen(network: nn.Module) -> None:
    """Load the weights. On a CPU they become float32 if that fits, as only that reaches BLAS."""
    room = MEMORY_SHARE * machine_memory() / ranks_here()
    if on_cpu() and 4 * get_total_parameters(network) < room:
        dequantize_model(network)
        network.set_dtype(mx.float32)
    # Module by module, so that the stored and the float32 weights are never both whole in memory.
    for module in reversed(network.modules()):
        mx.eval(module.parameters())
    mx.clear_cache()


def end_pass() -> None:
    """Let go of the masks and angles that a pass's layers have shared."""
    forget_masks()
    forget_angles()


def machine_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
