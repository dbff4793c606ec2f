"""Notes in Markdown or plain text: a message for each paragraph, and for each item of a list."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice, pairwise
from typing import NamedTuple

from bethink import limits
from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import WEEKDAY, Figures, Order, order_of
from bethink.nlp.redaction import without_private_lines
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, fingerprint

# MERGED importers/blocks: Markdown or plain text, cut into headings, paragraphs and the items of lists.
#
# It reads a line at a time, which no library for Markdown does.

_MAX_BLOCK_CHARS = 20_000  # characters, after which a block ends with its line
_MAX_FRONT_MATTER = 200  # lines
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_RULE = re.compile(r" {0,3}([-*_=])(?: ?\1){2,}")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])[ \t]+\S")
_FENCE = re.compile(r"[ \t]*(`{3,}(?=[^`]*$)|~{3,})")


class Block(NamedTuple):
    text: str
    line: int
    title: str = ""
    """A heading's words."""
    level: int = 0
    is_front_matter: bool = False


@dataclass
class _Open:
    """The block that is being read."""

    lines: list[str] = field(default_factory=list)
    start: int = 0
    size: int = 0

    def add(self, line: str, number: int) -> None:
        self.start = self.start if self.lines else number
        self.lines.append(line)
        self.size += len(line) + 1

    @property
    def is_one_plain_line(self) -> bool:
        return len(self.lines) == 1 and not _ITEM.match(self.lines[0])

    def close(self) -> Iterator[Block]:
        text, self.lines, self.size = "\n".join(self.lines).strip(), [], 0
        if text:
            yield Block(text, self.start)


def split(lines: Iterable[str], begins_one: Callable[[str], object] | None) -> Iterator[Block]:
    """A heading with nothing under it is given as a paragraph."""
    for block, following in pairwise(chain(_blocks(lines, begins_one), [None])):
        if block:
            is_bare = following is None or 0 < following.level <= block.level
            yield block._replace(title="") if is_bare else block


def _blocks(lines: Iterable[str], begins_one: Callable[[str], object] | None) -> Iterator[Block]:
    numbered = enumerate((line.rstrip() for line in lines), 1)
    top, size = [], 0
    for first in islice(numbered, _MAX_FRONT_MATTER):
        top.append(first)
        if (size := size + len(first[1])) > limits.MAX_TEXT_BYTES:
            break
    if length := _front_matter([line for _, line in top]):
        yield Block("\n".join(line for _, line in top[:length]), 1, is_front_matter=True)
    block, fence = _Open(), ""
    for number, line in chain(top[length:], numbered):
        if block.size > _MAX_BLOCK_CHARS:
            yield from block.close()
        if fence:
            fence = "" if line.strip().startswith(fence) else fence
        elif opened := _FENCE.match(line):
            fence = opened[1]
        elif _UNDERLINE.fullmatch(line) and block.is_one_plain_line:
            (title,) = block.close()
            yield title._replace(title=title.text, level=1 if line[0] == "=" else 2)
            continue
        elif heading := _HEADING.fullmatch(line):
            yield from block.close()
            yield Block(line, number, heading[2].rstrip("# ") or line, len(heading[1]))
            continue
        elif not line or _RULE.fullmatch(line):
            yield from block.close()
            continue
        elif _ITEM.match(line) or (begins_one and begins_one(line)):
            yield from block.close()
        block.add(line, number)
    yield from block.close()


def _front_matter(top: list[str]) -> int:
    """How many lines it takes up."""
    first = next((at for at, line in enumerate(top) if line), 0)
    mark, below = "".join(top[first : first + 1]), top[first + 1 :]
    has_fields = mark in ("---", "+++") and re.match(r"[\w -]+[:=]", "".join(below))
    return top.index(mark, first + 1) + 1 if has_fields and mark in below else 0


# MERGED importers/labels: Who speaks in a chat that was saved as text: "**User:**", "## Assistant", "[10:02] Ines:".

