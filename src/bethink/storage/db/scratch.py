"""Numbers kept under keys in a passing file, for work that has more of them than memory holds."""

import json
import sqlite3
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from bethink.errors import StoreError


class Scratch:
    """It keeps only a 64-bit hash of each key, and so none of anyone's words."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self._run("PRAGMA journal_mode = OFF")
        self._run("CREATE TABLE kept (key INTEGER PRIMARY KEY, number INTEGER)")
        self._run("CREATE TABLE listed (key INTEGER, row TEXT)")
        self._run("CREATE INDEX listed_key ON listed (key)")

    def claim(self, key: Hashable, number: int) -> int | None:
        """Keep the number under a new key. Under a key that is taken, give what it has."""
        if self._run("INSERT OR IGNORE INTO kept VALUES (?, ?)", (hash(key), number)).rowcount:
            return None
        return int(self._run("SELECT number FROM kept WHERE key = ?", (hash(key),)).fetchone()[0])

    def count(self, key: Hashable) -> int:
        """How often it has been counted, this time included."""
        if (before := self.claim(key, 1)) is None:
            return 1
        self._run("UPDATE kept SET number = number + 1 WHERE key = ?", (hash(key),))
        return before + 1

    def has(self, key: Hashable) -> bool:
        """Return whether the key has been claimed or counted."""
        return bool(self._run("SELECT 1 FROM kept WHERE key = ?", (hash(key),)).fetchone())

    def append(self, key: Hashable, row: Sequence[object]) -> None:
        """Add a row of numbers and digests to the list under a key."""
        self._run("INSERT INTO listed VALUES (?, ?)", (hash(key), json.dumps(row)))

    def rows(self, key: Hashable) -> list[list[Any]]:
        """Return the rows that were appended under a key, in order."""
        found = self._run("SELECT row FROM listed WHERE key = ? ORDER BY rowid", (hash(key),))
        return [json.loads(row) for (row,) in found]


@contextmanager
def opened() -> Iterator[Scratch]:
    try:
        with closing(sqlite3.connect("")) as connection:  # SQLite removes it, even after a crash
            yield Scratch(connection)
    except sqlite3.Error as error:
        raise StoreError(
            f"A temporary file failed ({error}). Free some space, or set TMPDIR to another folder."
        ) from error
