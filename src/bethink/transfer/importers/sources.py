"""One file, on disk or in a zip, opened without its compression."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from bethink.errors import InputError, at_place, reading_from
from bethink.transfer.importers.turns import LeftOut

# MERGED importers/sources: One file, on disk or in a zip, opened without its compression.

MAX_UNPACKED_BYTES = 20 * 10**9
MAX_EXPANSION = 500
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
_UNREADABLE = (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)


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
    if unpacked > min(max(packed * MAX_EXPANSION, _HARMLESS), MAX_UNPACKED_BYTES):
        raise InputError(
            f"this unpacks to over 20 GB, or to over {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it and import the files."
        )


def reading(what: object) -> AbstractContextManager[None]:
    """Turn a failure to read or unpack a file into an `InputError` that names it."""
    return reading_from(what, *_UNREADABLE)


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


# MERGED importers/layouts: Which files of an export are only attached to it.
#
# Beside its conversations an export holds any file that was ever sent in them. Such a file may be
# anyone's, and must not pass for the user's notes.


class _Layout(NamedTuple):
    own: str
    """The export's own files, within its folder."""
    sign: str
    """Another file, by which the folder is known to be that export and nothing else."""
    needs_sign_in_zip: bool = False
    attached: str = ".*"
    """Where in the folder the program puts what was sent."""


_TELEGRAM = r"(chats|files|photos|stickers|video_files|voice_messages|round_video_messages)/.*"
_BESIDE = r"(?!.*WhatsApp.*\.zip$)[^/]*"  # other chats may have been saved to the same folder
_LAYOUTS = (
    _Layout(r"conversations(-\d+)?\.json", r"chat\.html|users?\.json"),  # ChatGPT, Claude.ai
    _Layout(r"result\.json", _TELEGRAM, needs_sign_in_zip=True, attached=_TELEGRAM),
    _Layout(r"_chat\.txt", r"\d{8}-.*", attached=_BESIDE),  # WhatsApp on iOS
    _Layout(r"[^/]*WhatsApp[^/]*\.txt", r"\w{3}-\d{8}-WA\d+\..*", attached=_BESIDE),  # on Android
)
_NEVER = re.compile(r"(.*/)?(tool-results|__uploads)/.*")  # of Claude Code, and of Slack
_SLACK_LISTS = (
    *("channels", "groups", "dms", "mpims", "users", "org_users", "integration_logs"),
    *("canvases", "lists", "file_conversations", "huddle_transcripts", "content_flags"),
)


def attachments(names: Sequence[str], *, is_packed: bool) -> set[str]:
    names = sorted(names)
    found = {name for name in names if _NEVER.fullmatch(name)}
    for layout in _LAYOUTS:
        own = {n for n in names if re.fullmatch(layout.own, posixpath.basename(n), re.IGNORECASE)}
        for folder in {posixpath.dirname(name) for name in own}:
            inside = _inside(folder, names)
            is_whole_zip = is_packed and len(inside) == len(names) and not layout.needs_sign_in_zip
            if is_whole_zip or any(re.fullmatch(layout.sign, each) for each in inside.values()):
                found |= {n for n, e in inside.items() if re.fullmatch(layout.attached, e)} - own
    return found | _slack_lists(names)


def _slack_lists(names: Sequence[str]) -> set[str]:
    """They are read for the names in them, and are not to be reported as unknown files."""
    tops = (posixpath.dirname(n) for n in names if posixpath.basename(n) == "channels.json")
    lists = {posixpath.join(top, f"{each}.json") for top in tops for each in _SLACK_LISTS}
    return lists.intersection(names)


def _inside(folder: str, names: Sequence[str]) -> dict[str, str]:
    if folder:  # "0" comes next after "/"
        names = names[bisect_left(names, f"{folder}/") : bisect_left(names, f"{folder}0")]
    return {name: name.removeprefix(f"{folder}/") for name in names}


# MERGED importers/walking: The files behind a path: itself, a folder's, or a zip's, read in place.

MAX_NESTING = 2
MAX_MEMBERS = 1_000_000
MAX_DIRECTORY_BYTES = 128_000_000

