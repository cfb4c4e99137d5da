"""Which kind of drafter a checkpoint is, told from its config and the names of its tensors."""

import re
from typing import Literal

from models.checkpoint import Checkpoint
from models.errors import HunchError

__all__ = ["holds_mtp", "is_whole_model", "recognise"]

Kind = Literal["mtp", "eagle", "draft"]

_MTP_TENSOR = re.compile(r"(^|\.)(mtp\.|mtp_layers\.|eh_proj\.|pre_fc_norm_embedding\.)")
_OTHER_METHODS = {"dflash_config": "DFlash", "markov_rank": "DSpark", "medusa_num_heads": "Medusa"}


def recognise(checkpoint: Checkpoint, target: Checkpoint | None = None) -> Kind:
    """A whole model stands for its MTP head, unless that head is too narrow for `target`."""
    _refuse_other_methods(checkpoint)
    if not is_whole_model(checkpoint):
        return "mtp" if _is_mtp_sidecar(checkpoint) else "eagle"
    widths = {model.text_config.get("hidden_size") for model in (checkpoint, target or checkpoint)}
    return "mtp" if holds_mtp(checkpoint) and len(widths) == 1 else "draft"


def holds_mtp(checkpoint: Checkpoint) -> bool:
    """By its tensors: a converted model's config often still announces a head that was dropped."""
    return any(map(_MTP_TENSOR.search, checkpoint.tensors))


def is_whole_model(checkpoint: Checkpoint) -> bool:
    """Whether it can write text alone."""
    is_eagle = (
        "speculators_model_type" in checkpoint.config
        or "draft_vocab_size" in checkpoint.config
        or not {"fc.weight", "model.fc.weight"}.isdisjoint(checkpoint.tensors)
    )
    # Some whole models call themselves a sidecar, but only a whole model has a second layer.
    has_body = any(".layers.1." in name for name in checkpoint.tensors)
    if str(checkpoint.config.get("model_type")).endswith("_mtp"):
        return has_body
    return not _is_mtp_sidecar(checkpoint) and not (is_eagle and not has_body)


def _is_mtp_sidecar(checkpoint: Checkpoint) -> bool:
    return str(checkpoint.config.get("model_type")).endswith(("_mtp", "_assistant"))


def _refuse_other_methods(checkpoint: Checkpoint) -> None:
    method = checkpoint.config.get("speculators_model_type")
    named = [name for key, name in _OTHER_METHODS.items() if key in checkpoint.config]
    if named or method not in (None, "eagle", "eagle3"):
        raise HunchError(
            f"{checkpoint.name} is a {named[0] if named else method} drafter in a layout that "
            "Hunch does not run; choose an MTP or EAGLE head, or a smaller model."
        )
