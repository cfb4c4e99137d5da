"""The Models page."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from app.widgets.basics import STRETCH, column, label
from app.worker.session import Session
from models.local import installed_models


class LibraryPage(QWidget):
    chat_requested = Signal()

    def __init__(self, session: Session) -> None:
        super().__init__()
        names = map(label, installed_models())
        self.setLayout(column(label("Models", "title"), *names, STRETCH, margins=(28, 24, 28, 24)))