# Telegram's HTML is opened only so that its error can name the remedy.
_READABLE = re.compile(
    r".*\.((jsonl?|ndjson|[ct]sv|md|markdown|txt|text)(\.(gz|xz|bz2))?|zip)|(.*/)?messages\.html",
    re.IGNORECASE | re.DOTALL,
)
_OTHER_FILES = LeftOut("attachments and files of other kinds")


def walk(path: Path, chosen: Chosen) -> Iterator[Source | LeftOut]:
    """A source in a zip can be read until the next one is asked for."""
    with reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_dir() and not path.is_file():
            raise InputError(f"{path} cannot be read twice. Save it as a file, and import that.")
        names = sorted(_below(path)) if path.is_dir() else None
    top = Source(path, chosen=chosen)
    if names is None:
        yield from _opened(top, 0)
        return
    for name in _chosen(names, is_packed=False):
        yield from _opened(replace(top, path=path / name), 0) if name else [_OTHER_FILES]


def _below(folder: Path, prefix: str = "") -> Iterator[str]:
    for child in folder.iterdir():
        if child.is_file():
            yield prefix + child.name
        elif child.is_dir() and not child.is_symlink() and not _is_hidden(child.name):
            yield from _below(child, f"{prefix}{child.name}/")


def _chosen(names: list[str], *, is_packed: bool) -> Iterator[str | None]:
    """None for each file that is not read."""
    shown = [name for name in names if not any(map(_is_hidden, name.split("/")))]
    attached = attachments(shown, is_packed=is_packed)
    return (n if _READABLE.fullmatch(n) and n not in attached else None for n in shown)


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name in ("__MACOSX", "node_modules")


def _opened(source: Source, depth: int) -> Iterator[Source | LeftOut]:
    with source.open() as stream:
        is_zip = stream.read(4) in (b"PK\3\4", b"PK\5\6")
    if not is_zip:
        yield source
    elif depth == MAX_NESTING:
        raise InputError(f"{source} is a zip within {depth} others. Unpack them, and import it.")
    else:
        with ExitStack() as stack:
            yield from _members(source, _archive(source, stack), depth + 1)


class _Packed(io.BufferedReader):
    """zipfile reads a directory at one go, and makes an object of each entry before it is asked."""

    is_listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        if self.is_listed:
            return super().read(size)
        if (size or 0) > MAX_DIRECTORY_BYTES or (
            (content := super().read(size)).count(b"PK\1\2") > MAX_MEMBERS
        ):
            raise InputError(
                f"this zip has over {MAX_MEMBERS:,} files, or a directory of over "
                f"{MAX_DIRECTORY_BYTES // 10**6} MB. Unpack it, and import its parts."
            )
        return content


def _archive(source: Source, stack: ExitStack) -> zipfile.ZipFile:
    with reading(source), source.open() as stream:
        try:
            if source.archive is None:
                file: IO[bytes] = stack.enter_context(source.path.open("rb"))
            else:  # each step back within a packed file would unpack it from its start
                file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(stream, file)
                file.flush()
            packed = stack.enter_context(_Packed(io.FileIO(file.fileno(), closefd=False)))
            with at_place(str(source)):
                archive = stack.enter_context(zipfile.ZipFile(packed))
            packed.is_listed = True
            return archive
        except UnicodeError as error:
            raise zipfile.BadZipFile("a name in it is damaged") from error


def _members(source: Source, archive: zipfile.ZipFile, depth: int) -> Iterator[Source | LeftOut]:
    files = {each.filename.replace("\\", "/").lstrip("/"): each for each in archive.infolist()}
    if "[Content_Types].xml" in files or "mimetype" in files:  # an office document
        yield source
        return
    names = list(_chosen(sorted(n for n in files if not n.endswith("/")), is_packed=True))
    read = [files[name] for name in names if name]
    with at_place(str(source)):
        check_expansion(sum(e.compress_size for e in read), sum(e.file_size for e in read))
    for name in names:
        if name:
            member = replace(
                source, path=source.path / name, archive=archive, member=files[name].filename
            )
            yield from _opened(member, depth)
        else:
            yield _OTHER_FILES
