"""The CPU's rearranged arithmetic against MLX's own."""

import pytest

from engine import blas
from engine.cpu.attention import attend
from engine.cpu.functions import logsumexp, softmax, swiglu
from engine.cpu.lanes import on_cpu
from engine.cpu.products import SharedMatrix

# isort: split
import mlx.core as mx
from mlx import nn

pytestmark = pytest.mark.skipif(not on_cpu(), reason="a GPU uses none of it")


def noise(*shape, seed=0):
    return mx.random.normal(shape, key=mx.random.key(seed))


@pytest.mark.parametrize("kernels", ["haswell", "skylakex"])
@pytest.mark.parametrize("rows", [1, 2, 7, 16, 33])
def test_a_shared_product_is_the_whole_one(monkeypatch, kernels, rows):
    monkeypatch.setattr(blas, "kernels", lambda: kernels)
    weight, x = noise(336, 320), noise(1, rows, 320, seed=1)
    assert mx.allclose(SharedMatrix(weight)(x), x @ weight.T, atol=1e-4)


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("mask", [None, "causal", "tree"])
def test_shared_attention_is_mlxs(batch, mask):
    queries, keys, values = noise(batch, 6, 5, 16), *noise(2, batch, 3, 40, 16, seed=1)
    mask = (noise(5, 40, seed=2) > 0) if mask == "tree" else mask
    expected = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=0.25, mask=mask)
    assert mx.allclose(attend(queries, keys, values, 0.25, mask), expected, atol=1e-5)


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
