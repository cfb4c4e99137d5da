"""The target's embedding and output layer, as a head uses them."""

import copy
from typing import Any

import mlx.core as mx

from engine.target.model import Model


class Borrowed:
    """Not a module, so that a head never trains, saves, casts or quantizes what it holds."""

    def __init__(self, target: Model) -> None:
        self.embed = target.embedding
        self.output: Any = target.output_layer
        self.rows = target.output_rows
        self.is_reduced = False

    def keep_rows(self, tokens: mx.array) -> None:
        """Quantized layers are packed along each row, so their rows are gathered as they are."""
        whole, self.output, self.is_reduced = self.output, copy.copy(self.output), True
        # Without the hooks on the target's layer, which hold on to all of its rows.
        self.output.__class__ = next(k for k in type(whole).__mro__ if k.__module__[:4] == "mlx.")
        self.output.update({name: array[tokens] for name, array in whole.parameters().items()})
        mx.eval(self.output.parameters())

    def logits(self, outputs: mx.array) -> mx.array:
        logits: mx.array = getattr(self.output, "as_linear", self.output)(outputs)
        return logits


def declared_tokens(config: dict[str, Any], target: Model) -> list[int] | None:
    """The output rows that a head which Hunch trained keeps, where its layout cannot say."""
    ids: list[int] | None = config.get("hunch", {}).get("token_ids")
    if ids is None:
        return None
    known = {token for token in ids if type(token) is int and 0 <= token < target.vocabulary}
    if not 0 < len(known) == len(ids):
        raise ValueError("its token_ids are not distinct tokens of the model")
    return ids
