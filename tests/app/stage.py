"""A session whose jobs a test answers: by script, or with a real engine in this process."""

from dataclasses import dataclass

from PySide6.QtWidgets import QApplication, QFileDialog

from app.settings import SettingsStore
from app.widgets.theme import LIGHT, apply_theme
from app.worker.protocol import AskCosts, Done, Failed
from app.worker.session import Session
from engine.records import ModelInfo
from engine.request import Request, Sampling, Speculation
from models.errors import HunchError

GREEDY = Sampling(0.0, 1.0, 0, 0.0, 1.0, 0.0, 0.0)


@dataclass
class Call:
    command: object
    listener: object
    cancelled: bool = False

    def cancel(self):
        self.cancelled = True

    def say(self, *events):
        for event in events:
            self.listener(event)


class Stage(Session):
    def __init__(self, folder, model="owner/model"):
        if not QApplication.instance().styleSheet():
            apply_theme(QApplication.instance(), LIGHT)
        store = SettingsStore(folder / "settings.json")
        store.override(model=model)
        super().__init__(store)
        self.info = ModelInfo(model, 512, GREEDY, False, ())
        self.waiting = []

    def submit(self, command, listener):
        self.waiting.append(call := Call(command, listener))
        return call.cancel

    def choose_model(self, model):
        self.model = model

    def take(self):
        """The one job that waits: no page may queue a second behind its first."""
        (call,) = self.waiting
        self.waiting.clear()
        return call

    def serve(self, engine):
        """Run jobs until none is left, and return their commands."""
        self.info, served = engine.info, []
        while self.waiting:
            call = self.take()
            served.append(call.command)
            try:
                for event in _perform(engine, call):
                    call.say(event)
            except HunchError as error:
                call.say(Failed(str(error)))
            else:
                call.say(Done())
        return served


def _perform(engine, call):
    match call.command:
        case Speculation():
            return engine.prepare(call.command)
        case Request():
            return engine.generate(call.command, lambda: call.cancelled)
        case AskCosts():
            return [engine.costs()]
        case _:
            return engine.train(call.command, lambda: call.cancelled)


def shown(qtbot, widget):
    qtbot.addWidget(widget)
    widget.resize(1000, 700)
    widget.show()
    return widget


def answer_file_dialog(window, *paths):
    """Stands in for the system's panel, which a test cannot type into."""
    (dialog,) = [each for each in window.findChildren(QFileDialog) if each.isVisible()]
    dialog.filesSelected.emit([str(path) for path in paths])
    dialog.fileSelected.emit(str(paths[0]))
    dialog.close()


def break_the_verifier(monkeypatch):
    """From now on the first guess of every round is kept, whatever the target picked."""
    from engine import loop

    honest = loop.accepted_path
    monkeypatch.setattr(
        loop, "accepted_path", lambda tree, verdict: honest(tree, verdict) or [0][: len(tree)]
    )
