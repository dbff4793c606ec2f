"""`audit`: run every check over a scope, a batch at a time, and repair what the ledger can."""

from collections import Counter
from collections.abc import Iterator, Sequence

from bethink.memory.audit import checks
from bethink.memory.audit.checks import Batch, Fault, MessageChecker
from bethink.memory.engine import Engine
from bethink.memory.reports import Audit, Breach, Invariant
from bethink.progress import Progress
from bethink.storage.db import database
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, chain, entry_rows, records

_BATCH_SIZE = 500


def audit(engine: Engine, scopes: Sequence[str], *, repair: bool) -> Audit:
    """Check these scopes and the database's indexes, and with `repair` restore what is derived."""
    breaches, repaired, operations, count = list[Breach](), list[Breach](), 0, 0
    for scope in scopes:
        found, size = _examine(engine, scope)
        if repair and any(each.repair for each in found):
            fixed, written = _repair(engine, scope)
            repaired += (_breach(scope, each) for each in fixed)
            operations += written
            found, size = _examine(engine, scope)
        breaches += (_breach(scope, each) for each in found)
        count += size
    for name in database.missing_indexes(
        engine.database
    ):  # Last, as a unique index needs sound rows.
        problem = f"The database's index {name} is missing."
        breach = Breach(Invariant.PROVENANCE.value, "", None, problem, repairable=True)
        if repair:
            database.create_index(engine.database, name)
            repaired.append(breach)
            operations += 1
        else:
            breaches.append(breach)
    tally = Counter(each.invariant for each in breaches)
    invariants = {each.value: tally[each] for each in Invariant}
    return Audit(not breaches, count, invariants, breaches, repaired, operations)


def _examine(engine: Engine, scope: str) -> tuple[list[Fault], int]:
    """Return a scope's faults, and its number of entries."""
    with engine.database.read(scope) as tx:
        found = _message_faults(tx, engine.progress)
        return found + _scope_faults(tx, found), entry_rows.count(tx)


def _repair(engine: Engine, scope: str) -> tuple[list[Fault], int]:
    """Repair a scope, and return the faults that were repaired and the number of rows written.

    It checks again under the scope's lock, so that it undoes no other writer's work.
    """
    with engine.database.write(scope) as tx:
        found = _message_faults(tx, engine.progress)
        in_order = sorted(found, key=lambda each: each.adds_a_row)
        operations = sum(each.repair(tx) for each in in_order if each.repair)
        wider = _scope_faults(tx, [each for each in found if not each.repair])
        operations += sum(each.repair(tx) for each in wider if each.repair)
        tx.start_epoch()
    if not any(each.invariant == Invariant.APPEND_ONLY for each in found):
        engine.settle(scope, local=True)
    return [each for each in (*found, *wider) if each.repair], operations


def _scope_faults(tx: Transaction, found: Sequence[Fault]) -> list[Fault]:
    is_whole = not any(each.invariant == Invariant.APPEND_ONLY for each in found)
    return list(checks.scope_faults(tx, ledger_is_whole=is_whole, claims_are_sound=not found))


def _message_faults(tx: Transaction, progress: Progress) -> list[Fault]:
    found = list(checks.entry_faults(tx))
    unsound = {each.seq for each in found if each.seq and each.invariant == Invariant.APPEND_ONLY}
    found += _altered_procedure_faults(tx, unsound)
    checker, suspect = (
        MessageChecker(unsound | chain.destroyed_seqs(tx)),
        _suspect_messages(tx, unsound),
    )
    seqs = [row.seq for row in checks.walk_entries(tx, "seq")]
    first, last_unknown = None, _last_unknown(tx, found)
    for some in batches(seqs, _BATCH_SIZE):
        batch = Batch.read(tx, some, suspect, first)
        if not unsound:
            for seq in batch.unreadable:
                problem = f"Entry {seq}, or one about it, cannot be read."
                found.append(Fault(Invariant.PROVENANCE, seq, problem))
        found += (fault for message in batch.messages for fault in checker.faults(message))
        found += checks.quote_faults(batch.readings)
        in_doubt = {seq for seq in some if seq < last_unknown}
        found += (
            fault._replace(repair=None) if fault.seq in in_doubt else fault
            for fault in checks.derived_faults(tx, batch)
        )
        first = some[-1] + 1
        progress("Auditing", some[-1], seqs[-1])
    return found + list(checks.derived_faults(tx, Batch.read(tx, [], suspect, first)))


def _last_unknown(tx: Transaction, found: Sequence[Fault]) -> int:
    """Return the last lost entry that was not a message, or 0.

    It may have corrected or retracted any earlier message. The derived rows are then all that is
    left of that revision, so they must not be repaired.
    """
    gaps = [each.lost for each in found if each.lost]
    listed = set(catalogue.iter_seqs(tx)) if gaps else set()
    return max((next((n for n in reversed(gap) if n not in listed), 0) for gap in gaps), default=0)


def _suspect_messages(tx: Transaction, unsound: set[int]) -> set[int]:
    """Return the altered entries and their targets. They may be forged, so nothing is rederived."""
    return {
        seq for row in entry_rows.kinds_and_targets(tx, unsound) for seq in (row.seq, row.target)
    }


def _altered_procedure_faults(tx: Transaction, unsound: set[int]) -> Iterator[Fault]:
    for seq, kind in catalogue.column_values(tx, "kind", sorted(unsound)).items():
        if kind in records.GENERATED_KINDS:
            problem = f"The {kind} in entry {seq} is not as it was recorded."
            yield Fault(Invariant.REPLAY_INTEGRITY, seq, problem)


def _breach(scope: str, fault: Fault) -> Breach:
    return Breach(fault.invariant.value, scope, fault.seq, fault.problem, fault.repair is not None)
