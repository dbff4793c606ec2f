"""Two dates and the days between: "from Monday to 3 May", "2014-2018"."""

from datetime import date, timedelta

from bethink.language.dates.grammar import Rules
from bethink.language.dates.readings import Cycle, Doubt, Reading, certain, either, mapped, nearest
from bethink.language.dates.spans import DAYS_IN, Days, day_of, run, shifted, width
from bethink.language.dates.vocabulary import Amount

rules = Rules()

_TO = "to|-|through|thru|until|till|til"
_SHARED = {Doubt.YEAR: Doubt.YEARS, Doubt.DECADE: Doubt.DECADE}

rules.same("End", "Date")
rules.same("Yearly", "DayRange")


@rules.add("DayRange", f"the? Day {_TO} the? Day:last of? Month")
@rules.add("DayRange", f"Month the? Day {_TO} the? Day:last")
@rules.add("DayRange", "between the? Day and the? Day:last of? Month")
@rules.add("DayRange", "between Month the? Day and the? Day:last")
def _days_of_month(today: date, day: int, last: int, month: int) -> Cycle | None:
    def within(first: date) -> Days | None:
        opening, closing = day_of(first.year, month, day), day_of(first.year, month, last)
        return Days(opening.first, closing.last) if opening and closing else None

    return Cycle("year", within, relative=False) if day < last else None


@rules.add("End", "now")
def _now(today: date) -> Reading | None:
    return certain(run(today))


@rules.add("Phrase", f"from End:start {_TO} End", "between End:start and|- End")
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


@rules.add("Phrase", f"Date:start {_TO} Date:end")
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


@rules.add("Phrase", "from DayRange:cycle")
def _from_days(today: date, cycle: Cycle) -> Reading | None:
    return nearest(cycle, today)


@rules.add("Phrase", "from DayRange:cycle ,? WhichYear:year")
def _from_days_in_year(today: date, cycle: Cycle, year: Reading) -> Reading | None:
    return certain(cycle.within(year.past.first), relative=year.relative)


@rules.add("Phrase", "Amount ,? starting|beginning on|from? Date:start")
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
