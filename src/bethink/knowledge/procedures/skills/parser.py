"""A SKILL.md as a procedure, whoever wrote it. What is not recognised goes to the notes."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from typing import Any, Literal, NamedTuple

from bethink.errors import InputError, at_place
from bethink.knowledge.procedures import drafts
from bethink.knowledge.procedures.definition import PARAMETER, Definition, Part, Step, is_readable
from bethink.knowledge.procedures.drafts import LONGEST_LINE
from bethink.knowledge.procedures.skills.writer import COMBINING, from_code, from_labelled
from bethink.nlp.text import markdown
from bethink.storage.ledger.validation import MAX_OUTCOME_CHARS

# MERGED skills/outline: Markdown as sections of blocks, in one pass. Every line is kept, just as it was written.

Kind = Literal["heading", "numbered", "bullet", "fence", "comment", "rule", "paragraph"]

_HEADING = re.compile(r" {0,3}(#{1,6})(?:[ \t]+(.*))?")
_BOLD_STEP = re.compile(r"\*\*(step \d[^*]*)\*\*:?", re.IGNORECASE)
_UNDERLINE = re.compile(r" {0,3}(={3,}|-{3,})")
_RULE = re.compile(r" {0,3}(-{3,}|_{3,}|\*( ?\*){2,})")
_MARKER = re.compile(r"( {0,3})(?:([0-9]{1,9})[.)]|[-*+])(?: {1,4}|\t|$)")
_FENCE = re.compile(r"\s*+(`{3,}+(?!.*`)|~{3,})")
_BELOW_ALL_HEADINGS = 7


@dataclass(eq=False)
class Block:
    kind: Kind
    lines: list[str]
    """With the blank lines that follow."""
    text: str
    """Without the marks and the indentation of a heading or an item."""
    number: int = 0
    """An item's number, or a heading's level."""


@dataclass(eq=False)
class Section:
    """A heading, and what follows as far as the next one of any level."""

    heading: Block
    blocks: list[Block] = field(default_factory=list)

    @property
    def topic(self) -> str:
        """The heading's words alone: "2. **Steps:**" is "steps"."""
        return " ".join(re.findall(r"[^\W\d_]+", self.heading.text.lower()))

    @property
    def whole(self) -> list[Block]:
        return [self.heading, *self.blocks]


def parse_sections(lines: list[str]) -> list[Section]:
    """The first holds what comes before any heading."""
    found = [Section(Block("heading", [], ""))]
    for block in _blocks(lines):
        if block.kind == "heading":
            found.append(Section(block))
        else:
            found[-1].blocks.append(block)
    return found


def source(blocks: Iterable[Block]) -> str:
    return "\n".join(line for block in blocks for line in block.lines).strip()


def is_plain(text: str) -> bool:
    """It is one paragraph, and so loses nothing as one line."""
    return all(line and not _kind(line.strip()) for line in text.split("\n")[1:])


def _blocks(lines: list[str]) -> Iterator[Block]:
    start = next((n for n, line in enumerate(lines) if line), len(lines))
    while start < len(lines):
        block = _block(lines, start)
        start += len(block.lines)
        while start < len(lines) and not lines[start]:
            block.lines.append("")
            start += 1
        yield block


def _block(lines: list[str], start: int) -> Block:
    line = lines[start]
    kind = _kind(line) or "paragraph"
    if heading := _HEADING.fullmatch(line):
        title = heading[2] or ""
        bare = title.rstrip("#")
        return Block(kind, [line], bare.rstrip() if bare.endswith(" ") else title, len(heading[1]))
    if kind == "heading":
        return Block(kind, [line], line.rstrip(":").strip("*"), _BELOW_ALL_HEADINGS)
    if kind != "rule" and (marker := _MARKER.match(line)):
        return _item(lines, start, marker)
    end = start + 1
    if kind == "fence":
        fence = _fence_after(line, "")
        while fence and end < len(lines):
            fence, end = _fence_after(lines[end], fence), end + 1
    elif kind == "comment":
        while end < len(lines) and "-->" not in lines[end - 1]:
            end += 1
    elif kind == "paragraph":
        if end < len(lines) and _UNDERLINE.fullmatch(lines[end]):
            return Block("heading", lines[start : end + 1], line, 1 if "=" in lines[end] else 2)
        while end < len(lines) and lines[end] and not _kind(lines[end]):
            end += 1
    return Block(kind, lines[start:end], "\n".join(lines[start:end]))


