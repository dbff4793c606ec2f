"""Restore one of bethink's own exports.

The whole file is verified first. Then each scope's chain is extended with the entries that it
lacks, hashes included, and everything that is derived from the ledger is brought up to date.
"""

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
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.projection import Projection
from bethink.transfer.exporters import archive
from bethink.transfer.exporters.archive import EntryRow, InvalidLedgerError
from bethink.transfer.importers import files
from bethink.transfer.importers.turns import history_scope

_BATCH_ROWS = 256
_REVISIONS = (EntryKind.CORRECTION, EntryKind.RETRACTION)
_BAD_VALUE_ERRORS = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError)
"""What a projection can raise for a value that has a valid type but makes no sense."""

_REMEDY = "Export it again, or use an unmodified copy."


class RestoredScope(NamedTuple):
    """The number of messages that a restore added to one scope."""

    scope: str
    added: int
    known: int
    """The number of messages that the scope already had, or that are forgotten."""


def restore_archive(
    read: Callable[[], Iterator[files.JsonRecord]],
    ledger: Ledger,
    progress: Progress,
    *,
    dry_run: bool,
) -> list[RestoredScope]:
    """Restore every scope of an export, each in one transaction.

    `read` is called twice, and must return the file's records from the start each time. A dry run
    does all the same work, and then rolls it back.
    """
    sizes = _verify_file(read, progress)
    names = {name: history_scope(name, ledger.scope, several=len(sizes) > 1) for name in sizes}
    stage = "Checking" if dry_run else "Restoring"
    done, total = 0, sum(sizes.values())
    restored, needs_scrub = [], False

    def report_progress(seq: int) -> None:
        progress(stage, done + seq, total)

    with _open_chains(read) as chains:
        for each in chains:
            if each.scope not in names:
                raise InvalidLedgerError("The file changed while it was read.")
            target = replace(ledger, scope=names[each.scope])
            result = _restore_chain(target, each.rows, report_progress, dry_run=dry_run)
            restored.append(RestoredScope(target.scope, result.added, result.known))
            done += each.entries
            needs_scrub = needs_scrub or result.needs_scrub
    if needs_scrub and not dry_run:
        ledger.database.scrub()
    return restored


def _verify_file(
    read: Callable[[], Iterator[files.JsonRecord]], progress: Progress
) -> dict[str, int]:
    """Check the whole file before the store is touched. Return each scope's number of entries."""
    sizes, done = {}, 0
    with _open_chains(read) as chains:
        for each in chains:
            sizes[each.scope] = each.entries
            for _ in each.rows:
                done += 1
                progress("Verifying", done, None)
    return sizes


@contextmanager
def _open_chains(
    read: Callable[[], Iterator[files.JsonRecord]],
) -> Iterator[Iterator[archive.ScopeChain]]:
    """Yield the export's scopes, and add the place and the remedy to any error in the file."""
    reader = archive.ArchiveReader(read())
    try:
        yield reader.chains()
    except InvalidLedgerError as error:
        raise InputError(f"{reader.place}: {error} {_REMEDY}") from error


class _ChainResult(NamedTuple):
    """The result of restoring one scope's chain."""

    added: int
    known: int
    """The number of messages that the scope already had, or that are forgotten."""
    needs_scrub: bool
    """Whether a forgetting may have destroyed stored text, in this attempt or an earlier one."""


def _restore_chain(
    ledger: Ledger,
    source: Iterable[EntryRow],
    report_progress: Callable[[int], None],
    *,
    dry_run: bool,
) -> _ChainResult:
    """Extend the scope with `source`, a whole chain that comes from `archive.checked_rows`.

    This is one transaction, because an entry that another writer appended halfway would fork the
    chain.
    """
    with ledger.database.write(ledger.scope, dry_run=dry_run) as tx:
        was_empty, extender = not tx.head.seq, _ChainExtender(tx, ledger.projections)
        for batch in _in_batches(extender.skip_shared_entries(source)):
            extender.append(batch)
        added = (
            extender.update_projections(report_progress) if tx.head.seq > extender.shared_seq else 0
        )
    return _ChainResult(
        added, extender.source_messages - added, extender.has_forgetting and not was_empty
    )


