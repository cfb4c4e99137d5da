"""Where a message is typed, sent and stopped."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QFrame, QPlainTextEdit

from app.widgets.basics import STRETCH, button, column, frame, label, row

MAX_LINES = 8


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

    def _fit(self) -> None:
        self.ensurePolished()
        lines = min(max(self.document().lineCount(), 1), MAX_LINES)
        self.setFixedHeight(lines * (self.fontMetrics().lineSpacing() + 1) + 12)


class Composer(QFrame):
    sent = Signal(str, object)  # the text, and the place of the turn that it replaces or None
    stop_asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("composer")
        self._busy = False
        self._place: int | None = None
        self._set_aside = ""  # what was being typed when an edit began
        self.draft = Draft()
        self.draft.submitted.connect(self._send)
        self.action = button("Send", self._act, "primary")
        warning = label("Editing: sending replaces this message and all after it", "muted")
        cancel = button("Cancel", self.end_edit, "quiet")
        self.edit_bar = frame(row(4, warning, STRETCH, cancel, gap=0))
        entry = row(self.draft, self.action)
        entry.setAlignment(self.action, Qt.AlignmentFlag.AlignBottom)
        self.setLayout(column(self.edit_bar, entry, gap=4, margins=(12, 9, 9, 9)))
        self.edit_bar.hide()
        self.setFocusProxy(self.draft)

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self.action.setText("Stop" if busy else "Send")

    def begin_edit(self, text: str, place: int) -> None:
        if self._place is None:
            self._set_aside = self.draft.toPlainText()
        self._place = place
        self.edit_bar.show()
        self.draft.set_text(text)

    def end_edit(self) -> None:
        if self._place is not None:
            self._reset()

    def give_back(self, text: str) -> None:
        """Put text in front of whatever has been typed."""
        self.draft.set_text("\n\n".join(filter(None, (text, self.draft.toPlainText()))))

    def _reset(self) -> None:
        self.draft.set_text(self._set_aside)
        self._place, self._set_aside = None, ""
        self.edit_bar.hide()

    def _act(self) -> None:
        if self._busy:
            self.stop_asked.emit()
        else:
            self._send()

    def _send(self) -> None:
        if not self._busy:
            text, place = self.draft.toPlainText(), self._place
            self._reset()
            self.sent.emit(text, place)
