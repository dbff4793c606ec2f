"""Grammar rules for dates that are counted from today or from another date, and for ranges.

A date is as wide as its words. "Last week" is Monday to Sunday, "two weeks ago" is the seven days
around that day, "two months ago" and "three years ago" are a calendar month and a calendar year,
and "two summers ago" is June to August. A date such as "on Friday" has a past and a future reading,
and the tense of its clause chooses between them.

The syntax of a rule is described in `grammar`.
"""

from datetime import date, timedelta
from functools import partial

from bethink.nlp.dates.grammar import (
    Cycle,
    DateReading,
    Doubt,
    RuleSet,
    current_reading,
    fixed_reading,
    map_reading,
    nearest_reading,
    tensed_reading,
)
from bethink.nlp.dates.named import DAY_PARTS, Amount
from bethink.nlp.dates.spans import (
    DAYS_PER_UNIT,
    Days,
    Unit,
    approximate_span,
    calendar_period,
    count_days,
    day_span,
    nth_weekday,
    shift_day,
    single_day,
    third_of_span,
)

# Dates counted from today.

relative_rules = RuleSet()

NEAR_DAYS = {"yesterday": -1, "yday": -1, "today": 0, "tonight": 0, "tonite": 0}
NEAR_DAYS |= dict.fromkeys(("tomorrow", "tomorow", "tommorow", "tommorrow", "tmrw", "tmr"), 1)

relative_rules.add_words("Near", NEAR_DAYS)
relative_rules.add_constant("Near", 0, "this morning|afternoon|evening")
relative_rules.add_constant("Near", -2, "the? night before last")
relative_rules.add_constant("Near", -2, "day before yesterday")
relative_rules.add_constant("Near", 2, "day after tomorrow")
relative_rules.add_alias("Recurring", "Weekly:cycle", "Yearly:cycle")
relative_rules.add_constant("Toward", -1, "past")
relative_rules.add_constant("Toward", 1, "coming|upcoming")
relative_rules.add_constant("Outward", -2, "before last")
relative_rules.add_constant("Outward", 2, "after next")


@relative_rules.add("Simple", "Near", "earlier|later Near")
def _near(today: date, near: int) -> DateReading | None:
    return fixed_reading(calendar_period(today, "day", near))


@relative_rules.add("Simple", "last night|nite|evening")
def _last_night(today: date) -> DateReading | None:
    return fixed_reading(calendar_period(today, "day", -1), Doubt.SERIES)


@relative_rules.add("Simple", f"the other day|{DAY_PARTS}")
def _the_other_day(today: date) -> DateReading | None:
    return fixed_reading(_days_away(today, Amount(2, 7, "day"), -1), Doubt.SERIES)


@relative_rules.add("Simple", "Step Calendar")
def _stepped_unit(today: date, step: int, calendar: Unit) -> DateReading | None:
    return fixed_reading(
        calendar_period(today, calendar, step), Doubt.SERIES if step else Doubt.NONE
    )


@relative_rules.add("Simple", "the? Calendar Outward")
def _unit_but_one(today: date, calendar: Unit, outward: int) -> DateReading | None:
    return fixed_reading(calendar_period(today, calendar, outward), Doubt.SERIES)


@relative_rules.add("Simple", "Step Recurring:cycle")
def _stepped_cycle(today: date, step: int, cycle: Cycle) -> DateReading | None:
    if step == 0:
        return current_reading(cycle, today)
    if step == 1 and cycle.unit == "week":  # The Friday of this week would be "this Friday".
        return fixed_reading(cycle.occurrence(today, 1), Doubt.SERIES)
    return _adjacent(today, step, cycle)


@relative_rules.add("Simple", "this|the? Toward Recurring:cycle")
def _adjacent(today: date, toward: int, cycle: Cycle) -> DateReading | None:
    return fixed_reading(
        cycle.previous(today) if toward < 0 else cycle.following(today), Doubt.SERIES
    )


