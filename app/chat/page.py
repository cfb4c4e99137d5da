"""The chat page: ties a conversation to its transcript, composer and inspector."""

from PySide6.QtWidgets import QStackedWidget, QWidget

from app.chat.composer import Composer
from app.chat.conversation import Conversation
from app.chat.transcript import Transcript, reading_column
from app.chat.welcome import Welcome
from app.inspector.panel import Inspector
from app.widgets.basics import STRETCH, column, frame, row
from app.widgets.controls import Switch
from app.widgets.legend import Legend
from app.widgets.status import Banner, ProgressView
from app.worker.session import Session


class ChatPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.conversation = Conversation(session)
        self.welcome = Welcome(session)
        self.transcript = Transcript()
        self.progress = ProgressView()
        self.notices = Banner("notice")
        self.errors = Banner("error")
        self.composer = Composer()
        self.show_rejected = Switch("Show rejected")
        self.inspector = Inspector(session)
        self._stack = QStackedWidget()
        self._stack.addWidget(self.welcome)
        self._stack.addWidget(self.transcript)

        key = row(Legend(), STRETCH, self.show_rejected, margins=(6, 0, 6, 0))
        foot = column(self.progress, self.notices, self.errors, self.composer, key, gap=10)
        main = column(self._stack, reading_column(foot, 6, 14), gap=0)
        main.setStretch(0, 1)
        self.setLayout(row(frame(main), self.inspector, gap=0))
        self.setFocusProxy(self.composer)
        self._connect_controls()
        self._connect_reports()
        self._show_settings()

    def new_chat(self) -> None:
        self.composer.end_edit()
        self.conversation.clear()
        self.errors.clear()
        self.composer.setFocus()

    def escape(self) -> None:
        if self.conversation.busy:
            self.conversation.stop()
        else:
            self.composer.end_edit()

    def _connect_controls(self) -> None:
        conversation = self.conversation
        self.composer.sent.connect(conversation.ask)
        self.composer.stop_asked.connect(conversation.stop)
        self.welcome.example_chosen.connect(self.composer.give_back)
        self.transcript.edit_asked.connect(self._edit)
        self.transcript.regenerate_asked.connect(conversation.regenerate)
        self.transcript.resume_asked.connect(conversation.resume)
        self.show_rejected.clicked.connect(lambda on: self._session.store.update(show_rejected=on))

    def _connect_reports(self) -> None:
        conversation, session = self.conversation, self._session
        conversation.changed.connect(self._show_turns)
        conversation.grew.connect(self._show_round)
        conversation.progressed.connect(self.progress.show_progress)
        conversation.noticed.connect(self.notices.add)
        conversation.failed.connect(self._show_error)
        conversation.returned.connect(self._give_back)
        session.changed.connect(self._show_engine)
        session.started.connect(self.notices.clear)
        session.started.connect(self.errors.clear)
        session.noticed.connect(self.notices.add)
        session.refused.connect(self._show_error)
        session.store.changed.connect(self._show_settings)
        session.store.unsaved.connect(self._show_error)

    def _show_turns(self) -> None:
        turns, busy = self.conversation.turns, self.conversation.busy
        if busy:
            self.errors.clear()
        self.transcript.show_turns(turns, busy=busy)
        self._stack.setCurrentWidget(self.transcript if turns else self.welcome)
        self.composer.set_busy(busy)
        self.inspector.speed.watch(turns[-1] if turns else None)
        self._show_engine()

    def _show_round(self) -> None:
        self.progress.hide()
        self.transcript.catch_up()

    def _show_engine(self) -> None:
        """In an empty chat the welcome shows all this instead."""
        has_turns = bool(self.conversation.turns)
        self.progress.show_progress(self._session.progress if has_turns else None)
        if self._session.failure:
            self._show_error(self._session.failure)

    def _show_error(self, message: str) -> None:
        if self.conversation.turns or message != self._session.failure:
            self.errors.add(message)

    def _show_settings(self) -> None:
        show = self._session.store.current.show_rejected
        self.show_rejected.setChecked(show)
        self.transcript.set_show_rejected(show)

    def _edit(self, place: int) -> None:
        self.composer.begin_edit(self.conversation.turns[place].question, place)

    def _give_back(self, question: str, place: int) -> None:
        if place < len(self.conversation.turns):
            self.composer.begin_edit(question, place)
        else:
            self.composer.give_back(question)
