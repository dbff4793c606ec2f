"""The date, clock and name that begin a message. The phone and its locale decide their shape."""

import re
from contextlib import suppress
from typing import NamedTuple

from bethink.errors import InputError
from bethink.importers.formats.whatsapp import clocks, wording
from bethink.language import times

_LONGEST = 100  # characters of a date and its clock, so no pattern sees more of a line
_LONGEST_NAME, _MOST_NAME_WORDS = 100, 10
_BUDDHIST_ERA = 543

# One character for one, so that a match ends at the same place in the line itself.
_EVENED = str.maketrans(
    dict.fromkeys(wording.DIRECTION_MARKS + "\t\xa0\u2009\u202f\u3000", " ")
    | dict.fromkeys("年月년월", "/")
    | dict.fromkeys("日일", ".")
    | dict.fromkeys("–—\u2011", "-")
)
_DATE = r"(?P<a>\d{1,4}) ?(?P<stop>[/.-]) {0,2}(?P<b>\d\d?) ?(?P=stop) {0,2}(?P<c>\d{1,4})(?!\d)"
_WORDS = r"[^\d\[\]:;|-]"
_CLOCK = (
    rf"(?P<before>{_WORDS}{{0,24}}+)(?P<hour>\d\d?)(?:[:.]| h )(?P<minute>\d\d)"
    r"(?:(?:[:.]| min )(?P<second>\d\d)(?: s\b)?)?"
)
_AFTER = rf"(?P<after>{_WORDS}{{0,24}}+)"
_FORMS = {
    form: re.compile(f" *+{pattern}")
    for form, pattern in {
        "Android": rf"{_DATE}{_CLOCK}{_AFTER}(?<= )-(?: |$)",
        "iOS": rf"\[ *+{_DATE}{_CLOCK}{_AFTER}\](?: -(?= ))?",
        "Web": rf"\[{_CLOCK}{_AFTER}{_DATE}[. ]*\]",
        "clock first": rf"{_CLOCK}{_AFTER}{_DATE}\.? - ",
        "early iOS": rf"{_DATE}{_CLOCK}(?P<after>(?i: ?[ap]\.? ?m\b\.?)?)(?(second):? |: )",
    }.items()
}
_MONTH = r"[^\W\d]{3,10}\.?"
_DAY_AND_MONTH = rf"\d\d?\.?[ /-](?:de )?{_MONTH}|{_MONTH} \d\d?"
_SPELLED = re.compile(rf"( *+\[?)((?:{_DAY_AND_MONTH}),?[ /-](?:de )?\d\d(?:\d\d)?)(?=[, ])")
_WEEKDAY = re.compile(r"( *+\[?[\d/.-]{6,11}) ?\([^\d()]{1,4}\)")
_NAME = re.compile(rf"(.{{1,{_LONGEST_NAME}}}?)(?::(?:\s|\.?\s*+$|(?=\u200e))|：)")
_OPEN_QUOTATION = re.compile(r'(?:\s["“”„]|[«「])[^"“”»」]*$')


class Shape(NamedTuple):
    """What all the headers of one export have in common."""

    form: str
    stop: str
    has_seconds: bool


class Header(NamedTuple):
    shape: Shape
    date: tuple[str, str, str]
    hour: int | None
    """None if `part_of_day` is not a word that we know."""
    part_of_day: str
    minutes: str
    speaker: str | None
    """None for a notice, as Android writes them."""
    text: str

    @property
    def at(self) -> str:
        """A day and month keep their order, for the whole file to settle."""
        first, middle, last = self.date
        if len(first) == 4:
            day = f"{_year(first)}-{middle:0>2}-{last:0>2}"
        else:
            day = self.shape.stop.join((first, middle, _year(last)))
        return f"{day} {self.hour:02}:{self.minutes}"


def parse(line: str) -> Header | None:
    line = _in_figures(line)
    start = line[:_LONGEST].rstrip("\n").translate(_EVENED)
    for form, pattern in _FORMS.items():
        if found := pattern.match(start):
            return _header(form, found, line[found.end() :])
    return None


def _in_figures(line: str) -> str:
    """Some phones write the month's name, and some the day of the week."""
    start = line[:_LONGEST].translate(_EVENED)
    if found := _SPELLED.match(start):
        with suppress(InputError):  # then the word is no month
            return f"{found[1]}{times.parse(found[2])}{line[found.end() :]}"
    if found := _WEEKDAY.match(start):
        return f"{found[1]}{line[found.end() :]}"
    return line


def _header(form: str, found: re.Match[str], rest: str) -> Header | None:
    figure, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if figure > 24 or minute > 59 or second > 59:
        return None
    a, b, c = (str(int(each)).zfill(len(each)) for each in found.group("a", "b", "c"))
    part = clocks.key(f"{found['before']} {found['after']}")
    shape = Shape(form, found["stop"], bool(found["second"]))
    hour = clocks.hour(figure % 24, part)  # some clocks begin the day with 24:01
    return Header(shape, (a, b, c), hour, part, f"{minute:02}:{second:02}", *_named(rest))


def _named(rest: str) -> tuple[str | None, str]:
    found = _NAME.match(rest)
    name = wording.plain(found[1]).replace("\u2011", "-") if found else ""
    words = name.removeprefix("~").split() or name.split()
    is_sentence = len(words) > _MOST_NAME_WORDS or wording.GROUP_CHANGE.search(name)
    # In 'Ana created group "Rome: day 1"' the colon is within a quotation.
    if not found or not words or is_sentence or _OPEN_QUOTATION.search(name):
        return None, rest
    return " ".join(words), rest[found.end() :]


def _year(figures: str) -> str:
    """WhatsApp dates from 2009, which Thai phones call 2552 or 52."""
    year = int(figures)
    if 52 <= year < 100 or year >= 2552:
        return str(year + 2500 * (year < 100) - _BUDDHIST_ERA)
    if 100 <= year < 1900:
        raise InputError(
            f"the year {year} is not of the Gregorian calendar. Set the phone to that calendar, "
            "and export the chat again."
        )
    return figures
