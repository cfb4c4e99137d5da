"""A new head's first weights, set so that a few hundred steps are enough to learn in."""

from collections.abc import Mapping

import mlx.core as mx

from engine.heads.head import Head
from engine.target.wiring import FINAL

MODESTY = 0.7  # a guess at a state is shorter than the state


def start_well(head: Head, sample: Mapping[int, mx.array]) -> None:
    """`sample` holds some of the target's states, by tap."""
    layer, attention = head.layers[0], head.layers[0].self_attn
    head.norm.weight = MODESTY * _size(sample[FINAL], axis=0)
    # A few huge features would drown the others.
    norms = head.get("fc_norm") or [head.pre_fc_norm_hidden]
    for norm, tap in zip(norms, head.taps, strict=True):
        norm.weight = 0.5 / _size(sample[tap] / _size(sample[tap], axis=1)[:, None], axis=0)
    # Little randomness to unlearn, and a feed-forward layer that is not linear from the start.
    head.fc.weight *= 0.2
    attention.o_proj.weight *= 0
    layer.mlp.down_proj.weight *= 0
    layer.post_attention_layernorm.weight *= 2
    if "hidden_norm" in layer:
        # Attention is EAGLE-3's only way to the token that a row was given, so rows attend to
        # themselves, and to the token more than the state.
        attention.k_proj.weight = mx.array(attention.q_proj.weight)
        attention.q_norm.weight *= 0.7
        layer.input_layernorm.weight *= 1.5
        layer.hidden_norm.weight *= 0.5


def _size(states: mx.array, axis: int) -> mx.array:
    return mx.sqrt(mx.square(states).mean(axis=axis) + 1e-6)
