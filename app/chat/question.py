"""A user's message: a bubble that can turn into an editor."""

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent
from PySide6.QtWidgets import QFrame, QWidget

from app.chat.composer import Draft
from app.chat.tab_order import chain_tab_stops
from app.widgets.basics import STRETCH, button, column, frame, label, row
from app.widgets.text_block import TextBlock
from engine.request import Attachment

BUBBLE_SHARE = 0.8
FOLDED_LINES, FOLDED_LENGTH = 20, 2000  # a longer message is folded
NAME_WIDTH = 280


class Editor(QFrame):
    sent = Signal(str)
    cancelled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("composer")
        self.draft = Draft()
        self.draft.setAccessibleName("Edit your message")
        self.draft.submitted.connect(self._send)
        self.draft.textChanged.connect(self._refresh)
        self.cancel = button("Cancel", self.cancelled.emit, "quiet")
        self.send = button("Send", self._send, "primary")
        self._busy = False
        warning = label("Sending replaces this message and all after it", "muted")
        foot = row(4, warning, STRETCH, self.cancel, self.send, gap=6)
        self.setLayout(column(self.draft, foot, gap=4, margins=(12, 9, 9, 9)))

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self._refresh()

    def event(self, event: QEvent) -> bool:
        """Esc cancels the edit, and does not reach the window's own shortcut."""
        if isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Escape:
            if event.type() == QEvent.Type.KeyPress:
                self.cancelled.emit()
            event.accept()
            return True
        return super().event(event)

    def _refresh(self) -> None:
        self.send.setEnabled(not self._busy and bool(self.draft.toPlainText().strip()))

    def _send(self) -> None:
        if self.send.isEnabled():
            self.sent.emit(self.draft.toPlainText())


class Question(QWidget):
    edited = Signal(str)

    def __init__(self, text: str, attachments: tuple[Attachment, ...]) -> None:
        super().__init__()
        self._text = text
        self._busy = False
        self._folded = "\n".join(text[:FOLDED_LENGTH].split("\n")[:FOLDED_LINES])
        self.editor: Editor | None = None  # made when first wanted
        self.text = TextBlock()
        self.text.setAccessibleName("Your message")
        self.text.setPlainText(text if self._folded == text else f"{self._folded}…")
        self.edit = button("Edit", lambda: self.begin_edit(text), "quiet")
        self.edit.setAccessibleName("Edit message")
        self.unfold = button("Show all", self._unfold, "quiet")
        bubble = frame(column(self.text, self.unfold, gap=4, margins=(14, 10, 14, 9)), "bubble")
        self._reading = frame(row(STRETCH, self.edit, bubble))
        self._column = column(*(self._file(each) for each in attachments), self._reading, gap=6)
        self.setLayout(self._column)
        self.unfold.setVisible(self._folded != text)
        bubble.setVisible(bool(text))

    def set_busy(self, busy: bool) -> None:
        self._busy = busy
        self.edit.setEnabled(not busy)
        if self.editor:
            self.editor.set_busy(busy)

    def tab_stops(self) -> list[QWidget]:
        return [self.edit, self.text, self.unfold]

    def begin_edit(self, text: str) -> None:
        if self.editor is None:
            self.editor = Editor()
            self.editor.set_busy(self._busy)
            self.editor.sent.connect(self._send)
            self.editor.cancelled.connect(self._end_edit)
            self._column.addWidget(self.editor)
            chain_tab_stops([self.unfold, self.editor.draft, self.editor.cancel, self.editor.send])
        self.editor.show()
        self.editor.draft.set_text(text)
        self._reading.hide()

    def resizeEvent(self, _: QResizeEvent) -> None:
        """The bubble hugs a short question and wraps a long one."""
        self.text.ensurePolished()
        limit = int(self.width() * BUBBLE_SHARE) - self.edit.sizeHint().width()
        natural = self.text.fontMetrics().size(0, self._folded).width() + 4
        width = min(natural, limit) if self._folded == self._text else limit
        self.text.setFixedWidth(max(width, 0))

    def _file(self, attachment: Attachment) -> QFrame:
        name = " ".join(attachment.name.split())
        shown = self.fontMetrics().elidedText(name, Qt.TextElideMode.ElideMiddle, NAME_WIDTH)
        chip = label(shown, "sent-file")
        chip.setAccessibleName(f"Attached: {name}")
        return frame(row(STRETCH, chip))

    def _unfold(self) -> None:
        self.text.setPlainText(self._text)
        self.text.setFocus()
        self.unfold.hide()

    def _send(self, text: str) -> None:
        self._end_edit()
        self.edited.emit(text)

    def _end_edit(self) -> None:
        self._reading.show()
        self.text.setFocus()
        if self.editor:
            self.editor.hide()
