"""The files behind a path: itself, a folder's, or a zip's, read in place."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from bethink.errors import InputError

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], object]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
_JSON_NAME = re.compile(r"[^.].*\.(jsonl?|ndjson)(\.(gz|xz|bz2))?", re.IGNORECASE)
_CHATGPT_NAME = re.compile(r"conversations(-\d+)?\.json", re.IGNORECASE)
# RuntimeError is how zipfile refuses a password, and a compression that it does not know.
_UNREADABLE = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Source:
    path: Path
    member: str | None = None
    named: bool = True
    """False for a file that was only found in a folder or a zip, and may be anything."""

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _reading(self), ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(self.path.open("rb"))
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(stream))
                stream = stack.enter_context(archive.open(self.member))
            start = stream.read(8)
            stream.seek(0)
            for magic, decompress in _DECOMPRESSORS.items():
                if start.startswith(magic):
                    stream = stack.enter_context(cast("IO[bytes]", decompress(stream)))
            yield stream


def find(path: Path, *, named: bool = True) -> list[Source]:
    with _reading(path):
        if path.is_dir():
            return [source for file in _files(path) for source in find(file, named=False)]
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_file():
            raise InputError(f"{path} cannot be read twice. Save it as a file, and import that.")
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                return [Source(path, named=named)]
            with zipfile.ZipFile(file) as archive:
                return [Source(path, name, False) for name in _members(archive.namelist())]


def _files(folder: Path) -> Iterator[Path]:
    children = sorted(child for child in folder.iterdir() if not child.name.startswith("."))
    exported = [child for child in children if _CHATGPT_NAME.fullmatch(child.name)]
    if exported and (folder / "chat.html").exists():  # an unpacked export, and its attachments
        children = exported
    for child in children:
        if child.is_dir() and not child.is_symlink():
            yield from _files(child)
        elif _JSON_NAME.fullmatch(child.name) or child.suffix.lower() == ".zip":
            yield child


def _members(names: list[str]) -> list[str]:
    """Beside its conversations, ChatGPT's zip holds any file that the user ever attached."""

    def matching(pattern: re.Pattern[str]) -> list[str]:
        return sorted(name for name in names if pattern.fullmatch(re.split(r"[/\\]", name)[-1]))

    return matching(_CHATGPT_NAME) or matching(_JSON_NAME)


@contextmanager
def _reading(what: object) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{what} cannot be read ({cause}). Check that it is whole and that you may read it."
        ) from error
