"""A short check at load that the wired model computes what the plain one does."""

import mlx.core as mx
from mlx_lm.models.cache import make_prompt_cache

from engine.cache.recurrent import RecurrentCache
from engine.records import ANCHOR
from engine.target.model import Model, Shape, Text
from engine.tree import Node, Tree

# What a model raises when it wants more of a cache or a RoPE than Hunch's stand-ins offer.
MISMATCH = (ValueError, TypeError, AttributeError, IndexError, RuntimeError)

_TEXT = (11, 23, 17, 29, 13)
_DECOYS = (5, 7, 3)


def settle_shape(model: Model) -> None:
    """Set `model.shape` to the richest draft that gives the plain logits, and say why not more."""
    native = make_prompt_cache(model.network)
    expected = model.network(mx.array([_TEXT]), cache=native)[0]
    for shape in (Shape.TREE, Shape.CHAIN):
        problem = _problem(model, shape, expected)
        if problem is None:
            model.shape = shape
            return
        model.limit = problem
    model.shape = Shape.NONE


def batch_limit(model: Model) -> str | None:
    """Why texts cannot share a pass of this model, unless they score in it as they do apart."""
    if model.shape == Shape.NONE:
        return model.limit
    try:
        together = mx.concatenate([scores.logits for scores in model.score_together(_texts(model))])
        apart = mx.concatenate([model.score(*text).logits for text in _texts(model)])
        if _agree(together, apart, coarse=bool(model.kv_bits)):
            return None
    except MISMATCH as error:
        return f"its layers refuse a shared pass ({type(error).__name__})"
    return "it scores texts that share a pass differently"


def _texts(model: Model) -> list[Text]:
    """Two of different lengths, one of them with a draft."""
    draft, _ = _forked_draft() if model.shape == Shape.TREE else _straight_draft()
    texts = []
    for read, tree in ((_DECOYS[:1], draft), (_TEXT[1:], Tree.of())):
        cache = model.new_cache()
        model.score(mx.array(read), cache)
        cache.commit(range(len(read)))
        texts.append(Text(mx.concatenate([mx.array(_TEXT[:1]), tree.tokens]), cache, tree))
    return texts


def _problem(model: Model, shape: Shape, expected: mx.array) -> str | None:
    try:
        cache = model.new_cache()
    except ValueError as error:
        return str(error)
    if shape == Shape.TREE and any(isinstance(layer, RecurrentCache) for layer in cache.layers):
        return "its recurrent layers cannot follow a fork"
    tree, kept = _forked_draft() if shape == Shape.TREE else _straight_draft()
    try:
        rows = mx.concatenate([mx.array(_TEXT[:1]), tree.tokens])
        drafted = model.score(rows, cache, tree).logits[mx.array(kept)]
        cache.commit(kept)
        following = model.score(mx.array(_TEXT[len(kept) :]), cache).logits
        if _agree(mx.concatenate([drafted, following]), expected):
            return None
    except MISMATCH as error:
        return f"its layers refuse a draft {shape.name.lower()} ({type(error).__name__})"
    return f"it scores a draft {shape.name.lower()} differently from plain text"


def _forked_draft() -> tuple[Tree, list[int]]:
    """The text's next two tokens, each behind rivals that it must neither see nor be shifted by."""
    first = [Node(token, ANCHOR, 1, "probe") for token in (*_DECOYS, _TEXT[1])]
    second = [Node(token, len(first) - 1, 1, "probe") for token in (*_DECOYS, _TEXT[2])]
    return Tree.of(first + second), [0, len(first), len(first) + len(second)]


def _straight_draft() -> tuple[Tree, list[int]]:
    tokens = (*_TEXT[1:3], *_DECOYS)
    nodes = [Node(token, index - 1, 1, "probe") for index, token in enumerate(tokens)]
    return Tree.of(nodes), [0, 1, 2]


def _agree(logits: mx.array, expected: mx.array, coarse: bool = False) -> bool:
    """In half precision a pass of another width rounds differently, by a few percent at most."""
    tolerance = 1e-3 if expected.dtype == mx.float32 and not coarse else 0.1
    error = (logits - expected).astype(mx.float32).std(axis=-1)
    return bool((error <= tolerance * expected.astype(mx.float32).std(axis=-1)).all())
