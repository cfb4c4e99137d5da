"""The files that will go with the next message."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtWidgets import QFrame, QGridLayout

from app.attachments import read_attachment
from app.widgets.basics import STRETCH, frame, label, row
from app.widgets.file_dialogs import ask_for_files
from app.widgets.icons import IconButton
from engine.request import Attachment
from models.errors import HunchError

__all__ = ["Tray", "local_files"]

MAX_FILES = 12
COLUMNS = 3
NAME_WIDTH = 112


def local_files(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


class Tray(QFrame):
    changed = Signal()
    refused = Signal(str)
    _arrived = Signal(object, object)  # a path, and its Attachment or HunchError

    def __init__(self) -> None:
        super().__init__()
        self.files: tuple[Attachment, ...] = ()
        self.reading: list[Path] = []
        self._grid = QGridLayout()
        self._grid.setSpacing(6)
        self.setLayout(row(self._grid, STRETCH, margins=(2, 2, 0, 2)))
        self._arrived.connect(self._take, Qt.ConnectionType.QueuedConnection)
        self.hide()

    def browse(self) -> None:
        title = "Attach text, code, CSV or PDF files"
        ask_for_files(self, title, lambda names: self.read(map(Path, names)))

    def read(self, paths: Iterable[Path]) -> None:
        """Off the window's thread: a PDF takes a while, and a file may lie on a slow share."""
        new = [path for path in dict.fromkeys(paths) if path not in self.reading]
        if len(self.files) + len(self.reading) + len(new) > MAX_FILES:
            self.refused.emit(f"A message takes at most {MAX_FILES} files; choose fewer.")
            return
        self.reading += new
        threading.Thread(target=self._read, args=(new,), daemon=True).start()
        self._show()

    def set_files(self, files: Iterable[Attachment]) -> None:
        self.files = tuple(dict.fromkeys(files))
        self._show()

    def _read(self, paths: list[Path]) -> None:
        with suppress(RuntimeError):  # the window was closed meanwhile
            for path in paths:
                try:
                    self._arrived.emit(path, read_attachment(path))
                except HunchError as error:
                    self._arrived.emit(path, error)

    def _take(self, path: Path, result: Attachment | HunchError) -> None:
        if path not in self.reading:
            return
        self._drop(path)
        if isinstance(result, HunchError):
            self.refused.emit(str(result))
        else:
            self.set_files((*self.files, result))

    def _drop(self, item: Attachment | Path) -> None:
        self.reading = [path for path in self.reading if path != item]
        self.set_files(file for file in self.files if file != item)

    def _show(self) -> None:
        while (old := self._grid.takeAt(0)) and (chip := old.widget()):
            chip.hide()
            chip.deleteLater()
        items: list[Attachment | Path] = [*self.files, *self.reading]
        for index, item in enumerate(items):
            self._grid.addWidget(self._chip(item), *divmod(index, COLUMNS))
        self.setVisible(bool(items))
        self.changed.emit()

    def _chip(self, item: Attachment | Path) -> QFrame:
        name = " ".join(item.name.split())
        name = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, NAME_WIDTH)
        remove = IconButton("close", "Remove", partial(self._drop, item))
        remove.setAccessibleName(f"Remove {item.name}")
        title = label(f"Reading {name}", "muted") if isinstance(item, Path) else label(name)
        return frame(row(title, STRETCH, remove, gap=0, margins=(10, 0, 0, 0)), "file")
