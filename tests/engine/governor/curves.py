"""What a pass costs on real machines, from published and measured times."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from engine.governor.costs import PIPELINED


@dataclass(frozen=True, eq=False)
class Curve:
    """A machine's times, in any one unit. The defaults suit a pass of one row that takes 1."""

    passes: dict  # by rows; between two it is interpolated, and past the last it costs its rows
    pipelined: float = 0.75  # a plain step that overlaps the next
    step: float = 0.06  # one level of a head's draft
    forks: dict | None = None  # by rows, what a pass takes more if its tree has a fork

    def seconds(self, rows, forks=False):
        if rows == PIPELINED:
            return self.pipelined
        seconds = _between(rows, self.passes) * max(rows / max(self.passes), 1)
        return seconds + (_between(rows, self.forks) if forks and self.forks else 0)

    def relative(self):
        """The same, in passes of one row."""
        unit = self.passes[1]
        passes, forks = (_scaled(each, 1 / unit) for each in (self.passes, self.forks or {}))
        return Curve(passes, self.pipelined / unit, self.step / unit, forks)


class Host(NamedTuple):
    """Milliseconds that the host works on one pass."""

    plain: float  # for a plain step
    round: float  # for a round with drafts
    python: float  # Python's part of that


# Qwen3.5-4B's host times in docs/benchmarks.md. A Mac builds a graph about five times as fast as
# that EPYC (published), and the 27B has twice the layers.
HOST_4B = Host(13.7 / 5, 27.0 / 5, 9.7 / 5)
HOST_27B = Host(*(2 * ms for ms in HOST_4B))

# A pass of a 4-bit 27B in ms, as published, on MLX 0.32.5 or a kernel like its own. The second
# part of each is assumed: the rows that share a kernel's tile cost the same, and a kernel without
# tiles goes on as it began.
M5_MAX = {1: 31.5, 4: 43.0, 8: 39.1, 16: 39.9, 32: 59.4} | {5: 46.8, 6: 39.1, 17: 59.4}  # ax-engine
M5_ULTRA = {1: 14.4, 2: 18.4, 3: 25.9, 4: 16.3, 6: 17.6, 8: 19.3} | {16: 26.1}  # atlas-perf
M4_PRO = {1: 68, 6: 96, 8: 96, 16: 165} | {4: 96, 9: 165}  # mlx-dspark
M3_ULTRA = {1: 26.6, 2: 32.0, 4: 54.3, 8: 95.2, 16: 154.3}  # it has no such kernel


def mac(device, host):
    """A pipelined step hides the host. A round waits for Python, and hides only MLX's part."""
    passes = {rows: host.python + max(ms, host.round - host.python) for rows, ms in device.items()}
    return Curve(passes, max(device[1], host.plain), Curve.step * device[1])


def smaller(device, plain_ms):
    """No curve is published for a small model, so it is given a large one's shape."""
    return _scaled(device, plain_ms / device[1])


def made_up(passes, **more):
    """A curve from the costs of 2 to 16 rows, relative to one."""
    return Curve({1: 1.0, **passes}, **more)


def _between(rows, points):
    return float(np.interp(rows, *zip(*sorted(points.items()), strict=True)))


def _scaled(points, factor):
    return {rows: factor * value for rows, value in points.items()}


CURVES = {
    "H100": made_up({2: 1.3, 4: 1.4, 8: 1.3, 16: 1.4}),  # an 8B in bf16, on MLX's CUDA build
    "M5 Max": mac(M5_MAX, HOST_27B).relative(),
    "M5 Max, 4B": mac(smaller(M5_MAX, 7.5), HOST_4B).relative(),
    "M5 Ultra": mac(M5_ULTRA, HOST_27B).relative(),
    "M4 Pro": mac(M4_PRO, HOST_27B).relative(),
    "M3 Ultra": mac(M3_ULTRA, HOST_27B).relative(),
    "M3 Ultra, bf16": made_up({2: 2.0, 16: 2.0}),  # from MLX's issue tracker
    "CPU": Curve({1: 45, 4: 60, 8: 75, 16: 110}, 45, 3).relative(),  # SmolLM2-360M on two cores
}
