"""Check a scope's chain from its first entry to its head."""

import re
from collections.abc import Iterator

from bethink.errors import InputError
from bethink.ledger import chain
from bethink.ledger.records import Verification
from bethink.progress import Progress
from bethink.storage.schema import entries
from bethink.storage.transaction import Head, Row, Transaction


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
    if not are_hashes or (previous and chain.link(previous, row._mapping) != row.hash):
        return "was altered: its hash does not match"
    if row.payload is None:
        return None if row.seq in destroyed else "was emptied, and not by forget"
    return None if chain.is_intact(row) else "was altered: its content does not match its digest"


def forgettings(tx: Transaction) -> Iterator[chain.Entry]:
    """The intact ones. They are read before the chain is checked, so any may be a forgery."""
    rows = tx.walk(tx.select(entries).where(entries.c.kind == chain.Kind.FORGETTING), entries)
    return (chain.decode(row) for row in rows if chain.is_intact(row))


def forgotten(tx: Transaction) -> set[int]:
    return {seq for entry in forgettings(tx) for seq in entry.payload.get("destroyed", ())}


def _hash(head: str | None) -> bytes | None:
    if head is None:
        return None
    if not isinstance(head, str) or not re.fullmatch(r"[0-9a-fA-F]{64}", head.strip()):
        raise InputError(f"{head!r:.80} is no head. Give the 64 hex digits from an earlier verify.")
    return bytes.fromhex(head)
