"""The target's embedding and output layer, as a head uses them."""

import copy
from collections.abc import Sequence

import mlx.core as mx
from mlx import nn

from engine.target.model import Model


class Borrowed:
    """Not a module, so that a head never trains, saves, casts or quantizes what it holds."""

    def __init__(self, target: Model, token_ids: Sequence[int] | None = None) -> None:
        self.embed = target.embedding
        self.token_ids = None if token_ids is None else mx.array(token_ids)
        output = target.output_layer
        self._output = output if self.token_ids is None else _only_rows(output, self.token_ids)

    def logits(self, outputs: mx.array) -> mx.array:
        logits: mx.array = getattr(self._output, "as_linear", self._output)(outputs)
        return logits


def _only_rows(layer: nn.Module, rows: mx.array) -> nn.Module:
    """Quantized layers are packed along each row, so their rows are gathered as they are."""
    reduced = copy.copy(layer)
    reduced.update({name: array[rows] for name, array in layer.parameters().items()})
    mx.eval(reduced.parameters())
    return reduced
