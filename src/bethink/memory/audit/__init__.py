"""Hold a store to its invariants, and restore from the ledger what does not keep them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bethink.memory.audit import checks
from bethink.memory.audit.checks import Contents, Stretch
from bethink.memory.audit.report import Audit, Breach, Fault, Invariant
from bethink.memory.engine import Engine
from bethink.progress import Progress
from bethink.storage.db import database
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, chain, entry_rows, records

# MERGED auditing/auditor: Run every check over a scope, a stretch of its ledger at a time, and mend what can be mended.

_STRETCH = 500


def audit(engine: Engine, scopes: Sequence[str], *, repair: bool) -> Audit:
    breaches, repaired, operations, count = list[Breach](), list[Breach](), 0, 0
    for scope in scopes:
        found, size = _examine(engine, scope)
        if repair and any(each.mend for each in found):
            mended, written = _repair(engine, scope)
            repaired += (_breach(scope, each) for each in mended)
            operations += written
            found, size = _examine(engine, scope)
        breaches += (_breach(scope, each) for each in found)
        count += size
    for name in database.missing(engine.database):  # last, since a unique one needs sound rows
        problem = f"The database's index {name} is missing."
        (repaired if repair else breaches).append(
            Breach(Invariant.PROVENANCE.value, "", None, problem, True)
        )
        if repair:
            database.create(engine.database, name)
            operations += 1
    tally = Counter(each.invariant for each in breaches)
    invariants = {each.value: tally[each] for each in Invariant}
    return Audit(not breaches, count, invariants, breaches, repaired, operations)


def _examine(engine: Engine, scope: str) -> tuple[list[Fault], int]:
    with engine.database.read(scope) as tx:
        found = _of_messages(tx, engine.progress)
        return found + _of_scope(tx, found), entry_rows.count(tx)


def _repair(engine: Engine, scope: str) -> tuple[list[Fault], int]:
    """It looks again under the scope's lock, so that it undoes no other writer's work."""
    with engine.database.write(scope) as tx:
        found = _of_messages(tx, engine.progress)
        in_order = sorted(found, key=lambda each: each.adds)
        operations = sum(each.mend(tx) for each in in_order if each.mend)
        wider = _of_scope(tx, [each for each in found if not each.mend])
        operations += sum(each.mend(tx) for each in wider if each.mend)
        tx.start_epoch()
    if not any(each.invariant == Invariant.APPEND_ONLY for each in found):
        engine.settle(scope, local=True)
    return [each for each in (*found, *wider) if each.mend], operations


def _of_scope(tx: Transaction, found: Sequence[Fault]) -> list[Fault]:
    is_whole = not any(each.invariant == Invariant.APPEND_ONLY for each in found)
    return list(checks.scope_wide(tx, ledger_is_whole=is_whole, claims_are_sound=not found))


def _of_messages(tx: Transaction, progress: Progress) -> list[Fault]:
    found = list(checks.entry_faults(tx))
    unsound = {each.seq for each in found if each.seq and each.invariant == Invariant.APPEND_ONLY}
    found += _of_altered_procedures(tx, unsound)
    said, suspect = Contents(unsound | chain.forgotten(tx)), _resting_on(tx, unsound)
    seqs = [row.seq for row in checks.numbered(tx, "seq")]
    first, last_unknown = None, _last_unknown(tx, found)
    for some in batches(seqs, _STRETCH):
        stretch = Stretch.read(tx, some, suspect, first)
        for seq in () if unsound else stretch.unreadable:
            problem = f"Entry {seq}, or one about it, cannot be read."
            found.append(Fault(Invariant.PROVENANCE, seq, problem))
        found += (fault for message in stretch.messages for fault in said.faults(message))
        found += checks.unquoted(stretch.readings)
        in_doubt = {seq for seq in some if seq < last_unknown}
        found += (
            fault._replace(mend=None) if fault.seq in in_doubt else fault
            for fault in checks.derived_faults(tx, stretch)
        )
        first = some[-1] + 1
        progress("Auditing", some[-1], seqs[-1])
    return found + list(checks.derived_faults(tx, Stretch.read(tx, [], suspect, first)))


def _last_unknown(tx: Transaction, found: Sequence[Fault]) -> int:
    """The last lost entry that was no message.

    It may have corrected or retracted any before it, and their rows are all that is left of that.
    """
    gaps = [each.lost for each in found if each.lost]
    listed = set(catalogue.walk(tx)) if gaps else set()
    return max((next((n for n in reversed(gap) if n not in listed), 0) for gap in gaps), default=0)


def _resting_on(tx: Transaction, unsound: set[int]) -> set[int]:
    """The messages from which nothing may be derived anew, since it could be a forger's."""
    return {seq for row in entry_rows.among(tx, unsound) for seq in (row.seq, row.target)}


def _of_altered_procedures(tx: Transaction, unsound: set[int]) -> Iterator[Fault]:
    for seq, kind in catalogue.values(tx, "kind", sorted(unsound)).items():
        if kind in records.GENERATED:
            problem = f"The {kind} in entry {seq} is not as it was recorded."
            yield Fault(Invariant.REPLAY_INTEGRITY, seq, problem)


def _breach(scope: str, fault: Fault) -> Breach:
    return Breach(fault.invariant.value, scope, fault.seq, fault.problem, fault.mend is not None)
