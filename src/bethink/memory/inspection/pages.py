"""The data of the inspector's pages other than beliefs: the timeline, health, procedures, recall.

Each is a page that takes a bounded amount of work, however large the scope is.
"""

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
from bethink.knowledge.beliefs.entities import find_entities, is_named_in
from bethink.knowledge.events import Event, journal
from bethink.knowledge.events.journal import JournalEntry
from bethink.knowledge.procedures import replay, versions
from bethink.knowledge.procedures.records import Procedure, Run
from bethink.nlp.dates import timestamps
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.records import Context
from bethink.retrieval.retriever import RankReason, RecallResult
from bethink.storage.db.jobs import QUEUES, FailedJob
from bethink.storage.db.transaction import Condition, Transaction
from bethink.storage.ledger import catalogue, entry_rows, messages, records
from bethink.storage.ledger.filters import MessageFilter
from bethink.storage.ledger.findings import Claim
from bethink.storage.ledger.records import Page, StoredMessage

T = TypeVar("T")

PAGE_SIZE = 25
MAX_SCANNED_ROWS = 5000
"""The rows that one page may read, where no index leads to what it needs."""

_MAX_NEIGHBOURS = 6  # On each side of a message.
_MAX_SAMPLED_ENTRIES = 400
_MAX_COUNTED_CHARS = 1000  # The rest of a message is assumed to be like its start.
_NUMBER = re.compile(r"-?[0-9]{1,18}")


def paginate(items: Sequence[T], cursor: str | None) -> Page[T]:
    """Return one page of a list that is already in memory."""
    return Page(*records.slice_page(items, PAGE_SIZE, cursor))


def _cursor(numbers: Sequence[int] | None) -> str | None:
    return None if numbers is None else "_".join(map(str, numbers))


def _parse_cursor(cursor: str | None, length: int) -> list[int] | None:
    if cursor is None:
        return None
    parts = cursor.split("_")
    if len(parts) != length or not all(map(_NUMBER.fullmatch, parts)):
        raise InputError(f"The cursor {cursor!r:.40} is not valid. Go back to the first page.")
    return [int(part) for part in parts]


@dataclass(frozen=True)
class AnnotatedMessage:
    """A message, with the claims and events that were extracted from it."""

    message: JournalEntry
    claims: list[Claim]
    events: list[Event]


@dataclass(frozen=True)
class Conversation:
    """The turns of a session around one message."""

    turns: list[AnnotatedMessage]
    earlier: int | None
    later: int | None
    """`earlier` and `later` are the session's next messages beyond these turns, if any."""


