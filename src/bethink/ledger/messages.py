"""Read messages out of the ledger: by number, by id, and in their present state."""

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from bethink.errors import InputError, NotFoundError, StoreError
from bethink.language.times import from_microseconds
from bethink.ledger import chain, intake, tombstones
from bethink.ledger.chain import Entry, Kind
from bethink.ledger.records import Ref, StoredMessage
from bethink.storage import schema
from bethink.storage.schema import entries
from bethink.storage.transaction import Transaction, scoped

_CITATION = re.compile(r"\[([0-9]{1,18})\]")
_MESSAGES = scoped(entries).where(chain.KEPT, entries.c.kind == Kind.MESSAGE)
_REVISIONS = scoped(entries).where(
    chain.KEPT, (entries.c.kind == Kind.CORRECTION) | (entries.c.kind == Kind.RETRACTION)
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
        **{name: payload[name] for name in intake.FIELDS if name != "at"},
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


def resolve(tx: Transaction, ref: Ref) -> int:
    """The number of the message, kept or forgotten, that the reference names.

    An id comes before a number, even a forgotten id: forgetting "41" twice must not destroy
    whichever message is the forty-first.
    """
    if isinstance(ref, bool) or not isinstance(ref, str | int):
        raise InputError(f"{ref!r:.40} names no message. Give its id or its sequence number.")
    if isinstance(ref, str) and intake.is_printable(ref):
        by_id = seqs_by_id(tx, [ref]) or tombstones.find(tx, [ref])
        if by_id:
            return by_id[ref]
    if cited := _CITATION.fullmatch(str(ref)) or _CITATION.fullmatch(f"[{ref}]"):
        seq = int(cited[1])
        if tx.count(entries, entries.c.seq == seq, entries.c.kind == Kind.MESSAGE):
            return seq
    raise NotFoundError(
        f"Message {ref!r:.80} was not found in scope {tx.scope!r}. Check the id and the scope."
    )


def fetch(tx: Transaction, ref: Ref) -> StoredMessage:
    seq = resolve(tx, ref)
    if message := load(tx, [seq]).get(seq):
        return message
    raise NotFoundError(f"Message {ref!r} was not found: it has been forgotten.")
