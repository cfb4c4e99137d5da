"""DFlash and DSpark, which guess a whole block in one pass, in all their published layouts."""

from engine.heads.block.load import build_dflash, load_block_head
from engine.heads.block.network import BlockHead

__all__ = ["BlockHead", "build_dflash", "load_block_head"]
