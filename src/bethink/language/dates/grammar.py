"""Rules over tokens, and their parser.

A pattern is a row of items. An item is some words, as in `ago|back`, or a symbol, as in `Month`,
and a final `?` makes it optional. A rule's function gets today's date, and each symbol's value
under the symbol's name in lower case, or under another, as in `Date:end`. None is a refusal. A
pattern may also end with `Order`, which takes no word, and gives the order of day and month.

No symbol may contain itself. A phrase therefore has a greatest length, and time is linear.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, NamedTuple, TypeVar

from bethink.language.date_order import Order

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
