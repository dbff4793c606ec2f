"""Rules over tokens, and their parser.

A pattern is a row of items. An item is some words, as in `ago|back`, or a symbol, as in `Month`,
and a final `?` makes it optional. A rule's function gets today's date, and each symbol's value
under the symbol's name in lower case, or under another, as in `Date:end`. None is a refusal. A
pattern may also end with `Order`, which takes no word, and gives the order of day and month.

No symbol may contain itself. A phrase therefore has a greatest length, and time is linear.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from bethink.nlp.dates.spans import DAYS_IN, Days, Unit, period
from bethink.nlp.dates.timestamps import WEEKDAY, Order

# MERGED language/dates/grammar: Rules over tokens, and their parser.
#
# A pattern is a row of items. An item is some words, as in `ago|back`, or a symbol, as in `Month`,
# and a final `?` makes it optional. A rule's function gets today's date, and each symbol's value
# under the symbol's name in lower case, or under another, as in `Date:end`. None is a refusal. A
# pattern may also end with `Order`, which takes no word, and gives the order of day and month.
#
# No symbol may contain itself. A phrase therefore has a greatest length, and time is linear.

Action = Callable[..., object]
Parse = tuple[int, Any]
"""Where a phrase ends, and its value."""

_A = TypeVar("_A", bound=Action)


class _Item(NamedTuple):
    words: frozenset[str]
    symbol: str
    name: str
    optional: bool


class _Rule(NamedTuple):
    symbol: str
    items: tuple[_Item, ...]
    action: Action


class Rules:
    """Of two rules that take the same words, the earlier is preferred."""

    def __init__(self) -> None:
        self.rules: list[_Rule] = []
        self.tables: dict[str, Mapping[str, object]] = {}

    def words(self, symbol: str, values: Mapping[str, object]) -> None:
        self.tables[symbol] = values

    def add(self, symbol: str, *patterns: str) -> Callable[[_A], _A]:
        def register(action: _A) -> _A:
            for pattern in patterns:
                self.rules.append(_Rule(symbol, tuple(map(_item, pattern.split())), action))
            return action

        return register

    def constant(self, symbol: str, value: object, *patterns: str) -> None:
        self.add(symbol, *patterns)(lambda today: value)

    def same(self, symbol: str, *patterns: str) -> None:
        """For patterns that mean what their one symbol means."""
        self.add(symbol, *patterns)(lambda today, **values: next(iter(values.values())))


def _item(spelling: str) -> _Item:
    body = spelling.removesuffix("?")
    if not body[0].isupper():
        return _Item(frozenset(body.split("|")), "", "", body != spelling)
    symbol, _, name = body.partition(":")
    return _Item(frozenset(), symbol, name or symbol.lower(), body != spelling)


class Grammar:
    """For each symbol, the rules that can begin with each word."""

    def __init__(self, parts: Iterable[Rules]) -> None:
        self.tables: dict[str, Mapping[str, object]] = defaultdict(dict)
        self._rules: dict[str, list[_Rule]] = defaultdict(list)
        for part in parts:
            self.tables.update(part.tables)
            for rule in part.rules:
                self._rules[rule.symbol].append(rule)
        self.words = frozenset().union(
            *self.tables.values(),
            *(
                item.words
                for rules in self._rules.values()
                for rule in rules
                for item in rule.items
            ),
        )
        """All that a phrase can be made of."""
        self.openers: dict[str, dict[str, list[_Rule]]] = {}
        for symbol in {*self.tables, *self._rules}:
            self._index(symbol)

    def _index(self, symbol: str) -> dict[str, list[_Rule]]:
        if symbol not in self.openers:
            openers: dict[str, list[_Rule]] = {word: [] for word in self.tables[symbol]}
            for rule in self._rules[symbol]:
                for word in self._first_words(rule):
                    openers.setdefault(word, []).append(rule)
            self.openers[symbol] = openers
        return self.openers[symbol]

    def _first_words(self, rule: _Rule) -> set[str]:
        words: set[str] = set()
        for item in rule.items:
            words.update(self._index(item.symbol) if item.symbol else item.words)
            if not item.optional:
                break
        return words


class Parser:
    """Finds every way to read a symbol at a place in one text, and finds it once."""

    def __init__(self, grammar: Grammar, words: Sequence[str], today: date, order: Order) -> None:
        self._grammar, self._today, self._order = grammar, today, order
        self._words = [*words, ""]
        self._known: dict[tuple[str, int], list[Parse]] = {}

    def parses(self, symbol: str, at: int) -> Sequence[Parse]:
        if symbol == "Order":
            return [(at, self._order)]
        word = self._words[at]
        rules = self._grammar.openers[symbol].get(word)
        if rules is None:
            return ()
        found = self._known.get((symbol, at))
        if found is None:
            table = self._grammar.tables[symbol]
            found = self._known[symbol, at] = [(at + 1, table[word])] if word in table else []
            for rule in rules:
                for end, values in self._matches(rule, at):
                    if (value := self._value(rule, values)) is not None:
                        found.append((end, value))
        return found

    def _matches(self, rule: _Rule, start: int) -> list[tuple[int, dict[str, object]]]:
        states: list[tuple[int, dict[str, object]]] = [(start, {})]
        for words, symbol, name, optional in rule.items:
            advanced = []
            for at, values in states:
                if symbol:
                    for end, value in self.parses(symbol, at):
                        advanced.append((end, {**values, name: value}))
                elif self._words[at] in words:
                    advanced.append((at + 1, values))
            states = advanced + states if optional else advanced
            if not states:
                break
        return states

    def _value(self, rule: _Rule, values: dict[str, object]) -> object:
        try:
            return rule.action(self._today, **values)
        except (ValueError, OverflowError):
            return None  # a day outside the years 1 to 9999, which `date` cannot hold


# MERGED language/dates/tokens: Text cut into letters, digits and marks, so that "3rd" and "3 rd" are alike to the grammar.

BREAK = "\n"
"""The word of a token that ends a sentence or a line."""

_TOKEN = re.compile(r"[^\W0-9_]+|[0-9]+|(?<=\w)['’][sS]\b|\n|\S")
_BEFORE_FIGURES = re.compile(r",? ?[0-9]{1,2}[/-][0-9]")
_ALIKE = {"’": "'", "’s": "'s", "–": "-", "~": "-", "!": BREAK, "?": BREAK, ";": BREAK}
_SHORT_MONTHS = {
    "jan",
    "feb",
    "mar",
    "apr",
    "jun",
    "jul",
    "aug",
    "sep",
    "sept",
    "oct",
    "nov",
    "dec",
}


class Token(NamedTuple):
    word: str
    """In lower case."""
    start: int
    end: int


def has_any(text: str, words: frozenset[str]) -> bool:
    """Much cheaper than making the tokens."""
    return not words.isdisjoint(_TOKEN.findall(text.lower()))


def tokens(text: str) -> list[Token]:
    found: list[Token] = []
    for match in _TOKEN.finditer(text):
        word, (start, end) = match[0].lower(), match.span()
        if word == ".":
            previous = found[-1].word if found else ""
            if previous in _SHORT_MONTHS and text[end : end + 2].lstrip(" ")[:1].isdigit():
                continue
            if WEEKDAY.fullmatch(previous) and _BEFORE_FIGURES.match(text, end):  # "Tue., 3/4"
                continue
            if previous != "st" and not text[end : end + 1].isalnum():
                word = BREAK
        found.append(Token(_ALIKE.get(word, word), start, end))
    return found


# MERGED language/dates/readings: What a phrase means before its surroundings are weighed.

_MAX_TURNS = 9  # a 29 February can be eight years from the next


class Doubt(Enum):
    """How the same words could be something other than a date."""

    NONE = auto()
    NAME = auto()  # "a Friday"
    MONTH = auto()  # "April said"
    SEASON = auto()  # "spring water"
    HOLIDAY = auto()  # "an Easter egg"
    WEEKEND = auto()  # "the weekend rate"
    DAY = auto()  # "the 3rd floor", "sat down", "7/10 stars"
    FRACTION = auto()  # "by 1/2"
    YEAR = auto()  # "2000 words"
    YEARS = auto()  # "2000-2050 calories"
    DECADE = auto()  # "highs in the 90s"
    SERIES = auto()  # "my last week"
    WINDOW = auto()  # "the next week, we left"
    ELAPSED = auto()  # "built in two weeks"
    CHANGE = auto()  # "moved from Monday to Friday"
    LENGTH = auto()  # "22 days from 10 January to 1 February"
    HABIT = auto()  # "open Monday to Friday"


class Cycle(NamedTuple):
    """Days that come round each week, month or year."""

    unit: Unit
    within: Callable[[date], Days | None]
    """The turn that begins in the week, month or year with this first day, if there is one."""
    doubt: Doubt = Doubt.NONE
    relative: bool = True

    def turn(self, day: date, steps: int = 0) -> Days | None:
        return self.within(period(day, self.unit, steps).first)

    def begun(self, day: date) -> Iterator[Days]:
        """The turns that begin on or before the day, latest first."""
        return (days for days in self._turns(day, range(0, -_MAX_TURNS, -1)) if days.first <= day)

    def unfinished(self, day: date) -> Iterator[Days]:
        """The turns that end on or after the day, earliest first."""
        return (days for days in self._turns(day, range(-1, _MAX_TURNS)) if days.last >= day)

    def previous(self, day: date) -> Days | None:
        return next((days for days in self.begun(day) if days.last < day), None)

    def following(self, day: date) -> Days | None:
        return next((days for days in self.unfinished(day) if days.first > day), None)

    def _turns(self, day: date, steps: Iterable[int]) -> Iterator[Days]:
        return filter(None, (self.turn(day, step) for step in steps))


class Reading(NamedTuple):
    past: Days
    future: Days
    relative: bool = True
    doubt: Doubt = Doubt.NONE
    cycle: Cycle | None = None
    """Kept while the words leave the turn open, so that the other end of a range can settle it."""


def certain(
    days: Days | None, doubt: Doubt = Doubt.NONE, *, relative: bool = True
) -> Reading | None:
    return Reading(days, days, relative, doubt) if days else None


def either(past: Days | None, future: Days | None, *, relative: bool) -> Reading | None:
    return Reading(past, future, relative) if past and future else None


def nearest(cycle: Cycle, today: date) -> Reading | None:
    """The latest turn that has begun, and the first that is not over."""
    past, future = next(cycle.begun(today), None), next(cycle.unfinished(today), None)
    if cycle.unit == "week" and past == (today, today):  # the speaker would have said "today"
        past, future = cycle.previous(today), cycle.following(today)
    return Reading(past, future, cycle.relative, cycle.doubt, cycle) if past and future else None


def current(cycle: Cycle, today: date) -> Reading | None:
    """For "this": the turn of this week or year, or one just across its edge."""
    past, future = next(cycle.begun(today), None), next(cycle.unfinished(today), None)
    if not past or not future:
        return None
    own, reach = cycle.turn(today), DAYS_IN[cycle.unit] // 2
    if past != own and (today - past.last).days > reach:
        past = future
    elif future != own and (future.first - today).days > reach:
        future = past
    return Reading(past, future)


def mapped(reading: Reading, change: Callable[[Days], Days | None], today: date) -> Reading | None:
    """Such as the end of a month. That of "June" is the latest that has itself begun."""
    if (cycle := reading.cycle) is None or cycle.unit == "week":
        return either(change(reading.past), change(reading.future), relative=reading.relative)

    def within(first: date) -> Days | None:
        days = cycle.within(first)
        return change(days) if days else None

    return nearest(Cycle(cycle.unit, within, relative=cycle.relative), today)
