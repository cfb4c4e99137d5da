"""What scripted rounds look like on screen."""

import weakref
from dataclasses import replace
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QColor, QHelpEvent, QKeySequence, QShortcut, QTextCursor
from PySide6.QtWidgets import QLabel, QToolTip
from shiboken6 import delete

from app.chat.markdown.renderer import SPANS_A_SLICE
from app.chat.transcript import TURNS_AT_FIRST, Transcript
from app.history.records import Turn
from app.widgets.theme import DARK, LIGHT, apply_theme
from app.widgets.token_text import LONGEST_PARAGRAPH, TokenText
from engine.records import Kind
from engine.request import Attachment
from tests.app.window.markdown_samples import point_at
from tests.app.window.script import PATIENCE, click, copied, scripted, span, wait

ROUNDS = [
    [("The", Kind.PLAIN)],
    [(" 👩‍🔬 café", Kind.ACCEPTED), (" shut", Kind.REJECTED), (" opens", Kind.CORRECTION)],
    [(" at <b>", Kind.ACCEPTED), (" nine", Kind.BONUS)],
]
PIECES = [piece for pieces in ROUNDS for piece in pieces]
ANSWER = "The 👩‍🔬 café opens at <b> nine"


@pytest.fixture
def transcript(qtbot):
    widget = Transcript()
    qtbot.addWidget(widget)
    widget.resize(800, 500)
    widget.show()
    return widget


@pytest.fixture
def view(transcript):
    rounds = [scripted(index, *pieces) for index, pieces in enumerate(ROUNDS)]
    transcript.show_turns([Turn("<h1>When?</h1>", rounds, "stop")], busy=False)
    return transcript.views[0]


@pytest.fixture
def answer(qtbot, view):
    wait(qtbot, lambda: view.answer.caught_up)
    return view.answer


def looks(text_view):
    """Each run of text with its cue and colour, read back from the document."""
    runs = []
    for run in text_view.document().firstBlock().textFormats():
        cursor = QTextCursor(text_view.document())
        cursor.setPosition(run.start)
        cursor.setPosition(run.start + run.length, QTextCursor.MoveMode.KeepAnchor)
        look = run.format
        cues = {
            Kind.ACCEPTED: look.background().isOpaque(),
            Kind.REJECTED: look.fontStrikeOut(),
            Kind.CORRECTION: look.fontUnderline(),
            Kind.BONUS: look.fontItalic(),
        }
        [kind] = [kind for kind, shown in cues.items() if shown] or [Kind.PLAIN]
        brush = look.background() if kind == Kind.ACCEPTED else look.foreground()
        runs.append((cursor.selectedText(), kind, brush.color()))
    return runs


@pytest.mark.parametrize("theme", [LIGHT, DARK], ids=["light", "dark"])
def test_every_span_looks_as_scripted(qtbot, qapp, answer, theme):
    apply_theme(qapp, theme)
    qapp.processEvents()
    wait(qtbot, lambda: answer.caught_up)
    colours = {
        Kind.ACCEPTED: theme.accepted_wash,
        Kind.REJECTED: theme.rejected,
        Kind.CORRECTION: theme.correction,
        Kind.BONUS: theme.bonus,
        Kind.PLAIN: "black",  # the colour of no brush
    }
    assert looks(answer) == [(text, kind, QColor(colours[kind])) for text, kind in PIECES]


@pytest.mark.parametrize("switch", [Transcript.set_show_rejected, Transcript.set_colours])
def test_rejected_guesses_can_be_hidden_and_brought_back(qtbot, transcript, answer, switch):
    for on, expected in ((False, ANSWER), (True, "".join(text for text, _ in PIECES))):
        switch(transcript, on)
        wait(qtbot, lambda: answer.caught_up)
        assert answer.toPlainText() == expected


def test_markup_in_a_question_stays_text(view):
    assert view.question.text.toPlainText() == "<h1>When?</h1>"


def test_copying_gives_only_the_answer(qtbot, qapp, view, answer):
    click(qtbot, view.copy)
    assert qapp.clipboard().text() == ANSWER
    answer.setTextCursor(answer.document().find("fé shut op"))
    assert answer.createMimeDataFromSelection().text() == "fé op"


TEXTS = st.text("a é中😀\n\t<&\u00a0", min_size=1, max_size=4)


@settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.lists(st.tuples(TEXTS, st.sampled_from(Kind)), max_size=12))
def test_select_all_copies_what_was_kept(pieces):
    text_view = TokenText()
    text_view.add_spans(span(text, kind) for text, kind in pieces)
    text_view.draw_some()
    assert copied(text_view) == "".join(text for text, kind in pieces if kind != Kind.REJECTED)
    delete(text_view)


def test_hovering_names_drafter_round_and_both_probabilities(qapp, answer):
    cursor = answer.document().find("sh")
    cursor.clearSelection()
    point = answer.cursorRect(cursor).center()
    hover = QHelpEvent(QEvent.Type.ToolTip, point, answer.mapToGlobal(point))
    qapp.sendEvent(answer.viewport(), hover)
    for fact in ("Rejected", ">ngram<", ">1<", "75.0%", "50.0%"):
        assert fact in QToolTip.text()
    assert answer.span_at(QPoint(answer.width() - 2, point.y())) is None


def test_reasoning_is_folded_apart(qtbot, transcript):
    turn = Turn("Why?", [scripted(0, ("Hmm.", Kind.PLAIN), reasoning=True)])
    transcript.show_turns([turn], busy=True)
    turn.rounds.append(scripted(1, ("Because.", Kind.PLAIN)))
    transcript.catch_up()
    view = transcript.views[0]
    wait(qtbot, lambda: view.answer.caught_up)
    assert view.answer.toPlainText() == turn.answer == "Because."
    assert not view.reasoning.isVisible()
    click(qtbot, view.fold)
    wait(qtbot, lambda: view.reasoning.caught_up)
    assert view.reasoning.isVisible()
    assert view.reasoning.toPlainText() == "Hmm."


def test_a_flood_of_tokens_is_drawn_in_slices_and_followed(qtbot, transcript):
    line = [("    x", Kind.ACCEPTED)] * 8 + [(" y", Kind.REJECTED), (" z\n", Kind.CORRECTION)]
    turn = Turn("Go")
    transcript.show_turns([turn], busy=True)
    answer, lines = transcript.views[0].answer, [1]
    answer.textChanged.connect(lambda: lines.append(answer.document().blockCount()))
    turn.rounds += [scripted(index, *line) for index in range(400)]
    transcript.catch_up()
    wait(qtbot, lambda: answer.caught_up)
    steps = [after - before for before, after in pairwise(lines)]
    assert max(steps) * len(line) <= SPANS_A_SLICE
    assert copied(answer) == turn.answer
    bar = transcript.verticalScrollBar()
    wait(qtbot, lambda: bar.value() == bar.maximum() > 4000)

    bar.setValue(40)
    bottom = bar.maximum()
    turn.rounds.append(scripted(400, *line))
    transcript.catch_up()
    wait(qtbot, lambda: bar.maximum() > bottom)
    assert bar.value() == 40


def test_an_endless_paragraph_is_broken_on_screen_only(qtbot):
    text_view = TokenText()
    qtbot.addWidget(text_view)
    text_view.add_spans([span(" word", Kind.ACCEPTED)] * 3000)
    wait(qtbot, lambda: text_view.caught_up)
    assert max(map(len, text_view.toPlainText().splitlines())) <= LONGEST_PARAGRAPH + len(" word")
    assert copied(text_view) == " word" * 3000


def test_a_click_names_the_round_even_in_a_continued_reply(qtbot, transcript):
    held_back = replace(scripted(2), spans=(span(" late", Kind.BONUS, index=1),))
    rounds = [scripted(0, ("Early", Kind.PLAIN)), scripted(0, (" again", Kind.PLAIN))]
    turn = Turn("Go", [*rounds, scripted(1), held_back], "stop")
    transcript.show_turns([turn], busy=False)
    answer = transcript.views[0].answer
    wait(qtbot, lambda: answer.caught_up)
    for word, place in (("again", 1), ("late", 2)):
        with qtbot.waitSignal(transcript.round_clicked, timeout=PATIENCE) as clicked:
            point = point_at(answer, word)
            qtbot.mouseClick(answer.viewport(), Qt.MouseButton.LeftButton, pos=point)
        assert clicked.args == [turn, place]


