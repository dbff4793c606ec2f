"""Read messages out of the ledger: by number, by id, and in their present state."""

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
from bethink.storage.db.transaction import Transaction, scoped
from bethink.storage.ledger import chain, validation
from bethink.storage.ledger.chain import Entry, Kind
from bethink.storage.ledger.records import Ref, StoredMessage

# MERGED ledger/tombstones: Opaque marks of forgotten ids, so that importing the same file again revives nothing.


def marks(tx: Transaction, ids: Iterable[str]) -> dict[str, str]:
    """Keyed by the scope's first hash, so that one id has unrelated marks in two scopes."""
    first = tx.first(tx.select(entries, "hash").where(entries.c.seq == 1))
    key = first.hash if first else b""
    return {id: hmac.digest(key, id.encode(), "sha256")[:16].hex() for id in ids}


def lay(tx: Transaction, seqs_by_mark: Mapping[str, int]) -> None:
    tx.insert(tombstones, ({"mark": mark, "seq": seq} for mark, seq in seqs_by_mark.items()))


def find(tx: Transaction, ids: Iterable[str]) -> dict[str, int]:
    """Those of the ids that were forgotten, with the numbers that they had."""
    if not has_tombstones(tx):
        return {}
    by_mark = {mark: id for id, mark in marks(tx, ids).items()}
    rows = tx.among(tx.select(tombstones), tombstones.c.mark, by_mark)
    return {by_mark[row.mark]: row.seq for row in rows}


def has_tombstones(tx: Transaction) -> bool:
    """Return whether any message of the scope has been forgotten."""
    return tx.first(tx.select(tombstones)) is not None


def has_any_mark(tx: Transaction, marks: Iterable[str]) -> bool:
    """Return whether a tombstone already has one of these marks."""
    return any(tx.among(tx.select(tombstones), tombstones.c.mark, marks))


def forgotten_among(tx: Transaction, seqs: Iterable[int]) -> set[int]:
    """Return those of the sequence numbers that have a tombstone."""
    return {row.seq for row in tx.among(tx.select(tombstones, "seq"), tombstones.c.seq, seqs)}


def expected_tombstones(tx: Transaction) -> tuple[Table, list[dict[str, object]]]:
    """Return the table of tombstones, and the rows that the ledger says it should have."""
    marks = (entry.payload.get("tombstones", {}) for entry in chain.forgettings(tx))
    return tombstones, [{"mark": mark, "seq": seq} for each in marks for mark, seq in each.items()]


# MERGED ledger/messages: Read messages out of the ledger: by number, by id, and in their present state.

_CITATION = re.compile(r"\[([0-9]{1,18})\]")
_MESSAGES = scoped(entries).where(chain.KEPT, entries.c.kind == Kind.MESSAGE)
_REVISIONS = scoped(entries).where(
    chain.KEPT, (entries.c.kind == Kind.CORRECTION) | (entries.c.kind == Kind.RETRACTION)
)
_ID = schema.messages.c.id
# The range lets the index skip every id that does not begin with a digit.
_NUMERIC_IDS = scoped(schema.messages, "id").where(
    _ID >= "0", _ID < ":", func.ltrim(_ID, "0123456789") == ""
)


def load(tx: Transaction, seqs: Iterable[int]) -> dict[int, StoredMessage]:
    """From the entries alone. A number that is not a kept message is left out."""
    rows = tx.among(_MESSAGES, entries.c.seq, seqs)
    found = {row.seq: from_entry(chain.decode(row)) for row in rows}
    for row in sorted(tx.among(_REVISIONS, entries.c.target, found), key=lambda row: row.seq):
        found[row.target] = revised(found[row.target], chain.decode(row))
    return dict(sorted(found.items()))


