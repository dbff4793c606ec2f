"""Events that messages report: the table that stores them, and queries by entity and by date."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

from sqlalchemy import Table

from bethink.errors import InputError
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import EntityGroup, EntityResolver, messages_naming
from bethink.nlp.dates import find_dates, timestamps
from bethink.storage.db.schema import events
from bethink.storage.db.transaction import Condition, Row, Transaction, sorts_before
from bethink.storage.ledger import findings
from bethink.storage.ledger.findings import Extraction

SEQ = events.c.seq
"""The column with the number of an event's message, for conditions that other modules build."""

_SORT_KEY = (events.c.first_day, events.c.seq, events.c.entry, events.c.number)

TABLES = (events,)


@dataclass(frozen=True)
class Event:
    """Something that happened, or is set to happen."""

    agent: str
    action: str
    patient: str
    first_day: date | None
    last_day: date | None
    """The event happened within these days. Both are None if the message names no time."""
    certainty: float
    quote: str
    message_id: str
    seq: int
    said_at: datetime
    entity_ids: list[str]
    """The entities that the event involves. The agent comes first, if it is an entity."""
    ambiguous: list[str]
    """The entities that a short name in the event may refer to, if there are several."""


def find_events(
    tx: Transaction,
    group: EntityGroup | None,
    since: date | None,
    until: date | None,
    among: set[int] | None,
) -> list[Event]:
    """Return the events that overlap the given days, in the order in which they happened.

    Args:
        group: If given, only events that involve this entity are returned.
        among: If given, only events from the messages with these numbers are returned.
    """
    statement = tx.select(events).where(*_overlap_conditions(since, until))
    if group:
        statement = statement.where(events.c.seq.in_(messages_naming(tx, group.keys)))
    rows = tx.all(statement.order_by(*_SORT_KEY))
    return _decode_events(tx, (row for row in rows if among is None or row.seq in among), group)


def latest_events(
    tx: Transaction,
    days: tuple[date | None, date | None],
    conditions: Sequence[Condition],
    *,
    start: Sequence[int] | None,
    limit: int,
    max_rows: int,
) -> tuple[list[Event], Sequence[int] | None]:
    """Return a page of events, latest first, and where the next page starts, if there is one.

    Args:
        days: The first and the last day on which the events may have happened.
        conditions: Conditions that no index serves.
        start: The sort key from an earlier page. This page's events sort before it.
        max_scanned_rows: How many rows are read at most if there is any such condition.
    """
    since, until = days
    earlier = tx.select(events).order_by(*(column.desc() for column in _SORT_KEY))
    earlier = earlier.where(*_overlap_conditions(None, until), sorts_before(start, *_SORT_KEY))
    conditions = [*_overlap_conditions(since, None), *conditions]
    last_scanned = (
        tx.first(earlier.with_only_columns(*_SORT_KEY).offset(max_rows)) if conditions else None
    )
    if last_scanned:
        conditions += [
            events.c.first_day >= last_scanned.first_day,
            ~sorts_before(last_scanned, *_SORT_KEY),
        ]
    rows = tx.all(earlier.where(*conditions).limit(limit + 1))
    last = rows[limit - 1] if len(rows) > limit else last_scanned
    next_start = [getattr(last, column.name) for column in _SORT_KEY] if last else None
    return _decode_events(tx, rows[:limit], None), next_start


def in_messages(tx: Transaction, seqs: Iterable[int]) -> list[Event]:
    """Return the events that the given messages report."""
    return _decode_events(tx, tx.where_in(tx.select(events), events.c.seq, seqs), None)


def day_spans(tx: Transaction, seqs: Iterable[int] | None) -> list[Row]:
    """Return `seq`, `first_day` and `last_day` of each event in these messages, or in all."""
    spans = tx.select(events, "seq", "first_day", "last_day")
    return list(tx.all(spans) if seqs is None else tx.where_in(spans, events.c.seq, seqs))


