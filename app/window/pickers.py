"""The menus that choose the model and the drafter."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QInputDialog, QMenu

from app.widgets.controls import DropDown, literal
from app.widgets.drafters import can_serve, describe_drafter
from app.widgets.file_dialogs import ask_for_model_folder
from app.widgets.status import short_name
from app.worker.session import Session
from engine.request import DRAFTERS
from models.defaults import suggested_models
from models.local import installed_models

Choose = Callable[[str], None]

GROUP_OPENERS = ("ngram", "draft", "mtp")  # without weights; whole models; heads


class Shelf:
    """The models on offer. The disk is scanned off the window's thread."""

    def __init__(self) -> None:
        self.installed: list[str] = []

    def rescan(self) -> None:
        threading.Thread(target=self._scan, daemon=True).start()

    def _scan(self) -> None:
        self.installed = installed_models()


class Picker(DropDown):
    """A drop-down whose menu is made afresh each time it opens."""

    def __init__(self, name: str, session: Session, shelf: Shelf) -> None:
        super().__init__(name)
        self._session = session
        self._shelf = shelf
        self._typed = ""  # offered again, so that a slip in a long id is quick to mend
        self.choices.aboutToShow.connect(self.fill)
        session.changed.connect(self.refresh)
        session.store.changed.connect(self.refresh)
        self.refresh()

    def fill(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def _add_models(self, menu: QMenu, current: str | None, choose: Choose) -> None:
        installed = self._shelf.installed
        for model in dict.fromkeys(filter(None, [*installed, *suggested_models(), current])):
            note = "" if model in installed or model == current else "\tdownload"
            add_choice(menu, literal(model) + note, model == current, partial(choose, model))
        menu.addSeparator()
        menu.addAction("Hugging Face repo…", partial(self._ask_for_repo, choose))
        menu.addAction("Folder…", partial(ask_for_model_folder, self, choose))

    def _ask_for_repo(self, choose: Choose) -> None:
        def accept(text: str) -> None:
            self._typed = text.strip()
            if self._typed:
                choose(self._typed)

        dialog = QInputDialog(self.window())
        dialog.setWindowTitle("Choose a model")
        dialog.setLabelText("A Hugging Face repo id, as owner/name")
        dialog.setOkButtonText("Load")
        dialog.setTextValue(self._typed)
        dialog.resize(460, dialog.sizeHint().height())
        dialog.textValueSelected.connect(accept)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()


class ModelPicker(Picker):
    library_asked = Signal()

    def refresh(self) -> None:
        self.set_title(short_name(self._session.model))

    def fill(self) -> None:
        self.choices.clear()
        self._add_models(self.choices, self._session.model, self._session.choose_model)
        self.choices.addAction("All models…", self.library_asked.emit)


class DrafterPicker(Picker):
    training_asked = Signal()
    _asked_for: str | None = None

    def refresh(self) -> None:
        choice = self._session.store.current.speculation
        weights = choice.drafter_model if self._in_force() != "none" else None
        model = f" · {short_name(weights)}" if weights else ""
        self.set_title(f"Drafter: {self._in_force()}{model}")

    def fill(self) -> None:
        choice = self._session.store.current.speculation
        for submenu in self.choices.findChildren(QMenu):
            submenu.deleteLater()
        self.choices.clear()
        for name in DRAFTERS:
            if name in GROUP_OPENERS:
                self.choices.addSeparator()
            text = f"{name}\t{describe_drafter(name, self._session.info)}"
            choose = partial(self._choose_drafter, name)
            action = add_choice(self.choices, text, name == self._in_force(), choose)
            action.setEnabled(can_serve(name, self._session.info))
        self.choices.addSeparator()
        models = self.choices.addMenu("Drafter model")
        add_choice(models, "Automatic", not choice.drafter_model, partial(self._choose_model, None))
        self._add_models(models, choice.drafter_model, self._choose_model)
        self.choices.addAction("Train a drafter…", self.training_asked.emit)

    def _in_force(self) -> str:
        settings = self._session.store.current
        return settings.speculation.drafter if settings.speculate else "none"

    def _choose_drafter(self, name: str) -> None:
        """Weights belong to one method, so a new method starts with its own."""
        if name == "none":  # the speculation switch, which keeps the choice
            self._session.set_speculate(False)
        else:
            self._asked_for = name
            self._choose(name, None)

    def _choose_model(self, model: str | None) -> None:
        """A method that was just refused for want of weights gets these."""
        name, self._asked_for = self._asked_for, None
        self._choose(name or self._session.store.current.speculation.drafter, model)

    def _choose(self, name: str, model: str | None) -> None:
        current = self._session.store.current.speculation
        self._session.choose_speculation(replace(current, drafter=name, drafter_model=model))


def add_choice(menu: QMenu, text: str, chosen: bool, choose: Callable[[], None]) -> QAction:
    action = menu.addAction(text)
    action.setCheckable(True)
    action.setChecked(chosen)
    action.triggered.connect(lambda: choose())
    return action