def load_all(tx: Transaction, seqs: set[int]) -> dict[int, StoredMessage]:
    """For numbers that a projection holds, which the ledger must therefore have."""
    found = load(tx, seqs)
    if missing := seqs - found.keys():
        raise StoreError(
            f"Entry {min(missing)} of scope {tx.scope!r} is indexed, but is not in the ledger. "
            "Run `bethink verify`, then `bethink rebuild`."
        )
    return found


def from_entry(entry: Entry) -> StoredMessage:
    payload = entry.payload
    return StoredMessage(
        **{name: payload[name] for name in validation.FIELDS if name != "at"},
        at=datetime.fromisoformat(payload["at"]),
        **{name: payload[name] for name in ("kind", "details") if name in payload},
        seq=entry.seq,
        recorded_at=from_microseconds(entry.recorded_at),
    )


def revised(message: StoredMessage, entry: Entry) -> StoredMessage:
    if entry.kind == Kind.RETRACTION:
        return replace(message, state="retracted", expired="expired" in entry.payload)
    earlier = (*message.earlier_texts, message.text)
    text = entry.payload["text"]
    return replace(message, text=text, state="corrected", expired=False, earlier_texts=earlier)


def seqs_by_id(tx: Transaction, ids: Iterable[str]) -> dict[str, int]:
    statement = tx.select(schema.messages, "id", "seq")
    return {row.id: row.seq for row in tx.among(statement, schema.messages.c.id, ids)}


def written_since(tx: Transaction, seqs: Collection[int], since: int) -> set[int]:
    """Return those of the messages that were said or corrected at or after that microsecond."""
    catalogue = schema.messages
    said = tx.select(catalogue, "seq").where(catalogue.c.at >= since)
    corrected = tx.select(entries, "target").where(
        chain.KEPT, entries.c.kind == Kind.CORRECTION, entries.c.recorded_at >= since
    )
    rows = [*tx.among(said, catalogue.c.seq, seqs), *tx.among(corrected, entries.c.target, seqs)]
    return {seq for (seq,) in rows}


def resolve(tx: Transaction, ref: Ref, *, to_change: bool = False) -> int:
    """Return the sequence number of the message, kept or forgotten, that the reference names.

    "[41]" is always a citation. "41" is an id, and stands for the citation only in a scope where no
    id is made of digits. The integer 41 is the citation too, but in such a scope it might equally
    be an id, so it is accepted `to_change` a message only if it cannot be mistaken.
    """
    if isinstance(ref, bool) or not isinstance(ref, str | int):
        raise InputError(f"{ref!r:.40} names no message. Give its id or its sequence number.")
    if citation := _CITATION.fullmatch(str(ref)):
        seq = _with_number(tx, int(citation[1]))
    elif _CITATION.fullmatch(f"[{ref}]"):
        seq = _resolve_bare_number(tx, ref, to_change)
    else:
        seq = _with_id(tx, str(ref))
    if seq is None:
        raise NotFoundError(
            f"Message {ref!r:.80} was not found in scope {tx.scope!r}. Check the id and the scope."
        )
    return seq


def _resolve_bare_number(tx: Transaction, ref: Ref, to_change: bool) -> int | None:
    by_id, by_number = _with_id(tx, str(ref)), _with_number(tx, int(ref))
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


def _with_id(tx: Transaction, id: str) -> int | None:
    """A forgotten id counts, so that forgetting "41" twice cannot destroy a second message."""
    if not validation.is_printable(id):
        return None
    return (seqs_by_id(tx, [id]) or find(tx, [id])).get(id)


def _with_number(tx: Transaction, seq: int) -> int | None:
    return seq if tx.count(entries, entries.c.seq == seq, entries.c.kind == Kind.MESSAGE) else None


def fetch(tx: Transaction, ref: Ref, *, to_change: bool = False) -> StoredMessage:
    seq = resolve(tx, ref, to_change=to_change)
    if message := load(tx, [seq]).get(seq):
        return message
    raise NotFoundError(f"Message {ref!r} was not found: it has been forgotten.")
