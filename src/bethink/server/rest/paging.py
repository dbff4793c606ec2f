"""Pages of a list that the library gives whole."""

from collections.abc import Sequence
from typing import TypeVar

from bethink import Page, cursors
from bethink.server.rest.arguments import Argument, Limit

T = TypeVar("T")

DEFAULT_LIMIT = 100
ARGUMENTS = (
    Argument("limit", Limit, DEFAULT_LIMIT, "The length of a page."),
    Argument("cursor", str | None, None, "That of the page before."),
)


def page(items: Sequence[T], limit: int = DEFAULT_LIMIT, cursor: str | None = None) -> Page[T]:
    """The cursor is a position, so a list that changes meanwhile may repeat or skip an item."""
    start = cursors.number(cursor)
    end = start + limit
    return Page(list(items[start:end]), str(end) if end < len(items) else None)
