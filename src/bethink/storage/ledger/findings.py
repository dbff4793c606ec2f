"""Findings: the claims, events, notes and aliases of a message, and how the ledger stores them.

The field names of the dataclasses here are the keys of the stored JSON, so they cannot change.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields, is_dataclass
from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import Table

from bethink.nlp.dates import Days
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.storage.db.schema import entries, premises
from bethink.storage.db.transaction import Row, Transaction
from bethink.storage.ledger import chain
from bethink.storage.ledger.chain import NOT_FORGOTTEN, Entry, EntryKind
from bethink.storage.ledger.records import StoredMessage

ENGLISH_EXTRACTOR = "english"
"""The `extractor` of findings that the built-in reader made."""

ENGLISH_VERSION = 4
"""The `version` of the reader's findings. A message with older findings is read again."""

CALLER_EXTRACTOR = "caller"
"""The `extractor` of findings that the caller stated outright, as with `observe` or `merge`."""

LLM_EXTRACTOR = "llm"
"""The `extractor` of findings that a language model made."""

AGENT_EXTRACTOR = "agent"
"""The `extractor` of findings that an agent reported along with the message."""

IDENTITY_EXTRACTOR = "identity"
"""The `extractor` of an automatic merge of two entities."""

HEDGED_CERTAINTY = 0.6
"""The certainty of a hedged statement, such as "I think so"."""

TABLES = (premises,)
"""The derived tables whose rows `table_rows` returns."""

_REVISION_KINDS = (EntryKind.CORRECTION, EntryKind.RETRACTION)


class ClaimKind(StrEnum):
    """What a claim does to the belief about its attribute."""

    STATEMENT = "statement"
    CHANGE = "change"
    ENDING = "ending"
    CORRECTION = "correction"
    RESOLUTION = "resolution"


class AliasKind(StrEnum):
    """How an alias relates its `entity` to its `other`."""

    SAME = "same"
    APART = "apart"
    NAME = "name"
    """The other is the entity's name. This holds as long as nobody else claims that name."""
    ROLE = "role"
    """The entity is a role, such as "Sefa's sister". This holds as long as one person fills it."""
    RELATIVE = "relative"
    """The entity is a person with their role, such as "Sefa's brother Sam", and the other is "Sam".

    This holds as long as Sefa knows no other Sam, in a role that the same person could not have.
    """


class NoteKind(StrEnum):
    """Why a sentence is worth keeping."""

    FACT = "fact"
    TODO = "todo"
    REASON = "reason"


@dataclass(frozen=True)
class Claim:
    """An assertion about one attribute of an entity, with the quote that supports it."""

    entity: str
    attribute: str
    value: str
    """An ending with an empty value ends all of the attribute's values."""
    quote: str = ""
    kind: str = ClaimKind.STATEMENT
    certainty: float = 1.0
    days: Days | None = None
    """When the value began, changed or ended. Only an ending may lie after its message."""
    due: Days | None = None
    """The days that a plan is for. The plan lapses after them."""
    replaces: str = ""
    """The value that a correction says was never true."""
    confidence: float = 1.0
    """The chance that the message was read right. `certainty` is how sure its speaker was."""
    displaced_by: str = ""
    """Limits an ending with no value to the alternatives of this one, as MySQL is to Postgres."""


@dataclass(frozen=True)
class ExtractedEvent:
    """An event that a message describes: who did what, to whom or what, and when."""

    agent: str
    action: str
    patient: str
    quote: str
    days: Days | None = None
    certainty: float = 1.0
    names: Sequence[str] = ()
    """The entities that take part. If the agent is an entity, it comes first."""


@dataclass(frozen=True)
class ExtractedNote:
    """A sentence that is worth keeping as it stands."""

    quote: str
    kind: str
    confidence: float


@dataclass(frozen=True)
class Alias:
    """An assertion that two names do, or do not, refer to the same entity."""

    entity: str
    other: str
    kind: str


@dataclass(frozen=True)
class Findings:
    """Everything that one extractor found in one message."""

    extractor: str
    version: int = 1
    claims: Sequence[Claim] = ()
    events: Sequence[ExtractedEvent] = ()
    aliases: Sequence[Alias] = ()
    premises: Sequence[int] = ()
    """Other messages that these findings are based on, such as the question before a "yes"."""
    rejected: Sequence[Mapping[str, Any]] = ()
    """The claims and events that failed the grounding check, each with its `reason`."""
    unread: bool = False
    """Whether the extractor could not read the message, as when it is in another language."""
    model: str = ""
    """The name of the language model that made the findings, if one did."""
    notes: Sequence[ExtractedNote] = ()
    people: Sequence[str] = ()
    """The people whom the message names, even if it says nothing lasting of them."""


@dataclass(frozen=True)
class Extraction:
    """A message's findings as one entry stores them, and the period in which they were current."""

    message: StoredMessage
    entry: int
    """The sequence number of the entry that holds the findings."""
    findings: Findings
    known_from: int
    """When the store came to know the findings, in microseconds."""
    known_until: int | None = None
    """When the findings were superseded, or None if they are still current."""
    first_number: int = 0
    """The number of its first row, where two periods of one entry are projected."""


