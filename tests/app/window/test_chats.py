"""Saved chats in the real window, on a scripted engine."""

import json
from contextlib import closing

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit

from app.history.store import ChatStore
from app.worker.protocol import Done, Failed
from engine.records import Kind
from tests.app.stage import answer_file_dialog
from tests.app.window.script import click, exchange, scripted, send, wait

FIRST = scripted(0, ("One", Kind.PLAIN))
SECOND = scripted(1, (" two", Kind.ACCEPTED), (" tree", Kind.REJECTED), (" three", Kind.CORRECTION))


def titles(window):
    return [entry.title for entry in window.chats.model.entries]


def open_chat(qtbot, window, title):
    view = window.chats.view
    spot = view.visualRect(view.model().index(titles(window).index(title))).center()
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=spot)


def on_disk(folder):
    with closing(ChatStore(folder)) as chats:
        return [chats.load(entry.id) for entry in chats.entries()]


@pytest.fixture
def two_chats(qtbot, window):
    exchange(qtbot, window, "About cats", "They purr in the Café.")
    click(qtbot, window.chats.new)
    exchange(qtbot, window, "About dogs", "They bark.")
    return window


def test_a_reply_is_on_disk_while_it_streams(qtbot, window, tmp_path):
    send(qtbot, window, "Count")
    assert on_disk(tmp_path)[0].turns[0].question == "Count"
    window.session.process.say(FIRST, SECOND)
    wait(qtbot, lambda: on_disk(tmp_path)[0].turns[0].rounds == [FIRST, SECOND])
    assert window.chat.conversation.busy


def test_a_relaunch_brings_back_the_chat_the_draft_and_the_panels(qtbot, launch_scripted):
    window = launch_scripted()
    send(qtbot, window, "Count")
    window.session.process.say(FIRST, SECOND)
    window.chat.composer.draft.setPlainText("@ByteArray(half), a\n[thought]")
    window.menus.actions["Inspector"].trigger()
    window.resize(window.width(), 640)
    window.close()

    window = launch_scripted()
    [view] = window.chat.transcript.views
    assert view.turn.rounds == [FIRST, SECOND]
    assert view.resume.isVisible()
    assert window.chat.composer.draft.toPlainText() == "@ByteArray(half), a\n[thought]"
    assert window.chat.inspector.isHidden() and window.sidebar.isVisible()
    assert window.height() == 640


def test_search_and_open(qtbot, two_chats):
    window = two_chats
    assert titles(window) == ["About dogs", "About cats"]
    qtbot.keyClicks(window.chats.search, "CAFE about")
    assert titles(window) == ["About cats"]
    window.pages.open("compare")
    qtbot.keyClick(window.chats.search, Qt.Key.Key_Return)
    assert window.chat.transcript.views[0].isVisible()
    assert window.chat.transcript.views[0].turn.question == "About cats"
    qtbot.keyClicks(window.chats.search, " %")
    assert window.chats.empty.isVisible()
    qtbot.keyClick(window.chats.search, Qt.Key.Key_Escape)
    assert len(titles(window)) == 2


def test_a_name_outlasts_further_replies(qtbot, two_chats, tmp_path):
    window = two_chats
    window.menus.actions["Rename"].trigger()
    editor = window.chats.view.findChild(QLineEdit)
    editor.setText("<b>Dogs</b>")
    qtbot.keyClick(editor, Qt.Key.Key_Return)
    wait(qtbot, lambda: titles(window)[0] == "<b>Dogs</b>")
    exchange(qtbot, window, "More")
    saved = [(chat.title, len(chat.turns)) for chat in on_disk(tmp_path)]
    assert saved == [("<b>Dogs</b>", 2), ("About cats", 1)]


def test_deleting_can_be_undone_until_the_window_closes(qtbot, two_chats, tmp_path):
    window = two_chats
    send(qtbot, window, "More")
    window.session.process.say(FIRST)
    window.menus.actions["Delete"].trigger()
    assert (titles(window), window.chat.conversation.turns) == (["About cats"], [])
    assert not window.session.busy
    click(qtbot, window.chats.undo)
    assert [turn.answer for turn in window.chat.conversation.turns] == ["They bark.", "One"]

    open_chat(qtbot, window, "About cats")
    qtbot.keyClick(window.chats.view, Qt.Key.Key_Backspace)
    window.close()
    assert [chat.title for chat in on_disk(tmp_path)] == ["About dogs"]
    assert b"purr" not in (tmp_path / "chats.sqlite").read_bytes()


def test_a_reply_goes_on_while_another_chat_is_open(qtbot, two_chats, tmp_path):
    window, engine = two_chats, two_chats.session.process
    send(qtbot, window, "Count")
    engine.say(FIRST)
    open_chat(qtbot, window, "About cats")
    send(qtbot, window, "And kittens?")
    assert "About dogs" in window.chat.bulletin.waiting.message.text()
    engine.say(SECOND, Done(), last=True)
    assert not window.chat.bulletin.waiting.isVisible()
    assert window.chat.conversation.turns[-1].rounds == []

    open_chat(qtbot, window, "About dogs")
    assert window.chat.conversation.turns[-1].answer == "One two three"
    engine.say(Failed("Out of memory."), last=True)
    assert window.chat.errors.message.text() == "In “About cats”: Out of memory."
    assert window.chat.composer.draft.toPlainText() == "And kittens?"
    assert [len(chat.turns) for chat in on_disk(tmp_path)] == [2, 1]


def test_export(two_chats, tmp_path):
    window = two_chats
    for kind, name in (("Markdown", "a.md"), ("JSON", "a.json"), ("JSON", "a.md/b.json")):
        window.menus.actions[f"Export as {kind}…"].trigger()
        answer_file_dialog(window, tmp_path / name)
    assert "\nThey bark.\n" in (tmp_path / "a.md").read_text()
    assert json.loads((tmp_path / "a.json").read_text())["turns"][0]["answer"] == "They bark."
    assert "b.json" in window.chat.errors.message.text()


def test_a_damaged_database_is_reported_until_dismissed(qtbot, launch_scripted, tmp_path):
    (tmp_path / "chats.sqlite").write_bytes(b"not a database" * 100)
    window = launch_scripted()
    exchange(qtbot, window, "Hello")
    assert "chats.damaged-1.sqlite" in window.chat.bulletin.storage.message.text()
    assert titles(window) == ["Hello"]
