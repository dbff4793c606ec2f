"""The definition of a procedure: its content and hash, its parameters, and its preconditions.

A version is addressed by the hash of its definition alone. Steps and preconditions refer to
parameters as `{name}`. Preconditions are parsed as data and never run as code. They look like
`branch == main`, `API.port in [443, 8443]` or `tests pass`.
"""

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

HASH = re.compile("[0-9a-f]{64}")
SEQUENCE, FALLBACK = COMBINATIONS = ("sequence", "fallback")

PARAMETER_NAME = r"[^\W\d]\w{0,63}"
_MAX_ARGUMENT_CHARS = 1_000_000

_PLACEHOLDER = re.compile(rf"(?<!\$)\{{({PARAMETER_NAME})\}}")  # ${HOME} belongs to a shell.

CheckState = Literal["met", "unmet", "unknown"]

_COMPARISON = re.compile(
    r"(.*?)\s*(==|!=|<=|>=|(?<!\S)[<>=](?!\S)|(?<!\S)(?:not )?in(?= \[))\s*(.*)"
)
# Among words, < and = are often prose, so without spaces they count only in a text of one word.
_UNSPACED_COMPARISON = re.compile(r"([\w.{}]+)([<>=])([^\s<>=]+)")
_CODE_SPAN = re.compile(r"`([^`]+)`")
_MEASURE = re.compile(r"v?([0-9]{1,30}(?:[-.:T ][0-9]{1,30})*) ?([^0-9]*)")
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?")
_VERSION = re.compile(r"[0-9]+(\.[0-9]+)+")
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPPOSITES = {"!=": "==", "not in": "in"}
_BOOLEAN_WORDS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Step:
    """One step of a procedure. In its text and arguments, `{name}` refers to a parameter."""

    text: str
    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    """A pinned version of another procedure, as used in a composition."""

    name: str
    hash: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Any other parameter of the part takes the composition's argument of the same name."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    """The content of a procedure: everything that its hash covers."""

    name: str
    description: str
    steps: Sequence[Step] = ()
    parts: Sequence[Part] = ()
    """A procedure has either steps or parts."""
    combine: str | None = None
    """How the parts run: "sequence" runs each in turn, and "fallback" stops when one works."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """The meaning of each parameter, by name."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    preconditions: Sequence[str] = ()
    failure_modes: Sequence[str] = ()
    outcome: str = SUCCESS
    """The class of outcome that a successful run has."""
    notes: str = ""
    """Free text in Markdown, such as the rest of a SKILL.md."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of a SKILL.md's front matter."""


@dataclass(frozen=True)
class Check:
    """The result of checking one precondition, with the reason for it."""

    procedure: str
    precondition: str
    state: CheckState
    reason: str


class Precondition(NamedTuple):
    """A parsed precondition: `branch == main` has a subject, a relation and an expected value."""

    subject: str
    relation: str
    expected: Any


class FirmBeliefs(NamedTuple):
    """The values of an entity's attribute that are firmly believed, and those that have ended."""

    values: Sequence[str]
    is_single_valued: bool
    """Whether the attribute has one value at a time, which rules out any other."""
    ended: Sequence[str]
    reason: str


BeliefLookup = Callable[[str, str], FirmBeliefs]
"""A function that takes the name of an entity and of one of its attributes."""


def to_content(definition: Definition) -> dict[str, Any]:
    """Return the definition as the JSON object that is stored and hashed.

    Empty fields are left out, so that adding a field to `Definition` changes no existing hash.
    """
    values = {each.name: getattr(definition, each.name) for each in fields(Definition)}
    for name in ("steps", "parts"):
        values[name] = [_without_empty(vars(each)) for each in values[name]]
    values["failure_modes"] = list(definition.failure_modes)
    return _without_empty(values) | {"preconditions": list(definition.preconditions)}


def from_content(stored: Mapping[str, Any]) -> Definition:
    """Rebuild a definition from the JSON object that `to_content` returned."""
    steps = tuple(Step(**each) for each in stored.get("steps", ()))
    parts = tuple(Part(**each) for each in stored.get("parts", ()))
    lists = {name: tuple(stored.get(name, ())) for name in ("preconditions", "failure_modes")}
    return Definition(**{**stored, **lists, "steps": steps, "parts": parts})


def hash_content(stored: Mapping[str, Any]) -> str:
    """Return the SHA-256 hash that identifies a procedure's stored content."""
    canonical = json.dumps(stored, sort_keys=True, separators=(",", ":"), default=repr)
    return hashlib.sha256(canonical.encode()).hexdigest()


def resolve_arguments(
    definition: Definition, given: object, *, require_all: bool = True
) -> dict[str, Any]:
    """Validate the caller's arguments and return them with the defaults filled in.

    Unless `require_all` is true, some parameters may still have no argument.
    """
    if not isinstance(given, Mapping | None):
        raise InputError(f"The arguments must be a dict, but got {given!r:.40}.")
    limits.check_size("dict of arguments", given, _MAX_ARGUMENT_CHARS)
    arguments, known = {**definition.defaults, **(given or {})}, definition.parameters
    if unknown := [name for name in arguments if name not in known]:
        raise InputError(
            f"{definition.name} has no parameter {unknown[0]!r}. "
            f"It has: {', '.join(known) or 'none'}."
        )
    if require_all and (missing := [name for name in known if name not in arguments]):
        raise InputError(f"{definition.name} needs arguments for: {', '.join(missing)}.")
    return arguments


