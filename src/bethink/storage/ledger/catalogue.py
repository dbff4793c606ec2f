"""The catalogue: one row for each message, so that messages can be found without their payloads.

It is a projection of the ledger. Other packages query it through the functions here.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Table

from bethink.nlp.dates.timestamps import microseconds
from bethink.nlp.text.terms import fold
from bethink.storage.db.schema import messages
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, sorts_before
from bethink.storage.ledger import links, records
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.projection import Rows, Tabular, is_unnamed
from bethink.storage.ledger.records import StoredMessage

SEQ = messages.c.seq
"""A message's sequence number, for a condition that another table's owner builds on it."""


class Catalogue(Tabular):
    """Finds messages by id and by filter."""

    tables = (messages,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        return {messages: [_listed(each) for each in stored]}


def _listed(message: StoredMessage) -> dict[str, object]:
    return {
        "seq": message.seq,
        "id": message.id,
        "at": microseconds(message.at),
        "speaker": fold(message.speaker),
        "role": message.role,
        "actor": fold(message.actor),
        "session": message.session,
        "unnamed": is_unnamed(message.session),
        "metadata": json.dumps(message.metadata, ensure_ascii=False) if message.metadata else None,
        "kind": message.kind,
        "outcome": message.details.get("outcome"),
    }


def count(tx: Transaction) -> int:
    """Return the number of messages in the scope."""
    return tx.count(messages)


def values(tx: Transaction, column: str, seqs: Iterable[int]) -> dict[int, Any]:
    """Return one column, such as "id" or "kind", of the given messages, by sequence number."""
    return dict(map(tuple, tx.among(tx.select(messages, "seq", column), SEQ, seqs)))


def walk(
    tx: Transaction, *, roles: Collection[str] | None = None, excluding: Select | None = None
) -> Iterator[int]:
    """Yield sequence numbers in order, leaving out those that the subquery `excluding` selects."""
    statement = tx.select(messages, "seq")
    if roles is not None:
        statement = statement.where(messages.c.role.in_(roles))
    if excluding is not None:
        statement = statement.where(SEQ.not_in(excluding))
    return (row.seq for row in tx.walk(statement, messages))


def of_kind(tx: Transaction, kind: str, *, excluding: Select) -> list[int]:
    """Return the messages of a kind, leaving out those that the subquery `excluding` selects."""
    statement = tx.select(messages, "seq").where(messages.c.kind == kind, SEQ.not_in(excluding))
    return [row.seq for row in tx.all(statement)]


def with_id_like(
    tx: Transaction, *, prefix: str, pattern: str, first_metadata_key: str
) -> Iterator[int]:
    """Yield the messages whose id has the prefix or matches the regular expression, in order."""
    statement = tx.select(messages, "seq").where(
        messages.c.metadata.like(f"{{{json.dumps(first_metadata_key)}: %"),
        messages.c.id.like(f"{prefix}%") | messages.c.id.regexp_match(pattern),
    )
    return (row.seq for row in tx.walk(statement, messages))


def before(tx: Transaction, seq: int, limit: int) -> list[int]:
    """Return the last messages before a sequence number, latest first."""
    statement = tx.select(messages, "seq").where(messages.c.seq < seq).order_by(SEQ.desc())
    return [row.seq for row in tx.all(statement.limit(limit))]


def between(tx: Transaction, first: int, last: int, limit: int) -> list[int]:
    """Return the first messages in an inclusive range of sequence numbers, in order."""
    statement = tx.select(messages, "seq").where(SEQ.between(first, last)).order_by(SEQ)
    return [row.seq for row in tx.all(statement.limit(limit))]


def previous_turn(tx: Transaction, message: StoredMessage) -> int | None:
    """Return the last turn of a user or an assistant before a message, if it shares its session."""
    earlier = tx.select(messages, "seq", "session").where(
        messages.c.seq < message.seq,
        messages.c.kind == records.MESSAGE,
        messages.c.role.in_(["user", "assistant"]),
    )
    row = tx.first(earlier.order_by(SEQ.desc()))
    return row.seq if row and row.session == message.session else None


def neighbours(
    tx: Transaction, message: StoredMessage, *, reach: int, limit: int
) -> tuple[list[int], list[int]]:
    """Return the session's messages before and after this one, nearest first.

    No index leads to a session, so only `reach` entries are searched on each side.
    """
    seq, same = message.seq, tx.select(messages, "seq").where(messages.c.session == message.session)
    earlier = same.where(SEQ.between(seq - reach, seq - 1)).order_by(SEQ.desc()).limit(limit)
    later = same.where(SEQ.between(seq + 1, seq + reach)).order_by(SEQ).limit(limit)
    return [row.seq for row in tx.all(earlier)], [row.seq for row in tx.all(later)]


def prompts_among(tx: Transaction, seqs: Iterable[int]) -> list[Row]:
    """Return `seq`, `session`, `role` and `speaker` of the users' and tools' turns, in order."""
    return sorted(tx.among(_turns(tx).where(messages.c.role != "assistant"), SEQ, seqs))


def turns_in(tx: Transaction, sessions: Iterable[str], first: int, last: int) -> list[Row]:
    """Return the same columns for every turn of the sessions in an inclusive range, in order."""
    return sorted(
        tx.among(_turns(tx).where(SEQ.between(first, last)), messages.c.session, sessions)
    )


def _turns(tx: Transaction) -> Select:
    columns = tx.select(messages, "seq", "session", "role", "speaker")
    return columns.where(messages.c.kind == records.MESSAGE, messages.c.role != "system")


def sessions(
    tx: Transaction, *, with_system: bool, with_procedures: bool, until: int | None
) -> dict[int, str]:
    """Return each message's session by sequence number, in order. `until` is in microseconds."""
    statement = tx.select(messages, "seq", "session").order_by(SEQ)
    if not with_system:
        statement = statement.where(messages.c.role != "system")
    if not with_procedures:
        statement = statement.where(messages.c.kind != records.PROCEDURE)
    if until is not None:
        statement = statement.where(messages.c.at <= until)
    return dict(map(tuple, tx.all(statement)))


