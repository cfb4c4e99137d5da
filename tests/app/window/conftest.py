import pytest
from PySide6.QtCore import QCoreApplication, QEvent, QObject, Signal

from app.settings import SettingsStore
from app.widgets.theme import LIGHT, apply_theme, current_theme
from app.window.launch import open_window
from app.worker.protocol import Done, Load
from engine.records import ModelInfo
from engine.request import Sampling, Speculation


@pytest.fixture(autouse=True)
def light(qapp):
    if not qapp.styleSheet() or current_theme() != LIGHT:  # restyling every live widget is slow
        apply_theme(qapp, LIGHT)


@pytest.fixture
def store(tmp_path):
    return SettingsStore(tmp_path / "settings.json")


@pytest.fixture
def launch(qtbot, store):
    """Opens the window on a model. Each launch has the files that the last one left."""
    windows = []

    def launch(model, max_tokens=12, named=True):
        fresh = SettingsStore(store.folder / "settings.json")
        fresh.override(model=str(model), sampling=Sampling(temperature=0), max_tokens=max_tokens)
        windows.append(open_window(fresh, named=named))
        with qtbot.waitActive(windows[-1], timeout=30_000):
            windows[-1].activateWindow()
        return windows[-1]

    yield launch
    for window in windows:
        if window.isVisible():
            window.close()
        window.deleteLater()
        QCoreApplication.sendPostedEvents(window, QEvent.Type.DeferredDelete)


class ScriptedProcess(QObject):
    """In place of the engine's process: the test answers each job."""

    died = Signal()

    def __init__(self):
        super().__init__()
        self.alive = True
        self.jobs = {}
        self.interrupted = []

    def submit(self, command, listener):
        job = object()
        self.jobs[job] = command, listener
        return job

    def interrupt(self, job):
        self.interrupted.append(self.jobs[job][0])

    def cancel(self, job):
        del self.jobs[job]

    def close(self, reason):
        self.alive = False
        while self.jobs:
            self.say(reason, last=True)

    @property
    def command(self):
        return next(iter(self.jobs.values()))[0]

    def say(self, *events, last=False):
        job = next(iter(self.jobs))
        _, listener = self.jobs.pop(job) if last else self.jobs[job]
        for event in events:
            listener(event)

    def load(self):
        assert isinstance(self.command, Load)
        self.say(ModelInfo("owner/model", 512, Sampling(), False, ()), Done(), last=True)
        if self.jobs and isinstance(self.command, Speculation):
            self.say(Done(), last=True)


@pytest.fixture
def launch_scripted(launch, monkeypatch):
    monkeypatch.setattr("app.worker.session.EngineProcess", ScriptedProcess)

    def launch_scripted():
        window = launch("owner/model")
        window.session.process.load()
        return window

    return launch_scripted


@pytest.fixture
def window(launch_scripted):
    return launch_scripted()
