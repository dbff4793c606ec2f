"""Find a skill's steps, in whichever of the usual ways its author set them out."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from bethink.skills.outline import Block, Section, source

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
