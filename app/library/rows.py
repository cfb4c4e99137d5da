"""The page's building blocks: a titled card of rows, and a row about one model."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QLabel, QPushButton, QWidget

from app.library.meter import FitMeter
from app.widgets.basics import STRETCH, button, column, frame, label, restyle, row
from app.widgets.status import short_name
from models.catalog import entry_for

__all__ = ["ModelRow", "Rows", "Section", "paragraph", "show_text", "title_of"]

Rows = Mapping[Hashable, Callable[[], QFrame]]


def title_of(model: str) -> str:
    entry = entry_for(model)
    return entry.title if entry else short_name(model)


def paragraph(style: str) -> QLabel:
    """Wraps, can be copied, and never widens the page, even for one long path."""
    text = label(style=style, wrap=True)
    text.setMinimumWidth(1)
    text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    text.hide()
    return text


def show_text(target: QLabel, text: str) -> None:
    target.setText(text)
    target.setHidden(not text)


class Line(QLabel):
    """One line that loses its end when room is short."""

    def __init__(self, text: str, style: str) -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText)
        self.setObjectName(style)

    def minimumSizeHint(self) -> QSize:
        return super().minimumSizeHint().boundedTo(QSize(60, 100))

    def paintEvent(self, _: QPaintEvent) -> None:
        mode = Qt.TextElideMode.ElideRight
        text = self.fontMetrics().elidedText(self.text(), mode, self.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(self.rect(), Qt.AlignmentFlag.AlignVCenter, text)


class ModelRow(QFrame):
    """A title with tags and a line or two under it; at the right, the memory and a button."""

    def __init__(self, model: str, tags: Sequence[str] = ()) -> None:
        super().__init__()
        self.model = model
        self.setObjectName("model-row")
        self.setAccessibleName(title_of(model))
        self.detail, self.problem = Line(model, "muted"), paragraph("problem")
        self.meter = FitMeter()
        self._links, self.controls = row(STRETCH, gap=14), row()
        pills = [label(tag, "tag") for tag in tags if tag]
        heading = row(Line(title_of(model), "model-title"), *pills, STRETCH, gap=7)
        self.body = column(heading, self.detail, self.problem, gap=4)
        layout = row(self.body, self.meter, self.controls, gap=20)
        layout.setStretch(0, 1)
        layout.setAlignment(self.meter, Qt.AlignmentFlag.AlignVCenter)
        self.setLayout(column(layout, self._links, gap=4, margins=(18, 13, 18, 13)))

    def add_button(self, text: str, on_click: Callable[[], object]) -> QPushButton:
        control = self._named(button(text, on_click, "row-action"))
        self.controls.addWidget(control)
        return control

    def add_link(self, text: str, on_click: Callable[[], object]) -> QPushButton:
        link = self._named(button(text, on_click, "row-link"))
        link.setCursor(Qt.CursorShape.PointingHandCursor)
        self._links.insertWidget(self._links.count() - 1, link)
        return link

    def _named(self, control: QPushButton) -> QPushButton:
        control.setAccessibleDescription(self.accessibleName())  # every row has such a button
        return control


class Section(QWidget):
    """Hidden while it has no rows."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self.note = label(style="muted")
        self._shown: dict[Hashable, QFrame] = {}
        self._list = column(gap=0)
        heading = row(label(title, "section-title"), STRETCH, self.note, margins=(2, 0, 2, 0))
        self.setLayout(column(heading, frame(self._list, "card")))
        self.hide()

    @property
    def rows(self) -> list[QFrame]:
        return list(self._shown.values())

    def show_rows(self, rows: Rows) -> None:
        """A row whose key is already on show is kept, and with it the keyboard's focus."""
        for key in self._shown.keys() - rows.keys():
            self._list.removeWidget(self._shown[key])
            self._shown[key].hide()
            self._shown[key].deleteLater()
        self._shown = {key: self._shown.get(key) or make() for key, make in rows.items()}
        for index, each in enumerate(self._shown.values()):
            self._list.insertWidget(index, each)
            restyle(each, "first", index == 0)
        self.setHidden(not rows)
