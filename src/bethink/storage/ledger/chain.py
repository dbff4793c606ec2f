"""The hash chain: append entries to a scope's ledger, decode them, and verify them.

An entry's payload is covered by a salted digest. Its hash covers that digest, its header and the
hash of the entry before it. Forgetting destroys the payload and the salt but keeps the digest, so
the chain can still be verified afterwards.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, NamedTuple

from bethink.errors import InputError, StoreError
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.progress import Progress
from bethink.storage.db.schema import entries
from bethink.storage.db.transaction import Head, Row, Transaction, scoped_select
from bethink.storage.ledger.records import Verification

PAYLOAD_VERSION = 1

NOT_FORGOTTEN = entries.c.payload.is_not(None)
"""The condition that an entry still has its payload."""

# No message has this number, and the index on `target` finds the declarations by it at once.
_DECLARATION_TARGET = 0
_DECLARATIONS = scoped_select(entries).where(entries.c.target == _DECLARATION_TARGET)


class EntryKind(StrEnum):
    """What an entry records."""

    MESSAGE = "message"
    CORRECTION = "correction"
    RETRACTION = "retraction"
    FORGETTING = "forgetting"
    EXTRACTION = "extraction"
    DECLARATION = "declaration"


class Entry(NamedTuple):
    """One entry of the ledger. `seq` and `recorded_at` are 0 until it has been appended."""

    kind: str
    payload: Mapping[str, Any]
    target: int | None = None
    """The message that this entry is about. Forgetting that message destroys this entry too."""
    seq: int = 0
    recorded_at: int = 0


def append_entries(tx: Transaction, new_entries: Iterable[Entry]) -> list[Entry]:
    """Append entries to the chain, and return them with `seq` and `recorded_at` filled in."""
    now = to_microseconds(datetime.now(UTC))
    appended, rows, last_hash = [], [], tx.head.hash
    for seq, entry in enumerate(new_entries, tx.head.seq + 1):
        payload = encode_payload(entry.payload)
        salt = secrets.token_bytes(16)
        row: dict[str, Any] = {
            "seq": seq,
            "kind": str(entry.kind),
            "version": PAYLOAD_VERSION,
            "target": entry.target,
            "recorded_at": now,
            "digest": payload_digest(salt, payload),
        }
        last_hash = entry_hash(last_hash, row)
        rows.append({**row, "hash": last_hash, "salt": salt, "payload": payload})
        appended.append(entry._replace(seq=seq, recorded_at=now))
    if appended:
        tx.insert(entries, rows)
        tx.set_head(seq=appended[-1].seq, hash=last_hash)
    return appended


def append_declaration(tx: Transaction, payload: Mapping[str, Any]) -> None:
    """Append an entry about the scope itself, such as the definition of a custom attribute."""
    append_entries(tx, [Entry(EntryKind.DECLARATION, payload, _DECLARATION_TARGET)])


def load_declarations(tx: Transaction) -> list[Entry]:
    """Return the scope's declarations, oldest first."""
    return [entry_from_row(row) for row in sorted(tx.all(_DECLARATIONS), key=lambda row: row.seq)]


def entry_from_row(row: Row) -> Entry:
    """Return the entry in a stored row, or raise `StoreError` if its payload was altered."""
    if not is_intact(row):
        raise StoreError(
            f"Entry {row.seq} of scope {row.scope!r} was altered or damaged. "
            "Run `bethink verify`, and restore the store from a backup."
        )
    return Entry(row.kind, json.loads(row.payload), row.target, row.seq, row.recorded_at)


def encode_payload(payload: object) -> bytes:
    """Return a payload as the compact JSON that is stored and hashed."""
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()


def payload_digest(salt: bytes, payload: bytes) -> bytes:
    """Return the digest of a payload.

    It is salted so that nobody can test a guess at the payload once both have been destroyed.
    """
    return hashlib.sha256(salt + payload).digest()


def entry_hash(previous: bytes, row: Mapping[Any, Any]) -> bytes:
    """Return an entry's hash, given the hash of the previous entry.

    The hash does not cover the scope's name, so that a chain can be moved to another scope.
    """
    header = "{seq} {kind} {version} {target} {recorded_at}".format_map(
        {**row, "target": row["target"] or 0}
    )
    return hashlib.sha256(previous + row["digest"] + header.encode()).digest()


