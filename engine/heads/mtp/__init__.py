"""Multi-token prediction: heads that a model's makers trained with it, one file a family."""

from engine.heads.mtp.qwen import build_qwen as build_mtp
from engine.heads.mtp.qwen import load_qwen as load_mtp

__all__ = ["build_mtp", "load_mtp"]
