"""What crosses the pipe: (job, command) one way and (job, event) the other."""

from dataclasses import dataclass

from engine.records import ModelInfo, Notice, Round
from engine.request import Request, Speculation
from models.progress import Progress


@dataclass(frozen=True, slots=True)
class Load:
    """A process's first job. It keeps this model for life."""

    model: str
    kv_bits: int | None = None


@dataclass(frozen=True, slots=True)
class Cancel:
    """Ends the reply of the job whose number it is sent under, running or still queued."""


@dataclass(frozen=True, slots=True)
class Done:
    """A job's last event, if it went well."""


@dataclass(frozen=True, slots=True)
class Failed:
    """A job's last event, if it did not."""

    message: str


# A Speculation asks for its drafters to be made ready, a Request for a reply.
Command = Load | Speculation | Request
Event = Progress | ModelInfo | Round | Notice | Done | Failed
