"""Hooks into an mlx-lm model: a position for each row, hidden-state taps, recurrent replay.

Every hook passes calls straight through until one of Hunch's caches or taps is in play, so the
same model object still works with mlx-lm's own generation.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import mlx.core as mx
from mlx import nn

from engine.cache.packed import PackedRecurrence, Packing
from engine.cache.recurrent import RecurrentCache

Projection = Callable[[mx.array], mx.array]

FINAL = -1  # the tap after the final norm; tap b >= 0 is the stream that enters layer b


def intercept(module: nn.Module, hook: Callable[..., Any], method: str = "__call__") -> None:
    """Route calls through `hook(original, *args)`. Attributes and parameter names are untouched."""
    base: Any = type(module)

    def call(self: nn.Module, *args: Any, **kwargs: Any) -> Any:
        return hook(partial(getattr(base, method), self), *args, **kwargs)

    module.__class__ = type(base.__name__, (base,), {method: call})


def wire_positions(model: nn.Module) -> None:
    """Let every RoPE take a position for each row."""
    for module in model.modules():
        if "rope" in type(module).__name__.lower():
            intercept(module, _rotate_rows)


def _rotate_rows(rope: Callable[..., mx.array], x: mx.array, offset: Any = 0, **kwargs: Any) -> Any:
    if not isinstance(offset, mx.array) or offset.size in (1, x.shape[0]):
        return rope(x, offset=offset, **kwargs)
    # MLX takes an offset for each batch entry, not each token, so the rows become the batch.
    return rope(x.swapaxes(0, -2), offset=offset, **kwargs).swapaxes(0, -2)


class Taps:
    """Records the residual stream at chosen boundaries of one forward pass."""

    def __init__(self, layers: Sequence[nn.Module], final_norm: nn.Module | None) -> None:
        self._open: dict[int, mx.array | None] = {}
        for boundary, layer in enumerate(layers):
            intercept(layer, partial(self._before_layer, boundary))
        if final_norm is not None:
            intercept(final_norm, partial(self._around_norm, len(layers)))

    @contextmanager
    def recording(self, boundaries: Sequence[int]) -> Iterator[dict[int, Any]]:
        self._open = dict.fromkeys(boundaries)
        try:
            yield self._open
        finally:
            self._open = {}

    def _before_layer(self, at: int, layer: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if at in self._open:
            self._open[at] = args[0]
        return layer(*args, **kwargs)

    def _around_norm(self, last: int, norm: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        normed = self._before_layer(last, norm, *args, **kwargs)
        if FINAL in self._open:
            self._open[FINAL] = normed
        return normed


def wire_recurrence(model: nn.Module) -> None:
    """Put a tape on each recurrent mixer. All that mlx-lm has are built around a convolution."""
    for module in model.modules():
        if any(isinstance(child, nn.Conv1d) for child in module.values()):
            _Tape(module)


class _Sharing:
    """A mixer runs text by text, yet its first and last projections take all rows at once."""

    def __init__(self, x: mx.array, packing: Packing) -> None:
        self.parts = packing.split(x, 1)
        self._x, self._packing = x, packing
        self._first: dict[int, list[mx.array]] = {}
        self._others: list[tuple[mx.array, Projection, mx.array]] = []

    def project(self, name: int, linear: Projection, x: mx.array) -> mx.array:
        text = next((index for index, part in enumerate(self.parts) if part is x), None)
        if text is None:
            self._others.append((linear(x), linear, x))
            return self._others[-1][0]
        if name not in self._first:
            self._first[name] = self._packing.split(linear(self._x), 1)
        return self._first[name][text]

    def join(self, outputs: list[mx.array]) -> mx.array:
        """The last projection is made again for all rows; the lazy first tries never run."""
        last = [(linear, x) for y, linear, x in self._others if any(y is out for out in outputs)]
        if len(last) != len(outputs):
            return mx.concatenate(outputs, axis=1)
        return last[0][0](mx.concatenate([x for _, x in last], axis=1))


class _Tape:
    """Remembers a mixer's projections, so that its recurrence can be rerun without its weights."""

    def __init__(self, mixer: nn.Module) -> None:
        self._recording: list[mx.array] | None = None
        self._playing: Iterator[mx.array] | None = None
        self._sharing: _Sharing | None = None
        intercept(mixer, self._mix_each)
        for child in mixer.values():
            if isinstance(child, nn.Linear | nn.QuantizedLinear):
                intercept(child, partial(self._project, id(child)))

    def _project(self, name: int, linear: Projection, x: mx.array) -> mx.array:
        if self._playing is not None:
            return next(self._playing)
        projected = self._sharing.project(name, linear, x) if self._sharing else linear(x)
        if self._recording is not None:
            self._recording.append(projected)
        return projected

    def _mix_each(self, mixer: Callable[..., Any], x: mx.array, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        packed = next((arg for arg in given if isinstance(arg, PackedRecurrence)), None)
        if packed is None:
            return self._mix(mixer, x, *args, **kwargs)
        sharing = self._sharing = _Sharing(x, packed.packing)
        outputs = []
        try:
            for part, cache in zip(sharing.parts, packed.caches, strict=True):
                own = [cache if arg is packed else arg for arg in args]
                named = {name: cache if arg is packed else arg for name, arg in kwargs.items()}
                outputs.append(self._mix(mixer, part, *own, **named))
        finally:
            self._sharing = None
        return sharing.join(outputs)

    def _mix(self, mixer: Callable[..., Any], x: mx.array, *args: Any, **kwargs: Any) -> Any:
        cache = next((a for a in (*args, *kwargs.values()) if isinstance(a, RecurrentCache)), None)
        if cache is None or x.shape[1] == 1:
            return mixer(x, *args, **kwargs)
        projections = self._recording = []

        def replay(rows: int) -> None:
            # Only the state is wanted: the mixer's output stays lazy and is never computed.
            self._playing = (projected[:, :rows] for projected in projections)
            try:
                mixer(x[:, :rows], *args, **kwargs)
            finally:
                self._playing = None

        cache.can_replay(replay)
        try:
            return mixer(x, *args, **kwargs)
        finally:
            self._recording = None
