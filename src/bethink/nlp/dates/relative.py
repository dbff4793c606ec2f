"""Dates counted from today: "yesterday", "last Friday", "two summers ago", "in 3 days"."""

from datetime import date, timedelta
from functools import partial

from bethink.nlp.dates.grammar import (
    Cycle,
    Doubt,
    Reading,
    Rules,
    certain,
    current,
    either,
    mapped,
    nearest,
)
from bethink.nlp.dates.named import DAY_PARTS, Amount
from bethink.nlp.dates.spans import (
    DAYS_IN,
    Days,
    Unit,
    day_of,
    nth_weekday,
    period,
    roughly,
    run,
    shifted,
    third,
    width,
)

# MERGED language/dates/relative: Dates counted from today: "yesterday", "last Friday", "two summers ago", "in 3 days".

relative_rules = Rules()

NEAR_DAYS = {"yesterday": -1, "yday": -1, "today": 0, "tonight": 0, "tonite": 0}
NEAR_DAYS |= dict.fromkeys(("tomorrow", "tomorow", "tommorow", "tommorrow", "tmrw", "tmr"), 1)

relative_rules.words("Near", NEAR_DAYS)
relative_rules.constant("Near", 0, "this morning|afternoon|evening")
relative_rules.constant("Near", -2, "the? night before last")
relative_rules.constant("Near", -2, "day before yesterday")
relative_rules.constant("Near", 2, "day after tomorrow")
relative_rules.same("Recurring", "Weekly:cycle", "Yearly:cycle")
relative_rules.constant("Toward", -1, "past")
relative_rules.constant("Toward", 1, "coming|upcoming")
relative_rules.constant("Outward", -2, "before last")
relative_rules.constant("Outward", 2, "after next")


def away(day: date, amount: Amount, direction: int) -> Days:
    ends = [roughly(day, amount.unit, direction * count) for count in (amount.least, amount.most)]
    return Days(min(ends).first, max(ends).last)


@relative_rules.add("Simple", "Near", "earlier|later Near")
def _near(today: date, near: int) -> Reading | None:
    return certain(period(today, "day", near))


@relative_rules.add("Simple", "last night|nite|evening")
def _last_night(today: date) -> Reading | None:
    return certain(period(today, "day", -1), Doubt.SERIES)


@relative_rules.add("Simple", f"the other day|{DAY_PARTS}")
def _the_other_day(today: date) -> Reading | None:
    return certain(away(today, Amount(2, 7, "day"), -1), Doubt.SERIES)


@relative_rules.add("Simple", "Step Calendar")
def _stepped_unit(today: date, step: int, calendar: Unit) -> Reading | None:
    return certain(period(today, calendar, step), Doubt.SERIES if step else Doubt.NONE)


@relative_rules.add("Simple", "the? Calendar Outward")
def _unit_but_one(today: date, calendar: Unit, outward: int) -> Reading | None:
    return certain(period(today, calendar, outward), Doubt.SERIES)


@relative_rules.add("Simple", "Step Recurring:cycle")
def _stepped(today: date, step: int, cycle: Cycle) -> Reading | None:
    if step == 0:
        return current(cycle, today)
    if step == 1 and cycle.unit == "week":  # that of this week would be "this Friday"
        return certain(cycle.turn(today, 1), Doubt.SERIES)
    return _adjacent(today, step, cycle)


@relative_rules.add("Simple", "this|the? Toward Recurring:cycle")
def _adjacent(today: date, toward: int, cycle: Cycle) -> Reading | None:
    return certain(cycle.previous(today) if toward < 0 else cycle.following(today), Doubt.SERIES)


@relative_rules.add("Simple", "the? Recurring:cycle Outward")
def _turn_but_one(today: date, cycle: Cycle, outward: int) -> Reading | None:
    step = outward // 2
    nearer = _stepped(today, step, cycle)
    return _adjacent(nearer.past.first, step, cycle) if nearer else None


@relative_rules.add("Simple", "Count Plural ago|back")
def _turns_ago(today: date, count: tuple[int, int], plural: Cycle) -> Reading | None:
    if (latest := plural.previous(today)) is None:
        return None
    nearer, further = (plural.turn(latest.first, 1 - each) for each in count)
    return certain(Days(further.first, nearer.last)) if nearer and further else None


@relative_rules.add("Simple", "Amount ago")
def _ago(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, -1))


@relative_rules.add("Simple", "Amount back")
def _back(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, -1), Doubt.CHANGE)


