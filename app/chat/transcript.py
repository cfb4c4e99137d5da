"""The turns of a conversation in a column that follows the newest text."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QSizePolicy

from app.chat.conversation import Turn
from app.chat.turn_view import TurnView
from app.widgets.basics import STRETCH, column, frame, row

READING_WIDTH = 760


def reading_column(layout: QLayout, top: int, bottom: int) -> QFrame:
    """Centre `layout`, no wider than reads well."""
    inner = frame(layout)
    inner.setMaximumWidth(READING_WIDTH)
    inner.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    outer = row(STRETCH, inner, STRETCH, gap=0, margins=(28, top, 28, bottom))
    outer.setStretch(1, 1000)
    return frame(outer, "scrolled")


class Transcript(QScrollArea):
    """Call `show_turns` when turns or their states change, and `catch_up` on each new round."""

    edit_requested = Signal(object, str)  # the turn, and its question as edited in place
    regenerate_requested = Signal(object)  # the turn
    continue_requested = Signal(object)  # the turn
    round_clicked = Signal(object, int)  # the turn, and an index into its `rounds`
    edit_asked = Signal(int)
    regenerate_asked = Signal()
    resume_asked = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.views: list[TurnView] = []
        self._show_rejected = True
        self._following = True
        self._column = column(STRETCH, gap=26)
        self.setWidget(reading_column(self._column, 26, 16))
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().rangeChanged.connect(self._follow)
        self.verticalScrollBar().valueChanged.connect(self._on_scroll)

    def show_turns(self, turns: list[Turn], *, busy: bool) -> None:
        """Keep the views of the turns that stayed, and make the rest."""
        while [view.turn for view in self.views] != turns[: len(self.views)]:
            gone = self.views.pop()
            self._column.removeWidget(gone)
            gone.hide()
            gone.deleteLater()
        for turn in turns[len(self.views) :]:
            self._add(turn)
        for view in self.views:
            view.show_state(last=view is self.views[-1], busy=busy)

    def catch_up(self) -> None:
        self.views[-1].catch_up()

    def set_show_rejected(self, show: bool) -> None:
        self._show_rejected = show
        for view in self.views:
            view.set_show_rejected(show)

    def set_colours(self, on: bool) -> None:
        self._colours = on

    def _add(self, turn: Turn) -> None:
        view = TurnView(turn)
        view.set_show_rejected(self._show_rejected)
        view.edit_asked.connect(partial(self.edit_asked.emit, len(self.views)))
        view.regenerate_asked.connect(self.regenerate_asked)
        view.resume_asked.connect(self.resume_asked)
        view.regenerate_asked.connect(partial(self.regenerate_requested.emit, turn))
        view.resume_asked.connect(partial(self.continue_requested.emit, turn))
        self._column.insertWidget(len(self.views), view)
        self.views.append(view)
        self._following = True

    def _follow(self, _: int, bottom: int) -> None:
        if self._following:
            self.verticalScrollBar().setValue(bottom)

    def _on_scroll(self, value: int) -> None:
        """A reader who scrolls up is left there."""
        self._following = value == self.verticalScrollBar().maximum()
