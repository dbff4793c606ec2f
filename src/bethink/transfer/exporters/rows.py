"""A ledger as a stream of rows, and the check that such a stream is one whole chain."""

import json
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, datetime
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.knowledge.procedures import definition
from bethink.nlp.dates import timestamps
from bethink.storage.db.transaction import Head, Transaction
from bethink.storage.ledger import chain, entry_rows, records, validation
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.findings import ENGLISH, IDENTITY, Effect, Tie
from bethink.storage.ledger.links import Relation

# MERGED exporting/shapes: What each kind of payload holds.
#
# The chain has no key, so right hashes do not show that bethink wrote an entry. One that could not be
# read would stay in the ledger for good, and break every read that met it.

Shape = Callable[[Any], object]
"""Its result is true for a value that fits."""


def fits(kind: str, payload: object) -> bool:
    return bool(_PAYLOADS[kind](payload))


def _of(*types: type) -> Shape:
    return lambda value: type(value) in types


def _one_of(options: Collection[str]) -> Shape:
    known = set(options)
    return lambda value: isinstance(value, str) and value in known


def _or_null(shape: Shape) -> Shape:
    return lambda value: value is None or shape(value)


def _list(shape: Shape) -> Shape:
    return lambda value: isinstance(value, list) and all(map(shape, value))


def _map(key: Shape, item: Shape) -> Shape:
    return lambda value: (
        isinstance(value, dict) and all(key(k) and item(v) for k, v in value.items())
    )


def _record(required: dict[str, Shape], **optional: Shape) -> Shape:
    known = required | optional
    return lambda value: (
        isinstance(value, dict)
        and required.keys() <= value.keys() <= known.keys()
        and all(known[name](each) for name, each in value.items())
    )


def _texts(*names: str) -> dict[str, Shape]:
    return dict.fromkeys(names, _text)


def _text(value: object) -> bool:
    return isinstance(value, str)


def _seq(value: object) -> bool:
    return type(value) is int and 0 < value < 2**63


