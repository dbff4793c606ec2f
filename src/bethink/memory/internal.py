"""What bethink's own adapters need from a `Memory` beyond its public methods.

Adapters may not import the engine or storage, so they come through here. None of it is public.
"""

import dataclasses
import json
from collections.abc import Iterator
from datetime import date
from typing import Any

from bethink.memory import Memory
from bethink.memory.base import MemoryBase
from bethink.memory.reports import Status
from bethink.retrieval.records import Context
from bethink.storage.db.jobs import Backlog, count_backlog
from bethink.storage.ledger.records import StoredMessage

_PAGE_SIZE = 1000


_SERIALISED_PROPERTIES = ("message_ids", "redacted", "standing")


def do_local_work(memory: MemoryBase, limit: int) -> Status:
    """Extract and embed up to `limit` pending messages, and return the scope's status.

    The scope's encoder is loaded even if nothing is pending.
    """
    memory._engine.advance(memory.scope, limit)
    return memory._engine.status(memory.scope)


def embed_pending(memory: MemoryBase, limit: int) -> int:
    """Embed up to `limit` pending messages, extracting none, and return how many are left."""
    engine = memory._engine
    engine.embedder.work(memory.scope, limit)
    with engine.database.read(memory.scope) as tx:
        return engine.embedder.pending(tx)


def count_backlog_jobs(memory: MemoryBase) -> list[Backlog]:
    """Return the number of jobs of each kind, over all scopes."""
    return count_backlog(memory._engine.database, memory._engine.jobs_done)


def open_scratch_memory(memory: MemoryBase) -> Memory:
    """Open an empty, temporary store that shares this one's encoder and time zone."""
    return Memory(":memory:", **memory._engine.scratch_options())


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
