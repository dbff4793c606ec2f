"""Look up messages in the ledger, by sequence number, id or citation, in their current state.

A forgotten message leaves a tombstone, which maps an opaque mark of its id to its sequence number.
So its id can still be recognised without being stored, and importing the same file again does not
bring the message back.
"""

import hmac
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Table, func

from bethink.errors import InputError, NotFoundError, StoreError
from bethink.nlp.dates.timestamps import from_microseconds
from bethink.storage.db import schema
from bethink.storage.db.schema import entries, tombstones
from bethink.storage.db.transaction import Transaction, scoped_select
from bethink.storage.ledger import chain, validation
from bethink.storage.ledger.chain import NOT_FORGOTTEN, Entry, EntryKind
from bethink.storage.ledger.records import Ref, StoredMessage

_CITATION = re.compile(r"\[([0-9]{1,18})\]")
_MESSAGES = scoped_select(entries).where(NOT_FORGOTTEN, entries.c.kind == EntryKind.MESSAGE)
_REVISIONS = scoped_select(entries).where(
    NOT_FORGOTTEN,
    (entries.c.kind == EntryKind.CORRECTION) | (entries.c.kind == EntryKind.RETRACTION),
)
_ID = schema.messages.c.id
# The range lets the index skip every id that does not begin with a digit.
_NUMERIC_IDS = scoped_select(schema.messages, "id").where(
    _ID >= "0", _ID < ":", func.ltrim(_ID, "0123456789") == ""
)


def load(tx: Transaction, seqs: Iterable[int]) -> dict[int, StoredMessage]:
    """Return messages by sequence number, in order, with corrections and retractions applied.

    This reads only the ledger's entries. A number is left out if its entry is not a message, or has
    been forgotten.
    """
    rows = tx.where_in(_MESSAGES, entries.c.seq, seqs)
    by_seq = {row.seq: from_entry(chain.entry_from_row(row)) for row in rows}
    for row in sorted(tx.where_in(_REVISIONS, entries.c.target, by_seq), key=lambda row: row.seq):
        by_seq[row.target] = apply_revision(by_seq[row.target], chain.entry_from_row(row))
    return dict(sorted(by_seq.items()))


def load_required(tx: Transaction, seqs: set[int]) -> dict[int, StoredMessage]:
    """Return messages by sequence number, and raise `StoreError` if any is missing.

    Use this for numbers that came from a projection, where a missing message means damage.
    """
    by_seq = load(tx, seqs)
    if missing := seqs - by_seq.keys():
        raise StoreError(
            f"Entry {min(missing)} of scope {tx.scope!r} is indexed, but is not in the ledger. "
            "Run `bethink verify`, then `bethink rebuild`."
        )
    return by_seq


def fetch(tx: Transaction, ref: Ref, *, to_change: bool = False) -> StoredMessage:
    """Return the message with an id or a citation, which is interpreted as in `resolve`.

    Raises `NotFoundError` if there is no such message, or if it has been forgotten.
    """
    seq = resolve(tx, ref, to_change=to_change)
    if message := load(tx, [seq]).get(seq):
        return message
    raise NotFoundError(f"Message {ref!r} was not found: it has been forgotten.")


def resolve(tx: Transaction, ref: Ref, *, to_change: bool = False) -> int:
    """Return the sequence number of the message with an id or a citation, even a forgotten one.

    "[41]" is always a citation. "41" is an id, and is read as a citation only in a scope that has
    no numeric ids. The integer 41 is a citation too, but where ids are numeric it might be meant as
    an id, so with `to_change` it is accepted only if it is unambiguous.
    """
    if isinstance(ref, bool) or not isinstance(ref, str | int):
        raise invalid_ref_error(ref)
    if citation := _CITATION.fullmatch(str(ref)):
        seq = _look_up_number(tx, int(citation[1]))
    elif _CITATION.fullmatch(f"[{ref}]"):
        seq = _resolve_bare_number(tx, ref, to_change)
    else:
        seq = _look_up_id(tx, str(ref))
    if seq is None:
        raise NotFoundError(
            f"Message {ref!r:.80} was not found in scope {tx.scope!r}. Check the id and the scope."
        )
    return seq


def invalid_ref_error(value: object) -> InputError:
    """Return the error for a value that cannot refer to a message."""
    return InputError(f"Expected a message's id or sequence number, but got {value!r:.40}.")


def seqs_by_id(tx: Transaction, ids: Iterable[str]) -> dict[str, int]:
    """Return the sequence number for each id that is in use. Forgotten ids are left out."""
    statement = tx.select(schema.messages, "id", "seq")
    return {row.id: row.seq for row in tx.where_in(statement, _ID, ids)}


def written_since(tx: Transaction, seqs: Collection[int], since: int) -> set[int]:
    """Return those of the messages that were said or corrected at or after a microsecond."""
    catalogue = schema.messages
    said = tx.select(catalogue, "seq").where(catalogue.c.at >= since)
    corrected = tx.select(entries, "target").where(
        NOT_FORGOTTEN, entries.c.kind == EntryKind.CORRECTION, entries.c.recorded_at >= since
    )
    rows = [
        *tx.where_in(said, catalogue.c.seq, seqs),
        *tx.where_in(corrected, entries.c.target, seqs),
    ]
    return {seq for (seq,) in rows}


