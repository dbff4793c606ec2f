"""Entries, and the hashes that bind each to all those before it."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from bethink.errors import InputError, StoreError
from bethink.nlp.dates.timestamps import microseconds
from bethink.progress import Progress
from bethink.storage.db.schema import entries
from bethink.storage.db.transaction import Head, Row, Transaction, scoped
from bethink.storage.ledger.records import Verification

# MERGED ledger/chain: Entries, and the hashes that bind each to all those before it.

PAYLOAD_VERSION = 1

KEPT = entries.c.payload.is_not(None)
"""The entries that have not been forgotten."""


class Kind(StrEnum):
    MESSAGE = "message"
    CORRECTION = "correction"
    RETRACTION = "retraction"
    FORGETTING = "forgetting"
    EXTRACTION = "extraction"
    DECLARATION = "declaration"


class Entry(NamedTuple):
    kind: str
    payload: Mapping[str, Any]
    target: int | None = None
    """The message that this entry is about. Forgetting that message destroys this entry too."""
    seq: int = 0
    recorded_at: int = 0


def append(tx: Transaction, drafts: Iterable[Entry]) -> list[Entry]:
    """Write the entries, and give them back with their numbers and their time."""
    now = microseconds(datetime.now(UTC))
    appended, rows, previous = [], [], tx.head.hash
    for seq, draft in enumerate(drafts, tx.head.seq + 1):
        payload = encode(draft.payload)
        salt = secrets.token_bytes(16)
        row: dict[str, Any] = {
            "seq": seq,
            "kind": str(draft.kind),
            "version": PAYLOAD_VERSION,
            "target": draft.target,
            "recorded_at": now,
            "digest": digest(salt, payload),
        }
        previous = link(previous, row)
        rows.append({**row, "hash": previous, "salt": salt, "payload": payload})
        appended.append(draft._replace(seq=seq, recorded_at=now))
    if appended:
        tx.insert(entries, rows)
        tx.set_head(seq=appended[-1].seq, hash=previous)
    return appended


def encode(payload: object) -> bytes:
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()


def digest(salt: bytes, payload: bytes) -> bytes:
    """Salted, so that once both are destroyed nobody can test a guess at the payload."""
    return hashlib.sha256(salt + payload).digest()


def link(previous: bytes, row: Mapping[Any, Any]) -> bytes:
    """An entry's hash. The scope's name is left out, so that a chain can move to another."""
    header = "{seq} {kind} {version} {target} {recorded_at}".format_map(
        {**row, "target": row["target"] or 0}
    )
    return hashlib.sha256(previous + row["digest"] + header.encode()).digest()


def is_intact(row: Any) -> bool:
    """Whether the row has the payload that its digest was made from."""
    stored = isinstance(row.salt, bytes) and isinstance(row.payload, bytes)
    return stored and digest(row.salt, row.payload) == row.digest


def holds_at(tx: Transaction, seq: int) -> bool:
    """Whether an entry is intact, and bound to its neighbours as it was written."""
    near = tx.all(tx.select(entries).where(entries.c.seq.between(seq - 1, seq + 1)))
    rows = {row.seq: row for row in near}
    if seq not in rows or not is_intact(rows[seq]) or (seq > 1 and seq - 1 not in rows):
        return False
    own, after = rows[seq], rows.get(seq + 1)
    if link(rows[seq - 1].hash if seq > 1 else Head().hash, own._mapping) != own.hash:
        return False
    return bool(link(own.hash, after._mapping) == after.hash if after else own.hash == tx.head.hash)


def decode(row: Row) -> Entry:
    if not is_intact(row):
        raise StoreError(
            f"Entry {row.seq} of scope {row.scope!r} was altered or damaged. "
            "Run `bethink verify`, and restore the store from a backup."
        )
    return Entry(row.kind, json.loads(row.payload), row.target, row.seq, row.recorded_at)


# MERGED ledger/verification: Check a scope's chain from its first entry to its head.


def verify(tx: Transaction, earlier_head: str | None, progress: Progress) -> Verification:
    wanted = _hash(earlier_head)
    destroyed = forgotten(tx)
    sound, head = 0, Head().hash
    reached = wanted in (None, head)

    def broken(problem: str, altered: int | None) -> Verification:
        return Verification(False, sound, head.hex(), altered, problem)

    for row in tx.walk(tx.select(entries), entries):
        if fault := "is missing" if row.seq != sound + 1 else alteration(row, head, destroyed):
            return broken(f"Entry {sound + 1} {fault}.", sound + 1)
        sound, head = row.seq, row.hash
        reached = reached or head == wanted
        progress("Verifying", sound, tx.head.seq)
    if sound < tx.head.seq:
        return broken(f"Entry {sound + 1} is missing: the end was cut off.", sound + 1)
    if (sound, head) != (tx.head.seq, tx.head.hash):
        return broken(f"Entry {sound} is not the head that the scope recorded.", sound)
    if not reached:
        return broken("No entry has the given head: the ledger was cut, rewritten or erased.", None)
    return Verification(True, sound, head.hex())


def alteration(row: Row, previous: bytes | None, destroyed: set[int]) -> str | None:
    """Without the `previous` hash, only its content can be checked."""
    are_hashes = isinstance(row.digest, bytes) and isinstance(previous, bytes | None)
    if not are_hashes or (previous and link(previous, row._mapping) != row.hash):
        return "was altered: its hash does not match"
    if row.payload is None:
        return None if row.seq in destroyed else "was emptied, and not by forget"
    return None if is_intact(row) else "was altered: its content does not match its digest"


def forgettings(tx: Transaction) -> Iterator[Entry]:
    """The intact ones. They are read before the chain is checked, so any may be a forgery."""
    rows = tx.walk(tx.select(entries).where(entries.c.kind == Kind.FORGETTING), entries)
    return (decode(row) for row in rows if is_intact(row))


def forgotten(tx: Transaction) -> set[int]:
    return {seq for entry in forgettings(tx) for seq in entry.payload.get("destroyed", ())}


def _hash(head: str | None) -> bytes | None:
    if head is None:
        return None
    if not isinstance(head, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", head.strip()):
        raise InputError(f"{head!r:.80} is no head. Give the 64 hex digits from an earlier verify.")
    return bytes.fromhex(head)


# MERGED ledger/declarations: Entries that are about the scope itself, such as an attribute of the user's own.

_THE_SCOPE = 0  # no message has this number, and the index of targets finds it at once
_ALL = scoped(entries).where(entries.c.target == _THE_SCOPE)


def append_declaration(tx: Transaction, payload: Mapping[str, Any]) -> None:
    append(tx, [Entry(Kind.DECLARATION, payload, _THE_SCOPE)])


def load_declarations(tx: Transaction) -> list[Entry]:
    """Oldest first."""
    return [decode(row) for row in sorted(tx.all(_ALL), key=lambda row: row.seq)]
