"""Grammar rules for dates named by the calendar: "Friday", "3 March", "Easter 2019", "3/14/2024".

The rules for the numbers, names and amounts that all dates are made of are here too. The syntax of
a rule is described in `grammar`.
"""

from datetime import date, timedelta
from functools import partial
from typing import NamedTuple

from bethink.nlp.dates.grammar import (
    Cycle,
    DateReading,
    Doubt,
    RuleSet,
    fixed_reading,
    nearest_reading,
)
from bethink.nlp.dates.spans import (
    Days,
    Unit,
    calendar_period,
    day_span,
    month_span,
    nth_weekday,
    single_day,
)
from bethink.nlp.dates.timestamps import MONTHS, WEEKDAYS, DateOrder
from bethink.nlp.text.lexicon import word_rows

# Vocabulary: numbers, names and amounts of time.

vocabulary_rules = RuleSet()

_CARDINALS = {word: int(number) for number, word, _ in word_rows("numbers")}
ORDINALS = {word: int(number) for number, _, word in word_rows("numbers")}
YEARS = {str(year): year for year in range(1900, 2100)}
MONTH_NAMES = {name: number for number, name in enumerate(MONTHS, 1)}
SHORT_MONTHS = {name[:3]: number for name, number in MONTH_NAMES.items()} | {"sept": 9}
WEEKDAY_NAMES = {name: number for number, name in enumerate(WEEKDAYS)}
SHORT_WEEKDAYS = {name[:3]: number for name, number in WEEKDAY_NAMES.items()}
SHORT_WEEKDAYS |= {"tues": 1, "weds": 2, "thur": 3, "thurs": 3}
SEASONS = {
    "spring": 3,
    "summer": 6,
    "autumn": 9,
    "fall": 9,
    "winter": 12,
}  # in the northern hemisphere
DAY_PARTS = "morning|afternoon|evening|night"


class Amount(NamedTuple):
    """A length of time. In a vague one, such as "a few days", the minimum and maximum differ."""

    minimum: int
    maximum: int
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
_SUBUNITS: dict[Unit, tuple[int, Unit]] = {"year": (12, "month"), "week": (7, "day")}
_PADDED = {f"{number:02}": number for number in range(100)}

vocabulary_rules.add_words("Digits", _PADDED | {str(number): number for number in range(10)})
vocabulary_rules.add_words("Pair", _PADDED)
vocabulary_rules.add_words("Number", _CARDINALS | {str(number): number for number in range(1, 366)})
vocabulary_rules.add_words(
    "Tens", {word: number for word, number in _CARDINALS.items() if number >= 20}
)
vocabulary_rules.add_words(
    "Ones", {word: number for word, number in _CARDINALS.items() if number < 10}
)
vocabulary_rules.add_words("Nth", ORDINALS)
vocabulary_rules.add_words("Year", YEARS)
# An early year counts only as part of a longer date.
vocabulary_rules.add_words("EarlyYear", {str(year): year for year in range(1600, 1900)})
vocabulary_rules.add_words("Month", MONTH_NAMES | SHORT_MONTHS)
vocabulary_rules.add_words("Weekday", WEEKDAY_NAMES | SHORT_WEEKDAYS)
vocabulary_rules.add_words("Unit", UNITS)
vocabulary_rules.add_words("Units", _PLURAL_UNITS)
vocabulary_rules.add_words(
    "Calendar", {unit: unit for unit in ("week", "month", "quarter", "year")}
)
vocabulary_rules.add_words("Step", {"last": -1, "previous": -1, "this": 0, "current": 0, "next": 1})
vocabulary_rules.add_words("Side", {"before": -1, "after": 1})

vocabulary_rules.add_alias("Ordinal", "Digits st|nd|rd|th", "Nth")
vocabulary_rules.add_alias("Day", "Ordinal", "Digits")

vocabulary_rules.add_constant("Count", (1, 1), "a|an")
vocabulary_rules.add_constant("Count", (2, 3), "a? couple of?")
vocabulary_rules.add_constant("Count", (2, 5), "a? few")
vocabulary_rules.add_constant("Count", (3, 7), "several")
vocabulary_rules.add_constant("Count", (12, 12), "a dozen")
vocabulary_rules.add_constant("Amount", Amount(6, 6, "month"), "half a year")


