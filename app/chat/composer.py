"""Where a message is typed, sent and stopped."""

from PySide6.QtCore import QMimeData, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QPlainTextEdit

from app.chat.meter import ContextMeter
from app.chat.tray import Tray, local_files
from app.settings import SettingsStore
from app.widgets.basics import STRETCH, button, column, frame, label, row
from app.widgets.icons import IconButton
from app.widgets.preference import PreferenceSwitch
from engine.request import Attachment

__all__ = ["Composer", "Draft"]

MAX_LINES = 8
Files = tuple[Attachment, ...]


class Draft(QPlainTextEdit):
    """Grows with its text. Return sends; Shift-Return breaks the line."""

    submitted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("draft")
        self.setAccessibleName("Message")
        self.setPlaceholderText("Ask anything")
        self.setTabChangesFocus(True)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self._fit()

    def set_text(self, text: str) -> None:
        self.setPlainText(text)
        self.moveCursor(QTextCursor.MoveOperation.End)
        self.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_return = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
        if is_return and not event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.submitted.emit()
        elif is_return:
            self.insertPlainText("\n")
        else:
            super().keyPressEvent(event)

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        """A dropped file is the page's to attach."""
        return not local_files(source) and super().canInsertFromMimeData(source)

    def _fit(self) -> None:
        self.ensurePolished()
        lines = min(max(self.document().lineCount(), 1), MAX_LINES)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 12)


class Composer(QFrame):
    sent = Signal(str, object, object)  # the text, its files, and the place of the turn it replaces
    stop_asked = Signal()

    def __init__(self, store: SettingsStore) -> None:
        super().__init__()
        self.setObjectName("composer")
        self._busy = False
        self._place: int | None = None
        self._set_aside: tuple[str, Files] = "", ()  # what was being typed when an edit began
        self.draft = Draft()
        self.tray = Tray()
        self.attach = IconButton("attach", "Attach files", self.tray.browse)
        self.think = PreferenceSwitch("Think", store, "thinking")
        self.meter = ContextMeter()
        self.action = button("Send", self._act, "primary")
        warning = label("Editing: sending replaces this message and all after it", "muted")
        cancel = button("Cancel", self.end_edit, "quiet")
        self.edit_bar = frame(row(4, warning, STRETCH, cancel, gap=0))
        tools = row(self.attach, self.think, STRETCH, self.meter, 4, self.action)
        parts = self.edit_bar, self.tray, self.draft, tools
        self.setLayout(column(*parts, gap=2, margins=(10, 9, 9, 9)))
        self.edit_bar.hide()
        self.think.hide()
        self.setFocusProxy(self.draft)
        self.draft.submitted.connect(self.send)
        self.tray.changed.connect(self._refresh)

    @property
    def typed(self) -> str:
        return _joined(self.draft.toPlainText(), self._set_aside[0])

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._refresh()

    def send(self) -> None:
        has_message = self.draft.toPlainText().strip() or self.tray.files
        if has_message and not self._busy and not self.tray.reading:
            message = self.draft.toPlainText(), self.tray.files, self._place
            self._reset()
            self.sent.emit(*message)

    def give_back(self, text: str, files: Files = ()) -> None:
        """Put a message in front of whatever has been typed."""
        self._fill(_joined(text, self.draft.toPlainText()), (*files, *self.tray.files))

    def begin_edit(self, text: str, files: Files, place: int) -> None:
        """Hold an edit that could not be sent."""
        self.detach_edit()
        self._set_aside = self.draft.toPlainText(), self.tray.files
        self._place = place
        self.edit_bar.show()
        self._fill(text, files)

    def end_edit(self) -> None:
        if self._place is not None:
            self._reset()

    def detach_edit(self) -> None:
        """Keep an edit as a new message."""
        if self._place is not None:
            text, files = self.draft.toPlainText(), self.tray.files
            self._reset()
            self.give_back(text, files)

    def _fill(self, text: str, files: Files) -> None:
        self.draft.set_text(text)
        self.tray.set_files(files)

    def _reset(self) -> None:
        self._fill(*self._set_aside)
        self._place, self._set_aside = None, ("", ())
        self.edit_bar.hide()

    def _act(self) -> None:
        if self._busy:
            self.stop_asked.emit()
        else:
            self.send()

    def _refresh(self) -> None:
        self.action.setText("Stop" if self._busy else "Send")
        self.action.setEnabled(self._busy or not self.tray.reading)


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
