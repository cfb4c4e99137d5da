"""The widget that shows a stream of spans as Markdown."""

from bisect import bisect_left
from functools import partial
from html import escape
from itertools import takewhile
from time import perf_counter

from PySide6.QtCore import QMimeData, QPoint, QSizeF, Qt, QTimer, QUrl, Signal
from PySide6.QtGui import QDesktopServices, QMouseEvent, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QApplication

from app.chat.markdown.backdrop import bounds, paint_backdrop
from app.chat.markdown.document import Writer
from app.chat.markdown.lines import Role
from app.chat.markdown.looks import CODE_PADDING
from app.chat.markdown.stream import Stream, decided
from app.chat.markdown.syntax import LexerLoading
from app.chat.markdown.weave import Piece, Weave
from app.widgets.basics import smooth_painter
from app.widgets.copy_button import CopyButton
from app.widgets.token_style import tooltip
from app.widgets.token_text import SpanText
from engine.records import Span

__all__ = ["MarkdownText"]

SPANS_A_SLICE = 250  # parsed in one go; with the next, a bound on how long input is held up
SLICE_SECONDS = 0.006  # of drawing
FRAME_MS = 66
LEXER_WAIT_MS = 15


class MarkdownText(SpanText):
    span_clicked = Signal(object)

    def __init__(self, style: str = "tokens") -> None:
        super().__init__(style)
        self.copy_buttons: dict[int, CopyButton] = {}  # by the index of a code block's head
        self._weave, self._stream = Weave(), Stream()
        self._colours = True
        self._streaming = False
        self._woven = 0  # spans
        self._parsed = True  # whether the stream has seen all that is woven
        self._valid = 0  # how many drawn lines are up to date
        self._pressed: QPoint | None = None
        self._clicked: Span | None = None
        self._frame.setInterval(FRAME_MS)
        self._slice = QTimer(self, singleShot=True)
        self._slice.timeout.connect(self._draw_some)
        # A click counts once it cannot become the double click that selects a word.
        self._click = QTimer(self, singleShot=True, interval=QApplication.doubleClickInterval())
        self._click.timeout.connect(lambda: self.span_clicked.emit(self._clicked))
        self.setTabStopDistance(32)
        self.viewport().setMouseTracking(True)
        self._writer = Writer(self.document(), self._theme, colours=True)

    @property
    def caught_up(self) -> bool:
        drawn = self._valid == len(self._writer.drawn) == len(self._stream.lines)
        return drawn and self._parsed and self._woven == len(self._spans)

    def set_colours(self, on: bool) -> None:
        """Without colours, refused guesses are left out too."""
        if on != self._colours:
            self._colours = on
            self._redraw()

    def set_streaming(self, streaming: bool) -> None:
        """While more is to come, markup that is only half there is held back."""
        self._streaming = streaming
        if not streaming and not self._parsed_whole():
            self._parsed = False
            self._slice.start(0)

    def span_at(self, point: QPoint) -> Span | None:
        piece = self._piece_at(point)
        return piece.span if piece else None

    def createMimeDataFromSelection(self) -> QMimeData:
        """A part is copied as it reads; the whole, as the Markdown that the model wrote."""
        first, last = self.textCursor().selectionStart(), self.textCursor().selectionEnd()
        whole = first == 0 and last == self.document().characterCount() - 1
        data = QMimeData()
        data.setText(self._weave.source if whole else self._writer.text_between(first, last))
        return data

    def paintEvent(self, event: QPaintEvent) -> None:
        with smooth_painter(self.viewport()) as painter:
            paint_backdrop(painter, event.rect(), self.document(), self._writer.drawn, self._theme)
        super().paintEvent(event)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._place_buttons(0)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        plain = event.button() == Qt.MouseButton.LeftButton and not self.textCursor().hasSelection()
        self._pressed = event.position().toPoint() if plain else None
        super().mousePressEvent(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._click.stop()
        super().mouseDoubleClickEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        super().mouseMoveEvent(event)
        piece = self._piece_at(event.position().toPoint())
        link = piece and piece.style.link
        shapes = Qt.CursorShape
        self.viewport().setCursor(shapes.PointingHandCursor if link else shapes.IBeamCursor)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        pressed, self._pressed = self._pressed, None
        if pressed is None or self.textCursor().hasSelection():
            return
        piece = self._piece_at(pressed)
        if piece and piece.style.link:
            QDesktopServices.openUrl(QUrl(piece.style.link))
        elif piece and piece.span and self._colours:
            self._clicked = piece.span
            self._click.start()

    def _tooltip_at(self, point: QPoint) -> str:
        piece = self._piece_at(point)
        if piece and piece.style.link:
            return f"<p>{escape(piece.style.link)}</p>"
        if piece and piece.span and self._colours:
            return f"{tooltip(piece.span)}<br><i>Click to see this round</i>"
        return ""

    def _piece_at(self, point: QPoint) -> Piece | None:
        return self._writer.piece_at(self._position_at(point))

    def _fit(self, size: QSizeF) -> None:
        """Text that is being drawn again keeps its room, so that the reader keeps their place."""
        height = size.height() + CODE_PADDING - 4  # a last code block's panel reaches below its text
        if height > self.height() or not self._holding_height:
            super()._fit(QSizeF(size.width(), height))

    _holding_height = False

    def _redraw(self) -> None:
        self._holding_height = True
        self._valid = 0
        self._drop_buttons(0)
        self._writer = Writer(self.document(), self._theme, colours=self._colours)
        self.clear()
        self._draw_some()

    def _draw_some(self) -> None:
        try:
            if self._valid == len(self._stream.lines):
                self._parse_some()
        except LexerLoading:
            self._slice.start(LEXER_WAIT_MS)
            return
        self._write_some()
        if not self.caught_up:
            self._slice.start(0)
        elif self._holding_height:
            self._holding_height = False
            self._fit(self.document().size())

    def _parsed_whole(self) -> bool:
        return len(decided(self._weave.source)) == len(self._weave.source)

    def _parse_some(self) -> None:
        if self._parsed and self._woven < len(self._spans):
            batch = self._spans[self._woven : self._woven + SPANS_A_SLICE]
            self._weave.add(batch)
            self._woven += len(batch)
            self._parsed = False
        if not self._parsed:
            lines, source = self._stream.lines, self._weave.source
            # The last line shows the guesses that fell after it, and so is never final.
            last = bisect_left(lines, lines[-1].end, key=lambda line: line.end) if lines else 0
            changed = self._stream.update(decided(source) if self._streaming else source)
            self._valid = max(min(last, changed, len(lines) - 1), 0)
            self._parsed = True

    def _write_some(self) -> None:
        writer, lines, first = self._writer, self._stream.lines, self._valid
        deadline = perf_counter() + SLICE_SECONDS
        writer.cursor.beginEditBlock()  # one layout for the whole slice
        writer.truncate(min(first + 1, len(lines)))
        while self._valid < len(lines):
            index = self._valid
            cells = self._weave.cells(lines, index, rejected=self._colours and self._show_rejected)
            if index == len(writer.drawn) or not writer.extend(lines[index], cells):
                writer.truncate(index)
                writer.append(lines[index], cells)
            self._valid += 1
            if perf_counter() > deadline:
                break
        writer.cursor.endEditBlock()
        self._drop_buttons(first)
        self._add_buttons(first)
        self._place_buttons(first)

    def _is_head(self, index: int) -> bool:
        drawn = self._writer.drawn
        return index < self._valid and drawn[index].line.shape.role is Role.CODE_HEAD

    def _drop_buttons(self, first: int) -> None:
        for index in [i for i in self.copy_buttons if i >= first and not self._is_head(i)]:
            gone = self.copy_buttons.pop(index)
            gone.hide()
            gone.deleteLater()

    def _add_buttons(self, first: int) -> None:
        for index in filter(self._is_head, range(first, self._valid)):
            if index not in self.copy_buttons:
                button = self.copy_buttons[index] = CopyButton(partial(self._code, index))
                button.setAccessibleName("Copy code")
                button.setParent(self.viewport())
                button.show()

    def _place_buttons(self, first: int) -> None:
        for index, button in self.copy_buttons.items():
            if index >= first:
                top = bounds(self.document(), self._writer.drawn[index]).top()
                button.move(self.viewport().width() - button.width() - 5, round(top) - 4)

    def _code(self, head: int) -> str:
        lines = takewhile(lambda line: line.shape.role is Role.CODE, self._stream.lines[head + 1 :])
        texts = (
            "\n" * (not line.shape.glued) + "".join(run.text for run in line.cells[0])
            for line in lines
        )
        return "".join(texts)[1:]
