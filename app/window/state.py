"""How the window was left: its place, its panels, the open chat and the unsent text."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QByteArray, QSettings

if TYPE_CHECKING:
    from app.window.main_window import MainWindow

__all__ = ["remember", "restore"]

VERSION = "1"


def remember(window: "MainWindow") -> None:
    file = _file(window)
    values = {
        "version": VERSION,
        "geometry": window.saveGeometry(),
        "sidebar": "hidden" if window.sidebar.isHidden() else "shown",
        "inspector": "hidden" if window.chat.inspector.isHidden() else "shown",
        "chat": window.chat.conversation.chat.id,
        "draft": window.chat.composer.typed,
    }
    for key, value in values.items():
        file.setValue(key, value)
    file.sync()


def restore(window: "MainWindow") -> None:
    """Whatever is missing or damaged stays as on a first launch."""
    file, chat = _file(window), window.chat
    if file.value("version") != VERSION:
        return
    if isinstance(geometry := file.value("geometry"), QByteArray):
        window.restoreGeometry(geometry)
    window.sidebar.setHidden(file.value("sidebar") == "hidden")
    chat.inspector.setHidden(file.value("inspector") == "hidden")
    chat.conversation.open(chat.conversation.find(str(file.value("chat"))))
    if isinstance(draft := file.value("draft"), str):
        chat.composer.give_back(draft)


def _file(window: "MainWindow") -> QSettings:
    return QSettings(str(window.session.store.folder / "window.ini"), QSettings.Format.IniFormat)
