"""One MLX stream a core. A stream runs on a single thread, so this is how work is shared out."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import pairwise

import mlx.core as mx

MAX_LANES = 8  # beyond that, handing out the work costs more than it saves

_confined = ContextVar("confined", default=False)


def on_cpu() -> bool:
    return mx.default_device().type == mx.DeviceType.cpu


@cache
def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def lanes() -> list[mx.Stream]:
    """The default stream first. A GPU has that one alone."""
    if on_cpu() and not _confined.get():
        return _lanes(threading.get_ident())
    return [mx.default_stream(mx.default_device())]


@contextmanager
def own_lane(job: int) -> Iterator[None]:
    """Keep one of several independent jobs on one lane, where it need not wait for the others."""
    streams = lanes()
    token = _confined.set(True)
    try:
        with mx.stream(streams[job % len(streams)]):
            yield
    finally:
        _confined.reset(token)


def shares(count: int) -> list[slice]:
    """`count` items in runs of like length, at most one run a lane."""
    parts = min(len(lanes()), count)
    return [slice(*ends) for ends in pairwise(count * part // parts for part in range(parts + 1))]


@cache
def _lanes(thread: int) -> list[mx.Stream]:
    """A stream belongs to the thread that made it."""
    device = mx.default_device()
    others = [mx.new_stream(device) for _ in range(min(cores(), MAX_LANES) - 1)]
    return [mx.default_stream(device), *others]
