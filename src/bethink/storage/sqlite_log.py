"""Checkpoints a SQLite store's write-ahead log, and scrubs destroyed data out of its files.

bethink makes every checkpoint itself, while it holds the write lock, for two reasons. Before
SQLite 3.51.3, a checkpoint that races with a write can corrupt the file (the "WAL-reset bug" of
sqlite.org/wal.html). And wiping each page as it is checkpointed keeps the main file free of stray
copies of rows, so that a scrub has only the log to deal with, however large the store is.
"""

import logging
import secrets
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from bethink.errors import StoreError
from bethink.storage.backend import PATIENCE, side_files
from bethink.storage.sqlite_pages import PageFile

logger = logging.getLogger("bethink")

MAX_LOG_BYTES = 4 * 1024 * 1024
"""A longer log is checkpointed, and cut back to this size when it starts over."""

_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_MAX_HOLD_SECONDS = 0.5  # How long a scrub keeps the write lock for a read to end.


def scrub_request() -> str:
    """Return a statement that notes, within a transaction, that the files need a scrub.

    The note is random so that a scrub can tell whether another was made while it ran.
    """
    return f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}"


class WriteAheadLog:
    def __init__(self, store: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path, _, _ = side_files(store)
        self._pages = PageFile(store)
        self._connect = connect
        # Each is a generation of the log, and how many of its frames have been dealt with.
        self._copied = self._wiped = (b"", 0)

    def close(self) -> None:
        self._pages.close()

    def checkpoint_if_over(self, size: int) -> None:
        """Checkpoint a log of more than `size` bytes, unless another writer has the lock.

        A failure loses nothing, so it is not raised: the log keeps the data for the next attempt.
        """
        try:
            if self._path.stat().st_size > size:
                with closing(self._connect()) as writer:
                    writer.execute("PRAGMA busy_timeout = 50")
                    with _write_lock(writer):
                        self._checkpoint()
        except (sqlite3.Error, OSError, StoreError) as error:
            logger.debug("A checkpoint was put off: %s", error)

    def scrub(self) -> None:
        """Remove all destroyed data from the files, if any transaction has asked for that.

        A reader's snapshot may still need the data. This waits for it without the write lock.
        """
        with closing(self._connect()) as writer:
            request = _pragma(writer, "user_version")
            if not request:
                return
            writer.execute("PRAGMA journal_size_limit = 0")
            with _write_lock(writer):  # A checkpoint that is under way hides the stamp.
                is_clean = self._pages.is_clean()
            dirty_pages = None
            if not self._pages.can_be_wiped():
                writer.execute("VACUUM")
            elif not is_clean:
                dirty_pages = self._pages.find_dirty_pages()
            self._empty(writer, dirty_pages)
            with _write_lock(writer):
                if _pragma(writer, "user_version") == request:
                    writer.execute("PRAGMA user_version = 0")

    def _empty(self, writer: sqlite3.Connection, dirty_pages: Sequence[int] | None) -> None:
        deadline = time.monotonic() + PATIENCE
        hold, readers_advance = 0.005, False
        while True:
            before = self._copied
            if self._try_to_empty(writer, dirty_pages, hold if readers_advance else 0):
                return
            if time.monotonic() > deadline:
                raise StoreError(
                    f"The text is deleted, but a long read in another process keeps it in "
                    f"{self._path}. Repeat this when that process is done."
                )
            # Short reads that overlap leave no gap unless writers pause for them. A pause would
            # gain nothing against one long read, which shows as a checkpoint that is stuck.
            readers_advance = self._copied != before
            if readers_advance:
                hold = min(2 * hold, _MAX_HOLD_SECONDS)
            time.sleep(0.02 + hold)

    def _try_to_empty(
        self, writer: sqlite3.Connection, dirty_pages: Sequence[int] | None, hold: float
    ) -> bool:
        """Checkpoint the log, and then make a write that starts it over and truncates it.

        A TRUNCATE checkpoint would do both, but it keeps the write lock while it waits for readers,
        and goes on without the lock if that is taken.
        """
        with _write_lock(writer):
            time.sleep(hold)
            if not self._checkpoint():
                return False
            if dirty_pages is not None:
                self._pages.wipe(dirty_pages)
                self._pages.stamp_as_clean()
            time.sleep(hold)
            version, generation = _pragma(writer, "data_version"), self._generation()
        with _write_lock(writer):
            if _pragma(writer, "data_version") != version:
                return False  # That writer may have had an unwiped page in its cache.
            # Any write will do. It also makes every connection drop its cached pages.
            writer.execute(f"PRAGMA user_version = {_pragma(writer, 'user_version')}")
        return self._generation() != generation and not self._has_stale_frames()

    def _checkpoint(self) -> bool:
        """Copy the log into the main file, and return whether readers let all of it be copied.

        The caller holds the write lock. The log cannot start over until all of it is copied, so
        its pages are wiped then, when no other program's checkpoint has anything left to write.
        """
        was_clean = self._pages.is_clean()
        with closing(self._connect()) as copier:
            is_busy, frames, copied = copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if is_busy:
            return False
        generation = self._generation()
        self._copied = (generation, copied)
        if copied == frames:
            first = self._wiped[1] if self._wiped[0] == generation else 0
            self._pages.wipe(self._page_numbers(range(first, frames)))
            self._wiped = self._copied
        if was_clean:
            self._pages.stamp_as_clean()
        return bool(copied == frames)

    def _generation(self) -> bytes:
        """Return the log's salt, which changes whenever the log starts over."""
        with self._path.open("rb", buffering=0) as log:
            return log.read(_LOG_HEADER_BYTES)[16:24]

    def _page_numbers(self, frames: range) -> set[int]:
        return {int.from_bytes(header[:4]) for header in self._frame_headers(frames)}

    def _has_stale_frames(self) -> bool:
        """Return whether the file goes on, past the log's end, with an earlier generation."""
        count, rest = divmod(self._path.stat().st_size - _LOG_HEADER_BYTES, self._frame_size())
        (last,) = self._frame_headers([count - 1])
        return bool(rest) or last[8:16] != self._generation()

    def _frame_headers(self, frames: Sequence[int]) -> Iterator[bytes]:
        size = self._frame_size()
        with self._path.open("rb", buffering=0) as log:
            for frame in frames:
                log.seek(_LOG_HEADER_BYTES + frame * size)
                yield log.read(_FRAME_HEADER_BYTES)

    def _frame_size(self) -> int:
        return _FRAME_HEADER_BYTES + self._pages.page_size()


@contextmanager
def _write_lock(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
