"""Messages and events, latest first, and the conversation around one message."""

import random
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, TypeVar

from sqlalchemy import BigInteger, ColumnElement, literal, true, tuple_

from bethink.errors import InputError
from bethink.extraction import grounding
from bethink.extraction.grounding import Rejection
from bethink.knowledge import events
from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.entities import entities_meant
from bethink.knowledge.events import Event, journal
from bethink.knowledge.events.journal import JournalEntry
from bethink.knowledge.procedures import replay, versions
from bethink.knowledge.procedures.records import Procedure, Run
from bethink.nlp.dates import timestamps
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.context.packing import Reason
from bethink.retrieval.records import Context
from bethink.retrieval.retriever import Recalled
from bethink.storage.db import schema
from bethink.storage.db.jobs import QUEUES
from bethink.storage.db.schema import entries, jobs
from bethink.storage.db.transaction import Condition, Row, Select, Transaction
from bethink.storage.ledger import chain, messages, records
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.filters import Filter
from bethink.storage.ledger.findings import Claim
from bethink.storage.ledger.records import Page, StoredMessage

# MERGED inspecting/paging: Pages of lists that are in hand, and of those that a query walks backwards.

T = TypeVar("T")

SIZE = 25
REACH = 5000
"""The rows that one page looks through, where no index leads to what it wants."""

_NUMBER = re.compile(r"-?[0-9]{1,18}")


def cut(items: Sequence[T], cursor: str | None) -> Page[T]:
    return Page(*records.cut(items, SIZE, cursor))


def place(*numbers: int) -> str:
    """A cursor for `before`."""
    return "_".join(map(str, numbers))


def before(cursor: str | None, *columns: ColumnElement[int]) -> Condition:
    """The rows that sort before a `place`."""
    if cursor is None:
        return true()
    parts = cursor.split("_")
    if len(parts) != len(columns) or not all(map(_NUMBER.fullmatch, parts)):
        raise InputError(f"{cursor!r:.40} is no cursor. Go back to the first page.")
    numbers = [literal(int(each), BigInteger) for each in parts]  # a column may be narrower
    # The first test is implied by the second, and is the one that an index can serve.
    return (columns[0] <= numbers[0]) & (tuple_(*columns) < tuple_(*numbers))


# MERGED inspecting/timeline: Messages and events, latest first, and the conversation around one message.

_NEIGHBOURS = 6  # on each side

_MESSAGE, _EVENT, _MENTION = schema.messages.c, schema.events.c, schema.mentions.c


@dataclass(frozen=True)
class Told:
    """A message, and what was read out of it."""

    message: JournalEntry
    claims: list[Claim]
    events: list[Event]


@dataclass(frozen=True)
class Conversation:
    turns: list[Told]
    earlier: int | None
    later: int | None
    """The next message of the session on either side of these, by its number."""


