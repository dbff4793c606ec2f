"""Copy a whole store into another, row for row. A scope arrives whole or not at all."""

from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class MoveSummary:
    """It is true if the target holds all that the source does."""

    target: str
    """Without any password."""
    copied: dict[str, int] = field(default_factory=dict)
    """Each scope, with the number of its entries."""
    kept: list[str] = field(default_factory=list)
    """The scopes that were there already, and may have gone further."""
    refused: dict[str, str] = field(default_factory=dict)
    """Each scope that the target was left without, or with its own, and why."""
    changed: list[str] = field(default_factory=list)
    """The scopes that were written to in the source meanwhile."""

    def __bool__(self) -> bool:
        return not (self.refused or self.changed)


class _RefusedError(Exception):
    """Undoes the copy of one scope, and lets the others go on."""


def move(source: Database, target: Database, progress: Progress) -> MoveSummary:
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
