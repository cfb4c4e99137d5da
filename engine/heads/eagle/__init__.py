"""EAGLE-1/2 and EAGLE-3 heads, in the original, SpecForge, speculators and DeepSpec layouts."""

from engine.heads.eagle.load import build_eagle3, load_eagle

__all__ = ["build_eagle3", "load_eagle"]
