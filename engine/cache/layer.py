"""What every kind of layer cache can do."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import mlx.core as mx


class Layout(NamedTuple):
    """Where the rows of a forked pass stand among all the rows that are not yet committed."""

    positions: mx.array  # of every pending row, this pass's last
    sees: mx.array  # [this pass's rows, pending rows]: true for its ancestors and itself


class LayerCache(Protocol):
    """Rows are pending from the pass that adds them until the next commit."""

    @property
    def state(self) -> Any:
        """The arrays to evaluate so that no graph is left hanging."""

    def begin(self, rows: int, layout: Layout | None) -> None:
        """A pass is about to add `rows`: a chain, unless there is a layout."""

    def commit(self, rows: Sequence[int]) -> None:
        """Keep these pending rows, as consecutive positions, and drop the others."""

    def reaches(self, position: int) -> bool:
        """Whether `rewind` can go there without a snapshot."""

    def snapshot(self) -> Any:
        """What `rewind` would need to come back to the present position."""

    def rewind(self, position: int, snapshot: Any) -> None:
        """Forget all from `position` on. The snapshot is None if every layer reaches there."""
