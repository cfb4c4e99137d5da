"""One question and its reply."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from app.chat.markdown.view import MarkdownText
from app.chat.question import Question
from app.history.records import Turn
from app.widgets.basics import STRETCH, button, column, label, row
from app.widgets.copy_button import CopyButton
from engine.records import Span
from engine.summary import summarise

ENDINGS = {"length": "Reached the limit", "cancelled": "Stopped", "interrupted": "Interrupted"}


class TurnView(QWidget):
    regenerate_requested = Signal()
    continue_requested = Signal()
    round_clicked = Signal(int)

    def __init__(self, turn: Turn) -> None:
        super().__init__()
        self.turn = turn
        self._rounds_shown = 0
        self._thoughts: list[Span] = []  # not drawn until they are unfolded
        self._state: tuple[object, ...] = ()
        self.question = Question(turn.question, turn.attachments)
        self.edit = self.question.edit
        self.fold = button("Show reasoning", self._toggle_reasoning, "quiet")
        self.reasoning = MarkdownText("reasoning")
        self.reasoning.setAccessibleName("Reasoning")
        self.answer = MarkdownText()
        self.answer.setAccessibleName("Reply")
        self.texts = (self.reasoning, self.answer)
        self.caption = label(style="muted")
        self.copy = CopyButton("Copy reply", lambda: turn.answer)
        self.regenerate = button("Regenerate", self.regenerate_requested.emit, "quiet")
        self.resume = button("Continue", self.continue_requested.emit)
        foot = row(self.caption, STRETCH, self.copy, self.regenerate, self.resume, gap=4)
        self.setLayout(column(self.question, 8, row(self.fold, STRETCH), *self.texts, foot, gap=8))
        for text in self.texts:
            text.span_clicked.connect(self._find_round)
        self.fold.hide()
        self.reasoning.hide()
        self.catch_up()

    def catch_up(self) -> None:
        """Show the rounds that have arrived since the last call."""
        spans = [span for round_ in self.turn.rounds[self._rounds_shown :] for span in round_.spans]
        self._rounds_shown = len(self.turn.rounds)
        if thoughts := [span for span in spans if span.reasoning]:
            self._thoughts += thoughts
            self.fold.show()
            self._show_thoughts()
        self.answer.add_spans(span for span in spans if not span.reasoning)
        if spans and self.turn.state == "streaming":
            self.caption.setText("Thinking…" if spans[-1].reasoning else "Writing…")

    def show_state(self, *, last: bool, busy: bool) -> None:
        state = (last, busy, self.turn.state, len(self.turn.rounds))
        if state == self._state:
            return
        self._state = state
        streaming = self.turn.state == "streaming"
        self.caption.setText("Writing…" if streaming else self._describe())
        self.catch_up()
        for text in self.texts:
            text.set_streaming(streaming)
        self.question.set_busy(busy)
        self.copy.setVisible(not streaming)
        self.regenerate.setVisible(last and not busy)
        self.resume.setVisible(last and not busy and self.turn.state in ENDINGS)

    def tab_stops(self) -> list[QWidget]:
        actions = (self.copy, self.regenerate, self.resume)
        return [*self.question.tab_stops(), self.fold, *self.texts, *actions]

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
        self._show_thoughts()

    def _show_thoughts(self) -> None:
        if not self.reasoning.isHidden():
            self.reasoning.add_spans(self._thoughts)
            self._thoughts = []

    def _find_round(self, span: Span) -> None:
        """A span may arrive rounds after its own, and each request counts its rounds from 0."""
        for place, round_ in enumerate(self.turn.rounds):
            if any(each is span for each in round_.spans):
                self.round_clicked.emit(place - (round_.index - span.round))
                return
