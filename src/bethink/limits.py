"""Limits on the size of input, and checks that stop as soon as a limit is passed.

The checks neither copy nor parse the input, so input that is far too large costs little memory.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sized
from dataclasses import is_dataclass
from itertools import chain
from typing import TypeVar

from bethink.errors import InputError

T = TypeVar("T")

MAX_TEXT_BYTES = 10_000_000
MAX_DEPTH = 100
MAX_JSON_DEPTH = 128  # This leaves room for the request or record around a value.
MAX_VALUES = 2_000_000
MAX_ITEMS = 100_000
MAX_FILTER_CHARS = 1_000_000

_NEXT_JSON_MARK = re.compile(r'(?:[^"\[\]{},]++|"(?:[^"\\]++|\\.?)*+"?)*+(.?)', re.DOTALL)


def limit_items(what: str, given: Iterable[T], maximum: int = MAX_ITEMS) -> Iterator[T]:
    """Yield the items, and raise an `InputError` if there are too many.

    A list is refused before its first item, and an iterator at the first item too many.
    """
    known = len(given) if isinstance(given, Sized) else 0
    for number, each in enumerate(given, 1):
        if max(number, known) > maximum:
            raise InputError(f"There are over {maximum:,} {what}. Give fewer.")
        yield each


def measure(what: str, value: object, maximum: float) -> int:
    """Return roughly how many characters a value would take written out, or stop past `maximum`.

    A list that is contained twice counts twice, and one that contains itself is too deep.
    """
    total = values = 0
    stack = [iter([value])]
    while stack:
        for each in stack[-1]:
            total += 1 + len(each) if isinstance(each, str | bytes) else 1
            if total > maximum:
                return total
            if (inner := _children(each)) is not None:
                if len(stack) > MAX_DEPTH:
                    raise InputError(
                        f"The {what} is nested over {MAX_DEPTH} deep, or contains itself. "
                        "Flatten it."
                    )
                if (values := values + len(inner)) > MAX_VALUES:
                    raise InputError(f"The {what} has over {MAX_VALUES:,} values. Split it.")
                stack.append(
                    chain(inner, inner.values()) if isinstance(inner, Mapping) else iter(inner)
                )
                break
        else:
            stack.pop()
    return total


def check_size(what: str, value: object, maximum: float = float("inf")) -> None:
    """Raise an `InputError` if a value is too long, too deeply nested or has too many parts."""
    if measure(what, value, maximum) > maximum:
        raise InputError(f"The {what} is over the limit of {maximum:,} characters. Shorten it.")


def check_json(what: str, text: str, maximum: int = MAX_VALUES, start: int = 0) -> None:
    """Raise an `InputError` if the JSON value at `start` is too deep or has too many values.

    Call it before parsing, since `[],[],…` takes 25 times its length in memory once parsed. Values
    are counted by commas and opening brackets. Text that is not JSON is left for the parser.
    """
    depth = values = 0
    for found in _NEXT_JSON_MARK.finditer(text, start):
        mark = found[1]
        depth += (mark in ("[", "{")) - (mark in ("]", "}"))
        values += mark in (",", "[", "{")
        if depth > MAX_JSON_DEPTH:
            raise InputError(f"{what} is too deep: over {MAX_JSON_DEPTH} levels. Flatten it.")
        if values > maximum:
            raise InputError(f"{what} has over {maximum:,} values. Split it.")
        if depth <= 0:
            return


def _children(value: object) -> Collection[object] | None:
    if value is None or isinstance(value, str | int | float):
        return None
    if isinstance(value, list | tuple | set | frozenset | Mapping):
        return value
    return getattr(value, "__dict__", None) if is_dataclass(value) else None
