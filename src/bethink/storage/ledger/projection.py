"""What is derived from messages, and is written in the same transaction as their entries."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import ClassVar, Protocol

from sqlalchemy import Table

from bethink.nlp.dates.timestamps import from_microseconds
from bethink.progress import Progress
from bethink.storage.db import schema
from bethink.storage.db.schema import entries, messages
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import chain
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.messages import lay, load
from bethink.storage.ledger.records import StoredMessage

# MERGED ledger/sessions: Sessions for messages that name none.

_LONGEST_PAUSE = timedelta(hours=1)


def is_unnamed(session: str) -> bool:
    return re.fullmatch(r"~\d+", session) is not None


class UnnamedSessions:
    """A message continues the last unnamed session if it comes within an hour of it."""

    def __init__(self, tx: Transaction) -> None:
        unnamed = tx.select(messages, "session", "at").where(messages.c.unnamed)
        row = tx.first(unnamed.order_by(messages.c.seq.desc()))
        self._last = (row.session, from_microseconds(row.at)) if row else None

    def place(self, seq: int, at: datetime) -> str:
        if self._last and abs(at - self._last[1]) <= _LONGEST_PAUSE:
            session: str = self._last[0]
        else:
            session = f"~{seq}"
        self._last = (session, at)
        return session


# MERGED ledger/projection: What is derived from messages, and is written in the same transaction as their entries.

Rows = Iterable[Mapping[str, object]]


class Projection(Protocol):
    """A function of each message's present state: a revised message is dropped and added again."""

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None: ...

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Remove all that came of these messages, and count the rows."""

    def clear(self, tx: Transaction) -> int:
        """Remove everything, and count the rows."""


def reproject(tx: Transaction, seqs: Iterable[int], projections: Sequence[Projection]) -> None:
    """Derive anew what comes of these messages."""
    stored = load(tx, set(seqs))
    for projection in projections:
        projection.drop(tx, list(stored))
        projection.add(tx, list(stored.values()))


class Tabular(ABC):
    """A projection whose rows can be worked out without writing them, and so be checked."""

    tables: ClassVar[Sequence[Table]]

    @abstractmethod
    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]: ...

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        for table, rows in self.rows(tx, stored).items():
            tx.insert(table, rows)

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        return sum(tx.delete_among(table, table.c.seq, seqs) for table in self.tables)

    def clear(self, tx: Transaction) -> int:
        return sum(map(tx.delete, self.tables))


# MERGED ledger/replay: Recreate every projection from the entries alone.


def replay(tx: Transaction, projections: Sequence[Projection], progress: Progress) -> None:
    for projection in projections:
        projection.clear(tx)
    tx.delete(schema.tombstones)
    for row in tx.walk(tx.select(entries).where(entries.c.kind == Kind.FORGETTING), entries):
        lay(tx, chain.decode(row).payload["tombstones"])
    for rows in batches(tx.walk(tx.select(entries, "seq"), entries), 500):
        stored = list(load(tx, (row.seq for row in rows)).values())
        for projection in projections:
            projection.add(tx, stored)
        progress("Replaying", rows[-1].seq, tx.head.seq)
    tx.start_epoch()