@relative_rules.add("Simple", "in about|around|roughly|like|just|another? Amount")
def _in(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, 1), Doubt.ELAPSED)


@relative_rules.add("Simple", "in? Amount from now", "in Amount '|'s? time")
def _from_now(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, 1))


@relative_rules.add("Simple", "Amount ago Near", "Near Amount ago", "exactly Amount ago")
def _ago_to_the_day(today: date, amount: Amount, near: int = 0) -> Reading | None:
    day = shifted(today + timedelta(near), amount.unit, -amount.least)
    return certain(run(day)) if amount.least == amount.most else None


@relative_rules.add("Simple", "Amount ago ,? on|last? Weekday", "Weekday ,? Amount ago")
def _ago_on_weekday(today: date, amount: Amount, weekday: int) -> Reading | None:
    return _weekday_in(away(today, amount, -1), weekday)


@relative_rules.add("Simple", "in Amount ,? on Weekday", "Amount from now ,? on Weekday")
def _ahead_on_weekday(today: date, amount: Amount, weekday: int) -> Reading | None:
    return _weekday_in(away(today, amount, 1), weekday)


def _weekday_in(days: Days, weekday: int) -> Reading | None:
    day = nth_weekday(days, weekday, 1)
    return certain(run(day)) if day == nth_weekday(days, weekday, -1) else None


@relative_rules.add("Simple", "Weekly ,|of? Step week", "Step week ,? on? Weekly")
def _day_of_week(today: date, weekly: Cycle, step: int) -> Reading | None:
    return certain(weekly.turn(today, step), Doubt.SERIES)


@relative_rules.add("Simple", "earlier this Calendar", "earlier in the Calendar")
def _earlier(today: date, calendar: Unit) -> Reading | None:
    first = period(today, calendar).first
    return certain(Days(first, max(first, today - timedelta(1))))


@relative_rules.add("Simple", "later this Calendar", "later in the Calendar")
def _later(today: date, calendar: Unit) -> Reading | None:
    last = period(today, calendar).last
    return certain(Days(min(last, today + timedelta(1)), last))


@relative_rules.add("Simple", "the? rest|remainder of the|this Calendar")
def _rest(today: date, calendar: Unit) -> Reading | None:
    return certain(Days(today, period(today, calendar).last))


@relative_rules.add("Simple", "Calendar -? to -? date")
def _so_far(today: date, calendar: Unit) -> Reading | None:
    return certain(Days(period(today, calendar).first, today))


relative_rules.same("Direction", "Toward")
relative_rules.constant("Direction", -1, "last|previous")
relative_rules.constant("Direction", 1, "next")


@relative_rules.add("Simple", "the|these? Toward Units")
def _vague_window(today: date, toward: int, units: Amount) -> Reading | None:
    """In "the coming weeks", they are a few."""
    return _window(today, toward, units._replace(most=4 * units.most))


@relative_rules.add(
    "Simple", "the|these|this? Direction Amount", "the|this? Toward:direction Unit:amount"
)
def _window(today: date, direction: int, amount: Amount) -> Reading | None:
    far = shifted(today, amount.unit, direction * amount.most)
    days = Days(far, today) if direction < 0 else Days(today + timedelta(1), far)
    return certain(days, Doubt.SERIES)


@relative_rules.add("Simple", "the Direction Unit:amount")
def _one_unit_window(today: date, direction: int, amount: Amount) -> Reading | None:
    reading = _window(today, direction, amount) if amount.unit != "day" else None
    return reading._replace(doubt=Doubt.WINDOW) if reading else None


# MERGED language/dates/compounds: Dates made of others: "late June", "two days before Easter", "Friday the 13th".

compound_rules = Rules()


compound_rules.constant("Part", 0, "the? early -|in?", "the? very? beginning|start of")
compound_rules.constant("Part", 1, "the? mid -?", "the? middle of")
compound_rules.constant("Part", 2, "the? late -|in?", "the? very? end of")
compound_rules.constant("Place", -1, "last|final")
compound_rules.same("Place", "Ordinal")
compound_rules.same("Whole", "Simple", "ShortDecade")


@compound_rules.add("Whole", "the? Calendar")
def _this_unit(today: date, calendar: Unit) -> Reading | None:
    return certain(period(today, calendar))


