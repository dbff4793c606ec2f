"""Dates by their names in the calendar: "Friday", "3 March", "summer 2019", "3/14/2024"."""

from datetime import date, timedelta

from bethink.language.date_order import Order
from bethink.language.dates import vocabulary
from bethink.language.dates.grammar import Rules
from bethink.language.dates.readings import Cycle, Doubt, Reading, certain, nearest
from bethink.language.dates.spans import day_of, months, period, run

rules = Rules()

_ALSO_OTHER_WORDS = {"march", "april", "may", "june", "august", *vocabulary.SHORT_MONTHS}
_FRACTIONS = {(1, 2), (1, 3), (2, 3), (1, 4), (3, 4), (1, 5), (1, 8), (1, 10)}
_IDIOMS = {(24, 7), (9, 11)}


def _each_year(month: int, length: int, doubt: Doubt, *, relative: bool = False) -> Cycle:
    return Cycle("year", lambda first: months(first.year, month, length), doubt, relative)


def _each_week(weekday: int, length: int, doubt: Doubt) -> Cycle:
    return Cycle("week", lambda first: run(first + timedelta(weekday), length), doubt)


_MONTHS = {
    name: _each_year(number, 1, Doubt.MONTH if name in _ALSO_OTHER_WORDS else Doubt.NAME)
    for name, number in (vocabulary.MONTH_NAMES | vocabulary.SHORT_MONTHS).items()
}
_SEASONS = {
    name: _each_year(month, 3, Doubt.SEASON, relative=True)
    for name, month in vocabulary.SEASONS.items()
}
_WEEKLY = {name: _each_week(n, 1, Doubt.NAME) for name, n in vocabulary.WEEKDAY_NAMES.items()}
_WEEKLY["weekend"] = _each_week(5, 2, Doubt.WEEKEND)
PLURALS = {f"{name}s": cycle for name, cycle in (_SEASONS | _WEEKLY).items()}
_WEEKLY |= {name: _each_week(n, 1, Doubt.DAY) for name, n in vocabulary.SHORT_WEEKDAYS.items()}

rules.words("Yearly", _MONTHS | _SEASONS)
rules.words("Season", _SEASONS)
rules.words("Weekly", _WEEKLY)
rules.words("Plural", PLURALS)
rules.words("Decade", {str(year): year for year in range(1900, 2100, 10)})
rules.constant("Cycle", _WEEKLY["weekend"], "the weekend")
rules.same("Cycle", "Yearly", "Weekly", "Monthly")
rules.same("Yearly", "the Season")


@rules.add("Yearly", "the month of Month")
def _month(today: date, month: int) -> Cycle:
    return _each_year(month, 1, Doubt.NONE)


@rules.add(
    "Yearly", "the? Day of|-|/? Month", "the? Ordinal:day day of Month", "Month the|-|/? Day"
)
def _day_of_month(today: date, day: int, month: int) -> Cycle:
    return Cycle("year", lambda first: day_of(first.year, month, day), relative=False)


@rules.add("Yearly", "Digits:one / Digits:other Order")
def _slashed(today: date, one: int, other: int, order: Order) -> Cycle | None:
    is_day_first = one > 12 or (order == "dmy" and other <= 12)
    day, month = (one, other) if is_day_first else (other, one)
    doubt = Doubt.FRACTION if (one, other) in _FRACTIONS else Doubt.DAY
    return (
        None if (one, other) in _IDIOMS else _day_of_month(today, day, month)._replace(doubt=doubt)
    )


@rules.add("Quarter", "q Digits:nth", "the? Ordinal:nth quarter")
def _quarter(today: date, nth: int) -> Cycle | None:
    return _each_year(3 * nth - 2, 3, Doubt.SEASON, relative=True) if 1 <= nth <= 4 else None


@rules.add("Half", "h Digits:nth", "the? Ordinal:nth half")
def _half(today: date, nth: int) -> Cycle | None:
    return _each_year(6 * nth - 5, 6, Doubt.NONE) if nth in (1, 2) else None


@rules.add("Yearly", "q Digits:nth")
def _bare_quarter(today: date, nth: int) -> Cycle | None:
    """Without its year, "the first quarter" is as likely part of a game."""
    return _quarter(today, nth)


