"""A ledger as a stream of rows, and the check that such a stream is one whole chain."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.exporting import shapes
from bethink.ledger import chain
from bethink.ledger.chain import Kind
from bethink.ledger.findings import ENGLISH, IDENTITY
from bethink.storage.schema import entries
from bethink.storage.transaction import Head, Transaction

_TARGETS: dict[str, int | None] = {Kind.MESSAGE: None, Kind.FORGETTING: None, Kind.DECLARATION: 0}
"""Any other kind is about an earlier message."""
_LASTING = (Kind.FORGETTING, Kind.DECLARATION)
_LAST_MOMENT = 253_402_300_799_000_000  # the end of the year 9999
_STEP = 64  # rows held at once; a message may have 10 MB


class EntryRow(NamedTuple):
    """An entry as it is stored. A forgotten one has neither salt nor payload."""

    seq: int
    kind: str
    version: int
    target: int | None
    recorded_at: int
    digest: bytes
    hash: bytes
    salt: bytes | None
    payload: bytes | None

    def content(self) -> Any:
        return json.loads((self.payload or b"{}").decode())

    @property
    def is_automatic(self) -> bool:
        """Whether a mere read appended it: what the built-in extractor found, or an expiry."""
        if self.kind == Kind.RETRACTION:
            return "expired" in self.content()
        return self.kind == Kind.EXTRACTION and self.content().get("extractor") in (
            ENGLISH,
            IDENTITY,
        )


class UnsoundError(InputError):
    """The rows are no ledger. The remedy depends on where they came from, so the caller adds it."""


def stored(tx: Transaction, *, after: int = 0) -> Iterator[EntryRow]:
    statement = tx.select(entries, *EntryRow._fields)
    return map(EntryRow._make, tx.walk(statement, entries, after=after, step=_STEP))


def checked(rows: Iterable[EntryRow], count: int, head: bytes) -> Iterator[EntryRow]:
    """Passes the rows on. They are sound only once this has run to its end."""
    seq, previous, emptied, forgotten = 0, Head().hash, set[int](), set[int]()
    for seq, row in enumerate(rows, 1):
        if problem := "is missing" if row.seq != seq else _problem(row, previous):
            raise UnsoundError(f"Entry {seq} {problem}.")
        if row.payload is None:
            emptied.add(seq)
        elif row.kind == Kind.FORGETTING:
            destroyed = set(row.content()["destroyed"])
            if kept := destroyed - emptied:
                raise UnsoundError(f"Entry {min(kept)} was forgotten, and is not empty.")
            forgotten |= destroyed
        previous = row.hash
        yield row
    if seq < count:
        raise UnsoundError(f"Entry {seq + 1} is missing: the end was cut off.")
    if (seq, previous) != (count, head):
        raise UnsoundError(f"Entry {seq} is not the head that the scope recorded.")
    if lost := emptied - forgotten:
        raise UnsoundError(f"Entry {min(lost)} was emptied, and not by forget.")


def _problem(row: EntryRow, previous: bytes) -> str | None:
    if not isinstance(row.digest, bytes) or chain.link(previous, row._asdict()) != row.hash:
        return "was altered: its hash does not match"
    is_empty = (row.salt, row.payload) == (None, None)
    if not (is_empty or chain.is_intact(row)):
        return "was altered: its content does not match its digest"
    if row.kind not in tuple(Kind) or row.version != chain.PAYLOAD_VERSION:
        return "is of a kind or a version that only a later bethink can have written"
    if not _is_placed(row) or not (row.kind not in _LASTING if is_empty else _is_readable(row)):
        return f"is not a {row.kind} as bethink writes one"
    return None


def _is_placed(row: EntryRow) -> bool:
    if not (isinstance(row.recorded_at, int) and 0 <= row.recorded_at <= _LAST_MOMENT):
        return False
    if row.kind in _TARGETS:
        return row.target == _TARGETS[row.kind]
    return isinstance(row.target, int) and 0 < row.target < row.seq


def _is_readable(row: EntryRow) -> bool:
    try:
        content = row.content()
        chain.encode(content)  # half of a surrogate pair can be read, and never written again
        return shapes.fits(row.kind, content)
    except (ValueError, RecursionError):
        return False
