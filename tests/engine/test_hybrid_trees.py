"""Any tree through a gated-delta hybrid gives mlx-lm's logits, and any of its paths its state."""

from contextlib import nullcontext
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from mlx_lm.models.cache import ArraysCache, make_prompt_cache
from mlx_lm.utils import load_model as load_plain

from engine.target.load import load_model
from engine.target.model import PassPlan, Shape
from engine.tree import chain_parents, lineages
from models.locate import locate
from tests import tiny
from tests.gpu import gpu_arithmetic, gpu_branches, mx

PROMPT = [11, 12, 13, 14, 15]
HEADS = {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
DEEP = (*chain_parents(28), -1, 14, 26)  # 32 rows
# A's logarithm and β's input, by head. The first decay is 0 in float32, and the last is 1.
EXTREMES = {"A_log": [12.0, 3.0, -3.0, -30.0], "b": [50.0, -50.0, 1.0, 50.0]}


@st.composite
def drafts(draw, most=16):
    """A tree's parents, the tokens of its rows, and the last row that is kept."""
    rows = draw(st.integers(1, most))
    parents = tuple(draw(st.integers(-1, node - 1)) for node in range(rows - 1))
    tokens = draw(st.lists(st.integers(0, 255), min_size=rows, max_size=rows))
    return parents, tokens, draw(st.integers(0, rows - 1))


def write_hybrid(folder, family, dtype=mx.float32, extreme=False):
    """A random A forgets the state within a row, which would hide any fault in reading it."""
    tiny.write_model(folder, family, **HEADS)
    file = str(folder / "model.safetensors")
    weights = {name: weight.astype(dtype) for name, weight in mx.load(file).items()}
    for name, weight in weights.items():
        if name.endswith("A_log"):
            weights[name] = mx.array(EXTREMES["A_log"] if extreme else [0.0, -1.0, -2.0, -4.0])
        elif name.endswith("in_proj_b.weight") and extreme:
            weights[name] = weight * mx.array(EXTREMES["b"], dtype)[:, None]
    mx.eval(weights)
    mx.save_safetensors(file, weights)
    return load_model(locate(str(folder))), load_plain(folder)[0]


@pytest.fixture(scope="module")
def hybrid(tmp_path_factory):
    """Hunch's model and mlx-lm's. `device` tells apart those loaded under different branches."""
    return cache(lambda family, device: write_hybrid(tmp_path_factory.mktemp(family), family))


def plain(network, tokens):
    """mlx-lm's logits for a text, and its recurrent layers' state after it."""
    caches = make_prompt_cache(network)
    logits = network(mx.array([tokens]), cache=caches)[0]
    return logits, [part for each in caches if isinstance(each, ArraysCache) for part in each.cache]


def assert_close(found, expected, tolerance):
    assert found.shape == expected.shape
    assert mx.abs(found - expected).max().item() <= tolerance * mx.abs(expected).max().item()


def check(model, network, sequences, tolerance=1e-4):
    """Each of `sequences` is a prompt and a draft. They share one pass."""
    assert model.shape == Shape.TREE, model.limit
    passes = []
    for prompt, (parents, tokens, _) in sequences:
        read = model.new_cache()
        if prompt:
            model.score(mx.array(prompt), read)
            read.commit(range(len(prompt)))
        passes.append((PassPlan(mx.array(tokens), parents), read))
    scored = zip(sequences, passes, model.score_together(passes), strict=True)
    for (prompt, (parents, tokens, last)), (_, read), scores in scored:
        paths = lineages(parents)
        for path in (path for row, path in enumerate(paths) if row - 1 not in parents):
            logits, _ = plain(network, [*prompt, *(tokens[row] for row in path)])
            assert_close(scores.logits[mx.array(path)], logits[len(prompt) :], tolerance)
        read.commit(paths[last])
        text = [*prompt, *(tokens[row] for row in paths[last])]
        state = [part for each in read.layers[:1] for part in each.cache]
        for found, expected in zip(state, plain(network, text)[1], strict=True):
            assert_close(found, expected, tolerance)
        following = model.score(mx.array([7]), read).logits
        assert_close(following, plain(network, [*text, 7])[0][-1:], tolerance)


@pytest.mark.parametrize(
    ("family", "device"),
    [("qwen3_5", "cpu"), ("qwen3_next", "cpu"), ("qwen3_5_moe", "gpu"), ("qwen3_next", "gpu")],
)
@settings(max_examples=10)
@given(st.lists(st.tuples(st.sampled_from([PROMPT, [], [3]]), drafts()), min_size=1, max_size=2))
@example([(PROMPT, ((-1, -1, 0, 1, 1, 4, 2), [5, 6, 7, 8, 9, 10, 11, 12], 6))])
def test_any_tree_alone_or_in_a_batch(hybrid, family, device, sequences):
    with gpu_branches() if device == "gpu" else nullcontext():
        check(*hybrid(family, device), sequences)


@pytest.mark.parametrize("tokens", [[9] * 32, list(range(32))], ids=["repeated", "distinct"])
def test_a_deep_tree_with_decays_that_underflow_and_gates_that_saturate(tmp_path, tokens):
    with gpu_branches():
        check(*write_hybrid(tmp_path, "qwen3_5", extreme=True), [(PROMPT, (DEEP, tokens, 31))])


@pytest.mark.parametrize("dtype", [mx.bfloat16, mx.float16], ids=str)
def test_half_precision_adds_no_more_than_a_rounding(tmp_path, dtype):
    draft = (-1, -1, 0, 1, 1, 4, 2, 5, 7, 8), list(range(20, 31)), 10
    with gpu_branches(), gpu_arithmetic():
        pair = write_hybrid(tmp_path, "qwen3_5", dtype, extreme=True)
        check(*pair, [(PROMPT, draft)], tolerance=2 * float(mx.finfo(dtype).eps))


def test_one_compiled_layer_serves_trees_of_different_shapes(tmp_path):
    with gpu_branches(compiles=True):
        pair = write_hybrid(tmp_path, "qwen3_5")
        for parents, last in (((-1, -1, 0, 1), 4), ((-1, 0, 0, -1), 3), ((-1, 0, 0, -1), 0)):
            check(*pair, [(PROMPT, (parents, [5, 6, 7, 8, 9], last))])


def test_a_pass_cannot_follow_a_tree_that_is_still_pending(hybrid):
    model, _ = hybrid("qwen3_5", "cpu")
    read = model.new_cache()
    model.score_together([(PassPlan(mx.array([5, 6, 7]), (-1, -1)), read)])
    with pytest.raises(ValueError, match="needs a commit"):
        model.score(mx.array([8]), read)
