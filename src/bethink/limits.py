"""Measure input without copying or parsing it, and stop as soon as it is too much."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from dataclasses import is_dataclass
from itertools import chain
from typing import TypeVar

from bethink.errors import InputError

T = TypeVar("T")

MAX_TEXT_BYTES = 10_000_000
MAX_DEPTH = 100
MAX_JSON_DEPTH = 128  # leaves room for the request or the record around a value
MAX_VALUES = 2_000_000
MAX_ITEMS = 100_000
MAX_FILTER_CHARS = 1_000_000

_MARK = re.compile(r'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.?)*+"?)*+(.?)', re.DOTALL)


def bounded(what: str, given: Iterable[T], most: int = MAX_ITEMS) -> Iterator[T]:
    """A long list is refused before its first item, and an iterator at the one too many."""
    known = len(given) if isinstance(given, Sized) else 0
    for number, each in enumerate(given, 1):
        if max(number, known) > most:
            raise InputError(f"There are over {most:,} {what}. Give fewer.")
        yield each


def size(what: str, value: object, most: float) -> int:
    """Its characters and values as if it were written out, counted until they pass `most`.

    A list that holds another twice counts it twice, and one that holds itself is too deep.
    """
    total = values = 0
    waiting = [iter([value])]
    while waiting:
        for each in waiting[-1]:
            total += 1 + len(each) if isinstance(each, str | bytes) else 1
            if total > most:
                return total
            if (inner := _within(each)) is not None:
                if len(waiting) > MAX_DEPTH:
                    raise InputError(
                        f"The {what} is nested over {MAX_DEPTH} deep, or holds itself. Flatten it."
                    )
                if (values := values + len(inner)) > MAX_VALUES:
                    raise InputError(f"The {what} has over {MAX_VALUES:,} values. Split it.")
                keyed = isinstance(inner, Mapping) and chain(inner, inner.values())
                waiting.append(keyed or iter(inner))
                break
        else:
            waiting.pop()
    return total


def check(what: str, value: object, most: float = float("inf")) -> None:
    if size(what, value, most) > most:
        raise InputError(f"The {what} is over the limit of {most:,} characters. Shorten it.")


def check_json(what: str, text: str, most: int = MAX_VALUES, start: int = 0) -> None:
    """Of the value that begins at `start`. Parsed, `[],[],…` takes 25 times its length in memory.

    Values are counted by commas and opening brackets. What is not JSON is left to the parser.
    """
    depth = values = 0
    for found in _MARK.finditer(text, start):
        mark = found[1]
        depth += (mark in ("[", "{")) - (mark in ("]", "}"))
        values += mark in (",", "[", "{")
        if depth > MAX_JSON_DEPTH:
            raise InputError(f"{what} is too deep: over {MAX_JSON_DEPTH} levels. Flatten it.")
        if values > most:
            raise InputError(f"{what} has over {most:,} values. Split it.")
        if depth <= 0:
            return


def _within(value: object) -> Collection[object] | None:
    if value is None or isinstance(value, str | int | float):
        return None
    if isinstance(value, list | tuple | set | frozenset | Mapping):
        return value
    return getattr(value, "__dict__", None) if is_dataclass(value) else None
