"""A conversation and what can be done to it, apart from how it is shown."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from PySide6.QtCore import QObject, Signal

from app.worker.protocol import Done, Event, Failed
from app.worker.session import Session
from engine.records import Kind, Notice, Round
from engine.request import Attachment, Message
from models.errors import HunchError
from models.progress import Progress

State = Literal["streaming", "stop", "length", "cancelled", "interrupted"]


@dataclass(eq=False, slots=True)
class Turn:
    """A user's message and the reply to it."""

    question: str
    rounds: list[Round] = field(default_factory=list)  # of several requests, if it was continued
    state: State = "streaming"
    attachments: tuple[Attachment, ...] = ()  # sent with the question

    @property
    def answer(self) -> str:
        spans = (span for round_ in self.rounds for span in round_.spans)
        return "".join(s.text for s in spans if s.kind != Kind.REJECTED and not s.reasoning)

    @property
    def latest_rounds(self) -> list[Round]:
        """The rounds of the newest request: only they share a clock."""
        return [round_ for round_ in self.rounds if round_.request == self.rounds[-1].request]


class Conversation(QObject):
    changed = Signal()  # the list of turns, or a turn's state
    reset = Signal()  # another chat has taken this one's place
    grew = Signal()  # the last turn gained a round
    progressed = Signal(object)
    noticed = Signal(str)
    failed = Signal(str)
    returned = Signal(str, int)  # a question that got no reply, and its place among the turns

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.turns: list[Turn] = []
        self._session = session
        self._cancel: Callable[[], None] | None = None
        self._undo: Callable[[], None] | None = None  # set until a new reply has begun
        self._finish_reason: State = "stop"

    @property
    def busy(self) -> bool:
        return self._cancel is not None

    def ask(self, question: str, place: int | None = None) -> None:
        """Add a question, or put it in the place of an earlier one and all that followed."""
        before = self.turns
        index = len(before) if place is None else place

        def undo() -> None:
            self.turns = before
            self.returned.emit(question, index)

        self._begin([*before[:index], Turn(question)], undo)

    def regenerate(self) -> None:
        before = self.turns

        def undo() -> None:
            self.turns = before

        self._begin([*before[:-1], Turn(before[-1].question)], undo)

    def resume(self) -> None:
        """Go on with the last reply from where it broke off."""
        if self.turns[-1].answer.strip():
            self._begin(self.turns, undo=None)
        else:
            self.regenerate()

    def stop(self) -> None:
        if self._cancel:
            self._cancel()
            self._end("cancelled")

    def clear(self) -> None:
        self.stop()
        self.turns = []
        self.reset.emit()
        self.changed.emit()

    def _begin(self, turns: list[Turn], undo: Callable[[], None] | None) -> None:
        if self.busy:
            return
        try:
            request = self._session.store.current.request(_messages(turns))
        except HunchError as error:
            if undo:
                undo()
            self.failed.emit(str(error))
            return
        self.turns, self._undo, self._finish_reason = turns, undo, "stop"
        turns[-1].state = "streaming"
        self._cancel = self._session.generate(request, self._on_event)
        self.changed.emit()

    def _on_event(self, event: Event) -> None:
        match event:
            case Round():
                self._undo = None
                self._finish_reason = event.finish_reason or "stop"
                self.turns[-1].rounds.append(event)
                self.grew.emit()
            case Progress():
                self.progressed.emit(event)
            case Notice():
                self.noticed.emit(event.text)
            case Done():
                self._end(self._finish_reason)
            case Failed():
                self._end("interrupted")
                self.failed.emit(event.message)

    def _end(self, state: State) -> None:
        """A reply that never began leaves the conversation as it was."""
        undo, self._undo, self._cancel = self._undo, None, None
        self.turns[-1].state = state
        if undo:
            undo()
        self.changed.emit()


def _messages(turns: list[Turn]) -> list[Message]:
    messages: list[Message] = []
    for turn in turns:
        messages += [Message("user", turn.question), Message("assistant", turn.answer)]
    return messages if turns[-1].rounds else messages[:-1]
