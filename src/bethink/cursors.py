"""The cursor of a page that begins after some number."""

from collections.abc import Sequence
from typing import TypeVar

from bethink.errors import InputError

T = TypeVar("T")


def number(cursor: str | None) -> int:
    """0 for the first page."""
    if cursor is not None and not (str(cursor).isdecimal() and len(str(cursor)) < 19):
        raise InputError(f"{cursor!r:.40} is no cursor. Pass the last page's, or none.")
    return int(cursor or 0)


def cut(items: Sequence[T], limit: int, cursor: str | None) -> tuple[list[T], str | None]:
    """A page of a list that is in hand, and the next cursor.

    That is a position, so a list that changes meanwhile may repeat or skip an item.
    """
    start = number(cursor)
    end = start + limit
    return list(items[start:end]), str(end) if end < len(items) else None