@relative_rules.add("Simple", "the? Recurring:cycle Outward")
def _occurrence_but_one(today: date, cycle: Cycle, outward: int) -> DateReading | None:
    step = outward // 2
    nearer = _stepped_cycle(today, step, cycle)
    return _adjacent(nearer.past.first, step, cycle) if nearer else None


@relative_rules.add("Simple", "Count Plural ago|back")
def _occurrences_ago(today: date, count: tuple[int, int], plural: Cycle) -> DateReading | None:
    if (latest := plural.previous(today)) is None:
        return None
    nearer, further = (plural.occurrence(latest.first, 1 - each) for each in count)
    return fixed_reading(Days(further.first, nearer.last)) if nearer and further else None


@relative_rules.add("Simple", "Amount ago")
def _ago(today: date, amount: Amount) -> DateReading | None:
    return fixed_reading(_days_away(today, amount, -1))


@relative_rules.add("Simple", "Amount back")
def _back(today: date, amount: Amount) -> DateReading | None:
    return fixed_reading(_days_away(today, amount, -1), Doubt.CHANGE)


@relative_rules.add("Simple", "in about|around|roughly|like|just|another? Amount")
def _in_amount(today: date, amount: Amount) -> DateReading | None:
    return fixed_reading(_days_away(today, amount, 1), Doubt.ELAPSED)


@relative_rules.add("Simple", "in? Amount from now", "in Amount '|'s? time")
def _from_now(today: date, amount: Amount) -> DateReading | None:
    return fixed_reading(_days_away(today, amount, 1))


@relative_rules.add("Simple", "Amount ago Near", "Near Amount ago", "exactly Amount ago")
def _ago_to_the_day(today: date, amount: Amount, near: int = 0) -> DateReading | None:
    day = shift_day(today + timedelta(near), amount.unit, -amount.minimum)
    return fixed_reading(day_span(day)) if amount.minimum == amount.maximum else None


@relative_rules.add("Simple", "Amount ago ,? on|last? Weekday", "Weekday ,? Amount ago")
def _ago_on_weekday(today: date, amount: Amount, weekday: int) -> DateReading | None:
    return _weekday_in(_days_away(today, amount, -1), weekday)


@relative_rules.add("Simple", "in Amount ,? on Weekday", "Amount from now ,? on Weekday")
def _ahead_on_weekday(today: date, amount: Amount, weekday: int) -> DateReading | None:
    return _weekday_in(_days_away(today, amount, 1), weekday)


@relative_rules.add("Simple", "Weekly ,|of? Step week", "Step week ,? on? Weekly")
def _day_of_week(today: date, weekly: Cycle, step: int) -> DateReading | None:
    return fixed_reading(weekly.occurrence(today, step), Doubt.SERIES)


@relative_rules.add("Simple", "earlier this Calendar", "earlier in the Calendar")
def _earlier_in_unit(today: date, calendar: Unit) -> DateReading | None:
    first = calendar_period(today, calendar).first
    return fixed_reading(Days(first, max(first, today - timedelta(1))))


@relative_rules.add("Simple", "later this Calendar", "later in the Calendar")
def _later_in_unit(today: date, calendar: Unit) -> DateReading | None:
    last = calendar_period(today, calendar).last
    return fixed_reading(Days(min(last, today + timedelta(1)), last))


@relative_rules.add("Simple", "the? rest|remainder of the|this Calendar")
def _rest_of_unit(today: date, calendar: Unit) -> DateReading | None:
    return fixed_reading(Days(today, calendar_period(today, calendar).last))


@relative_rules.add("Simple", "Calendar -? to -? date")
def _unit_to_date(today: date, calendar: Unit) -> DateReading | None:
    return fixed_reading(Days(calendar_period(today, calendar).first, today))


relative_rules.add_alias("Direction", "Toward")
relative_rules.add_constant("Direction", -1, "last|previous")
relative_rules.add_constant("Direction", 1, "next")


@relative_rules.add("Simple", "the|these? Toward Units")
def _vague_window(today: date, toward: int, units: Amount) -> DateReading | None:
    """Read "the coming weeks" as the next four."""
    return _window(today, toward, units._replace(maximum=4 * units.maximum))


