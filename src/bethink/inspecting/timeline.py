"""Messages and events, latest first, and the conversation around one message."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from bethink.episodic import events, journal
from bethink.episodic.events import Event
from bethink.episodic.journal import JournalEntry
from bethink.inspecting import paging
from bethink.inspecting.entity_search import entities_meant
from bethink.inspecting.paging import REACH, SIZE
from bethink.language import times
from bethink.ledger import kinds, messages
from bethink.ledger.filters import Filter
from bethink.ledger.findings import Claim
from bethink.ledger.records import Page
from bethink.semantic import claims
from bethink.storage import schema
from bethink.storage.transaction import Condition, Row, Select, Transaction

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
        latest = latest.where(paging.before(cursor, _MESSAGE.at, _MESSAGE.seq))
        stretches = [
            latest.where(*Filter({**self._days, "kind": kind}, self._zone).conditions)
            for kind in of_kinds or kinds.KINDS
        ]
        tests = [*self._tests, *self._naming(_MESSAGE.seq)]
        floor = self._floor(stretches) if tests else None
        tests += [] if floor is None else [_MESSAGE.at >= floor]
        order = (_MESSAGE.at.desc(), _MESSAGE.seq.desc())
        asked = (each.where(*tests).order_by(*order).limit(SIZE + 1) for each in stretches)
        rows = sorted((tuple(row) for each in asked for row in self._tx.all(each)), reverse=True)
        found = told(self._tx, [seq for _, seq in rows[:SIZE]])
        if len(rows) > SIZE:
            return Page(found, paging.place(*rows[SIZE - 1]))
        return Page(found, None if floor is None else paging.place(floor, 0))

    def events(self, cursor: str | None) -> Page[Event]:
        """By the days on which they happened."""
        order = (_EVENT.first_day, _EVENT.seq, _EVENT.entry, _EVENT.number)
        since, until = (day and times.aware(day, self._zone).date() for day in self._days.values())
        stretch = self._tx.select(schema.events).order_by(*(each.desc() for each in order))
        stretch = stretch.where(*events.within(None, until), paging.before(cursor, *order))
        tests = [*events.within(since, None), *self._naming(_EVENT.seq)]
        if self._tests:
            saying = self._tx.select(schema.messages, "seq").where(_MESSAGE.seq == _EVENT.seq)
            tests.append(saying.where(*self._tests).exists())
        floor = self._tx.first(stretch.with_only_columns(*order).offset(REACH)) if tests else None
        if floor:
            tests += [_EVENT.first_day >= floor.first_day, ~paging.before(_place(floor), *order)]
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
    return paging.place(row.first_day, row.seq, row.entry, row.number)
