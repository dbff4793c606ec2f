"""Entries, and the hashes that bind each to all those before it."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from bethink.errors import StoreError
from bethink.language.times import microseconds
from bethink.storage.schema import entries
from bethink.storage.transaction import Head, Row, Transaction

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
