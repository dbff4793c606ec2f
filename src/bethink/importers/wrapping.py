"""Records that stand by themselves, or in a list under one key: {"conversations": [...]}."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bethink.importers.files import File, placed
from bethink.importers.records import Record
from bethink.importers.turns import Found, as_object, optional


def opening(file: File, key: str) -> list[Mapping[str, Any]]:
    return _listed(file, key) or file.opening


def records(file: File, key: str) -> Iterator[Record]:
    if not _listed(file, key):
        yield from file.records()
        return
    with file.scanner() as scanner:
        for _ in scanner.places():
            for name in scanner.members():
                for place in scanner.items() if name == key else ():
                    yield Record(scanner.value(), place)


def each(
    file: File, key: str, turns: Callable[[Mapping[str, Any]], Iterator[Found]]
) -> Iterator[Found]:
    for value, place in records(file, key):
        yield from placed(turns(as_object(value, place)), place)


def _listed(file: File, key: str) -> list[Mapping[str, Any]]:
    return [each for each in optional(file.first, key, list) if isinstance(each, Mapping)]