class _ChainExtender:
    """Appends entries from elsewhere to a scope's chain, within one transaction."""

    def __init__(self, tx: Transaction, projections: Sequence[Projection]) -> None:
        self._tx, self._projections = tx, projections
        self.shared_seq = 0
        """The last entry that the scope and the source have in common."""
        self.source_messages = 0
        self.has_forgetting = self._has_declaration = False
        self._stale: set[int] = set()
        """The shared messages whose derived data the new entries make out of date."""

    def skip_shared_entries(self, source: Iterable[EntryRow]) -> Iterator[EntryRow]:
        """Compare the source with the scope's chain, and return the rows that the scope lacks."""
        tx, incoming = self._tx, self._count_rows(source)
        forgotten = chain.destroyed_seqs(tx)
        for own in archive.stored_rows(tx):
            if (row := next(incoming, None)) is None:
                self.shared_seq = tx.head.seq
                return incoming
            if own.seq == row.seq and own.hash != row.hash:
                self._drop_automatic_entries()
                return itertools.chain([row], incoming)
            # An entry that only one side has forgotten is still the same entry.
            if row.payload is None or (own.payload is None and own.seq in forgotten):
                row = row._replace(salt=own.salt, payload=own.payload)
            if own != row:
                raise self._damage_error()
            self.shared_seq = own.seq
        if self.shared_seq != tx.head.seq:
            raise self._damage_error()
        return incoming

    def append(self, batch: Sequence[EntryRow]) -> None:
        """Append the rows as they are, and carry out any forgettings among them."""
        tx = self._tx
        entry_rows.append_verbatim(tx, [row._asdict() for row in batch])
        targets = {row.target for row in batch if row.target}
        message_seqs = {
            row.seq
            for row in entry_rows.kinds_and_targets(tx, targets)
            if row.kind == EntryKind.MESSAGE
        }
        if non_messages := targets - message_seqs:
            raise InvalidLedgerError(
                f"An entry refers to entry {min(non_messages)}, which is not a message."
            )
        revised = (row.target or 0 for row in batch if row.kind in _REVISIONS)
        self._stale.update(seq for seq in targets if seq <= self.shared_seq)
        self._stale.update(findings.dependent_extractions(tx, revised).values())
        for row in batch:
            self._has_declaration |= row.kind == EntryKind.DECLARATION
            if row.kind == EntryKind.FORGETTING:
                self._apply_forgetting(row)

    def update_projections(self, report_progress: Callable[[int], None]) -> int:
        """Bring all derived data up to date, and return the number of new messages."""
        try:
            self._rebuild_stale()
            added = self._project_new(report_progress)
            if self._has_declaration and self.shared_seq:
                half_life.relearn(self._tx)
        except BethinkError:
            raise
        except _BAD_VALUE_ERRORS as error:
            raise InvalidLedgerError(
                "An entry holds a value that bethink does not write."
            ) from error
        self._tx.start_epoch()
        return added

    def _count_rows(self, source: Iterable[EntryRow]) -> Iterator[EntryRow]:
        for row in source:
            self.source_messages += row.kind == EntryKind.MESSAGE
            self.has_forgetting |= row.kind == EntryKind.FORGETTING
            yield row

    def _drop_automatic_entries(self) -> None:
        """Delete the scope's entries after the shared ones, or raise if any is not automatic.

        Any read after a restore may have appended built-in findings or expiries. Only those may be
        replaced: nobody said them, and any message that the source has not read is queued again.
        """
        for row in archive.stored_rows(self._tx, after=self.shared_seq):
            if not row.is_automatic:
                extent = f"from entry {self.shared_seq + 1} on" if self.shared_seq else "altogether"
                raise ConflictError(
                    f"Scope {self._tx.scope!r} holds a history that differs {extent}, and two "
                    "histories cannot be merged. Use --scope to restore into an empty scope."
                )
            self._stale.add(row.target or 0)
            if row.kind == EntryKind.RETRACTION:
                self._stale.update(
                    findings.dependent_extractions(self._tx, [row.target or 0]).values()
                )
        entry_rows.delete_after(self._tx, self.shared_seq)

    def _apply_forgetting(self, forgetting: EntryRow) -> None:
        tx, content = self._tx, forgetting.content()
        shared = [seq for seq in content["destroyed"] if seq <= self.shared_seq]
        found = entry_rows.kinds_and_targets(tx, shared)
        self._stale.update(row.target or row.seq for row in found)
        erasure.destroy_payloads(tx, shared)
        marks = content["tombstones"]
        if messages.has_any_tombstone_mark(tx, marks):
            raise InvalidLedgerError(
                f"Entry {forgetting.seq} forgets an id that was forgotten before."
            )
        messages.add_tombstones(tx, marks)

    def _rebuild_stale(self) -> None:
        """Derive the data of the stale messages again.

        All of it is dropped first, so that nothing is derived while forgotten data is still there.
        """
        stale = sorted(self._stale)
        for projection in self._projections:
            projection.drop(self._tx, stale)
        for seqs in batches(stale, _BATCH_ROWS):
            self._project(seqs)

    def _project_new(self, report_progress: Callable[[int], None]) -> int:
        added = 0
        for batch in _in_batches(archive.stored_rows(self._tx, after=self.shared_seq)):
            added += self._project([row.seq for row in batch])
            report_progress(batch[-1].seq)
        return added

    def _project(self, seqs: Sequence[int]) -> int:
        stored = list(messages.load(self._tx, seqs).values())
        ids = {message.id for message in stored}
        if len(ids) < len(stored) or messages.seqs_by_id(self._tx, ids):
            raise InvalidLedgerError("Two messages have the same id.")
        for projection in self._projections:
            projection.add(self._tx, stored)
        return len(stored)

    def _damage_error(self) -> StoreError:
        return StoreError(
            f"Entry {self.shared_seq + 1} of scope {self._tx.scope!r} is damaged in the store. "
            "Use --scope to restore into an empty scope, or erase this one first."
        )


def _in_batches(source: Iterable[EntryRow]) -> Iterator[list[EntryRow]]:
    return batches(source, _BATCH_ROWS, lambda row: len(row.payload or b""))
