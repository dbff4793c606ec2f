"""Dates counted from today: "yesterday", "last Friday", "two summers ago", "in 3 days"."""

from datetime import date, timedelta

from bethink.language.dates.grammar import Rules
from bethink.language.dates.readings import Cycle, Doubt, Reading, certain, current
from bethink.language.dates.spans import Days, Unit, nth_weekday, period, roughly, run, shifted
from bethink.language.dates.vocabulary import DAY_PARTS, Amount

rules = Rules()

NEAR_DAYS = {"yesterday": -1, "yday": -1, "today": 0, "tonight": 0, "tonite": 0}
NEAR_DAYS |= dict.fromkeys(("tomorrow", "tomorow", "tommorow", "tommorrow", "tmrw", "tmr"), 1)

rules.words("Near", NEAR_DAYS)
rules.constant("Near", 0, "this morning|afternoon|evening")
rules.constant("Near", -2, "the? night before last")
rules.constant("Near", -2, "day before yesterday")
rules.constant("Near", 2, "day after tomorrow")
rules.same("Recurring", "Weekly:cycle", "Yearly:cycle")
rules.constant("Toward", -1, "past")
rules.constant("Toward", 1, "coming|upcoming")
rules.constant("Outward", -2, "before last")
rules.constant("Outward", 2, "after next")


def away(day: date, amount: Amount, direction: int) -> Days:
    ends = [roughly(day, amount.unit, direction * count) for count in (amount.least, amount.most)]
    return Days(min(ends).first, max(ends).last)


@rules.add("Simple", "Near", "earlier|later Near")
def _near(today: date, near: int) -> Reading | None:
    return certain(period(today, "day", near))


@rules.add("Simple", "last night|nite|evening")
def _last_night(today: date) -> Reading | None:
    return certain(period(today, "day", -1), Doubt.SERIES)


@rules.add("Simple", f"the other day|{DAY_PARTS}")
def _the_other_day(today: date) -> Reading | None:
    return certain(away(today, Amount(2, 7, "day"), -1), Doubt.SERIES)


@rules.add("Simple", "Step Calendar")
def _stepped_unit(today: date, step: int, calendar: Unit) -> Reading | None:
    return certain(period(today, calendar, step), Doubt.SERIES if step else Doubt.NONE)


@rules.add("Simple", "the? Calendar Outward")
def _unit_but_one(today: date, calendar: Unit, outward: int) -> Reading | None:
    return certain(period(today, calendar, outward), Doubt.SERIES)


@rules.add("Simple", "Step Recurring:cycle")
def _stepped(today: date, step: int, cycle: Cycle) -> Reading | None:
    if step == 0:
        return current(cycle, today)
    if step == 1 and cycle.unit == "week":  # that of this week would be "this Friday"
        return certain(cycle.turn(today, 1), Doubt.SERIES)
    return _adjacent(today, step, cycle)


@rules.add("Simple", "this|the? Toward Recurring:cycle")
def _adjacent(today: date, toward: int, cycle: Cycle) -> Reading | None:
    return certain(cycle.previous(today) if toward < 0 else cycle.following(today), Doubt.SERIES)


@rules.add("Simple", "the? Recurring:cycle Outward")
def _turn_but_one(today: date, cycle: Cycle, outward: int) -> Reading | None:
    step = outward // 2
    nearer = _stepped(today, step, cycle)
    return _adjacent(nearer.past.first, step, cycle) if nearer else None


@rules.add("Simple", "Count Plural ago|back")
def _turns_ago(today: date, count: tuple[int, int], plural: Cycle) -> Reading | None:
    if (latest := plural.previous(today)) is None:
        return None
    nearer, further = (plural.turn(latest.first, 1 - each) for each in count)
    return certain(Days(further.first, nearer.last)) if nearer and further else None


@rules.add("Simple", "Amount ago")
def _ago(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, -1))


@rules.add("Simple", "Amount back")
def _back(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, -1), Doubt.CHANGE)


@rules.add("Simple", "in about|around|roughly|like|just|another? Amount")
def _in(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, 1), Doubt.ELAPSED)


@rules.add("Simple", "in? Amount from now", "in Amount '|'s? time")
def _from_now(today: date, amount: Amount) -> Reading | None:
    return certain(away(today, amount, 1))


@rules.add("Simple", "Amount ago Near", "Near Amount ago", "exactly Amount ago")
def _ago_to_the_day(today: date, amount: Amount, near: int = 0) -> Reading | None:
    day = shifted(today + timedelta(near), amount.unit, -amount.least)
    return certain(run(day)) if amount.least == amount.most else None


@rules.add("Simple", "Amount ago ,? on|last? Weekday", "Weekday ,? Amount ago")
def _ago_on_weekday(today: date, amount: Amount, weekday: int) -> Reading | None:
    return _weekday_in(away(today, amount, -1), weekday)


@rules.add("Simple", "in Amount ,? on Weekday", "Amount from now ,? on Weekday")
def _ahead_on_weekday(today: date, amount: Amount, weekday: int) -> Reading | None:
    return _weekday_in(away(today, amount, 1), weekday)


def _weekday_in(days: Days, weekday: int) -> Reading | None:
    day = nth_weekday(days, weekday, 1)
    return certain(run(day)) if day == nth_weekday(days, weekday, -1) else None


@rules.add("Simple", "Weekly ,|of? Step week", "Step week ,? on? Weekly")
def _day_of_week(today: date, weekly: Cycle, step: int) -> Reading | None:
    return certain(weekly.turn(today, step), Doubt.SERIES)


@rules.add("Simple", "earlier this Calendar", "earlier in the Calendar")
def _earlier(today: date, calendar: Unit) -> Reading | None:
    first = period(today, calendar).first
    return certain(Days(first, max(first, today - timedelta(1))))


@rules.add("Simple", "later this Calendar", "later in the Calendar")
def _later(today: date, calendar: Unit) -> Reading | None:
    last = period(today, calendar).last
    return certain(Days(min(last, today + timedelta(1)), last))


@rules.add("Simple", "the? rest|remainder of the|this Calendar")
def _rest(today: date, calendar: Unit) -> Reading | None:
    return certain(Days(today, period(today, calendar).last))


@rules.add("Simple", "Calendar -? to -? date")
def _so_far(today: date, calendar: Unit) -> Reading | None:
    return certain(Days(period(today, calendar).first, today))


rules.same("Direction", "Toward")
rules.constant("Direction", -1, "last|previous")
rules.constant("Direction", 1, "next")


@rules.add("Simple", "the|these? Toward Units")
def _vague_window(today: date, toward: int, units: Amount) -> Reading | None:
    """In "the coming weeks", they are a few."""
    return _window(today, toward, units._replace(most=4 * units.most))


@rules.add("Simple", "the|these|this? Direction Amount", "the|this? Toward:direction Unit:amount")
def _window(today: date, direction: int, amount: Amount) -> Reading | None:
    far = shifted(today, amount.unit, direction * amount.most)
    days = Days(far, today) if direction < 0 else Days(today + timedelta(1), far)
    return certain(days, Doubt.SERIES)


@rules.add("Simple", "the Direction Unit:amount")
def _one_unit_window(today: date, direction: int, amount: Amount) -> Reading | None:
    reading = _window(today, direction, amount) if amount.unit != "day" else None
    return reading._replace(doubt=Doubt.WINDOW) if reading else None
