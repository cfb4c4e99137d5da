"""What the host asks of the device, counted rather than timed."""

import io
import math
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from engine.governor.drafts import Drafts
from tests.gpu import mx

# isort: split
from mlx.utils import tree_flatten

READS = ("tolist", "item", "__bool__", "__int__", "__float__")
VIEWS = {"Broadcast", "Reshape", "Slice", "Split", "Transpose"}
VIEWS |= {"ExpandDims", "Squeeze", "Flatten", "Unflatten"}
ELEMENTWISE = {"Add", "Subtract", "Multiply", "Exp", "LogAddExp", "Sigmoid", "Select", "AsType"}


@dataclass
class Counts:
    operations: int = 0  # graph nodes that were sent to the device
    waits: int = 0  # reads that had to let it finish something first


def unsent_operations(arrays):
    graph = io.StringIO()
    mx.export_to_dot(graph, *_leaves(arrays))
    return graph.getvalue().count("shape=rectangle")


def moved_bytes(arrays):
    """What the unsent operations read and write, on Metal. None of them may be compiled.

    A view moves nothing, and a gather only what it takes. What only elementwise operations make
    and use stays in registers, as it does once they are compiled. A write is in place, unless
    another operation of the graph has read that buffer: Metal still holds it, and copies it.
    """
    operations = _unsent(arrays)
    viewed, held, fused, total = {}, set(), _fused(operations), 0
    for kind, inputs, outputs in operations:
        sources = [viewed.get(name, (name, size)) for name, size in inputs]
        read, written = (
            sum(size for name, size in side if name not in fused) for side in (sources, outputs)
        )
        if kind in VIEWS:
            viewed |= {name: (sources[0][0], min(size, sources[0][1])) for name, size in outputs}
            continue
        if kind == "SliceUpdate":
            total += 2 * sources[1][1] + 2 * written * (sources[0][0] in held)
        else:
            total += 2 * written if kind in ("Gather", "GatherAxis") else read + written
        held.update(name for name, _ in sources)
    return total


def _fused(operations):
    made, stored = set(), set()
    for kind, inputs, outputs in operations:
        if kind in ELEMENTWISE:
            made.update(name for name, _ in outputs)
        elif kind != "Broadcast":
            stored.update(name for name, _ in inputs)
    return made - stored


def _unsent(arrays):
    """Each operation in order: its kind, and the name and bytes of each input and output."""
    records = []
    # Exporting rewires its outputs, so it is given views of them.
    mx.export_function(records.append, lambda _: [x[None] for x in _leaves(arrays)], mx.array(0))

    def sized(operands):
        return [(name, math.prod(shape) * dtype.size) for name, shape, dtype in operands]

    operations = (record for record in records if record["type"] == "primitive")
    return [(each["name"], sized(each["inputs"]), sized(each["outputs"])) for each in operations]


def _leaves(arrays):
    return [leaf for _, leaf in tree_flatten(arrays) if isinstance(leaf, mx.array)]


@contextmanager
def counting():
    """A read is a wait if its arrays have yet to be sent, or any work was sent since the last."""
    counts, is_busy = Counts(), False

    def counted(call, blocks):
        def wrapper(*arrays):
            nonlocal is_busy
            operations = unsent_operations(arrays)
            counts.operations += operations
            is_busy |= operations > 0
            if blocks and is_busy:
                counts.waits, is_busy = counts.waits + 1, False
            return call(*arrays)

        return wrapper

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mx, "async_eval", counted(mx.async_eval, blocks=False))
        patch.setattr(mx, "eval", counted(mx.eval, blocks=True))
        for name in READS:
            patch.setattr(mx.array, name, counted(getattr(mx.array, name), blocks=True))
        yield counts


@contextmanager
def drafting_at(depth):
    """The governor does all its work, but then always lets the head draft this deep."""
    grant = Drafts.grant
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Drafts, "grant", lambda drafts, _, *more: grant(drafts, depth, *more))
        patch.setattr("engine.governor.governor.SATURATED", float("inf"))
        yield
