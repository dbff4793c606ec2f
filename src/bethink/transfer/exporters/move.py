"""Copy a whole store into another, row for row. Each scope is copied completely or not at all.

The source records a mark (a digest) for the first and last entry of each scope that it has moved,
and for each key. A later move uses these marks to tell a copy of something that the source has
since erased from data that the target got elsewhere.
"""

import logging
import os
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime

from bethink.errors import InputError, StoreError
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.progress import Progress, silent
from bethink.storage.db import keys
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Head, Transaction
from bethink.storage.ledger import chain, entry_rows, moves
from bethink.storage.ledger.chain import verify_chain
from bethink.transfer.exporters import archive
from bethink.transfer.summaries import MoveSummary

_DIVERGED = (
    "The target holds a different history under this name. To replace it, export what you need "
    "from it, erase the scope in the target, and move again."
)
_WRITTEN_SINCE = (
    "It was erased in the source, but has been written to in the target since it was moved. "
    "Export what you need from it, erase the scope in the target, and move again."
)


class _ScopeRefusedError(Exception):
    """Rolls back the copy of one scope, and lets the move continue with the others."""


def move_store(source: Database, to: str | os.PathLike[str], progress: Progress) -> MoveSummary:
    """Copy every scope and key of `source` into the store at `to`, and verify the copy.

    The source keeps its data. Moving again copies what has been added, forgotten or erased since.
    """
    with closing(Database(to)) as target:
        if to == ":memory:" or target.location == source.location:
            raise InputError(
                "A store cannot be moved onto itself or into memory. Choose another target."
            )
        return _StoreMove(source, target).run(progress)