@vocabulary_rules.add("Number", "Tens -? Ones")
@vocabulary_rules.add("Ordinal", "Tens -? Nth:ones")
def _compound_number(today: date, tens: int, ones: int) -> int | None:
    return tens + ones if ones < 10 else None


@vocabulary_rules.add("ShortYear", "Pair")
def _short_year(today: date, pair: int) -> int:
    """Expand two digits to a year from 79 years before this one to 20 years after it."""
    return today.year + 20 - (today.year + 20 - pair) % 100


@vocabulary_rules.add("Count", "Number", "Number or|to|- Number:upper")
def _count(today: date, number: int, upper: int = 0) -> tuple[int, int] | None:
    """Read a number, or a narrow range such as "2 or 3", as a minimum and a maximum."""
    return (number, upper or number) if not upper or number < upper <= 2 * number + 1 else None


@vocabulary_rules.add("Plain", "Count Unit")
def _simple_amount(today: date, count: tuple[int, int], unit: Amount) -> Amount:
    return Amount(count[0] * unit.minimum, count[1] * unit.maximum, unit.unit)


vocabulary_rules.add_alias("Amount", "Plain")


@vocabulary_rules.add("Amount", "Plain and|,? Plain:rest")
def _mixed_amount(today: date, plain: Amount, rest: Amount) -> Amount | None:
    """Read an amount in two units, such as "a year and 3 months", in the smaller unit."""
    size, unit = _SUBUNITS.get(plain.unit, (0, None))
    if unit != rest.unit:
        return None
    return Amount(
        plain.minimum * size + rest.minimum, plain.maximum * size + rest.maximum, rest.unit
    )


