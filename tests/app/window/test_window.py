"""The real window against the real engine process."""

import os
import signal
import subprocess
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QInputDialog

from app.window.launch import open_window
from engine.records import Kind
from engine.request import Sampling, Speculation
from engine.summary import summarise
from tests.app.window.script import PATIENCE, click, copied, finish, pick, send, wait

REPEAT = "Repeat exactly: the quick brown fox jumps over the lazy dog by the old mill."


@pytest.fixture
def launch(store):
    windows = []

    def launch(model, max_tokens=12):
        store.override(model=str(model), sampling=Sampling(temperature=0), max_tokens=max_tokens)
        windows.append(open_window(store))
        return windows[-1]

    yield launch
    for window in windows:
        window.close()
        window.deleteLater()


def ask(qtbot, window, text):
    send(qtbot, window, text)
    finish(qtbot, window)
    assert window.chat.errors.message.text() == ""
    return window.chat.conversation.turns[-1]


def type_repo(menu, window, text):
    pick(menu, "Hugging Face")
    dialog = next(each for each in window.findChildren(QInputDialog) if each.isVisible())
    dialog.setTextValue(text)
    dialog.accept()


def test_a_real_model_gives_one_answer_with_speculation_on_and_off(qtbot, launch, smol):
    window = launch(smol, max_tokens=10)
    chat = window.chat
    pick(window.drafter_picker.choices, "ngram")
    fast = ask(qtbot, window, REPEAT)  # sent while the model still loads
    answer = chat.transcript.views[0].answer
    wait(qtbot, lambda: answer.caught_up)
    assert copied(answer) == fast.answer
    assert "quick brown fox" in fast.answer
    assert summarise(fast.rounds).accepted > 0
    assert (
        chat.inspector.speed.rate.value.text() == f"{summarise(fast.rounds).tokens_per_second:.1f}"
    )

    click(qtbot, window.speculate)
    click(qtbot, chat.transcript.views[0].regenerate)
    finish(qtbot, window)
    [plain] = chat.conversation.turns
    assert plain.answer == fast.answer
    assert {span.kind for round_ in plain.rounds for span in round_.spans} == {Kind.PLAIN}


def test_stop_edit_and_refusals_lose_nothing(qtbot, launch, tiny_llama, tmp_path):
    window = launch(tiny_llama)
    chat, draft = window.chat, window.chat.composer.draft
    first = ask(qtbot, window, "one")
    second = ask(qtbot, window, "two")
    assert second.rounds[0].cached_tokens > 0

    send(qtbot, window, "  ")
    assert "empty" in chat.errors.message.text()
    send(qtbot, window, "long " * 2000)
    finish(qtbot, window)
    assert "512" in chat.errors.message.text()
    assert draft.toPlainText() == "long " * 2000

    send(qtbot, window, "stopped before it began")
    click(qtbot, chat.composer.action)
    assert draft.toPlainText() == "stopped before it began"

    click(qtbot, chat.transcript.views[0].edit)
    assert draft.toPlainText() == "one"
    send(qtbot, window, "long " * 2000)
    finish(qtbot, window)
    assert chat.conversation.turns == [first, second]
    assert chat.composer.edit_bar.isVisible()
    edited = ask(qtbot, window, "three")
    assert [view.turn for view in chat.transcript.views] == [edited]
    assert draft.toPlainText() == "stopped before it began"

    window.drafter_picker.fill()
    type_repo(window.drafter_picker.choices.actions()[-1].menu(), window, str(tmp_path / "none"))
    wait(qtbot, chat.errors.isVisible)
    assert window.session.store.current.speculation == Speculation()

    pick(window.drafter_picker.choices, "draft")
    wait(qtbot, lambda: "name a drafter model" in chat.errors.message.text())
    type_repo(window.drafter_picker.choices.actions()[-1].menu(), window, str(tiny_llama))
    assert summarise(ask(qtbot, window, "again").rounds).drafter == "draft"

    window.session.store.override(max_tokens=None)
    with qtbot.waitSignal(chat.conversation.grew, timeout=PATIENCE):
        chat.conversation.grew.connect(chat.composer.action.click, Qt.SingleShotConnection)
        send(qtbot, window, "four")
    stopped = chat.conversation.turns[-1]
    assert (stopped.state, len(stopped.rounds)) == ("cancelled", 1)
    window.session.store.override(max_tokens=3)
    assert ask(qtbot, window, "five").rounds[0].index == 0
    assert len(stopped.rounds) == 1


def test_a_killed_engine_loses_no_text_and_one_click_goes_on(qtbot, launch, smol):
    window = launch(smol, max_tokens=None)
    chat = window.chat
    send(qtbot, window, "Write a long story about a lighthouse.")
    [turn] = chat.conversation.turns
    wait(qtbot, lambda: len(turn.rounds) >= 3)
    os.kill(window.session.process.pid, signal.SIGKILL)
    finish(qtbot, window)
    before = turn.answer
    assert turn.state == "interrupted"
    assert "stopped unexpectedly" in chat.errors.message.text()

    window.session.store.override(max_tokens=3)
    click(qtbot, chat.transcript.views[0].resume)
    finish(qtbot, window)
    assert turn.state == "length"
    assert turn.answer.startswith(before)
    assert len(turn.answer) > len(before) > 0
    assert not chat.errors.isVisible()


def test_a_model_that_cannot_load_says_why_and_keeps_the_message(
    qtbot, launch, tiny_llama, tmp_path
):
    window = launch(tmp_path / "missing")
    send(qtbot, window, "Keep me")
    finish(qtbot, window)
    assert "missing" in window.chat.welcome.detail.text()
    assert window.chat.welcome.retry.isVisible()
    assert window.chat.composer.draft.toPlainText() == "Keep me"
    assert not (tmp_path / "settings.json").exists()

    type_repo(window.model_picker.choices, window, str(tiny_llama))
    assert ask(qtbot, window, "Keep me").rounds
    assert str(tiny_llama) in (tmp_path / "settings.json").read_text()


WITHOUT_MLX = """
import sys
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication
from app.window.launch import run_window
from app.window.main_window import MainWindow

def begin():
    [window] = [each for each in app.topLevelWidgets() if isinstance(each, MainWindow)]
    conversation = window.chat.conversation
    conversation.ask("Hello")
    conversation.changed.connect(lambda: (print(len(conversation.turns)), window.close()))

app = QApplication([])
QTimer.singleShot(0, begin)
status = run_window(model=sys.argv[1], max_tokens=2)
print(status, [name for name in sys.modules if name.startswith(("mlx", "transformers"))])
"""


def test_the_window_gets_a_reply_without_importing_mlx(tiny_llama):
    command = [sys.executable, "-c", WITHOUT_MLX, str(tiny_llama)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE / 1000)
    assert result.stdout.splitlines() == ["1", "0 []"], result.stderr
