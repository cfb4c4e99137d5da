"""Tiny configs for a spread of mlx-lm's architectures, and what Hunch should do with each.

Every window, chunk and threshold is short enough for a test's reply to cross it.
"""

from typing import NamedTuple

from engine.doctor.tiny import COMMON
from engine.target.model import Shape
from tests import tiny

THRESHOLD = 32


class Family(NamedTuple):
    config: dict
    shape: Shape = Shape.TREE
    batches: bool = True


EXPERTS = {
    "num_experts": 4,
    "num_local_experts": 4,
    "n_routed_experts": 4,
    "n_shared_experts": 1,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "norm_topk_prob": True,
    "n_group": 1,
    "topk_group": 1,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 1.0,
}
LATENT = EXPERTS | {
    "kv_lora_rank": 32,
    "q_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 32,
    "v_head_dim": 32,
}
SLIDING = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
UNBIASED = {"attention_bias": False, "mlp_bias": False, "use_bias": False}
MAMBA = {"state_size": 32, "conv_kernel": 4, "use_conv_bias": True, "time_step_rank": 8} | UNBIASED
SCALED_QUERIES = {
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 10000.0,
        "llama_4_scaling_beta": 1.0,
        "original_max_position_embeddings": THRESHOLD,
    }
}
GEMMA3N = tiny.FAMILIES["gemma4_text"] | {
    "rope_local_base_freq": 1000.0,
    "final_logit_softcapping": 30.0,
    "activation_sparsity_pattern": [0.5, 0.0, 0.0, 0.0],
    "altup_num_inputs": 2,
    "altup_coef_clip": 120.0,
    "altup_correct_scale": True,
    "altup_active_idx": 0,
    "laurel_rank": 8,
}
LLAMA4 = {
    "num_hidden_layers": 4,
    "attention_chunk_size": 16,
    "floor_scale": THRESHOLD,
    "interleave_moe_layer_step": 2,
    "intermediate_size_mlp": 64,
    "num_local_experts": 4,
    "num_experts_per_tok": 1,
    "rope_scaling": None,
    "use_qk_norm": True,
} | UNBIASED
KIMI = {
    "linear_attn_config": {"kda_layers": [1], "num_heads": 2, "head_dim": 32},
    "model_max_length": 512,
}
LFM2 = {
    "layer_types": ["conv", "full_attention"],
    "norm_eps": 1e-5,
    "conv_bias": False,
    "conv_L_cache": 3,
    "block_dim": 64,
    "block_ff_dim": 64,
    "block_multiple_of": 32,
    "block_ffn_dim_multiplier": 1.0,
    "block_auto_adjust_ff_dim": False,
}
NEMOTRON_H = {
    "hybrid_override_pattern": "M*",
    "mamba_num_heads": 4,
    "mamba_head_dim": 32,
    "mamba_proj_bias": False,
    "ssm_state_size": 32,
    "n_groups": 1,
    "layer_norm_epsilon": 1e-5,
}
FALCON_H1 = {"mamba_d_ssm": 128, "mamba_n_heads": 4, "mamba_d_head": 32, "mamba_d_state": 32}
GLM4 = {"partial_rotary_factor": 0.5, "rope_scaling": None, "use_qk_norm": True} | UNBIASED


def nested(model_type, config):
    return {"text_config": COMMON | config | {"model_type": model_type}}


FAMILIES = {
    **{name: Family({}) for name in ("llama", "qwen2", "qwen3", "smollm3", "phi3", "olmo2")},
    **{name: Family({}) for name in ("qwen3_moe", "gemma3_text", "gemma4_text")},
    "mixtral": Family(EXPERTS),
    "glm4_moe": Family(EXPERTS | GLM4),
    "gpt_oss": Family(EXPERTS | SLIDING),
    "olmo3": Family(SLIDING),
    "gemma3n": Family(nested("gemma3n_text", GEMMA3N)),
    "mistral3": Family(nested("ministral3", SLIDING | SCALED_QUERIES)),
    "mistral4": Family(LATENT | SCALED_QUERIES),
    "deepseek_v3": Family(LATENT),
    # With few index heads, many keys tie at a score of zero.
    "deepseek_v32": Family(LATENT | {"index_topk": THRESHOLD, "index_n_heads": 32}),
    "llama4": Family(nested("llama4_text", LLAMA4), Shape.CHAIN, batches=False),
    **{name: Family({}) for name in ("qwen3_5", "qwen3_5_moe", "qwen3_next")},
    "kimi_linear": Family(LATENT | KIMI, Shape.CHAIN),
    "falcon_h1": Family(FALCON_H1, Shape.CHAIN),
    "nemotron_h": Family(MAMBA | NEMOTRON_H, Shape.CHAIN),
    "lfm2": Family(LFM2, Shape.CHAIN),
    "mamba": Family(MAMBA, Shape.CHAIN),
}


def write(folder, name, **options):
    return tiny.write_model(folder, name, **(FAMILIES[name].config | options))
