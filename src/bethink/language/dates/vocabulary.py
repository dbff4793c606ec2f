"""The smallest parts of a date: numbers, names, and amounts of time."""

from datetime import date
from typing import NamedTuple

from bethink.language.dates.grammar import Rules
from bethink.language.dates.spans import Unit
from bethink.language.lexicon import rows
from bethink.language.times import MONTHS, WEEKDAYS

rules = Rules()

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

rules.words("Digits", _PADDED | {str(number): number for number in range(10)})
rules.words("Pair", _PADDED)
rules.words("Number", _CARDINALS | {str(number): number for number in range(1, 366)})
rules.words("Tens", {word: number for word, number in _CARDINALS.items() if number >= 20})
rules.words("Ones", {word: number for word, number in _CARDINALS.items() if number < 10})
rules.words("Nth", ORDINALS)
rules.words("Year", YEARS)
rules.words("EarlyYear", {str(year): year for year in range(1600, 1900)})  # never on its own
rules.words("Month", MONTH_NAMES | SHORT_MONTHS)
rules.words("Weekday", WEEKDAY_NAMES | SHORT_WEEKDAYS)
rules.words("Unit", UNITS)
rules.words("Units", _PLURAL_UNITS)
rules.words("Calendar", {unit: unit for unit in ("week", "month", "quarter", "year")})
rules.words("Step", {"last": -1, "previous": -1, "this": 0, "current": 0, "next": 1})
rules.words("Side", {"before": -1, "after": 1})

rules.same("Ordinal", "Digits st|nd|rd|th", "Nth")
rules.same("Day", "Ordinal", "Digits")

rules.constant("Count", (1, 1), "a|an")
rules.constant("Count", (2, 3), "a? couple of?")
rules.constant("Count", (2, 5), "a? few")
rules.constant("Count", (3, 7), "several")
rules.constant("Count", (12, 12), "a dozen")
rules.constant("Amount", Amount(6, 6, "month"), "half a year")


@rules.add("Number", "Tens -? Ones")
@rules.add("Ordinal", "Tens -? Nth:ones")
def _compound(today: date, tens: int, ones: int) -> int | None:
    return tens + ones if ones < 10 else None


@rules.add("ShortYear", "Pair")
def _short_year(today: date, pair: int) -> int:
    """From 79 years before this one to 20 after."""
    return today.year + 20 - (today.year + 20 - pair) % 100


@rules.add("Count", "Number", "Number or|to|- Number:most")
def _count(today: date, number: int, most: int = 0) -> tuple[int, int] | None:
    return (number, most or number) if not most or number < most <= 2 * number + 1 else None


@rules.add("Plain", "Count Unit")
def _plain(today: date, count: tuple[int, int], unit: Amount) -> Amount:
    return Amount(count[0] * unit.least, count[1] * unit.most, unit.unit)


rules.same("Amount", "Plain")


@rules.add("Amount", "Plain and|,? Plain:rest")
def _mixed(today: date, plain: Amount, rest: Amount) -> Amount | None:
    size, unit = _SMALLER.get(plain.unit, (0, None))
    if unit != rest.unit:
        return None
    return Amount(plain.least * size + rest.least, plain.most * size + rest.most, rest.unit)


@rules.add("Amount", "Count Unit and a half", "Count and a half Unit", "Count . 5 Unit")
def _and_a_half(today: date, count: tuple[int, int], unit: Amount) -> Amount:
    least, most, whole = _plain(today, count, unit)
    if whole not in _SMALLER:
        return Amount(least, most + unit.most, whole)
    size, smaller = _SMALLER[whole]
    half = unit.most * size
    return Amount(least * size + half // 2, most * size + (half + 1) // 2, smaller)
