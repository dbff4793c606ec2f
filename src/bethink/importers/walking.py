"""The files behind a path: itself, a folder's, or a zip's, read in place."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from bethink.errors import InputError, at_place
from bethink.importers import layouts
from bethink.importers.sources import Chosen, Source, check_expansion, reading
from bethink.importers.turns import LeftOut

MOST_NESTING = 2
MOST_MEMBERS = 1_000_000
MOST_DIRECTORY_BYTES = 128_000_000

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
    attached = layouts.attachments(shown, is_packed=is_packed)
    return (n if _READABLE.fullmatch(n) and n not in attached else None for n in shown)


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name in ("__MACOSX", "node_modules")


def _opened(source: Source, depth: int) -> Iterator[Source | LeftOut]:
    with source.open() as stream:
        is_zip = stream.read(4) in (b"PK\3\4", b"PK\5\6")
    if not is_zip:
        yield source
    elif depth == MOST_NESTING:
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
        if (size or 0) > MOST_DIRECTORY_BYTES or (
            (content := super().read(size)).count(b"PK\1\2") > MOST_MEMBERS
        ):
            raise InputError(
                f"this zip has over {MOST_MEMBERS:,} files, or a directory of over "
                f"{MOST_DIRECTORY_BYTES // 10**6} MB. Unpack it, and import its parts."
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