def add_date_filters(
    filters: Mapping[str, Any], when: object, now: object, zone: tzinfo
) -> dict[str, Any]:
    """Return the filters with `since` and `until` set from words such as "last week".

    The words are resolved against `now`, or else the current time, in the given zone.
    """
    if when is None:
        return dict(filters)
    if filters.get("since") or filters.get("until"):
        raise InputError("Pass either `when`, or `since` and `until`, but not both.")
    today = timestamps.to_aware_datetime(now or datetime.now(zone), zone).astimezone(zone).date()
    date_order = timestamps.customary_date_order(zone)
    dates = []
    if isinstance(when, str):
        dates = find_dates(when, today, date_order) or find_dates(f"in {when}", today, date_order)
    if len(dates) != 1 or dates[0].bound in ("before", "after"):
        raise InputError(
            f'Expected a span of days, such as "yesterday", "last week", "since Monday" or '
            f'"2025-03-04", but got {when!r:.60}.'
        )
    if dates[0].is_ambiguous:
        raise timestamps.ambiguous_date_error(str(when))
    (first, last), bound = dates[0].past, dates[0].bound
    since, until = (None if bound == "until" else first), (None if bound == "since" else last)
    return {**filters, "since": since, "until": until}


def table_rows(readings: Sequence[Extraction]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that these findings add to the table of events."""
    return {events: _event_rows(readings)}


def _overlap_conditions(since: date | None, until: date | None) -> list[Condition]:
    """Return the conditions for an event whose span of days overlaps the bounds."""
    bounds: list[Condition] = []
    if since:
        bounds.append(events.c.last_day >= since.toordinal())
    if until:
        bounds.append(events.c.first_day <= until.toordinal())
    return bounds


def _decode_events(tx: Transaction, rows: Iterable[Row], group: EntityGroup | None) -> list[Event]:
    """Decode rows into events, each once even if two extractors found it.

    With a group, only the events that involve that entity are returned.
    """
    entities, candidate_names = EntityResolver(tx), dict[EntityGroup, list[str]]()
    decoded = (_decode_event(row, entities, candidate_names) for row in rows)
    distinct = {(e.seq, e.agent, e.action, e.patient): e for e in decoded}
    return [each for each in distinct.values() if group is None or group.id in each.entity_ids]


def _decode_event(
    row: Row, entities: EntityResolver, candidate_names: dict[EntityGroup, list[str]]
) -> Event:
    """Decode one row. `candidate_names` caches what each ambiguous short name may refer to."""
    stored, message_id, said_at = json.loads(row.record)
    occurrence = findings.event_from_json(stored)
    groups = list(dict.fromkeys(entities.group(entity_key(n)) for n in occurrence.names))
    for group in groups:
        if group not in candidate_names:
            candidates = entities.candidates(group)
            candidate_names[group] = (
                list(map(entities.name, candidates)) if len(candidates) > 1 else []
            )
    first, last = occurrence.days or (None, None)
    return Event(
        agent=entities.name(groups[0])
        if occurrence.agent in occurrence.names
        else occurrence.agent,
        action=occurrence.action,
        patient=occurrence.patient,
        first_day=first,
        last_day=last,
        certainty=occurrence.certainty,
        quote=occurrence.quote,
        message_id=message_id,
        seq=row.seq,
        said_at=datetime.fromisoformat(said_at),
        entity_ids=[group.id for group in groups],
        ambiguous=[name for group in groups for name in candidate_names[group]],
    )


def _event_rows(readings: Iterable[Extraction]) -> Iterator[dict[str, object]]:
    """Yield a row for each event. An undated event is filed under the day of its message."""
    for reading in (each for each in readings if each.known_until is None):
        message = reading.message
        for number, event in enumerate(reading.findings.events):
            first, last = event.days or (message.at.date(), message.at.date())
            record = [findings.findings_to_json(event), message.id, message.at.isoformat()]
            yield {
                "seq": message.seq,
                "entry": reading.entry,
                "number": number,
                "first_day": first.toordinal(),
                "last_day": last.toordinal(),
                "record": json.dumps(record, ensure_ascii=False),
            }
