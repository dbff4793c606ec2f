"""Parsing a SKILL.md, whoever wrote it, into the definition of a procedure.

The body is split into sections. The steps or parts are found first, and then sections such as
Parameters and Preconditions. Each parser leaves alone whatever it is unsure of, and all the text
that is left goes into the notes, so nothing is lost.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any, NamedTuple

from bethink.errors import InputError, prefix_errors
from bethink.knowledge.procedures import drafts
from bethink.knowledge.procedures.definition import (
    PARAMETER_NAME,
    Definition,
    Part,
    Step,
    is_valid_precondition,
)
from bethink.knowledge.procedures.drafts import MAX_LINE_CHARS
from bethink.knowledge.procedures.skills.writer import (
    COMBINE_SENTENCES,
    JSON_KEY,
    REQUIRED_KEYS,
    parse_code_span,
    split_labels,
)
from bethink.nlp.text import markdown
from bethink.nlp.text.markdown import MarkdownBlock
from bethink.storage.ledger.validation import MAX_OUTCOME_CHARS

_PARAMETER_ITEM = re.compile(rf"(`?)({PARAMETER_NAME})\1(?:(?::| [-\u2013\u2014]) (.+)|:)?")
_NOT_REQUIRED = re.compile(r"\b(optional(ly)?|recommended|either|(one|any) of)\b", re.IGNORECASE)
_CHECKBOX = re.compile(r"^\[[ xX]\] ")

_STEP_WORDS = "steps|step by step|instructions|workflow|procedure|process"
_STEPS_TOPIC = re.compile(rf"\b(?:{_STEP_WORDS})\b")
_OTHER_TOPIC = re.compile(
    r"\b(?:prerequisites|preconditions|requirements|parameters|failure modes|contents|examples?"
    r"|when (?:not )?to use|next steps|troubleshooting|references|pitfalls|mistakes"
    r"|principles|rules|guidelines|tips|best practices|limitations|features|capabilities|faq)\b"
)
_FORBIDDING = re.compile(r"\b(?:never|not|don\W?ts?|avoid|anti\W?patterns?|forbidden)\b", re.I)
_ORDINAL = re.compile(
    r"[^\w\[`*]{0,4}(?:(step|phase|stage) ?|(?=[0-9]{1,3}[.):]? ))"
    r"([0-9]{1,3})\b[\s.):\u2013\u2014-]*",
    re.IGNORECASE,
)
_SUBSTEP_ORDINAL = re.compile(r"(?:(step|phase|stage) ?)?([0-9]{1,3})(?:[a-z]|\.[0-9])\b", re.I)

_MAX_SKILL_LINES = 20_000

# This leaves room for redaction, whose markers may be longer than what they replace.
_SHORT_DESCRIPTION_CHARS = 900


@dataclass(eq=False)
class _Section:
    """A heading and the blocks that follow it, up to the next heading of any level."""

    heading: MarkdownBlock
    blocks: list[MarkdownBlock] = field(default_factory=list)

    @property
    def topic(self) -> str:
        """Return the heading's words in lower case: "2. **Steps:**" gives "steps"."""
        return " ".join(re.findall(r"[^\W\d_]+", self.heading.text.lower()))

    @property
    def all_blocks(self) -> list[MarkdownBlock]:
        """Return the heading together with the blocks."""
        return [self.heading, *self.blocks]


class _ParsedFields(NamedTuple):
    """Fields of a definition, and all the blocks that they were parsed from."""

    fields: dict[str, Any]
    blocks: list[MarkdownBlock]


class _StepTexts(NamedTuple):
    """The text of each step, and all the blocks that the steps were made from."""

    texts: list[str]
    blocks: list[MarkdownBlock]


