"""What each kind of payload holds.

The chain has no key, so right hashes do not show that bethink wrote an entry. One that could not be
read would stay in the ledger for good, and break every read that met it.
"""

import math
from collections.abc import Callable, Collection
from datetime import date, datetime
from typing import Any

from bethink.language import times
from bethink.ledger import intake, kinds
from bethink.ledger.chain import Kind
from bethink.ledger.findings import Effect, Tie
from bethink.ledger.links import Relation
from bethink.procedural import definition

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
    moment = _parsed(lambda text: times.parse(datetime.fromisoformat(text)), value)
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
    | {"role": _one_of(intake.ROLES), "at": _moment, "metadata": _OBJECT},
    kind=_one_of(kinds.KINDS),
    details=_OBJECT,
)


def _message(value: Any) -> object:
    if not _MESSAGE(value):
        return False
    kind, details = value.get("kind"), value.get("details", {})
    if kind != kinds.PROCEDURE:
        return (_RUN if kind == kinds.RUN else _DEED)(details)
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
