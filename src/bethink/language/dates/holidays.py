"""The days of the holidays in `words/holidays.txt`."""

from datetime import date, timedelta
from functools import partial

from bethink.language.dates.grammar import Rules
from bethink.language.dates.readings import Cycle, Doubt
from bethink.language.dates.spans import Days, months, nth_weekday, run
from bethink.language.lexicon import rows
from bethink.language.times import WEEKDAYS

rules = Rules()

KEY_WORDS = frozenset(
    word
    for _, *name in rows("holidays")
    for word in [item for item in name if item[0].isalpha() and item[-1] != "?"][-1].split("|")
)
"""No holiday can be named without one of these."""


def _easter(year: int) -> date:
    """The Sunday after the full moon of the Gregorian tables."""
    golden, century = year % 19, year // 100
    moon = (19 * golden + 15 + century - century // 4 - (8 * century + 13) // 25) % 30
    moon -= moon == 29 or (moon == 28 and golden > 10)
    full = date(year, 3, 21) + timedelta(moon)
    return full + timedelta(7 - full.isoweekday() % 7)


def _holiday(when: str, first: date) -> Days:
    rule, _, later = when.partition("+")
    match rule.split("/"):
        case [month, weekday, nth]:
            day = nth_weekday(months(first.year, int(month)), WEEKDAYS.index(weekday), int(nth))
        case [month, number]:
            day = date(first.year, int(month), int(number))
        case _:
            day = _easter(first.year)
    return run(day + timedelta(int(later or 0)))


for _when, *_name in rows("holidays"):
    rules.constant(
        "Holiday", Cycle("year", partial(_holiday, _when), Doubt.HOLIDAY), " ".join(_name)
    )


@rules.add("Yearly", "Holiday weekend")
def _long_weekend(today: date, holiday: Cycle) -> Cycle:
    """The holiday, the nearest Saturday and Sunday, and the days between."""

    def within(first: date) -> Days | None:
        if (days := holiday.within(first)) is None:
            return None
        weekend = run(nth_weekday(run(days.first - timedelta(3)), 5, 1), 2)
        return Days(min(days.first, weekend.first), max(days.last, weekend.last))

    return holiday._replace(within=within)


rules.same("Yearly", "Holiday")
