"""How each kind of token looks, and what is said about it."""

from html import escape

from PySide6.QtGui import QColor, QFont, QTextCharFormat

from app.widgets.theme import Theme
from engine.records import Kind, Span

MEANINGS = {
    Kind.ACCEPTED: "A guess that the model agreed with",
    Kind.REJECTED: "A guess that the model refused; not part of the answer",
    Kind.CORRECTION: "The model’s own token in place of a refused guess",
    Kind.BONUS: "The model’s own token after a draft that was kept whole",
    Kind.PLAIN: "The model’s own token in a round without guesses",
}


def token_formats(theme: Theme) -> dict[Kind, QTextCharFormat]:
    """Each kind has a cue besides its colour: a fill, a strike, a line, a slant, or none."""
    formats = {kind: QTextCharFormat() for kind in Kind}
    formats[Kind.ACCEPTED].setBackground(QColor(theme.accepted_wash))
    formats[Kind.REJECTED].setForeground(QColor(theme.rejected))
    formats[Kind.REJECTED].setFontStrikeOut(True)
    formats[Kind.CORRECTION].setForeground(QColor(theme.correction))
    formats[Kind.CORRECTION].setFontUnderline(True)
    formats[Kind.BONUS].setForeground(QColor(theme.bonus))
    formats[Kind.BONUS].setFontItalic(True)
    formats[Kind.BONUS].setFontWeight(QFont.Weight.Medium)
    return formats


def tooltip(span: Span) -> str:
    facts = {"Round": str(span.round), "Model’s probability": f"{span.target_probability:.1%}"}
    if span.draft_probability is not None:
        facts["Drafter’s probability"] = f"{span.draft_probability:.1%}"
    if span.kind in (Kind.ACCEPTED, Kind.REJECTED):
        facts = {"Drafter": span.source, **facts}
    rows = "".join(
        f"<tr><td>{name}&nbsp;&nbsp;</td><td align=right>{escape(value)}</td></tr>"
        for name, value in facts.items()
    )
    return f"<b>{span.kind.title()}</b><table style='white-space:pre'>{rows}</table>"