class TimelinePages:
    """Pages through messages or events, with any filters except `kind` and `metadata`."""

    def __init__(
        self, tx: Transaction, zone: tzinfo, entity: str | None, filters: Mapping[str, Any]
    ) -> None:
        self._tx, self._zone = tx, zone
        self._days = {name: filters.get(name) for name in ("since", "until")}
        self._tests = MessageFilter({**filters, "since": None, "until": None}, zone).conditions
        self._groups = None if entity is None else find_entities(tx, entity)

    def messages(
        self, of_kinds: Sequence[str] | None, cursor: str | None
    ) -> Page[AnnotatedMessage]:
        """Return a page of the messages of these kinds, or of any, latest first."""
        start = _parse_cursor(cursor, 2)
        ranges = [
            MessageFilter({**self._days, "kind": kind}, self._zone).conditions
            for kind in of_kinds or records.MESSAGE_KINDS
        ]
        tests = [*self._tests, *self._naming(catalogue.SEQ)]
        seqs, following = catalogue.latest_page(
            self._tx, ranges, tests, start=start, limit=PAGE_SIZE, max_rows=MAX_SCANNED_ROWS
        )
        return Page(annotate(self._tx, seqs), _cursor(following))

    def events(self, cursor: str | None) -> Page[Event]:
        """Return a page of events, by the days on which they happened, latest first."""
        since, until = (
            timestamps.to_aware_datetime(day, self._zone).date() if day else None
            for day in self._days.values()
        )
        tests = self._naming(events.SEQ)
        if self._tests:
            tests.append(catalogue.message_matches(self._tx, events.SEQ, self._tests))
        found, following = events.latest_events(
            self._tx,
            (since, until),
            tests,
            start=_parse_cursor(cursor, 4),
            limit=PAGE_SIZE,
            max_rows=MAX_SCANNED_ROWS,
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
    """Return the turns of its session on either side of a message."""
    message = messages.fetch(tx, f"[{seq}]")
    earlier, later = catalogue.session_neighbours(
        tx, message, max_rows=MAX_SCANNED_ROWS, limit=_MAX_NEIGHBOURS + 1
    )
    turns = annotate(tx, sorted([*earlier[:_MAX_NEIGHBOURS], seq, *later[:_MAX_NEIGHBOURS]]))
    return Conversation(turns, *(next(iter(e[_MAX_NEIGHBOURS:]), None) for e in (earlier, later)))


def annotate(tx: Transaction, seqs: Sequence[int]) -> list[AnnotatedMessage]:
    """Return these messages in the same order, each with its claims and events."""
    entries = journal.build_entries(tx, list(messages.load_required(tx, set(seqs)).values()))
    found = {entry.seq: AnnotatedMessage(entry, [], []) for entry in entries}
    for heard in sorted(claims.load_message_claims(tx, seqs), key=lambda each: each.order):
        found[heard.seq].claims.append(heard.claim)
    for event in events.in_messages(tx, seqs):
        found[event.seq].events.append(event)
    return [found[seq] for seq in seqs]


def failed(tx: Transaction, cursor: str | None) -> Page[FailedJob]:
    """Return a page of the jobs that were given up, latest first, keeping a message's together."""
    end = _end(tx, cursor)
    found = [
        job for queue in QUEUES for job in queue.latest_failed(tx, before=end, limit=PAGE_SIZE + 1)
    ]
    seqs = sorted({job.seq for job in found}, reverse=True)
    shown = [job for seq in seqs[:PAGE_SIZE] for job in found if job.seq == seq]
    return Page(shown, str(seqs[PAGE_SIZE - 1]) if len(seqs) > PAGE_SIZE else None)


def rejected(tx: Transaction, cursor: str | None) -> Page[Rejection]:
    """Return a page of rejected claims, latest first.

    Only the ledger has them, so a page scans a range of it, and may be empty.
    """
    end = _end(tx, cursor)
    start = max(end - MAX_SCANNED_ROWS, 1)
    rows = entry_rows.extractions_between(tx, start, end - 1)
    rows = [row for row in rows if b'"rejected"' in row.payload]
    start = rows[PAGE_SIZE - 1].seq if len(rows) > PAGE_SIZE else start
    targets = {row.seq: row.target for row in rows[:PAGE_SIZE]}
    found = grounding.load_rejections(tx, targets.values(), within=targets)
    return Page(found[::-1], str(start) if start > 1 else None)


def _end(tx: Transaction, cursor: str | None) -> int:
    return min(records.parse_cursor(cursor) or tx.head.seq + 1, tx.head.seq + 1)


@dataclass(frozen=True)
class ProcedurePage:
    """One version of a procedure, with its parts, its runs and its other versions."""

    procedure: Procedure
    current: Procedure
    """The version that the bare name means, which is the only one that is offered."""
    parts: dict[str, Procedure]
    """The pinned parts, by hash."""
    versions: Page[Procedure]
    runs: Page[Run]
    """`versions` and `runs` are both latest first."""


def procedure_page(
    tx: Transaction, named: str, of_versions: str | None, of_runs: str | None
) -> ProcedurePage:
    """Return a procedure's page. The last two arguments are the cursors of its two lists."""
    procedure = versions.get_version(tx, named)
    pinned = [
        seq for part in procedure.parts for seq in versions.seqs_with_hash(tx, part.hash)[-1:]
    ]
    others = paginate(versions.seqs_with_name(tx, procedure.name)[::-1], of_versions)
    ran = paginate(versions.run_seqs(tx, [procedure.seq])[::-1], of_runs)
    stored = messages.load_required(tx, set(ran))
    return ProcedurePage(
        procedure=procedure,
        current=versions.get_version(
            tx, versions.current_seq(tx, versions.seqs_with_name(tx, procedure.name))
        ),
        parts={part.hash: part for part in versions.load_versions(tx, pinned)},
        versions=Page(versions.load_versions(tx, others.items), others.cursor),
        runs=Page([replay.decode_run(stored[seq]) for seq in ran], ran.cursor),
    )


@dataclass(frozen=True)
class ExplainedContext:
    """A context, with why each passage is in it and how many tokens the whole history has."""

    context: Context
    lines: Page[tuple[Excerpt, RankReason | None]]
    """The quoted passages, best first. One with no reason is there because a belief cites it."""
    history_tokens: int
    is_estimate: bool


def explain(
    tx: Transaction, recalled: RecallResult, count: TokenCounter, cursor: str | None
) -> ExplainedContext:
    """Return a recalled context with one page of the reasons for its passages."""
    pairs = zip(recalled.excerpts, recalled.reasons, strict=True)
    ranked = sorted(pairs, key=lambda pair: pair[1].rank if pair[1] else float("inf"))
    return ExplainedContext(recalled.context, paginate(ranked, cursor), *_history_tokens(tx, count))


def _history_tokens(tx: Transaction, count: TokenCounter) -> tuple[int, bool]:
    """Return the tokens of the whole history, and whether that is an estimate from a sample.

    The sample is seeded, so that the figure stays the same when the page is reloaded.
    """
    entries = tx.head.seq
    seqs = random.Random(entries).sample(range(1, entries + 1), min(entries, _MAX_SAMPLED_ENTRIES))
    lines = [_line(m) for m in messages.load(tx, seqs).values() if m.state != "retracted"]
    tokens = sum(
        count(line[:_MAX_COUNTED_CHARS]) * max(len(line) / _MAX_COUNTED_CHARS, 1) for line in lines
    )
    is_estimate = entries > _MAX_SAMPLED_ENTRIES or any(
        len(line) > _MAX_COUNTED_CHARS for line in lines
    )
    return round(tokens * max(entries / _MAX_SAMPLED_ENTRIES, 1)), is_estimate


def _line(message: StoredMessage) -> str:
    return f"{message.speaker}: {message.text}\n"
