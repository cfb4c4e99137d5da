"""EAGLE-1 and EAGLE-2, which differ only in their trees: it predicts the target's next state."""

from dataclasses import dataclass
from typing import Any

import mlx.core as mx
from mlx import nn

from engine.cache.cache import Cache
from engine.heads.eagle.backbone import Layer
from engine.heads.eagle.base import Design, EagleHead
from engine.target.model import Model


@dataclass(frozen=True, slots=True)
class Eagle1Design(Design):
    fc_bias: bool


class Eagle1(EagleHead):
    def __init__(self, design: Eagle1Design, target: Model) -> None:
        super().__init__(design, target)
        backbone = design.backbone
        self.fc = nn.Linear(2 * backbone.width, backbone.width, bias=design.fc_bias)
        self.layers = [Layer(backbone, index) for index in range(len(backbone.windows))]
        self.layers[0].input_layernorm = nn.Identity()

    def __call__(
        self, tokens: mx.array, states: mx.array, caches: list[Any], target: Cache | None = None
    ) -> tuple[mx.array, mx.array]:
        embeddings = self.embed(tokens)
        states = self.fc(mx.concatenate([embeddings, states], axis=-1))
        for layer, cache in zip(self.layers, caches, strict=True):
            states = layer(embeddings, states, cache)
        return states, states  # it stands in for a state that the target has already normed
