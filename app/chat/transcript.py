"""The turns of a conversation in a column that follows the newest text."""

import gc
from functools import cache, partial

from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer, Signal
from PySide6.QtWidgets import QFrame, QLayout, QScrollArea, QSizePolicy, QTextEdit

from app.chat.tab_order import chain_tab_stops
from app.chat.turn_view import TurnView
from app.history.records import Turn
from app.widgets.basics import STRETCH, column, frame, row

__all__ = ["Transcript", "reading_column"]

READING_WIDTH = 760
TURNS_AT_FIRST = 3  # of a chat that is opened; earlier ones are made as the reader nears them
EARLIER_MS = 20
CARET_MARGIN = 40


def reading_column(layout: QLayout, top: int, bottom: int) -> QFrame:
    """Centre `layout`, no wider than reads well."""
    inner = frame(layout)
    inner.setMaximumWidth(READING_WIDTH)
    inner.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    outer = row(STRETCH, inner, STRETCH, gap=0, margins=(28, top, 28, bottom))
    outer.setStretch(1, 1000)
    return frame(outer, "scrolled")


@cache
def _make_full_collections_rare() -> None:
    """One takes several frames and finds little: a chat is many small objects with no cycles."""
    gc.freeze()  # the modules never die
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)


class Transcript(QScrollArea):
    """Call `show_turns` when turns or their states change, and `catch_up` on each new round."""

    edit_requested = Signal(object, str)  # the turn, and its question as edited in place
    regenerate_requested = Signal(object)  # the turn
    continue_requested = Signal(object)  # the turn
    round_clicked = Signal(object, int)  # the turn, and an index into its `rounds`

    def __init__(self) -> None:
        super().__init__()
        _make_full_collections_rare()
        self.views: list[TurnView] = []  # of the newest turns
        self._earlier: list[Turn] = []  # those that have no view yet
        self._show_rejected = self._colours = True
        self._rejected_in_code = False
        self._busy = False
        self._anchor: tuple[TurnView, int] | None = None  # None follows the end
        self._holding = False
        self._column = column(STRETCH, gap=26)
        self._earlier_timer = QTimer(self, singleShot=True, interval=EARLIER_MS)
        self._earlier_timer.timeout.connect(self._add_earlier)
        self.setAccessibleName("Conversation")
        self.setWidget(reading_column(self._column, 26, 16))
        self.setWidgetResizable(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().rangeChanged.connect(self._hold_place)
        self.verticalScrollBar().valueChanged.connect(self._on_scroll)

    def show_turns(self, turns: list[Turn], *, busy: bool) -> None:
        """Keep the views of the turns that stayed, and make the rest."""
        self._busy = busy
        first = len(self._earlier)
        while [view.turn for view in self.views] != turns[first : first + len(self.views)]:
            self._remove_last()
        if not self.views:
            first = max(len(turns) - TURNS_AT_FIRST, 0)
        self._earlier = turns[:first]
        for turn in turns[first + len(self.views) :]:
            self._anchor = None
            self._insert(len(self.views), turn)
        for view in self.views:
            view.show_state(last=view is self.views[-1], busy=busy)
        self._hold_place()

    def catch_up(self) -> None:
        self.views[-1].catch_up()

    def set_show_rejected(self, show: bool, *, in_code: bool = False) -> None:
        self._show_rejected, self._rejected_in_code = show, in_code
        for view in self.views:
            self._set_look(view)

    def set_colours(self, on: bool) -> None:
        self._colours = on
        for view in self.views:
            self._set_look(view)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Move and isinstance(watched, TurnView):
            self._hold_place()
        return super().eventFilter(watched, event)

    def _set_look(self, view: TurnView) -> None:
        for text in view.texts:
            text.set_show_rejected(self._show_rejected)
            text.set_rejected_in_code(self._rejected_in_code)
            text.set_colours(self._colours)

    def _insert(self, place: int, turn: Turn) -> TurnView:
        view = TurnView(turn)
        self._set_look(view)
        view.question.edited.connect(partial(self.edit_requested.emit, turn))
        view.regenerate_requested.connect(partial(self.regenerate_requested.emit, turn))
        view.continue_requested.connect(partial(self.continue_requested.emit, turn))
        view.round_clicked.connect(partial(self.round_clicked.emit, turn))
        for text in view.texts:
            text.caret_moved.connect(self._show_caret)
        view.installEventFilter(self)
        before = self.views[place - 1].resume if place else self
        self._column.insertWidget(place, view)
        self.views.insert(place, view)
        chain_tab_stops([before, *view.tab_stops()])
        return view

    def _remove_last(self) -> None:
        gone = self.views.pop()
        self._anchor = None
        if gone.isAncestorOf(self.window().focusWidget() or self):
            self.setFocus()  # or Qt would pass it on, and scroll to wherever that is
        self._column.removeWidget(gone)
        gone.hide()
        gone.deleteLater()

    def _add_earlier(self) -> None:
        """One turn at a time, until two screens of text lie above what is being read."""
        near = self.verticalScrollBar().value() < 2 * self.viewport().height()
        if self._earlier and near:
            if all(view.answer.caught_up for view in self.views):
                self._insert(0, self._earlier.pop()).show_state(last=False, busy=self._busy)
            self._earlier_timer.start()

    def _show_caret(self, text: QTextEdit) -> None:
        point = text.viewport().mapTo(self.viewport(), text.cursorRect().center())
        point += QPoint(0, self.verticalScrollBar().value())
        self.ensureVisible(0, point.y(), 0, CARET_MARGIN)

    def _hold_place(self) -> None:
        """Stay at the end, or else at the reader's turn, whatever grows or shrinks."""
        bar = self.verticalScrollBar()
        self._holding = True
        bar.setValue(self._anchor[0].y() + self._anchor[1] if self._anchor else bar.maximum())
        self._holding = False
        self._look_above()

    def _on_scroll(self, value: int) -> None:
        """A reader who scrolls up is left there."""
        if self._holding:
            return
        self._anchor = None
        if self.views and value < self.verticalScrollBar().maximum():
            shown = [view for view in self.views if view.isVisible()] or self.views
            view = next((each for each in reversed(shown) if each.y() <= value), shown[0])
            self._anchor = view, value - view.y()
        self._look_above()

    def _look_above(self) -> None:
        if self._earlier and not self._earlier_timer.isActive():
            self._earlier_timer.start()
