"""Check, tidy and redact what a caller gives as a procedure, before it is hashed."""

import re
from collections.abc import Mapping
from typing import Any
from unicodedata import category

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.language.redaction import redact
from bethink.language.terms import fold
from bethink.ledger import intake
from bethink.procedural import preconditions
from bethink.procedural.binding import PARAMETER
from bethink.procedural.definition import COMBINATIONS, HASH, Definition, Part, Step, content

_LONGEST_NAME = 64
LONGEST_DESCRIPTION = 1024  # both limits are those of the Agent Skills format
LONGEST_LINE = 2000
MOST_CHARACTERS = 500_000
MOST_UNTIDY_CHARACTERS = 2_000_000

_TOO_LONG = "The procedure is over the limit of 500 KB. Split it into parts."
_SHORTEST_ITEM = 5  # characters that one takes in a list, with its quotes and its comma


def checked(given: Definition) -> Definition:
    """Steps may also be given as text or as dicts, and parameters as a list of names."""
    if limits.size("procedure", given, MOST_UNTIDY_CHARACTERS) > MOST_UNTIDY_CHARACTERS:
        raise InputError(_TOO_LONG)
    steps = []
    for number, each in enumerate(_list("steps", given.steps), 1):
        with at_place(f"Step {number}"):
            steps.append(_step(each))
    parts = list(map(_part, given.parts))
    if bool(steps) == bool(parts):
        raise InputError("A procedure has either steps or parts. Give at least one step.")
    if parts and given.combine not in COMBINATIONS:
        raise InputError(
            f"Parts combine as {' or '.join(COMBINATIONS)}, not {given.combine!r:.40}."
        )
    found = Definition(
        name=name(given.name),
        description=description(given.description),
        steps=tuple(steps),
        parts=tuple(parts),
        combine=given.combine if parts else None,
        parameters=_parameters(given.parameters),
        defaults=intake.json_object("defaults", given.defaults),
        preconditions=_lines("precondition", given.preconditions),
        failure_modes=_lines("failure mode", given.failure_modes),
        outcome=intake.outcome(given.outcome),
        notes=_block("notes", given.notes) if given.notes else "",
        metadata=intake.json_object("metadata", given.metadata),
    )
    if stray := found.defaults.keys() - found.parameters.keys():
        raise InputError(f"{min(stray)!r} has a default, but is no parameter. Declare it.")
    for each in found.preconditions:
        preconditions.parse(each)
    if len(str(content(found))) > MOST_CHARACTERS:
        raise InputError(_TOO_LONG)
    return found


def name(given: object) -> str:
    """As a skill's folder is named: "Deploy the site" is deploy-the-site."""
    text = fold(redact(given)) if isinstance(given, str) and len(given) <= LONGEST_LINE else ""
    # Marks are the vowels of many scripts, though they are not letters.
    slug = "-".join("".join(c if category(c)[0] in "LMN" else " " for c in text).split())
    if not 0 < len(slug) <= _LONGEST_NAME:
        raise InputError(
            f"{given!r:.80} cannot name a procedure. Use up to {_LONGEST_NAME} letters, digits "
            "and hyphens."
        )
    return slug


def description(given: object) -> str:
    return _line("description", given, LONGEST_DESCRIPTION)


def _step(given: object) -> Step:
    told = (
        {"text": given} if isinstance(given, str) else vars(given) if type(given) is Step else given
    )
    if not isinstance(told, Mapping) or not told.keys() <= {"text", "tool", "arguments"}:
        raise InputError("Give text, a Step, or a dict of text, tool and arguments.")
    tool = told.get("tool")
    return Step(
        _block("text", told.get("text")),
        None if tool is None else _line("tool", tool, intake.MOST_NAME_CHARACTERS),
        intake.json_object("arguments", told.get("arguments")),
    )


def _part(given: Part) -> Part:
    if not HASH.fullmatch(given.hash):
        raise InputError(f"The part {given.name!r:.80} needs the 64 hex digits of its version.")
    return Part(name(given.name), given.hash, intake.json_object("arguments", given.arguments))


def _parameters(given: object) -> dict[str, str]:
    names = given if isinstance(given, Mapping) else _list("parameters", given)
    for each in names:
        if not isinstance(each, str) or not re.fullmatch(PARAMETER, each):
            raise InputError(f"{each!r:.40} cannot name a parameter. Use letters, digits and _.")
    meanings = given if isinstance(given, Mapping) else dict.fromkeys(names, "")
    return {key: _line(f"meaning of {key}", m) if m else "" for key, m in meanings.items()}


def _list(field: str, given: object) -> list[Any]:
    if not isinstance(given, list | tuple):
        raise InputError(f"The {field} must be a list, not {given!r:.40}.")
    if len(given) * _SHORTEST_ITEM > MOST_CHARACTERS:
        raise InputError(_TOO_LONG)
    return list(given)


def _lines(field: str, given: object) -> tuple[str, ...]:
    return tuple(_line(field, each) for each in _list(f"{field}s", given))


def _line(field: str, given: object, most: int = LONGEST_LINE) -> str:
    line = " ".join(_block(field, given).split())
    if len(line) > most:
        raise InputError(f"The {field} is too long. Keep it to {most:,} characters.")
    return line


def _block(field: str, given: object) -> str:
    if not isinstance(given, str) or not given.strip():
        raise InputError(f"The {field} must be some text, not {given!r:.40}.")
    return "\n".join(line.rstrip() for line in redact(given).strip().splitlines())
