"""A head that was published with a whole vocabulary drafts from the commonest tokens."""

import string
from dataclasses import replace

import numpy as np
import pytest

from engine.drafters.vocabulary import MAX_ADDED, DraftVocabulary
from engine.engine import Engine
from engine.heads.common_rows import COMMON_TOKENS, CommonRows
from engine.heads.fit import quantize_like
from engine.heads.mtp.qwen import build_qwen
from engine.request import Speculation
from engine.target.tokenizer import load_tokenizer
from models.catalog import _catalog
from models.locate import locate
from tests import tiny
from tests.engine.heads.test_block_drafters import Bench
from tests.engine.helpers import reply
from tests.gpu import gpu_branches
from tests.rehearsal.checkpoints import FAMILIES, install_family

# isort: split
from types import SimpleNamespace

import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten
from mlx_lm.models import qwen3_5

COMMON = 128
QWEN3_5_4B = {
    "model_type": "qwen3_5_text",
    "vocab_size": 248320,
    "hidden_size": 2560,
    "intermediate_size": 9216,
    "num_hidden_layers": 32,
    "full_attention_interval": 4,
    "num_attention_heads": 16,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 32,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "linear_conv_kernel_dim": 4,
    "tie_word_embeddings": True,
}


def total(module, measure):
    return sum(getattr(array, measure) for _, array in tree_flatten(module.parameters()))


def test_a_draft_step_reads_at_most_8_percent_of_a_qwen3_5_4b_pass():
    """At full size: MLX knows an array's bytes without making it."""
    network = qwen3_5.TextModel(qwen3_5.TextModelArgs.from_dict(dict(QWEN3_5_4B)))
    target = SimpleNamespace(network=network, embedding=None, output_layer=None, output_rows=None)
    head = build_qwen(QWEN3_5_4B, target)
    for module, repo in ((network, "Qwen3.5-4B-4bit"), (head, "Qwen3.5-4B-MTP-bf16")):
        published = _catalog().estimates[f"mlx-community/{repo}"].million_parameters
        assert total(module, "size") / 1e6 == pytest.approx(published, rel=0.01)
        module.set_dtype(mx.bfloat16)
    nn.quantize(network, 64, 4)
    quantize_like(head, target)
    row = total(network.model.embed_tokens, "nbytes") / QWEN3_5_4B["vocab_size"]
    added = MAX_ADDED * QWEN3_5_4B["hidden_size"] * mx.bfloat16.size
    whole, reduced = (
        (total(head, "nbytes") + rows) / total(network, "nbytes")
        for rows in (QWEN3_5_4B["vocab_size"] * row, COMMON_TOKENS * row + added)
    )
    print(f"A draft step reads {reduced:.1%} of a pass, and {whole:.1%} with every row")
    assert reduced <= 0.08 < whole


@pytest.fixture(params=["qwen3_5", "gemma4"])
def paired(request, home, tmp_path, monkeypatch):
    """A 4-bit model and its head, which borrows the output rows (Qwen) or has its own (Gemma)."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("engine.heads.common_rows.COMMON_TOKENS", COMMON)
    with gpu_branches():
        install_family(FAMILIES[request.param], 4)
        engine = Engine(FAMILIES[request.param].repo)
        (drafter,) = engine.registry.choose(Speculation("mtp"))
        yield engine, drafter.start.args[0]


def test_it_scores_common_special_and_used_tokens_until_the_text_needs_all(paired):
    engine, head = paired
    width = head.output_layer.scales.shape[1] * 64 if "scales" in head.output_layer else 32
    outputs = mx.random.normal((2, width), key=mx.random.key(0)).astype(mx.bfloat16)
    whole, vocabulary = head.logits(outputs).astype(mx.float32), DraftVocabulary(head)

    def columns_after(tokens):
        vocabulary.add(tokens)
        vocabulary.update_columns()
        ids = mx.arange(tiny.VOCABULARY) if vocabulary.token_ids is None else vocabulary.token_ids
        ours = vocabulary.logits(outputs).astype(mx.float32)
        np.testing.assert_allclose(ours, whole[:, ids], atol=0.05 * whole.abs().max().item())
        return set(ids.tolist())

    # A byte-level tokenizer numbers white space after the other characters.
    spaces = [engine.tokenizer.encode(c, add_special_tokens=False)[0] for c in string.whitespace]
    always = {*range(COMMON), *engine.tokenizer.get_added_vocab().values(), *spaces}
    always &= set(range(tiny.VOCABULARY))  # Qwen's tokenizer adds a token that has no output row
    assert columns_after([5, 150]) == {*always, 150}
    assert len(columns_after(range(210, 230))) == tiny.VOCABULARY  # as in another language
    assert columns_after([5] * 100) == {*always, 150, *range(210, 230)}

    before = mx.get_active_memory()
    again = CommonRows(head.output_layer, engine.target, engine.tokenizer)
    assert mx.get_active_memory() - before < 1024 < total(again.logits.args[0], "nbytes")

    options = {"temperature": 0.7, "seed": 1, "max_tokens": 8}
    drafted = reply(engine, "hi", drafter="mtp", budget=2, **options)
    assert drafted.drafted
    assert drafted.token_ids == reply(engine, "hi", drafter="none", **options).token_ids


@pytest.mark.parametrize("name", ["deepspec-dspark", "speculators-dflash2"])
def test_a_block_head_and_its_links_score_common_and_used_tokens(name, tiny_llama, monkeypatch):
    monkeypatch.setattr("engine.heads.common_rows.COMMON_TOKENS", COMMON)
    bench = Bench(name)
    head, previous = bench.head, mx.array([3, 200])
    head.design = replace(head.design, softcap=2.0)
    output = mx.random.normal((bench.target.width,), key=mx.random.key(0))
    logits = head.logits(output)
    whole = np.array(head.follow(logits, output, previous, DraftVocabulary(head)))
    # A selector's candidates are the best tokens, which a text that had used them would add.
    used = sorted(token for token in mx.argsort(-logits)[:16].tolist() if token >= COMMON)

    head.reduce_vocabulary(bench.target, load_tokenizer(locate(tiny_llama)))
    vocabulary = DraftVocabulary(head)
    vocabulary.add([*used, *[5] * 100])
    vocabulary.update_columns()
    ids = vocabulary.token_ids.tolist()
    assert set() < set(used) < set(ids) < set(range(tiny.VOCABULARY))
    ours = head.follow(vocabulary.logits(output), output, previous, vocabulary)
    np.testing.assert_allclose(ours, whole[:, ids], atol=1e-4)
