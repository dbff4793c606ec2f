"""Spans of calendar days: build them, do arithmetic on them, and format them."""

from calendar import monthrange
from datetime import date, timedelta
from typing import Literal, NamedTuple

from bethink.nlp.dates.timestamps import MONTHS

Unit = Literal["day", "week", "month", "quarter", "year"]

MONTHS_PER_UNIT = {"month": 1, "quarter": 3, "year": 12}
DAYS_PER_UNIT = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}


class Days(NamedTuple):
    """A span of consecutive days that includes both its ends."""

    first: date
    last: date


def day_span(first: date, length: int = 1) -> Days:
    """Return the span of `length` days that begins on `first`."""
    return Days(first, first + timedelta(length - 1))


def count_days(days: Days) -> int:
    """Return the number of days in a span."""
    return (days.last - days.first).days + 1


def single_day(year: int, month: int, day: int) -> Days | None:
    """Return the span of this one day, or None if there is no such day."""
    exists = 1 <= month <= 12 and 1 <= day <= monthrange(year, month)[1]
    return day_span(date(year, month, day)) if exists else None


def month_span(year: int, month: int, length: int = 1) -> Days:
    """Return the span of `length` whole months that begins with this month.

    A month outside 1 to 12 counts on into earlier or later years.
    """
    first_year, first = divmod(12 * year + month - 1, 12)
    last_year, last = divmod(12 * year + month + length - 2, 12)
    end = date(last_year, last + 1, monthrange(last_year, last + 1)[1])
    return Days(date(first_year, first + 1, 1), end)


def calendar_period(day: date, unit: Unit, steps: int = 0) -> Days:
    """Return the calendar unit that contains the day, or the one `steps` units away from it."""
    if unit == "day":
        return day_span(day + timedelta(steps))
    if unit == "week":
        return day_span(day + timedelta(7 * steps - day.weekday()), 7)
    length = MONTHS_PER_UNIT[unit]
    return month_span(day.year, day.month - (day.month - 1) % length + steps * length, length)


def shift_day(day: date, unit: Unit, steps: int) -> date:
    """Move a day by `steps` units. A month after 31 January is the last day of February."""
    if unit not in MONTHS_PER_UNIT:
        return day + timedelta(steps * DAYS_PER_UNIT[unit])
    end = month_span(day.year, day.month + steps * MONTHS_PER_UNIT[unit]).last
    return end.replace(day=min(day.day, end.day))


def approximate_span(day: date, unit: Unit, steps: int) -> Days:
    """Return the span `steps` units from a day, one unit wide, as in "two weeks ago".

    For weeks it is the seven days around the exact day. For other units it is the calendar unit.
    """
    if unit == "week":
        return day_span(day + timedelta(7 * steps - 3), 7)
    return calendar_period(day, unit, steps)


def nth_weekday(days: Days, weekday: int, nth: int) -> date:
    """Return the nth such weekday from the start of a span, or the last in it if `nth` is -1."""
    if nth < 0:
        return days.last - timedelta((days.last.weekday() - weekday) % 7)
    return days.first + timedelta((weekday - days.first.weekday()) % 7 + 7 * (nth - 1))


def third_of_span(days: Days, which: int) -> Days | None:
    """Return the early (0), middle (1) or late (2) part of a span, or None if under a week long."""
    first, last = days
    if count_days(days) < 7:
        return None
    if count_days(days) == 7:
        return day_span(first + timedelta((0, 1, 4)[which]), 3)
    count = 12 * (last.year - first.year) + last.month - first.month + 1
    if count >= 3 and days == month_span(first.year, first.month, count):
        length = 12 * (count // 36) if count >= 36 else count // 3
        starts = (0, length, count - length)
        return month_span(
            first.year, first.month + starts[which], count - 2 * length if which == 1 else length
        )
    length = 10 if count == 1 and count_days(days) >= 28 else count_days(days) // 3
    part = day_span(first + timedelta(which * length), length)
    return Days(part.first, last) if which == 2 else part


def format_days(days: Days, today: date | None = None) -> str:
    """Format a span of days briefly, such as "21-27 Jul 2025" or "Jun-Aug 2023".

    If the whole span is in the year of `today`, the year is left out after a month.
    """
    first, last = days
    is_whole_months = first.day == 1 and last == month_span(last.year, last.month).last
    if is_whole_months and (first.month, last.month) == (1, 12):
        return str(first.year) if first.year == last.year else f"{first.year}-{last.year}"
    opening, closing = ([str(d.day), MONTHS[d.month - 1][:3].title(), str(d.year)] for d in days)
    if is_whole_months:
        del opening[0], closing[0]
    for part in reversed(closing):  # A year or month that both ends share is written once.
        if opening[-1] != part:
            break
        opening.pop()
    if today is not None and first.year == last.year == today.year:
        closing.pop()
    return "-".join(" ".join(parts) for parts in (opening, closing) if parts)
