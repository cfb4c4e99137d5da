"""The SQLite file: its tables, its version, and what happens when it is damaged."""

import itertools
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from models.home import hunch_home

__all__ = ["VERSION", "connect", "is_damage", "path_in", "read_only", "set_aside"]

VERSION = 1
CHECKED_BYTES = 16_000_000  # a larger file would delay the window; its damage shows when read
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS chats (
    chat TEXT PRIMARY KEY, title TEXT NOT NULL, name TEXT NOT NULL, system TEXT NOT NULL,
    left_out INTEGER NOT NULL, updated REAL NOT NULL, revision TEXT NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS turns (
    chat TEXT NOT NULL REFERENCES chats ON DELETE CASCADE, place INTEGER NOT NULL,
    words TEXT NOT NULL, question TEXT NOT NULL, state TEXT NOT NULL, model TEXT NOT NULL,
    PRIMARY KEY (chat, place)
);
CREATE TABLE IF NOT EXISTS attachments (
    chat TEXT NOT NULL, place INTEGER NOT NULL, number INTEGER NOT NULL,
    name TEXT NOT NULL, text TEXT NOT NULL,
    PRIMARY KEY (chat, place, number), FOREIGN KEY (chat, place) REFERENCES turns ON DELETE CASCADE
);
CREATE TABLE IF NOT EXISTS rounds (
    chat TEXT NOT NULL, place INTEGER NOT NULL, number INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (chat, place, number), FOREIGN KEY (chat, place) REFERENCES turns ON DELETE CASCADE
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
TABLES = ("chats", "turns", "attachments", "rounds")


class DamagedError(sqlite3.DatabaseError):
    """Damage that SQLite itself does not raise."""


def path_in(folder: Path | None = None) -> Path:
    return (folder or hunch_home()) / "chats.sqlite"


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # without the extended code's upper bits
    return isinstance(error, DamagedError) or code in (
        sqlite3.SQLITE_CORRUPT,
        sqlite3.SQLITE_NOTADB,
    )


def connect(path: Path) -> tuple[sqlite3.Connection, str | None]:
    """A working database, and what the user should know if it is not simply the one at `path`."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and _inspect(path) > VERSION:
            return _unsaved(f"{path} is from a newer Hunch and was left alone; update Hunch.")
        return _open(path), None
    except (OSError, sqlite3.Error) as error:
        return set_aside(path) if is_damage(error) else _unsaved(f"Cannot open {path} ({error}).")


def read_only(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True))


def set_aside(path: Path) -> tuple[sqlite3.Connection, str]:
    """Rename a damaged file, and start a new one with the chats that can still be read."""
    names = (path.with_name(f"{path.stem}.damaged-{n}{path.suffix}") for n in itertools.count(1))
    kept = next(name for name in names if not name.exists())
    try:
        path.rename(kept)
        for suffix in ("-wal", "-shm"):
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
        database = _open(path)
    except (OSError, sqlite3.Error) as error:
        return _unsaved(f"{path} is damaged and cannot be replaced ({error}).")
    count = _salvage(kept, database)
    return (
        database,
        f"The saved chats were damaged. The file was kept as {kept}; {count:,} recovered.",
    )


def _inspect(path: Path) -> int:
    """The file's version, read without writing to it."""
    with read_only(path) as database:
        version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            return version
        rows = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        tables = {name for (name,) in rows}
        if not (tables >= set(TABLES) if version == VERSION else not tables):
            raise DamagedError("not a database of chats")
        small = path.stat().st_size <= CHECKED_BYTES
        if small and database.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
            raise DamagedError("its pages are damaged")
        return version


def _open(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=0.5)
    # With a write-ahead log a commit survives a kill without waiting for the disk.
    for pragma in ("journal_mode=WAL", "synchronous=NORMAL", "foreign_keys=ON", "secure_delete=ON"):
        database.execute(f"PRAGMA {pragma}")
    if database.execute("PRAGMA user_version").fetchone() != (VERSION,):
        database.executescript(SCHEMA)
    return database


def _unsaved(reason: str) -> tuple[sqlite3.Connection, str]:
    return _open(":memory:"), f"{reason} Chats last only until you quit."


def _salvage(source: Path, database: sqlite3.Connection) -> int:
    count = 0
    with suppress(sqlite3.Error), read_only(source) as old:
        for (chat,) in old.execute("SELECT chat FROM chats WHERE NOT deleted"):
            with suppress(sqlite3.Error), database:
                for table in TABLES:
                    for row in old.execute(f"SELECT * FROM {table} WHERE chat = ?", (chat,)):
                        marks = ", ".join("?" * len(row))
                        database.execute(f"INSERT INTO {table} VALUES ({marks})", row)
                count += 1
    return count