@compound_rules.add("Anchor", "Part Whole")
def _part(today: date, part: int, whole: Reading) -> Reading | None:
    found = mapped(whole, partial(third, which=part), today)
    doubt = whole.doubt if whole.doubt in (Doubt.DECADE, Doubt.SERIES) else Doubt.NAME
    return found._replace(doubt=doubt) if found else None


@compound_rules.add("Anchor", "the? Ordinal:day day? of Whole")
def _day_of_month(today: date, day: int, whole: Reading) -> Reading | None:
    if whole.past != period(whole.past.first, "month"):
        return None
    return mapped(whole, lambda days: day_of(days.first.year, days.first.month, day), today)


@compound_rules.add("Anchor", "the last|final day of Whole")
def _last_day(today: date, whole: Reading) -> Reading | None:
    return mapped(whole, lambda days: run(days.last), today) if width(whole.past) >= 28 else None


# People count "the last week" of a month in several ways, so there the month itself is named.
@compound_rules.add("Anchor", "the? Ordinal week of|in Whole")
def _week_of_month(today: date, ordinal: int, whole: Reading) -> Reading | None:
    if not 1 <= ordinal <= 4 or width(whole.past) < 28:
        return None
    return mapped(whole, lambda days: run(days.first + timedelta(7 * ordinal - 7), 7), today)


@compound_rules.add("Anchor", "the? Place Weekly of|in Whole")
def _weekday_of_month(today: date, place: int, weekly: Cycle, whole: Reading) -> Reading | None:
    if (sample := weekly.turn(today)) is None or width(whole.past) < 28:
        return None

    def pick(days: Days) -> Days | None:
        day = nth_weekday(days, sample.first.weekday(), place)
        return run(day, width(sample)) if days.first <= day <= days.last else None

    return mapped(whole, pick, today)


@compound_rules.add(
    "Anchor", "Step? Weekday ,? Simple", "Step? Weekday ( Simple )", "Simple ( Weekday )"
)
def _with_weekday(today: date, weekday: int, simple: Reading, step: int = 0) -> Reading | None:
    """The weekday settles which turn is meant. Where it fits neither, the date is trusted."""
    if width(simple.past) > 1 or (
        simple.relative and (not simple.cycle or simple.cycle.unit == "week")
    ):
        return None
    fitting = [days for days in (simple.past, simple.future) if days.first.weekday() == weekday]
    past, future = (fitting[0], fitting[-1]) if fitting else (simple.past, simple.future)
    return Reading(past, future, simple.relative)


compound_rules.same("Anchor", "Simple")
compound_rules.same("Date", "Anchor")


@compound_rules.add("Date", f"Anchor {DAY_PARTS}")
def _with_time_of_day(today: date, anchor: Reading) -> Reading | None:
    return anchor if width(anchor.past) == 1 else None


@compound_rules.add("Date", "Amount Side Anchor", "the Unit:amount Side Anchor")
def _offset(today: date, amount: Amount, side: int, anchor: Reading) -> Reading | None:
    def moved(days: Days) -> Days:
        if amount.unit == "week" and amount.least == amount.most:
            return run(shifted(days.first, "week", side * amount.least))
        return away(days.first, amount, side)

    return mapped(anchor, moved, today) if _is_a_day(anchor) else None


@compound_rules.add("Date", "in? Amount from Anchor")
def _from_day(today: date, amount: Amount, anchor: Reading) -> Reading | None:
    """After "a week from", a bare "Tuesday" is the coming one."""
    if not _is_a_day(anchor):
        return None
    first, last = (shifted(anchor.future.first, amount.unit, count) for count in amount[:2])
    return certain(Days(first, last), Doubt.LENGTH, relative=anchor.relative)


@compound_rules.add("Phrase", "the week Side Anchor")
def _week_beside(today: date, side: int, anchor: Reading) -> Reading | None:
    start = timedelta(1 if side > 0 else -7)
    return (
        mapped(anchor, lambda days: run(days.first + start, 7), today)
        if _is_a_day(anchor)
        else None
    )


@compound_rules.add("Date", "the Weekly Side Anchor")
def _weekday_beside(today: date, weekly: Cycle, side: int, anchor: Reading) -> Reading | None:
    beside = weekly.following if side > 0 else weekly.previous
    return mapped(anchor, lambda days: beside(days.first), today) if _is_a_day(anchor) else None


@compound_rules.add("Date", "the week of|starting|beginning|commencing on? Anchor")
def _week_of(today: date, anchor: Reading) -> Reading | None:
    if not _is_a_day(anchor):
        return None

    def week(days: Days) -> Days:
        """A Sunday that names a week is its first day."""
        return run(days.first, 7) if days.first.weekday() == 6 else period(days.first, "week")

    return mapped(anchor, week, today)


