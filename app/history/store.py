"""Reading and writing chats. A save writes only what has changed since the last."""

import sqlite3
import unicodedata
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import regex

from app.history import database
from app.history.codec import pack, unpack
from app.history.records import Chat, Entry, State, Turn
from engine.request import Attachment
from models.errors import HunchError

__all__ = ["ChatStore", "user_prompts"]

MAX_SEARCH_WORDS = 16
ACCENTS = regex.compile(r"[\u0300-\u036f]")


class Written(NamedTuple):
    turn: Turn
    rounds: int
    state: State


@dataclass
class Saved:
    """What the database holds of a chat that is in memory."""

    revision: str = ""
    turns: list[Written] = field(default_factory=list)


class ChatStore:
    """Its methods raise `sqlite3.Error` when the disk or the file fails them."""

    def __init__(self, folder: Path | None = None) -> None:
        self.path = database.path_in(folder)
        self._database, self.warning = database.connect(self.path)
        self._saved: WeakKeyDictionary[Chat, Saved] = WeakKeyDictionary()

    def entries(self, search: str = "") -> list[Entry]:
        """Newest first: the chats that hold every word, whatever its case or accents."""
        query = "SELECT chat, title, updated FROM chats WHERE NOT deleted ORDER BY updated DESC"
        entries = list(map(Entry._make, self._run(query)))
        for word in _fold(search).split()[:MAX_SEARCH_WORDS]:
            found = {c for (c,) in self._run("SELECT chat FROM turns WHERE instr(words, ?)", word)}
            entries = [each for each in entries if each.id in found or word in _fold(each.title)]
        return entries

    def load(self, key: str) -> Chat | None:
        columns = "system, name, left_out, updated, revision"
        row = self._run(
            f"SELECT {columns} FROM chats WHERE chat = ? AND NOT deleted", key
        ).fetchone()
        if row is None:
            return None
        system, name, left_out, updated, revision = row
        chat = Chat(self._read_turns(key), system, name, left_out, key, updated)
        self._saved[chat] = Saved(revision, list(map(_written, chat.turns)))
        return chat

    def save(self, chat: Chat) -> None:
        """A chat that another window has changed meanwhile is saved beside it, as a copy."""
        with self._database:
            self._run("BEGIN IMMEDIATE")
            saved = self._saved.get(chat, Saved())
            row = self._run("SELECT revision FROM chats WHERE chat = ?", chat.id).fetchone()
            if row != (saved.revision,):
                saved = Saved()
                chat.id = uuid.uuid4().hex if row else chat.id
            revision = uuid.uuid4().hex
            if chat.turns:
                self._write(chat, revision, saved.turns)
            else:
                self._run("DELETE FROM chats WHERE chat = ?", chat.id)
        self._saved[chat] = Saved(revision, list(map(_written, chat.turns)))

    def set_deleted(self, key: str, deleted: bool) -> None:
        with self._database:
            self._run("UPDATE chats SET deleted = ? WHERE chat = ?", deleted, key)

    def purge(self) -> None:
        """Erase the deleted chats for good."""
        with self._database:
            self._run("DELETE FROM chats WHERE deleted")

    def recover(self) -> str:
        """Move on from a file that has turned out to be damaged. Returns what to tell the user."""
        self._database.close()
        self._database, warning = database.set_aside(self.path)
        return warning

    def close(self) -> None:
        self._database.close()

    def _read_turns(self, key: str) -> list[Turn]:
        def rows(columns: str, table: str, order: str = "place, number") -> sqlite3.Cursor:
            return self._run(f"SELECT {columns} FROM {table} WHERE chat = ? ORDER BY {order}", key)

        turns = [
            Turn(question, [], "interrupted" if state == "streaming" else state, (), model)
            for question, state, model in rows("question, state, model", "turns", "place")
        ]
        try:
            for place, name, text in rows("place, name, text", "attachments"):
                turns[place].attachments += (Attachment(name, text),)
            for place, data in rows("place, data", "rounds"):
                turns[place].rounds += unpack(data)
        except (ValueError, IndexError) as error:
            raise HunchError(
                f"This chat is damaged; it was left as it is in {self.path}."
            ) from error
        return turns

    def _write(self, chat: Chat, revision: str, before: list[Written]) -> None:
        self._run(
            "INSERT INTO chats VALUES (?, ?, ?, ?, ?, ?, ?, 0) ON CONFLICT (chat) DO UPDATE SET "
            "title = excluded.title, name = excluded.name, system = excluded.system, "
            "left_out = excluded.left_out, updated = excluded.updated, "
            "revision = excluded.revision, deleted = 0",
            *(chat.id, chat.title, chat.name, chat.system, chat.left_out, chat.updated, revision),
        )
        same = [old.turn is turn for old, turn in zip(before, chat.turns, strict=False)]
        kept = [*same, False].index(False)
        self._run("DELETE FROM turns WHERE chat = ? AND place >= ?", chat.id, kept)
        for place, turn in enumerate(chat.turns):
            if place >= kept:
                self._write_turn(chat.id, place, turn, 0)
                for number, file in enumerate(turn.attachments):
                    row = (chat.id, place, number, file.name, file.text)
                    self._run("INSERT INTO attachments VALUES (?, ?, ?, ?, ?)", *row)
            elif before[place] != _written(turn):
                self._write_turn(chat.id, place, turn, before[place].rounds)

    def _write_turn(self, key: str, place: int, turn: Turn, first: int) -> None:
        words = "\n".join([turn.question, turn.answer, *(file.name for file in turn.attachments)])
        self._run(
            "INSERT INTO turns VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (chat, place) DO UPDATE SET "
            "words = excluded.words, state = excluded.state, model = excluded.model",
            *(key, place, _fold(words), turn.question, turn.state, turn.model),
        )
        if fresh := turn.rounds[first:]:
            self._run("INSERT INTO rounds VALUES (?, ?, ?, ?)", key, place, first, pack(fresh))

    def _run(self, query: str, *values: object) -> sqlite3.Cursor:
        # Half of a surrogate pair can be pasted, but SQLite takes only what UTF-8 can spell.
        sound = [v.encode(errors="replace").decode() if isinstance(v, str) else v for v in values]
        return self._database.execute(query, sound)


def user_prompts() -> list[str]:
    """What the user typed in the saved chats, newest first, once each. Any thread may ask."""
    query = (
        "SELECT question FROM turns JOIN chats USING (chat) WHERE NOT deleted "
        "ORDER BY updated DESC, place"
    )
    try:
        with database.read_only(database.path_in()) as chats:
            if chats.execute("PRAGMA user_version").fetchone() != (database.VERSION,):
                return []
            return list(dict.fromkeys(text for (text,) in chats.execute(query) if text.strip()))
    except sqlite3.Error:  # nothing is saved yet, or the window has said what is wrong
        return []


def _written(turn: Turn) -> Written:
    return Written(turn, len(turn.rounds), turn.state)


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return ACCENTS.sub("", unicodedata.normalize("NFKD", text)).casefold()
