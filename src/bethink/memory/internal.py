"""What bethink's own adapters need from a `Memory` beyond its public methods.

Adapters may not import the engine or storage, so they come through here. None of it is public.
"""

import dataclasses
import json
import secrets
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import Any

from bethink.memory import Memory
from bethink.memory.base import MemoryBase
from bethink.memory.keys import Key, hash_secret, key_from_row
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.retrieval.records import Context, Status
from bethink.storage.db import keys
from bethink.storage.db.jobs import Backlog, count_backlog
from bethink.storage.ledger.records import StoredMessage

SESSION_SECONDS = 12 * 60 * 60


_PAGE_SIZE = 1000


_SERIALISED_PROPERTIES = ("message_ids", "redacted", "standing")


def do_local_work(memory: MemoryBase, limit: int) -> Status:
    """Extract and embed up to `limit` pending messages, and return the scope's status.

    The scope's encoder is loaded even if nothing is pending.
    """
    memory._engine.advance(memory.scope, limit)
    return memory._engine.status(memory.scope)


def count_backlog_jobs(memory: MemoryBase) -> list[Backlog]:
    """Return the number of jobs of each kind, over all scopes."""
    return count_backlog(memory._engine.database, memory._engine.jobs_done)


def open_scratch_memory(memory: MemoryBase) -> Memory:
    """Open an empty, temporary store that shares this one's encoder and time zone."""
    return Memory(":memory:", **memory._engine.scratch_options())


class Credentials:
    """Finds the key that a server's caller holds.

    A program sends the key's secret. A browser sends the token of a session instead, because its
    cookies go to every port of the host. The store keeps only the digests of both.
    """

    def __init__(self, memory: MemoryBase) -> None:
        self._database = memory._engine.database

    def by_secret(self, secret: str) -> Key | None:
        """Return the key that has this secret, or None if it is unknown or revoked."""
        rows = keys.find(self._database, digest=hash_secret(secret), revoked_at=None)
        return key_from_row(rows[0]) if rows else None

    def open_session(self, key: Key) -> str:
        """Start a session that lasts `SESSION_SECONDS`, and return its token."""
        token, now = secrets.token_urlsafe(32), datetime.now(UTC)
        end = to_microseconds(now + timedelta(seconds=SESSION_SECONDS))
        keys.add_session(
            self._database, hash_secret(token), key.id, now=to_microseconds(now), expires_at=end
        )
        return token

    def by_session(self, token: str) -> Key | None:
        """Return a session's key, or None if the session has ended or the key is revoked."""
        now = to_microseconds(datetime.now(UTC))
        row = keys.key_of_session(self._database, hash_secret(token), now=now)
        return key_from_row(row) if row else None

    def close_session(self, token: str) -> None:
        """End a session on every server of the store."""
        if self.by_session(token):  # A caller with no session must not take the write lock.
            keys.delete_session(self._database, hash_secret(token))


def iter_messages(
    memory: Memory, cursor: str | None = None, *, first_page: int = _PAGE_SIZE, **filters: Any
) -> Iterator[StoredMessage]:
    """Yield every message that matches the filters, fetching one page at a time."""
    page = memory.messages(limit=first_page, cursor=cursor, **filters)
    yield from page
    while page.cursor:
        page = memory.messages(limit=_PAGE_SIZE, cursor=page.cursor, **filters)
        yield from page


def to_json(value: object, *, indent: int | None = None) -> str:
    """Return a result of the library as JSON, which is the same in every adapter.

    The JSON is ASCII, so that a lone surrogate in a text cannot break its encoding.
    """
    return json.dumps(value, default=to_json_value, indent=indent)


def to_json_value(value: Any) -> Any:
    """Return a date as text, or a record as a dict of its fields and its main properties."""
    if isinstance(value, date):
        return value.isoformat()
    names = [field.name for field in dataclasses.fields(value)]
    if isinstance(value, Context):
        names.remove("lines")  # They would repeat the whole text.
    names += (name for name in _SERIALISED_PROPERTIES if hasattr(value, name))
    return {name: getattr(value, name) for name in names}
