"""Queries on the rows of the ledger as they are stored, without checking or decoding them.

The audit, exports and restores need these, because they must cope with a damaged chain. Code
that wants messages or findings uses `messages` or `findings`.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import bindparam

from bethink.storage.db.schema import entries
from bethink.storage.db.transaction import Row, Transaction, scoped_select
from bethink.storage.ledger.chain import NOT_FORGOTTEN, EntryKind

_SEQ = entries.c.seq
_AFTER = scoped_select(entries, "kind", "target").where(entries.c.seq > bindparam("after"))
_NON_MESSAGES_AFTER = _AFTER.where(entries.c.kind != EntryKind.MESSAGE).limit(bindparam("limit"))
_EXTRACTIONS_AFTER = _AFTER.where(entries.c.kind == EntryKind.EXTRACTION)
_EXTRACTIONS = scoped_select(entries, "target").where(entries.c.kind == EntryKind.EXTRACTION)


def walk(tx: Transaction, *columns: str, after: int = 0, step: int = 256) -> Iterator[Row]:
    """Yield the named columns, or all of them, of each entry later than `after`, in order."""
    return tx.walk(tx.select(entries, *columns), entries, after=after, step=step)


def get(tx: Transaction, seq: int, *columns: str) -> Row | None:
    """Return the named columns, or all of them, of one entry, or None if it is missing."""
    return tx.first(tx.select(entries, *columns).where(entries.c.seq == seq))


def count(tx: Transaction, *, after: int | None = None) -> int:
    """Count the rows, which in a damaged ledger may differ from the head's sequence number."""
    return tx.count(entries) if after is None else tx.count(entries, entries.c.seq > after)


def hashes_between(tx: Transaction, first: int, last: int) -> list[bytes]:
    """Return the hashes of the entries in an inclusive range."""
    return [row.hash for row in tx.all(tx.select(entries, "hash").where(_SEQ.between(first, last)))]


def kinds_and_targets(tx: Transaction, seqs: Iterable[int]) -> Iterator[Row]:
    """Yield `seq`, `kind` and `target` of those of the entries that exist."""
    return tx.where_in(tx.select(entries, "seq", "kind", "target"), _SEQ, seqs)


def unforgotten_among(
    tx: Transaction, seqs: Iterable[int], kinds: Collection[EntryKind]
) -> Iterator[Row]:
    """Yield those of the entries that have one of the kinds and have not been forgotten."""
    return tx.where_in(
        tx.select(entries).where(entries.c.kind.in_(kinds), NOT_FORGOTTEN), _SEQ, seqs
    )


def latest_revisions(tx: Transaction, limit: int) -> Sequence[Row]:
    """Return `seq` and `target` of the latest corrections and retractions, latest first."""
    kinds = entries.c.kind.in_([EntryKind.CORRECTION, EntryKind.RETRACTION])
    statement = tx.select(entries, "seq", "target").where(kinds, NOT_FORGOTTEN)
    return tx.all(statement.order_by(_SEQ.desc()).limit(limit))


def last_correction(tx: Transaction, message: int) -> Row | None:
    """Return a message's latest correction, if it has one."""
    conditions = (
        NOT_FORGOTTEN,
        entries.c.kind == EntryKind.CORRECTION,
        entries.c.target == message,
    )
    return tx.first(tx.select(entries).where(*conditions).order_by(_SEQ.desc()))


def extractions(tx: Transaction, *, of: int | None = None) -> Iterator[Row]:
    """Yield the unforgotten extraction entries of the message `of`, or of all, in order."""
    statement = tx.select(entries).where(NOT_FORGOTTEN, entries.c.kind == EntryKind.EXTRACTION)
    return tx.walk(statement if of is None else statement.where(entries.c.target == of), entries)


def extractions_between(tx: Transaction, first: int, last: int) -> Sequence[Row]:
    """Return `seq`, `target` and `payload` of unforgotten extractions in a range, latest first."""
    statement = tx.select(entries, "seq", "target", "payload")
    statement = statement.where(
        NOT_FORGOTTEN, entries.c.kind == EntryKind.EXTRACTION, _SEQ.between(first, last)
    )
    return tx.all(statement.order_by(_SEQ.desc()))


def extracted_after(tx: Transaction, seq: int) -> set[int]:
    """Return the messages that have an extraction entry later than `seq`."""
    return {row.target for row in tx.all(_EXTRACTIONS_AFTER, after=seq)}


def count_extractions(tx: Transaction, messages: Iterable[int]) -> int:
    """Count the extraction entries of the given messages."""
    return len(list(tx.where_in(_EXTRACTIONS, entries.c.target, messages)))


def non_messages_after(tx: Transaction, seq: int, limit: int) -> Sequence[Row]:
    """Return `kind` and `target` of entries later than `seq` that are not messages."""
    return tx.all(_NON_MESSAGES_AFTER, after=seq, limit=limit)


def append_verbatim(tx: Transaction, rows: Sequence[Mapping[str, Any]]) -> None:
    """Append rows that were hashed in another store, and move the head to the last of them."""
    tx.insert(entries, rows)
    tx.set_head(seq=rows[-1]["seq"], hash=rows[-1]["hash"])


def delete_after(tx: Transaction, seq: int) -> None:
    """Delete the entries later than `seq`. The caller must then append others in their place."""
    tx.delete(entries, entries.c.seq > seq)
