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


def numbered(tx: Transaction, *columns: str) -> Iterator[Row]:
    """In order. SQLite lets a number be anything, and such an entry counts as missing."""
    return (r for r in tx.walk(tx.select(entries, *columns), entries) if isinstance(r.seq, int))


def faults(tx: Transaction) -> Iterator[Fault]:
    """Unlike `verify`, it goes on past the first."""
    forgotten, messages = verification.forgotten(tx), set[int]()
    seq, hash = 0, Head().hash
    for row in numbered(tx):
        if row.seq != seq + 1:
            gap = range(seq + 1, row.seq)
            which = f"Entry {seq + 1} is" if len(gap) < 2 else f"Entries {gap[0]} to {gap[-1]} are"
            yield Fault(Invariant.APPEND_ONLY, seq + 1, f"{which} missing.", lost=gap)
            yield Fault(
                Invariant.ORDERING, row.seq, f"Entry {row.seq} does not follow entry {seq}."
            )
        if problem := verification.alteration(row, hash if row.seq == seq + 1 else None, forgotten):
            is_bound = _is_bound(row, hash)
            lost = range(0) if is_bound else range(row.seq, row.seq + 1)
            yield Fault(Invariant.APPEND_ONLY, row.seq, f"Entry {row.seq} {problem}.", lost=lost)
            yield from () if is_bound else _displaced(tx, row)
        yield from _misdirected(row, messages)
        messages |= {row.seq} if row.kind == Kind.MESSAGE else set()
        seq, hash = row.seq, row.hash
    yield from _of_head(tx.head, seq, hash)


def _of_head(head: Head, seq: int, hash: bytes) -> Iterator[Fault]:
    if head.seq == seq:
        if hash != head.hash:
            problem = f"Entry {seq} is not the head that the scope recorded."
            yield Fault(Invariant.APPEND_ONLY, seq, problem)
    elif isinstance(head.seq, int) and seq < head.seq and hash != head.hash:
        problem = f"The entries after {seq} are missing: the end was cut off."
        yield Fault(Invariant.APPEND_ONLY, seq + 1, problem, lost=range(seq + 1, head.seq + 1))
    else:
        problem = f"The scope's head stands at entry {head.seq}, and its ledger ends at {seq}."
        yield Fault(Invariant.ORDERING, None, problem, partial(_move_head, seq, hash))


def _is_bound(row: Row, previous: object, **instead: int) -> bool:
    """Whether its number, kind and target are those that it was written with."""
    if not (isinstance(previous, bytes) and isinstance(row.digest, bytes)):
        return False
    return bool(chain.link(previous, {**row._mapping, **instead}) == row.hash)


def _displaced(tx: Transaction, row: Row) -> Iterator[Fault]:
    """An entry that was written under a neighbouring number has been moved."""
    near = tx.all(tx.select(entries, "hash").where(entries.c.seq.between(row.seq - 9, row.seq + 9)))
    befores = [Head().hash, *(each.hash for each in near)]
    for seq in set(range(row.seq - 8, row.seq + 9)) - {row.seq}:
        if any(_is_bound(row, each, seq=seq) for each in befores):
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
