"""Several texts' caches as one, for a pass whose rows are those texts' rows laid end to end.

The weights are read once for all rows. Whatever mixes rows runs text by text against that text's
own cache, so nothing is padded or copied: attention in cpu/routing.py, recurrence in
target/wiring.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import CacheList

from engine.cache.attention import AttentionCache
from engine.cache.recurrent import RecurrentCache


class Packing:
    """Where each text's rows lie in the pass, and the position of each row in its text."""

    def __init__(self, positions: Sequence[Sequence[int]]) -> None:
        self.rows = [len(text) for text in positions]
        self.positions = mx.array([position for text in positions for position in text])
        self._cuts = list(accumulate(self.rows[:-1]))

    def split(self, array: mx.array, axis: int) -> list[mx.array]:
        return list(mx.split(array, self._cuts, axis=axis))


@dataclass(frozen=True)
class Apart:
    """Keys, values or a mask for each text. A layer that does more than pass it on fails."""

    parts: Sequence[Any]
    cache: "PackedAttention"


class PackedAttention:
    def __init__(self, caches: Sequence[AttentionCache], packing: Packing) -> None:
        self.caches, self.packing = caches, packing
        self.offset = packing.positions

    def make_mask(self, rows: int, **options: Any) -> Apart:
        pairs = zip(self.caches, self.packing.rows, strict=True)
        return Apart([cache.make_mask(own, **options) for cache, own in pairs], self)

    def update_and_fetch(self, keys: mx.array, values: mx.array) -> tuple[Apart, Apart]:
        split = self.packing.split
        each = zip(self.caches, split(keys, 2), split(values, 2), strict=True)
        fetched = [cache.update_and_fetch(*new) for cache, *new in each]
        return Apart([k for k, _ in fetched], self), Apart([v for _, v in fetched], self)


class PackedRecurrence:
    def __init__(self, caches: Sequence[RecurrentCache], packing: Packing) -> None:
        self.caches, self.packing = caches, packing

    def make_mask(self, rows: int) -> None:
        """No row is padding."""


def pack(texts: Sequence[Sequence[Any]], packing: Packing) -> list[Any]:
    """From each text's list of layer caches, the one list that the model takes."""
    return [_pack_layer(caches, packing) for caches in zip(*texts, strict=True)]


def _pack_layer(caches: Sequence[Any], packing: Packing) -> Any:
    if isinstance(caches[0], CacheList):
        return CacheList(*pack([cache.caches for cache in caches], packing))
    kind = PackedAttention if isinstance(caches[0], AttentionCache) else PackedRecurrence
    return kind(caches, packing)
