"""Heads that Hunch trained: where they lie, and which target each belongs to.

Such a head's config has a key `hunch`: {"version", "kind", "target": {"name", "id"}, "acceptance"}
and, where the layout cannot say so itself, "token_ids", the target's output rows that it uses.
"""

import hashlib
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from models.checkpoint import CONFIG, Checkpoint, read_settings
from models.errors import HunchError
from models.home import hunch_home

__all__ = ["own_heads", "unfinished"]

FORMAT = 1
JOB = "job.json"
SAMPLES = 16
SAMPLE_BYTES = 4096


class OwnHead(NamedTuple):
    kind: str
    folder: Path
    acceptance: float  # of first guesses, on held-out replies


def weights_id(checkpoint: Checkpoint) -> str:
    """The same on every machine, yet different for a fine-tune. Reads only samples of the files."""
    digest = hashlib.sha256()
    for file in sorted({tensor.file for tensor in checkpoint.tensors.values()}):
        if "mtp" in file.relative_to(checkpoint.folder).as_posix():
            continue
        with file.open("rb") as stream:
            for sample in range(SAMPLES):
                stream.seek(file.stat().st_size * sample // SAMPLES)
                digest.update(stream.read(SAMPLE_BYTES))
    return digest.hexdigest()[:20]


def head_folder(target: Checkpoint, kind: str) -> Path:
    return hunch_home() / "drafters" / weights_id(target) / kind


def training_folder(target: Checkpoint) -> Path:
    return hunch_home() / "training" / weights_id(target)


def own_heads(target: Checkpoint) -> dict[str, Path]:
    """By kind. A head that was trained here comes before a bundled one."""
    return {head.kind: head.folder for head in reversed(list(all_own_heads(target)))}


def all_own_heads(target: Checkpoint) -> Iterator[OwnHead]:
    identity = weights_id(target)
    for root in (hunch_home() / "drafters" / identity, Path(str(files("resources"))) / "drafters"):
        for config in sorted(root.glob(f"[!.]*/{CONFIG}")):
            try:
                mark = read_settings(config)["hunch"]
                if mark["target"]["id"] == identity:
                    yield OwnHead(mark["kind"], config.parent, float(mark["acceptance"]))
            except (HunchError, OSError, KeyError, TypeError, ValueError):
                yield OwnHead(config.parent.name, config.parent, 0.0)  # loading says what is wrong


def unfinished(target: Checkpoint, kind: str) -> tuple[float, float] | None:
    """The seconds spent on a head that is not finished, and the minutes that it was given."""
    try:
        job = read_settings(training_folder(target) / kind / JOB)
        return float(job["spent"]), float(job["minutes"])
    except (HunchError, OSError, KeyError, TypeError, ValueError):
        return None


def mark(target: Checkpoint, kind: str, acceptance: float) -> dict[str, Any]:
    # A folder's path is private, and a head may be shared.
    name = target.folder.name if Path(target.name).expanduser().is_dir() else target.name
    tie = {"name": name, "id": weights_id(target)}
    return {"version": FORMAT, "kind": kind, "target": tie, "acceptance": round(acceptance, 3)}


def check_mark(head: Checkpoint, target: Checkpoint) -> None:
    """Refuse a head that Hunch trained for other weights, or in a format yet to come."""
    if "hunch" not in head.config:
        return
    try:
        version, tie = head.config["hunch"]["version"], head.config["hunch"]["target"]
        name, identity = tie["name"], tie["id"]
    except (KeyError, TypeError) as error:
        raise HunchError(f"{head.name} has a damaged `hunch` key; train it again.") from error
    if version != FORMAT:
        raise HunchError(f"{head.name} was made by a newer Hunch (format {version}); update Hunch.")
    if identity != weights_id(target):
        raise HunchError(
            f"{head.name} was trained for {name}, whose weights are not those of {target.name}; "
            "train a head for this model with `hunch train`."
        )
