"""The window: a toolbar over a page."""

from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QMainWindow

from app.chat.page import ChatPage
from app.widgets.basics import STRETCH, button, column, frame, row
from app.widgets.controls import Switch
from app.window.pages import Pages
from app.window.pickers import DrafterPicker, ModelPicker, Shelf
from app.window.sidebar import Sidebar
from app.worker.session import Session


class MainWindow(QMainWindow):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.setWindowTitle("Hunch")
        self.setMinimumSize(900, 560)
        self.resize(1280, 800)
        self._shelf = Shelf()
        self.chat = ChatPage(session)
        self.model_picker = ModelPicker("Model", session, self._shelf)
        self.drafter_picker = DrafterPicker("Drafter", session, self._shelf)
        self.speculate = Switch("Speculation")
        self.new_chat = button("New chat", self.chat.new_chat)
        controls = (self.model_picker, self.drafter_picker, 10, self.speculate)
        toolbar = frame(row(*controls, STRETCH, self.new_chat, margins=(20, 11, 20, 11)), "toolbar")
        self.pages = Pages(session, self.chat)
        self.sidebar = Sidebar(self.pages, frame(column()))
        layout = column(toolbar, self.pages, gap=0)
        layout.setStretch(1, 1)
        self.setCentralWidget(frame(row(self.sidebar, layout, gap=0)))

        self.speculate.clicked.connect(session.set_speculate)
        session.changed.connect(self._rescan_when_idle)
        session.store.changed.connect(self._refresh)
        self.chat.conversation.changed.connect(self._refresh)
        QShortcut(QKeySequence.StandardKey.New, self).activated.connect(self.chat.new_chat)
        QShortcut(QKeySequence.StandardKey.Cancel, self).activated.connect(self.chat.escape)
        QShortcut(QKeySequence.StandardKey.Close, self).activated.connect(self.close)
        self._shelf.rescan()
        self._refresh()
        self.chat.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.session.close()
        super().closeEvent(event)

    def _refresh(self) -> None:
        self.speculate.setChecked(self.session.store.current.speculate)
        self.model_picker.setEnabled(not self.chat.conversation.busy)

    def _rescan_when_idle(self) -> None:
        if not self.session.progress:  # a download may just have ended
            self._shelf.rescan()
