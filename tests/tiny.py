"""Tiny random checkpoints in each family's published layout, with a byte-level chat tokenizer."""

import importlib
import json

import engine  # noqa: F401  (loads OpenBLAS, which must precede MLX)

# isort: split
import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten, tree_map_with_path
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

VOCABULARY = 320
END = 257
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
THINKING_TEMPLATE = TEMPLATE.replace(
    "assistant\n{% endif %}", "assistant\n{% if enable_thinking %}<think>\n{% endif %}{% endif %}"
)

_COMMON = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 32,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10000.0,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 512,
    "tie_word_embeddings": False,
    "eos_token_id": END,
}
_HYBRID = {
    "full_attention_interval": 2,
    "linear_num_value_heads": 2,
    "linear_num_key_heads": 1,
    "linear_key_head_dim": 32,
    "linear_value_head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "partial_rotary_factor": 0.25,
}
_EXPERTS = {
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 64,
    "shared_expert_intermediate_size": 64,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "norm_topk_prob": True,
}
FAMILIES = {
    "llama": {},
    "qwen3_moe": _EXPERTS,
    "gemma3_text": {"sliding_window": 16, "sliding_window_pattern": 2},
    "gemma4_text": {
        "num_hidden_layers": 4,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "sliding_window": 16,
        "global_head_dim": 32,
        "num_kv_shared_layers": 2,
        "hidden_size_per_layer_input": 32,
        "vocab_size_per_layer_input": VOCABULARY,
    },
    "qwen3_5": _HYBRID,
    "qwen3_5_moe": _HYBRID | _EXPERTS,
    "qwen3_next": _HYBRID | _EXPERTS,
}


def write_tokenizer(folder, template=TEMPLATE, reverse=False):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet(), reverse=reverse)
    tokenizer = Tokenizer(models.BPE({char: index for index, char in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    words = ["<think>", "</think>", *(f" w{index:02}" for index in range(VOCABULARY - 260))]
    tokenizer.add_tokens([AddedToken(word, normalized=False) for word in words])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": "<|im_end|>",
        "chat_template": template,
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_model(folder, family="llama", *, seed=0, bits=None, template=TEMPLATE, **changes):
    """A chat model whose every weight is random. Returns its folder as a string."""
    config = {"model_type": family, **_COMMON, **FAMILIES.get(family, {}), **changes}
    module = importlib.import_module(f"mlx_lm.models.{family}")
    mx.random.seed(seed)
    model = module.Model(module.ModelArgs.from_dict(config))
    model.update(tree_map_with_path(_randomise, model.parameters()))
    if bits:
        config["quantization"] = {"group_size": 32, "bits": bits}
        nn.quantize(model, group_size=32, bits=bits)
    folder.mkdir(parents=True, exist_ok=True)
    mx.save_safetensors(str(folder / "model.safetensors"), dict(tree_flatten(model.parameters())))
    (folder / "config.json").write_text(json.dumps(config))
    write_tokenizer(folder, template)
    return str(folder)


def _randomise(path, weight):
    """Strong enough that every layer matters, and so that the end token is never the favourite."""
    noise = mx.random.normal(weight.shape)
    if weight.ndim == 1:
        return weight + 0.1 * noise
    scaled = noise * (0.5 if "conv" in path else 1.5 * weight.shape[-1] ** -0.5)
    if path.endswith("lm_head.weight") and weight.shape[0] > END:
        scaled[END] = 0
    return scaled
