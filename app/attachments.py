"""Files that the user adds to a message."""

from pathlib import Path

from engine.request import Attachment
from models.errors import HunchError
from models.text_files import read_text_file

__all__ = ["read_attachment"]


def read_attachment(path: Path) -> Attachment:
    """A text file under its own name: the model is not told which folder it came from."""
    text = read_text_file(path)
    if not text.strip():
        raise HunchError(f"{path} is empty; attach a file with text in it.")
    return Attachment(path.name.encode(errors="replace").decode(), text)
