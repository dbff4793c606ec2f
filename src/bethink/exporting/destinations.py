"""Where an export or a backup goes: never over the store, and never in part."""

import gzip
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from bethink import atomic, settings
from bethink.errors import InputError, writing_to
from bethink.storage.backend import side_files
from bethink.storage.database import Database

_NO_FILE = re.compile(r"\A-?\Z|\x00|[/\\]\Z")


def path_of(given: object) -> Path:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(name, str) or _NO_FILE.search(name) or settings.url_scheme(name):
        raise InputError("That is no path of a file. Give a file's name, perhaps with its folder.")
    return settings.absolute(name)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def drafting(path: Path, database: Database, *, overwrite: bool) -> Iterator[Path]:
    with writing_to(path):
        _require_free(path, database, overwrite)
        with atomic.drafting(path) as draft:
            yield draft
            _require_free(path, database, overwrite)  # writing may have taken minutes


@contextmanager
def opened(path: Path, database: Database, *, overwrite: bool) -> Iterator[BinaryIO]:
    with drafting(path, database, overwrite=overwrite) as draft, draft.open("wb") as file:
        if not is_compressed(path):
            yield file
            return
        # With no name and no time, the same content gives the same bytes.
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
            yield cast(BinaryIO, packed)


def _require_free(path: Path, database: Database, overwrite: bool) -> None:
    if any(_is_same(path, own) for own in database.files()):
        raise InputError(f"{path} is a file of the store itself. Name another.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Name another file, or pass --overwrite.")
    for side in filter(Path.exists, side_files(path)):
        raise InputError(
            f"{side} shows that {path.name} is a database in use, or one that was not closed. "
            "Name another file."
        )


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)
