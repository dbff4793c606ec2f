"""Copy a whole store into another, row for row. A scope arrives whole or not at all."""

import logging
import os
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC, datetime

from bethink.errors import InputError, StoreError
from bethink.nlp.dates.timestamps import microseconds
from bethink.progress import Progress, silent
from bethink.storage.db import keys
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Head, Transaction
from bethink.storage.ledger import chain, entry_rows, moves
from bethink.storage.ledger.chain import verify
from bethink.transfer.exporters import rows
from bethink.transfer.exporters.exporter import MoveSummary

_PARTED = (
    "The target holds another history under this name. To replace that, export what you need of "
    "it, erase the scope there, and move again."
)
_WRITTEN_SINCE = (
    "It was erased in the source, but has been written to in the target since it was moved. "
    "Export what you need of it, erase the scope there, and move again."
)


class _RefusedError(Exception):
    """Undoes the copy of one scope, and lets the others go on."""


def move(source: Database, to: str | os.PathLike[str], progress: Progress) -> MoveSummary:
    with closing(Database(to)) as target:
        if to == ":memory:" or target.location == source.location:
            raise InputError("The store cannot be moved there. Name another file or database.")
        return _Move(source, target).run(progress)


class _Move:
    def __init__(self, source: Database, target: Database) -> None:
        self._source, self._target = source, target
        self._scopes = set(source.every_scope())
        self._sent = moves.load(source)
        self._can_record = True
        self._summary = MoveSummary(target.location)

    def run(self, progress: Progress) -> MoveSummary:
        scopes, seen = self._scopes, dict[str, Head]()
        candidates = sorted(scopes.union(self._target.every_scope() if self._sent else ()))
        for done, scope in enumerate(candidates, 1):
            with self._source.read(scope) as original:
                seen[scope] = original.head
                try:
                    marks = self._move_scope(original)
                except _RefusedError as refusal:
                    self._summary.refused[scope], marks = str(refusal), []
            self._record(marks)
            progress("Moving", done, len(candidates))
        self._move_keys()
        self._target.scrub()  # an earlier copy may have had what has been forgotten since
        for scope in sorted(scopes.union(self._source.every_scope())):
            with self._source.read(scope) as original:
                if original.head != seen.get(scope):
                    self._summary.changed.append(scope)
        return self._summary

    def _move_scope(self, original: Transaction) -> list[str]:
        """Return the marks of the first and the last entry that the target has from the source."""
        scope, head = original.scope, original.head
        is_in_source = scope in self._scopes
        with self._target.read(scope) as there:
            is_erased = self._is_erased(original, there)
            is_there = not is_erased and is_in_source and _is_there(original, there)
        if is_there:
            self._summary.kept.append(scope)
        elif is_erased or is_in_source:
            self._replace(original)
            if is_erased:
                self._summary.erased.append(scope)
            if is_in_source:
                self._summary.copied[scope] = head.seq
        return [moves.mark(_hash_at(original, seq), scope) for seq in (1, head.seq) if head.seq]

    def _is_erased(self, original: Transaction, there: Transaction) -> bool:
        """Whether the target's scope is a copy of a history that the source has since erased."""
        last = _last_written(there)
        if not self._sent or _has(original, last):
            return False
        if there.scope in self._scopes and not original.head.seq:
            return False  # an erased scope leaves no row, so this one is damaged
        hashes = (_hash_at(there, seq) for seq in range(last.seq, there.head.seq + 1))
        if any(moves.mark(each, there.scope) in self._sent for each in hashes):
            return True
        first = _hash_at(there, 1)
        if moves.mark(first, there.scope) in self._sent and _hash_at(original, 1) != first:
            raise _RefusedError(_WRITTEN_SINCE)
        return False

    def _replace(self, original: Transaction) -> None:
        """The target is checked again under its lock, in case it has been written to."""
        with self._target.write(original.scope) as there:
            has_more = entry_rows.count(there, after=there.head.seq)
            is_earlier = _has(original, _last_written(there))
            if has_more or not (is_earlier or self._is_erased(original, there)):
                raise _RefusedError(_PARTED)
            moves.copy_scope(original, there)
            remedy = "Run `bethink audit`, and restore it from a backup."
            _require_sound(there, "in the source", remedy)

    def _move_keys(self) -> None:
        """Erasing a scope deletes its revoked keys, whose copies must not stay in force."""
        own = {moves.mark(key.digest, key.id) for key in keys.where(self._source)}
        self._record(own)
        moves.copy_keys(self._source, self._target)
        deleted = self._sent - own
        for key in keys.where(self._target):
            if moves.mark(key.digest, key.id) in deleted:
                keys.revoke(self._target, key.id, microseconds(datetime.now(UTC)))
        for scope in self._summary.erased:
            if scope not in self._summary.copied:
                keys.release(self._target, scope)

    def _record(self, marks: Iterable[str]) -> None:
        if not (new := set(marks) - self._sent) or not self._can_record:
            return
        try:
            moves.record(self._source, new)
        except StoreError as error:  # a source that can only be read can still be moved
            self._can_record = False
            logging.getLogger("bethink").warning(
                "The move was not recorded in the source, so a later move cannot carry over an "
                "erase. %s",
                error,
            )


def _is_there(original: Transaction, there: Transaction) -> bool:
    if not there.head.seq or not _has(there, original.head):
        return False
    # Vectors and usage come without an entry.
    if there.head.seq == original.head.seq and there.head.revision < original.head.revision:
        return False
    _require_sound(there, "in the target", "Erase the scope there, and move again.")
    return True


def _last_written(tx: Transaction) -> Head:
    """Return the head that a scope would have without the entries that reads appended last."""
    seq = tx.head.seq
    while row := entry_rows.get(tx, seq, *rows.EntryRow._fields):
        if not (chain.is_intact(row) and rows.EntryRow._make(row).is_automatic):
            return Head(seq, row.hash)
        seq -= 1
    return tx.head


def _hash_at(tx: Transaction, seq: int) -> bytes:
    row = entry_rows.get(tx, seq, "hash")
    return row.hash if row and isinstance(row.hash, bytes) else b""


def _has(tx: Transaction, head: Head) -> bool:
    """Whether a scope's chain begins with the chain that ends in this head."""
    return not head.seq or _hash_at(tx, head.seq) == head.hash


def _require_sound(tx: Transaction, where: str, remedy: str) -> None:
    if not (verification := verify(tx, None, silent)):
        raise _RefusedError(f"It is damaged {where}. {verification.problem} {remedy}")
