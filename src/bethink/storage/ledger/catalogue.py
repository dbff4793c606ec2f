"""The catalogue: one row for each message, so that messages can be found without their payloads.

It is a projection of the ledger. Other packages query it through the functions here.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Table

from bethink.nlp.dates.timestamps import from_microseconds, to_microseconds
from bethink.nlp.text.terms import fold
from bethink.storage.db.schema import messages
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, sorts_before
from bethink.storage.ledger import links, records
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.projection import Rows, TableProjection
from bethink.storage.ledger.records import StoredMessage, is_unnamed_session

SEQ = messages.c.seq
"""A message's sequence number, for a condition that another table's owner builds on it."""


class CatalogueProjection(TableProjection):
    """The projection of messages into the catalogue."""

    tables = (messages,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return one row for each of these messages."""
        return {messages: [_catalogue_row(message) for message in stored]}


def count(tx: Transaction) -> int:
    """Return the number of messages in the scope."""
    return tx.count(messages)


def column_values(tx: Transaction, column: str, seqs: Iterable[int]) -> dict[int, Any]:
    """Return one column, such as "id" or "kind", of the given messages, by sequence number."""
    return dict(map(tuple, tx.where_in(tx.select(messages, "seq", column), SEQ, seqs)))


def iter_seqs(
    tx: Transaction, *, roles: Collection[str] | None = None, excluding: Select | None = None
) -> Iterator[int]:
    """Yield sequence numbers in order, leaving out those that the subquery `excluding` selects."""
    statement = tx.select(messages, "seq")
    if roles is not None:
        statement = statement.where(messages.c.role.in_(roles))
    if excluding is not None:
        statement = statement.where(SEQ.not_in(excluding))
    return (row.seq for row in tx.walk(statement, messages))


def seqs_of_kind(tx: Transaction, kind: str, *, excluding: Select) -> list[int]:
    """Return the messages of a kind, leaving out those that the subquery `excluding` selects."""
    statement = tx.select(messages, "seq").where(messages.c.kind == kind, SEQ.not_in(excluding))
    return [row.seq for row in tx.all(statement)]


def seqs_with_id_like(
    tx: Transaction, *, prefix: str, pattern: str, first_metadata_key: str
) -> Iterator[int]:
    """Yield the messages whose id has a prefix or matches a regular expression, in order.

    Only messages whose metadata begins with the key `first_metadata_key` are considered.
    """
    statement = tx.select(messages, "seq").where(
        messages.c.metadata.like(f"{{{json.dumps(first_metadata_key)}: %"),
        messages.c.id.like(f"{prefix}%") | messages.c.id.regexp_match(pattern),
    )
    return (row.seq for row in tx.walk(statement, messages))


def seqs_before(tx: Transaction, seq: int, limit: int) -> list[int]:
    """Return the last messages before a sequence number, latest first."""
    statement = tx.select(messages, "seq").where(messages.c.seq < seq).order_by(SEQ.desc())
    return [row.seq for row in tx.all(statement.limit(limit))]


def seqs_between(tx: Transaction, first: int, last: int, limit: int) -> list[int]:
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


def last_unnamed_session(tx: Transaction) -> tuple[str, datetime] | None:
    """Return the session and the time of the last message that was added without a session."""
    unnamed = tx.select(messages, "session", "at").where(messages.c.unnamed)
    row = tx.first(unnamed.order_by(SEQ.desc()))
    return (row.session, from_microseconds(row.at)) if row else None


def session_neighbours(
    tx: Transaction, message: StoredMessage, *, max_rows: int, limit: int
) -> tuple[list[int], list[int]]:
    """Return the session's messages before and after this one, nearest first.

    The catalogue has no index on sessions, so only `max_rows` entries are searched on each side.
    """
    seq = message.seq
    same = tx.select(messages, "seq").where(messages.c.session == message.session)
    earlier = same.where(SEQ.between(seq - max_rows, seq - 1)).order_by(SEQ.desc()).limit(limit)
    later = same.where(SEQ.between(seq + 1, seq + max_rows)).order_by(SEQ).limit(limit)
    return [row.seq for row in tx.all(earlier)], [row.seq for row in tx.all(later)]


def prompts_among(tx: Transaction, seqs: Iterable[int]) -> list[Row]:
    """Return `seq`, `session`, `role` and `speaker` of the users' and tools' turns, in order."""
    return sorted(tx.where_in(_select_turns(tx).where(messages.c.role != "assistant"), SEQ, seqs))


def turns_in_sessions(tx: Transaction, sessions: Iterable[str], first: int, last: int) -> list[Row]:
    """Return `seq`, `session`, `role` and `speaker` of the sessions' turns, in order.

    Only the inclusive range of sequence numbers is searched, and system prompts are left out.
    """
    return sorted(
        tx.where_in(_select_turns(tx).where(SEQ.between(first, last)), messages.c.session, sessions)
    )


