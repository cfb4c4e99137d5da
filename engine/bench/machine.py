"""The hardware and software that a figure was measured on."""

import platform
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlx.core as mx

from engine.cpu import blas
from engine.cpu.backend import machine_cores, machine_memory, on_cpu


def describe_machine() -> dict[str, Any]:
    return {
        "hardware": {
            "device": _processor() if on_cpu() else mx.device_info().get("device_name", "GPU"),
            "backend": "cpu" if on_cpu() else "metal" if mx.metal.is_available() else "cuda",
            "cores": machine_cores(),
            "memory_bytes": machine_memory(),
            "blas": blas.kernels(),
            "system": platform.platform(),
        },
        "versions": {
            "python": platform.python_version(),
            **{package: version(package) for package in ("hunch", "mlx", "mlx-lm")},
        },
    }


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
