"""Importing notes in Markdown or plain text, as one message for each paragraph or list item.

Headings, dates and front matter give the messages their context and their day. A chat that was
saved as text is recognised by its labels, such as "**User:**", "## Assistant" or "[10:02] Ines:".
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from itertools import chain, islice, pairwise
from typing import NamedTuple

from bethink import limits
from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import WEEKDAY_PATTERN, DateOrder, NumericDate, infer_date_order
from bethink.nlp.redaction import remove_private_lines
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, fingerprint

NAME = "notes"

_MAX_BLOCK_CHARS = 20_000  # A block that grows past this ends with its current line.
_MAX_FRONT_MATTER_LINES = 200
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_DOUBLE_RULE = re.compile(r" {0,3}=(?: ?=){2,}")
_ITEM = re.compile(r"(?:[-*+•]|\d{1,3}[.)])[ \t]+\S")

_MAX_LABEL_CHARS = 160  # No pattern sees more of a line than this.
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
    rf"(?:[^\0-\x7f\w•]{{1,6}} ?{_BOLD})?"  # An emoji may come before the name.
    r"(?P<name>[^\W\d_][\w.'’-]{0,30}?(?: [^\W\d_][\w.'’-]{0,30}?){0,2}?)(?: said)?"
    rf"{_BOLD}(?:(?: [-–—·])? {_BOLD}(?P<after>{_STAMP}){_BOLD})?"
    rf"(?:(?P<colon>[:：]){_BOLD}\s*|\n|$)"
)

_SUFFIXES = (".md", ".markdown", ".txt", ".text", "")
_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_YEAR_FIRST_DAY = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")
_DAY_IN_FIGURES = re.compile(r"\d\d?([/.-])\d\d?\1\d{4}")
_FIGURES_ALONE = re.compile(
    rf"{_DAY_IN_FIGURES.pattern}(?:,? [012]?\d:[0-5]\d(?::[0-5]\d)?(?: ?[ap]m)?)?", re.IGNORECASE
)
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_MAX_DATE_CHARS = 40
_DATE_KEYS = ("date", "created")
_AMBIGUOUS_FIGURES = re.compile(r"(?<![\d/.-])(\d\d?)([/-])(\d\d?)\2(\d{4})")
_FULL_STOP = re.compile(r"(?<![ap])(?<![ap]\.m)\.", re.IGNORECASE)


class _NoteBlock(NamedTuple):
    """A heading, a paragraph or a list item, with the number of its first line."""

    text: str
    line: int
    title: str = ""
    """The words of a heading. This is empty for any other block."""
    level: int = 0


class _Day(NamedTuple):
    """The day of a note, as its messages' time and as a part of their ids."""

    at: date | str | None
    """A date in ambiguous figures stays text, for the importer to order by the rest of the file."""
    in_id: date | str | None
    """The value that goes into ids. It must not change when the parsing of dates improves."""


class _SpeakerLabel(NamedTuple):
    """The label that starts a turn of a saved chat. `end` is where the turn's text begins."""

    role: str
    speaker: str | None
    stamp: str
    end: int


class _Speakers(NamedTuple):
    """The speakers in a saved chat. Ordinary notes have none."""

    names: frozenset[str] = frozenset()
    is_chat: bool = False

    @classmethod
    def detect(cls, head: str) -> "_Speakers":
        """Work out from the start of a file whether it is a chat, and who speaks in it."""
        lines = [line.rstrip() for line in head.splitlines() if line.strip()]
        found = [each for line in lines if (each := _LABEL.match(line[:_MAX_LABEL_CHARS]))]
        roles = Counter(_ROLES.get(each["name"].lower()) for each in found)
        if roles["user"] and roles["assistant"]:
            return cls(is_chat=True)
        # Notes have "Idea:" too, so a name needs a time beside it, or an assistant that answers.
        named = [each for each in found if each["colon"] and _is_name(each["name"])]
        timed = [each["name"] for each in named if each["before"] or each["after"]]
        if len(timed) >= 2 * len(set(timed)) > 2 and len(timed) * 2 > len(lines):
            return cls(frozenset(timed), is_chat=True)
        people = Counter(each["name"] for each in named if each["name"].lower() not in _ROLES)
        for name, count in people.items():
            if count > 1 and abs(count - roles["assistant"]) <= 1 < roles["assistant"]:
                return cls(frozenset([name]), is_chat=True)
        return cls()

    def find_label(self, text: str) -> _SpeakerLabel | None:
        """Return the speaker's label that the text starts with, if it has one."""
        if not self.is_chat or not (found := _LABEL.match(text[:_MAX_LABEL_CHARS])):
            return None
        name, stamp = found["name"], (found["before"] or found["after"] or "").strip("[]()")
        if name.lower() in _ROLES:
            return _SpeakerLabel(_ROLES[name.lower()], None, stamp, found.end())
        is_newcomer = bool(self.names and stamp and _is_name(name))
        if found["colon"] and (name in self.names or is_newcomer):
            return _SpeakerLabel("user", name, stamp, found.end())
        return None


