"""One `forget` in one scope: destroy, or only count, a bounded lot at a time."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import islice

from bethink.engine import TABULAR
from bethink.forgetting.receipts import Receipt, joined
from bethink.forgetting.repeats import Repeats
from bethink.ledger import erasure, messages
from bethink.ledger.filters import Filter
from bethink.ledger.ledger import Ledger
from bethink.ledger.records import Ref
from bethink.progress import Progress
from bethink.storage import schema
from bethink.storage.transaction import Transaction, batches

LOT = 900
"""Messages in one transaction, which other writers wait for."""

_DERIVED = (*(table for each in TABULAR for table in each.tables), schema.vectors)


class Sweep:
    def __init__(self, ledger: Ledger, *, dry_run: bool, names_repeats: bool = True) -> None:
        self._ledger = ledger
        self._dry_run = dry_run
        self._repeats = Repeats() if names_repeats else None
        self._counted = bytearray()
        """A dry run's entries, by number: they are still there when a later lot reaches them."""
        self.so_far = Receipt(0, 0, 0)
        """The counts of what has been committed."""

    def named(self, refs: Iterable[Ref]) -> None:
        """All of them or none."""
        with self._transaction() as tx:
            counts = self._take(tx, {messages.resolve(tx, ref) for ref in refs})
        self.so_far = joined(self.so_far, counts)

    def matching(self, filter: Filter, progress: Progress) -> None:
        """Of those that are there at the start, so that a busy writer cannot keep it going."""
        after, end = 0, None
        while True:
            with self._ledger.reading() as tx:
                end = tx.head.seq if end is None else end
                lot = list(islice(filter.seqs(tx, after, end), LOT))
            if not lot:
                break
            with self._transaction() as tx:
                # Chosen again, since a scope that was erased meanwhile has reused the numbers.
                counts = self._take(tx, set(filter.seqs(tx, lot[0] - 1, lot[-1])))
            self.so_far, after = joined(self.so_far, counts), lot[-1]
            progress("Forgetting", after, end)
        if after:
            progress("Forgetting", end, end)

    def findings(self) -> Receipt:
        """The repeats, with no counts."""
        if self._repeats is None or not self.so_far.messages:
            return Receipt(0, 0, 0, truncated=bool(self.so_far.messages))
        with self._ledger.reading() as tx:
            found = self._repeats.find(tx, self._is_counted)
        return Receipt(0, 0, 0, tuple(found), self._repeats.truncated)

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return self._ledger.reading() if self._dry_run else self._ledger.writing()

    def _take(self, tx: Transaction, seqs: set[int]) -> Receipt:
        doomed = erasure.doomed(tx, seqs)
        if self._repeats:
            self._repeats.note(tx, doomed.entries)
        if self._dry_run:
            return self._count(tx, doomed)
        derived = erasure.forget(tx, doomed, self._ledger.projections)
        return Receipt(len(doomed.messages), len(doomed.entries), derived)

    def _count(self, tx: Transaction, doomed: erasure.Doomed) -> Receipt:
        forgotten = [seq for seq in doomed.messages if not self._is_counted(seq)]
        destroyed = [seq for seq in doomed.entries if not self._is_counted(seq)]
        self._counted += bytes(max(tx.head.seq + 1 - len(self._counted), 0))
        for seq in destroyed:
            self._counted[seq] = True
        lots = list(batches(forgotten, LOT))
        derived = sum(tx.count(table, table.c.seq.in_(lot)) for table in _DERIVED for lot in lots)
        return Receipt(len(forgotten), len(destroyed), derived)

    def _is_counted(self, seq: int) -> bool:
        return seq < len(self._counted) and bool(self._counted[seq])
