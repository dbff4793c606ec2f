"""A procedure as a SKILL.md, which reads back as the same procedure."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from bethink.procedural.definition import Definition
from bethink.skills import front_matter
from bethink.skills.notation import COMBINING, as_json, code, labelled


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
        front_matter.render(definition.name, definition.description, definition.metadata),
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
