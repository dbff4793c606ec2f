"""Compare the rows of a derived table with those that the ledger gives."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Table, type_coerce
from sqlalchemy.types import NullType

from bethink.auditing.faults import Fault
from bethink.auditing.records import Invariant
from bethink.ledger.links import Relation
from bethink.ledger.projection import Rows
from bethink.semantic.attributes import Vocabulary
from bethink.storage import schema
from bethink.storage.transaction import Condition, Transaction

Values = Mapping[str, Any]

_ADDRESSES = {"entity", "attribute", "value", "other", "hash"}
_SPANS = {"known_from", "known_until"}


class Difference(NamedTuple):
    table: Table
    due: Values | None
    found: Values | None

    @property
    def row(self) -> Values:
        return self.due or self.found or {}

    @property
    def columns(self) -> set[str]:
        """Those that are wrong, where the row itself is there."""
        return (
            {n for n, v in self.due.items() if self.found[n] != v}
            if self.due and self.found
            else set()
        )


def differences(
    tx: Transaction, table: Table, due: Rows, *within: Condition
) -> Iterator[Difference]:
    keys = [column.name for column in table.primary_key if column.name != "scope"]
    wanted = {tuple(row[key] for key in keys): row for row in due}
    # As they are stored: SQLAlchemy would read any junk in a flag as true, and SQL does not.
    raw = [
        type_coerce(c, NullType()).label(c.name) if isinstance(c.type, Boolean) else c
        for c in table.c
    ]
    for row in tx.all(tx.select(table).with_only_columns(*raw).where(*within)):
        found = row._asdict()
        difference = Difference(table, wanted.pop(tuple(found[key] for key in keys), None), found)
        if "id" in difference.columns:  # it is unique, and another wrong row may hold it
            yield from (difference._replace(due=None), difference._replace(found=None))
        elif difference.due is None or difference.columns:
            yield difference
    yield from (Difference(table, row, None) for row in wanted.values())


def faults(tx: Transaction, difference: Difference) -> Iterator[Fault]:
    table, due, found = difference
    name, seq = table.name.removeprefix("bethink_"), difference.row.get("seq")
    state = (
        "is missing"
        if not found
        else "has no source in the ledger"
        if not due
        else (f"has the wrong {', '.join(sorted(difference.columns))}")
    )
    problem = f"A row of {name}{f' for entry {seq}' if seq else ''} {state}."
    yield Fault(_broken(difference), seq, problem, partial(_restore, difference), adds=not found)
    if table is schema.claims and due and _hides_a_rival(tx, difference):
        problem = f"Entry {seq} contradicts another claim of {due['attribute']}, unrecorded."
        yield Fault(Invariant.NO_UNRECORDED_CONTRADICTION, seq, problem, lambda tx: 0)


def _broken(difference: Difference) -> Invariant:
    table, row, columns = difference.table, difference.row, difference.columns
    if columns & _ADDRESSES or (table is schema.procedures and "name" in columns):
        return Invariant.CONTENT_ADDRESSING
    is_past = row.get("known_until") is not None or row.get("relation") == Relation.REPLACES
    if is_past or columns & {*_SPANS, "version"} or table is schema.paces:
        return Invariant.REVISION_HISTORY
    if table is schema.procedures or row.get("relation") in (Relation.SUCCESS, Relation.FAILURE):
        return Invariant.REPLAY_INTEGRITY
    return Invariant.PROVENANCE


def _hides_a_rival(tx: Transaction, difference: Difference) -> bool:
    """Conflicts are worked out from claims on reading, so one goes unrecorded only with a claim."""
    from_ledger, claims = difference.row, schema.claims.c
    if from_ledger["known_until"] is not None or difference.columns == {"known_from"}:
        return False
    subject = (claims.entity == from_ledger["entity"], claims.attribute == from_ledger["attribute"])
    others = (*subject, claims.known_until.is_(None), claims.seq != from_ledger["seq"])
    ends = (claims.value == from_ledger["value"]) & (claims.closes != from_ledger["closes"])
    is_several = Vocabulary.of(tx)[from_ledger["attribute"]].several
    return bool(
        tx.count(
            schema.claims,
            *others,
            ends if is_several else ends | (claims.value != from_ledger["value"]),
        )
    )


def _restore(difference: Difference, tx: Transaction) -> int:
    table, due, found = difference
    if found is None:
        tx.insert(table, [difference.row])
        return 1
    this = [column == found[column.name] for column in table.primary_key]
    if due is None:
        return tx.delete(table, *this)
    return tx.update(table, *this, **{name: due[name] for name in difference.columns})
