"""Messages and events, latest first, and the conversation around one message."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, TypeVar

from bethink.errors import InputError
from bethink.extraction import grounding
from bethink.extraction.grounding import Rejection
from bethink.knowledge import events
from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.entities import entities_meant, is_named_in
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
from bethink.storage.db.jobs import QUEUES, FailedJob
from bethink.storage.db.transaction import Condition, Transaction
from bethink.storage.ledger import catalogue, entry_rows, messages, records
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


def _cursor(numbers: Sequence[int] | None) -> str | None:
    return None if numbers is None else "_".join(map(str, numbers))


def _parse_cursor(cursor: str | None, length: int) -> list[int] | None:
    if cursor is None:
        return None
    parts = cursor.split("_")
    if len(parts) != length or not all(map(_NUMBER.fullmatch, parts)):
        raise InputError(f"{cursor!r:.40} is no cursor. Go back to the first page.")
    return [int(part) for part in parts]


# MERGED inspecting/timeline: Messages and events, latest first, and the conversation around one message.

_NEIGHBOURS = 6  # on each side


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
        start = _parse_cursor(cursor, 2)
        ranges = [
            Filter({**self._days, "kind": kind}, self._zone).conditions
            for kind in of_kinds or records.KINDS
        ]
        tests = [*self._tests, *self._naming(catalogue.SEQ)]
        seqs, following = catalogue.latest(
            self._tx, ranges, tests, start=start, limit=SIZE, reach=REACH
        )
        return Page(told(self._tx, seqs), _cursor(following))

    def events(self, cursor: str | None) -> Page[Event]:
        """By the days on which they happened."""
        since, until = (
            timestamps.aware(day, self._zone).date() if day else None for day in self._days.values()
        )
        tests = self._naming(events.SEQ)
        if self._tests:
            tests.append(catalogue.passes(self._tx, events.SEQ, self._tests))
        found, following = events.latest(
            self._tx, (since, until), tests, start=_parse_cursor(cursor, 4), limit=SIZE, reach=REACH
        )
        if self._groups is not None:
            ids = {group.id for group in self._groups}
            found = [event for event in found if ids.intersection(event.entity_ids)]
        return Page(found, _cursor(following))

    def _naming(self, seq: Any) -> list[Condition]:
        if self._groups is None:
            return []
        keys = {key for group in self._groups for key in group.keys}
        return [is_named_in(self._tx, seq, keys)]


def conversation(tx: Transaction, seq: int) -> Conversation:
    message = messages.fetch(tx, f"[{seq}]")
    earlier, later = catalogue.neighbours(tx, message, reach=REACH, limit=_NEIGHBOURS + 1)
    turns = told(tx, sorted([*earlier[:_NEIGHBOURS], seq, *later[:_NEIGHBOURS]]))
    return Conversation(turns, *(next(iter(e[_NEIGHBOURS:]), None) for e in (earlier, later)))


def told(tx: Transaction, seqs: Sequence[int]) -> list[Told]:
    entries = journal.entries(tx, list(messages.load_all(tx, set(seqs)).values()))
    found = {entry.seq: Told(entry, [], []) for entry in entries}
    for heard in sorted(claims.in_messages(tx, seqs), key=lambda each: each.order):
        found[heard.seq].claims.append(heard.claim)
    for event in events.in_messages(tx, seqs):
        found[event.seq].events.append(event)
    return [found[seq] for seq in seqs]


# MERGED inspecting/faults: The work that failed, and the claims that were rejected. Both are latest first.


def failed(tx: Transaction, cursor: str | None) -> Page[FailedJob]:
    """A page ends between two messages."""
    end = _end(tx, cursor)
    found = [job for queue in QUEUES for job in queue.latest_failed(tx, before=end, limit=SIZE + 1)]
    seqs = sorted({job.seq for job in found}, reverse=True)
    shown = [job for seq in seqs[:SIZE] for job in found if job.seq == seq]
    return Page(shown, str(seqs[SIZE - 1]) if len(seqs) > SIZE else None)


def rejected(tx: Transaction, cursor: str | None) -> Page[Rejection]:
    """Only the ledger has them, so a page looks through a stretch of it and may be empty."""
    end = _end(tx, cursor)
    start = max(end - REACH, 1)
    rows = entry_rows.extractions_between(tx, start, end - 1)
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
