"""One file, on disk or in a zip, opened without its compression."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, cast

from bethink.errors import InputError

MOST_UNPACKED_BYTES = 20 * 10**9
MOST_EXPANSION = 500
"""How many times its own size an archive may unpack to, beyond `_HARMLESS`."""

_HARMLESS = 100 * 10**6
_EARLIEST = datetime(1981, 1, 1, tzinfo=UTC).timestamp()
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], object]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_UNBOUNDED = (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)  # zipfile unpacks all that it has read of these
# RuntimeError is how zipfile refuses a password, and a compression that it does not know.
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Chosen:
    """The paths of one import. One file may hold what is needed to read another."""

    paths: Sequence[Path] = ()
    consulted: set[str] = field(default_factory=set)
    """The files that were read for that purpose, and so are not reported as skipped."""
    memo: dict[object, Any] = field(default_factory=dict)
    """What a format need work out only once for all of them."""


@dataclass(frozen=True)
class Source:
    path: Path
    """For a file in a zip, the zip's path and then the file's."""
    archive: zipfile.ZipFile | None = None
    member: str = ""
    chosen: Chosen = field(default_factory=Chosen)

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self, *, called: str | None = None) -> Iterator[IO[bytes]]:
        with reading(called or self), ExitStack() as stack:
            if self.archive and self.archive.getinfo(self.member).compress_type in _UNBOUNDED:
                raise InputError(
                    f"{called or self} is zipped with bzip2 or LZMA, whose unpacking cannot be "
                    "limited. If you trust the zip, unpack it and import the files."
                )
            raw = self.archive.open(self.member) if self.archive else self.path.open("rb")
            stream: IO[bytes] = stack.enter_context(raw)
            start = stream.read(10)
            stream.seek(0)
            for magic, decompress in _DECOMPRESSORS.items():
                if start.startswith(magic):
                    unpacked = stack.enter_context(cast("IO[bytes]", decompress(stream)))
                    stream = io.BufferedReader(_Bounded(unpacked, self._packed_size))
            yield stream

    def near(self, relative: str) -> "Source | None":
        """Another file of the same folder or zip, such as "../users.json"."""
        path = Path(os.path.normpath(self.path.parent / relative))
        if self.archive is None:
            return replace(self, path=path) if os.path.isfile(path) else None  # noqa: PTH113
        separator = "\\" if "\\" in self.member else "/"  # as some Windows programs write them
        folder = posixpath.dirname(self.member.replace(separator, "/"))
        member = posixpath.normpath(posixpath.join(folder, relative)).replace("/", separator)
        is_there = member in self.archive.NameToInfo
        return replace(self, path=path, member=member) if is_there else None

    @property
    def suffix(self) -> str:
        """In lower case, and before that of any compression."""
        return Path(re.sub(r"\.(gz|xz|bz2)$", "", self.path.name.lower())).suffix

    @property
    def modified(self) -> datetime | None:
        """None where the file's time is a placeholder."""
        with reading(self):
            if self.archive is None:
                seconds = self.path.stat().st_mtime
            else:  # in the local time of whoever packed it
                seconds = time.mktime((*self.archive.getinfo(self.member).date_time, 0, 0, -1))
        return datetime.fromtimestamp(seconds, UTC) if _EARLIEST < seconds <= time.time() else None

    @property
    def _packed_size(self) -> int:
        if self.archive:
            return self.archive.getinfo(self.member).compress_size
        return self.path.stat().st_size


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > min(max(packed * MOST_EXPANSION, _HARMLESS), MOST_UNPACKED_BYTES):
        raise InputError(
            f"this unpacks to over 20 GB, or to over {MOST_EXPANSION} times its size. "
            "If you trust it, unpack it and import the files."
        )


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{what} cannot be read ({cause}). Check that it is whole and that you may read it."
        ) from error


class _Bounded(io.RawIOBase):
    """A compressed stream does not say beforehand how long it is."""

    def __init__(self, stream: IO[bytes], packed: int) -> None:
        self._stream, self._packed = stream, packed

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            content = self._stream.read(len(buffer))
        except MemoryError as error:  # xz may ask for a dictionary of 4 GB
            raise OSError("unpacking it needs more memory than there is") from error
        check_expansion(self._packed, self._stream.tell())
        buffer[: len(content)] = content
        return len(content)
