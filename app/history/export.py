"""A chat as a file for people (Markdown) or for programs (JSON, with every round)."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from markdown_it import MarkdownIt

from app.history.codec import fields_of
from app.history.records import Chat, Turn
from models.home import save_as

__all__ = ["FORMATS", "export", "file_name"]

FORMATS = {"Markdown": ".md", "JSON": ".json"}
JSON_VERSION = 1
ENDINGS = {
    "length": "Reached the limit",
    "cancelled": "Stopped",
    "interrupted": "Interrupted",
    "streaming": "Still being written",
}


def export(chat: Chat, path: Path, kind: str) -> None:
    text = _json(chat) if kind == "JSON" else "\n\n".join(_markdown(chat))
    save_as(path, f"{text}\n".encode(errors="replace"))


def file_name(chat: Chat, kind: str) -> str:
    return (" ".join(re.findall(r"[\w-]+", chat.title))[:48].strip() or "Chat") + FORMATS[kind]


def _json(chat: Chat) -> str:
    document = {
        "version": JSON_VERSION,
        "title": chat.title,
        "updated": datetime.fromtimestamp(chat.updated, UTC).isoformat(timespec="seconds"),
        "system": chat.system,
        "left_out": chat.left_out,
        "turns": [
            {"answer": turn.answer, "reasoning": turn.reasoning, **fields_of(turn)}
            for turn in chat.turns
        ],
    }
    return json.dumps(document, default=fields_of, ensure_ascii=False)


def _markdown(chat: Chat) -> Iterator[str]:
    yield f"# {_escaped(chat.title)}"
    if chat.system:
        yield from ("## System prompt", _fenced(chat.system))
    for turn in chat.turns:
        yield from _turn(turn)


def _turn(turn: Turn) -> Iterator[str]:
    """What the user wrote is fenced, so that it stays text. The answer is Markdown already."""
    yield "## You"
    for file in turn.attachments:
        yield from (f"Attached: {_escaped(file.name)}", _fenced(file.text))
    if turn.question:
        yield _fenced(turn.question)
    yield f"## {_escaped(Path(turn.model).name) or 'Assistant'}"
    if turn.reasoning.strip():
        yield from ("Reasoning:", _fenced(turn.reasoning))
    yield _inert(turn.answer)
    if turn.state in ENDINGS:
        yield f"*{ENDINGS[turn.state]}*"


def _escaped(line: str) -> str:
    return re.sub(r"([\\`*_\[\]<>#&!~|$])", r"\\\1", " ".join(line.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text.strip(chr(10))}\n{fence}"


def _inert(answer: str) -> str:
    """An answer that would load an image, run markup or swallow what follows is fenced instead."""
    parser = MarkdownIt("commonmark")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    blocks = parser.parse(f"{answer}\n\n---")
    pieces = [piece for block in blocks for piece in (block, *(block.children or ()))]
    links = [str(piece.attrs["href"]) for piece in pieces if piece.type == "link_open"]
    active = any(piece.type in ("html_block", "html_inline", "image") for piece in pieces)
    web_only = all(link.lower().startswith(("http://", "https://")) for link in links)
    return answer if web_only and not active and blocks[-1].type == "hr" else _fenced(answer)
