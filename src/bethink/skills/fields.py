"""Read the sections that are not steps. Each reader leaves alone what it is not sure of."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from bethink.errors import InputError, at_place
from bethink.ledger.intake import MOST_OUTCOME_CHARACTERS
from bethink.procedural.binding import PARAMETER
from bethink.procedural.definition import Part, Step
from bethink.procedural.drafting import LONGEST_LINE
from bethink.procedural.preconditions import is_readable
from bethink.skills.notation import COMBINING, from_code, from_labelled
from bethink.skills.outline import Block, Section, is_plain

_DECLARED = re.compile(rf"(`?)({PARAMETER})\1(?:(?::| [-\u2013\u2014]) (.+)|:)?")
_NOT_REQUIRED = re.compile(r"\b(optional(ly)?|recommended|either|(one|any) of)\b", re.IGNORECASE)
_CHECKBOX = re.compile(r"^\[[ xX]\] ")


class Read(NamedTuple):
    fields: dict[str, Any]
    blocks: list[Block]
    """All that the fields were made from."""


def step(written: str) -> Step:
    text, values = from_labelled(written, "Tool", "Arguments")
    given = values.get("Arguments", "{}")
    is_call = given.startswith("{") and "Tool" in values
    if not (is_call or isinstance(_value(given), dict)):  # prose, such as "Arguments: `--force`"
        return Step(written)
    return Step(text, values.get("Tool"), _arguments(given))


def composition(section: Section) -> Read | None:
    items = [block for block in section.blocks if block.kind == "numbered"]
    written = [from_labelled(item.text, "Version", "Arguments") for item in items]
    if section.topic != "parts" or not any("Version" in values for _, values in written):
        return None
    parts = []
    for number, (text, values) in enumerate(written, 1):
        with at_place(f"Part {number}"):
            if not (name := from_code(text)) or "Version" not in values:
                raise InputError("Write its `name`, and below it the line - Version: `hash`.")
            parts.append(Part(name, values["Version"], _arguments(values.get("Arguments", "{}"))))
    ways = {sentence: combine for combine, sentence in COMBINING.items()}
    for block in section.blocks:
        if combine := ways.get(_line(block.text)):
            return Read({"parts": parts, "combine": combine}, [block, *items])
    sentences = " or ".join(f'"{sentence}"' for sentence in ways)
    raise InputError(f"It is not said how the parts combine. Above them, write {sentences}")


def _parameters(section: Section) -> Read:
    meanings, defaults, items = {}, {}, _items(section)
    for item in items:
        text, values = from_labelled(item.text, "Default")
        declared = _DECLARED.fullmatch(_line(text))
        meaning = declared[3] or "" if declared else ""
        is_line = is_plain(text) and len(meaning) <= LONGEST_LINE
        if not (declared and is_line and (declared[1] or meaning)) or declared[2] in meanings:
            return Read({}, [])  # half of a list would misstate what the procedure takes
        meanings[declared[2]] = meaning
        if "Default" in values:
            defaults[declared[2]] = _value(values["Default"])
    return Read({"parameters": meanings, "defaults": defaults}, items)


def _preconditions(section: Section) -> Read:
    items = [item for item in _short_items(section) if is_readable(_line(item.text))]
    return Read({"preconditions": [_line(item.text) for item in items]}, items)


def _prerequisites(section: Section) -> Read:
    """Unlike preconditions, they may be choices or advice."""
    if any(b.kind == "paragraph" and _NOT_REQUIRED.search(b.text) for b in section.blocks):
        return Read({}, [])
    lines = {item: _CHECKBOX.sub("", _line(item.text)) for item in _short_items(section)}
    needed = {
        item: line
        for item, line in lines.items()
        if is_readable(line) and not _NOT_REQUIRED.search(line) and not line.endswith(":")
    }
    return Read({"preconditions": list(needed.values())}, list(needed))


def _failure_modes(section: Section) -> Read:
    items = _short_items(section)
    return Read({"failure_modes": [_line(item.text) for item in items]}, items)


def _outcome(section: Section) -> Read:
    """A class of outcome is code or one word. Anything else describes it."""
    for block in section.blocks[:1]:
        is_word = re.fullmatch(r"\w[\w-]*", block.text)
        outcome = block.text if is_word else from_code(block.text)
        if block.kind == "paragraph" and outcome and len(outcome) <= MOST_OUTCOME_CHARACTERS:
            return Read({"outcome": outcome}, [block])
    return Read({}, [])


ANYWHERE: dict[str, Callable[[Section], Read]] = {
    "parameters": _parameters,
    "preconditions": _preconditions,
    "prerequisites": _prerequisites,
    "failure modes": _failure_modes,
    "expected outcome": _outcome,
}
# After the steps, requirements are most often those of the result.
BEFORE_STEPS = ANYWHERE | {"requirements": _prerequisites}


def _items(section: Section) -> list[Block]:
    return [b for b in section.blocks if b.kind in ("bullet", "numbered") and b.text]


def _short_items(section: Section) -> list[Block]:
    return [b for b in _items(section) if is_plain(b.text) and len(b.text) <= LONGEST_LINE]


def _arguments(written: str) -> dict[str, Any]:
    if not isinstance(arguments := _value(written), dict):
        raise InputError(
            f'The arguments {written!r:.60} are no JSON object. Write them as in {{"path": "a"}}.'
        )
    return arguments


def _value(written: str) -> Any:
    try:
        return json.loads(written)
    except (ValueError, RecursionError):  # text that a person left unquoted
        return written


def _line(text: str) -> str:
    return " ".join(text.split())