@rules.add("Monthly", "the? Digits:day st|nd|rd|th")
def _monthly(today: date, day: int) -> Cycle:
    return Cycle("month", lambda first: day_of(first.year, first.month, day), Doubt.DAY)


@rules.add("Monthly", "the Ordinal:day")
def _monthly_in_words(today: date, day: int) -> Cycle | None:
    """In words, the first few are seldom days."""
    return _monthly(today, day) if day > 3 else None


@rules.add("Simple", "Year - Digits:month - Digits:day", "Year / Digits:month / Digits:day")
@rules.add("Simple", "Year . Pair:month . Pair:day", "Year -|/ Month -|/ Digits:day")
@rules.add("Simple", "Digits:day -|/ Month -|/ ShortYear:year")
def _whole(today: date, year: int, month: int, day: int) -> Reading | None:
    return certain(day_of(year, month, day), relative=False)


@rules.add("Simple", "Digits:one / Digits:other / Year Order")
@rules.add("Simple", "Digits:one - Digits:other - Year Order")
@rules.add("Simple", "Digits:one / Digits:other / ShortYear:year Order")
def _in_either_order(today: date, year: int, one: int, other: int, order: Order) -> Reading | None:
    """`order` counts only where both orders give a day."""
    day_first, month_first = _whole(today, year, other, one), _whole(today, year, one, other)
    return (day_first or month_first) if order == "dmy" else (month_first or day_first)


@rules.add("Simple", "Digits:one . Digits:other . Year")
def _with_stops(today: date, year: int, one: int, other: int) -> Reading | None:
    return _in_either_order(today, year, one, other, "dmy")


@rules.add("Simple", "Cycle")
def _nearest(today: date, cycle: Cycle) -> Reading | None:
    return nearest(cycle, today)


@rules.add("WhichYear", "Year", "EarlyYear:year", "' ShortYear:year", "the year Year")
def _numbered_year(today: date, year: int) -> Reading | None:
    return certain(months(year, 1, 12), relative=False)


@rules.add("WhichYear", "Step year")
def _stepped_year(today: date, step: int) -> Reading | None:
    return certain(period(today, "year", step))


@rules.add("Simple", "Yearly ,|of|in|-|/? WhichYear:year")
@rules.add("Simple", "Quarter:yearly ,|of|-|/? WhichYear:year", "Half:yearly of|-? WhichYear:year")
def _in_year(today: date, yearly: Cycle, year: Reading) -> Reading | None:
    return certain(yearly.within(year.past.first), relative=year.relative)


@rules.add("Simple", "Yearly of ShortYear:year")
def _in_short_year(today: date, yearly: Cycle, year: int) -> Reading | None:
    return certain(yearly.within(date(year, 1, 1)), relative=False)


@rules.add("Simple", "Quarter:yearly of the year", "Half:yearly of the year")
def _in_this_year(today: date, yearly: Cycle) -> Reading | None:
    return certain(yearly.turn(today))


@rules.add("Simple", "Year -? q Digits:nth")
def _year_and_quarter(today: date, year: int, nth: int) -> Reading | None:
    return certain(months(year, 3 * nth - 2, 3), relative=False) if 1 <= nth <= 4 else None


@rules.add("Simple", "Year")
def _year(today: date, year: int) -> Reading | None:
    return certain(months(year, 1, 12), Doubt.YEAR, relative=False)


rules.add("Simple", "the year Year")(_numbered_year)


@rules.add("Simple", "Pair:month / Year", "Year - Pair:month")
def _numbered_month(today: date, year: int, month: int) -> Reading | None:
    return certain(months(year, month), Doubt.YEAR, relative=False) if 1 <= month <= 12 else None


@rules.add("Simple", "the? Decade s|'s")
def _decade(today: date, decade: int) -> Reading | None:
    return certain(months(decade, 1, 120), Doubt.DECADE, relative=False)


@rules.add("ShortDecade", "'? Pair s|'s")
def _short_decade(today: date, pair: int) -> Reading | None:
    """Lower ones are more often ages, and of no clear century."""
    return _decade(today, 1900 + pair) if pair >= 50 and pair % 10 == 0 else None


rules.same("Simple", "the ShortDecade")
