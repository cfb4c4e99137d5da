import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from app.history.export import export, file_name
from app.history.history import History
from app.history.records import Chat, Turn
from app.history.store import ChatStore, user_prompts
from engine.records import Kind
from engine.request import Attachment
from tests.app.window.script import scripted


def turn(question, answer="Yes."):
    pieces = (" no", Kind.REJECTED), (answer, Kind.CORRECTION)
    return Turn(question, [scripted(0, *pieces)], "stop", (Attachment("a.txt", question),), "a/b")


def contents(chat):
    turns = [(t.question, t.rounds, t.state, t.attachments, t.model) for t in chat.turns]
    return chat.title, chat.system, chat.left_out, turns


def saved(folder, *questions):
    with closing(ChatStore(folder)) as store:
        for question in questions:
            store.save(Chat([turn(question)]))
    return folder / "chats.sqlite"


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(["ask", "grow", "edit"]), st.text()), max_size=8))
def test_any_series_of_saves_reads_back_as_the_chat_stands(tmp_path_factory, steps):
    chat = Chat([turn("'; --")], system="Be brief.")
    with closing(ChatStore(tmp_path_factory.mktemp("chats"))) as store:
        for step, text in steps:
            if step == "grow":
                chat.turns[-1].rounds.append(scripted(1, (text, Kind.ACCEPTED)))
            else:
                kept = len(chat.turns) if step == "ask" else len(text) % len(chat.turns)
                chat.turns = [*chat.turns[:kept], turn(text)]
            store.save(chat)
            assert contents(store.load(chat.id)) == contents(chat)


KILLED = """
import os, pathlib, signal, sys
from PySide6.QtCore import QCoreApplication, QTimer
from app.history.history import History
from app.history.records import Chat, Turn
from tests.app.window.script import Kind, scripted

app = QCoreApplication()
history = History(pathlib.Path(sys.argv[1]))
history.save_soon(Chat([Turn("Go", [scripted(0, ("Half", Kind.PLAIN))])]))
QTimer.singleShot(1000, lambda: os.kill(os.getpid(), signal.SIGKILL))
app.exec()
"""


def test_a_kill_keeps_what_arrived_a_second_before(tmp_path):
    result = subprocess.run([sys.executable, "-c", KILLED, tmp_path], timeout=90)
    assert result.returncode == -signal.SIGKILL
    with closing(ChatStore(tmp_path)) as store:
        [kept] = store.load(store.entries()[0].id).turns
    assert (kept.answer, kept.state) == ("Half", "interrupted")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"garbage!" * 999,
        lambda data: data[: len(data) // 2],
        lambda data: data[:4096] + b"\xff" * 4096 + data[8192:],
    ],
    ids=["foreign", "cut", "page"],
)
def test_a_damaged_file_is_set_aside_and_never_overwritten(tmp_path, damage):
    for number in (1, 2):
        path = saved(tmp_path, f"Question {number}")
        path.write_bytes(damage(path.read_bytes()) + bytes(number))
        before = path.read_bytes()
        with closing(ChatStore(tmp_path)) as store:
            assert f"damaged-{number}" in store.warning
            store.save(Chat([turn("After")]))
            assert store.entries()[0].title == "After"
        assert (tmp_path / f"chats.damaged-{number}.sqlite").read_bytes() == before
    assert len({path.read_bytes() for path in tmp_path.glob("*damaged*.sqlite")}) == 2


def test_what_can_still_be_read_is_recovered(tmp_path):
    path = saved(tmp_path, "One", "Two")
    data = bytearray(path.read_bytes())
    data[36:40] = (7).to_bytes(4)  # the header's count of free pages
    path.write_bytes(data)
    with closing(ChatStore(tmp_path)) as store:
        assert "2 recovered" in store.warning
        assert store.load(store.entries("one")[0].id).turns[0].answer == "Yes."


def test_a_newer_file_is_left_alone(tmp_path):
    path = saved(tmp_path, "One")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    before = path.read_bytes()
    with closing(ChatStore(tmp_path)) as store:
        store.save(Chat([turn("Two")]))
        assert "newer Hunch" in store.warning
    assert path.read_bytes() == before


def test_two_windows_do_not_overwrite_each_other(tmp_path):
    saved(tmp_path, "One")
    with closing(ChatStore(tmp_path)) as left, closing(ChatStore(tmp_path)) as right:
        key = left.entries()[0].id
        for store, chat, question in ((left, left.load(key), "L"), (right, right.load(key), "R")):
            chat.turns.append(turn(question))
            store.save(chat)
        assert {left.load(entry.id).turns[-1].question for entry in left.entries()} == {"L", "R"}


def test_a_failed_save_is_reported_and_made_up_for(qtbot, tmp_path):
    history = History(tmp_path)
    with closing(sqlite3.connect(tmp_path / "chats.sqlite")) as other:
        other.execute("BEGIN IMMEDIATE")
        with qtbot.waitSignal(history.failed):
            history.save(Chat([turn("One")]))
    history.close()
    with closing(ChatStore(tmp_path)) as store:
        assert [entry.title for entry in store.entries()] == ["One"]


def test_training_gets_the_questions_of_chats_that_are_not_deleted(tmp_path, monkeypatch):
    monkeypatch.setenv("HUNCH_HOME", str(tmp_path))
    assert user_prompts() == []
    saved(tmp_path, "One", "One", "Secret")
    with closing(ChatStore()) as store:
        store.set_deleted(store.entries("secret")[0].id, True)
    assert user_prompts() == ["One"]


@pytest.mark.parametrize(
    "text", ["![x](http://a.test/x.png)", "<img src=x>", "[x](file:///x)", "```\nopen", "````"]
)
def test_exported_markdown_holds_no_live_markup(tmp_path, text):
    export(Chat([turn(text, text), turn("Next")], system=text), tmp_path / "a.md", "Markdown")
    html = MarkdownIt("commonmark").render((tmp_path / "a.md").read_text())
    assert "<img" not in html and "<a " not in html
    assert html.count("<h2>You</h2>") == 2


def test_a_title_makes_a_plain_file_name():
    assert file_name(Chat(name="../a/b: c?"), "JSON") == "a b c.json"
    assert file_name(Chat(name="/"), "Markdown") == "Chat.md"
