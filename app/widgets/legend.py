"""The five kinds of token, each named in its own look."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QColor, QPaintEvent
from PySide6.QtWidgets import QWidget

from app.widgets.basics import row, smooth_painter
from app.widgets.theme import current_theme
from app.widgets.token_style import MEANINGS, token_formats
from engine.records import Kind


class Legend(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setLayout(row(*(Sample(kind) for kind in Kind), gap=2))


class Sample(QWidget):
    def __init__(self, kind: Kind) -> None:
        super().__init__()
        self._kind = kind
        self.setAccessibleName(kind.title())
        self.setToolTip(MEANINGS[kind])

    def sizeHint(self) -> QSize:
        return self.fontMetrics().size(0, self._kind.title()) + QSize(14, 6)

    def minimumSizeHint(self) -> QSize:
        return self.sizeHint()

    def paintEvent(self, _: QPaintEvent) -> None:
        theme = current_theme()
        look = token_formats(theme)[self._kind]
        coloured = look.foreground().style() != Qt.BrushStyle.NoBrush
        with smooth_painter(self) as painter:
            painter.setBrush(look.background())
            painter.drawRoundedRect(self.rect(), 5, 5)
            painter.setFont(look.font().resolve(self.font()))
            painter.setPen(look.foreground().color() if coloured else QColor(theme.text))
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignCenter, self._kind.title())
