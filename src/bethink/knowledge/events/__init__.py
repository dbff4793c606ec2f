"""What happened: events."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

from sqlalchemy import Table

from bethink.errors import InputError
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import Entities, Group, messages_naming
from bethink.nlp.dates import find_dates, timestamps
from bethink.storage.db.schema import events
from bethink.storage.db.transaction import Condition, Row, Transaction, sorts_before
from bethink.storage.ledger import findings
from bethink.storage.ledger.findings import Reading

# MERGED episodic/events: The table of events, and the record that callers get of one.


@dataclass(frozen=True)
class Event:
    """Something that happened, or is set to happen."""

    agent: str
    action: str
    patient: str
    first_day: date | None
    last_day: date | None
    """The span in which it happened, as wide as the words leave it. None if they name no time."""
    certainty: float
    quote: str
    message_id: str
    seq: int
    said_at: datetime
    entity_ids: list[str]
    """The agent's comes first, if the agent is an entity."""
    ambiguous: list[str]
    """The entities that a short name in it may stand for, where there are several."""


def rows(readings: Iterable[Reading]) -> Iterator[dict[str, object]]:
    """An event with no date is filed under the day on which it was told."""
    for reading in (each for each in readings if each.known_until is None):
        message = reading.message
        for number, event in enumerate(reading.findings.events):
            first, last = event.days or (message.at.date(), message.at.date())
            record = [findings.plain(event), message.id, message.at.isoformat()]
            yield {
                "seq": message.seq,
                "entry": reading.entry,
                "number": number,
                "first_day": first.toordinal(),
                "last_day": last.toordinal(),
                "record": json.dumps(record, ensure_ascii=False),
            }


SEQ = events.c.seq
"""The message that tells of an event, for a condition that another table's owner builds on it."""

_ORDER = (events.c.first_day, events.c.seq, events.c.entry, events.c.number)


def find(
    tx: Transaction,
    group: Group | None,
    since: date | None,
    until: date | None,
    among: set[int] | None,
) -> list[Event]:
    """In the order in which they happened."""
    statement = tx.select(events).where(*within(since, until))
    if group:
        statement = statement.where(events.c.seq.in_(messages_naming(tx, group.keys)))
    rows = tx.all(statement.order_by(*_ORDER))
    return read(tx, (row for row in rows if among is None or row.seq in among), group)


def latest(
    tx: Transaction,
    days: tuple[date | None, date | None],
    tests: Sequence[Condition],
    *,
    start: Sequence[int] | None,
    limit: int,
    reach: int,
) -> tuple[list[Event], Sequence[int] | None]:
    """Return a page of events, latest first, and where the next page starts, if there is one.

    Args:
        days: The first and the last day on which they may have happened.
        tests: Conditions that no index serves. With any, only `reach` rows are read.
        start: The four numbers, from an earlier page, that this page's events sort before.
    """
    since, until = days
    earlier = tx.select(events).order_by(*(column.desc() for column in _ORDER))
    earlier = earlier.where(*within(None, until), sorts_before(start, *_ORDER))
    tests = [*within(since, None), *tests]
    floor = tx.first(earlier.with_only_columns(*_ORDER).offset(reach)) if tests else None
    if floor:
        tests += [events.c.first_day >= floor.first_day, ~sorts_before(floor, *_ORDER)]
    rows = tx.all(earlier.where(*tests).limit(limit + 1))
    last = rows[limit - 1] if len(rows) > limit else floor
    following = [getattr(last, column.name) for column in _ORDER] if last else None
    return read(tx, rows[:limit], None), following


def in_messages(tx: Transaction, seqs: Iterable[int]) -> list[Event]:
    """Return the events that the given messages tell of."""
    return read(tx, tx.among(tx.select(events), events.c.seq, seqs), None)


def day_spans(tx: Transaction, seqs: Iterable[int] | None) -> list[Row]:
    """Return `seq`, `first_day` and `last_day` of each event, in these messages or in all."""
    spans = tx.select(events, "seq", "first_day", "last_day")
    return list(tx.all(spans) if seqs is None else tx.among(spans, events.c.seq, seqs))


def within(since: date | None, until: date | None) -> list[Condition]:
    """A span counts if any of it is within the bounds."""
    bounds: list[Condition] = []
    if since:
        bounds.append(events.c.last_day >= since.toordinal())
    if until:
        bounds.append(events.c.first_day <= until.toordinal())
    return bounds


def read(tx: Transaction, rows: Iterable[Row], group: Group | None) -> list[Event]:
    """Each once, though two extractors found it. With a group, only those that it is in."""
    entities, doubts = Entities(tx), dict[Group, list[str]]()
    found = (_event(row, entities, doubts) for row in rows)
    distinct = {(e.seq, e.agent, e.action, e.patient): e for e in found}
    return [each for each in distinct.values() if group is None or group.id in each.entity_ids]


def _event(row: Row, entities: Entities, doubts: dict[Group, list[str]]) -> Event:
    stored, message_id, said = json.loads(row.record)
    told = findings.read_occurrence(stored)
    groups = list(dict.fromkeys(entities.group(entity_key(n)) for n in told.names))
    for group in groups:
        if group not in doubts:
            candidates = entities.candidates(group)
            doubts[group] = list(map(entities.name, candidates)) if len(candidates) > 1 else []
    first, last = told.days or (None, None)
    return Event(
        agent=entities.name(groups[0]) if told.agent in told.names else told.agent,
        action=told.action,
        patient=told.patient,
        first_day=first,
        last_day=last,
        certainty=told.certainty,
        quote=told.quote,
        message_id=message_id,
        seq=row.seq,
        said_at=datetime.fromisoformat(said),
        entity_ids=[group.id for group in groups],
        ambiguous=[name for group in groups for name in doubts[group]],
    )


# MERGED episodic/periods: Days that are named in words, as filters.


def narrowed(filters: Mapping[str, Any], when: object, now: object, zone: tzinfo) -> dict[str, Any]:
    if when is None:
        return dict(filters)
    if filters.get("since") or filters.get("until"):
        raise InputError("Name the days in words, or give since and until, but not both.")
    today = timestamps.aware(now or datetime.now(zone), zone).astimezone(zone).date()
    usual = timestamps.usual_in(zone)
    found = []
    if isinstance(when, str):
        found = find_dates(when, today, usual) or find_dates(f"in {when}", today, usual)
    if len(found) != 1 or found[0].bound in ("before", "after"):
        raise InputError(
            f"{when!r:.60} names no span of days. Write it as in yesterday, last week, since "
            "Monday or 2025-03-04."
        )
    if found[0].is_ambiguous:
        raise timestamps.ambiguous(str(when))
    (first, last), bound = found[0].past, found[0].bound
    since, until = (None if bound == "until" else first), (None if bound == "since" else last)
    return {**filters, "since": since, "until": until}


TABLES = (events,)


def table_rows(readings: Sequence[Reading]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that these findings add to the table of events."""
    return {events: rows(readings)}
