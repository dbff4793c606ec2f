"""Restore one of bethink's own exports."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from bethink.errors import BethinkError, ConflictError, InputError, StoreError
from bethink.knowledge.beliefs import half_life
from bethink.progress import Progress
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import chain, entry_rows, erasure, findings, messages
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.projection import Projection
from bethink.transfer.exporters import archive, rows
from bethink.transfer.exporters.rows import EntryRow, UnsoundError
from bethink.transfer.importers import files
from bethink.transfer.importers.turns import scope_of

# MERGED exporting/grafting: Continue a scope's chain with rows from elsewhere, and bring what is derived up to date.

_BATCH = 256
_REVISIONS = (Kind.CORRECTION, Kind.RETRACTION)
_NONSENSE = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError)
"""What a projection raises on a value that has the right shape and still makes no sense."""


class Grafted(NamedTuple):
    added: int
    known: int
    """Messages that were there already, or are forgotten."""
    to_scrub: bool
    """Whether a forgetting reached what the scope held, now or in an earlier attempt."""


def graft(
    ledger: Ledger, source: Iterable[EntryRow], reached: Callable[[int], None], *, dry_run: bool
) -> Grafted:
    """The source is a whole chain, through `rows.checked`. All of it takes effect, or none.

    It is one transaction, since anything that another writer appended halfway would fork the chain.
    """
    with ledger.database.write(ledger.scope, dry_run=dry_run) as tx:
        was_empty, run = not tx.head.seq, _Graft(tx, ledger.projections)
        for batch in _in_batches(run.beyond_the_shared(source)):
            run.append(batch)
        added = run.derive(reached) if tx.head.seq > run.shared else 0
    return Grafted(added, run.offered - added, run.forgets and not was_empty)


class _Graft:
    def __init__(self, tx: Transaction, projections: Sequence[Projection]) -> None:
        self._tx, self._projections = tx, projections
        self.shared = self.offered = 0
        self.forgets = self._declares = False
        self._stale: set[int] = set()
        """The shared messages that the new entries bear on."""

    def beyond_the_shared(self, source: Iterable[EntryRow]) -> Iterator[EntryRow]:
        tx, offered = self._tx, self._noted(source)
        forgotten = chain.forgotten(tx)
        for own in rows.stored(tx):
            if (row := next(offered, None)) is None:
                self.shared = tx.head.seq
                return offered
            if own.seq == row.seq and own.hash != row.hash:
                self._drop_own_readings()
                return itertools.chain([row], offered)
            if row.payload is None or (own.payload is None and own.seq in forgotten):
                row = row._replace(salt=own.salt, payload=own.payload)
            if own != row:
                raise self._damaged()
            self.shared = own.seq
        if self.shared != tx.head.seq:
            raise self._damaged()
        return offered

    def append(self, batch: Sequence[EntryRow]) -> None:
        tx = self._tx
        entry_rows.append_verbatim(tx, [row._asdict() for row in batch])
        targets = {row.target for row in batch if row.target}
        said = {row.seq for row in entry_rows.among(tx, targets) if row.kind == Kind.MESSAGE}
        if stray := targets - said:
            raise UnsoundError(f"An entry is about entry {min(stray)}, which is no message.")
        revised = (row.target or 0 for row in batch if row.kind in _REVISIONS)
        self._stale.update(seq for seq in targets if seq <= self.shared)
        self._stale.update(findings.leaning_on(tx, revised).values())
        for row in batch:
            self._declares |= row.kind == Kind.DECLARATION
            if row.kind == Kind.FORGETTING:
                self._forget(row)

    def derive(self, reached: Callable[[int], None]) -> int:
        """Gives the number of new messages."""
        try:
            self._renew()
            added = self._add(reached)
            if self._declares and self.shared:
                half_life.relearn(self._tx)
        except BethinkError:
            raise
        except _NONSENSE as error:
            raise UnsoundError("An entry holds a value that bethink does not write.") from error
        self._tx.start_epoch()
        return added

    def _noted(self, source: Iterable[EntryRow]) -> Iterator[EntryRow]:
        for row in source:
            self.offered += row.kind == Kind.MESSAGE
            self.forgets |= row.kind == Kind.FORGETTING
            yield row

    def _drop_own_readings(self) -> None:
        """Any read after a restore may have appended the built-in findings, or expiries.

        Nobody said those entries, and whatever the source has not read is queued and read again.
        So they alone may give way.
        """
        for row in rows.stored(self._tx, after=self.shared):
            if not row.is_automatic:
                parting = f"from entry {self.shared + 1} on" if self.shared else "altogether"
                raise ConflictError(
                    f"Scope {self._tx.scope!r} holds a history that differs {parting}, and two "
                    "cannot be joined. Restore into an empty scope, which --scope names."
                )
            self._stale.add(row.target or 0)
            if row.kind == Kind.RETRACTION:
                self._stale.update(findings.leaning_on(self._tx, [row.target or 0]).values())
        entry_rows.delete_after(self._tx, self.shared)

    def _forget(self, forgetting: EntryRow) -> None:
        tx, content = self._tx, forgetting.content()
        held = [seq for seq in content["destroyed"] if seq <= self.shared]
        found = entry_rows.among(tx, held)
        self._stale.update(row.target or row.seq for row in found)
        erasure.empty(tx, held)
        marks = content["tombstones"]
        if messages.has_any_mark(tx, marks):
            raise UnsoundError(f"Entry {forgetting.seq} forgets an id that was forgotten before.")
        messages.lay(tx, marks)

    def _renew(self) -> None:
        """All go before any comes back, so that nothing is derived beside what is forgotten."""
        stale = sorted(self._stale)
        for projection in self._projections:
            projection.drop(self._tx, stale)
        for seqs in batches(stale, _BATCH):
            self._project(seqs)

    def _add(self, reached: Callable[[int], None]) -> int:
        added = 0
        for batch in _in_batches(rows.stored(self._tx, after=self.shared)):
            added += self._project([row.seq for row in batch])
            reached(batch[-1].seq)
        return added

    def _project(self, seqs: Sequence[int]) -> int:
        stored = list(messages.load(self._tx, seqs).values())
        ids = {message.id for message in stored}
        if len(ids) < len(stored) or messages.seqs_by_id(self._tx, ids):
            raise UnsoundError("Two messages have the same id.")
        for projection in self._projections:
            projection.add(self._tx, stored)
        return len(stored)

    def _damaged(self) -> StoreError:
        return StoreError(
            f"Entry {self.shared + 1} of scope {self._tx.scope!r} is damaged in the store. "
            "Restore into an empty scope, which --scope names, or erase this one first."
        )


def _in_batches(source: Iterable[EntryRow]) -> Iterator[list[EntryRow]]:
    return batches(source, _BATCH, lambda row: len(row.payload or b""))


# MERGED importers/restoring: Restore one of bethink's own exports.

_REMEDY = "Export it again, or use a copy that was not changed."


class Restored(NamedTuple):
    scope: str
    added: int
    known: int
    """Messages that were there already, or had been forgotten."""


def recognises(first: object) -> bool:
    """Whether a file with this first JSON value is an export."""
    return archive.recognises(first)


def restore(
    read: Callable[[], Iterator[files.Record]],
    ledger: Ledger,
    progress: Progress,
    *,
    dry_run: bool,
) -> list[Restored]:
    """Each scope is one transaction. A dry run does all the same work, and rolls it back."""
    sizes = _survey(read, progress)
    names = {name: scope_of(name, ledger.scope, several=len(sizes) > 1) for name in sizes}
    stage, done, total = "Checking" if dry_run else "Restoring", 0, sum(sizes.values())
    restored, to_scrub = [], False

    def reached(seq: int) -> None:
        progress(stage, done + seq, total)

    with _reading(read) as chains:
        for each in chains:
            if each.scope not in names:
                raise UnsoundError("The file changed while it was read.")
            into = replace(ledger, scope=names[each.scope])
            grafted = graft(into, each.rows, reached, dry_run=dry_run)
            restored.append(Restored(into.scope, grafted.added, grafted.known))
            done, to_scrub = done + each.entries, to_scrub or grafted.to_scrub
    if to_scrub and not dry_run:
        ledger.database.scrub()
    return restored


def _survey(read: Callable[[], Iterator[files.Record]], progress: Progress) -> dict[str, int]:
    """Check the file to its end, before the store is touched. Gives each scope's length."""
    sizes, done = {}, 0
    with _reading(read) as chains:
        for each in chains:
            sizes[each.scope] = each.entries
            for _ in each.rows:
                done += 1
                progress("Verifying", done, None)
    return sizes


@contextmanager
def _reading(read: Callable[[], Iterator[files.Record]]) -> Iterator[Iterator[archive.Chain]]:
    reader = archive.Reader(read())
    try:
        yield reader.chains()
    except UnsoundError as error:
        raise InputError(f"{reader.place}: {error} {_REMEDY}") from error