@dataclass
class _BlockBuilder:
    """The lines of the block that is being read."""

    lines: list[str] = field(default_factory=list)
    start: int = 0
    size: int = 0

    def add(self, line: str, number: int) -> None:
        """Append a line, given its number in the file."""
        if not self.lines:
            self.start = number
        self.lines.append(line)
        self.size += len(line) + 1

    @property
    def is_one_plain_line(self) -> bool:
        """Return whether an underline would make this block a heading."""
        return len(self.lines) == 1 and not _ITEM.match(self.lines[0])

    def close(self) -> Iterator[_NoteBlock]:
        """Yield the block unless it is empty, and start a new one."""
        text, self.lines, self.size = "\n".join(self.lines).strip(), [], 0
        if text:
            yield _NoteBlock(text, self.start)


def recognises(file: File) -> bool:
    """Return whether the file has the suffix of a text file and does not start like JSON."""
    return file.source.suffix in _SUFFIXES and not _JSON_START.match(file.head)


def read(file: File) -> Iterator[Found]:
    """Yield a message for each paragraph and list item, preceded by any headings just above it."""
    path, speakers = file.source.path, _Speakers.detect(file.head)
    dates, body = _split_off_front_matter(remove_private_lines(file.lines()))
    file_day = _day_within(path.name) or _day_from_file_name(path.stem)
    file_day = next(filter(None, (_parse_day(each, file_day) for each in dates)), file_day)
    day, author, previous = file_day, _SpeakerLabel("user", None, "", 0), ""
    titles, new_headings = dict[int, str](), list[str]()
    for block in _demote_empty_headings(_split_blocks(body, speakers)):
        text, title = block.text, block.title
        if label := speakers.find_label(words := title or text):
            author, text, title = label, words[label.end :].strip(), ""
            day = _parse_day(label.stamp, day) or day
        elif not speakers.is_chat and (entry_day := _diary_entry_day(text, day)):
            day = entry_day
        if title:
            titles = {level: each for level, each in titles.items() if level < block.level}
            titles[block.level] = title
            day = _day_under_headings(reversed(titles.values()), file_day)
            new_headings.append(text)
        elif text:
            heading = " > ".join(titles.values())[:1000]
            fields = {
                "text": "\n".join([*new_headings, text]),
                "role": author.role,
                "speaker": author.speaker,
                "session": f"{path.parent.name[:200]}/{path.name[:200]}",
                "at": day.at or file.source.modified,
                "metadata": {"heading": heading} if heading else {},
            }
            # The id uses neither the position nor the file's name, so it survives a change to them.
            id = fingerprint(text, author.role, heading, day.in_id)
            if speakers.is_chat:  # In a chat, each "Yes" answers something different.
                id, previous = fingerprint(id, author.speaker, previous), text
            yield Turn(fields, f"line {block.line}", id=f"note/{id}")
            new_headings = []


def _split_off_front_matter(lines: Iterable[str]) -> tuple[list[str], Iterator[str]]:
    """Return the dates in the front matter, and the lines with the front matter made blank."""
    from bethink.nlp.text import markdown  # It is slow to import, and only notes need it.

    stripped = (line.rstrip() for line in lines)
    top, size = [], 0
    for line in islice(stripped, _MAX_FRONT_MATTER_LINES):
        top.append(line)
        if (size := size + len(line)) > limits.MAX_TEXT_BYTES:
            break
    dates, length = markdown.skim_front_matter(top, _DATE_KEYS)
    return dates, chain([""] * length, top[length:], stripped)


