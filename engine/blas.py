"""A fast BLAS for MLX on a Linux CPU.

The mlx-cpu wheel bundles the reference BLAS, whose cost is linear in rows, so that speculation
cannot win. A library loaded globally before MLX takes its place.
"""

import ctypes
import sys

OPENBLAS = "libopenblas.so.0"


def preload() -> str | None:
    """Load OpenBLAS where it is needed. Returns what to tell the user if that failed."""
    if sys.platform != "linux":
        return None
    if "mlx.core" in sys.modules and not hasattr(ctypes.CDLL(None), "openblas_get_config"):
        return (
            "MLX was imported before Hunch's engine, so it runs on a slow BLAS; swap the imports."
        )
    try:
        ctypes.CDLL(OPENBLAS, mode=ctypes.RTLD_GLOBAL)
    except OSError:
        return (
            "OpenBLAS is missing, so the model runs slowly and speculation cannot help; "
            "install it with: sudo apt-get install libopenblas0"
        )
    return None


PROBLEM = preload()