def parse_skill(text: str, fallback_name: str) -> Definition:
    """Parse the text of a SKILL.md. `fallback_name` is used if the front matter has no name."""
    lines = text.lstrip("\ufeff").splitlines()
    if len(text) > drafts.MAX_INPUT_CHARS or len(lines) > _MAX_SKILL_LINES:
        raise InputError(
            f"The skill is over the limit of {drafts.MAX_INPUT_CHARS:,} characters or "
            f"{_MAX_SKILL_LINES:,} lines. Split it into parts."
        )
    if "\0" in text:
        raise InputError("This is not text. Save the skill as Markdown, in UTF-8.")
    front_matter, body = markdown.split_front_matter([line.rstrip() for line in lines])
    keys = {k.lower() if k.lower() in REQUIRED_KEYS else k: v for k, v in front_matter.items()}
    sections = _split_sections(body)
    name = drafts.normalise_name(_text_field(keys, "name") or fallback_name)
    declared = _text_field(keys, "description")
    description = declared or _first_paragraph(sections)
    if not description:
        raise InputError("The skill is empty. Give it a description and some steps.")
    fields = _parse_body(sections, name)
    if fields is None:
        fields = {"steps": [Step("\n".join(body).strip() or description)]}
    if len(description) > drafts.MAX_DESCRIPTION_CHARS:
        start = description[:_SHORT_DESCRIPTION_CHARS]
        description = (start.rpartition(" ")[0] or start) + "…"
        fields["notes"] = f"{declared}\n\n{fields.get('notes', '')}".strip()
    metadata = _parse_metadata(keys)
    return drafts.validate_definition(
        Definition(name=name, description=description, metadata=metadata, **fields)
    )


def _text_field(keys: Mapping[str, Any], key: str) -> str:
    """Return a field of the front matter as one line, or "" if it is missing."""
    if not isinstance(value := keys.get(key, ""), str):
        raise InputError(f"The {key} reads as a list or a mapping. Put quotes around it.")
    return " ".join(value.split())