def actions(tx: Transaction) -> list[int]:
    """Return the journal's actions, newest first."""
    return _journal(tx, records.ACTION)


def actions_without_result(tx: Transaction, actor: str | None) -> list[int]:
    """Return the actions that have no outcome yet, of one actor or of all, newest first."""
    conditions: list[Condition] = [
        messages.c.outcome.is_(None),
        SEQ.not_in(links.targets(tx, Relation.RESULT)),
    ]
    if actor is not None:
        conditions.append(messages.c.actor == fold(actor))
    return _journal(tx, records.ACTION, *conditions)


def unreplaced_decisions(tx: Transaction, actor: str | None) -> list[int]:
    """Return the decisions that no other replaces, newest first. A user's bind every actor."""
    conditions: list[Condition] = [SEQ.not_in(links.targets(tx, Relation.REPLACES))]
    if actor is not None:
        conditions.append((messages.c.actor == fold(actor)) | (messages.c.role == "user"))
    return _journal(tx, records.DECISION, *conditions)


def _journal(tx: Transaction, kind: str, *conditions: Condition) -> list[int]:
    # A tool's text may be a stranger's, so it neither sets a task nor ends one.
    own = tx.select(messages, "seq").where(messages.c.kind == kind, messages.c.role != "tool")
    statement = own.where(*conditions).order_by(messages.c.at.desc(), SEQ.desc())
    return [row.seq for row in tx.all(statement)]


def latest(
    tx: Transaction,
    ranges: Iterable[Sequence[Condition]],
    tests: Sequence[Condition],
    *,
    start: Sequence[int] | None,
    limit: int,
    reach: int,
) -> tuple[list[int], Sequence[int] | None]:
    """Return a page of messages, latest first, and where the next page starts, if there is one.

    Args:
        ranges: Alternative sets of conditions. An index serves each, so each is queried apart.
        tests: Conditions that no index serves. With any, only `reach` rows of a range are read.
        start: The time and the sequence number that the page's messages sort before.
    """
    earlier = tx.select(messages, "at", "seq").where(sorts_before(start, messages.c.at, SEQ))
    statements = [earlier.where(*conditions) for conditions in ranges]
    floor = None
    if tests:
        times = (each.with_only_columns(messages.c.at) for each in statements)
        ends = (tx.first(each.order_by(messages.c.at.desc()).offset(reach)) for each in times)
        floor = max((row.at for row in ends if row), default=None)
    if floor is not None:
        tests = [*tests, messages.c.at >= floor]
    order = (messages.c.at.desc(), SEQ.desc())
    pages = (each.where(*tests).order_by(*order).limit(limit + 1) for each in statements)
    rows = sorted((tuple(row) for each in pages for row in tx.all(each)), reverse=True)
    seqs = [seq for _, seq in rows[:limit]]
    if len(rows) > limit:
        return seqs, rows[limit - 1]
    return seqs, None if floor is None else (floor, 0)


def passes(tx: Transaction, seq: ColumnElement[int], tests: Sequence[Condition]) -> Condition:
    """Return the condition that the message in another table's `seq` column passes the tests."""
    return tx.select(messages, "seq").where(messages.c.seq == seq, *tests).exists()


def joined(statement: Select, table: Table, *columns: str) -> Select:
    """Add columns of the catalogue to a query on another table that has a row for each message."""
    same = (messages.c.scope == table.c.scope) & (messages.c.seq == table.c.seq)
    return statement.join(messages, same).add_columns(*(messages.c[name] for name in columns))
