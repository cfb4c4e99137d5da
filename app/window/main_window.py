"""The window: a sidebar, and a toolbar over the open page."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QCloseEvent, QKeyEvent
from PySide6.QtWidgets import QMainWindow

from app.chat.page import ChatPage
from app.widgets.basics import column, frame, row
from app.window import state
from app.window.chat_list import ChatList
from app.window.menus import Menus
from app.window.pages import Pages
from app.window.sidebar import Sidebar
from app.window.toolbar import Toolbar
from app.worker.session import Session
from engine.records import Round

__all__ = ["MainWindow"]


class MainWindow(QMainWindow):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        # Owned by Qt: Python's collector could delete it, and its timers, from any thread.
        session.setParent(self)
        self.setWindowTitle("Hunch")
        self.setMinimumHeight(600)
        self.resize(1280, 820)
        self.chat = ChatPage(session)
        self.pages = Pages(session, self.chat)
        self.chats = ChatList(self.chat)
        self.sidebar = Sidebar(self.pages, self.chats)
        self.toolbar = Toolbar(session, self.toggle_sidebar, self.toggle_inspector)
        layout = column(self.toolbar, self.pages, gap=0)
        layout.setStretch(1, 1)
        self.setCentralWidget(frame(row(self.sidebar, layout, gap=0)))
        self.menus = Menus(self)
        self._connect()
        state.restore(self)
        self.chat.setFocus()

    def toggle_sidebar(self) -> None:
        self.sidebar.setVisible(self.sidebar.isHidden())

    def toggle_inspector(self) -> None:
        self.chat.inspector.setVisible(self.chat.inspector.isHidden())

    def show_round(self, round_: Round, reply: Sequence[Round] = ()) -> None:
        self.pages.open("lab")
        self.pages.lab.show_round(round_, reply)

    def train(self) -> None:
        from app.training.dialog import TrainDialog  # late, like the pages

        dialog = TrainDialog(self.session, self.session.model, self)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Esc is no shortcut, so that a field that is being edited gets it first."""
        if event.key() == Qt.Key.Key_Escape and self.pages.current == "chat":
            self.chat.escape()
        else:
            super().keyPressEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        self.chat.conversation.stop_all()
        state.remember(self)
        self.session.close()
        self.chat.history.close()
        super().closeEvent(event)

    def _connect(self) -> None:
        pages, toolbar = self.pages, self.toolbar
        pages.currentChanged.connect(lambda: toolbar.show_page(pages.current))
        toolbar.drafter_picker.training_asked.connect(self.train)
        toolbar.model_picker.library_asked.connect(lambda: pages.open("models"))
        self.chat.welcome.library_asked.connect(lambda: pages.open("models"))
        self.chat.round_chosen.connect(self.show_round)
        self.chats.opened.connect(self._show_chat)
        self.session.service.changed.connect(self._show_serving)

    def _show_serving(self) -> None:
        self.sidebar.serving.setVisible(bool(self.session.service.url))

    def _show_chat(self) -> None:
        if self.pages.current != "chat":  # otherwise the list keeps the keyboard
            self.pages.open("chat")
