"""Notes in Markdown or plain text: a message for each paragraph, and for each item of a list."""

import re
from collections.abc import Iterable, Iterator
from datetime import date
from typing import NamedTuple

from bethink.errors import InputError
from bethink.importers import blocks
from bethink.importers.files import File
from bethink.importers.labels import Cast, Label
from bethink.importers.turns import Found, Turn, fingerprint
from bethink.language import times
from bethink.language.date_order import WEEKDAY, Figures, Order, order_of
from bethink.language.redaction import without_private_lines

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
    for block in blocks.split(without_private_lines(file.lines()), cast.label):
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
        return None if text.isdigit() and len(text) != 8 else times.parse(text, usual)
    except InputError:  # most titles are no date
        return None
