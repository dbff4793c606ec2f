"""What an extractor or a caller found in a message, as the ledger keeps it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass, replace
from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import Table

from bethink.nlp.dates import Days
from bethink.nlp.dates.timestamps import microseconds
from bethink.storage.db.schema import entries, premises
from bethink.storage.db.transaction import Row, Transaction
from bethink.storage.ledger import chain
from bethink.storage.ledger.chain import Entry, Kind
from bethink.storage.ledger.records import StoredMessage

# MERGED ledger/findings: What an extractor or a caller found in a message, as the ledger keeps it.

ENGLISH = "english"
"""The name of the built-in extractor."""

CALLER = "caller"
"""The extractor's name where the caller said what its message means."""

MODEL = "llm"
"""Its name where a language model did."""

AGENT = "agent"
"""Its name where an agent read the message, and reports what it found."""

IDENTITY = "identity"
"""Its name where two entities were found to be one."""

HEDGED = 0.6
"""The certainty of "I think so"."""

_REVISIONS = (Kind.CORRECTION, Kind.RETRACTION)


class Effect(StrEnum):
    STATEMENT = "statement"
    CHANGE = "change"
    ENDING = "ending"
    CORRECTION = "correction"
    RESOLUTION = "resolution"


class Tie(StrEnum):
    SAME = "same"
    APART = "apart"
    NAME = "name"
    """The other is what the entity is called. It holds while nobody else claims that name."""
    ROLE = "role"
    """The entity is a role, such as "Sefa's sister". It holds while one person fills it."""


@dataclass(frozen=True)
class Claim:
    entity: str
    attribute: str
    value: str
    """An ending with no value ends them all."""
    quote: str = ""
    kind: str = Effect.STATEMENT
    certainty: float = 1.0
    days: Days | None = None
    """When it began, changed or ended."""
    due: Days | None = None
    """When a plan is for. It lapses afterwards."""
    replaces: str = ""
    """The value that a correction says was never true."""


@dataclass(frozen=True)
class Occurrence:
    agent: str
    action: str
    patient: str
    quote: str
    days: Days | None = None
    certainty: float = 1.0
    names: Sequence[str] = ()
    """The entities that take part: first the agent, if it is one."""


@dataclass(frozen=True)
class Alias:
    entity: str
    other: str
    kind: str


@dataclass(frozen=True)
class Findings:
    extractor: str
    version: int = 1
    claims: Sequence[Claim] = ()
    events: Sequence[Occurrence] = ()
    aliases: Sequence[Alias] = ()
    premises: Sequence[int] = ()
    """Other messages that these findings draw on, such as the question before a "yes"."""
    rejected: Sequence[Mapping[str, Any]] = ()
    """Records that their quotes do not support, each with its `reason`."""
    unread: bool = False
    model: str = ""


@dataclass(frozen=True)
class Reading:
    """Findings, and the span of recording time in which they stood."""

    message: StoredMessage
    entry: int
    findings: Findings
    known_from: int
    known_until: int | None = None


def append(tx: Transaction, by_message: Mapping[int, Findings]) -> None:
    chain.append(tx, (Entry(Kind.EXTRACTION, plain(each), seq) for seq, each in by_message.items()))


def load(tx: Transaction, stored: Sequence[StoredMessage]) -> list[Reading]:
    """Every reading that these messages have had.

    One stands until its extractor reads the message again, or the message or a premise is revised.
    """
    kept = tx.select(entries).where(chain.KEPT)
    about = _by_target(tx.among(kept, entries.c.target, (message.seq for message in stored)))
    leaned_on = {p for some in about.values() for e in some for p in e.payload.get("premises", ())}
    revising = kept.where(entries.c.kind.in_(_REVISIONS))
    revisions = _by_target(tx.among(revising, entries.c.target, leaned_on))
    return [each for m in stored for each in _readings(m, about.get(m.seq, []), revisions)]


def plain(value: Any) -> Any:
    """As JSON, without the fields that have their defaults."""
    if is_dataclass(value):
        pairs = ((field, getattr(value, field.name)) for field in fields(value))
        return {f.name: plain(v) for f, v in pairs if f.default is MISSING or _is_set(f, v)}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.isoformat() if isinstance(value, date) else value


def _is_set(field: Field[Any], value: object) -> bool:
    return value not in (field.default, [])


def read_claim(stored: Mapping[str, Any]) -> Claim:
    return Claim(**_with_days(stored))


def read_occurrence(stored: Mapping[str, Any]) -> Occurrence:
    return Occurrence(**_with_days(stored))


def _with_days(stored: Mapping[str, Any]) -> dict[str, Any]:
    record = dict(stored)
    for name in record.keys() & {"days", "due"}:
        record[name] = Days(*map(date.fromisoformat, record[name]))
    return record


def _findings(payload: Mapping[str, Any]) -> Findings:
    records: dict[str, Any] = {
        "claims": [read_claim(each) for each in payload.get("claims", ())],
        "events": [read_occurrence(each) for each in payload.get("events", ())],
        "aliases": [Alias(**each) for each in payload.get("aliases", ())],
    }
    return Findings(**{**payload, **records})


def _by_target(rows: Iterator[Row]) -> dict[int, list[Entry]]:
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.seq):
        found[row.target].append(chain.decode(row))
    return found


def _readings(
    message: StoredMessage, about: Sequence[Entry], revisions: Mapping[int, Sequence[Entry]]
) -> list[Reading]:
    readings: list[Reading] = []
    for entry in (each for each in about if each.kind == Kind.EXTRACTION):
        findings = _findings(entry.payload)
        ends = [e for e in about if e.kind in _REVISIONS or _extractor(e) == findings.extractor]
        ends += (each for premise in findings.premises for each in revisions.get(premise, ()))
        before = [each for each in ends if each.seq < entry.seq]
        after = [each.recorded_at for each in ends if each.seq > entry.seq]
        # Any read would have finished local work, so what that finds was known with the words.
        last = max(before, key=lambda each: each.seq, default=None)
        cause = last.recorded_at if last else microseconds(message.recorded_at)
        is_late = findings.extractor == MODEL or (last and last.kind == Kind.EXTRACTION)
        reading = Reading(message, entry.seq, findings, entry.recorded_at if is_late else cause)
        readings.append(replace(reading, known_until=min(after)) if after else reading)
    return readings


def _extractor(entry: Entry) -> str | None:
    return entry.payload.get("extractor")


# MERGED ledger/premises: Which findings draw on the words of another message, and so must share its fate.


def rows(readings: Iterable[Reading]) -> list[dict[str, object]]:
    return [
        {"seq": reading.message.seq, "entry": reading.entry, "premise": premise}
        for reading in readings
        for premise in reading.findings.premises
    ]


def leaning_on(tx: Transaction, seqs: Iterable[int]) -> dict[int, int]:
    """The entries that draw on these messages, each with the message that it is about."""
    statement = tx.select(premises, "entry", "seq")
    return {row.entry: row.seq for row in tx.among(statement, premises.c.premise, seqs)}


TABLES = (premises,)


def table_rows(readings: Sequence[Reading]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that say which other messages these findings draw on."""
    return {premises: rows(readings)}
