"""Wipes the unused space in the pages of a SQLite file.

`secure_delete` overwrites a row where it lies. But when SQLite moves rows between pages, it can
leave copies in the gap between a page's cell pointers and its cells, and no SQL statement short of
rewriting the file reaches those. SQLite never reads that gap, so this module fills it with zeros.
The layout is documented at sqlite.org/fileformat.html.
"""

import os
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from weakref import WeakSet

from bethink.storage.backend import side_files

# The length of a b-tree page's header, by the page's first byte.
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
# Other pages begin with a page number, whose first byte can be 2 from here on.
_MAX_PAGES = 2**25
_LOCK_BYTE_OFFSET = 2**30  # The page here holds no data, and Windows forbids reading it.
_STAMP_MODULUS, _STAMP = 10_000_000, 7_654_300  # Nanoseconds of the modification time.

# On POSIX, closing any descriptor of a file drops every lock that the process holds on it,
# SQLite's included. So descriptors are shared, and stay open while any connection may exist.
_descriptors: dict[tuple[Path, int, int], FileIO] = {}
_open_files = WeakSet["PageFile"]()
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class PageFile:
    """The main file of a store, read and written beside SQLite."""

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
        has_auto_vacuum = any(_read(self._file(), 52, 4))
        return not has_auto_vacuum and self._page_count() < _MAX_PAGES

    def is_clean(self) -> bool:
        """Return whether every page that is not in the log is known to have been wiped.

        The stamp is in the file's modification time. Any other write to the file removes it, such
        as a checkpoint by another program or by a process that ends without closing the store.
        """
        return self._path.stat().st_mtime_ns % _STAMP_MODULUS == _STAMP or self._page_count() <= 1

    def stamp_as_clean(self) -> None:
        status = self._path.stat()
        modified = status.st_mtime_ns - (status.st_mtime_ns - _STAMP) % _STAMP_MODULUS
        with suppress(PermissionError):  # Only the owner may. Others' scrubs read the whole file.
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
        size = int.from_bytes(_read(self._file(), 16, 2))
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
    page = b"" if offset == _LOCK_BYTE_OFFSET else _read(file, offset, page_size)
    if len(page) < page_size or page[0] not in _HEADER_SIZES:
        return None
    cell_count, first_cell = struct.unpack_from(">HH", page, 3)
    start, end = _HEADER_SIZES[page[0]] + 2 * cell_count, first_cell or 65_536
    if start < end <= page_size and page[start:end] != bytes(end - start):
        return range(offset + start, offset + end)
    return None


def _read(file: FileIO, offset: int, length: int) -> bytes:
    with _lock:
        file.seek(offset)
        return file.read(length)