def _is_a_day(reading: Reading) -> bool:
    return width(reading.past) == 1 and reading.doubt is not Doubt.FRACTION


compound_rules.same("Phrase", "Date")


# MERGED language/dates/ranges: Two dates and the days between: "from Monday to 3 May", "2014-2018".

range_rules = Rules()

_TO = "to|-|through|thru|until|till|til"
_SHARED = {Doubt.YEAR: Doubt.YEARS, Doubt.DECADE: Doubt.DECADE}

range_rules.same("End", "Date")
range_rules.same("Yearly", "DayRange")


@range_rules.add("DayRange", f"the? Day {_TO} the? Day:last of? Month")
@range_rules.add("DayRange", f"Month the? Day {_TO} the? Day:last")
@range_rules.add("DayRange", "between the? Day and the? Day:last of? Month")
@range_rules.add("DayRange", "between Month the? Day and the? Day:last")
def _days_of_month(today: date, day: int, last: int, month: int) -> Cycle | None:
    def within(first: date) -> Days | None:
        opening, closing = day_of(first.year, month, day), day_of(first.year, month, last)
        return Days(opening.first, closing.last) if opening and closing else None

    return Cycle("year", within, relative=False) if day < last else None


@range_rules.add("End", "now")
def _now(today: date) -> Reading | None:
    return certain(run(today))


@range_rules.add("Phrase", f"from End:start {_TO} End", "between End:start and|- End")
def _range(today: date, start: Reading, end: Reading) -> Reading | None:
    """The end that says more settles the turn of the other."""
    opening, closing = (DAYS_IN[each.cycle.unit] if each.cycle else 999 for each in (start, end))
    forward = [_onward(days, end) for days in (start.past, start.future)]
    backward = [_leading_to(days, start) for days in (end.past, end.future)]
    past = (forward if opening >= closing else backward)[0]
    future = (forward if opening > closing else backward)[1]
    found = either(past or future, future or past, relative=start.relative or end.relative)
    if found is None or start.doubt is end.doubt is Doubt.FRACTION:
        return None
    shared = _SHARED.get(start.doubt) if start.doubt is end.doubt else None
    return found._replace(doubt=shared or Doubt.CHANGE)


@range_rules.add("Phrase", f"Date:start {_TO} Date:end")
def _bare_range(today: date, start: Reading, end: Reading) -> Reading | None:
    found = _range(today, start, end) if start.doubt is not Doubt.LENGTH else None
    if found is None or found.doubt is not Doubt.CHANGE:
        return found
    if all(each.cycle and each.cycle.unit == "week" for each in (start, end)):
        return found._replace(doubt=Doubt.HABIT)
    if start.doubt is end.doubt is Doubt.DAY:
        return found._replace(doubt=Doubt.DAY)
    # Two dates that only meet: "I moved it yesterday to Friday", "see you Friday - today is bad".
    if (start.relative and not start.cycle) or (start.cycle and end.relative and not end.cycle):
        return None
    return found


@range_rules.add("Phrase", "from DayRange:cycle")
def _from_days(today: date, cycle: Cycle) -> Reading | None:
    return nearest(cycle, today)


@range_rules.add("Phrase", "from DayRange:cycle ,? WhichYear:year")
def _from_days_in_year(today: date, cycle: Cycle, year: Reading) -> Reading | None:
    return certain(cycle.within(year.past.first), relative=year.relative)


@range_rules.add("Phrase", "Amount ,? starting|beginning on|from? Date:start")
def _lasting(today: date, amount: Amount, start: Reading) -> Reading | None:
    def stretch(days: Days) -> Days:
        return Days(days.first, shifted(days.first, amount.unit, amount.most) - timedelta(1))

    return mapped(start, stretch, today) if width(start.past) == 1 else None


def _onward(start: Days, end: Reading) -> Days | None:
    ends = end.cycle.unfinished(start.last) if end.cycle else iter((end.past, end.future))
    return next((Days(start.first, days.last) for days in ends if days.first > start.first), None)


def _leading_to(end: Days, start: Reading) -> Days | None:
    starts = start.cycle.begun(end.first) if start.cycle else iter((start.future, start.past))
    return next((Days(days.first, end.last) for days in starts if days.first < end.first), None)
