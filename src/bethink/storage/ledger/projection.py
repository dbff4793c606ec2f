"""Projections: the tables that are derived from a scope's messages, and how to rebuild them.

A projection is written in the same transaction as the entries that it comes from, and can always be
recreated from the entries alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Protocol

from sqlalchemy import Table

from bethink.progress import Progress
from bethink.storage.db.schema import entries
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import chain, messages
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.records import StoredMessage

Rows = Iterable[Mapping[str, object]]

_REBUILD_BATCH_ENTRIES = 500


class Projection(Protocol):
    """Data that is a function of each message's current state.

    When a message is corrected or retracted, it is dropped and then added again.
    """

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        """Write the rows that are derived from these messages."""

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Delete the rows that were derived from these messages, and return how many."""

    def clear(self, tx: Transaction) -> int:
        """Delete all of the scope's rows, and return how many."""


class TableProjection(ABC):
    """A projection that can compute its rows without writing them, so the audit can check it."""

    tables: ClassVar[Sequence[Table]]

    @abstractmethod
    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return the rows that each table should have for these messages."""

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        """Write the rows that are derived from these messages."""
        for table, rows in self.rows(tx, stored).items():
            tx.insert(table, rows)

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Delete the rows that were derived from these messages, and return how many."""
        return sum(tx.delete_where_in(table, table.c.seq, seqs) for table in self.tables)

    def clear(self, tx: Transaction) -> int:
        """Delete all of the scope's rows, and return how many."""
        return sum(map(tx.delete, self.tables))


def reproject(tx: Transaction, seqs: Iterable[int], projections: Sequence[Projection]) -> None:
    """Replace the derived rows of some messages, to match their current state."""
    stored = messages.load(tx, set(seqs))
    for projection in projections:
        projection.drop(tx, list(stored))
        projection.add(tx, list(stored.values()))


def rebuild_projections(
    tx: Transaction, projections: Sequence[Projection], progress: Progress
) -> None:
    """Recreate the projections and the tombstones of a whole scope from its entries alone."""
    for projection in projections:
        projection.clear(tx)
    messages.clear_tombstones(tx)
    for row in tx.walk(tx.select(entries).where(entries.c.kind == EntryKind.FORGETTING), entries):
        messages.add_tombstones(tx, chain.entry_from_row(row).payload["tombstones"])
    for rows in batches(tx.walk(tx.select(entries, "seq"), entries), _REBUILD_BATCH_ENTRIES):
        stored = list(messages.load(tx, (row.seq for row in rows)).values())
        for projection in projections:
            projection.add(tx, stored)
        progress("Replaying", rows[-1].seq, tx.head.seq)
    tx.start_epoch()
