"""From a checkpoint to a head that is known to fit its target, or from a config to a new head."""

import mlx.core as mx

from engine.heads.block.layouts import Config, common_names, read_design
from engine.heads.block.network import BlockHead
from engine.heads.eagle.backbone import UnsupportedError
from engine.heads.eagle.load import _require_target, _unsupported
from engine.heads.weights import damaged, fill, read_tensors
from engine.target.model import Model
from models.checkpoint import Checkpoint


def load_block_head(checkpoint: Checkpoint, target: Model) -> BlockHead:
    try:
        names = common_names(checkpoint.tensors)
        design = read_design(checkpoint.config, set(names.values()), target)
        _require_target(checkpoint, design, target)
        head = BlockHead(design, target)
    except UnsupportedError as error:
        raise _unsupported(checkpoint, error) from error
    except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise damaged(checkpoint, f"has a malformed config ({error!r})") from error
    weights = {names[name]: tensor for name, tensor in read_tensors(checkpoint, names).items()}
    if "d2t" not in head and "d2t" in weights and not weights["d2t"].any():
        weights = {name: tensor for name, tensor in weights.items() if name not in ("d2t", "t2d")}
    try:
        fill(head, weights, checkpoint)
        head.settle_vocabulary()
    except UnsupportedError as error:
        raise damaged(checkpoint, str(error)) from error
    return head


def build_dflash(config: Config, target: Model, token_ids: mx.array) -> BlockHead:
    """An untrained head from a speculators config. It borrows the target's rows for `token_ids`."""
    head = BlockHead(read_design(config, [], target), target)
    ids = mx.sort(token_ids).astype(mx.int32)
    if ids.size != head.design.draft_vocabulary:
        raise ValueError(f"draft_vocab_size is {head.design.draft_vocabulary}, not {ids.size}")
    if "d2t" in head:
        head.d2t = (ids - mx.arange(ids.size)).astype(mx.int64)
        head.t2d[ids] = True
    head.settle_vocabulary()
    return head