@relative_rules.add(
    "Simple", "the|these|this? Direction Amount", "the|this? Toward:direction Unit:amount"
)
def _window(today: date, direction: int, amount: Amount) -> DateReading | None:
    far = shift_day(today, amount.unit, direction * amount.maximum)
    days = Days(far, today) if direction < 0 else Days(today + timedelta(1), far)
    return fixed_reading(days, Doubt.SERIES)


@relative_rules.add("Simple", "the Direction Unit:amount")
def _one_unit_window(today: date, direction: int, amount: Amount) -> DateReading | None:
    reading = _window(today, direction, amount) if amount.unit != "day" else None
    return reading._replace(doubt=Doubt.WINDOW) if reading else None


# Dates built on other dates: "late June", "two days before Easter", "Friday the 13th".

compound_rules = RuleSet()


compound_rules.add_constant("Part", 0, "the? early -|in?", "the? very? beginning|start of")
compound_rules.add_constant("Part", 1, "the? mid -?", "the? middle of")
compound_rules.add_constant("Part", 2, "the? late -|in?", "the? very? end of")
compound_rules.add_constant("Place", -1, "last|final")
compound_rules.add_alias("Place", "Ordinal")
compound_rules.add_alias("Whole", "Simple", "ShortDecade")


@compound_rules.add("Whole", "the? Calendar")
def _this_unit(today: date, calendar: Unit) -> DateReading | None:
    return fixed_reading(calendar_period(today, calendar))


@compound_rules.add("Anchor", "Part Whole")
def _part_of_span(today: date, part: int, whole: DateReading) -> DateReading | None:
    found = map_reading(whole, partial(third_of_span, which=part), today)
    doubt = whole.doubt if whole.doubt in (Doubt.DECADE, Doubt.SERIES) else Doubt.NAME
    return found._replace(doubt=doubt) if found else None


@compound_rules.add("Anchor", "the? Ordinal:day day? of Whole")
def _day_of_month(today: date, day: int, whole: DateReading) -> DateReading | None:
    if whole.past != calendar_period(whole.past.first, "month"):
        return None
    return map_reading(
        whole, lambda days: single_day(days.first.year, days.first.month, day), today
    )


@compound_rules.add("Anchor", "the last|final day of Whole")
def _last_day(today: date, whole: DateReading) -> DateReading | None:
    return (
        map_reading(whole, lambda days: day_span(days.last), today)
        if count_days(whole.past) >= 28
        else None
    )


# There is no rule for "the last week" of a month, because people count it in several ways. That
# phrase yields the whole month.
@compound_rules.add("Anchor", "the? Ordinal week of|in Whole")
def _week_of_month(today: date, ordinal: int, whole: DateReading) -> DateReading | None:
    if not 1 <= ordinal <= 4 or count_days(whole.past) < 28:
        return None
    return map_reading(
        whole, lambda days: day_span(days.first + timedelta(7 * ordinal - 7), 7), today
    )


@compound_rules.add("Anchor", "the? Place Weekly of|in Whole")
def _weekday_of_month(
    today: date, place: int, weekly: Cycle, whole: DateReading
) -> DateReading | None:
    if (sample := weekly.occurrence(today)) is None or count_days(whole.past) < 28:
        return None

    def pick(days: Days) -> Days | None:
        day = nth_weekday(days, sample.first.weekday(), place)
        return day_span(day, count_days(sample)) if days.first <= day <= days.last else None

    return map_reading(whole, pick, today)


@compound_rules.add(
    "Anchor", "Step? Weekday ,? Simple", "Step? Weekday ( Simple )", "Simple ( Weekday )"
)
def _with_weekday(
    today: date, weekday: int, simple: DateReading, step: int = 0
) -> DateReading | None:
    """Choose the occurrence that falls on the weekday. If neither does, trust the date."""
    if count_days(simple.past) > 1 or (
        simple.relative and (not simple.cycle or simple.cycle.unit == "week")
    ):
        return None
    fitting = [days for days in (simple.past, simple.future) if days.first.weekday() == weekday]
    past, future = (fitting[0], fitting[-1]) if fitting else (simple.past, simple.future)
    return DateReading(past, future, simple.relative)


