"""A model's own caches, when Hunch has no stand-in for them. They serve plain decoding only."""

import copy
from collections.abc import Sequence
from typing import Any

from engine.cache.layer import Layout


class ForeignCaches:
    def __init__(self, caches: list[Any]) -> None:
        self._caches = caches
        self._length = 0
        self._fed = 0  # runs ahead of the length once a pipelined step was dropped

    @property
    def state(self) -> Any:
        return [cache.state for cache in self._caches]

    def begin(self, rows: int, layout: Layout | None) -> None:
        if layout is not None or self._fed != self._length:
            raise ValueError("This model's cache cannot take back a row.")
        self._fed += rows

    def commit(self, rows: Sequence[int]) -> None:
        self._length += len(rows)

    def reaches(self, position: int) -> bool:
        return position == self._fed

    def snapshot(self) -> list[Any]:
        return copy.deepcopy(self._caches)

    def rewind(self, position: int, snapshot: list[Any] | None) -> None:
        if snapshot is not None:
            self._caches[:] = copy.deepcopy(snapshot)
        self._length = self._fed = position
