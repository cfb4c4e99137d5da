"""The CPU's rearranged arithmetic against MLX's own."""

import pytest

from engine.bench.meter import held_bytes
from engine.cpu import blas
from engine.cpu.attention import attend
from engine.cpu.functions import logsumexp, softmax, swiglu
from engine.cpu.lanes import on_cpu
from engine.target.load import fit_to_device

# isort: split
import mlx.core as mx
from mlx import nn
from mlx.utils import tree_flatten
from mlx_lm.models import llama

pytestmark = pytest.mark.skipif(not on_cpu(), reason="a GPU uses none of it")


def noise(*shape, seed=0):
    return mx.random.normal(shape, key=mx.random.key(seed))


@pytest.fixture(params=[blas.BLIS, blas.OPENBLAS])
def any_library(request, monkeypatch):
    monkeypatch.setattr(blas, "loaded", lambda: request.param)


def feed_forward(width, inner):
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "vocab_size": 1, "rms_norm_eps": 1}
    return llama.MLP(llama.ModelArgs("llama", hidden_size=width, intermediate_size=inner, **sizes))


@pytest.mark.usefixtures("any_library")
@pytest.mark.parametrize("rows", [(1, 1), (1, 3), (1, 4), (1, 7), (1, 16), (3, 2), (5,), (1, 90)])
@pytest.mark.parametrize("features", [336, 1283])  # on one lane, and split unevenly
@pytest.mark.parametrize("make", [nn.Linear, feed_forward])
def test_a_shared_product_is_the_whole_one(make, features, rows):
    mx.random.seed(0)
    layer, x = make(320, features), noise(*rows, 320)
    expected = layer(x)
    fit_to_device(layer)
    assert mx.allclose(layer(x), expected, atol=1e-4)


@pytest.mark.usefixtures("any_library")
@pytest.mark.parametrize("rows", [1, 2, 7, 16, 33])
def test_a_shared_embedding_keeps_its_rows(rows):
    layer, x = nn.Embedding(336, 320), noise(1, rows, 320, seed=1)
    weight = layer.weight = noise(336, 320)
    fit_to_device(layer)
    assert mx.array_equal(layer(mx.array([5, 335])), weight[mx.array([5, 335])])
    assert mx.allclose(layer.as_linear(x), x @ weight.T, atol=1e-4)


def test_no_shared_weight_is_held_twice():
    before = held_bytes()
    layer = feed_forward(512, 1024)
    fit_to_device(layer)
    weights = sum(weight.nbytes for _, weight in tree_flatten(layer.parameters()))
    assert weights <= held_bytes() - before < 1.05 * weights


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_the_fused_norm_is_mlxs(scale):
    norm, x = nn.RMSNorm(48, eps=1e-5), scale * noise(2, 5, 48)
    norm.weight = noise(48, seed=1)
    fit_to_device(norm)
    assert mx.allclose(norm(x), mx.fast.rms_norm(x, norm.weight, 1e-5), atol=1e-6)


@pytest.mark.parametrize("offset", [0, 100_000, [7], [3, 9000]])
@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize(
    "options",
    [
        {"dims": 16, "base": 100_000},
        {"dims": 16, "scale": 0.3},
        {"dims": 8},
        {"dims": 16, "traditional": True},
        {"dims": 16, "partial_rotary_factor": 0.5},
    ],
)
def test_the_fused_rope_is_mlxs(options, rows, offset):
    fitted, x = nn.RoPE(**options), noise(2, rows, 3, 16).swapaxes(1, 2)
    offset = mx.array(offset) if isinstance(offset, list) else offset
    fit_to_device(fitted)
    assert mx.allclose(fitted(x, offset=offset), nn.RoPE(**options)(x, offset=offset), atol=1e-5)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("mask", [None, "causal", "tree"])
@pytest.mark.parametrize("length", [40, 1400, 34_000])  # on one lane, shared out, and not kept
def test_shared_attention_is_mlxs(length, batch, mask):
    queries, keys, values = noise(batch, 6, 5, 16), *noise(2, batch, 3, length, 16, seed=1)
    mask = (noise(5, length, seed=2) > 0) if mask == "tree" else mask
    expected = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=0.25, mask=mask)
    assert mx.allclose(attend(queries, keys, values, 0.25, mask), expected, atol=1e-5)


def test_each_mask_of_one_shape_gets_its_own_attention():
    queries, keys, values = noise(1, 6, 5, 16), *noise(2, 1, 3, 40, 16, seed=1)
    for mask in (noise(5, 40, seed=2) > 0, noise(5, 40, seed=3) > 0, "causal"):
        expected = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=1, mask=mask)
        assert mx.allclose(attend(queries, keys, values, 1, mask), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1, 30, 1000])
def test_the_fast_exponential_holds_over_any_range(scale):
    x = scale * noise(4, 8000)
    assert mx.allclose(logsumexp(x), mx.logsumexp(x, axis=-1, keepdims=True), atol=1e-5)
    assert mx.allclose(softmax(x), mx.softmax(x, axis=-1), atol=1e-5)
    assert mx.allclose(swiglu(x, x), nn.silu(x) * x, rtol=1e-4, atol=1e-5)


def test_its_gradient_is_the_softmax():
    x = 3 * noise(4, 8000)
    gradient = mx.grad(lambda x: logsumexp(x).sum())(x)
    assert mx.allclose(gradient, mx.softmax(x, axis=-1), atol=1e-5)
