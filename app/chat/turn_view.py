"""One question and its reply."""

from PySide6.QtCore import Signal
from PySide6.QtGui import QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QWidget

from app.chat.conversation import Turn
from app.widgets.basics import STRETCH, button, column, frame, label, row
from app.widgets.text_block import TextBlock
from app.widgets.token_text import TokenText
from engine.summary import summarise

ENDINGS = {"length": "Reached the limit", "cancelled": "Stopped", "interrupted": "Interrupted"}
BUBBLE_SHARE = 0.8


class TurnView(QWidget):
    edit_asked = Signal()
    regenerate_asked = Signal()
    resume_asked = Signal()

    def __init__(self, turn: Turn) -> None:
        super().__init__()
        self.turn = turn
        self._rounds_shown = 0
        self.question = TextBlock()
        self.question.setAccessibleName("Your message")
        self.question.setPlainText(turn.question)
        self.reasoning = TokenText("reasoning")
        self.reasoning.setAccessibleName("Reasoning")
        self.answer = TokenText()
        self.answer.setAccessibleName("Reply")
        self.fold = button("Show reasoning", self._toggle_reasoning, "quiet")
        self.edit = button("Edit", self.edit_asked.emit, "quiet")
        self.copy = button("Copy", self._copy, "quiet")
        self.regenerate = button("Regenerate", self.regenerate_asked.emit, "quiet")
        self.resume = button("Continue", self.resume_asked.emit)
        self.caption = label(style="muted")
        bubble = frame(row(self.question, margins=(14, 10, 14, 9)), "bubble")
        self.setLayout(
            column(
                row(STRETCH, self.edit, bubble),
                8,
                row(self.fold, STRETCH),
                self.reasoning,
                self.answer,
                row(self.caption, STRETCH, self.copy, self.regenerate, self.resume, gap=4),
            )
        )
        self.fold.hide()
        self.reasoning.hide()
        self.catch_up()

    def catch_up(self) -> None:
        """Show the rounds that have arrived since the last call."""
        spans = [span for round_ in self.turn.rounds[self._rounds_shown :] for span in round_.spans]
        self._rounds_shown = len(self.turn.rounds)
        if thoughts := [span for span in spans if span.reasoning]:
            self.fold.show()
            self.reasoning.add_spans(thoughts)
        self.answer.add_spans(span for span in spans if not span.reasoning)

    def show_state(self, *, last: bool, busy: bool) -> None:
        streaming = self.turn.state == "streaming"
        self.edit.setEnabled(not busy)
        self.copy.setVisible(not streaming)
        self.regenerate.setVisible(last and not busy)
        self.resume.setVisible(last and self.turn.state in ENDINGS)
        self.caption.setText("Writing…" if streaming else self._describe())

    def set_show_rejected(self, show: bool) -> None:
        self.reasoning.set_show_rejected(show)
        self.answer.set_show_rejected(show)

    def resizeEvent(self, _: QResizeEvent) -> None:
        """The bubble hugs a short question and wraps a long one."""
        self.question.ensurePolished()
        limit = int(self.width() * BUBBLE_SHARE) - self.edit.sizeHint().width()
        natural = self.question.fontMetrics().size(0, self.turn.question[:2000]).width() + 4
        self.question.setMaximumWidth(min(natural, limit))
        self.question.setMinimumWidth(min(natural, limit))

    def _describe(self) -> str:
        parts = [ENDINGS[self.turn.state]] if self.turn.state in ENDINGS else []
        if self.turn.rounds:
            tokens = sum(len(round_.tokens) for round_ in self.turn.rounds)
            parts.append(f"{tokens:,} token{'s' * (tokens != 1)}")
            if rate := summarise(self.turn.latest_rounds).tokens_per_second:
                parts.append(f"{rate:.1f} tok/s")
        return "  ·  ".join(parts)

    def _toggle_reasoning(self) -> None:
        unfold = self.reasoning.isHidden()
        self.reasoning.setVisible(unfold)
        self.fold.setText("Hide reasoning" if unfold else "Show reasoning")

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.turn.answer)
