"""A run of a ledger's entries, and all that they ought to have given."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Table

from bethink.engine import TABULAR
from bethink.errors import StoreError
from bethink.ledger import findings, messages
from bethink.ledger.findings import Reading
from bethink.ledger.records import StoredMessage
from bethink.storage.transaction import Condition, Transaction

UNREADABLE = (StoreError, LookupError, TypeError, ValueError, AttributeError)
"""What reading an entry raises if it was altered, or was never of our making."""


@dataclass
class Stretch:
    first: int | None
    last: int | None
    messages: list[StoredMessage] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    rows: dict[Table, list[Mapping[str, object]]] = field(default_factory=lambda: defaultdict(list))
    unreadable: list[int] = field(default_factory=list)
    """Nothing can be said of what should come of these, so their rows are left alone."""

    @classmethod
    def read(
        cls, tx: Transaction, seqs: Sequence[int], suspect: set[int], first: int | None
    ) -> "Stretch":
        """It reaches from `first` to the last of the entries, or without end if there are none."""
        stretch = cls(first, max(seqs, default=None), unreadable=[s for s in seqs if s in suspect])
        stretch._take(tx, [])  # so that every table is there
        stretch._take(tx, [seq for seq in seqs if seq not in suspect])
        return stretch

    def of(self, table: Table) -> list[Condition]:
        bounds = [] if self.first is None else [table.c.seq >= self.first]
        bounds += [] if self.last is None else [table.c.seq <= self.last]
        return [*bounds, table.c.seq.not_in(self.unreadable)]

    def _take(self, tx: Transaction, seqs: Sequence[int]) -> None:
        try:
            stored = list(messages.load(tx, seqs).values())
            readings = findings.load(tx, stored)
            due = {t: list(rows) for each in TABULAR for t, rows in each.rows(tx, stored).items()}
        except UNREADABLE:
            if len(seqs) <= 1:
                self.unreadable += seqs
            else:
                self._take(tx, seqs[: len(seqs) // 2])
                self._take(tx, seqs[len(seqs) // 2 :])
            return
        self.messages += stored
        self.readings += readings
        for table, rows in due.items():
            self.rows[table] += rows
