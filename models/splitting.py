"""Which architectures mlx-lm can split over several machines, told without importing it."""

from typing import Any

# A test compares them with mlx-lm's classes. A model with a text model inside goes by either type.
SPLIT_TYPES = {
    *("deepseek_v2", "deepseek_v3", "deepseek_v32", "deepseek_v41", "deepseek_v41_text"),
    *("exaone_moe", "glm4_moe", "glm4_moe_lite", "gpt_oss", "iquestloopcoder"),
    *("kimi_k25", "kimi_k3", "llama", "longcat_flash", "longcat_flash_ngram"),
    *("minimax", "minimax_m3_vl", "ministral3", "mistral4", "muse_spark"),
    *("qwen2", "qwen3", "qwen3_5", "qwen3_5_moe", "qwen3_moe", "step3p5"),
}


def can_split(*configs: dict[str, Any]) -> bool:
    return any(str(config.get("model_type")) in SPLIT_TYPES for config in configs)