def is_intact(row: Any) -> bool:
    """Return whether a row still has the payload that its digest was made from."""
    has_payload = isinstance(row.salt, bytes) and isinstance(row.payload, bytes)
    return has_payload and payload_digest(row.salt, row.payload) == row.digest


def verify_chain(tx: Transaction, earlier_head: str | None, progress: Progress) -> Verification:
    """Check the scope's chain from its first entry to its head.

    Args:
        earlier_head: A head from an earlier verification, which some entry must still have as its
            hash. This detects a chain that was rewritten or cut together with its recorded head.
    """
    expected_hash = _parse_head(earlier_head)
    destroyed = destroyed_seqs(tx)
    verified, last_hash = 0, Head().hash
    has_expected_hash = expected_hash in (None, last_hash)

    def failure(problem: str, altered: int | None) -> Verification:
        return Verification(False, verified, last_hash.hex(), altered, problem)

    for row in tx.walk(tx.select(entries), entries):
        seq = verified + 1
        if row.seq != seq:
            return failure(f"Entry {seq} is missing.", seq)
        if fault := find_alteration(row, last_hash, destroyed):
            return failure(f"Entry {seq} {fault}.", seq)
        verified, last_hash = row.seq, row.hash
        has_expected_hash = has_expected_hash or last_hash == expected_hash
        progress("Verifying", verified, tx.head.seq)
    if verified < tx.head.seq:
        return failure(f"Entry {verified + 1} is missing: the end was cut off.", verified + 1)
    if (verified, last_hash) != (tx.head.seq, tx.head.hash):
        return failure(f"Entry {verified} is not the head that the scope recorded.", verified)
    if not has_expected_hash:
        problem = "No entry has the given head: the ledger was cut, rewritten or erased."
        return failure(problem, None)
    return Verification(True, verified, last_hash.hex())


def verify_entry(tx: Transaction, seq: int) -> bool:
    """Return whether one entry is intact and correctly chained to the entries on either side."""
    nearby = tx.all(tx.select(entries).where(entries.c.seq.between(seq - 1, seq + 1)))
    rows = {row.seq: row for row in nearby}
    if seq not in rows or not is_intact(rows[seq]) or (seq > 1 and seq - 1 not in rows):
        return False
    row, following = rows[seq], rows.get(seq + 1)
    previous_hash = rows[seq - 1].hash if seq > 1 else Head().hash
    if entry_hash(previous_hash, row._mapping) != row.hash:
        return False
    if following is None:
        return bool(row.hash == tx.head.hash)
    return bool(entry_hash(row.hash, following._mapping) == following.hash)


def find_alteration(row: Row, previous: bytes | None, destroyed: set[int]) -> str | None:
    """Return how a stored entry was altered, in words that follow "Entry 7", or None if it was not.

    Args:
        previous: The hash of the previous entry. Without it, only the payload is checked.
        destroyed: The entries that were forgotten, and so are allowed to have no payload.
    """
    are_hashes = isinstance(row.digest, bytes) and isinstance(previous, bytes | None)
    if not are_hashes or (previous and entry_hash(previous, row._mapping) != row.hash):
        return "was altered: its hash does not match"
    if row.payload is None:
        return None if row.seq in destroyed else "was emptied, and not by forget"
    return None if is_intact(row) else "was altered: its content does not match its digest"


def iter_forgetting_entries(tx: Transaction) -> Iterator[Entry]:
    """Yield the intact entries that record a `forget`.

    Their place in the chain is not checked here, so any of them may be a forgery.
    """
    rows = tx.walk(tx.select(entries).where(entries.c.kind == EntryKind.FORGETTING), entries)
    return (entry_from_row(row) for row in rows if is_intact(row))


def destroyed_seqs(tx: Transaction) -> set[int]:
    """Return the sequence numbers of all the entries that the ledger says `forget` destroyed."""
    return {
        seq for entry in iter_forgetting_entries(tx) for seq in entry.payload.get("destroyed", ())
    }


def _parse_head(head: str | None) -> bytes | None:
    if head is None:
        return None
    if not isinstance(head, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", head.strip()):
        raise InputError(
            f"Expected a head, the 64 hex digits from an earlier verify, but got {head!r:.80}."
        )
    return bytes.fromhex(head)
