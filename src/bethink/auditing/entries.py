"""The ledger itself: nothing altered, nothing lost, and everything after what it points at."""

from collections.abc import Iterator
from functools import partial

from bethink.auditing.faults import Fault
from bethink.auditing.records import Invariant
from bethink.ledger import chain, verification
from bethink.ledger.chain import Kind
from bethink.storage.schema import entries
from bethink.storage.transaction import Head, Row, Transaction

_REVISIONS = (Kind.CORRECTION, Kind.RETRACTION)


def faults(tx: Transaction) -> Iterator[Fault]:
    """Unlike `verify`, it goes on past the first."""
    forgotten, messages = verification.forgotten(tx), set[int]()
    seq, hash = 0, Head().hash
    for row in tx.walk(tx.select(entries), entries):
        if row.seq != seq + 1:
            lost = (
                f"Entry {seq + 1} is"
                if row.seq == seq + 2
                else f"Entries {seq + 1} to {row.seq - 1} are"
            )
            yield Fault(Invariant.APPEND_ONLY, seq + 1, f"{lost} missing.")
            yield Fault(
                Invariant.ORDERING, row.seq, f"Entry {row.seq} does not follow entry {seq}."
            )
        if problem := verification.alteration(row, hash if row.seq == seq + 1 else None, forgotten):
            yield Fault(Invariant.APPEND_ONLY, row.seq, f"Entry {row.seq} {problem}.")
            yield from _displaced(tx, row, hash)
        yield from _misdirected(row, messages)
        messages |= {row.seq} if row.kind == Kind.MESSAGE else set()
        seq, hash = row.seq, row.hash
    if seq < tx.head.seq:
        problem = f"The entries after {seq} are missing: the end was cut off."
        yield Fault(Invariant.APPEND_ONLY, seq + 1, problem)
    elif seq > tx.head.seq:
        problem = f"The scope's head stands at entry {tx.head.seq}, and its ledger ends at {seq}."
        yield Fault(Invariant.ORDERING, None, problem, partial(_move_head, seq, hash))
    elif hash != tx.head.hash:
        yield Fault(
            Invariant.APPEND_ONLY, seq, f"Entry {seq} is not the head that the scope recorded."
        )


def _displaced(tx: Transaction, row: Row, previous: bytes) -> Iterator[Fault]:
    """An entry that was written under a neighbouring number has been moved."""
    if not isinstance(row.digest, bytes) or chain.link(previous, row._mapping) == row.hash:
        return
    near = tx.all(tx.select(entries, "hash").where(entries.c.seq.between(row.seq - 9, row.seq + 9)))
    befores = [Head().hash, *(each.hash for each in near if isinstance(each.hash, bytes))]
    for seq in set(range(row.seq - 8, row.seq + 9)) - {row.seq}:
        if any(chain.link(each, {**row._mapping, "seq": seq}) == row.hash for each in befores):
            yield Fault(Invariant.ORDERING, row.seq, f"Entry {row.seq} was written as entry {seq}.")


def _misdirected(row: Row, messages: set[int]) -> Iterator[Fault]:
    if row.kind not in (*_REVISIONS, Kind.EXTRACTION) or row.target in messages:
        return
    if isinstance(row.target, int) and row.target >= row.seq:
        yield Fault(Invariant.ORDERING, row.seq, f"Entry {row.seq} is about a later entry.")
    else:
        broken = Invariant.REVISION_HISTORY if row.kind in _REVISIONS else Invariant.PROVENANCE
        yield Fault(broken, row.seq, f"Entry {row.seq}, a {row.kind}, is about no message.")


def _move_head(seq: int, hash: bytes, tx: Transaction) -> int:
    tx.set_head(seq=seq, hash=hash)
    return 1
