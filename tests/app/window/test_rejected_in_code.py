from app.settings import SettingsStore
from app.worker.protocol import Done
from engine.records import Kind
from tests.app.window.script import scripted, send, wait

PIECES = [
    ("Try", Kind.PLAIN),
    (" it", Kind.REJECTED),
    (":\n```\nls", Kind.CORRECTION),
    (" -a", Kind.REJECTED),
    (" -l\n```", Kind.CORRECTION),
]


def test_code_leaves_refused_guesses_out_until_they_are_asked_for(qtbot, window, store):
    send(qtbot, window, "List files")
    window.session.process.say(scripted(0, *PIECES, finish_reason="stop"), Done(), last=True)
    answer = window.chat.transcript.views[-1].answer
    wait(qtbot, lambda: "ls -l" in answer.toPlainText())
    assert "Try it:" in answer.toPlainText()
    window.chat.toggle_rejected_in_code()
    wait(qtbot, lambda: "ls -a -l" in answer.toPlainText())
    assert SettingsStore(store.folder / "settings.json").current.rejected_in_code
