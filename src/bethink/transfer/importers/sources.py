"""Find the files behind a path, and open them: on disk, inside a zip, or compressed.

Zips are read in place, and every kind of archive is limited in how far it may expand. Input that is
just within these limits can still need a lot of memory, because a zip's directory is held whole.

Besides its conversations, an export holds every file that was ever sent in them. Anyone may have
written such an attachment, so it is left out rather than imported as the user's notes.
"""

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
from typing import IO, Any, NamedTuple, Self, cast

from bethink.errors import InputError, prefix_errors, reading_from
from bethink.transfer.importers.turns import LeftOut

MAX_UNPACKED_BYTES = 20 * 10**9
MAX_EXPANSION = 500
"""How many times its own size an archive may unpack to, once it exceeds `_ALWAYS_ALLOWED_BYTES`."""

MAX_NESTING = 2
MAX_MEMBERS = 1_000_000
MAX_DIRECTORY_BYTES = 128_000_000

_ALWAYS_ALLOWED_BYTES = 100 * 10**6
_MIN_PLAUSIBLE_TIME = datetime(1981, 1, 1, tzinfo=UTC).timestamp()
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], object]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
# For these methods, zipfile unpacks everything that it has read, with no limit on the output.
_UNBOUNDED_COMPRESSIONS = (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
# zipfile raises RuntimeError for an encrypted file, and for an unknown compression method.
_UNPACKING_ERRORS = (EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)

_TELEGRAM_MEDIA = (
    r"(chats|files|photos|stickers|video_files|voice_messages|round_video_messages)/.*"
)
# Other chats may have been saved to the same folder.
_WHATSAPP_MEDIA = r"(?!.*WhatsApp.*\.zip$)[^/]*"
_ALWAYS_ATTACHED = re.compile(r"(.*/)?(tool-results|__uploads)/.*")  # Claude Code's and Slack's.
_SLACK_LISTS = (
    "channels",
    "groups",
    "dms",
    "mpims",
    "users",
    "org_users",
    "integration_logs",
    "canvases",
    "lists",
    "file_conversations",
    "huddle_transcripts",
    "content_flags",
)

# Telegram's HTML is opened only so that its error can name the remedy.
_IMPORTABLE_NAME = re.compile(
    r".*\.((jsonl?|ndjson|[ct]sv|md|markdown|txt|text)(\.(gz|xz|bz2))?|zip)|(.*/)?messages\.html",
    re.IGNORECASE | re.DOTALL,
)
_OTHER_FILES = LeftOut("attachments and files of other kinds")


class _ExportLayout(NamedTuple):
    """Patterns for the paths within the folder of one program's export."""

    own_files: str
    """The files that hold the conversations."""
    marker: str
    """Another file, whose presence shows that the folder is this export and nothing else."""
    needs_marker_in_zip: bool = False
    attached: str = ".*"
    """Where the program puts the files that were sent."""


_LAYOUTS = (
    _ExportLayout(r"conversations(-\d+)?\.json", r"chat\.html|users?\.json"),  # ChatGPT, Claude.ai
    _ExportLayout(
        r"result\.json", _TELEGRAM_MEDIA, needs_marker_in_zip=True, attached=_TELEGRAM_MEDIA
    ),
    _ExportLayout(r"_chat\.txt", r"\d{8}-.*", attached=_WHATSAPP_MEDIA),  # WhatsApp on iOS
    # Android
    _ExportLayout(r"[^/]*WhatsApp[^/]*\.txt", r"\w{3}-\d{8}-WA\d+\..*", attached=_WHATSAPP_MEDIA),
)


@dataclass(frozen=True)
class ImportPaths:
    """The paths of one import, which every file can see because it may need another to be read."""

    paths: Sequence[Path] = ()
    consulted: set[str] = field(default_factory=set)
    """The files that were read for the sake of another, and so are not reported as skipped."""
    cache: dict[object, Any] = field(default_factory=dict)
    """Values that a format works out once for all the files, such as Slack's list of people."""


@dataclass(frozen=True)
class SourceFile:
    """The location of one file, on disk or inside a zip."""

    path: Path
    """The file's path. For a file inside a zip, this is the zip's path joined with the file's."""
    archive: zipfile.ZipFile | None = None
    member: str = ""
    import_paths: ImportPaths = field(default_factory=ImportPaths)

    def __str__(self) -> str:
        return str(self.path)

    @contextmanager
    def open(self, *, called: str | None = None) -> Iterator[IO[bytes]]:
        """Open the file's bytes, decompressing gzip, xz or bzip2. `called` names it in errors."""
        with _reading(called or self), ExitStack() as stack:
            if (
                self.archive
                and self.archive.getinfo(self.member).compress_type in _UNBOUNDED_COMPRESSIONS
            ):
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
                    stream = io.BufferedReader(_BoundedStream(unpacked, self._packed_size))
            yield stream

    def find_relative(self, relative: str) -> Self | None:
        """Return the file at a path relative to this one, such as "../users.json", if it exists."""
        path = Path(os.path.normpath(self.path.parent / relative))
        if self.archive is None:
            return replace(self, path=path) if os.path.isfile(path) else None  # noqa: PTH113
        # Some Windows programs write backslashes in a zip.
        separator = "\\" if "\\" in self.member else "/"
        folder = posixpath.dirname(self.member.replace(separator, "/"))
        member = posixpath.normpath(posixpath.join(folder, relative)).replace("/", separator)
        exists = member in self.archive.NameToInfo
        return replace(self, path=path, member=member) if exists else None

    @property
    def suffix(self) -> str:
        """The file's suffix in lower case, ignoring a final ".gz", ".xz" or ".bz2"."""
        return Path(re.sub(r"\.(gz|xz|bz2)$", "", self.path.name.lower())).suffix

    @property
    def modified(self) -> datetime | None:
        """When the file was last modified, or None if that time is a placeholder."""
        with _reading(self):
            if self.archive is None:
                seconds = self.path.stat().st_mtime
            else:  # A zip has the local time of whoever packed it.
                seconds = time.mktime((*self.archive.getinfo(self.member).date_time, 0, 0, -1))
        return (
            datetime.fromtimestamp(seconds, UTC)
            if _MIN_PLAUSIBLE_TIME < seconds <= time.time()
            else None
        )

    @property
    def _packed_size(self) -> int:
        if self.archive:
            return self.archive.getinfo(self.member).compress_size
        return self.path.stat().st_size


def walk_sources(path: Path, import_paths: ImportPaths) -> Iterator[SourceFile | LeftOut]:
    """Yield the file at `path`, or each file in the folder or zip there.

    A file inside a zip can be read only until the next one is requested.
    """
    with _reading(path):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
        if not path.is_dir() and not path.is_file():
            raise InputError(f"{path} cannot be read twice. Save it as a file, and import that.")
        names = sorted(_list_files(path)) if path.is_dir() else None
    root = SourceFile(path, import_paths=import_paths)
    if names is None:
        yield from _expand(root, 0)
        return
    for name in _select_importable(names, is_zip=False):
        if name:
            yield from _expand(replace(root, path=path / name), 0)
        else:
            yield _OTHER_FILES


def _list_files(folder: Path, prefix: str = "") -> Iterator[str]:
    for child in folder.iterdir():
        if child.is_file():
            yield prefix + child.name
        elif child.is_dir() and not child.is_symlink() and not _is_hidden(child.name):
            yield from _list_files(child, f"{prefix}{child.name}/")


def _select_importable(names: list[str], *, is_zip: bool) -> Iterator[str | None]:
    """Yield the name of each visible file, or None in place of one that is not to be read."""
    visible = [name for name in names if not any(map(_is_hidden, name.split("/")))]
    attached = _find_attachments(visible, is_zip=is_zip)
    return (n if _IMPORTABLE_NAME.fullmatch(n) and n not in attached else None for n in visible)


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name in ("__MACOSX", "node_modules")


def _find_attachments(names: Sequence[str], *, is_zip: bool) -> set[str]:
    """Return the names of the files that only accompany an export, and are not to be imported."""
    names = sorted(names)
    found = {name for name in names if _ALWAYS_ATTACHED.fullmatch(name)}
    for layout in _LAYOUTS:
        own_files = {
            n for n in names if re.fullmatch(layout.own_files, posixpath.basename(n), re.IGNORECASE)
        }
        for folder in {posixpath.dirname(name) for name in own_files}:
            inside = _names_in_folder(folder, names)
            is_whole_zip = is_zip and len(inside) == len(names) and not layout.needs_marker_in_zip
            if is_whole_zip or any(re.fullmatch(layout.marker, each) for each in inside.values()):
                found |= {
                    n for n, e in inside.items() if re.fullmatch(layout.attached, e)
                } - own_files
    return found | _slack_lists(names)


def _slack_lists(names: Sequence[str]) -> set[str]:
    """Return Slack's lists, which are read for their names and must not be reported as unknown."""
    roots = (posixpath.dirname(n) for n in names if posixpath.basename(n) == "channels.json")
    lists = {posixpath.join(root, f"{each}.json") for root in roots for each in _SLACK_LISTS}
    return lists.intersection(names)


def _names_in_folder(folder: str, names: Sequence[str]) -> dict[str, str]:
    """Map each of the sorted names that is inside the folder to its path within the folder."""
    if folder:  # "0" is the next character after "/".
        names = names[bisect_left(names, f"{folder}/") : bisect_left(names, f"{folder}0")]
    return {name: name.removeprefix(f"{folder}/") for name in names}


def _expand(source: SourceFile, depth: int) -> Iterator[SourceFile | LeftOut]:
    """Yield the source itself, or its members if it is a zip."""
    with source.open() as stream:
        is_zip = stream.read(4) in (b"PK\3\4", b"PK\5\6")
    if not is_zip:
        yield source
    elif depth == MAX_NESTING:
        raise InputError(f"{source} is a zip within {depth} others. Unpack them, and import it.")
    else:
        with ExitStack() as stack:
            yield from _expand_members(source, _open_zip(source, stack), depth + 1)


def _open_zip(source: SourceFile, stack: ExitStack) -> zipfile.ZipFile:
    with _reading(source), source.open() as stream:
        try:
            if source.archive is None:
                file: IO[bytes] = stack.enter_context(source.path.open("rb"))
            else:  # In a packed file, each backward seek would unpack it from the start.
                file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                shutil.copyfileobj(stream, file)
                file.flush()
            packed = stack.enter_context(_LimitedZipReader(io.FileIO(file.fileno(), closefd=False)))
            with prefix_errors(str(source)):
                archive = stack.enter_context(zipfile.ZipFile(packed))
            packed.is_listed = True
            return archive
        except UnicodeError as error:
            raise zipfile.BadZipFile("a name in it is damaged") from error


def _expand_members(
    source: SourceFile, archive: zipfile.ZipFile, depth: int
) -> Iterator[SourceFile | LeftOut]:
    files = {each.filename.replace("\\", "/").lstrip("/"): each for each in archive.infolist()}
    if "[Content_Types].xml" in files or "mimetype" in files:  # This is an office document.
        yield source
        return
    names = list(_select_importable(sorted(n for n in files if not n.endswith("/")), is_zip=True))
    imported = [files[name] for name in names if name]
    with prefix_errors(str(source)):
        _check_expansion(sum(e.compress_size for e in imported), sum(e.file_size for e in imported))
    for name in names:
        if name:
            member = replace(
                source, path=source.path / name, archive=archive, member=files[name].filename
            )
            yield from _expand(member, depth)
        else:
            yield _OTHER_FILES


def _check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > min(max(packed * MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES), MAX_UNPACKED_BYTES):
        raise InputError(
            f"this unpacks to over 20 GB, or to over {MAX_EXPANSION} times its size. "
            "If you trust it, unpack it and import the files."
        )


def _reading(what: object) -> AbstractContextManager[None]:
    """Turn a failure to read or unpack a file into an `InputError` that names it."""
    return reading_from(what, *_UNPACKING_ERRORS)


class _BoundedStream(io.RawIOBase):
    """Limits a decompressed stream while it is read, since its length is not known in advance."""

    def __init__(self, stream: IO[bytes], packed: int) -> None:
        self._stream, self._packed = stream, packed

    def readable(self) -> bool:
        """Return True, as the stream can be read."""
        return True

    def seekable(self) -> bool:
        """Return True, as the stream can be rewound."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move to a position in the decompressed data."""
        return self._stream.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        """Fill the buffer, or raise `InputError` if the data has expanded too far."""
        try:
            content = self._stream.read(len(buffer))
        except MemoryError as error:  # An xz file may ask for a dictionary of 4 GB.
            raise OSError("unpacking it needs more memory than there is") from error
        _check_expansion(self._packed, self._stream.tell())
        buffer[: len(content)] = content
        return len(content)


class _LimitedZipReader(io.BufferedReader):
    """Refuses a zip's directory that is too large, before zipfile parses it.

    zipfile reads the directory in one call, and at once builds an object for every entry.
    """

    is_listed = False

    def read(self, size: int | None = -1, /) -> bytes:
        """Read bytes, checking them against the limits until the directory has been listed."""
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