def test_a_question_is_edited_in_place(qtbot, qapp, transcript, view):
    edits, escapes = [], []
    transcript.edit_requested.connect(lambda *edit: edits.append(edit))
    QShortcut(QKeySequence("Esc"), transcript).activated.connect(lambda: escapes.append(1))
    wait(qtbot, transcript.isActiveWindow)
    for ending in (Qt.Key.Key_Escape, Qt.Key.Key_Return):
        click(qtbot, view.edit)
        qtbot.keyClicks(qapp.focusWidget(), " Where?")
        qtbot.keyClick(qapp.focusWidget(), ending)
        assert view.question.text.isVisible() and not view.question.editor.isVisible()
    assert (edits, escapes) == ([(view.turn, "<h1>When?</h1> Where?")], [])


def test_an_edit_waits_while_a_reply_is_written(qtbot, transcript, view):
    click(qtbot, view.edit)
    transcript.show_turns([view.turn, Turn("Next")], busy=True)
    with qtbot.assertNotEmitted(transcript.edit_requested):
        qtbot.keyClick(view.question.editor.draft, Qt.Key.Key_Return)
    assert view.question.editor.isVisible()


def test_every_action_is_reached_by_tab_in_reading_order(qtbot, qapp, transcript):
    turn = Turn("Go", [scripted(0, ("Run\n```\nls\n```", Kind.PLAIN))], "length")
    transcript.show_turns([turn], busy=False)
    wait(qtbot, lambda: transcript.views[0].answer.caught_up and transcript.isActiveWindow())
    transcript.setFocus()

    def press(key):
        qtbot.keyClick(qapp.focusWidget(), key)

    def tab_to(*names):
        for name in names:
            press(Qt.Key.Key_Tab)
            assert (qapp.focusWidget().accessibleName() or qapp.focusWidget().text()) == name

    tab_to("Edit message", "Your message", "Reply")
    with qtbot.waitSignal(transcript.round_clicked):
        press(Qt.Key.Key_Return)
    for name, text in (("Copy code", "ls"), ("Copy reply", turn.answer)):
        tab_to(name)
        press(Qt.Key.Key_Space)
        assert qapp.clipboard().text() == text
    for name in ("Regenerate", "Continue"):
        tab_to(name)
        with qtbot.waitSignal(getattr(transcript, f"{name.lower()}_requested")) as asked:
            press(Qt.Key.Key_Space)
        assert asked.args == [turn]


def test_a_long_question_is_folded_and_its_files_are_named(qtbot, transcript):
    turn = Turn("line\n" * 500, attachments=(Attachment("<i>notes.txt", "unseen"),))
    transcript.show_turns([turn], busy=True)
    question = transcript.views[0].question
    wait(qtbot, question.isVisible)
    assert [each.text() for each in question.findChildren(QLabel)] == ["<i>notes.txt"]
    assert question.text.document().blockCount() < 50
    click(qtbot, question.unfold)
    assert question.text.toPlainText() == turn.question


def test_a_long_chat_opens_at_its_end_and_grows_upwards_under_a_still_page(qtbot, transcript):
    rounds = [scripted(0, ("A line\n\n" * 20, Kind.PLAIN))]
    turns = [Turn(f"Question {number}", rounds, "stop") for number in range(9)]
    transcript.show_turns(turns, busy=False)
    assert [view.turn for view in transcript.views] == turns[-TURNS_AT_FIRST:]
    bar = transcript.verticalScrollBar()

    def drawn():
        views = transcript.views
        return all(view.answer.caught_up and view.answer.height() > 400 for view in views)

    wait(qtbot, lambda: drawn() and bar.value() == bar.maximum() > 1000)
    top = transcript.views[0]
    bar.setValue(top.y() + 10)
    wait(qtbot, lambda: transcript.views[0] is not top and drawn())
    wait(qtbot, lambda: top.y() > 1000 and bar.value() == top.y() + 10)

    wait(qtbot, lambda: bar.setValue(0) or len(transcript.views) == len(turns))
    assert [view.turn for view in transcript.views] == turns
    assert [view.regenerate.isHidden() for view in transcript.views] == [True] * 8 + [False]


def test_the_views_of_a_closed_chat_are_freed(qtbot, transcript):
    turn = Turn("Go", [scripted(0, ("```\nls\n```", Kind.PLAIN))], "stop")
    transcript.show_turns([turn], busy=False)
    wait(qtbot, lambda: transcript.views[0].answer.caught_up)
    remains = [weakref.ref(each) for each in (transcript.views[0], transcript.views[0].answer)]
    transcript.show_turns([], busy=False)
    wait(qtbot, lambda: not any(each() for each in remains))
