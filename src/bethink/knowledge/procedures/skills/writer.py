"""A procedure as a SKILL.md, which reads back as the same procedure."""

import json
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from bethink.knowledge.procedures.definition import FALLBACK, SEQUENCE, Definition
from bethink.nlp.text import markdown

# MERGED skills/notation: How a skill writes exact values: as code, in labelled bullets at the end of an item.

COMBINING = {
    SEQUENCE: "Run each of these procedures in turn.",
    FALLBACK: "Try these procedures in order, until one works.",
}

_LABELLED = re.compile(r"\\*- (Tool|Arguments|Default|Version): `")


def code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " if "`" in (text[:1], text[-1:]) else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def from_code(written: str) -> str | None:
    """None unless it is one span of code and no more."""
    inside = written.strip("`").strip()
    return inside if inside and code(inside) == written else None


def as_json(value: Any) -> str:
    """On one line, with nothing invisible in it."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True)
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in text)


def labelled(text: str, values: Mapping[str, str | None]) -> str:
    """A last line of the text that looks like a labelled value is escaped."""
    before, newline, last = text.rpartition("\n")
    lines = [f"{before}\n\\{last}" if newline and _LABELLED.match(last) else text]
    lines += [f"- {label}: {code(value)}" for label, value in values.items() if value]
    return "\n".join(lines)


def from_labelled(written: str, *labels: str) -> tuple[str, dict[str, str]]:
    """The text, and the values that it ends with, in whatever order."""
    lines, values = written.split("\n"), {}
    while len(lines) > 1 and (found := _LABELLED.match(lines[-1])):
        if lines[-1].startswith("\\"):
            lines[-1] = lines[-1][1:]
            break
        value = from_code(lines[-1][found.end() - 1 :])
        if value is None or found[1] not in labels or found[1] in values:
            break
        values[found[1]] = value
        lines.pop()
    return "\n".join(lines).strip(), values


# MERGED skills/writing: A procedure as a SKILL.md, which reads back as the same procedure.


def render(definition: Definition) -> str:
    sections = {
        "Parameters": _bullets(_parameter(definition, name) for name in definition.parameters),
        "Preconditions": _bullets(definition.preconditions),
        "Steps": _numbered(
            labelled(step.text, {"Tool": step.tool, "Arguments": _arguments(step.arguments)})
            for step in definition.steps
        ),
        "Parts": _parts(definition),
        "Failure modes": _bullets(definition.failure_modes),
        "Expected outcome": code(definition.outcome),
        "Notes": definition.notes,  # last, so that any heading may appear in them
    }
    blocks = [
        markdown.render(definition.name, definition.description, definition.metadata),
        f"# {definition.name}",
        *(f"## {title}\n\n{body}" for title, body in sections.items() if body),
    ]
    return "\n\n".join(blocks) + "\n"


def _parameter(definition: Definition, name: str) -> str:
    meaning = definition.parameters[name]
    default = as_json(definition.defaults[name]) if name in definition.defaults else None
    return labelled(f"`{name}`: {meaning}" if meaning else f"`{name}`", {"Default": default})


def _parts(definition: Definition) -> str:
    if definition.combine is None:
        return ""
    items = _numbered(
        labelled(code(part.name), {"Version": part.hash, "Arguments": _arguments(part.arguments)})
        for part in definition.parts
    )
    return f"{COMBINING[definition.combine]}\n\n{items}"


def _arguments(arguments: Mapping[str, Any]) -> str | None:
    return as_json(dict(arguments)) if arguments else None


def _bullets(texts: Iterable[str]) -> str:
    return "\n".join(_item("- ", text) for text in texts)


def _numbered(texts: Iterable[str]) -> str:
    return "\n".join(_item(f"{number}. ", text) for number, text in enumerate(texts, 1))


def _item(marker: str, text: str) -> str:
    return marker + textwrap.indent(text, " " * len(marker)).lstrip(" ")
