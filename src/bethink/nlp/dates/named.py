"""Dates by their names in the calendar: "Friday", "3 March", "summer 2019", "3/14/2024"."""

from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

from bethink.nlp.dates.grammar import Cycle, Doubt, Reading, Rules, certain, nearest
from bethink.nlp.dates.spans import Days, Unit, day_of, months, nth_weekday, period, run
from bethink.nlp.dates.timestamps import MONTHS, WEEKDAYS, Order
from bethink.nlp.text.lexicon import rows

# MERGED language/dates/vocabulary: The smallest parts of a date: numbers, names, and amounts of time.

vocabulary_rules = Rules()

_CARDINALS = {word: int(number) for number, word, _ in rows("numbers")}
ORDINALS = {word: int(number) for number, _, word in rows("numbers")}
YEARS = {str(year): year for year in range(1900, 2100)}
MONTH_NAMES = {name: number for number, name in enumerate(MONTHS, 1)}
SHORT_MONTHS = {name[:3]: number for name, number in MONTH_NAMES.items()} | {"sept": 9}
WEEKDAY_NAMES = {name: number for number, name in enumerate(WEEKDAYS)}
SHORT_WEEKDAYS = {name[:3]: number for name, number in WEEKDAY_NAMES.items()}
SHORT_WEEKDAYS |= {"tues": 1, "weds": 2, "thur": 3, "thurs": 3}
SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}  # northern
DAY_PARTS = "morning|afternoon|evening|night"


class Amount(NamedTuple):
    """A vague one, such as "a few days", has a least and a most."""

    least: int
    most: int
    unit: Unit


_UNITS = {
    "day": Amount(1, 1, "day"),
    "night": Amount(1, 1, "day"),
    "week": Amount(1, 1, "week"),
    "wk": Amount(1, 1, "week"),
    "fortnight": Amount(2, 2, "week"),
    "month": Amount(1, 1, "month"),
    "quarter": Amount(1, 1, "quarter"),
    "year": Amount(1, 1, "year"),
    "yr": Amount(1, 1, "year"),
    "decade": Amount(10, 10, "year"),
}
_PLURAL_UNITS = {f"{word}s": amount for word, amount in _UNITS.items()}
UNITS = _UNITS | _PLURAL_UNITS
_SMALLER: dict[Unit, tuple[int, Unit]] = {"year": (12, "month"), "week": (7, "day")}
_PADDED = {f"{number:02}": number for number in range(100)}

vocabulary_rules.words("Digits", _PADDED | {str(number): number for number in range(10)})
vocabulary_rules.words("Pair", _PADDED)
vocabulary_rules.words("Number", _CARDINALS | {str(number): number for number in range(1, 366)})
vocabulary_rules.words(
    "Tens", {word: number for word, number in _CARDINALS.items() if number >= 20}
)
vocabulary_rules.words("Ones", {word: number for word, number in _CARDINALS.items() if number < 10})
vocabulary_rules.words("Nth", ORDINALS)
vocabulary_rules.words("Year", YEARS)
vocabulary_rules.words(
    "EarlyYear", {str(year): year for year in range(1600, 1900)}
)  # never on its own
vocabulary_rules.words("Month", MONTH_NAMES | SHORT_MONTHS)
vocabulary_rules.words("Weekday", WEEKDAY_NAMES | SHORT_WEEKDAYS)
vocabulary_rules.words("Unit", UNITS)
vocabulary_rules.words("Units", _PLURAL_UNITS)
vocabulary_rules.words("Calendar", {unit: unit for unit in ("week", "month", "quarter", "year")})
vocabulary_rules.words("Step", {"last": -1, "previous": -1, "this": 0, "current": 0, "next": 1})
vocabulary_rules.words("Side", {"before": -1, "after": 1})

vocabulary_rules.same("Ordinal", "Digits st|nd|rd|th", "Nth")
vocabulary_rules.same("Day", "Ordinal", "Digits")

vocabulary_rules.constant("Count", (1, 1), "a|an")
vocabulary_rules.constant("Count", (2, 3), "a? couple of?")
vocabulary_rules.constant("Count", (2, 5), "a? few")
vocabulary_rules.constant("Count", (3, 7), "several")
vocabulary_rules.constant("Count", (12, 12), "a dozen")
vocabulary_rules.constant("Amount", Amount(6, 6, "month"), "half a year")


@vocabulary_rules.add("Number", "Tens -? Ones")
@vocabulary_rules.add("Ordinal", "Tens -? Nth:ones")
def _compound(today: date, tens: int, ones: int) -> int | None:
    return tens + ones if ones < 10 else None


@vocabulary_rules.add("ShortYear", "Pair")
def _short_year(today: date, pair: int) -> int:
    """From 79 years before this one to 20 after."""
    return today.year + 20 - (today.year + 20 - pair) % 100


@vocabulary_rules.add("Count", "Number", "Number or|to|- Number:most")
def _count(today: date, number: int, most: int = 0) -> tuple[int, int] | None:
    return (number, most or number) if not most or number < most <= 2 * number + 1 else None


