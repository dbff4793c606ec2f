"""The machinery of the date grammar: tokens, rules, their parser, and the values they yield.

A rule's pattern is a sequence of items. An item is either a choice of words, as in `ago|back`, or a
symbol, as in `Month`, and a final `?` makes it optional. The rule's function receives today's date,
and each symbol's value as a keyword argument. The keyword is the symbol's name in lower case,
unless the pattern gives another, as in `Date:end`. The function returns None to reject the match. A
pattern may end with `Order`, which consumes no word and supplies the order of day and month.

No symbol may contain itself. The length of a phrase is therefore bounded, and parsing takes linear
time.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from bethink.nlp.dates.spans import DAYS_PER_UNIT, Days, Unit, calendar_period
from bethink.nlp.dates.timestamps import MONTHS, WEEKDAY_PATTERN, DateOrder

BREAK = "\n"
"""The word of a token that ends a sentence or a line."""

_TOKEN = re.compile(r"[^\W0-9_]+|[0-9]+|(?<=\w)['’][sS]\b|\n|\S")
_NUMERIC_DATE_AHEAD = re.compile(r",? ?[0-9]{1,2}[/-][0-9]")
_EQUIVALENT_TOKENS = {"’": "'", "’s": "'s", "–": "-", "~": "-", "!": BREAK, "?": BREAK, ";": BREAK}
_SHORT_MONTHS = {name[:3] for name in MONTHS if name != "may"} | {"sept"}
_MAX_OCCURRENCES = 9  # One 29 February can be eight years from the next.

Action = Callable[..., object]
Parse = tuple[int, Any]
"""The index of the token after a phrase, and the phrase's value."""

_A = TypeVar("_A", bound=Action)


class _Item(NamedTuple):
    """One element of a pattern: a choice of words, or a symbol and the keyword for its value."""

    words: frozenset[str]
    symbol: str
    name: str
    optional: bool


class _Rule(NamedTuple):
    """A pattern for a symbol, and the function that computes the symbol's value."""

    symbol: str
    items: tuple[_Item, ...]
    action: Action


class RuleSet:
    """A collection of grammar rules. If two rules match the same words, the earlier one wins."""

    def __init__(self) -> None:
        self.rules: list[_Rule] = []
        self.tables: dict[str, Mapping[str, object]] = {}

    def add_words(self, symbol: str, values: Mapping[str, object]) -> None:
        """Define the single words that are a symbol, each with its value."""
        self.tables[symbol] = values

    def add(self, symbol: str, *patterns: str) -> Callable[[_A], _A]:
        """Return a decorator that makes a function the action for these patterns of a symbol."""

        def register(action: _A) -> _A:
            for pattern in patterns:
                self.rules.append(_Rule(symbol, tuple(map(_parse_item, pattern.split())), action))
            return action

        return register

    def add_constant(self, symbol: str, value: object, *patterns: str) -> None:
        """Add patterns that always give a symbol the same value."""
        self.add(symbol, *patterns)(lambda today: value)

    def add_alias(self, symbol: str, *patterns: str) -> None:
        """Add patterns whose value is that of the one symbol in them."""
        self.add(symbol, *patterns)(lambda today, **values: next(iter(values.values())))


class Grammar:
    """Rules indexed by their symbol and by each word that can begin them."""

    def __init__(self, parts: Iterable[RuleSet]) -> None:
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
        """Every word that can be part of a phrase."""
        self.by_first_word: dict[str, dict[str, list[_Rule]]] = {}
        for symbol in {*self.tables, *self._rules}:
            self._index_symbol(symbol)

    def _index_symbol(self, symbol: str) -> dict[str, list[_Rule]]:
        if symbol not in self.by_first_word:
            by_first_word: dict[str, list[_Rule]] = {word: [] for word in self.tables[symbol]}
            for rule in self._rules[symbol]:
                for word in self._first_words(rule):
                    by_first_word.setdefault(word, []).append(rule)
            self.by_first_word[symbol] = by_first_word
        return self.by_first_word[symbol]

    def _first_words(self, rule: _Rule) -> set[str]:
        words: set[str] = set()
        for item in rule.items:
            words.update(self._index_symbol(item.symbol) if item.symbol else item.words)
            if not item.optional:
                break
        return words


