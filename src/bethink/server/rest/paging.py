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
    return Page(*cursors.cut(items, limit, cursor))
