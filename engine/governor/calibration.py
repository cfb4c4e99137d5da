"""What the governor has learnt of one model on one machine, kept between runs."""

import hashlib
import json
import os
import platform
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import mlx.core as mx

from engine import blas
from engine.governor.costs import Costs, DraftCost, Step
from engine.governor.odds import Odds
from engine.target.model import Model
from models.checkpoint import Checkpoint
from models.home import hunch_home, write_atomically

FORMAT = 1


@dataclass
class Calibration:
    costs: Costs
    odds: Odds


def calibration_file(target: Model) -> Path:
    """Named for all that moves a timing, so that an upgrade or another chip measures afresh."""
    device = mx.device_info().get("device_name", platform.processor())
    machine = platform.machine(), os.cpu_count(), str(mx.default_device()), device, blas.kernels()
    software = version("mlx"), version("mlx-lm")
    model = fingerprint(target.checkpoint), target.kv_bits, int(target.shape)
    return hunch_home() / "calibrations" / f"{_digest([machine, software, model])}.json"


def fingerprint(checkpoint: Checkpoint) -> str:
    """Tells checkpoints apart by where they lie and what they declare, without reading weights."""
    return _digest([str(checkpoint.folder.resolve()), checkpoint.config])


def read_calibration(file: Path) -> Calibration | None:
    """None if there is nothing usable: it can always be measured again."""
    try:
        stored = json.loads(file.read_bytes())
        if stored["version"] != FORMAT:
            return None
        costs = stored["costs"]
        steps = [Step(**step) for step in costs["steps"]]
        drafts = {key: DraftCost(**cost) for key, cost in costs["drafts"].items()}
        return Calibration(Costs(steps, drafts, costs["heat"]), Odds(**stored["odds"]))
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_calibration(file: Path, calibration: Calibration) -> None:
    with suppress(OSError):  # a full or read-only disk must not cost the user a reply
        write_atomically(file, json.dumps({"version": FORMAT, **asdict(calibration)}).encode())


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
