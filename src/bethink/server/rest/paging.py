"""Pages of a list that the library gives whole."""

from collections.abc import Sequence
from typing import TypeVar

from bethink import InputError, Page
from bethink.server.rest.arguments import Argument, Limit

T = TypeVar("T")

ARGUMENTS = (
    Argument("limit", Limit, 100, "The length of a page."),
    Argument("cursor", str | None, None, "That of the page before."),
)


def page(items: Sequence[T], limit: int = 100, cursor: str | None = None) -> Page[T]:
    """The cursor is a position, so a list that changes meanwhile may repeat or skip an item."""
    if cursor is not None and not (cursor.isdecimal() and len(cursor) < 19):
        raise InputError(f"{cursor!r:.40} is no cursor. Pass the last page's, or none.")
    start = int(cursor or 0)
    end = start + limit
    return Page(list(items[start:end]), str(end) if end < len(items) else None)