def from_entry(entry: Entry) -> StoredMessage:
    """Return the message in an entry as it was first written, without any revisions."""
    payload = entry.payload
    return StoredMessage(
        **{name: payload[name] for name in validation.MESSAGE_FIELDS if name != "at"},
        at=datetime.fromisoformat(payload["at"]),
        **{name: payload[name] for name in ("kind", "details") if name in payload},
        seq=entry.seq,
        recorded_at=from_microseconds(entry.recorded_at),
    )


def apply_revision(message: StoredMessage, revision: Entry) -> StoredMessage:
    """Return a message as it is after a correction or a retraction."""
    if revision.kind == EntryKind.RETRACTION:
        return replace(message, state="retracted", expired="expired" in revision.payload)
    earlier = (*message.earlier_texts, message.text)
    text = revision.payload["text"]
    return replace(message, text=text, state="corrected", expired=False, earlier_texts=earlier)


def find_forgotten_ids(tx: Transaction, ids: Iterable[str]) -> dict[str, int]:
    """Return those of the ids that were forgotten, each with its message's sequence number."""
    if not has_tombstones(tx):
        return {}
    id_by_mark = {mark: id for id, mark in tombstone_marks(tx, ids).items()}
    rows = tx.where_in(tx.select(tombstones), tombstones.c.mark, id_by_mark)
    return {id_by_mark[row.mark]: row.seq for row in rows}


def forgotten_among(tx: Transaction, seqs: Iterable[int]) -> set[int]:
    """Return those of the sequence numbers that have a tombstone."""
    return {row.seq for row in tx.where_in(tx.select(tombstones, "seq"), tombstones.c.seq, seqs)}


def has_tombstones(tx: Transaction) -> bool:
    """Return whether any message of the scope has been forgotten."""
    return tx.first(tx.select(tombstones)) is not None


def has_any_tombstone_mark(tx: Transaction, marks: Iterable[str]) -> bool:
    """Return whether a tombstone already has one of these marks."""
    return any(tx.where_in(tx.select(tombstones), tombstones.c.mark, marks))


def tombstone_marks(tx: Transaction, ids: Iterable[str]) -> dict[str, str]:
    """Return the mark that a tombstone would have for each id.

    A mark is an HMAC keyed by the scope's first hash, so an id has unrelated marks in two scopes.
    """
    first_entry = tx.first(tx.select(entries, "hash").where(entries.c.seq == 1))
    key = first_entry.hash if first_entry else b""
    return {id: hmac.digest(key, id.encode(), "sha256")[:16].hex() for id in ids}


def add_tombstones(tx: Transaction, seqs_by_mark: Mapping[str, int]) -> None:
    """Store a tombstone for each mark."""
    tx.insert(tombstones, ({"mark": mark, "seq": seq} for mark, seq in seqs_by_mark.items()))


def clear_tombstones(tx: Transaction) -> int:
    """Delete the scope's tombstones, and return how many there were."""
    return tx.delete(tombstones)


def expected_tombstones(tx: Transaction) -> tuple[Table, list[dict[str, object]]]:
    """Return the table of tombstones, and the rows that the ledger says it should have."""
    return tombstones, [
        {"mark": mark, "seq": seq}
        for entry in chain.iter_forgetting_entries(tx)
        for mark, seq in entry.payload.get("tombstones", {}).items()
    ]


def _resolve_bare_number(tx: Transaction, ref: Ref, to_change: bool) -> int | None:
    """Resolve 41 or "41", which may be an id or a citation."""
    by_id, by_number = _look_up_id(tx, str(ref)), _look_up_number(tx, int(ref))
    if by_number in (None, by_id) or (by_id and isinstance(ref, str)):
        return by_id
    if (isinstance(ref, int) and not to_change) or not (by_id or tx.first(_NUMERIC_IDS)):
        return by_number
    if by_id:
        raise InputError(
            f"{ref} is the id of one message and the citation of another. "
            f'Write "{ref}" for the id, or "[{ref}]" for the citation.'
        )
    raise NotFoundError(
        f"No message has the id {ref} in scope {tx.scope!r}, where ids are numbers. "
        f'For the message that is cited by that number, write "[{ref}]".'
    )


def _look_up_id(tx: Transaction, id: str) -> int | None:
    if not validation.is_printable(id):
        return None
    # A forgotten id still resolves, so that forgetting "41" twice cannot destroy message [41].
    return (seqs_by_id(tx, [id]) or find_forgotten_ids(tx, [id])).get(id)


def _look_up_number(tx: Transaction, seq: int) -> int | None:
    return (
        seq
        if tx.count(entries, entries.c.seq == seq, entries.c.kind == EntryKind.MESSAGE)
        else None
    )
