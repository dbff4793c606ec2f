"""Dates made of others: "late June", "two days before Easter", "Friday the 13th"."""

from datetime import date, timedelta
from functools import partial

from bethink.language.dates.grammar import Rules
from bethink.language.dates.readings import Cycle, Doubt, Reading, certain, mapped
from bethink.language.dates.relative import away
from bethink.language.dates.spans import (
    Days,
    Unit,
    day_of,
    nth_weekday,
    period,
    run,
    shifted,
    third,
    width,
)
from bethink.language.dates.vocabulary import DAY_PARTS, Amount

rules = Rules()


rules.constant("Part", 0, "the? early -|in?", "the? very? beginning|start of")
rules.constant("Part", 1, "the? mid -?", "the? middle of")
rules.constant("Part", 2, "the? late -|in?", "the? very? end of")
rules.constant("Place", -1, "last|final")
rules.same("Place", "Ordinal")
rules.same("Whole", "Simple", "ShortDecade")


@rules.add("Whole", "the? Calendar")
def _this_unit(today: date, calendar: Unit) -> Reading | None:
    return certain(period(today, calendar))


@rules.add("Anchor", "Part Whole")
def _part(today: date, part: int, whole: Reading) -> Reading | None:
    found = mapped(whole, partial(third, which=part), today)
    doubt = whole.doubt if whole.doubt in (Doubt.DECADE, Doubt.SERIES) else Doubt.NAME
    return found._replace(doubt=doubt) if found else None


@rules.add("Anchor", "the? Ordinal:day day? of Whole")
def _day_of_month(today: date, day: int, whole: Reading) -> Reading | None:
    if whole.past != period(whole.past.first, "month"):
        return None
    return mapped(whole, lambda days: day_of(days.first.year, days.first.month, day), today)


@rules.add("Anchor", "the last|final day of Whole")
def _last_day(today: date, whole: Reading) -> Reading | None:
    return mapped(whole, lambda days: run(days.last), today) if width(whole.past) >= 28 else None


# People count "the last week" of a month in several ways, so there the month itself is named.
@rules.add("Anchor", "the? Ordinal week of|in Whole")
def _week_of_month(today: date, ordinal: int, whole: Reading) -> Reading | None:
    if not 1 <= ordinal <= 4 or width(whole.past) < 28:
        return None
    return mapped(whole, lambda days: run(days.first + timedelta(7 * ordinal - 7), 7), today)


@rules.add("Anchor", "the? Place Weekly of|in Whole")
def _weekday_of_month(today: date, place: int, weekly: Cycle, whole: Reading) -> Reading | None:
    if (sample := weekly.turn(today)) is None or width(whole.past) < 28:
        return None

    def pick(days: Days) -> Days | None:
        day = nth_weekday(days, sample.first.weekday(), place)
        return run(day, width(sample)) if days.first <= day <= days.last else None

    return mapped(whole, pick, today)


@rules.add("Anchor", "Step? Weekday ,? Simple", "Step? Weekday ( Simple )", "Simple ( Weekday )")
def _with_weekday(today: date, weekday: int, simple: Reading, step: int = 0) -> Reading | None:
    """The weekday settles which turn is meant. Where it fits neither, the date is trusted."""
    if width(simple.past) > 1 or (
        simple.relative and (not simple.cycle or simple.cycle.unit == "week")
    ):
        return None
    fitting = [days for days in (simple.past, simple.future) if days.first.weekday() == weekday]
    past, future = (fitting[0], fitting[-1]) if fitting else (simple.past, simple.future)
    return Reading(past, future, simple.relative)


rules.same("Anchor", "Simple")
rules.same("Date", "Anchor")


@rules.add("Date", f"Anchor {DAY_PARTS}")
def _with_time_of_day(today: date, anchor: Reading) -> Reading | None:
    return anchor if width(anchor.past) == 1 else None


@rules.add("Date", "Amount Side Anchor", "the Unit:amount Side Anchor")
def _offset(today: date, amount: Amount, side: int, anchor: Reading) -> Reading | None:
    def moved(days: Days) -> Days:
        if amount.unit == "week" and amount.least == amount.most:
            return run(shifted(days.first, "week", side * amount.least))
        return away(days.first, amount, side)

    return mapped(anchor, moved, today) if _is_a_day(anchor) else None


@rules.add("Date", "in? Amount from Anchor")
def _from_day(today: date, amount: Amount, anchor: Reading) -> Reading | None:
    """After "a week from", a bare "Tuesday" is the coming one."""
    if not _is_a_day(anchor):
        return None
    first, last = (shifted(anchor.future.first, amount.unit, count) for count in amount[:2])
    return certain(Days(first, last), Doubt.LENGTH, relative=anchor.relative)


@rules.add("Phrase", "the week Side Anchor")
def _week_beside(today: date, side: int, anchor: Reading) -> Reading | None:
    start = timedelta(1 if side > 0 else -7)
    return (
        mapped(anchor, lambda days: run(days.first + start, 7), today)
        if _is_a_day(anchor)
        else None
    )


@rules.add("Date", "the Weekly Side Anchor")
def _weekday_beside(today: date, weekly: Cycle, side: int, anchor: Reading) -> Reading | None:
    beside = weekly.following if side > 0 else weekly.previous
    return mapped(anchor, lambda days: beside(days.first), today) if _is_a_day(anchor) else None


@rules.add("Date", "the week of|starting|beginning|commencing on? Anchor")
def _week_of(today: date, anchor: Reading) -> Reading | None:
    if not _is_a_day(anchor):
        return None

    def week(days: Days) -> Days:
        """A Sunday that names a week is its first day."""
        return run(days.first, 7) if days.first.weekday() == 6 else period(days.first, "week")

    return mapped(anchor, week, today)


def _is_a_day(reading: Reading) -> bool:
    return width(reading.past) == 1 and reading.doubt is not Doubt.FRACTION


rules.same("Phrase", "Date")
