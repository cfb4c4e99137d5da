"""The target's embedding and output layer, as a head uses them."""

import copy
from typing import Any

import mlx.core as mx
from mlx import nn

from engine.target.model import Model


class Borrowed:
    """Not a module, so that a head never trains, saves, casts or quantizes what it holds."""

    def __init__(self, target: Model, token_ids: list[int] | None = None) -> None:
        if token_ids is not None and not _are_tokens(token_ids, target.vocabulary):
            raise ValueError("its token_ids are not distinct tokens of the model")
        self.embed = target.embedding
        self.token_ids = None if token_ids is None else mx.array(token_ids)
        output = target.output_layer
        self.output: Any = output if self.token_ids is None else _only_rows(output, self.token_ids)

    def logits(self, outputs: mx.array) -> mx.array:
        logits: mx.array = getattr(self.output, "as_linear", self.output)(outputs)
        return logits


def _are_tokens(ids: list[int], vocabulary: int) -> bool:
    known = {token for token in ids if type(token) is int and 0 <= token < vocabulary}
    return 0 < len(known) == len(ids)


def _only_rows(layer: nn.Module, rows: mx.array) -> nn.Module:
    """Quantized layers are packed along each row, so their rows are gathered as they are."""
    reduced = copy.copy(layer)
    # Without the hooks on the target's layer, which may hold on to all of its rows.
    reduced.__class__ = next(k for k in type(layer).__mro__ if k.__module__.startswith("mlx"))
    reduced.update({name: array[rows] for name, array in layer.parameters().items()})
    mx.eval(reduced.parameters())
    return reduced