def _split_blocks(lines: Iterable[str], speakers: _Speakers) -> Iterator[_NoteBlock]:
    """Yield the headings, and the text cut at blank lines, rules, list items and speakers' labels.

    Code is not cut, and stays with any text that it touches. A nested item stays with its parent.
    """
    from bethink.nlp.text import markdown

    block = _BlockBuilder()
    for number, (line, kind) in enumerate(markdown.classify_lines(lines), 1):
        if block.size > _MAX_BLOCK_CHARS:
            yield from block.close()
        if kind == "fence":
            block.add(line, number)
        elif _UNDERLINE.fullmatch(line) and block.is_one_plain_line:
            (heading,) = block.close()
            yield heading._replace(title=heading.text, level=1 if line[0] == "=" else 2)
        elif kind == "heading" and line.startswith("#") and (words := line.lstrip("#")):
            yield from block.close()
            yield _NoteBlock(
                line, number, words.lstrip().rstrip("# ") or line, len(line) - len(words)
            )
        elif not line or kind == "rule" or _DOUBLE_RULE.fullmatch(line):
            yield from block.close()
        else:
            if _ITEM.match(line) or speakers.find_label(line):
                yield from block.close()
            block.add(line, number)
    yield from block.close()


def _demote_empty_headings(blocks: Iterable[_NoteBlock]) -> Iterator[_NoteBlock]:
    """Turn each heading that has nothing under it into a paragraph, so that it is imported."""
    for block, following in pairwise(chain(blocks, [None])):
        if block:
            is_empty = following is None or 0 < following.level <= block.level
            yield block._replace(title="") if is_empty else block


def _is_name(words: str) -> bool:
    """Return whether the words look like a name, rather than a log level or part of a sentence."""
    return not words.isupper() and not any(word[0].islower() for word in words.split())


def _diary_entry_day(text: str, before: _Day) -> _Day | None:
    """Return the day on the text's first line, as a diary without headings gives it."""
    first = text.partition("\n")[0].strip("*_: ")
    is_a_date = _YEAR.search(first) and not first.isdigit() and not text.startswith(("-", "* "))
    return _parse_day(first, before) if is_a_date and len(first) <= _MAX_DATE_CHARS else None


def _parse_day(text: str, before: _Day) -> _Day | None:
    """Return the day if the text is a date and nothing else. `before` is the day so far."""
    if _FIGURES_ALONE.fullmatch(text) and _could_be_a_day(text):
        return _Day(text, text)
    found = _AMBIGUOUS_FIGURES.search(text)
    figures = NumericDate((found[1], found[3], found[4])) if found else None
    if (
        figures
        and figures.to_date("dmy") != figures.to_date("mdy")
        and not infer_date_order(figures)
    ):
        in_id = figures.to_date("dmy") if _FULL_STOP.search(text) else before.in_id
        return _Day(text, in_id) if _parse_date(text, "dmy") else None
    moment = _parse_date(text)
    return _Day(moment, moment) if moment else None


def _day_from_file_name(stem: str) -> _Day:
    """Return the day that a file is named after. An ambiguous one such as 03-04-2025 is ignored."""
    undated = _Day(None, None)
    if not (moment := _parse_date(stem)):
        return undated
    day = _parse_day(stem, undated) if WEEKDAY_PATTERN.search(stem) else None
    return _Day(moment, day.in_id if day else moment)


def _could_be_a_day(figures: str) -> bool:
    """Return whether the figures are a date in either order, unlike 45-67-2025."""
    first, second, year = re.findall(r"\d+", figures)[:3]
    return any(_parse_date(f"{year}-{m}-{d}") for m, d in ((first, second), (second, first)))


def _day_under_headings(titles: Iterable[str], file_day: _Day) -> _Day:
    """Return the day of the nearest heading that has one, or else that of the file."""
    for title in titles:
        if found := _DAY_IN_FIGURES.search(title):
            weekday = WEEKDAY_PATTERN.fullmatch(title[: found.start()].strip("*_., "))
            return _Day(f"{weekday[0]} {found[0]}" if weekday else found[0], found[0])
        if day := _day_within(title):
            return day
        if moment := _parse_date(re.split(r" [-–—|] |: ", title)[0]):
            return _Day(moment, moment)
    return file_day


def _day_within(name: str) -> _Day | None:
    """Return the day that is written year first within a name, as in "run 20250103"."""
    found = _YEAR_FIRST_DAY.search(name)
    moment = _parse_date("-".join(found.group(1, 3, 4))) if found else None
    return _Day(moment, moment) if moment else None


def _parse_date(text: str, date_order: DateOrder | None = None) -> date | None:
    """Parse a date, or return None, since most titles are not dates."""
    try:
        return (
            None
            if text.isdigit() and len(text) != 8
            else timestamps.parse_timestamp(text, date_order)
        )
    except InputError:
        return None
