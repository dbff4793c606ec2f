"""Checkpoint a SQLite store's write-ahead log, and scrub destroyed data out of its files.

bethink makes every checkpoint itself, while it holds the write lock, for two reasons. Before
SQLite 3.51.3, a checkpoint that races with a write can corrupt the file (the "WAL-reset bug" of
sqlite.org/wal.html). And wiping each page as it is checkpointed keeps the main file free of stray
copies of rows, so that a scrub has only the log to deal with, however large the store is.
"""

import logging
import os
import secrets
import sqlite3
import struct
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from io import FileIO
from pathlib import Path
from weakref import WeakSet

from bethink.errors import StoreError
from bethink.storage.db.backend import LOCK_TIMEOUT_SECONDS, side_files

logger = logging.getLogger("bethink")

MAX_LOG_BYTES = 4 * 1024 * 1024
"""A longer log is checkpointed, and cut back to this size when it starts over."""

_LOG_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_MAX_HOLD_SECONDS = 0.5  # How long a scrub keeps the write lock for a read to end.

# The length of a b-tree page's header, by the page's first byte.
_BTREE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
# Other pages begin with a page number. From here on, its first byte could look like a b-tree's.
_MAX_WIPEABLE_PAGES = 2**25
_LOCK_BYTE_OFFSET = 2**30  # The page here holds no data, and Windows forbids reading it.
# A file is stamped as clean by setting these last digits of its modification time in nanoseconds.
_STAMP_MODULUS, _STAMP = 10_000_000, 7_654_300

# On POSIX, closing any descriptor of a file drops every lock that the process holds on it,
# SQLite's included. So descriptors are shared, and stay open while any connection may exist.
_descriptors: dict[tuple[Path, int, int], FileIO] = {}
_open_files = WeakSet["PageFile"]()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class WriteAheadLog:
    """A store's write-ahead log, which is checkpointed and scrubbed under the write lock."""

    def __init__(self, store: Path, connect: Callable[[], sqlite3.Connection]) -> None:
        self._path, _, _ = side_files(store)
        self._pages = PageFile(store)
        self._connect = connect
        # Each is a generation of the log, and how many of its frames have been copied or wiped.
        self._copied = self._wiped = (b"", 0)

    def close(self) -> None:
        """Release the main file, once no connection can be using it."""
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
            logger.debug("A checkpoint was postponed: %s", error)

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
        """Empty the log, retrying until readers allow it or the time runs out."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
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


def scrub_request_statement() -> str:
    """Return a statement that records, within a transaction, that the files need a scrub.

    The value is random, so that a scrub can tell whether another was requested while it ran.
    """
    return f"PRAGMA user_version = {1 + secrets.randbelow(2**31 - 1)}"


class PageFile:
    """The main file of a store, opened directly in order to wipe the unused space in its pages.

    `secure_delete` overwrites a row where it lies. But when SQLite moves rows between pages, it can
    leave copies in the gap between a page's cell pointers and its cells, and no SQL statement short
    of rewriting the file reaches those. SQLite never reads that gap, so this class fills it with
    zeros. The layout is documented at sqlite.org/fileformat.html.
    """

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.realpath(path))
        with _lock:
            _open_files.add(self)

    def close(self) -> None:
        """Close the descriptors of all stores that have no log, and so no connection."""
        with _lock:
            _open_files.discard(self)
            in_use = {each._path for each in _open_files}
            for key in list(_descriptors):
                path = key[0]
                log, _, _ = side_files(path)
                if path not in in_use and not log.exists():
                    _descriptors.pop(key).close()

    def can_be_wiped(self) -> bool:
        """Return whether a page's first byte tells its type, which `auto_vacuum` would spoil."""
        has_auto_vacuum = any(_read_at(self._file(), 52, 4))
        return not has_auto_vacuum and self._page_count() < _MAX_WIPEABLE_PAGES

    def is_clean(self) -> bool:
        """Return whether every page that is not in the log is known to have been wiped.

        The stamp is in the file's modification time. Any other write to the file removes it, such
        as a checkpoint by another program or by a process that ends without closing the store.
        """
        return self._path.stat().st_mtime_ns % _STAMP_MODULUS == _STAMP or self._page_count() <= 1

    def stamp_as_clean(self) -> None:
        """Record that every page outside the log has been wiped. See `is_clean`."""
        status = self._path.stat()
        modified = status.st_mtime_ns - (status.st_mtime_ns - _STAMP) % _STAMP_MODULUS
        # Only the owner may set the time. Other users' scrubs therefore read the whole file.
        with suppress(PermissionError):
            os.utime(self._path, ns=(status.st_atime_ns, modified))

    def find_dirty_pages(self) -> list[int]:
        """Return the numbers of all pages that need wiping. This reads the whole file."""
        file, size = self._file(), self.page_size()
        return [n for n in range(1, self._page_count() + 1) if _dirty_gap(file, n, size)]

    def wipe(self, page_numbers: Iterable[int]) -> None:
        """Zero the gaps of these pages. The caller must keep all checkpoints out meanwhile."""
        if not self.can_be_wiped():
            return
        file, size = self._file(), self.page_size()
        gaps = [gap for n in sorted(page_numbers) if (gap := _dirty_gap(file, n, size))]
        for gap in gaps:
            with _lock:
                file.seek(gap.start)
                file.write(bytes(len(gap)))
        if gaps:
            os.fsync(file.fileno())

    def page_size(self) -> int:
        """Return the size of a page in bytes, from the file's header."""
        size = int.from_bytes(_read_at(self._file(), 16, 2))
        return size if size > 1 else 65_536

    def _page_count(self) -> int:
        return self._path.stat().st_size // self.page_size()

    def _file(self) -> FileIO:
        # A forked child needs its own descriptor, or it would share the parent's position.
        key = (self._path, self._path.stat().st_ino, os.getpid())
        with _lock:
            if key not in _descriptors:
                _descriptors[key] = FileIO(self._path, "r+")
            return _descriptors[key]


def _dirty_gap(file: FileIO, page_number: int, page_size: int) -> range | None:
    """Return the file offsets of the page's gap, if it is a b-tree page and the gap holds data."""
    offset = (page_number - 1) * page_size
    page = b"" if offset == _LOCK_BYTE_OFFSET else _read_at(file, offset, page_size)
    if len(page) < page_size or page[0] not in _BTREE_HEADER_BYTES:
        return None
    cell_count, first_cell = struct.unpack_from(">HH", page, 3)
    start, end = _BTREE_HEADER_BYTES[page[0]] + 2 * cell_count, first_cell or 65_536
    if start < end <= page_size and page[start:end] != bytes(end - start):
        return range(offset + start, offset + end)
    return None


def _read_at(file: FileIO, offset: int, length: int) -> bytes:
    with _lock:
        file.seek(offset)
        return file.read(length)


@contextmanager
def _write_lock(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])
