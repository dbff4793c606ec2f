"""A SKILL.md as a procedure, whoever wrote it. What is not recognised goes to the notes."""

from collections.abc import Mapping
from typing import Any

from bethink.errors import InputError, at_place
from bethink.procedural import drafting
from bethink.procedural.definition import Definition, Step
from bethink.skills import fields, front_matter, outline, steps
from bethink.skills.outline import Block, Section

MOST_LINES = 20_000

_SHORTENED = 900  # leaves room for redaction, whose markers may be longer than what they replace
_IMPLIED_TOPICS = {"steps", "parts", *fields.BEFORE_STEPS}


def parse(text: str, fallback_name: str) -> Definition:
    lines = text.lstrip("\ufeff").splitlines()
    if len(text) > drafting.MOST_UNTIDY_CHARACTERS or len(lines) > MOST_LINES:
        raise InputError(
            f"The skill is over the limit of {drafting.MOST_UNTIDY_CHARACTERS:,} characters or "
            f"{MOST_LINES:,} lines. Split it into parts."
        )
    if "\0" in text:
        raise InputError("This is not text. Save the skill as Markdown, in UTF-8.")
    keys, body = front_matter.split([line.rstrip() for line in lines])
    sections = outline.sections(body)
    name = drafting.name(_text(keys, "name") or fallback_name)
    given = _text(keys, "description")
    description = given or _first_paragraph(sections)
    if not description:
        raise InputError("The skill is empty. Give it a description and some steps.")
    found = _body(sections, name) or {"steps": [Step("\n".join(body).strip() or description)]}
    if len(description) > drafting.LONGEST_DESCRIPTION:
        start = description[:_SHORTENED]
        description = (start.rpartition(" ")[0] or start) + "…"
        found["notes"] = f"{given}\n\n{found.get('notes', '')}".strip()
    metadata = front_matter.metadata(keys)
    return drafting.checked(
        Definition(name=name, description=description, metadata=metadata, **found)
    )


def _text(keys: Mapping[str, Any], key: str) -> str:
    if not isinstance(value := keys.get(key, ""), str):
        raise InputError(f"The {key} reads as a list or a mapping. Put quotes round it.")
    return " ".join(value.split())


def _first_paragraph(sections: list[Section]) -> str:
    blocks = [block for section in sections for block in section.whole if block.text]
    first = next((block for block in blocks if block.kind == "paragraph"), None)
    return " ".join((first or blocks[0]).text.split()) if blocks else ""


def _body(everything: list[Section], name: str) -> dict[str, Any] | None:
    """None if it has no steps to tell apart."""
    sections, notes = _apart_from_notes(everything)
    if (main := _steps_or_parts(sections)) is None:
        return None
    found, used = dict(main.fields), set(main.blocks)
    readers = fields.BEFORE_STEPS
    for section in sections:
        if not used.isdisjoint(section.whole):
            readers = fields.ANYWHERE
        elif reader := readers.get(section.topic):
            used.update(_merge(found, reader(section)))
    left = [block for section in sections for block in _left(section, used, name)]
    # Among other text, the heading of the notes still marks where they begin.
    return found | {"notes": outline.source(left + notes if left else notes[1:])}


def _apart_from_notes(sections: list[Section]) -> tuple[list[Section], list[Block]]:
    """Once the steps have been given, all that follows "## Notes" is notes."""
    has_steps = False
    for number, section in enumerate(sections):
        heading = section.heading.lines[:1]
        if heading in (["## Steps"], ["## Parts"]):
            has_steps |= any(block.kind == "numbered" for block in section.blocks)
        elif has_steps and heading == ["## Notes"]:
            return sections[:number], [block for each in sections[number:] for block in each.whole]
    return sections, []


def _steps_or_parts(sections: list[Section]) -> fields.Read | None:
    if composed := next(filter(None, map(fields.composition, sections)), None):
        return composed
    if (found := steps.find(sections)) is None:
        return None
    read = []
    for number, text in enumerate(found.texts, 1):
        with at_place(f"Step {number}"):
            read.append(fields.step(text))
    return fields.Read({"steps": read}, found.blocks)


def _merge(found: dict[str, Any], read: fields.Read) -> list[Block]:
    """Lists add up. A second section of parameters, or a second outcome, is not taken."""
    if any(key in found and not isinstance(found[key], list) for key in read.fields):
        return []
    for key, value in read.fields.items():
        if key in found:
            found[key] += value
        elif value:
            found[key] = value
    return read.blocks


def _left(section: Section, used: set[Block], name: str) -> list[Block]:
    """A heading is dropped only if it says no more than the definition does."""
    left = [block for block in section.whole if block not in used]
    is_emptied = (section.blocks or section.topic == "steps") and left == [section.heading]
    if is_emptied and section.topic in _IMPLIED_TOPICS:
        return []
    is_title = section.heading.lines[:1] == [f"# {name}"]
    return [b for b in left if b.lines and not (is_title and b is section.heading)]