def sessions_by_seq(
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
    return _find_journal_entries(tx, records.ACTION)


def actions_without_result(tx: Transaction, actor: str | None) -> list[int]:
    """Return the actions that have no outcome yet, of one actor or of all, newest first."""
    conditions: list[Condition] = [
        messages.c.outcome.is_(None),
        SEQ.not_in(links.select_targets(tx, LinkRelation.RESULT)),
    ]
    if actor is not None:
        conditions.append(messages.c.actor == fold(actor))
    return _find_journal_entries(tx, records.ACTION, *conditions)


def unreplaced_decisions(tx: Transaction, actor: str | None) -> list[int]:
    """Return the decisions that no other has replaced, of one actor or of all, newest first.

    A user's decisions are always included, because they bind every actor.
    """
    conditions: list[Condition] = [SEQ.not_in(links.select_targets(tx, LinkRelation.REPLACES))]
    if actor is not None:
        conditions.append((messages.c.actor == fold(actor)) | (messages.c.role == "user"))
    return _find_journal_entries(tx, records.DECISION, *conditions)


def latest_page(
    tx: Transaction,
    ranges: Iterable[Sequence[Condition]],
    unindexed: Sequence[Condition],
    *,
    start: Sequence[int] | None,
    limit: int,
    max_rows: int,
) -> tuple[list[int], Sequence[int] | None]:
    """Return a page of messages, latest first, and where the next page starts, if there is one.

    Args:
        ranges: Alternative sets of conditions. An index serves each, so each is a separate query.
        unindexed: Conditions that no index serves. If there are any, only about `max_rows` rows of
            each range are read, so a page may be short or empty without being the last.
        start: The time and the sequence number that the page's messages sort before.
    """
    earlier = tx.select(messages, "at", "seq").where(sorts_before(start, messages.c.at, SEQ))
    statements = [earlier.where(*conditions) for conditions in ranges]
    oldest_time = _time_at_offset(tx, statements, max_rows) if unindexed else None
    if oldest_time is not None:
        unindexed = [*unindexed, messages.c.at >= oldest_time]
    order = (messages.c.at.desc(), SEQ.desc())
    pages = (each.where(*unindexed).order_by(*order).limit(limit + 1) for each in statements)
    rows = sorted((tuple(row) for page in pages for row in tx.all(page)), reverse=True)
    seqs = [seq for _, seq in rows[:limit]]
    if len(rows) > limit:
        return seqs, rows[limit - 1]
    return seqs, None if oldest_time is None else (oldest_time, 0)


def message_matches(
    tx: Transaction, seq: ColumnElement[int], conditions: Sequence[Condition]
) -> Condition:
    """Return the condition that the message in another table's `seq` column meets conditions."""
    return tx.select(messages, "seq").where(messages.c.seq == seq, *conditions).exists()


def join_columns(statement: Select, table: Table, *columns: str) -> Select:
    """Add columns of the catalogue to a query on another table that has a row for each message."""
    same = (messages.c.scope == table.c.scope) & (messages.c.seq == table.c.seq)
    return statement.join(messages, same).add_columns(*(messages.c[name] for name in columns))


def _catalogue_row(message: StoredMessage) -> dict[str, object]:
    return {
        "seq": message.seq,
        "id": message.id,
        "at": to_microseconds(message.at),
        "speaker": fold(message.speaker),
        "role": message.role,
        "actor": fold(message.actor),
        "session": message.session,
        "unnamed": is_unnamed_session(message.session),
        "metadata": json.dumps(message.metadata, ensure_ascii=False) if message.metadata else None,
        "kind": message.kind,
        "outcome": message.details.get("outcome"),
    }


def _select_turns(tx: Transaction) -> Select:
    columns = tx.select(messages, "seq", "session", "role", "speaker")
    return columns.where(messages.c.kind == records.MESSAGE, messages.c.role != "system")


def _find_journal_entries(tx: Transaction, kind: str, *conditions: Condition) -> list[int]:
    # A stranger may have written a tool's text, so it can neither set a task nor end one.
    trusted = tx.select(messages, "seq").where(messages.c.kind == kind, messages.c.role != "tool")
    statement = trusted.where(*conditions).order_by(messages.c.at.desc(), SEQ.desc())
    return [row.seq for row in tx.all(statement)]


def _time_at_offset(tx: Transaction, statements: Iterable[Select], offset: int) -> int | None:
    """Return the latest time at which any of the queries is `offset` rows back from its newest."""
    times = (statement.with_only_columns(messages.c.at) for statement in statements)
    rows = (tx.first(each.order_by(messages.c.at.desc()).offset(offset)) for each in times)
    return max((row.at for row in rows if row), default=None)