def append(tx: Transaction, by_message: Mapping[int, Findings]) -> None:
    """Append an extraction entry for each message. The projections are not updated."""
    chain.append_entries(
        tx,
        (
            Entry(EntryKind.EXTRACTION, findings_to_json(found), seq)
            for seq, found in by_message.items()
        ),
    )


def load_extractions(tx: Transaction, stored: Sequence[StoredMessage]) -> list[Extraction]:
    """Return every extraction that these messages have had, including superseded ones.

    An extraction is current until the same extractor reads the message again, or until the message
    or one of its premises is corrected or retracted.
    """
    existing = tx.select(entries).where(NOT_FORGOTTEN)
    seqs = (message.seq for message in stored)
    entries_about = _group_by_target(tx.where_in(existing, entries.c.target, seqs))
    premise_seqs = {
        premise
        for group in entries_about.values()
        for entry in group
        for premise in entry.payload.get("premises", ())
    }
    revisions = existing.where(entries.c.kind.in_(_REVISION_KINDS))
    premise_revisions = _group_by_target(tx.where_in(revisions, entries.c.target, premise_seqs))
    return [
        _make_extraction(message, entry, entries_about[message.seq], premise_revisions)
        for message in stored
        for entry in entries_about.get(message.seq, ())
        if entry.kind == EntryKind.EXTRACTION
    ]


def dependent_extractions(tx: Transaction, seqs: Iterable[int]) -> dict[int, int]:
    """Return the extraction entries that have any of these messages as a premise.

    Such findings use the premise's words, so they must be withdrawn or destroyed with it. The
    result maps each entry to the message that it is about.
    """
    statement = tx.select(premises, "entry", "seq")
    return {row.entry: row.seq for row in tx.where_in(statement, premises.c.premise, seqs)}


def table_rows(extractions: Sequence[Extraction]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that say which other messages these extractions are based on."""
    return {
        premises: [
            {"seq": extraction.message.seq, "entry": extraction.entry, "premise": premise}
            for extraction in extractions
            for premise in extraction.findings.premises
        ]
    }


def findings_to_json(value: Any) -> Any:
    """Return findings, or a part of them, as JSON data. Fields at their defaults are left out."""
    if is_dataclass(value):
        return {
            field.name: findings_to_json(getattr(value, field.name))
            for field in fields(value)
            if field.default is MISSING or getattr(value, field.name) not in (field.default, [])
        }
    if isinstance(value, list | tuple):
        return [findings_to_json(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def claim_from_json(data: Mapping[str, Any]) -> Claim:
    """Return the claim that was stored as this JSON data."""
    return Claim(**_parse_days(data))


def event_from_json(data: Mapping[str, Any]) -> ExtractedEvent:
    """Return the event that was stored as this JSON data."""
    return ExtractedEvent(**_parse_days(data))


def _findings_from_json(payload: Mapping[str, Any]) -> Findings:
    parsed: dict[str, Any] = {
        "claims": [claim_from_json(data) for data in payload.get("claims", ())],
        "events": [event_from_json(data) for data in payload.get("events", ())],
        "aliases": [Alias(**data) for data in payload.get("aliases", ())],
        "notes": [ExtractedNote(**data) for data in payload.get("notes", ())],
    }
    return Findings(**{**payload, **parsed})


def _parse_days(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a stored claim or event in which each pair of ISO dates is a `Days`."""
    record = dict(data)
    for name in record.keys() & {"days", "due"}:
        record[name] = Days(*map(date.fromisoformat, record[name]))
    return record


def _group_by_target(rows: Iterator[Row]) -> dict[int, list[Entry]]:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.seq):
        groups[row.target].append(chain.entry_from_row(row))
    return groups


def _make_extraction(
    message: StoredMessage,
    entry: Entry,
    entries_about: Sequence[Entry],
    premise_revisions: Mapping[int, Sequence[Entry]],
) -> Extraction:
    """Decode an extraction entry, and work out the period in which it was current."""
    found = _findings_from_json(entry.payload)
    boundaries = [
        other
        for other in entries_about
        if other.kind in _REVISION_KINDS or other.payload.get("extractor") == found.extractor
    ]
    for premise in found.premises:
        boundaries += premise_revisions.get(premise, ())
    earlier = (other for other in boundaries if other.seq < entry.seq)
    previous = max(earlier, key=lambda other: other.seq, default=None)
    # Any read would have run the local extractor first, so its findings count as known from the
    # moment that their words were. That does not hold for an LLM, or for a repeated extraction.
    if found.extractor == LLM_EXTRACTOR or (previous and previous.kind == EntryKind.EXTRACTION):
        known_from = entry.recorded_at
    else:
        known_from = previous.recorded_at if previous else to_microseconds(message.recorded_at)
    later = (other.recorded_at for other in boundaries if other.seq > entry.seq)
    return Extraction(message, entry.seq, found, known_from, min(later, default=None))
