"""Copy a whole store into another, row for row. A scope arrives whole or not at all."""

import os
from contextlib import closing

from bethink.errors import InputError
from bethink.exporting.summaries import MoveSummary
from bethink.ledger.verification import verify
from bethink.progress import Progress, silent
from bethink.storage import copying
from bethink.storage.database import Database
from bethink.storage.schema import entries
from bethink.storage.transaction import Head, Transaction

_PARTED = (
    "The target holds another history under this name. To replace that, export what you need of "
    "it, erase the scope there, and move again."
)


class _RefusedError(Exception):
    """Undoes the copy of one scope, and lets the others go on."""


def move(source: Database, to: str | os.PathLike[str], progress: Progress) -> MoveSummary:
    with closing(Database(to)) as target:
        if to == ":memory:" or target.location == source.location:
            raise InputError("The store cannot be moved there. Name another file or database.")
        return _move(source, target, progress)


def _move(source: Database, target: Database, progress: Progress) -> MoveSummary:
    summary, seen, scopes = MoveSummary(target.location), dict[str, Head](), source.every_scope()
    replaced = 0
    for done, scope in enumerate(scopes, 1):
        with source.read(scope) as original:
            seen[scope] = original.head
            try:
                if _is_there(original, target):
                    summary.kept.append(scope)
                else:
                    replaced += _copy(original, target)
                    summary.copied[scope] = original.head.seq
            except _RefusedError as refusal:
                summary.refused[scope] = str(refusal)
        progress("Moving", done, len(scopes))
    copying.copy_keys(source, target)
    if replaced:
        target.scrub()  # an earlier copy may have had what has been forgotten since
    for scope in sorted({*scopes, *source.every_scope()}):
        with source.read(scope) as original:
            if original.head != seen.get(scope):
                summary.changed.append(scope)
    return summary


def _is_there(original: Transaction, target: Database) -> bool:
    with target.read(original.scope) as there:
        if not there.head.seq or not _begins_with(there, original.head):
            return False
        # Vectors and usage come without an entry.
        if there.head.seq == original.head.seq and there.head.revision < original.head.revision:
            return False
        _require_sound(there, "in the target", "Erase the scope there, and move again.")
        return True


def _copy(original: Transaction, target: Database) -> int:
    """Gives the number of rows that the copy took the place of."""
    with target.write(original.scope) as there:
        has_more = there.count(entries, entries.c.seq > there.head.seq)
        if has_more or not _begins_with(original, there.head):
            raise _RefusedError(_PARTED)
        replaced = copying.copy_scope(original, there)
        _require_sound(there, "in the source", "Run `bethink audit`, and restore it from a backup.")
    return replaced


def _begins_with(tx: Transaction, head: Head) -> bool:
    return not head.seq or bool(
        tx.count(entries, entries.c.seq == head.seq, entries.c.hash == head.hash)
    )


def _require_sound(tx: Transaction, where: str, remedy: str) -> None:
    if not (verification := verify(tx, None, silent)):
        raise _RefusedError(f"It is damaged {where}. {verification.problem} {remedy}")
