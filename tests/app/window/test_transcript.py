"""What scripted rounds look like on screen."""

from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, QPoint
from PySide6.QtGui import QColor, QHelpEvent, QTextCursor
from PySide6.QtWidgets import QToolTip

from app.chat.conversation import Turn
from app.chat.transcript import Transcript
from app.widgets.theme import DARK, LIGHT, apply_theme
from app.widgets.token_text import LONGEST_PARAGRAPH, SPANS_A_FRAME, TokenText
from engine.records import Kind
from tests.app.window.script import click, copied, scripted, span, wait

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
def test_every_span_looks_as_scripted(qapp, answer, theme):
    apply_theme(qapp, theme)
    qapp.processEvents()
    colours = {
        Kind.ACCEPTED: theme.accepted_wash,
        Kind.REJECTED: theme.rejected,
        Kind.CORRECTION: theme.correction,
        Kind.BONUS: theme.bonus,
        Kind.PLAIN: "black",  # the colour of no brush
    }
    assert looks(answer) == [(text, kind, QColor(colours[kind])) for text, kind in PIECES]


def test_rejected_guesses_can_be_hidden_and_brought_back(transcript, answer):
    transcript.set_show_rejected(False)
    assert answer.toPlainText() == ANSWER
    transcript.set_show_rejected(True)
    assert answer.toPlainText() == "".join(text for text, _ in PIECES)


def test_markup_in_a_question_stays_text(view):
    assert view.question.toPlainText() == "<h1>When?</h1>"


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
    text_view._draw_some()
    assert copied(text_view) == "".join(text for text, kind in pieces if kind != Kind.REJECTED)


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
    wait(qtbot, lambda: view.answer.caught_up and view.reasoning.caught_up)
    assert view.answer.toPlainText() == turn.answer == "Because."
    assert not view.reasoning.isVisible()
    click(qtbot, view.fold)
    assert view.reasoning.isVisible()
    assert view.reasoning.toPlainText() == "Hmm."


def test_a_flood_of_tokens_is_drawn_in_slices_and_followed(qtbot, transcript):
    line = [("    x", Kind.ACCEPTED)] * 8 + [(" y", Kind.REJECTED), (" z\n", Kind.CORRECTION)]
    turn = Turn("Go")
    transcript.show_turns([turn], busy=True)
    answer, lines = transcript.views[0].answer, [1]
    answer.textChanged.connect(lambda: lines.append(answer.document().blockCount()))
    turn.rounds += [scripted(index, *line) for index in range(1000)]
    transcript.catch_up()
    wait(qtbot, lambda: answer.caught_up)
    steps = [after - before for before, after in pairwise(lines)]
    assert max(steps) * len(line) <= SPANS_A_FRAME
    assert copied(answer) == turn.answer
    bar = transcript.verticalScrollBar()
    wait(qtbot, lambda: bar.value() == bar.maximum() > 10_000)

    bar.setValue(40)
    bottom = bar.maximum()
    turn.rounds.append(scripted(1000, *line))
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
