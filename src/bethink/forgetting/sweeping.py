"""One `forget` in one scope: destroy, or only count, a bounded lot at a time."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import islice

from bethink.engine import TABULAR
from bethink.forgetting import replies
from bethink.forgetting.choosing import Matching
from bethink.forgetting.receipts import Receipt, joined
from bethink.forgetting.repeats import Repeats
from bethink.ledger import erasure, links, messages
from bethink.ledger.ledger import Ledger
from bethink.ledger.records import Ref
from bethink.progress import Progress
from bethink.storage import schema
from bethink.storage.transaction import Transaction, batches
from bethink.working.records import Citation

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
            seqs = {messages.resolve(tx, ref, to_change=True) for ref in refs}
            counts = self._take(tx, seqs, lambda _: False)
        self.so_far = joined(self.so_far, counts)

    def matching(self, choice: Matching, progress: Progress) -> None:
        """Of those that are there at the start, so that a busy writer cannot keep it going."""
        after, end = 0, None
        while True:
            with self._ledger.reading() as tx:
                end = tx.head.seq if end is None else end
                lot = list(islice(choice.filter.seqs(tx, after, end), LOT))
            if not lot:
                break
            with self._transaction() as tx:
                # Chosen again, since a scope that was erased meanwhile has reused the numbers.
                seqs = _matches(tx, choice, lot[0], lot[-1])
                counts = self._take(tx, seqs, lambda seq: bool(_matches(tx, choice, seq, seq)))
            self.so_far, after = joined(self.so_far, counts), lot[-1]
            progress("Forgetting", after, end)
        if after:
            progress("Forgetting", end, end)

    def findings(self) -> Receipt:
        """The repeats, with no counts. The retracted replies come first."""
        if self._repeats is None or not self.so_far.messages:
            return Receipt(0, 0, 0, truncated=bool(self.so_far.messages))
        with self._ledger.reading() as tx:
            found = self._repeats.find(tx, self._is_counted)
        repeats = tuple(dict.fromkeys([*self.so_far.retracted, *found]))
        return Receipt(0, 0, 0, repeats, self._repeats.truncated)

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return self._ledger.reading() if self._dry_run else self._ledger.writing()

    def _take(self, tx: Transaction, seqs: set[int], goes_later: Callable[[int], bool]) -> Receipt:
        doomed = erasure.doomed(tx, seqs)
        if self._repeats:
            self._repeats.note(tx, doomed.entries)
        told = {each.seq for each in self.so_far.retracted}  # A dry run finds them again.
        echoes = [
            reply
            for reply in replies.echoing(tx, doomed.messages)
            if reply.seq not in told and not goes_later(reply.seq)
        ]
        retracted = tuple(Citation(tx.scope, reply.seq, reply.id) for reply in echoes)
        if self._dry_run:
            return replace(self._count(tx, doomed), retracted=retracted)
        derived = erasure.forget(tx, doomed, self._ledger.projections)
        self._ledger.retract_in(tx, [reply.seq for reply in echoes])
        return Receipt(len(doomed.messages), len(doomed.entries), derived, retracted=retracted)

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


def _matches(tx: Transaction, choice: Matching, first: int, last: int) -> set[int]:
    seqs = set(choice.filter.seqs(tx, first - 1, last))
    if choice.spares_used_since is None:
        return seqs
    return seqs - links.in_use(tx, seqs, choice.spares_used_since)