def _parse_metadata(keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the front matter without the name and the description, and with its JSON decoded."""
    others = {key: value for key, value in keys.items() if key not in REQUIRED_KEYS}
    if not isinstance(inner := others.get("metadata"), dict) or JSON_KEY not in inner:
        return others
    try:
        typed = {**json.loads(inner[JSON_KEY])}
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{JSON_KEY} in the metadata is not a JSON object. Correct it.") from error
    del others["metadata"]
    plain = {key: value for key, value in inner.items() if key != JSON_KEY}
    if plain and isinstance(more := typed.get("metadata", {}), dict):
        typed["metadata"] = plain | more
    return others | typed


def _split_sections(lines: list[str]) -> list[_Section]:
    """Split a body into sections. The first holds whatever comes before any heading."""
    sections = [_Section(MarkdownBlock("heading", [], ""))]
    for block in markdown.parse_blocks(lines):
        if block.kind == "heading":
            sections.append(_Section(block))
        else:
            sections[-1].blocks.append(block)
    return sections


def _first_paragraph(sections: list[_Section]) -> str:
    blocks = [block for section in sections for block in section.all_blocks if block.text]
    first = next((block for block in blocks if block.kind == "paragraph"), None)
    return " ".join((first or blocks[0]).text.split()) if blocks else ""


def _parse_body(everything: list[_Section], name: str) -> dict[str, Any] | None:
    """Return the definition's fields that the body holds, or None if it has no distinct steps."""
    sections, notes = _split_off_notes(everything)
    if (steps := _parse_steps_or_parts(sections)) is None:
        return None
    fields, used = dict(steps.fields), set(steps.blocks)
    parsers = _PARSERS_BEFORE_STEPS
    for section in sections:
        if not used.isdisjoint(section.all_blocks):
            parsers = _SECTION_PARSERS
        elif parser := parsers.get(section.topic):
            used.update(_merge_fields(fields, parser(section)))
    unused = [block for section in sections for block in _unused_blocks(section, used, name)]
    # Among other text, the heading of the notes still marks where they begin.
    return fields | {"notes": _source_text(unused + notes if unused else notes[1:])}


def _split_off_notes(sections: list[_Section]) -> tuple[list[_Section], list[MarkdownBlock]]:
    """Split off the notes: everything from a "## Notes" that follows the steps or the parts."""
    has_steps = False
    for number, section in enumerate(sections):
        heading = section.heading.lines[:1]
        if heading in (["## Steps"], ["## Parts"]):
            has_steps |= any(block.kind == "numbered" for block in section.blocks)
        elif has_steps and heading == ["## Notes"]:
            return sections[:number], [
                block for each in sections[number:] for block in each.all_blocks
            ]
    return sections, []


def _parse_steps_or_parts(sections: list[_Section]) -> _ParsedFields | None:
    if composed := next(filter(None, map(_parse_parts, sections)), None):
        return composed
    if (found := _find_steps(sections)) is None:
        return None
    steps = []
    for number, text in enumerate(found.texts, 1):
        with prefix_errors(f"Step {number}"):
            steps.append(_parse_step(text))
    return _ParsedFields({"steps": steps}, found.blocks)


def _merge_fields(fields: dict[str, Any], parsed: _ParsedFields) -> list[MarkdownBlock]:
    """Add parsed fields to `fields`, and return the blocks that were used.

    Lists are concatenated, but a second section of parameters or a second outcome is not used.
    """
    if any(key in fields and not isinstance(fields[key], list) for key in parsed.fields):
        return []
    for key, value in parsed.fields.items():
        if key in fields:
            fields[key] += value
        elif value:
            fields[key] = value
    return parsed.blocks


def _unused_blocks(section: _Section, used: set[MarkdownBlock], name: str) -> list[MarkdownBlock]:
    """Return the section's unused blocks, without a heading that only repeats the definition."""
    unused = [block for block in section.all_blocks if block not in used]
    had_content = bool(section.blocks) or section.topic == "steps"
    if had_content and unused == [section.heading] and section.topic in _IMPLIED_TOPICS:
        return []
    is_title = section.heading.lines[:1] == [f"# {name}"]
    return [b for b in unused if b.lines and not (is_title and b is section.heading)]


def _find_steps(sections: list[_Section]) -> _StepTexts | None:
    """Find a skill's steps, in whichever of the usual ways its author set them out.

    They are "Step 1" headings, a numbered list under a heading such as Steps or Workflow, or the
    only numbered list. Examples, tips and lists of what not to do never count. If the choice is
    unclear, None is returned, because a list that is taken for the steps gets carried out.
    """
    excluded = _excluded_sections(sections)
    lists = {
        number: found
        for number, section in enumerate(sections)
        if number not in excluded and (found := _steps_from_list(section.blocks))
    }
    titled = [number for number in lists if _STEPS_TOPIC.fullmatch(sections[number].topic)]
    start = _first_step_heading(sections, excluded)
    # A list just before "Step 1" is only a summary of the steps.
    if start is not None and not (titled and titled[0] < start - 1):
        return _steps_from_headings(sections[start:])
    allowed = [number for number in lists if not _is_list_of_prohibitions(sections[number])]
    hinted = [number for number in allowed if _STEPS_TOPIC.search(sections[number].topic)]
    chosen = titled[:1] or hinted or allowed
    return lists[chosen[0]] if len(chosen) == 1 else None


def _excluded_sections(sections: list[_Section]) -> set[int]:
    """Return the indexes of the sections that are about something other than the steps.

    Their subsections are included, except below the document's title, which may contain any word.
    """
    excluded, level = set(), None
    for number, section in enumerate(sections):
        depth, topic = section.heading.number, section.topic
        if level is not None and depth > level:
            excluded.add(number)
            continue
        level = None
        ordinal = _ordinal(section)
        is_step = ordinal is not None and ordinal[0] != ""
        if not is_step and (_OTHER_TOPIC.search(topic) or _FORBIDDING.search(topic)):
            excluded.add(number)
            level = depth if depth > 1 else None
    return excluded


def _is_list_of_prohibitions(section: _Section) -> bool:
    """Return whether the section's list is introduced by words such as "Never do these:"."""
    before = list(takewhile(lambda block: block.kind != "numbered", section.blocks))
    lead = before[-1].text.rpartition(". ")[2].rstrip("*_") if before else ""
    return lead.endswith(":") and bool(_FORBIDDING.search(lead))


def _steps_from_list(blocks: list[MarkdownBlock]) -> _StepTexts | None:
    """Return the first numbered list. Blocks between two of its items belong to the earlier one."""
    groups: list[list[MarkdownBlock]] = []
    between: list[MarkdownBlock] = []
    for block in blocks:
        if block.kind != "numbered":
            between.append(block)
            continue
        if groups and between:
            if block.number != groups[-1][0].number + 1:
                break
            groups[-1] += between
        groups.append([block])
        between = []
    if not groups:
        return None
    is_announced = groups[-1][0].text.endswith(":")
    for block in between:
        if not (block.kind == "fence" or (is_announced and block.kind == "bullet")):
            break
        groups[-1].append(block)
    texts = [text for item, *rest in groups if (text := _join_blocks(item.text, rest))]
    return _StepTexts(texts, [block for group in groups for block in group]) if texts else None


def _first_step_heading(sections: list[_Section], excluded: set[int]) -> int | None:
    """Return the index of the first section that is headed as a step, if there is one.

    A bare "1." may just as well number a chapter, so it counts only below a heading such as Steps.
    """
    for number, (before, section) in enumerate(pairwise(sections), 1):
        if (ordinal := _ordinal(section)) and ordinal[1] <= 1:
            is_below = before.heading.number < section.heading.number
            is_excluded = number in excluded if ordinal[0] else number - 1 in excluded
            if not is_excluded and (ordinal[0] or (is_below and _STEPS_TOPIC.search(before.topic))):
                return number
    return None


def _steps_from_headings(sections: list[_Section]) -> _StepTexts:
    """Return the steps that have a heading each, starting from the first section."""
    level = sections[0].heading.number
    word, count = _ordinal(sections[0]) or ("", 0)
    groups, is_within = [sections[0].all_blocks], True
    for section in sections[1:]:
        if section.heading.number > level and is_within:
            groups[-1] += section.all_blocks
            continue
        ordinal = _ordinal(section)
        is_within = False
        if ordinal and ordinal[0] == word and section.heading.number == level:
            if ordinal[1] < count:
                break
            groups.append(section.all_blocks)
            count, is_within = ordinal[1], True
        elif not word and section.heading.number < level:
            break
    titles = _strip_step_labels([group[0].text for group in groups])
    texts = [
        _join_blocks(t, group[1:]) or group[0].text for t, group in zip(titles, groups, strict=True)
    ]
    return _StepTexts(texts, [block for group in groups for block in group])


def _strip_step_labels(headings: list[str]) -> list[str]:
    """Remove labels such as "Step 2" from the headings, if they count 1, 2, 3.

    Otherwise they stay, because the text may refer to a "Step 0" or a "2b".
    """
    titles = []
    for number, heading in enumerate(headings, 1):
        found = _ORDINAL.match(heading)
        if not found or int(found[2]) != number or _SUBSTEP_ORDINAL.match(heading):
            return headings
        titles.append(heading[found.end() :])
    return titles


def _ordinal(section: _Section) -> tuple[str, int] | None:
    """Return the word and the number that label a heading: "Step 2: Mix" gives ("step", 2)."""
    title = section.heading.text.strip("*")
    found = _SUBSTEP_ORDINAL.match(title) or _ORDINAL.match(title)
    return ((found[1] or "").lower(), int(found[2])) if found else None


def _parse_step(written: str) -> Step:
    """Parse the text of a step, with the tool and the arguments that it may end with."""
    text, values = split_labels(written, "Tool", "Arguments")
    arguments = values.get("Arguments", "{}")
    is_call = arguments.startswith("{") and "Tool" in values
    if not (
        is_call or isinstance(_parse_value(arguments), dict)
    ):  # It is prose: "Arguments: `--force`".
        return Step(written)
    return Step(text, values.get("Tool"), _parse_arguments(arguments))


def _parse_parts(section: _Section) -> _ParsedFields | None:
    """Parse a section of parts. Return None if the section is something else."""
    items = [block for block in section.blocks if block.kind == "numbered"]
    written = [split_labels(item.text, "Version", "Arguments") for item in items]
    if section.topic != "parts" or not any("Version" in values for _, values in written):
        return None
    parts = []
    for number, (text, values) in enumerate(written, 1):
        with prefix_errors(f"Part {number}"):
            if not (name := parse_code_span(text)) or "Version" not in values:
                raise InputError("Write its `name`, and below it the line - Version: `hash`.")
            parts.append(
                Part(name, values["Version"], _parse_arguments(values.get("Arguments", "{}")))
            )
    combine_by_sentence = {sentence: combine for combine, sentence in COMBINE_SENTENCES.items()}
    for block in section.blocks:
        if combine := combine_by_sentence.get(_one_line(block.text)):
            return _ParsedFields({"parts": parts, "combine": combine}, [block, *items])
    sentences = " or ".join(f'"{sentence}"' for sentence in combine_by_sentence)
    raise InputError(f"The skill does not say how the parts combine. Above them, write {sentences}")


def _parse_parameters(section: _Section) -> _ParsedFields:
    """Parse a list of parameters, but only if every item is one."""
    meanings, defaults, items = {}, {}, _items(section)
    for item in items:
        text, values = split_labels(item.text, "Default")
        declared = _PARAMETER_ITEM.fullmatch(_one_line(text))
        meaning = declared[3] or "" if declared else ""
        is_line = _is_one_paragraph(text) and len(meaning) <= MAX_LINE_CHARS
        if not (declared and is_line and (declared[1] or meaning)) or declared[2] in meanings:
            return _ParsedFields({}, [])  # Half of the list would misstate the parameters.
        meanings[declared[2]] = meaning
        if "Default" in values:
            defaults[declared[2]] = _parse_value(values["Default"])
    return _ParsedFields({"parameters": meanings, "defaults": defaults}, items)


def _parse_preconditions(section: _Section) -> _ParsedFields:
    items = [item for item in _short_items(section) if is_valid_precondition(_one_line(item.text))]
    return _ParsedFields({"preconditions": [_one_line(item.text) for item in items]}, items)


def _parse_prerequisites(section: _Section) -> _ParsedFields:
    """Parse prerequisites as preconditions, except for those that are choices or advice."""
    if any(b.kind == "paragraph" and _NOT_REQUIRED.search(b.text) for b in section.blocks):
        return _ParsedFields({}, [])
    lines = {item: _CHECKBOX.sub("", _one_line(item.text)) for item in _short_items(section)}
    needed = {
        item: line
        for item, line in lines.items()
        if is_valid_precondition(line) and not _NOT_REQUIRED.search(line) and not line.endswith(":")
    }
    return _ParsedFields({"preconditions": list(needed.values())}, list(needed))


def _parse_failure_modes(section: _Section) -> _ParsedFields:
    items = _short_items(section)
    return _ParsedFields({"failure_modes": [_one_line(item.text) for item in items]}, items)


def _parse_outcome(section: _Section) -> _ParsedFields:
    """Parse a class of outcome, which is a code span or one word. Anything else is prose."""
    for block in section.blocks[:1]:
        is_word = re.fullmatch(r"\w[\w-]*", block.text)
        outcome = block.text if is_word else parse_code_span(block.text)
        if block.kind == "paragraph" and outcome and len(outcome) <= MAX_OUTCOME_CHARS:
            return _ParsedFields({"outcome": outcome}, [block])
    return _ParsedFields({}, [])


_SECTION_PARSERS: dict[str, Callable[[_Section], _ParsedFields]] = {
    "parameters": _parse_parameters,
    "preconditions": _parse_preconditions,
    "prerequisites": _parse_prerequisites,
    "failure modes": _parse_failure_modes,
    "expected outcome": _parse_outcome,
}


# After the steps, requirements are most often those of the result.
_PARSERS_BEFORE_STEPS = _SECTION_PARSERS | {"requirements": _parse_prerequisites}


_IMPLIED_TOPICS = {"steps", "parts", *_PARSERS_BEFORE_STEPS}


def _source_text(blocks: Iterable[MarkdownBlock]) -> str:
    """Return the blocks as they were written."""
    return "\n".join(line for block in blocks for line in block.lines).strip()


def _is_one_paragraph(text: str) -> bool:
    """Return whether the text is one paragraph, and so loses nothing if joined into one line."""
    rest = [line.strip() for line in text.split("\n")[1:]]
    blocks = markdown.parse_blocks(["text", *rest])
    return all(rest) and [block.kind for block in blocks] == ["paragraph"]


def _items(section: _Section) -> list[MarkdownBlock]:
    return [b for b in section.blocks if b.kind in ("bullet", "numbered") and b.text]


def _short_items(section: _Section) -> list[MarkdownBlock]:
    return [
        b for b in _items(section) if _is_one_paragraph(b.text) and len(b.text) <= MAX_LINE_CHARS
    ]


def _parse_arguments(written: str) -> dict[str, Any]:
    if not isinstance(arguments := _parse_value(written), dict):
        raise InputError(
            f'The arguments must be a JSON object such as {{"path": "a"}}, but got {written!r:.60}.'
        )
    return arguments


def _parse_value(written: str) -> Any:
    """Parse JSON, or return the text itself, since people leave text unquoted."""
    try:
        return json.loads(written)
    except (ValueError, RecursionError):
        return written


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _join_blocks(text: str, blocks: list[MarkdownBlock]) -> str:
    """Return the text followed by the blocks, without any rule at their end."""
    if blocks and blocks[-1].kind == "rule":
        blocks = blocks[:-1]
    return f"{text}\n\n{_source_text(blocks)}".strip()