_MAX_LABEL_CHARS = 160  # characters, so no pattern sees more of a line
_ROLES = {
    **dict.fromkeys(["user", "human", "you", "me", "prompt"], "user"),
    **dict.fromkeys(["assistant", "ai", "bot", "chatgpt", "gpt", "response"], "assistant"),
    **dict.fromkeys(["claude", "gemini", "copilot"], "assistant"),
}
_BOLD = r"[*_]{0,2}"
_STAMP = (
    r"[\[(][^\])\n]{0,30}\d:\d\d[^\])\n]{0,16}[\])]"
    r"|(?:[A-Z][a-z]{2} )?\d[\d/.,T -]{0,22}:\d\d(?::\d\d)?(?: ?[AaPp][Mm]\b)?"
)
_LABEL = re.compile(
    rf"[#> ]*{_BOLD}(?:(?P<before>{_STAMP}){_BOLD}(?: [-–])? +{_BOLD})?"
    rf"(?:[^\0-\x7f\w•]{{1,6}} ?{_BOLD})?"  # an emoji
    r"(?P<name>[^\W\d_][\w.'’-]{0,30}?(?: [^\W\d_][\w.'’-]{0,30}?){0,2}?)(?: said)?"
    rf"{_BOLD}(?:(?: [-–—·])? {_BOLD}(?P<after>{_STAMP}){_BOLD})?"
    rf"(?:(?P<colon>[:：]){_BOLD}\s*|\n|$)"
)


class Label(NamedTuple):
    role: str
    speaker: str | None
    stamp: str
    end: int


class Cast(NamedTuple):
    """Those who speak in a file. Notes have none."""

    names: frozenset[str] = frozenset()
    has_roles: bool = False

    @classmethod
    def of(cls, head: str) -> "Cast":
        lines = [line.rstrip() for line in head.splitlines() if line.strip()]
        found = [each for line in lines if (each := _LABEL.match(line[:_MAX_LABEL_CHARS]))]
        roles = Counter(_ROLES.get(each["name"].lower()) for each in found)
        if roles["user"] and roles["assistant"]:
            return cls(has_roles=True)
        # Notes have "Idea:" too, so a name needs a time beside it, or an assistant that answers.
        named = [each for each in found if each["colon"] and _is_a_name(each["name"])]
        timed = [each["name"] for each in named if each["before"] or each["after"]]
        if len(timed) >= 2 * len(set(timed)) > 2 and len(timed) * 2 > len(lines):
            return cls(frozenset(timed), has_roles=True)
        for name, count in Counter(
            e["name"] for e in named if e["name"].lower() not in _ROLES
        ).items():
            if count > 1 and abs(count - roles["assistant"]) <= 1 < roles["assistant"]:
                return cls(frozenset([name]), has_roles=True)
        return cls()

    def label(self, text: str) -> Label | None:
        if not self.has_roles or not (found := _LABEL.match(text[:_MAX_LABEL_CHARS])):
            return None
        name, stamp = found["name"], (found["before"] or found["after"] or "").strip("[]()")
        if name.lower() in _ROLES:
            return Label(_ROLES[name.lower()], None, stamp, found.end())
        is_heard = name in self.names or (self.names and stamp and _is_a_name(name))
        return Label("user", name, stamp, found.end()) if is_heard and found["colon"] else None


def _is_a_name(words: str) -> bool:
    """And not a log's level, or the start of a sentence."""
    return not words.isupper() and not any(word[0].islower() for word in words.split())


# MERGED importers/formats/notes: Notes in Markdown or plain text: a message for each paragraph, and for each item of a list.

NAME = "notes"

_SUFFIXES = (".md", ".markdown", ".txt", ".text", "")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_DAY_IN_A_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")
_DAY_IN_FIGURES = re.compile(r"\d\d?([/.-])\d\d?\1\d{4}")
_FIGURES_ALONE = re.compile(
    rf"{_DAY_IN_FIGURES.pattern}(?:,? [012]?\d:[0-5]\d(?::[0-5]\d)?(?: ?[ap]m)?)?", re.IGNORECASE
)
_A_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_LONGEST_DATE = 40
_DATE_FIELD = re.compile(r"^(?:date|created)\s*[:=]\s*[\"']?(.*?)[\"']?$", re.I | re.MULTILINE)
_OPEN_FIGURES = re.compile(r"(?<![\d/.-])(\d\d?)([/-])(\d\d?)\2(\d{4})")
_FULL_STOP = re.compile(r"(?<![ap])(?<![ap]\.m)\.", re.IGNORECASE)


class _Day(NamedTuple):
    at: date | str | None
    """Text is left for the whole file to put in order."""
    in_id: date | str | None
    """The day's part in a paragraph's id, which no better reading of the date may change."""


def recognises(file: File) -> bool:
    return file.source.suffix in _SUFFIXES and not _JSON.match(file.head)