def _kind(line: str) -> Kind | None:
    """Of the block that the line would begin, unless that is a paragraph."""
    if _HEADING.fullmatch(line) or _BOLD_STEP.fullmatch(line):
        return "heading"
    if _RULE.fullmatch(line):
        return "rule"
    if marker := _MARKER.match(line):
        return "numbered" if marker[2] else "bullet"
    return "fence" if _FENCE.match(line) else "comment" if line.startswith("<!--") else None


def _item(lines: list[str], start: int, marker: re.Match[str]) -> Block:
    kind: Kind = "numbered" if marker[2] else "bullet"
    inside = [lines[start][marker.end() :]]
    fence = _fence_after(inside[0], "")
    for end in range(start + 1, len(lines)):
        line = lines[end]
        indent = len(line) - len(line.lstrip(" "))
        if line.startswith("\t"):
            line = line[1:]
        elif not line or indent > len(marker[1]) + 1:
            line = line[min(indent, marker.end()) :]
        elif fence:  # people often indent a fence, and not the code within it
            if _kind(line) == kind or line.startswith("## "):
                break
        elif not inside[-1] or _kind(line):
            break
        inside.append(line)
        fence = _fence_after(line, fence)
    written = lines[start : start + len(inside)]
    return Block(kind, written, "\n".join(inside).strip(), int(marker[2] or 0))


def _fence_after(line: str, fence: str) -> str:
    """The code fence that is open after the line, given the one that was open before it."""
    if not fence:
        return found[1] if (found := _FENCE.match(line)) else ""
    bare = line.strip()
    return "" if bare.startswith(fence) and not bare.strip(fence[0]) else fence


# MERGED skills/fields: Read the sections that are not steps. Each reader leaves alone what it is not sure of.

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
        if block.kind == "paragraph" and outcome and len(outcome) <= MAX_OUTCOME_CHARS:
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


# MERGED skills/steps: Find a skill's steps, in whichever of the usual ways its author set them out.

