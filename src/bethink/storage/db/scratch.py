"""A temporary key-value store on disk, for work that tracks more keys than fit in memory."""

import json
import sqlite3
from collections.abc import Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from bethink.errors import StoreError


class Scratch:
    """Numbers and lists of rows, by key.

    Only a 64-bit hash of each key is stored, so nobody's words are written to the file.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._execute("PRAGMA journal_mode = OFF")
        self._execute("CREATE TABLE numbers (key INTEGER PRIMARY KEY, number INTEGER)")
        self._execute("CREATE TABLE lists (key INTEGER, row TEXT)")
        self._execute("CREATE INDEX lists_key ON lists (key)")

    def put_if_absent(self, key: Hashable, number: int) -> int | None:
        """Store a number under a new key and return None, or return an existing key's number."""
        hashed = hash(key)
        if self._execute("INSERT OR IGNORE INTO numbers VALUES (?, ?)", (hashed, number)).rowcount:
            return None
        (stored,) = self._execute("SELECT number FROM numbers WHERE key = ?", (hashed,)).fetchone()
        return int(stored)

    def increment(self, key: Hashable) -> int:
        """Add one to a key's number, and return the result. A new key starts at 1."""
        if (before := self.put_if_absent(key, 1)) is None:
            return 1
        self._execute("UPDATE numbers SET number = number + 1 WHERE key = ?", (hash(key),))
        return before + 1

    def has(self, key: Hashable) -> bool:
        """Return whether a number is stored under a key."""
        return bool(self._execute("SELECT 1 FROM numbers WHERE key = ?", (hash(key),)).fetchone())

    def append(self, key: Hashable, row: Sequence[object]) -> None:
        """Add a row of numbers and digests to the list under a key."""
        self._execute("INSERT INTO lists VALUES (?, ?)", (hash(key), json.dumps(row)))

    def rows(self, key: Hashable) -> list[list[Any]]:
        """Return the rows that were appended under a key, in order."""
        cursor = self._execute("SELECT row FROM lists WHERE key = ? ORDER BY rowid", (hash(key),))
        return [json.loads(row) for (row,) in cursor]


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    """Yield an empty scratch store, which is deleted when the block ends."""
    try:
        # An empty name makes a temporary file that SQLite removes, even after a crash.
        with closing(sqlite3.connect("")) as connection:
            yield Scratch(connection)
    except sqlite3.Error as error:
        raise StoreError(
            f"A temporary file failed ({error}). Free some space, or set TMPDIR to another folder."
        ) from error