compound_rules.add_alias("Anchor", "Simple")
compound_rules.add_alias("Date", "Anchor")


@compound_rules.add("Date", f"Anchor {DAY_PARTS}")
def _with_time_of_day(today: date, anchor: DateReading) -> DateReading | None:
    return anchor if count_days(anchor.past) == 1 else None


@compound_rules.add("Date", "Amount Side Anchor", "the Unit:amount Side Anchor")
def _offset(today: date, amount: Amount, side: int, anchor: DateReading) -> DateReading | None:
    def moved(days: Days) -> Days:
        if amount.unit == "week" and amount.minimum == amount.maximum:
            return day_span(shift_day(days.first, "week", side * amount.minimum))
        return _days_away(days.first, amount, side)

    return map_reading(anchor, moved, today) if _is_single_day(anchor) else None


@compound_rules.add("Date", "in? Amount from Anchor")
def _from_day(today: date, amount: Amount, anchor: DateReading) -> DateReading | None:
    """Read a phrase such as "a week from Tuesday", in which Tuesday is the coming one."""
    if not _is_single_day(anchor):
        return None
    first, last = (shift_day(anchor.future.first, amount.unit, count) for count in amount[:2])
    return fixed_reading(Days(first, last), Doubt.LENGTH, relative=anchor.relative)


@compound_rules.add("Phrase", "the week Side Anchor")
def _week_beside(today: date, side: int, anchor: DateReading) -> DateReading | None:
    if not _is_single_day(anchor):
        return None
    start = timedelta(1 if side > 0 else -7)
    return map_reading(anchor, lambda days: day_span(days.first + start, 7), today)


@compound_rules.add("Date", "the Weekly Side Anchor")
def _weekday_beside(
    today: date, weekly: Cycle, side: int, anchor: DateReading
) -> DateReading | None:
    beside = weekly.following if side > 0 else weekly.previous
    return (
        map_reading(anchor, lambda days: beside(days.first), today)
        if _is_single_day(anchor)
        else None
    )


@compound_rules.add("Date", "the week of|starting|beginning|commencing on? Anchor")
def _week_of(today: date, anchor: DateReading) -> DateReading | None:
    if not _is_single_day(anchor):
        return None

    def week(days: Days) -> Days:
        """Return the day's week. A Sunday that names a week is taken as its first day."""
        return (
            day_span(days.first, 7)
            if days.first.weekday() == 6
            else calendar_period(days.first, "week")
        )

    return map_reading(anchor, week, today)


compound_rules.add_alias("Phrase", "Date")


# Ranges between two dates: "from Monday to 3 May", "2014-2018".

range_rules = RuleSet()

_RANGE_WORDS = "to|-|through|thru|until|till|til"
_RANGE_DOUBTS = {Doubt.YEAR: Doubt.YEARS, Doubt.DECADE: Doubt.DECADE}

range_rules.add_alias("End", "Date")
range_rules.add_alias("Yearly", "DayRange")


@range_rules.add("DayRange", f"the? Day {_RANGE_WORDS} the? Day:last of? Month")
@range_rules.add("DayRange", f"Month the? Day {_RANGE_WORDS} the? Day:last")
@range_rules.add("DayRange", "between the? Day and the? Day:last of? Month")
@range_rules.add("DayRange", "between Month the? Day and the? Day:last")
def _days_of_month(today: date, day: int, last: int, month: int) -> Cycle | None:
    def within(first: date) -> Days | None:
        opening, closing = single_day(first.year, month, day), single_day(first.year, month, last)
        return Days(opening.first, closing.last) if opening and closing else None

    return Cycle("year", within, relative=False) if day < last else None


@range_rules.add("End", "now")
def _now(today: date) -> DateReading | None:
    return fixed_reading(day_span(today))


