"""The files that a run is given, and those that it keeps."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bethink import atomic
from bethink.errors import InputError, at_place, writing_to
from bethink.importers import decoding, records
from bethink.importers.sources import Source


def values(path: Path) -> Iterator[tuple[Any, str]]:
    """The items of a JSON array or of JSON Lines, however saved, each with where it stands."""
    with Source(path).open() as stream, at_place(str(path), ", "), decoding.opened(stream) as text:
        for value, place in records.read(text):
            yield value, f"{path}, {place}"


def sha256(path: Path) -> str:
    """Of the content, so that compressing a file does not make it another."""
    digest = hashlib.sha256()
    with Source(path).open() as stream:
        while chunk := stream.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def replace(path: Path, text: str) -> None:
    """An interruption leaves the old file or the new one, never a part."""
    with writing(path):
        atomic.replace(path, text.encode(errors="replace"))


def append(path: Path, line: str) -> None:
    with writing(path), path.open("a", encoding="utf-8", newline="\n") as file:
        file.write(line)


def line_of(value: Mapping[str, Any]) -> str:
    return json.dumps(value) + "\n"


def journal(path: Path) -> Iterable[tuple[Any, str]]:
    """The values that were appended to a file. A line that was left half-written is removed."""
    if not path.exists():
        return []
    with writing(path):
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)
    return values(path)


@contextmanager
def own_format(place: str) -> Iterator[None]:
    """For reading back what a run wrote, which someone may have edited since."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{place}: this is not as `bethink eval` wrote it. Remove it.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
