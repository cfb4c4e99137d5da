"""Where Hunch keeps what it stores, apart from the Hugging Face cache."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_data_path

from models.errors import HunchError


def hunch_home() -> Path:
    """`HUNCH_HOME`, or the system's folder for application data. It may not exist yet."""
    chosen = os.environ.get("HUNCH_HOME")
    return Path(chosen).expanduser() if chosen else user_data_path("Hunch", appauthor=False)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` whole or not at all, so that a crash or a full disk keeps the old file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def save_as(path: Path, data: bytes) -> None:
    """To a place that the user chose."""
    try:
        write_atomically(path, data)
    except OSError as error:
        raise HunchError(f"Cannot write {path}: {error.strerror}; choose another place.") from error


@contextmanager
def scratch_home() -> Iterator[Path]:
    """For a while, this process reads and stores in an empty folder, which is then deleted."""
    before = os.environ.get("HUNCH_HOME")
    with TemporaryDirectory(prefix="hunch-") as folder:
        os.environ["HUNCH_HOME"] = folder
        try:
            yield Path(folder)
        finally:
            del os.environ["HUNCH_HOME"]
            if before is not None:
                os.environ["HUNCH_HOME"] = before
