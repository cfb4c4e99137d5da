"""The machine, as the doctor's report opens with it."""

import sys

from engine.bench.machine import describe_machine
from engine.cpu import blas
from engine.doctor.accelerators import describe_build

DEVICES = {"cpu": "CPU", "metal": "GPU, through Metal", "cuda": "GPU, through CUDA"}


def facts() -> dict[str, str]:
    machine = describe_machine()
    hardware, versions = machine["hardware"], machine["versions"]
    packaged = " (packaged app)" if getattr(sys, "frozen", False) else ""
    build = describe_build()
    return {
        "Hunch": f"{versions['hunch']}{packaged}, Python {versions['python']}",
        "System": hardware["system"],
        "Chip": f"{hardware['device']}, {hardware['cores']} cores",
        "Memory": f"{hardware['memory_bytes'] / 2**30:.1f} GB",
        "MLX": f"{versions['mlx']}, mlx-lm {versions['mlx-lm']}",
        **({"Build": build} if build else {}),
        "Device": DEVICES[hardware["backend"]],
        "BLAS": _blas(),
    }


def _blas() -> str:
    if sys.platform == "darwin":
        return "Accelerate"
    return blas.PROBLEM or f"{blas.kernels()} kernels"
