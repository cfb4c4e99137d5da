"""Each published layout's config, turned into one design."""

from collections.abc import Collection
from typing import Any

from engine.heads.block.network import BlockDesign
from engine.heads.eagle.backbone import count, read_backbone

Config = dict[str, Any]


def read_design(config: Config, names: Collection[str], depth: int) -> BlockDesign:
    backbone = read_backbone(config["transformer_layer_config"] | {"model_type": "qwen3"})
    return BlockDesign(
        backbone,
        taps=tuple(config["aux_hidden_state_layer_ids"]),
        target_width=backbone.width,
        draft_vocabulary=count(config, "draft_vocab_size", backbone.vocabulary),
        own_embedding="embed_tokens.weight" in names,
        own_output="lm_head.weight" in names,
        size=count(config, "block_size", 8),
        mask_token=config["mask_token_id"],
        anchor_guesses=bool(config.get("sample_from_anchor")),
        causal_windows=not config.get("sliding_window_non_causal"),
    )