class Timeline:
    """`filters` are those of `recall`, but for `kind` and `metadata`."""

    def __init__(
        self, tx: Transaction, zone: tzinfo, entity: str | None, filters: Mapping[str, Any]
    ) -> None:
        self._tx, self._zone = tx, zone
        self._days = {name: filters.get(name) for name in ("since", "until")}
        self._tests = Filter({**filters, "since": None, "until": None}, zone).conditions
        self._groups = None if entity is None else entities_meant(tx, entity)

    def messages(self, of_kinds: Sequence[str] | None, cursor: str | None) -> Page[Told]:
        """Each kind has its own stretch of the index, so each is asked for apart."""
        latest = self._tx.select(schema.messages, "at", "seq")
        latest = latest.where(before(cursor, _MESSAGE.at, _MESSAGE.seq))
        stretches = [
            latest.where(*Filter({**self._days, "kind": kind}, self._zone).conditions)
            for kind in of_kinds or records.KINDS
        ]
        tests = [*self._tests, *self._naming(_MESSAGE.seq)]
        floor = self._floor(stretches) if tests else None
        tests += [] if floor is None else [_MESSAGE.at >= floor]
        order = (_MESSAGE.at.desc(), _MESSAGE.seq.desc())
        asked = (each.where(*tests).order_by(*order).limit(SIZE + 1) for each in stretches)
        rows = sorted((tuple(row) for each in asked for row in self._tx.all(each)), reverse=True)
        found = told(self._tx, [seq for _, seq in rows[:SIZE]])
        if len(rows) > SIZE:
            return Page(found, place(*rows[SIZE - 1]))
        return Page(found, None if floor is None else place(floor, 0))

    def events(self, cursor: str | None) -> Page[Event]:
        """By the days on which they happened."""
        order = (_EVENT.first_day, _EVENT.seq, _EVENT.entry, _EVENT.number)
        since, until = (
            day and timestamps.aware(day, self._zone).date() for day in self._days.values()
        )
        stretch = self._tx.select(schema.events).order_by(*(each.desc() for each in order))
        stretch = stretch.where(*events.within(None, until), before(cursor, *order))
        tests = [*events.within(since, None), *self._naming(_EVENT.seq)]
        if self._tests:
            saying = self._tx.select(schema.messages, "seq").where(_MESSAGE.seq == _EVENT.seq)
            tests.append(saying.where(*self._tests).exists())
        floor = self._tx.first(stretch.with_only_columns(*order).offset(REACH)) if tests else None
        if floor:
            tests += [_EVENT.first_day >= floor.first_day, ~before(_place(floor), *order)]
        rows = self._tx.all(stretch.where(*tests).limit(SIZE + 1))
        last = rows[SIZE - 1] if len(rows) > SIZE else floor
        found = events.read(self._tx, rows[:SIZE], None)
        if self._groups is not None:
            ids = {group.id for group in self._groups}
            found = [event for event in found if ids.intersection(event.entity_ids)]
        return Page(found, _place(last) if last else None)

    def _naming(self, seq: Any) -> list[Condition]:
        if self._groups is None:
            return []
        naming = self._tx.select(schema.mentions, "seq").where(_MENTION.seq == seq)
        keys = {key for group in self._groups for key in group.keys}
        return [naming.where(_MENTION.entity.in_(keys)).exists()]

    def _floor(self, stretches: Iterable[Select]) -> int | None:
        """How far back a page may look for what passes the filters. None is to the beginning."""
        times_of = (each.with_only_columns(_MESSAGE.at) for each in stretches)
        ends = (
            self._tx.first(each.order_by(_MESSAGE.at.desc()).offset(REACH)) for each in times_of
        )
        return max((row.at for row in ends if row), default=None)


def conversation(tx: Transaction, seq: int) -> Conversation:
    """No index leads to a session, so its turns are looked for among the nearest entries."""
    message = messages.fetch(tx, f"[{seq}]")
    same = tx.select(schema.messages, "seq").where(_MESSAGE.session == message.session)
    sides = (
        same.where(_MESSAGE.seq.between(seq - REACH, seq - 1)).order_by(_MESSAGE.seq.desc()),
        same.where(_MESSAGE.seq.between(seq + 1, seq + REACH)).order_by(_MESSAGE.seq),
    )
    earlier, later = ([row.seq for row in tx.all(e.limit(_NEIGHBOURS + 1))] for e in sides)
    turns = told(tx, sorted([*earlier[:_NEIGHBOURS], seq, *later[:_NEIGHBOURS]]))
    return Conversation(turns, *(next(iter(e[_NEIGHBOURS:]), None) for e in (earlier, later)))


def told(tx: Transaction, seqs: Sequence[int]) -> list[Told]:
    entries = journal.entries(tx, list(messages.load_all(tx, set(seqs)).values()))
    found = {entry.seq: Told(entry, [], []) for entry in entries}
    for heard in sorted(claims.in_messages(tx, seqs), key=lambda each: each.order):
        found[heard.seq].claims.append(heard.claim)
    for event in events.read(tx, tx.among(tx.select(schema.events), _EVENT.seq, seqs), None):
        found[event.seq].events.append(event)
    return [found[seq] for seq in seqs]


def _place(row: Row) -> str:
    return place(row.first_day, row.seq, row.entry, row.number)


# MERGED inspecting/faults: The work that failed, and the claims that were rejected. Both are latest first.


@dataclass(frozen=True)
class FailedJob:
    seq: int
    kind: str
    attempts: int
    error: str | None