@vocabulary_rules.add("Plain", "Count Unit")
def _plain(today: date, count: tuple[int, int], unit: Amount) -> Amount:
    return Amount(count[0] * unit.least, count[1] * unit.most, unit.unit)


vocabulary_rules.same("Amount", "Plain")


@vocabulary_rules.add("Amount", "Plain and|,? Plain:rest")
def _mixed(today: date, plain: Amount, rest: Amount) -> Amount | None:
    size, unit = _SMALLER.get(plain.unit, (0, None))
    if unit != rest.unit:
        return None
    return Amount(plain.least * size + rest.least, plain.most * size + rest.most, rest.unit)


@vocabulary_rules.add("Amount", "Count Unit and a half", "Count and a half Unit", "Count . 5 Unit")
def _and_a_half(today: date, count: tuple[int, int], unit: Amount) -> Amount:
    least, most, whole = _plain(today, count, unit)
    if whole not in _SMALLER:
        return Amount(least, most + unit.most, whole)
    size, smaller = _SMALLER[whole]
    half = unit.most * size
    return Amount(least * size + half // 2, most * size + (half + 1) // 2, smaller)


# MERGED language/dates/named: Dates by their names in the calendar: "Friday", "3 March", "summer 2019", "3/14/2024".

named_rules = Rules()

_ALSO_OTHER_WORDS = {"march", "april", "may", "june", "august", *SHORT_MONTHS}
_FRACTIONS = {(1, 2), (1, 3), (2, 3), (1, 4), (3, 4), (1, 5), (1, 8), (1, 10)}
_IDIOMS = {(24, 7), (9, 11)}


def _each_year(month: int, length: int, doubt: Doubt, *, relative: bool = False) -> Cycle:
    return Cycle("year", lambda first: months(first.year, month, length), doubt, relative)


def _each_week(weekday: int, length: int, doubt: Doubt) -> Cycle:
    return Cycle("week", lambda first: run(first + timedelta(weekday), length), doubt)


_MONTHS = {
    name: _each_year(number, 1, Doubt.MONTH if name in _ALSO_OTHER_WORDS else Doubt.NAME)
    for name, number in (MONTH_NAMES | SHORT_MONTHS).items()
}
_SEASONS = {
    name: _each_year(month, 3, Doubt.SEASON, relative=True) for name, month in SEASONS.items()
}
_WEEKLY = {name: _each_week(n, 1, Doubt.NAME) for name, n in WEEKDAY_NAMES.items()}
_WEEKLY["weekend"] = _each_week(5, 2, Doubt.WEEKEND)
PLURALS = {f"{name}s": cycle for name, cycle in (_SEASONS | _WEEKLY).items()}
_WEEKLY |= {name: _each_week(n, 1, Doubt.DAY) for name, n in SHORT_WEEKDAYS.items()}

named_rules.words("Yearly", _MONTHS | _SEASONS)
named_rules.words("Season", _SEASONS)
named_rules.words("Weekly", _WEEKLY)
named_rules.words("Plural", PLURALS)
named_rules.words("Decade", {str(year): year for year in range(1900, 2100, 10)})
named_rules.constant("Cycle", _WEEKLY["weekend"], "the weekend")
named_rules.same("Cycle", "Yearly", "Weekly", "Monthly")
named_rules.same("Yearly", "the Season")


@named_rules.add("Yearly", "the month of Month")
def _month(today: date, month: int) -> Cycle:
    return _each_year(month, 1, Doubt.NONE)


@named_rules.add(
    "Yearly", "the? Day of|-|/? Month", "the? Ordinal:day day of Month", "Month the|-|/? Day"
)
def _day_of_month(today: date, day: int, month: int) -> Cycle:
    return Cycle("year", lambda first: day_of(first.year, month, day), relative=False)


@named_rules.add("Yearly", "Digits:one / Digits:other Order")
def _slashed(today: date, one: int, other: int, order: Order) -> Cycle | None:
    is_day_first = one > 12 or (order == "dmy" and other <= 12)
    day, month = (one, other) if is_day_first else (other, one)
    doubt = Doubt.FRACTION if (one, other) in _FRACTIONS else Doubt.DAY
    return (
        None if (one, other) in _IDIOMS else _day_of_month(today, day, month)._replace(doubt=doubt)
    )


@named_rules.add("Quarter", "q Digits:nth", "the? Ordinal:nth quarter")
def _quarter(today: date, nth: int) -> Cycle | None:
    return _each_year(3 * nth - 2, 3, Doubt.SEASON, relative=True) if 1 <= nth <= 4 else None


@named_rules.add("Half", "h Digits:nth", "the? Ordinal:nth half")
def _half(today: date, nth: int) -> Cycle | None:
    return _each_year(6 * nth - 5, 6, Doubt.NONE) if nth in (1, 2) else None


@named_rules.add("Yearly", "q Digits:nth")
def _bare_quarter(today: date, nth: int) -> Cycle | None:
    """Without its year, "the first quarter" is as likely part of a game."""
    return _quarter(today, nth)


@named_rules.add("Monthly", "the? Digits:day st|nd|rd|th")
def _monthly(today: date, day: int) -> Cycle:
    return Cycle("month", lambda first: day_of(first.year, first.month, day), Doubt.DAY)


@named_rules.add("Monthly", "the Ordinal:day")
def _monthly_in_words(today: date, day: int) -> Cycle | None:
    """In words, the first few are seldom days."""
    return _monthly(today, day) if day > 3 else None


@named_rules.add("Simple", "Year - Digits:month - Digits:day", "Year / Digits:month / Digits:day")
@named_rules.add("Simple", "Year . Pair:month . Pair:day", "Year -|/ Month -|/ Digits:day")
@named_rules.add("Simple", "Digits:day -|/ Month -|/ ShortYear:year")
def _whole(today: date, year: int, month: int, day: int) -> Reading | None:
    return certain(day_of(year, month, day), relative=False)


@named_rules.add("Simple", "Digits:one / Digits:other / Year Order")
@named_rules.add("Simple", "Digits:one - Digits:other - Year Order")
@named_rules.add("Simple", "Digits:one / Digits:other / ShortYear:year Order")
def _in_either_order(today: date, year: int, one: int, other: int, order: Order) -> Reading | None:
    """`order` counts only where both orders give a day."""
    day_first, month_first = _whole(today, year, other, one), _whole(today, year, one, other)
    return (day_first or month_first) if order == "dmy" else (month_first or day_first)


@named_rules.add("Simple", "Digits:one . Digits:other . Year")
def _with_stops(today: date, year: int, one: int, other: int) -> Reading | None:
    return _in_either_order(today, year, one, other, "dmy")


@named_rules.add("Simple", "Cycle")
def _nearest(today: date, cycle: Cycle) -> Reading | None:
    return nearest(cycle, today)


@named_rules.add("WhichYear", "Year", "EarlyYear:year", "' ShortYear:year", "the year Year")
def _numbered_year(today: date, year: int) -> Reading | None:
    return certain(months(year, 1, 12), relative=False)


@named_rules.add("WhichYear", "Step year")
def _stepped_year(today: date, step: int) -> Reading | None:
    return certain(period(today, "year", step))


@named_rules.add("Simple", "Yearly ,|of|in|-|/? WhichYear:year")
@named_rules.add(
    "Simple", "Quarter:yearly ,|of|-|/? WhichYear:year", "Half:yearly of|-? WhichYear:year"
)
def _in_year(today: date, yearly: Cycle, year: Reading) -> Reading | None:
    return certain(yearly.within(year.past.first), relative=year.relative)


@named_rules.add("Simple", "Yearly of ShortYear:year")
def _in_short_year(today: date, yearly: Cycle, year: int) -> Reading | None:
    return certain(yearly.within(date(year, 1, 1)), relative=False)


@named_rules.add("Simple", "Quarter:yearly of the year", "Half:yearly of the year")
def _in_this_year(today: date, yearly: Cycle) -> Reading | None:
    return certain(yearly.turn(today))


@named_rules.add("Simple", "Year -? q Digits:nth")
def _year_and_quarter(today: date, year: int, nth: int) -> Reading | None:
    return certain(months(year, 3 * nth - 2, 3), relative=False) if 1 <= nth <= 4 else None


@named_rules.add("Simple", "Year")
def _year(today: date, year: int) -> Reading | None:
    return certain(months(year, 1, 12), Doubt.YEAR, relative=False)


named_rules.add("Simple", "the year Year")(_numbered_year)


@named_rules.add("Simple", "Pair:month / Year", "Year - Pair:month")
def _numbered_month(today: date, year: int, month: int) -> Reading | None:
    return certain(months(year, month), Doubt.YEAR, relative=False) if 1 <= month <= 12 else None


@named_rules.add("Simple", "the? Decade s|'s")
def _decade(today: date, decade: int) -> Reading | None:
    return certain(months(decade, 1, 120), Doubt.DECADE, relative=False)


@named_rules.add("ShortDecade", "'? Pair s|'s")
def _short_decade(today: date, pair: int) -> Reading | None:
    """Lower ones are more often ages, and of no clear century."""
    return _decade(today, 1900 + pair) if pair >= 50 and pair % 10 == 0 else None


named_rules.same("Simple", "the ShortDecade")


# MERGED language/dates/holidays: The days of the holidays in `words/holidays.txt`.

holiday_rules = Rules()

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
    holiday_rules.constant(
        "Holiday", Cycle("year", partial(_holiday, _when), Doubt.HOLIDAY), " ".join(_name)
    )


@holiday_rules.add("Yearly", "Holiday weekend")
def _long_weekend(today: date, holiday: Cycle) -> Cycle:
    """The holiday, the nearest Saturday and Sunday, and the days between."""

    def within(first: date) -> Days | None:
        if (days := holiday.within(first)) is None:
            return None
        weekend = run(nth_weekday(run(days.first - timedelta(3)), 5, 1), 2)
        return Days(min(days.first, weekend.first), max(days.last, weekend.last))

    return holiday._replace(within=within)


holiday_rules.same("Yearly", "Holiday")
