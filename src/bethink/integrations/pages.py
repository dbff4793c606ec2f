"""Go through a scope's messages, however many pages that takes."""

from collections.abc import Iterator
from typing import Any

from bethink import Memory, StoredMessage

_PAGE = 1000


def walk(
    memory: Memory, cursor: str | None = None, *, first_page: int = _PAGE, **filters: Any
) -> Iterator[StoredMessage]:
    page = memory.messages(limit=first_page, cursor=cursor, **filters)
    yield from page
    while page.cursor:
        page = memory.messages(limit=_PAGE, cursor=page.cursor, **filters)
        yield from page
