"""The saved chats as the window uses them: a failure is a message, never an exception."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QObject, QTimer, Signal

from app.history.database import is_damage
from app.history.records import Chat, Entry
from app.history.store import ChatStore
from models.errors import HunchError

__all__ = ["History"]

SAVE_MS = 400
Result = TypeVar("Result")


class History(QObject):
    changed = Signal()  # the list of chats
    failed = Signal(str)

    def __init__(self, folder: Path | None = None, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._store = ChatStore(folder)
        self.warning = self._store.warning  # why the file could not be used as it was
        self.deleted: list[Entry] = []  # can be brought back until the window closes
        self._unsaved: dict[Chat, None] = {}  # a chat that failed to save is tried again
        self._closed = False
        self._timer = QTimer(self, interval=SAVE_MS, singleShot=True)
        self._timer.timeout.connect(self.flush)

    def entries(self, search: str = "") -> list[Entry]:
        return self._attempt(lambda: self._store.entries(search)) or []

    def load(self, key: str) -> Chat | None:
        unsaved = next((chat for chat in self._unsaved if chat.id == key), None)
        return unsaved or self._attempt(lambda: self._store.load(key))

    def save(self, chat: Chat) -> None:
        self._unsaved[chat] = None
        self.flush()
        self.changed.emit()

    def save_soon(self, chat: Chat) -> None:
        """For changes that come many times a second."""
        self._unsaved[chat] = None
        if not self._timer.isActive():
            self._timer.start()

    def flush(self) -> None:
        self._timer.stop()
        self._attempt(self._save_all)

    def delete(self, entry: Entry) -> None:
        def delete() -> None:
            self._store.set_deleted(entry.id, True)
            self._unsaved = {chat: None for chat in self._unsaved if chat.id != entry.id}
            self.deleted.append(entry)

        self.flush()
        self._attempt(delete)
        self.changed.emit()

    def undelete(self) -> Entry | None:
        """Bring back the chat that was deleted last."""

        def undelete() -> Entry:
            self._store.set_deleted(self.deleted[-1].id, False)
            return self.deleted.pop()

        entry = self._attempt(undelete) if self.deleted else None
        self.changed.emit()
        return entry

    def close(self) -> None:
        self.flush()
        self._attempt(self._store.purge)
        self._store.close()
        self._closed = True

    def _save_all(self) -> None:
        for chat in list(self._unsaved):
            self._store.save(chat)
            del self._unsaved[chat]

    def _attempt(self, action: Callable[[], Result], *, again: bool = True) -> Result | None:
        try:
            return None if self._closed else action()
        except HunchError as error:
            self.failed.emit(str(error))
        except sqlite3.Error as error:
            if again and is_damage(error):
                self.failed.emit(self._store.recover())
                QTimer.singleShot(0, self, self.changed.emit)
                return self._attempt(action, again=False)
            self.failed.emit(
                f"Chats cannot be saved or read in {self._store.path} ({error}); check the disk's "
                "free space. What is not saved is tried again with the next change."
            )
        return None