def _share(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 1


def _span(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


def _parsed(parse: Callable[[str], date], value: Any) -> date | None:
    try:
        return parse(value)
    except (TypeError, ValueError):
        return None


def _moment(value: object) -> object:
    """With its offset, and within the years that `add` takes."""
    moment = _parsed(lambda text: timestamps.parse(datetime.fromisoformat(text)), value)
    return getattr(moment, "tzinfo", None)


def _days(value: object) -> bool:
    is_pair = isinstance(value, list) and len(value) == 2
    return is_pair and bool(_list(lambda day: _parsed(date.fromisoformat, day))(value))


_FLAG, _OBJECT, _NUMBER = _of(bool), _of(dict), _of(int)
_LINKS = _map(_one_of(list(Relation)), _list(_seq))
_CONTENT = _record(
    _texts("name") | {"preconditions": _list(_text)},
    steps=_list(_record(_texts("text"), tool=_text, arguments=_OBJECT)),
    parts=_list(_record(_texts("name", "hash"), arguments=_OBJECT)),
    combine=_one_of(definition.COMBINATIONS),
    parameters=_map(_text, _text),
    failure_modes=_list(_text),
    defaults=_OBJECT,
    metadata=_OBJECT,
    **_texts("description", "outcome", "notes"),
)
_VERSION = _record({"content": _CONTENT, "hash": _text, "version": _seq}, draft=_FLAG, links=_LINKS)
_RUN = _record(
    _texts("procedure", "hash", "outcome") | {"version": _seq},
    failed_step=_NUMBER,
    checks=_map(_text, _text),
    replayed=_FLAG,
    links=_LINKS,
    **_texts("failed_part", "detail"),
)
_DEED = _record(
    {},
    arguments=_OBJECT,
    links=_LINKS,
    date_order=_one_of(["dmy", "mdy"]),
    **_texts("tool", "outcome"),
)
_MESSAGE = _record(
    _texts("text", "id", "speaker", "actor", "session")
    | {"role": _one_of(validation.ROLES), "at": _moment, "metadata": _OBJECT},
    kind=_one_of(records.KINDS),
    details=_OBJECT,
)


def _message(value: Any) -> object:
    if not _MESSAGE(value):
        return False
    kind, details = value.get("kind"), value.get("details", {})
    if kind != records.PROCEDURE:
        return (_RUN if kind == records.RUN else _DEED)(details)
    # With a false hash, a composition could be a part of itself.
    is_whole = _VERSION(details) and "description" in details["content"]
    return is_whole and definition.address(details["content"]) == details["hash"]


_CLAIM = _record(
    _texts("entity", "attribute", "value"),
    kind=_one_of(list(Effect)),
    certainty=_share,
    days=_days,
    due=_days,
    **_texts("quote", "replaces"),
)
_EVENT = _record(
    _texts("agent", "action", "patient", "quote"), days=_days, certainty=_share, names=_list(_text)
)
_FINDINGS = _record(
    _texts("extractor"),
    version=_NUMBER,
    claims=_list(_CLAIM),
    events=_list(_EVENT),
    aliases=_list(_record(_texts("entity", "other") | {"kind": _one_of(list(Tie))})),
    premises=_list(_seq),
    rejected=_list(lambda value: _OBJECT(value) and _text(value.get("reason"))),
    unread=_FLAG,
    model=_text,
)
_TRUST = _record({"source": _text, "trust": lambda value: _share(value) and 0 < value < 1})
_ATTRIBUTE = _record(
    {"name": _text, "half_life": _or_null(_span)},
    several=_FLAG,
    identifying=_FLAG,
    about=_text,
    changes_with=_map(_text, _share),
)
_PAYLOADS: dict[str, Shape] = {
    Kind.MESSAGE: _message,
    Kind.CORRECTION: _record(_texts("text"), edited_at=_moment),
    Kind.RETRACTION: _record({}, expired=_FLAG),
    Kind.EXTRACTION: _FINDINGS,
    Kind.DECLARATION: lambda value: _TRUST(value) or _ATTRIBUTE(value),
    Kind.FORGETTING: _record({"destroyed": _list(_seq), "tombstones": _map(_text, _seq)}),
}


# MERGED exporting/rows: A ledger as a stream of rows, and the check that such a stream is one whole chain.

_TARGETS: dict[str, int | None] = {Kind.MESSAGE: None, Kind.FORGETTING: None, Kind.DECLARATION: 0}
"""Any other kind is about an earlier message."""
_LASTING = (Kind.FORGETTING, Kind.DECLARATION)
_LAST_MOMENT = 253_402_300_799_000_000  # the end of the year 9999
_STEP = 64  # rows held at once; a message may have 10 MB


class EntryRow(NamedTuple):
    """An entry as it is stored. A forgotten one has neither salt nor payload."""

    seq: int
    kind: str
    version: int
    target: int | None
    recorded_at: int
    digest: bytes
    hash: bytes
    salt: bytes | None
    payload: bytes | None

    def content(self) -> Any:
        return json.loads((self.payload or b"{}").decode())

    @property
    def is_automatic(self) -> bool:
        """Whether a mere read appended it: what the built-in extractor found, or an expiry."""
        if self.kind == Kind.RETRACTION:
            return "expired" in self.content()
        return self.kind == Kind.EXTRACTION and self.content().get("extractor") in (
            ENGLISH,
            IDENTITY,
        )


class UnsoundError(InputError):
    """The rows are no ledger. The remedy depends on where they came from, so the caller adds it."""


def stored(tx: Transaction, *, after: int = 0) -> Iterator[EntryRow]:
    return map(EntryRow._make, entry_rows.walk(tx, *EntryRow._fields, after=after, step=_STEP))


def checked(rows: Iterable[EntryRow], count: int, head: bytes) -> Iterator[EntryRow]:
    """Passes the rows on. They are sound only once this has run to its end."""
    seq, previous, emptied, forgotten = 0, Head().hash, set[int](), set[int]()
    for seq, row in enumerate(rows, 1):
        if problem := "is missing" if row.seq != seq else _problem(row, previous):
            raise UnsoundError(f"Entry {seq} {problem}.")
        if row.payload is None:
            emptied.add(seq)
        elif row.kind == Kind.FORGETTING:
            destroyed = set(row.content()["destroyed"])
            if kept := destroyed - emptied:
                raise UnsoundError(f"Entry {min(kept)} was forgotten, and is not empty.")
            forgotten |= destroyed
        previous = row.hash
        yield row
    if seq < count:
        raise UnsoundError(f"Entry {seq + 1} is missing: the end was cut off.")
    if (seq, previous) != (count, head):
        raise UnsoundError(f"Entry {seq} is not the head that the scope recorded.")
    if lost := emptied - forgotten:
        raise UnsoundError(f"Entry {min(lost)} was emptied, and not by forget.")


def _problem(row: EntryRow, previous: bytes) -> str | None:
    if not isinstance(row.digest, bytes) or chain.link(previous, row._asdict()) != row.hash:
        return "was altered: its hash does not match"
    is_empty = (row.salt, row.payload) == (None, None)
    if not (is_empty or chain.is_intact(row)):
        return "was altered: its content does not match its digest"
    if row.kind not in tuple(Kind) or row.version != chain.PAYLOAD_VERSION:
        return "is of a kind or a version that only a later bethink can have written"
    if not _is_placed(row) or not (row.kind not in _LASTING if is_empty else _is_readable(row)):
        return f"is not a {row.kind} as bethink writes one"
    return None


def _is_placed(row: EntryRow) -> bool:
    if not (isinstance(row.recorded_at, int) and 0 <= row.recorded_at <= _LAST_MOMENT):
        return False
    if row.kind in _TARGETS:
        return row.target == _TARGETS[row.kind]
    return isinstance(row.target, int) and 0 < row.target < row.seq


def _is_readable(row: EntryRow) -> bool:
    try:
        content = row.content()
        chain.encode(content)  # half of a surrogate pair can be read, and never written again
        return fits(row.kind, content)
    except (ValueError, RecursionError):
        return False