class PhraseParser:
    """Parses one text. It finds every reading of a symbol at a position, and memoises them."""

    def __init__(
        self, grammar: Grammar, words: Sequence[str], today: date, order: DateOrder
    ) -> None:
        self._grammar, self._today, self._order = grammar, today, order
        self._words = [*words, ""]
        self._memo: dict[tuple[str, int], list[Parse]] = {}

    def parse_symbol(self, symbol: str, at: int) -> Sequence[Parse]:
        """Return every way to parse the symbol starting at the token with index `at`."""
        if symbol == "Order":
            return [(at, self._order)]
        word = self._words[at]
        rules = self._grammar.by_first_word[symbol].get(word)
        if rules is None:
            return ()
        found = self._memo.get((symbol, at))
        if found is None:
            table = self._grammar.tables[symbol]
            found = self._memo[symbol, at] = [(at + 1, table[word])] if word in table else []
            for rule in rules:
                for end, values in self._match_rule(rule, at):
                    if (value := self._apply_action(rule, values)) is not None:
                        found.append((end, value))
        return found

    def _match_rule(self, rule: _Rule, start: int) -> list[tuple[int, dict[str, object]]]:
        states: list[tuple[int, dict[str, object]]] = [(start, {})]
        for words, symbol, name, optional in rule.items:
            advanced = []
            for at, values in states:
                if symbol:
                    for end, value in self.parse_symbol(symbol, at):
                        advanced.append((end, {**values, name: value}))
                elif self._words[at] in words:
                    advanced.append((at + 1, values))
            states = advanced + states if optional else advanced
            if not states:
                break
        return states

    def _apply_action(self, rule: _Rule, values: dict[str, object]) -> object:
        try:
            return rule.action(self._today, **values)
        except (ValueError, OverflowError):
            return None  # The day is outside the years 1 to 9999, which `date` cannot hold.


class DateToken(NamedTuple):
    """A word, number or punctuation mark in lower case, with its offsets in the text."""

    word: str
    start: int
    end: int


def has_any_token(text: str, words: frozenset[str]) -> bool:
    """Return whether the text has any of the words. This is much cheaper than tokenising it."""
    return not words.isdisjoint(_TOKEN.findall(text.lower()))


def tokenize(text: str) -> list[DateToken]:
    """Split text into letters, digits and marks, so that "3rd" and "3 rd" give the same tokens."""
    found: list[DateToken] = []
    for match in _TOKEN.finditer(text):
        word, (start, end) = match[0].lower(), match.span()
        if word == ".":
            previous = found[-1].word if found else ""
            if previous in _SHORT_MONTHS and text[end : end + 2].lstrip(" ")[:1].isdigit():
                continue
            if WEEKDAY_PATTERN.fullmatch(previous) and _NUMERIC_DATE_AHEAD.match(
                text, end
            ):  # "Tue., 3/4"
                continue
            if previous != "st" and not text[end : end + 1].isalnum():
                word = BREAK
        found.append(DateToken(_EQUIVALENT_TOKENS.get(word, word), start, end))
    return found


