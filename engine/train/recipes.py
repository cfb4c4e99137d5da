"""The heads that Hunch trains: their sizes, as configs in published layouts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mlx.core as mx

from engine.heads.eagle import build_eagle3
from engine.heads.fit import GROUP
from engine.heads.head import Head
from engine.heads.mtp import build_mtp
from engine.target.model import Model
from engine.target.wiring import FINAL

ROPE_THETA = 1e6

Config = dict[str, Any]


class Recipe(NamedTuple):
    config: Callable[[Model, list[int]], Config]  # from the target and the draft vocabulary
    build: Callable[[Config, Model, list[int]], Head]


def corpus_taps(target: Model) -> list[int]:
    """An early layer knows the token, a later one what may come, and the last what does."""
    depth = len(target.network.layers)
    return [depth // 8, 2 * depth // 3, depth, FINAL]


def _layer(target: Model) -> Config:
    """Narrower than the target's own: there is little text to learn from, and each guess pays."""
    head_dim = min(128, target.width // 2)
    heads = max(round(target.width / 2 / head_dim), 2)
    return {
        "hidden_size": target.width,
        "intermediate_size": round(1.5 * target.width / GROUP) * GROUP,
        "num_hidden_layers": 1,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "head_dim": head_dim,
        "hidden_act": "silu",
        "rms_norm_eps": 1e-6,
        "vocab_size": target.vocabulary,
    }


def _eagle_config(target: Model, vocabulary: list[int]) -> Config:
    rope = {"rope_type": "default", "rope_theta": ROPE_THETA}
    layer = _layer(target) | {"model_type": "qwen3", "rope_parameters": rope}
    architectures = target.checkpoint.config.get("architectures") or []
    return {
        "architectures": ["Eagle3DraftModel"],
        "speculators_model_type": "eagle3",
        "speculators_config": {
            "algorithm": "eagle3",
            "default_proposal_method": "greedy",
            "proposal_methods": [{"proposal_type": "greedy", "speculative_tokens": 3}],
            "verifier": {"name_or_path": None, "architectures": architectures},
        },
        "transformer_layer_config": layer,
        "eagle_aux_hidden_state_layer_ids": corpus_taps(target)[:-1],
        "draft_vocab_size": len(vocabulary),
        "fc_norm": True,
        "norm_before_residual": True,
        "hunch": {},
    }


def _mtp_config(target: Model, vocabulary: list[int]) -> Config:
    rope = {"type": "default", "rope_theta": ROPE_THETA, "partial_rotary_factor": 0.25}
    text = {"model_type": "qwen3_5_text", "mtp_num_hidden_layers": 1, "rope_parameters": rope}
    return {
        "model_type": "qwen3_5_mtp",
        "text_config": _layer(target) | text,
        "hunch": {"token_ids": vocabulary},
    }


RECIPES = {
    "eagle": Recipe(
        _eagle_config,
        lambda config, target, ids: build_eagle3(config, target, mx.array(ids)),
    ),
    "mtp": Recipe(_mtp_config, lambda config, target, _: build_mtp(config, target)),
}
