"""What bethink's own adapters need of a `Memory`'s engine. It is not public."""

import dataclasses
import hashlib
import hmac
import json
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any

from bethink.memory import Memory
from bethink.memory.base import Handle
from bethink.memory.keys import Key, digest, key_of
from bethink.nlp.dates.timestamps import microseconds
from bethink.retrieval.records import Context, Status
from bethink.storage.db import keys
from bethink.storage.db.jobs import Backlog, counted
from bethink.storage.db.transaction import Row
from bethink.storage.ledger.records import StoredMessage

# MERGED memory/work: What bethink's own adapters need of a `Memory`'s engine. It is not public.


def advance(memory: Handle, limit: int) -> Status:
    """Do the local work of so many messages. Even for none, the scope's encoder is taken up."""
    memory._engine.advance(memory.scope, limit)
    return memory._engine.status(memory.scope)


def backlog(memory: Handle) -> list[Backlog]:
    """The jobs of every scope, counted by kind."""
    return counted(memory._engine.database, memory._engine.drained)


def scratch(memory: Handle) -> Memory:
    """Open an empty, temporary store that ranks as this one does."""
    return Memory(":memory:", **memory._engine.scratch_options())


# MERGED memory/credentials: Which key a server's caller holds. It is for bethink's own doors, and is not public.

_TICKET = re.compile(r"(?P<id>k-[0-9a-f]{12})\.(?P<until>[0-9]{1,18})\.(?P<veiled>([0-9a-f]{2})+)")


class Credentials:
    """A program sends a key's secret, and a browser a ticket: its cookies go to every port.

    A ticket is the secret, enciphered under its own digest and the ticket's end. So each server of
    the store can check one, it ends with the key, and a copy of the store cannot make one.
    """

    def __init__(self, memory: Handle) -> None:
        self._database = memory._engine.database

    def by_secret(self, secret: str) -> Key | None:
        row = self._in_force(digest=digest(secret))
        return key_of(row) if row else None

    def by_ticket(self, ticket: str) -> Key | None:
        parts = _TICKET.fullmatch(ticket)
        if parts is None or (until := int(parts["until"])) < microseconds(datetime.now(UTC)):
            return None
        if (row := self._in_force(id=parts["id"])) is None:
            return None
        secret = _veil(row, until, bytes.fromhex(parts["veiled"])).decode(errors="replace")
        return key_of(row) if hmac.compare_digest(digest(secret), row.digest) else None

    def ticket(self, secret: str, lasts: timedelta) -> str | None:
        until = microseconds(datetime.now(UTC) + lasts)
        row = self._in_force(digest=digest(secret))
        return f"{row.id}.{until}.{_veil(row, until, secret.encode()).hex()}" if row else None

    def _in_force(self, **columns: object) -> Row | None:
        return next(iter(keys.where(self._database, **columns, revoked_at=None)), None)


def _veil(row: Row, until: int, text: bytes) -> bytes:
    """Its own inverse."""
    pad = hashlib.shake_256(row.digest + str(until).encode()).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, pad, strict=True))


# MERGED integrations/pages: Go through a scope's messages, however many pages that takes.

_PAGE = 1000


def walk(
    memory: Memory, cursor: str | None = None, *, first_page: int = _PAGE, **filters: Any
) -> Iterator[StoredMessage]:
    page = memory.messages(limit=first_page, cursor=cursor, **filters)
    yield from page
    while page.cursor:
        page = memory.messages(limit=_PAGE, cursor=page.cursor, **filters)
        yield from page


# MERGED plain: The library's results as JSON, which is the same at every door.

_COMPUTED = ("message_ids", "redacted", "standing")


def dumps(value: object, *, indent: int | None = None) -> str:
    """In ASCII, so that half of a surrogate pair cannot break it."""
    return json.dumps(value, default=plain, indent=indent)


def plain(value: Any) -> Any:
    """One level of a record, with the properties that callers use as fields."""
    if isinstance(value, date):
        return value.isoformat()
    names = [field.name for field in dataclasses.fields(value)]
    if isinstance(value, Context):
        names.remove("lines")  # They would repeat the whole text.
    names += (name for name in _COMPUTED if hasattr(value, name))
    return {name: getattr(value, name) for name in names}
