"""What a head may learn from besides the model's own writing: files, and saved chats."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from app.history.store import user_prompts
from app.training.material import read_material
from app.training.run import Material, TrainingRun
from app.widgets.basics import STRETCH, button, column, label, row
from app.widgets.controls import Switch
from models.errors import HunchError

__all__ = ["Sources"]

NAME_PIXELS = 400
ABOUT = (
    "Optional. Text, code and PDF files are quoted in prompts; a .jsonl file gives the prompts "
    "themselves. Nothing leaves this machine."
)


class Sources(QWidget):
    refused = Signal(str)

    def __init__(self, run: TrainingRun) -> None:
        super().__init__()
        self._run = run
        self.add = button("Add files…", self._ask)
        self.clear = button("Remove all", self._clear, "quiet")
        self.listing = label()
        self.use_chats = Switch("Learn from my saved chats")
        self.use_chats.setChecked(run.use_chats)
        self.use_chats.toggled.connect(partial(setattr, run, "use_chats"))
        heading = row(label("Your own material", "heading"), STRETCH, self.clear, self.add)
        about = label(ABOUT, "muted", wrap=True)
        self.setLayout(column(heading, about, self.listing, self.use_chats))
        self._list()

    def material(self) -> Material:
        """Saved chats are not so much as opened unless the switch is on."""
        files = self._run.files.values()
        prompts = [prompt for own, _ in files for prompt in own]
        prompts += user_prompts() if self._run.use_chats else []
        texts = [text for _, own in files for text in own]
        return tuple(dict.fromkeys(prompts)), tuple(dict.fromkeys(texts))

    def add_files(self, names: Iterable[str | Path]) -> None:
        for path in map(Path, names):
            try:
                self._run.files[path] = read_material([path])
            except HunchError as error:
                self.refused.emit(str(error))
        self._list()

    def _ask(self) -> None:
        dialog = QFileDialog(self.window(), "Choose text or prompt files")
        dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
        dialog.filesSelected.connect(self.add_files)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _clear(self) -> None:
        self._run.files.clear()
        self._list()

    def _list(self) -> None:
        files = self._run.files
        names = ", ".join(path.name for path in files)
        names = self.fontMetrics().elidedText(names, Qt.TextElideMode.ElideRight, NAME_PIXELS)
        prompts = sum(len(own) for own, _ in files.values())
        characters = sum(len(text) for _, own in files.values() for text in own)
        self.listing.setText(
            f"{names}\nPrompts: {prompts:,}  ·  Characters of text: {characters:,}"
        )
        for widget in (self.listing, self.clear):
            widget.setVisible(bool(files))
