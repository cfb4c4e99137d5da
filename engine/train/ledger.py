"""How far an unfinished head has come, on disk, so that a stop or a crash loses little."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import mlx.core as mx

from engine.train.export import safetensors
from models.errors import HunchError
from models.home import write_atomically
from models.trained import JOB

FORMAT = 2
WEIGHTS = "state.safetensors"


@dataclass
class Ledger:
    minutes: float = 0
    spent: float = 0  # seconds
    learning_from: float | None = None  # what had been spent when the writing ended
    vocabulary: list[int] = field(default_factory=list)  # the draft's, the commonest first
    curve: list[tuple[float, float]] = field(default_factory=list)
    has_first_sizes: bool = False  # its saved weights have the shapes that format 1 gave a head

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / JOB).exists():
            return cls()
        try:
            stored = json.loads((folder / JOB).read_bytes())
            version = stored.pop("version")
            if version == 1:
                stored["has_first_sizes"] = (folder / WEIGHTS).exists()
            if version > FORMAT:
                raise HunchError(f"{folder} was begun by a newer Hunch; update, or delete it.")
            return cls(**stored | {"curve": [tuple(point) for point in stored["curve"]]})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise _damaged(folder) from error

    def write(self, folder: Path, arrays: dict[str, mx.array] | None = None) -> None:
        if arrays:
            write_atomically(folder / WEIGHTS, safetensors(arrays, {"version": str(FORMAT)}))
        write_atomically(folder / JOB, json.dumps({"version": FORMAT, **asdict(self)}).encode())


def read_arrays(folder: Path) -> dict[str, mx.array] | None:
    if not (folder / WEIGHTS).exists():
        return None
    try:
        arrays: Any = mx.load(str(folder / WEIGHTS))
        mx.eval(arrays)
    except (RuntimeError, ValueError) as error:
        raise _damaged(folder) from error
    return dict(arrays)


def _damaged(folder: Path) -> HunchError:
    return HunchError(f"The unfinished head in {folder} is damaged; delete that folder to restart.")
