"""From a checkpoint to a head that is known to fit its target, or from a config to a new head."""

import mlx.core as mx

from engine.heads.block.layouts import Config, read_design
from engine.heads.block.network import BlockHead
from engine.target.model import Model


def build_dflash(config: Config, target: Model, token_ids: mx.array) -> BlockHead:
    """An untrained head from a speculators config. It borrows the target's rows for `token_ids`."""
    head = BlockHead(read_design(config, [], len(target.network.layers)), target)
    ids = mx.sort(token_ids).astype(mx.int32)
    if ids.size != head.design.draft_vocabulary:
        raise ValueError(f"draft_vocab_size is {head.design.draft_vocabulary}, not {ids.size}")
    if "d2t" in head:
        head.d2t = (ids - mx.arange(ids.size)).astype(mx.int64)
        head.t2d[ids] = True
    head.settle_vocabulary()
    return head