@range_rules.add("Phrase", f"from End:start {_RANGE_WORDS} End", "between End:start and|- End")
def _range(today: date, start: DateReading, end: DateReading) -> DateReading | None:
    """Read a range. The more specific end decides which occurrence of the other is meant."""
    opening, closing = (
        DAYS_PER_UNIT[each.cycle.unit] if each.cycle else 999 for each in (start, end)
    )
    forward = [_range_from(days, end) for days in (start.past, start.future)]
    backward = [_range_until(days, start) for days in (end.past, end.future)]
    past = (forward if opening >= closing else backward)[0]
    future = (forward if opening > closing else backward)[1]
    found = tensed_reading(past or future, future or past, relative=start.relative or end.relative)
    if found is None or start.doubt is end.doubt is Doubt.FRACTION:
        return None
    shared = _RANGE_DOUBTS.get(start.doubt) if start.doubt is end.doubt else None
    return found._replace(doubt=shared or Doubt.CHANGE)


@range_rules.add("Phrase", f"Date:start {_RANGE_WORDS} Date:end")
def _bare_range(today: date, start: DateReading, end: DateReading) -> DateReading | None:
    """Read a range that has no "from" or "between", and so is more easily mistaken."""
    found = _range(today, start, end) if start.doubt is not Doubt.LENGTH else None
    if found is None or found.doubt is not Doubt.CHANGE:
        return found
    if all(each.cycle and each.cycle.unit == "week" for each in (start, end)):
        return found._replace(doubt=Doubt.HABIT)
    if start.doubt is end.doubt is Doubt.DAY:
        return found._replace(doubt=Doubt.DAY)
    # Two dates may be adjacent without forming a range, as in "I moved it yesterday to Friday" and
    # "see you Friday - today is bad".
    if (start.relative and not start.cycle) or (start.cycle and end.relative and not end.cycle):
        return None
    return found


@range_rules.add("Phrase", "from DayRange:cycle")
def _from_days(today: date, cycle: Cycle) -> DateReading | None:
    return nearest_reading(cycle, today)


@range_rules.add("Phrase", "from DayRange:cycle ,? WhichYear:year")
def _from_days_in_year(today: date, cycle: Cycle, year: DateReading) -> DateReading | None:
    return fixed_reading(cycle.within(year.past.first), relative=year.relative)


@range_rules.add("Phrase", "Amount ,? starting|beginning on|from? Date:start")
def _lasting(today: date, amount: Amount, start: DateReading) -> DateReading | None:
    def stretch(days: Days) -> Days:
        return Days(days.first, shift_day(days.first, amount.unit, amount.maximum) - timedelta(1))

    return map_reading(start, stretch, today) if count_days(start.past) == 1 else None


def _range_from(start: Days, end: DateReading) -> Days | None:
    """Return the span from `start` to the first reading of `end` that begins after it."""
    ends = end.cycle.not_over_by(start.last) if end.cycle else iter((end.past, end.future))
    return next((Days(start.first, days.last) for days in ends if days.first > start.first), None)


def _range_until(end: Days, start: DateReading) -> Days | None:
    """Return the span to `end` from the last reading of `start` that begins before it."""
    starts = start.cycle.started_by(end.first) if start.cycle else iter((start.future, start.past))
    return next((Days(days.first, end.last) for days in starts if days.first < end.first), None)


def _days_away(day: date, amount: Amount, direction: int) -> Days:
    """Return the span that lies an amount of time before (-1) or after (1) a day."""
    ends = [
        approximate_span(day, amount.unit, direction * count)
        for count in (amount.minimum, amount.maximum)
    ]
    return Days(min(ends).first, max(ends).last)


def _weekday_in(days: Days, weekday: int) -> DateReading | None:
    """Return the span's day that falls on this weekday, if it has exactly one."""
    day = nth_weekday(days, weekday, 1)
    return fixed_reading(day_span(day)) if day == nth_weekday(days, weekday, -1) else None


def _is_single_day(reading: DateReading) -> bool:
    return count_days(reading.past) == 1 and reading.doubt is not Doubt.FRACTION
