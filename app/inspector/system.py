"""The open chat's system prompt."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from app.settings import SettingsStore
from app.widgets.basics import STRETCH, button, column, label, row

__all__ = ["SystemView"]

ABOUT = "The model reads this before your first message. A change holds from the next reply."


class SystemView(QWidget):
    edited = Signal(str)

    def __init__(self, store: SettingsStore) -> None:
        super().__init__()
        self._store = store
        self._shown = ""
        self.entry = QPlainTextEdit()
        self.entry.setObjectName("field")
        self.entry.setAccessibleName("System prompt")
        self.entry.setPlaceholderText("Answer briefly, in British English.")
        self.entry.setTabChangesFocus(True)
        self.entry.setFixedHeight(220)
        self.keep = button("Use for new chats", lambda: store.update(system=self._shown or None))
        about = label(ABOUT, "muted", wrap=True)
        self.setLayout(column(about, self.entry, row(STRETCH, self.keep), STRETCH, gap=10))
        self.setFocusProxy(self.entry)
        self.entry.textChanged.connect(self._on_change)
        store.changed.connect(self._refresh)

    def set_text(self, text: str) -> None:
        self._shown = text
        self.entry.setPlainText(text)
        self._refresh()

    def _on_change(self) -> None:
        if (text := self.entry.toPlainText()) != self._shown:
            self._shown = text
            self.edited.emit(text)
            self._refresh()

    def _refresh(self) -> None:
        self.keep.setEnabled(self._shown != (self._store.current.system or ""))
