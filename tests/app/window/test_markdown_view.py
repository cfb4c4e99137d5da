"""What Markdown looks like on screen, and what can be done with it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QColor, QDesktopServices, QFocusEvent, QFont, QHelpEvent, QTextTable
from PySide6.QtWidgets import QToolTip
from shiboken6 import delete

from app.chat.markdown.stream import STRIDE
from app.chat.markdown.view import MarkdownText
from app.widgets.theme import LIGHT
from engine.records import Kind
from tests.app.window.markdown_samples import TEXTS, blocks, load_lexer, look_of, point_at, runs
from tests.app.window.script import click, copied, span, wait


@pytest.fixture
def show(qtbot):
    def show(*pieces):
        """A piece is a text, or a text and its kind."""
        view = MarkdownText()
        qtbot.addWidget(view)
        view.resize(600, 20)
        view.show()
        view.add_spans(span(p, Kind.PLAIN) if isinstance(p, str) else span(*p) for p in pieces)
        wait(qtbot, lambda: view.caught_up)
        return view

    return show


@pytest.fixture
def opened(monkeypatch, qapp):
    """The addresses that were handed to the system, in place of opening them."""
    addresses = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: addresses.append(url.toString()))
    return addresses


def draw(view, batches):
    view.set_streaming(True)
    for batch in batches:
        view.add_spans(batch)
        view.draw_some()
    view.set_streaming(False)
    while not view.caught_up:
        view.draw_some()
    return view.toHtml(), len(view.code_buttons.all())


@st.composite
def replies(draw):
    """A text, and that text as spans of any kinds with refused guesses among them."""
    text, chance = draw(TEXTS), draw(st.randoms(use_true_random=True))
    lead = "x" * (STRIDE - chance.randint(2, 60)) + "\n\n"  # so that lines settle within the text
    spans, at = [span(lead, Kind.PLAIN)], 0
    while at < len(text):
        kind, length = chance.choice(list(Kind)), chance.randint(1, 6)
        if kind == Kind.REJECTED and spans[-1].kind == kind:
            continue
        if kind == Kind.REJECTED:
            spans.append(span(chance.choice(["¿", "¿\n", "```¿"]), kind))
        else:
            spans.append(span(text[at : at + length], kind))
            at += length
    return lead + text, spans


@given(replies(), st.integers(1, 5))
def test_any_chunking_of_any_text_renders_as_the_whole(reply, size):
    load_lexer("python")
    text, spans = reply
    views = streamed, whole, plain = [MarkdownText() for _ in range(3)]
    chunks = [spans[at : at + size] for at in range(0, len(spans), size)]
    assert draw(streamed, chunks) == draw(whole, [spans])
    assert copied(streamed) == text
    streamed.set_rejected_in_code(True)
    draw(streamed, [])
    assert streamed.toPlainText().count("¿") == sum(s.kind == Kind.REJECTED for s in spans)
    streamed.set_colours(False)
    assert draw(streamed, []) == draw(plain, [[span(text, Kind.PLAIN)]])
    for view in views:
        delete(view)


def test_headings_emphasis_and_lists(show):
    view = show("# Title\n\n**bold** *slant* ~~gone~~\n\n3. one\n   - two\n4. three")
    lines = [block.text() for block in blocks(view)]
    assert lines == ["Title", "bold slant gone", "3.\tone", "◦\ttwo", "4.\tthree"]
    assert look_of(view, "Title").font().pixelSize() > view.font().pixelSize()
    assert look_of(view, "bold").fontWeight() > QFont.Weight.Medium
    assert look_of(view, "slant").fontItalic() and look_of(view, "gone").fontStrikeOut()
    one, two, three = (block.blockFormat().leftMargin() for block in list(blocks(view))[2:])
    assert 0 < one == three < two


def test_a_table_has_cells_and_a_guess_stays_in_its_own(show):
    view = show("| a | b |\n|---|--:|\n| 1", ("0 | 9", Kind.REJECTED), " | 2 |\n\nAfter")
    [table] = view.document().rootFrame().childFrames()
    assert isinstance(table, QTextTable)
    cells = [table.cellAt(r, c).firstCursorPosition().block() for r in (0, 1) for c in (0, 1)]
    assert [cell.text() for cell in cells] == ["a", "b", "10 | 9", "2"]
    assert cells[3].blockFormat().alignment() == Qt.AlignmentFlag.AlignRight
    assert view.span_at(point_at(view, "9")).kind == Kind.REJECTED


def test_token_colours_lie_on_top_of_highlighted_code(qtbot, qapp, show):
    view = show(
        "```python\n",
        ("if", Kind.ACCEPTED),
        ("\n```", Kind.REJECTED),
        (" ready:\n\tgo()\n", Kind.CORRECTION),
        "```\n\n```\nls\n```",
    )
    keyword = look_of(view, "if")
    assert keyword.background().color() == QColor(LIGHT.accepted_wash)
    assert keyword.foreground().isOpaque()
    assert "↵" not in view.toPlainText()
    view.set_rejected_in_code(True)
    wait(qtbot, lambda: view.caught_up)
    assert look_of(view, "↵```").fontStrikeOut()
    for button, code in zip(view.code_buttons.all(), ["if ready:\n\tgo()", "ls"], strict=True):
        click(qtbot, button)
        assert qapp.clipboard().text() == code

    view.set_colours(False)
    wait(qtbot, lambda: view.caught_up)
    assert "↵" not in view.toPlainText()
    assert look_of(view, "if").foreground() == keyword.foreground()
    assert not any(look.background().isOpaque() or look.fontUnderline() for _, look in runs(view))


def test_a_long_refused_draft_is_cut_short(show):
    view = show("Count", *[(f" {n}", Kind.REJECTED) for n in range(20)], (" on", Kind.CORRECTION))
    assert view.toPlainText() == "Count 0 1 2 3 4… on"
    assert look_of(view, " 0 1 2 3 4…").fontStrikeOut()


def test_a_selection_is_copied_as_it_reads(show):
    view = show("Some **bold", (" move", Kind.REJECTED), "** 😀 text\n\nand more of it")
    cursor = view.document().find("me")
    end = view.document().find("more").selectionEnd()
    cursor.setPosition(cursor.selectionStart())
    cursor.setPosition(end, cursor.MoveMode.KeepAnchor)
    view.setTextCursor(cursor)
    data = view.createMimeDataFromSelection()
    assert (data.text(), data.formats()) == ("me bold 😀 text\n\nand more", ["text/plain"])


def test_half_a_fence_is_held_back_until_the_reply_ends(qtbot, show):
    view = show("Look:\n")
    view.set_streaming(True)
    view.add_spans([span("``", Kind.PLAIN)])
    wait(qtbot, lambda: view.caught_up)
    assert view.toPlainText() == "Look:"
    view.set_streaming(False)
    wait(qtbot, lambda: view.caught_up)
    assert view.toPlainText() == "Look:\n``"


NOT_THE_WEB = [
    '<img src="picture.png"> <b>bold</b> <script>go()</script>',
    '<a href="file:///notes.txt">notes</a>',
    "![picture](picture.png)",
    "![picture](data:image/png;base64,AAAA)",
    "[notes](file:///notes.txt)",
    "[run](javascript:go())",
    "[app](someapp://open?https://)",
    "[share](//example.com/notes)",
    "[odd](http\u017f://example.com) http\u017f://example.com",
    "<mailto:name@example.com> <name@example.com>",
]


def test_markup_and_links_off_the_web_stay_text(qtbot, show, opened):
    text = "\n".join(NOT_THE_WEB)
    view = show(text)
    assert view.toPlainText() == text
    assert not any(look.isImageFormat() or look.isAnchor() for _, look in runs(view))
    view.focusInEvent(QFocusEvent(QEvent.Type.FocusIn, Qt.FocusReason.TabFocusReason))
    plain_text = []
    view.span_clicked.connect(plain_text.append)
    for _ in text:
        qtbot.keyClick(view, Qt.Key.Key_Return)
        qtbot.keyClick(view, Qt.Key.Key_Right)
    assert len(plain_text) == len("".join(NOT_THE_WEB))
    assert opened == []


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[the page](https://example.com/a)", "the page"),
        ("![a chart](https://example.com/a)", "a chart"),
        ("(https://example.com/a).", "(https://example.com/a)."),
    ],
)
def test_a_web_link_names_its_address_and_opens_on_a_click(qtbot, qapp, show, opened, text, shown):
    view = show(text)
    assert view.toPlainText() == shown
    point = point_at(view, shown[2:])
    qapp.sendEvent(view.viewport(), QHelpEvent(QEvent.Type.ToolTip, point, view.mapToGlobal(point)))
    assert "https://example.com/a" in QToolTip.text()
    qtbot.mouseClick(view.viewport(), Qt.MouseButton.LeftButton, pos=point)
    wait(qtbot, lambda: opened)
    assert opened == ["https://example.com/a"]
