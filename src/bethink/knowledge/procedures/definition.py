"""What a procedure says. A version is addressed by the hash of just this."""

import hashlib
import json
import operator
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

from bethink import limits
from bethink.errors import InputError
from bethink.knowledge.events.journal import SUCCESS
from bethink.nlp.text.terms import fold

# MERGED procedural/definition: What a procedure says. A version is addressed by the hash of just this.

HASH = re.compile("[0-9a-f]{64}")
SEQUENCE, FALLBACK = COMBINATIONS = ("sequence", "fallback")


@dataclass(frozen=True)
class Step:
    """In its text and its arguments, `{name}` stands for a parameter."""

    text: str
    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    """One version of another procedure."""

    name: str
    hash: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Its other parameters take the composition's arguments of the same names."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    name: str
    description: str
    steps: Sequence[Step] = ()
    parts: Sequence[Part] = ()
    """A procedure has either steps or parts."""
    combine: str | None = None
    """"sequence" runs each part in turn, and "fallback" until one works."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """What each means, by name."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    preconditions: Sequence[str] = ()
    failure_modes: Sequence[str] = ()
    outcome: str = SUCCESS
    """The class of outcome that is expected."""
    notes: str = ""
    """Markdown, such as the rest of a SKILL.md."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of a SKILL.md's front matter."""


def content(definition: Definition) -> dict[str, Any]:
    """As JSON. What is empty is left out, so that a field added later changes no hash."""
    found = {each.name: getattr(definition, each.name) for each in fields(Definition)}
    for name in ("steps", "parts"):
        found[name] = [_filled(vars(each)) for each in found[name]]
    found["failure_modes"] = list(definition.failure_modes)
    return _filled(found) | {"preconditions": list(definition.preconditions)}


def from_content(stored: Mapping[str, Any]) -> Definition:
    steps = tuple(Step(**each) for each in stored.get("steps", ()))
    parts = tuple(Part(**each) for each in stored.get("parts", ()))
    lists = {name: tuple(stored.get(name, ())) for name in ("preconditions", "failure_modes")}
    return Definition(**{**stored, **lists, "steps": steps, "parts": parts})


def address(stored: Mapping[str, Any]) -> str:
    canonical = json.dumps(stored, sort_keys=True, separators=(",", ":"), default=repr)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


# MERGED procedural/binding: Put arguments in the places of parameters, and the other way round.

PARAMETER = r"[^\W\d]\w{0,63}"
MAX_CHARS = 1_000_000

_PLACE = re.compile(rf"(?<!\$)\{{({PARAMETER})\}}")  # ${HOME} is a shell's


def complete(definition: Definition, given: object, *, strictly: bool = True) -> dict[str, Any]:
    """The arguments with their defaults. Unless `strictly`, some may still be missing."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"The arguments must be a dict, not {given!r:.40}.")
    limits.check("dict of arguments", given, MAX_CHARS)
    arguments, known = {**definition.defaults, **(given or {})}, definition.parameters
    if stray := [name for name in arguments if name not in known]:
        raise InputError(
            f"{definition.name} has no parameter {stray[0]!r}. "
            f"It has: {', '.join(known) or 'none'}."
        )
    if strictly and (missing := [name for name in known if name not in arguments]):
        raise InputError(f"{definition.name} needs arguments for: {', '.join(missing)}.")
    return arguments


def check_filling(definition: Definition, arguments: Mapping[str, Any]) -> None:
    """Before any is put in: parts that each hand on `{x}{x}` would double it at every level."""
    templates = [*definition.preconditions, *(str(part.arguments) for part in definition.parts)]
    templates += (f"{step.text} {step.arguments}" for step in definition.steps)
    used = Counter(name for text in templates for name in places(text) if name in arguments)
    if sum(len(str(arguments[name])) * times for name, times in used.items()) > MAX_CHARS:
        raise InputError(
            f"The arguments would add over {MAX_CHARS:,} characters to {definition.name}. "
            "Pass a path or a name in the place of long content."
        )


def for_part(
    part: Part, pinned: Definition, whole: Definition, outer: Mapping[str, Any]
) -> dict[str, Any]:
    """An argument that is made of one that the composition lacks is lacking too."""
    lacking = whole.parameters.keys() - outer.keys()
    own = {n: v for n, v in part.arguments.items() if lacking.isdisjoint(places(str(v)))}
    inherited = (pinned.parameters.keys() & outer.keys()) - part.arguments.keys()
    return {name: outer[name] for name in inherited} | dict(filled(own, outer))


def bound(step: Step, arguments: Mapping[str, Any]) -> Step:
    return Step(in_text(step.text, arguments), step.tool, filled(step.arguments, arguments))


def filled(value: Any, arguments: Mapping[str, Any]) -> Any:
    """A string that is one parameter and no more takes its argument as it is, of any type."""
    if isinstance(value, Mapping):
        return {key: filled(item, arguments) for key, item in value.items()}
    if isinstance(value, list):
        return [filled(item, arguments) for item in value]
    if not isinstance(value, str):
        return value
    whole = _PLACE.fullmatch(value)
    return arguments[whole[1]] if whole and whole[1] in arguments else in_text(value, arguments)


def in_text(text: str, arguments: Mapping[str, Any]) -> str:
    """In one pass, so that an argument is never searched for parameters. Other braces stay."""
    return _PLACE.sub(lambda found: str(arguments.get(found[1], found[0])), text)


def places(text: str) -> list[str]:
    return _PLACE.findall(text)


def abstracted(value: Any, examples: Mapping[str, Any]) -> Any:
    """With a parameter wherever its example stands whole."""
    for name, example in examples.items():
        if type(value) is type(example) and value == example:
            return f"{{{name}}}"
    if isinstance(value, Mapping):
        return {key: abstracted(item, examples) for key, item in value.items()}
    if isinstance(value, list):
        return [abstracted(item, examples) for item in value]
    names = {str(example): name for name, example in examples.items() if str(example)}
    if not isinstance(value, str) or not names:
        return value
    longest_first = "|".join(map(_standing_whole, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: f"{{{names[found[0]]}}}", value)


def _standing_whole(text: str) -> str:
    before = r"(?<![^\W_])(?<!\$)" if text[0].isalnum() else r"(?<!\$)"
    return before + re.escape(text) + (r"(?![^\W_])" if text[-1].isalnum() else "")


# MERGED procedural/preconditions: Preconditions are data, never code: `branch == main`, `API.port in [443, 8443]`, `tests pass`.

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
    subject, wanted = in_text(subject, arguments), filled(wanted, arguments)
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