def read(file: File) -> Iterator[Found]:
    path, cast = file.source.path, Cast.of(file.head)
    own_day = _day_in(path.name) or _day_of_name(path.stem)
    day, previous = own_day, ""
    who, titles, above = Label("user", None, "", 0), dict[int, str](), list[str]()
    for block in split(without_private_lines(file.lines()), cast.label):
        text, title = block.text, block.title
        if block.is_front_matter:
            dated = (_stated(each.strip(), day) for each in _DATE_FIELD.findall(text))
            day = own_day = next(filter(None, dated), day)
            continue
        if label := cast.label(words := title or text):
            who, text, title = label, words[label.end :].strip(), ""
            day = _stated(label.stamp, day) or day
        elif not cast.has_roles and (entry := _entry_day(text, day)):
            day = entry
        if title:
            titles = {n: each for n, each in titles.items() if n < block.level}
            titles[block.level] = title
            day = _under(reversed(titles.values()), own_day)
            above.append(text)
        elif text:
            heading = " > ".join(titles.values())[:1000]
            fields = {
                "text": "\n".join([*above, text]),
                "role": who.role,
                "speaker": who.speaker,
                "session": f"{path.parent.name[:200]}/{path.name[:200]}",
                "at": day.at or file.source.modified,
                "metadata": {"heading": heading} if heading else {},
            }
            # Not by its place or its file's name, so that it stays known when either changes.
            id = fingerprint(text, who.role, heading, day.in_id)
            if cast.has_roles:  # each "Yes" answers something else
                id, previous = fingerprint(id, who.speaker, previous), text
            yield Turn(fields, f"line {block.line}", id=f"note/{id}")
            above = []


def _entry_day(text: str, before: _Day) -> _Day | None:
    """In a diary without headings, a date stands on a line of its own."""
    first = text.partition("\n")[0].strip("*_: ")
    is_a_date = _A_YEAR.search(first) and not first.isdigit() and not text.startswith(("-", "* "))
    return _stated(first, before) if is_a_date and len(first) <= _LONGEST_DATE else None


def _stated(text: str, before: _Day) -> _Day | None:
    """Return the day of text that is a date and nothing else. `before` is the day so far."""
    if _FIGURES_ALONE.fullmatch(text) and _could_be_a_day(text):
        return _Day(text, text)
    found = _OPEN_FIGURES.search(text)
    figures = found and Figures((found[1], found[3], found[4]))
    if figures and figures.day("dmy") != figures.day("mdy") and not order_of(figures):
        in_id = figures.day("dmy") if _FULL_STOP.search(text) else before.in_id
        return _Day(text, in_id) if _moment(text, "dmy") else None
    moment = _moment(text)
    return _Day(moment, moment) if moment else None


def _day_of_name(stem: str) -> _Day:
    """A name such as 03-04-2025 could be two days, and is not used."""
    undated = _Day(None, None)
    if not (moment := _moment(stem)):
        return undated
    day = _stated(stem, undated) if WEEKDAY.search(stem) else None
    return _Day(moment, day.in_id if day else moment)


def _could_be_a_day(figures: str) -> bool:
    """In either order, unlike a number such as 45-67-2025."""
    first, second, year = re.findall(r"\d+", figures)[:3]
    return any(_moment(f"{year}-{m}-{d}") for m, d in ((first, second), (second, first)))


def _under(titles: Iterable[str], own_day: _Day) -> _Day:
    """Return the day of the nearest heading that has one, or else that of the file."""
    for title in titles:
        if found := _DAY_IN_FIGURES.search(title):
            weekday = WEEKDAY.fullmatch(title[: found.start()].strip("*_., "))
            return _Day(f"{weekday[0]} {found[0]}" if weekday else found[0], found[0])
        if day := _day_in(title):
            return day
        if moment := _moment(re.split(r" [-–—|] |: ", title)[0]):
            return _Day(moment, moment)
    return own_day


def _day_in(name: str) -> _Day | None:
    found = _DAY_IN_A_NAME.search(name)
    moment = _moment("-".join(found.group(1, 3, 4))) if found else None
    return _Day(moment, moment) if moment else None


def _moment(text: str, usual: Order | None = None) -> date | None:
    try:
        return None if text.isdigit() and len(text) != 8 else timestamps.parse(text, usual)
    except InputError:  # most titles are no date
        return None