class _StoreMove:
    """The state of one move from a source store to a target store."""

    def __init__(self, source: Database, target: Database) -> None:
        self._source, self._target = source, target
        self._scopes = set(source.all_scopes())
        self._moved_marks = moves.load_marks(source)
        self._can_record = True
        self._summary = MoveSummary(target.location)

    def run(self, progress: Progress) -> MoveSummary:
        """Move the scopes and the keys, and return what happened to each scope."""
        scopes, heads = self._scopes, dict[str, Head]()
        candidates = sorted(scopes.union(self._target.all_scopes() if self._moved_marks else ()))
        for done, scope in enumerate(candidates, 1):
            with self._source.read(scope) as source_tx:
                heads[scope] = source_tx.head
                try:
                    marks = self._move_scope(source_tx)
                except _ScopeRefusedError as refusal:
                    self._summary.refused[scope], marks = str(refusal), []
            self._record_marks(marks)
            progress("Moving", done, len(candidates))
        self._move_keys()
        self._target.scrub()  # An earlier copy may have held text that was forgotten since.
        for scope in sorted(scopes.union(self._source.all_scopes())):
            with self._source.read(scope) as source_tx:
                if source_tx.head != heads.get(scope):
                    self._summary.changed.append(scope)
        return self._summary

    def _move_scope(self, source_tx: Transaction) -> list[str]:
        """Update one scope in the target, and return the marks of its first and last entry."""
        scope, head = source_tx.scope, source_tx.head
        is_in_source = scope in self._scopes
        with self._target.read(scope) as target_tx:
            is_erased = self._is_copy_of_erased(source_tx, target_tx)
            is_copied = not is_erased and is_in_source and _is_already_copied(source_tx, target_tx)
        if is_copied:
            self._summary.kept.append(scope)
        elif is_erased or is_in_source:
            self._copy_scope(source_tx)
            if is_erased:
                self._summary.erased.append(scope)
            if is_in_source:
                self._summary.copied[scope] = head.seq
        if not head.seq:
            return []
        return [moves.make_mark(_hash_at(source_tx, seq), scope) for seq in (1, head.seq)]

    def _is_copy_of_erased(self, source_tx: Transaction, target_tx: Transaction) -> bool:
        """Return whether the target's scope is a copy of a history that the source has erased."""
        last = _last_written(target_tx)
        if not self._moved_marks or _starts_with(source_tx, last):
            return False
        if target_tx.scope in self._scopes and not source_tx.head.seq:
            return False  # Erasing leaves no row, so this scope is damaged rather than erased.
        hashes = (_hash_at(target_tx, seq) for seq in range(last.seq, target_tx.head.seq + 1))
        if any(moves.make_mark(each, target_tx.scope) in self._moved_marks for each in hashes):
            return True
        first = _hash_at(target_tx, 1)
        if (
            moves.make_mark(first, target_tx.scope) in self._moved_marks
            and _hash_at(source_tx, 1) != first
        ):
            raise _ScopeRefusedError(_WRITTEN_SINCE)
        return False

    def _copy_scope(self, source_tx: Transaction) -> None:
        """Replace the target's scope with the source's.

        The target is checked again under its write lock, in case it has been written to meanwhile.
        """
        with self._target.write(source_tx.scope) as target_tx:
            has_more = entry_rows.count(target_tx, after=target_tx.head.seq)
            is_earlier = _starts_with(source_tx, _last_written(target_tx))
            if has_more or not (is_earlier or self._is_copy_of_erased(source_tx, target_tx)):
                raise _ScopeRefusedError(_DIVERGED)
            moves.copy_scope(source_tx, target_tx)
            remedy = "Run `bethink audit`, and restore it from a backup."
            _require_intact(target_tx, "in the source", remedy)

    def _move_keys(self) -> None:
        """Copy the keys, and revoke the copies of any that the source has deleted.

        Erasing a scope deletes its revoked keys, and their copies must not stay valid.
        """
        own = {moves.make_mark(key.digest, key.id) for key in keys.find(self._source)}
        self._record_marks(own)
        moves.copy_keys(self._source, self._target)
        deleted = self._moved_marks - own
        for key in keys.find(self._target):
            if moves.make_mark(key.digest, key.id) in deleted:
                keys.revoke(self._target, key.id, to_microseconds(datetime.now(UTC)))
        for scope in self._summary.erased:
            if scope not in self._summary.copied:
                keys.remove_scope(self._target, scope)

    def _record_marks(self, marks: Iterable[str]) -> None:
        if not (new := set(marks) - self._moved_marks) or not self._can_record:
            return
        try:
            moves.record_marks(self._source, new)
        except StoreError as error:  # A read-only source can still be moved.
            self._can_record = False
            logging.getLogger("bethink").warning(
                "The move was not recorded in the source, so a later move cannot carry over an "
                "erase. %s",
                error,
            )


def _is_already_copied(source_tx: Transaction, target_tx: Transaction) -> bool:
    """Return whether the target has everything in the source's scope. Refuse a damaged target."""
    if not target_tx.head.seq or not _starts_with(target_tx, source_tx.head):
        return False
    # Vectors and usage counts change the revision without adding an entry.
    if (
        target_tx.head.seq == source_tx.head.seq
        and target_tx.head.revision < source_tx.head.revision
    ):
        return False
    _require_intact(target_tx, "in the target", "Erase the scope there, and move again.")
    return True


def _last_written(tx: Transaction) -> Head:
    """Return the scope's head, ignoring any entries at the end that reads appended."""
    seq = tx.head.seq
    while row := entry_rows.get(tx, seq, *archive.EntryRow._fields):
        if not (chain.is_intact(row) and archive.EntryRow._make(row).is_automatic):
            return Head(seq, row.hash)
        seq -= 1
    return tx.head


def _hash_at(tx: Transaction, seq: int) -> bytes:
    row = entry_rows.get(tx, seq, "hash")
    return row.hash if row and isinstance(row.hash, bytes) else b""


def _starts_with(tx: Transaction, head: Head) -> bool:
    """Return whether the scope's chain begins with the chain that ends in `head`."""
    return not head.seq or _hash_at(tx, head.seq) == head.hash


def _require_intact(tx: Transaction, where: str, remedy: str) -> None:
    if not (verification := verify_chain(tx, None, silent)):
        raise _ScopeRefusedError(f"It is damaged {where}. {verification.problem} {remedy}")
