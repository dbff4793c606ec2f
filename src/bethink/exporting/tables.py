"""Beliefs and events as rows of text, each with the messages that it comes from."""

from collections.abc import Iterable
from typing import NamedTuple

from bethink.episodic.events import Event
from bethink.semantic.records import Belief, Evidence

BELIEFS, EVENTS = "beliefs", "events"
_SOURCES = ("citations", "message_ids", "quote", "said_at")
COLUMNS = {
    BELIEFS: ("entity", "attribute", "value", "probability", "since", "rivals", *_SOURCES),
    EVENTS: ("agent", "action", "patient", "first_day", "last_day", "certainty", *_SOURCES),
}


class Table(NamedTuple):
    scope: str
    what: str
    rows: list[list[str]]


def of_beliefs(scope: str, beliefs: Iterable[Belief]) -> Table:
    rows = [
        [
            *(each.entity, each.attribute, each.value, f"{each.probability:.3f}"),
            *(each.since.date().isoformat(), ", ".join(each.rivals), *_sources(each.evidence)),
        ]
        for each in beliefs
    ]
    return Table(scope, BELIEFS, rows)


def of_events(scope: str, events: Iterable[Event]) -> Table:
    rows = [
        [
            *(each.agent, each.action, each.patient),
            *(day.isoformat() if day else "" for day in (each.first_day, each.last_day)),
            *(f"{each.certainty:.3f}", *_sources([each])),
        ]
        for each in events
    ]
    return Table(scope, EVENTS, rows)


def _sources(cited: Iterable[Evidence | Event]) -> list[str]:
    """Every message, and the words and the time of the last."""
    by_seq = {each.seq: each for each in cited}
    told = ["", ""]
    for last in list(by_seq.values())[-1:]:
        at = last.at if isinstance(last, Evidence) else last.said_at
        told = [last.quote, at.isoformat(timespec="seconds")]
    ids = ", ".join(each.message_id for each in by_seq.values())
    return ["".join(f"[{seq}]" for seq in by_seq), ids, *told]
