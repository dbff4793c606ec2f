"""Preconditions are data, never code: `branch == main`, `API.port in [443, 8443]`, `tests pass`."""

import json
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from bethink import limits
from bethink.errors import InputError
from bethink.language.terms import fold
from bethink.procedural import binding

State = Literal["met", "unmet", "unknown"]

_FORM = re.compile(r"(.*?)\s*(==|!=|<=|>=|(?<!\S)[<>=](?!\S)|(?<!\S)(?:not )?in(?= \[))\s*(.*)")
_UNSPACED = re.compile(r"([\w.{}]+)([<>=])([^\s<>=]+)")  # amid words, < and = are often prose
_CODE = re.compile(r"`([^`]+)`")
_MEASURE = re.compile(r"v?([0-9]{1,30}(?:[-.:T ][0-9]{1,30})*) ?([^0-9]*)")
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?")
_VERSION = re.compile(r"[0-9]+(\.[0-9]+)+")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITES = {"!=": "==", "not in": "in"}
_TRUTHS = dict.fromkeys(("true", "yes", "1"), True) | dict.fromkeys(("false", "no", "0"), False)


class _Dotted(float):
    """3.10 is less than 3.9 as a number, and more as a version."""

    written: str

    @classmethod
    def of(cls, written: str) -> "_Dotted":
        number = cls(written)
        number.written = written
        return number


class Condition(NamedTuple):
    subject: str
    relation: str
    wanted: Any


class Known(NamedTuple):
    """What is firmly believed of an attribute."""

    values: Sequence[str]
    is_all: bool
    """It takes one value at a time, so any other is ruled out."""
    ended: Sequence[str]
    source: str


Beliefs = Callable[[str, str], Known]
"""From an entity and an attribute."""


@dataclass(frozen=True)
class Check:
    procedure: str
    precondition: str
    state: State
    reason: str


def parse(text: str) -> Condition:
    """Words with no relation in them are the name of a fact that must be true."""
    bare = code[1] if (code := _CODE.fullmatch(text)) else text
    if not (form := _FORM.fullmatch(bare) or _UNSPACED.fullmatch(bare)):
        return Condition(text, "==", True)
    subject, relation, written = form.groups()
    wanted = _literal(written)
    limits.check("precondition", wanted)
    if not subject or not written or (relation.endswith("in") and not isinstance(wanted, list)):
        raise InputError(
            f"The precondition {text!r:.80} cannot be read. Write it as in `branch == main` or "
            '`region in ["eu", "us"]`.'
        )
    return Condition(subject, "==" if relation == "=" else relation, wanted)


def is_readable(text: object) -> bool:
    try:
        return isinstance(text, str) and bool(parse(text).subject)
    except InputError:
        return False


def judge(
    text: str, arguments: Mapping[str, Any], facts: Mapping[str, Any], beliefs: Beliefs
) -> tuple[State, str]:
    """It is parsed before the arguments go in, so that none can change what it means."""
    subject, relation, wanted = parse(text)
    subject, wanted = binding.in_text(subject, arguments), binding.filled(wanted, arguments)
    given = {fold(str(name)): value for name, value in {**arguments, **facts}.items()}
    if (fact := given.get(fold(subject))) is not None:
        return _state(_holds(fact, relation, wanted)), "by the facts given"
    entity, _, attribute = subject.rpartition(".")
    if not (entity and re.fullmatch(r"\w+", attribute)):
        return "unknown", "no such fact was given"
    known = beliefs(entity, attribute)
    return _state(_is_believed(known, relation, wanted)), known.source


def _is_believed(known: Known, relation: str, wanted: Any) -> bool | None:
    if relation in _OPPOSITES:
        return _not(_is_believed(known, _OPPOSITES[relation], wanted))
    outcomes = [_holds(value, relation, wanted, loosely=True) for value in known.values]
    if any(outcomes) or (known.is_all and outcomes == [False]):
        return any(outcomes)
    has_ended = relation == "==" and any(_equal(v, wanted, loosely=True) for v in known.ended)
    return False if has_ended else None


def _holds(value: Any, relation: str, wanted: Any, *, loosely: bool = False) -> bool | None:
    if isinstance(wanted, _Dotted) and isinstance(value, str) and _VERSION.fullmatch(value):
        readings = [wanted.written, *[float(wanted)] * (value.count(".") == 1)]
        outcomes = {_holds(value, relation, each) for each in readings}
        return outcomes.pop() if len(outcomes) == 1 else None
    if relation in _OPPOSITES:
        return _not(_holds(value, _OPPOSITES[relation], wanted, loosely=loosely))
    if relation == "in":
        return any(_equal(value, option, loosely=loosely) for option in wanted)
    if relation == "==":
        return _equal(value, wanted, loosely=loosely)
    ours, theirs = (
        _measures(str(value), wanted)
        if isinstance(wanted, str)
        else (_number(value), _number(wanted))
    )
    return None if ours is None or theirs is None else bool(_ORDERINGS[relation](ours, theirs))


def _equal(value: Any, wanted: Any, *, loosely: bool) -> bool | None:
    """Beliefs are compared `loosely`, since people wrote them."""
    if isinstance(wanted, bool):  # "failed" is not true just because it is some text
        truth = _TRUTHS.get(value.strip().lower()) if isinstance(value, str) else bool(value)
        return None if truth is None else truth == wanted
    if not isinstance(wanted, str) and (number := _number(value)) is not None:
        return number == _number(wanted)
    return fold(str(value)) == fold(str(wanted)) if loosely else str(value) == str(wanted)


def _not(holds: bool | None) -> bool | None:
    return None if holds is None else not holds


def _number(value: Any) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return value if is_number else float(str(value)) if _NUMBER.fullmatch(str(value)) else None


def _measures(value: str, wanted: str) -> tuple[Any, Any]:
    """Versions, dates and amounts of one unit have an order. Other text gives None."""
    ours, theirs = _MEASURE.fullmatch(value), _MEASURE.fullmatch(wanted)
    if not (ours and theirs and fold(ours[2]) == fold(theirs[2])):
        return None, None
    if ours[2] and _NUMBER.fullmatch(ours[1]) and _NUMBER.fullmatch(theirs[1]):
        return float(ours[1]), float(theirs[1])
    numbers = [map(int, re.findall("[0-9]+", each[1])) for each in (ours, theirs)]
    first, second = zip(*zip_longest(*numbers, fillvalue=0), strict=True)  # 3.10 is 3.10.0
    return first, second


def _literal(written: str) -> Any:
    try:
        return json.loads(written, parse_float=_Dotted.of)
    except (ValueError, RecursionError):  # plain words, or a list of them
        if listed := re.fullmatch(r"\[([^\[\]]*)\]", written):
            return [_literal(each.strip()) for each in listed[1].split(",")]
        return {"True": True, "False": False}.get(written, written.strip("'"))


def _state(holds: bool | None) -> State:
    return "unknown" if holds is None else "met" if holds else "unmet"
