"""The inspector's frame and its two tabs."""

from functools import partial

from PySide6.QtWidgets import QFrame, QPushButton, QScrollArea, QStackedWidget, QWidget

from app.inspector.sampling import SamplingView
from app.inspector.speed import SpeedView
from app.widgets.basics import button, column, frame, row
from app.worker.session import Session


class Inspector(QFrame):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setObjectName("inspector")
        self.setFixedWidth(296)
        self.speed = SpeedView()
        self.sampling = SamplingView(session)
        self._stack = QStackedWidget()
        self.tabs = [self._add_tab("Speed", self.speed), self._add_tab("Sampling", self.sampling)]
        self.tabs[0].setChecked(True)
        bar = frame(row(*self.tabs, gap=2, margins=(2, 2, 2, 2)), "tabs")
        self.setLayout(column(row(bar, margins=(20, 18, 20, 6)), self._stack))

    def _add_tab(self, title: str, view: QWidget) -> QPushButton:
        page = QScrollArea()
        page.setWidgetResizable(True)
        page.setWidget(frame(column(view, margins=(20, 0, 20, 16)), "scrolled"))
        self._stack.addWidget(page)
        tab = button(title, partial(self._stack.setCurrentWidget, page), "tab")
        tab.setCheckable(True)
        tab.setAutoExclusive(True)
        return tab