class Doubt(Enum):
    """The way in which a phrase could be something other than a date."""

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
    """Days that recur every week, month or year, such as Friday or Easter."""

    unit: Unit
    within: Callable[[date], Days | None]
    """Given the first day of a week, month or year, returns the occurrence that begins in it."""
    doubt: Doubt = Doubt.NONE
    relative: bool = True

    def occurrence(self, day: date, steps: int = 0) -> Days | None:
        """Return the occurrence in the day's week, month or year, or `steps` units away from it."""
        return self.within(calendar_period(day, self.unit, steps).first)

    def started_by(self, day: date) -> Iterator[Days]:
        """Yield the occurrences that begin on or before the day, latest first."""
        return (
            days
            for days in self._occurrences(day, range(0, -_MAX_OCCURRENCES, -1))
            if days.first <= day
        )

    def not_over_by(self, day: date) -> Iterator[Days]:
        """Yield the occurrences that end on or after the day, earliest first."""
        return (
            days for days in self._occurrences(day, range(-1, _MAX_OCCURRENCES)) if days.last >= day
        )

    def previous(self, day: date) -> Days | None:
        """Return the latest occurrence that ended before the day."""
        return next((days for days in self.started_by(day) if days.last < day), None)

    def following(self, day: date) -> Days | None:
        """Return the first occurrence that begins after the day."""
        return next((days for days in self.not_over_by(day) if days.first > day), None)

    def _occurrences(self, day: date, steps: Iterable[int]) -> Iterator[Days]:
        return filter(None, (self.occurrence(day, step) for step in steps))


class DateReading(NamedTuple):
    """What a phrase means in each tense, before the words around it are considered."""

    past: Days
    future: Days
    relative: bool = True
    doubt: Doubt = Doubt.NONE
    cycle: Cycle | None = None
    """Set if the words do not say which occurrence is meant. A range's other end may decide it."""


def fixed_reading(
    days: Days | None, doubt: Doubt = Doubt.NONE, *, relative: bool = True
) -> DateReading | None:
    """Return a reading that is the same in the past and the future, or None without days."""
    return DateReading(days, days, relative, doubt) if days else None


def tensed_reading(past: Days | None, future: Days | None, *, relative: bool) -> DateReading | None:
    """Return a reading with different days for each tense, or None if either is missing."""
    return DateReading(past, future, relative) if past and future else None


def nearest_reading(cycle: Cycle, today: date) -> DateReading | None:
    """Read a cycle as its latest occurrence that has begun, or its first that is not over."""
    past, future = next(cycle.started_by(today), None), next(cycle.not_over_by(today), None)
    if cycle.unit == "week" and past == (today, today):  # The speaker would have said "today".
        past, future = cycle.previous(today), cycle.following(today)
    return (
        DateReading(past, future, cycle.relative, cycle.doubt, cycle) if past and future else None
    )


def current_reading(cycle: Cycle, today: date) -> DateReading | None:
    """Read "this" and a cycle: the occurrence in this week or year, or one just outside it."""
    past, future = next(cycle.started_by(today), None), next(cycle.not_over_by(today), None)
    if not past or not future:
        return None
    own, reach = cycle.occurrence(today), DAYS_PER_UNIT[cycle.unit] // 2
    if past != own and (today - past.last).days > reach:
        past = future
    elif future != own and (future.first - today).days > reach:
        future = past
    return DateReading(past, future)


def map_reading(
    reading: DateReading, change: Callable[[Days], Days | None], today: date
) -> DateReading | None:
    """Apply `change` to a reading's days, for example to take the end of a month.

    For a monthly or yearly cycle the occurrence is chosen afterwards, so in the past tense "the end
    of June" is the latest end of June that has begun.
    """
    if (cycle := reading.cycle) is None or cycle.unit == "week":
        return tensed_reading(
            change(reading.past), change(reading.future), relative=reading.relative
        )

    def within(first: date) -> Days | None:
        days = cycle.within(first)
        return change(days) if days else None

    return nearest_reading(Cycle(cycle.unit, within, relative=cycle.relative), today)


def _parse_item(spelling: str) -> _Item:
    body = spelling.removesuffix("?")
    if not body[0].isupper():
        return _Item(frozenset(body.split("|")), "", "", body != spelling)
    symbol, _, name = body.partition(":")
    return _Item(frozenset(), symbol, name or symbol.lower(), body != spelling)
