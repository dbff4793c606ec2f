"""The dates in a text, from left to right, each as long as its surroundings allow."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from typing import NamedTuple

from bethink.language.date_order import Figures, Order, order_of, weekday_in
from bethink.language.dates import compounds, holidays, named, ranges, relative, vocabulary
from bethink.language.dates.grammar import Grammar, Parser
from bethink.language.dates.readings import Doubt
from bethink.language.dates.spans import Days
from bethink.language.dates.surroundings import Surroundings
from bethink.language.dates.tokens import has_any, tokens

# Every date has one of these words, no more than _REACH tokens after its first.
_TRIGGERS = frozenset(
    {
        *vocabulary.YEARS,
        *vocabulary.MONTH_NAMES,
        *vocabulary.SHORT_MONTHS,
        *vocabulary.WEEKDAY_NAMES,
        *vocabulary.SHORT_WEEKDAYS,
        *vocabulary.SEASONS,
        *vocabulary.UNITS,
        *vocabulary.DAY_PARTS.split("|"),
        *(word for word, number in vocabulary.ORDINALS.items() if number > 3),
        *named.PLURALS,
        *relative.NEAR_DAYS,
        *holidays.KEY_WORDS,
        *("weekend", "nite", "twenty", "thirty", "st", "nd", "rd", "th", "q", "/"),
        *("50", "60", "70", "80", "90"),
    }
)
_REACH = 8
_FIGURES = re.compile(r"(?<![\d/])(\d\d?)(?:/(\d\d?)(?:/(\d{4}|\d\d))?|-(\d\d?)-(\d{4}))(?!\d)")
_MAYBE_FIGURES = re.compile(r"\d\s*/\s*\d|\d\s*[-–]\s*\d\d?\s*[-–]\s*\d{4}")
_HALF_A_YEAR = timedelta(days=183)


class Mention(NamedTuple):
    start: int
    end: int
    """Offsets into the text, without a leading "in", "on" or bound."""
    past: Days
    """The reading in a clause about the past: "on Friday" is the latest Friday."""
    future: Days
    """Equal to `past` where the words leave no doubt."""
    relative: bool
    """Whether the words depend on the day they were said, and are worth spelling out."""
    bound: str | None
    """One of "since", "after", "before" and "until". The days remain those of the date itself."""
    is_ambiguous: bool = False
    """Whether either figure could be the month. The days then span both readings."""


def mentions(text: str, today: date, usual: Order | None = None) -> list[Mention]:
    """Return the dates in the text, in order and without overlap.

    Args:
        today: The speaker's own day.
        usual: The order of day and month, unless the text itself shows one.
    """
    month_first = _mentions(text, today, "mdy")
    if not _MAYBE_FIGURES.search(text):
        return month_first
    day_first = _mentions(text, today, "dmy")
    if order := _order_shown(text, today, {*month_first, *day_first}) or usual:
        return day_first if order == "dmy" else month_first
    if [each[:2] for each in month_first] != [each[:2] for each in day_first]:
        return min(month_first, day_first, key=len)  # a range runs forward in only one order
    return [_spanning(*pair) for pair in zip(month_first, day_first, strict=True)]


def order_shown(text: str, today: date) -> Order | None:
    """Return the order of day and month that the text's own dates show, as "25/3/2024" does."""
    if not _MAYBE_FIGURES.search(text):
        return None
    either = {*_mentions(text, today, "mdy"), *_mentions(text, today, "dmy")}
    return _order_shown(text, today, either)


def _order_shown(text: str, today: date, dates: set[Mention]) -> Order | None:
    """Figures count only within a date, so a score such as 15/10 shows nothing."""
    orders = set()
    for mention in dates:
        words = text[mention.start : mention.end]
        written = list(_FIGURES.finditer(words))
        weekday = weekday_in(words) if len(written) == 1 else None
        nearest = min(mention.past.first, mention.future.first, key=lambda day: abs(day - today))
        for found in written:
            one, other, year, *_ = *filter(None, found.groups()), f"{nearest.year:04}"
            orders.add(order_of(Figures((one, other, year), weekday=weekday)))
    orders.discard(None)
    return orders.pop() if len(orders) == 1 else None


def _spanning(one: Mention, other: Mention) -> Mention:
    """Join the two readings of a date whose order nothing settles."""
    if one == other:
        return one
    pasts, futures = sorted((one.past, other.past)), sorted((one.future, other.future))
    if one.past != one.future:  # it names no year, and so is not the reading that is far off
        pasts = [each for each in pasts if pasts[-1].first - each.first <= _HALF_A_YEAR]
        futures = [each for each in futures if each.first - futures[0].first <= _HALF_A_YEAR]
    past, future = (
        Days(readings[0].first, max(each.last for each in readings))
        for readings in (pasts, futures)
    )
    return one._replace(past=past, future=future, is_ambiguous=True)


def _mentions(text: str, today: date, order: Order) -> list[Mention]:
    if not has_any(text, _TRIGGERS):
        return []
    cut = tokens(text)
    words = [token.word for token in cut]
    parser = Parser(_grammar(), words, today, order)
    found, taken = [], 0
    for at in _starts(words):
        if at < taken:
            continue
        for end, reading in sorted(parser.parses("Phrase", at), key=lambda parse: -parse[0]):
            around = Surroundings(text, cut, at, end)
            if around.allow(reading.doubt):
                taken = end
                if reading.doubt is not Doubt.HABIT:
                    span = cut[at].start, cut[end - 1].end
                    days = reading.past, reading.future
                    found.append(Mention(*span, *days, reading.relative, around.bound()))
                break
    return found


def _starts(words: Sequence[str]) -> Iterator[int]:
    fresh, known = 0, _grammar().words
    for at in [at for at, word in enumerate(words) if word in _TRIGGERS]:
        first = at
        while first > max(fresh, at - _REACH) and words[first - 1] in known:
            first -= 1
        yield from range(first, at + 1)
        fresh = at + 1


@cache
def _grammar() -> Grammar:
    return Grammar(
        part.rules for part in (vocabulary, holidays, named, relative, compounds, ranges)
    )
