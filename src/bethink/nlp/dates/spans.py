"""Runs of days, and arithmetic on them."""

from calendar import monthrange
from datetime import date, timedelta
from typing import Literal, NamedTuple

from bethink.nlp.dates.timestamps import MONTHS

# MERGED language/dates/spans: Runs of days, and arithmetic on them.

Unit = Literal["day", "week", "month", "quarter", "year"]

MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
DAYS_IN = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}


class Days(NamedTuple):
    """Both ends are included."""

    first: date
    last: date


def run(first: date, length: int = 1) -> Days:
    return Days(first, first + timedelta(length - 1))


def width(days: Days) -> int:
    return (days.last - days.first).days + 1


def day_of(year: int, month: int, day: int) -> Days | None:
    exists = 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]
    return run(date(year, month, day)) if exists else None


def months(year: int, month: int, length: int = 1) -> Days:
    """The month may lie outside 1 to 12, and then counts on into other years."""
    first_year, first = divmod(12 * year + month - 1, 12)
    last_year, last = divmod(12 * year + month + length - 2, 12)
    end = date(last_year, last + 1, monthrange(last_year, last + 1)[1])
    return Days(date(first_year, first + 1, 1), end)


def period(day: date, unit: Unit, steps: int = 0) -> Days:
    """The calendar unit that holds the day, or one that is some steps from it."""
    if unit == "day":
        return run(day + timedelta(steps))
    if unit == "week":
        return run(day + timedelta(7 * steps - day.weekday()), 7)
    length = MONTHS_IN[unit]
    return months(day.year, day.month - (day.month - 1) % length + steps * length, length)


def shifted(day: date, unit: Unit, steps: int) -> date:
    """A month after 31 January is the last day of February."""
    if unit not in MONTHS_IN:
        return day + timedelta(steps * DAYS_IN[unit])
    end = months(day.year, day.month + steps * MONTHS_IN[unit]).last
    return end.replace(day=min(day.day, end.day))


def roughly(day: date, unit: Unit, steps: int) -> Days:
    """As vague as its unit: "two weeks ago" is a week wide."""
    if unit == "week":
        return run(day + timedelta(7 * steps - 3), 7)
    return period(day, unit, steps)


def nth_weekday(days: Days, weekday: int, nth: int) -> date:
    """The last one for -1."""
    if nth < 0:
        return days.last - timedelta((days.last.weekday() - weekday) % 7)
    return days.first + timedelta((weekday - days.first.weekday()) % 7 + 7 * (nth - 1))


def third(days: Days, which: int) -> Days | None:
    """The early (0), middle (1) or late (2) part of a week or of anything longer."""
    first, last = days
    if width(days) < 7:
        return None
    if width(days) == 7:
        return run(first + timedelta((0, 1, 4)[which]), 3)
    count = 12 * (last.year - first.year) + last.month - first.month + 1
    if count >= 3 and days == months(first.year, first.month, count):
        length = 12 * (count // 36) if count >= 36 else count // 3
        starts = (0, length, count - length)
        return months(
            first.year, first.month + starts[which], count - 2 * length if which == 1 else length
        )
    length = 10 if count == 1 and width(days) >= 28 else width(days) // 3
    part = run(first + timedelta(which * length), length)
    return Days(part.first, last) if which == 2 else part


# MERGED language/dates/spelling: Days written out as briefly as a reader can take them in.


def spell(days: Days, today: date | None = None) -> str:
    """Such as "21-27 Jul 2025" or "Jun-Aug 2023". Today's year is left out after a month."""
    first, last = days
    whole_months = first.day == 1 and last == months(last.year, last.month).last
    if whole_months and (first.month, last.month) == (1, 12):
        return str(first.year) if first.year == last.year else f"{first.year}-{last.year}"
    opening, closing = (
        [
            *([] if whole_months else [str(day.day)]),
            MONTHS[day.month - 1][:3].title(),
            str(day.year),
        ]
        for day in days
    )
    for part in reversed(closing):
        if opening[-1] != part:
            break
        opening.pop()
    if today is not None and first.year == last.year == today.year:
        closing.pop()
    return "-".join(" ".join(parts) for parts in (opening, closing) if parts)