def check_substitution_size(definition: Definition, arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` if substituting the arguments would add too much text.

    This runs before any substitution, because parts that each pass on `{x}{x}` would double the
    text at every level.
    """
    templates = [*definition.preconditions, *(str(part.arguments) for part in definition.parts)]
    templates += (f"{step.text} {step.arguments}" for step in definition.steps)
    used = Counter(
        name for text in templates for name in find_placeholders(text) if name in arguments
    )
    if sum(len(str(arguments[name])) * times for name, times in used.items()) > _MAX_ARGUMENT_CHARS:
        raise InputError(
            f"The arguments would add over {_MAX_ARGUMENT_CHARS:,} characters to "
            f"{definition.name}. Pass a path or a name instead of long content."
        )


def arguments_for_part(
    part: Part, pinned: Definition, composition: Definition, arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments that a composition passes to one of its parts.

    An argument is left out if it refers to a parameter for which the composition has no argument.
    """
    missing = composition.parameters.keys() - arguments.keys()
    explicit = {
        n: v for n, v in part.arguments.items() if missing.isdisjoint(find_placeholders(str(v)))
    }
    inherited = (pinned.parameters.keys() & arguments.keys()) - part.arguments.keys()
    return {name: arguments[name] for name in inherited} | dict(substitute(explicit, arguments))


def bind_step(step: Step, arguments: Mapping[str, Any]) -> Step:
    """Return the step with the arguments substituted for its placeholders."""
    return Step(
        substitute_in_text(step.text, arguments), step.tool, substitute(step.arguments, arguments)
    )


def substitute(value: Any, arguments: Mapping[str, Any]) -> Any:
    """Substitute arguments for the placeholders in a JSON value.

    A string that is a single placeholder becomes the argument itself, whatever its type.
    """
    if isinstance(value, Mapping):
        return {key: substitute(item, arguments) for key, item in value.items()}
    if isinstance(value, list):
        return [substitute(item, arguments) for item in value]
    if not isinstance(value, str):
        return value
    whole = _PLACEHOLDER.fullmatch(value)
    return (
        arguments[whole[1]]
        if whole and whole[1] in arguments
        else substitute_in_text(value, arguments)
    )


def substitute_in_text(text: str, arguments: Mapping[str, Any]) -> str:
    """Substitute arguments for the placeholders in a text, leaving other braces alone.

    There is only one pass, so an argument is never itself searched for placeholders.
    """
    return _PLACEHOLDER.sub(lambda found: str(arguments.get(found[1], found[0])), text)


def find_placeholders(text: str) -> list[str]:
    """Return the names of the parameters that a text refers to, with any repeats."""
    return _PLACEHOLDER.findall(text)


def insert_placeholders(value: Any, examples: Mapping[str, Any]) -> Any:
    """Replace each example value with its parameter's placeholder, except within a longer word."""
    for name, example in examples.items():
        if type(value) is type(example) and value == example:
            return f"{{{name}}}"
    if isinstance(value, Mapping):
        return {key: insert_placeholders(item, examples) for key, item in value.items()}
    if isinstance(value, list):
        return [insert_placeholders(item, examples) for item in value]
    names = {str(example): name for name, example in examples.items() if str(example)}
    if not isinstance(value, str) or not names:
        return value
    longest_first = "|".join(map(_whole_word_pattern, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: f"{{{names[found[0]]}}}", value)


def parse_precondition(text: str) -> Precondition:
    """Parse a precondition. Text with no relation in it names a fact that must be true."""
    bare = code[1] if (code := _CODE_SPAN.fullmatch(text)) else text
    if not (comparison := _COMPARISON.fullmatch(bare) or _UNSPACED_COMPARISON.fullmatch(bare)):
        return Precondition(text, "==", True)
    subject, relation, written = comparison.groups()
    expected = _parse_literal(written)
    limits.check_size("precondition", expected)
    if not subject or not written or (relation.endswith("in") and not isinstance(expected, list)):
        raise InputError(
            f"The precondition {text!r:.80} cannot be read. Use a form such as `branch == main` or "
            '`region in ["eu", "us"]`.'
        )
    return Precondition(subject, "==" if relation == "=" else relation, expected)


def is_valid_precondition(text: object) -> bool:
    """Return whether the value is text that can be parsed as a precondition."""
    try:
        return isinstance(text, str) and bool(parse_precondition(text).subject)
    except InputError:
        return False


def evaluate_precondition(
    text: str, arguments: Mapping[str, Any], facts: Mapping[str, Any], beliefs: BeliefLookup
) -> tuple[CheckState, str]:
    """Return the state of a precondition and the reason for it, using facts before beliefs.

    The precondition is parsed before the arguments are substituted, so that no argument can change
    its meaning.
    """
    subject, relation, expected = parse_precondition(text)
    subject, expected = substitute_in_text(subject, arguments), substitute(expected, arguments)
    values = {fold(str(name)): value for name, value in {**arguments, **facts}.items()}
    if (fact := values.get(fold(subject))) is not None:
        return _as_state(_holds(fact, relation, expected)), "by the facts given"
    entity, _, attribute = subject.rpartition(".")
    if not (entity and re.fullmatch(r"\w+", attribute)):
        return "unknown", "no such fact was given"
    known = beliefs(entity, attribute)
    return _as_state(_is_believed(known, relation, expected)), known.reason


def _without_empty(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _whole_word_pattern(text: str) -> str:
    """Return a pattern that matches the text, unless it is within a word or follows a `$`."""
    before = r"(?<![^\W_])(?<!\$)" if text[0].isalnum() else r"(?<!\$)"
    return before + re.escape(text) + (r"(?![^\W_])" if text[-1].isalnum() else "")


class _DottedNumber(float):
    """A number that remembers its spelling, because 3.10 is below 3.9 unless it is a version."""

    written: str

    @classmethod
    def from_text(cls, written: str) -> "_DottedNumber":
        """Parse the text as a number, and remember the text."""
        number = cls(written)
        number.written = written
        return number


def _is_believed(known: FirmBeliefs, relation: str, expected: Any) -> bool | None:
    """Return whether the beliefs satisfy the relation, or None if they do not settle it."""
    if relation in _OPPOSITES:
        return _negate(_is_believed(known, _OPPOSITES[relation], expected))
    outcomes = [_holds(value, relation, expected, loosely=True) for value in known.values]
    if any(outcomes) or (known.is_single_valued and outcomes == [False]):
        return any(outcomes)
    has_ended = relation == "==" and any(_equal(v, expected, loosely=True) for v in known.ended)
    return False if has_ended else None


def _holds(value: Any, relation: str, expected: Any, *, loosely: bool = False) -> bool | None:
    """Return whether the relation holds between two values, or None if that is unclear."""
    if isinstance(expected, _DottedNumber) and isinstance(value, str) and _VERSION.fullmatch(value):
        readings: list[str | float] = [expected.written]
        if value.count(".") == 1:  # The value may be a version or a decimal number.
            readings.append(float(expected))
        outcomes = {_holds(value, relation, each) for each in readings}
        return outcomes.pop() if len(outcomes) == 1 else None
    if relation in _OPPOSITES:
        return _negate(_holds(value, _OPPOSITES[relation], expected, loosely=loosely))
    if relation == "in":
        return any(_equal(value, option, loosely=loosely) for option in expected)
    if relation == "==":
        return _equal(value, expected, loosely=loosely)
    if isinstance(expected, str):
        left, right = _sort_keys(str(value), expected)
    else:
        left, right = _as_number(value), _as_number(expected)
    return None if left is None or right is None else bool(_ORDERINGS[relation](left, right))


def _equal(value: Any, expected: Any, *, loosely: bool) -> bool | None:
    """Return whether two values are equal, or None if that is unclear.

    Beliefs are compared `loosely`, which ignores case, because people wrote them.
    """
    if isinstance(expected, bool):  # Text such as "failed" must not count as true.
        truth = _BOOLEAN_WORDS.get(value.strip().lower()) if isinstance(value, str) else bool(value)
        return None if truth is None else truth == expected
    if not isinstance(expected, str) and (number := _as_number(value)) is not None:
        return number == _as_number(expected)
    return fold(str(value)) == fold(str(expected)) if loosely else str(value) == str(expected)


def _negate(holds: bool | None) -> bool | None:
    return None if holds is None else not holds


def _as_number(value: Any) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    return float(str(value)) if _NUMBER.fullmatch(str(value)) else None


def _sort_keys(value: str, expected: str) -> tuple[Any, Any]:
    """Return sort keys for two versions, dates or amounts of one unit, or else two Nones."""
    left, right = _MEASURE.fullmatch(value), _MEASURE.fullmatch(expected)
    if not (left and right and fold(left[2]) == fold(right[2])):
        return None, None
    if left[2] and _NUMBER.fullmatch(left[1]) and _NUMBER.fullmatch(right[1]):
        return float(left[1]), float(right[1])
    numbers = [map(int, re.findall("[0-9]+", each[1])) for each in (left, right)]
    first, second = zip(*zip_longest(*numbers, fillvalue=0), strict=True)  # 3.10 == 3.10.0
    return first, second


def _parse_literal(written: str) -> Any:
    """Parse the right side of a precondition as JSON, as a list of words, or as plain text."""
    try:
        return json.loads(written, parse_float=_DottedNumber.from_text)
    except (ValueError, RecursionError):  # It is plain words, or a list of them.
        if listed := re.fullmatch(r"\[([^\[\]]*)\]", written):
            return [_parse_literal(each.strip()) for each in listed[1].split(",")]
        return {"True": True, "False": False}.get(written, written.strip("'"))


def _as_state(holds: bool | None) -> CheckState:
    if holds is None:
        return "unknown"
    return "met" if holds else "unmet"