def failed(tx: Transaction, cursor: str | None) -> Page[FailedJob]:
    """A page ends between two messages."""
    listed = tx.select(jobs, *FailedJob.__dataclass_fields__).where(jobs.c.seq < _end(tx, cursor))
    latest = listed.order_by(jobs.c.seq.desc()).limit(SIZE + 1)
    found = [FailedJob(*row) for queue in QUEUES for row in tx.all(latest.where(queue.parked))]
    seqs = sorted({job.seq for job in found}, reverse=True)
    shown = [job for seq in seqs[:SIZE] for job in found if job.seq == seq]
    return Page(shown, str(seqs[SIZE - 1]) if len(seqs) > SIZE else None)


def rejected(tx: Transaction, cursor: str | None) -> Page[Rejection]:
    """Only the ledger has them, so a page looks through a stretch of it and may be empty."""
    end = _end(tx, cursor)
    start = max(end - REACH, 1)
    read = tx.select(entries, "seq", "target", "payload")
    read = read.where(chain.KEPT, entries.c.kind == Kind.EXTRACTION)
    rows = tx.all(read.where(entries.c.seq.between(start, end - 1)).order_by(entries.c.seq.desc()))
    rows = [row for row in rows if b'"rejected"' in row.payload]
    start = rows[SIZE - 1].seq if len(rows) > SIZE else start
    told = {row.seq: row.target for row in rows[:SIZE]}
    found = grounding.of_messages(tx, told.values(), within=told)
    return Page(found[::-1], str(start) if start > 1 else None)


def _end(tx: Transaction, cursor: str | None) -> int:
    return min(records.number(cursor) or tx.head.seq + 1, tx.head.seq + 1)


# MERGED inspecting/practice: One version of a procedure, with its runs and the other versions.


@dataclass(frozen=True)
class Record:
    procedure: Procedure
    current: Procedure
    """The version that the name stands for, and the only one that is offered."""
    parts: dict[str, Procedure]
    """By hash."""
    versions: Page[Procedure]
    runs: Page[Run]
    """Both are latest first."""


def record(tx: Transaction, named: str, of_versions: str | None, of_runs: str | None) -> Record:
    procedure = versions.get(tx, named)
    pinned = [seq for part in procedure.parts for seq in versions.with_hash(tx, part.hash)[-1:]]
    others = cut(versions.named(tx, procedure.name)[::-1], of_versions)
    ran = cut(versions.runs_of(tx, [procedure.seq])[::-1], of_runs)
    told = messages.load_all(tx, set(ran))
    return Record(
        procedure=procedure,
        current=versions.get(tx, versions.current(tx, versions.named(tx, procedure.name))),
        parts={part.hash: part for part in versions.load(tx, pinned)},
        versions=Page(versions.load(tx, others.items), others.cursor),
        runs=Page([replay.read(told[seq]) for seq in ran], ran.cursor),
    )


# MERGED inspecting/recalling: A context, with why each line is in it and what the whole history would have cost.

_SAMPLED = 400  # entries
_COUNTED = 1000  # characters of each; the rest is taken to be like them


@dataclass(frozen=True)
class Explained:
    context: Context
    lines: Page[tuple[Excerpt, Reason | None]]
    """Best first. One with no reason is there because a belief cites it."""
    history_tokens: int
    is_estimate: bool


def explain(
    tx: Transaction, recalled: Recalled, count: CountTokens, cursor: str | None
) -> Explained:
    pairs = zip(recalled.excerpts, recalled.reasons, strict=True)
    ranked = sorted(pairs, key=lambda pair: pair[1].rank if pair[1] else float("inf"))
    return Explained(recalled.context, cut(ranked, cursor), *_history(tx, count))


def _history(tx: Transaction, count: CountTokens) -> tuple[int, bool]:
    """From a sample of the entries, which is seeded so that the figure holds still."""
    entries = tx.head.seq
    seqs = random.Random(entries).sample(range(1, entries + 1), min(entries, _SAMPLED))
    lines = [_line(m) for m in messages.load(tx, seqs).values() if m.state != "retracted"]
    tokens = sum(count(line[:_COUNTED]) * max(len(line) / _COUNTED, 1) for line in lines)
    is_estimate = entries > _SAMPLED or any(len(line) > _COUNTED for line in lines)
    return round(tokens * max(entries / _SAMPLED, 1)), is_estimate


def _line(message: StoredMessage) -> str:
    return f"{message.speaker}: {message.text}\n"
