"""A loaded head, made ready to draft for its target on this device."""

from mlx import nn

from engine.cpu.fit import fit_to_device
from engine.cpu.lanes import on_cpu
from engine.heads.head import Head
from engine.target.model import Model
from engine.target.wiring import wire_positions

GROUP = 64
FEWEST_BITS = 4


def fit_head(head: Head, target: Model) -> None:
    # float16 weights and bfloat16 states would be multiplied in float32.
    head.set_dtype(target.dtype)
    if not on_cpu():
        quantize_like(head, target)
    fit_to_device(head)
    if head.borrowed.is_reduced:
        fit_to_device(head.borrowed.output)
    wire_positions(head)


def quantize_like(head: Head, target: Model) -> None:
    """On a GPU a draft step costs the bytes that it reads, and its rounding cannot reach the text.

    A target that is not quantized is slow enough for the head's own cost to matter little.
    """
    bits = [module.bits for module in target.network.modules() if "scales" in module]
    if bits:
        nn.quantize(head, GROUP, max(min(bits), FEWEST_BITS), class_predicate=_is_worth_packing)


def _is_worth_packing(path: str, module: nn.Module) -> bool:
    is_router = path.endswith("gate")  # tiny, and its choices are sensitive to rounding
    return (
        hasattr(module, "to_quantized") and module.weight.shape[-1] % GROUP == 0 and not is_router
    )