_WORDS = "steps|step by step|instructions|workflow|procedure|process"
_OF_STEPS = re.compile(rf"\b(?:{_WORDS})\b")
_OF_OTHER_THINGS = re.compile(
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
_SUBDIVIDED = re.compile(r"(?:(step|phase|stage) ?)?([0-9]{1,3})(?:[a-z]|\.[0-9])\b", re.I)


class Found(NamedTuple):
    texts: list[str]
    blocks: list[Block]
    """All that the texts were made from."""


def find(sections: list[Section]) -> Found | None:
    """None if it is unclear: a list that is taken for the steps gets carried out."""
    aside = _of_other_things(sections)
    lists = {
        number: found
        for number, section in enumerate(sections)
        if number not in aside and (found := listed(section.blocks))
    }
    titled = [number for number in lists if _OF_STEPS.fullmatch(sections[number].topic)]
    start = _first_step_heading(sections, aside)
    # A list just before "Step 1" is only a summary of the steps.
    if start is not None and not (titled and titled[0] < start - 1):
        return _headed(sections[start:])
    allowed = [number for number in lists if not _forbids(sections[number])]
    hinted = [number for number in allowed if _OF_STEPS.search(sections[number].topic)]
    chosen = titled[:1] or hinted or allowed
    return lists[chosen[0]] if len(chosen) == 1 else None


def _of_other_things(sections: list[Section]) -> set[int]:
    """With those below them, except below the title, which may have any word in it."""
    aside, level = set(), None
    for number, section in enumerate(sections):
        depth, topic = section.heading.number, section.topic
        if level is not None and depth > level:
            aside.add(number)
            continue
        level = None
        is_step = (ordinal := _ordinal(section)) and ordinal[0]
        if not is_step and (_OF_OTHER_THINGS.search(topic) or _FORBIDDING.search(topic)):
            aside.add(number)
            level = depth if depth > 1 else None
    return aside


def _forbids(section: Section) -> bool:
    """By the words that lead in to its list, as in "Never do these:"."""
    before = list(takewhile(lambda block: block.kind != "numbered", section.blocks))
    lead = before[-1].text.rpartition(". ")[2].rstrip("*_") if before else ""
    return lead.endswith(":") and bool(_FORBIDDING.search(lead))


def listed(blocks: list[Block]) -> Found | None:
    """The first numbered list. What interrupts its count belongs to the item before."""
    groups: list[list[Block]] = []
    between: list[Block] = []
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
    texts = [text for item, *rest in groups if (text := _joined(item.text, rest))]
    return Found(texts, [block for group in groups for block in group]) if texts else None


def _first_step_heading(sections: list[Section], aside: set[int]) -> int | None:
    """A bare "1." may as well number a chapter, so it counts only below a heading of steps."""
    for number, (before, section) in enumerate(pairwise(sections), 1):
        if (ordinal := _ordinal(section)) and ordinal[1] <= 1:
            is_below = before.heading.number < section.heading.number
            is_aside = number in aside if ordinal[0] else number - 1 in aside
            if not is_aside and (ordinal[0] or (is_below and _OF_STEPS.search(before.topic))):
                return number
    return None


def _headed(sections: list[Section]) -> Found:
    level = sections[0].heading.number
    word, count = _ordinal(sections[0]) or ("", 0)
    groups, is_within = [sections[0].whole], True
    for section in sections[1:]:
        if section.heading.number > level and is_within:
            groups[-1] += section.whole
            continue
        ordinal = _ordinal(section)
        is_within = False
        if ordinal and ordinal[0] == word and section.heading.number == level:
            if ordinal[1] < count:
                break
            groups.append(section.whole)
            count, is_within = ordinal[1], True
        elif not word and section.heading.number < level:
            break
    titles = _titles([group[0].text for group in groups])
    texts = [
        _joined(t, group[1:]) or group[0].text for t, group in zip(titles, groups, strict=True)
    ]
    return Found(texts, [block for group in groups for block in group])


def _titles(headings: list[str]) -> list[str]:
    """Labels stay unless they count 1, 2, 3, since the text may refer to a "Step 0" or "2b"."""
    titles = []
    for number, heading in enumerate(headings, 1):
        found = _ORDINAL.match(heading)
        if not found or int(found[2]) != number or _SUBDIVIDED.match(heading):
            return headings
        titles.append(heading[found.end() :])
    return titles


def _ordinal(section: Section) -> tuple[str, int] | None:
    title = section.heading.text.strip("*")
    found = _SUBDIVIDED.match(title) or _ORDINAL.match(title)
    return ((found[1] or "").lower(), int(found[2])) if found else None


def _joined(text: str, blocks: list[Block]) -> str:
    if blocks and blocks[-1].kind == "rule":
        blocks = blocks[:-1]
    return f"{text}\n\n{source(blocks)}".strip()


# MERGED skills/reading: A SKILL.md as a procedure, whoever wrote it. What is not recognised goes to the notes.

MAX_LINES = 20_000

_SHORTENED = 900  # leaves room for redaction, whose markers may be longer than what they replace
_IMPLIED_TOPICS = {"steps", "parts", *BEFORE_STEPS}


def parse(text: str, fallback_name: str) -> Definition:
    lines = text.lstrip("\ufeff").splitlines()
    if len(text) > drafts.MAX_UNTIDY_CHARS or len(lines) > MAX_LINES:
        raise InputError(
            f"The skill is over the limit of {drafts.MAX_UNTIDY_CHARS:,} characters or "
            f"{MAX_LINES:,} lines. Split it into parts."
        )
    if "\0" in text:
        raise InputError("This is not text. Save the skill as Markdown, in UTF-8.")
    keys, body = markdown.split([line.rstrip() for line in lines])
    sections = parse_sections(body)
    name = drafts.name(_text(keys, "name") or fallback_name)
    given = _text(keys, "description")
    description = given or _first_paragraph(sections)
    if not description:
        raise InputError("The skill is empty. Give it a description and some steps.")
    found = _body(sections, name) or {"steps": [Step("\n".join(body).strip() or description)]}
    if len(description) > drafts.LONGEST_DESCRIPTION:
        start = description[:_SHORTENED]
        description = (start.rpartition(" ")[0] or start) + "…"
        found["notes"] = f"{given}\n\n{found.get('notes', '')}".strip()
    metadata = markdown.metadata(keys)
    return drafts.checked(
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
    readers = BEFORE_STEPS
    for section in sections:
        if not used.isdisjoint(section.whole):
            readers = ANYWHERE
        elif reader := readers.get(section.topic):
            used.update(_merge(found, reader(section)))
    left = [block for section in sections for block in _left(section, used, name)]
    # Among other text, the heading of the notes still marks where they begin.
    return found | {"notes": source(left + notes if left else notes[1:])}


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


def _steps_or_parts(sections: list[Section]) -> Read | None:
    if composed := next(filter(None, map(composition, sections)), None):
        return composed
    if (found := find(sections)) is None:
        return None
    read = []
    for number, text in enumerate(found.texts, 1):
        with at_place(f"Step {number}"):
            read.append(step(text))
    return Read({"steps": read}, found.blocks)


def _merge(found: dict[str, Any], read: Read) -> list[Block]:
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