@vocabulary_rules.add("Amount", "Count Unit and a half", "Count and a half Unit", "Count . 5 Unit")
def _and_a_half(today: date, count: tuple[int, int], unit: Amount) -> Amount:
    minimum, maximum, whole = _simple_amount(today, count, unit)
    if whole not in _SUBUNITS:
        return Amount(minimum, maximum + unit.maximum, whole)
    size, smaller = _SUBUNITS[whole]
    half = unit.maximum * size
    return Amount(minimum * size + half // 2, maximum * size + (half + 1) // 2, smaller)


# Calendar dates.

calendar_rules = RuleSet()

_AMBIGUOUS_MONTHS = {"march", "april", "may", "june", "august", *SHORT_MONTHS}
_FRACTIONS = {(1, 2), (1, 3), (2, 3), (1, 4), (3, 4), (1, 5), (1, 8), (1, 10)}
_IDIOMS = {(24, 7), (9, 11)}


def _each_year(month: int, length: int, doubt: Doubt, *, relative: bool = False) -> Cycle:
    return Cycle("year", lambda first: month_span(first.year, month, length), doubt, relative)


def _each_week(weekday: int, length: int, doubt: Doubt) -> Cycle:
    return Cycle("week", lambda first: day_span(first + timedelta(weekday), length), doubt)


_MONTHS = {
    name: _each_year(number, 1, Doubt.MONTH if name in _AMBIGUOUS_MONTHS else Doubt.NAME)
    for name, number in (MONTH_NAMES | SHORT_MONTHS).items()
}
_SEASONS = {
    name: _each_year(month, 3, Doubt.SEASON, relative=True) for name, month in SEASONS.items()
}
_WEEKLY = {name: _each_week(n, 1, Doubt.NAME) for name, n in WEEKDAY_NAMES.items()}
_WEEKLY["weekend"] = _each_week(5, 2, Doubt.WEEKEND)
PLURALS = {f"{name}s": cycle for name, cycle in (_SEASONS | _WEEKLY).items()}
_WEEKLY |= {name: _each_week(n, 1, Doubt.DAY) for name, n in SHORT_WEEKDAYS.items()}

calendar_rules.add_words("Yearly", _MONTHS | _SEASONS)
calendar_rules.add_words("Season", _SEASONS)
calendar_rules.add_words("Weekly", _WEEKLY)
calendar_rules.add_words("Plural", PLURALS)
calendar_rules.add_words("Decade", {str(year): year for year in range(1900, 2100, 10)})
calendar_rules.add_constant("Cycle", _WEEKLY["weekend"], "the weekend")
calendar_rules.add_alias("Cycle", "Yearly", "Weekly", "Monthly")
calendar_rules.add_alias("Yearly", "the Season")


@calendar_rules.add("Yearly", "the month of Month")
def _month(today: date, month: int) -> Cycle:
    return _each_year(month, 1, Doubt.NONE)


@calendar_rules.add(
    "Yearly", "the? Day of|-|/? Month", "the? Ordinal:day day of Month", "Month the|-|/? Day"
)
def _day_of_month(today: date, day: int, month: int) -> Cycle:
    return Cycle("year", lambda first: single_day(first.year, month, day), relative=False)


@calendar_rules.add("Yearly", "Digits:one / Digits:other Order")
def _day_and_month_in_numbers(today: date, one: int, other: int, order: DateOrder) -> Cycle | None:
    if (one, other) in _IDIOMS:
        return None
    is_day_first = one > 12 or (order == "dmy" and other <= 12)
    day, month = (one, other) if is_day_first else (other, one)
    doubt = Doubt.FRACTION if (one, other) in _FRACTIONS else Doubt.DAY
    return _day_of_month(today, day, month)._replace(doubt=doubt)


@calendar_rules.add("Quarter", "q Digits:nth", "the? Ordinal:nth quarter")
def _quarter(today: date, nth: int) -> Cycle | None:
    return _each_year(3 * nth - 2, 3, Doubt.SEASON, relative=True) if 1 <= nth <= 4 else None


@calendar_rules.add("Half", "h Digits:nth", "the? Ordinal:nth half")
def _half(today: date, nth: int) -> Cycle | None:
    return _each_year(6 * nth - 5, 6, Doubt.NONE) if nth in (1, 2) else None


@calendar_rules.add("Yearly", "q Digits:nth")
def _bare_quarter(today: date, nth: int) -> Cycle | None:
    """Accept only "Q1" without a year, because "the first quarter" may be part of a game."""
    return _quarter(today, nth)


@calendar_rules.add("Monthly", "the? Digits:day st|nd|rd|th")
def _monthly(today: date, day: int) -> Cycle:
    return Cycle("month", lambda first: single_day(first.year, first.month, day), Doubt.DAY)


@calendar_rules.add("Monthly", "the Ordinal:day")
def _monthly_in_words(today: date, day: int) -> Cycle | None:
    """Accept "the fourth" and later. "The first" to "the third" are seldom days."""
    return _monthly(today, day) if day > 3 else None


@calendar_rules.add(
    "Simple", "Year - Digits:month - Digits:day", "Year / Digits:month / Digits:day"
)
@calendar_rules.add("Simple", "Year . Pair:month . Pair:day", "Year -|/ Month -|/ Digits:day")
@calendar_rules.add("Simple", "Digits:day -|/ Month -|/ ShortYear:year")
def _full_date(today: date, year: int, month: int, day: int) -> DateReading | None:
    return fixed_reading(single_day(year, month, day), relative=False)


@calendar_rules.add("Simple", "Digits:one / Digits:other / Year Order")
@calendar_rules.add("Simple", "Digits:one - Digits:other - Year Order")
@calendar_rules.add("Simple", "Digits:one / Digits:other / ShortYear:year Order")
def _in_either_order(
    today: date, year: int, one: int, other: int, order: DateOrder
) -> DateReading | None:
    """Read a date in numbers. `order` matters only if both orders give a valid day."""
    day_first, month_first = (
        _full_date(today, year, other, one),
        _full_date(today, year, one, other),
    )
    return (day_first or month_first) if order == "dmy" else (month_first or day_first)


@calendar_rules.add("Simple", "Digits:one . Digits:other . Year")
def _with_full_stops(today: date, year: int, one: int, other: int) -> DateReading | None:
    return _in_either_order(today, year, one, other, "dmy")


@calendar_rules.add("Simple", "Cycle")
def _bare_cycle(today: date, cycle: Cycle) -> DateReading | None:
    return nearest_reading(cycle, today)


@calendar_rules.add("WhichYear", "Year", "EarlyYear:year", "' ShortYear:year", "the year Year")
def _numbered_year(today: date, year: int) -> DateReading | None:
    return fixed_reading(month_span(year, 1, 12), relative=False)


@calendar_rules.add("WhichYear", "Step year")
def _stepped_year(today: date, step: int) -> DateReading | None:
    return fixed_reading(calendar_period(today, "year", step))


@calendar_rules.add("Simple", "Yearly ,|of|in|-|/? WhichYear:year")
@calendar_rules.add(
    "Simple", "Quarter:yearly ,|of|-|/? WhichYear:year", "Half:yearly of|-? WhichYear:year"
)
def _in_year(today: date, yearly: Cycle, year: DateReading) -> DateReading | None:
    return fixed_reading(yearly.within(year.past.first), relative=year.relative)


@calendar_rules.add("Simple", "Yearly of ShortYear:year")
def _in_short_year(today: date, yearly: Cycle, year: int) -> DateReading | None:
    return fixed_reading(yearly.within(date(year, 1, 1)), relative=False)


@calendar_rules.add("Simple", "Quarter:yearly of the year", "Half:yearly of the year")
def _in_this_year(today: date, yearly: Cycle) -> DateReading | None:
    return fixed_reading(yearly.occurrence(today))


@calendar_rules.add("Simple", "Year -? q Digits:nth")
def _year_and_quarter(today: date, year: int, nth: int) -> DateReading | None:
    return (
        fixed_reading(month_span(year, 3 * nth - 2, 3), relative=False) if 1 <= nth <= 4 else None
    )


@calendar_rules.add("Simple", "Year")
def _year(today: date, year: int) -> DateReading | None:
    return fixed_reading(month_span(year, 1, 12), Doubt.YEAR, relative=False)


calendar_rules.add("Simple", "the year Year")(_numbered_year)


@calendar_rules.add("Simple", "Pair:month / Year", "Year - Pair:month")
def _numbered_month(today: date, year: int, month: int) -> DateReading | None:
    return (
        fixed_reading(month_span(year, month), Doubt.YEAR, relative=False)
        if 1 <= month <= 12
        else None
    )


@calendar_rules.add("Simple", "the? Decade s|'s")
def _decade(today: date, decade: int) -> DateReading | None:
    return fixed_reading(month_span(decade, 1, 120), Doubt.DECADE, relative=False)


@calendar_rules.add("ShortDecade", "'? Pair s|'s")
def _short_decade(today: date, pair: int) -> DateReading | None:
    """Accept "the 50s" and later. Lower ones are more often ages, and have no clear century."""
    return _decade(today, 1900 + pair) if pair >= 50 and pair % 10 == 0 else None


calendar_rules.add_alias("Simple", "the ShortDecade")


# The holidays listed in text/words/holidays.txt.

holiday_rules = RuleSet()

HOLIDAY_KEYWORDS = frozenset(
    word
    for _, *name in word_rows("holidays")
    for word in [item for item in name if item[0].isalpha() and item[-1] != "?"][-1].split("|")
)
"""Every holiday's name contains at least one of these words."""


def _easter(year: int) -> date:
    """Return Easter Sunday, the Sunday after the full moon of the Gregorian tables."""
    golden, century = year % 19, year // 100
    moon = (19 * golden + 15 + century - century // 4 - (8 * century + 13) // 25) % 30
    if moon == 29 or (moon == 28 and golden > 10):
        moon -= 1
    full = date(year, 3, 21) + timedelta(moon)
    return full + timedelta(7 - full.isoweekday() % 7)


def _holiday_in_year(when: str, first: date) -> Days:
    """Return a holiday's day in the year of `first`. `when` is its rule in holidays.txt."""
    rule, _, later = when.partition("+")
    match rule.split("/"):
        case [month, weekday, nth]:
            day = nth_weekday(month_span(first.year, int(month)), WEEKDAYS.index(weekday), int(nth))
        case [month, number]:
            day = date(first.year, int(month), int(number))
        case _:
            day = _easter(first.year)
    return day_span(day + timedelta(int(later or 0)))


for _when, *_name in word_rows("holidays"):
    holiday_rules.add_constant(
        "Holiday", Cycle("year", partial(_holiday_in_year, _when), Doubt.HOLIDAY), " ".join(_name)
    )


@holiday_rules.add("Yearly", "Holiday weekend")
def _long_weekend(today: date, holiday: Cycle) -> Cycle:
    """Span the holiday, the nearest Saturday and Sunday, and the days between them."""

    def within(first: date) -> Days | None:
        if (days := holiday.within(first)) is None:
            return None
        weekend = day_span(nth_weekday(day_span(days.first - timedelta(3)), 5, 1), 2)
        return Days(min(days.first, weekend.first), max(days.last, weekend.last))

    return holiday._replace(within=within)


holiday_rules.add_alias("Yearly", "Holiday")
