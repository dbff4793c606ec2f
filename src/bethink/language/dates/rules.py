"""The days that a piece of English names, such as "in May 2023" or "last Friday"."""

import re
from calendar import monthrange
from collections.abc import Callable
from datetime import date, timedelta
from typing import NamedTuple

from bethink.language.dates.spans import Days
from bethink.language.lexicon import rows
from bethink.language.times import MONTHS, WEEKDAYS, month_number


class Mention(NamedTuple):
    start: int
    end: int
    past: Days
    future: Days
    relative: bool
    bound: str | None


_NUMBERS = {word: int(row[0]) for row in rows("numbers") for word in row[1:]}
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}  # northern
_NEAR_DAYS = {"yesterday": -1, "last night": -1, "today": 0, "tonight": 0, "tomorrow": 1}
_STEPS = {"last": -1, "previous": -1, "this": 0, "next": 1}
_LENGTHS = {"day": 1, "week": 7, "month": 30, "year": 365}

_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|sept|{'|'.join(name[:3] for name in MONTHS)})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_COUNT = rf"(?P<count>\d{{1,3}}|{'|'.join(_NUMBERS)})(?: of)?"
_STEP = rf"(?P<step>{'|'.join(_STEPS)})"
_UNIT = rf"(?P<unit>{'|'.join(_LENGTHS)})"
_SEASON = rf"(?P<season>{'|'.join(_SEASONS)})"
_WEEKDAY = rf"(?P<weekday>{'|'.join(WEEKDAYS)})"
# A preposition tells the month from the verb "may", and the year from any other number.
_WITHIN = r"(?:in|during|of|throughout|early|late|mid)[ -](?:the )?"

Parts = dict[str, str]


def named_days(text: str, today: date) -> list[Days]:
    """Each span that the text names. One without a year is the latest that has begun."""
    return [mention.past for mention in mentions(text, today)]


def mentions(text: str, today: date) -> list[Mention]:
    rest = re.sub("[A-Z]+", lambda match: match[0].lower(), text)
    found = []
    for pattern, resolve in _FORMS:
        for match in pattern.finditer(rest):
            parts = {name: part for name, part in match.groupdict().items() if part}
            try:
                days = resolve(parts, today)
            except (ValueError, OverflowError):
                continue  # "31 June" names no day
            start = match.start() + len(re.findall("^(?:(?:in|on|during|of) )?", match[0])[0])
            found.append(Mention(start, match.end(), days, days, "year" not in parts, None))
        rest = pattern.sub(lambda match: "|" * len(match[0]), rest)
    return sorted(found)


def _day(parts: Parts, today: date) -> Days:
    month, day = month_number(parts["month"]) or int(parts["month"]), int(parts["day"])
    year = int(parts.get("year", today.year - ((month, day) > (today.month, today.day))))
    return Days(date(year, month, day), date(year, month, day))


def _month_or_season(parts: Parts, today: date) -> Days:
    month = month_number(parts.get("month", "")) or _SEASONS[parts["season"]]
    length = 3 if "season" in parts else 1
    if "year" in parts:
        return _months(int(parts["year"]), month, length)
    latest = _months(today.year - (month > today.month), month, length)
    step = _STEPS.get(parts.get("step", ""))
    running = latest.last >= today
    if step == 0 and not running:
        return _months(today.year, month, length)
    shift = 1 if step == 1 else -1 if step == -1 and running else 0
    return _months(latest.first.year + shift, month, length)


def _year(parts: Parts, today: date) -> Days:
    return _months(int(parts["year"]), 1, 12)


def _near_day(parts: Parts, today: date) -> Days:
    return _days(today + timedelta(_NEAR_DAYS[parts["word"]]), 1)


def _weekday(parts: Parts, today: date) -> Days:
    weekend = "weekday" not in parts
    ahead = WEEKDAYS.index(parts.get("weekday", "saturday")) - today.weekday()
    if parts.get("step") == "next":
        ahead = ahead % 7 or 7
    elif parts.get("step") != "this":
        ahead = ahead - 7 if weekend else ahead % 7 - 7
    return _days(today + timedelta(ahead), 2 if weekend else 1)


def _calendar_unit(parts: Parts, today: date) -> Days:
    step = _STEPS[parts["step"]]
    if parts["unit"] == "year":
        return _months(today.year + step, 1, 12)
    if parts["unit"] == "month":
        return _months(today.year, today.month + step, 1)
    return _days(today + timedelta(7 * step - today.weekday()), 7)


def _ago(parts: Parts, today: date) -> Days:
    """As vague as its unit: "two weeks ago" is a week wide."""
    length = _LENGTHS[parts["unit"]]
    return _days(today - timedelta(_count(parts) * length + length // 2), length)


def _until_today(parts: Parts, today: date) -> Days:
    return Days(today - timedelta(_count(parts) * _LENGTHS[parts["unit"]]), today)


def _count(parts: Parts) -> int:
    count = parts.get("count", "1")
    return _NUMBERS.get(count) or int(count)


def _days(first: date, length: int) -> Days:
    return Days(first, first + timedelta(length - 1))


def _months(year: int, month: int, length: int) -> Days:
    first_year, first = divmod(12 * year + month - 1, 12)
    last_year, last = divmod(12 * year + month + length - 2, 12)
    end = date(last_year, last + 1, monthrange(last_year, last + 1)[1])
    return Days(date(first_year, first + 1, 1), end)


# Longer forms come first, and take their words with them.
_RULES: list[tuple[str, Callable[[Parts, date], Days]]] = [
    (rf"{_YEAR}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)", _day),
    (rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?", _day),
    (rf"{_MONTH} (?:the )?{_DAY}(?:,? ?{_YEAR})?", _day),
    (rf"(?:{_MONTH}|{_SEASON})(?:,| of)? {_YEAR}", _month_or_season),
    (rf"(?:{_WITHIN}|{_STEP} )(?:{_MONTH}|{_SEASON})", _month_or_season),
    (rf"{_WITHIN}{_YEAR}", _year),
    (rf"{_COUNT} {_UNIT}s? ago", _ago),
    (rf"(?:past|last) {_COUNT} {_UNIT}s?(?! of\b)", _until_today),
    (rf"(?:past|the last) {_UNIT}s?(?! of\b)", _until_today),
    (rf"(?P<word>{'|'.join(_NEAR_DAYS)})", _near_day),
    (rf"(?:on|past|{_STEP}) (?:{_WEEKDAY}|weekend)(?! of\b)", _weekday),
    (rf"{_STEP} (?P<unit>week|month|year)(?! of\b)", _calendar_unit),
]
_FORMS = [(re.compile(rf"\b{pattern}(?!\w)"), resolve) for pattern, resolve in _RULES]
