"""The dates in a text, from left to right, each as long as its surroundings allow."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import cache
from typing import NamedTuple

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


def mentions(text: str, today: date) -> list[Mention]:
    """In order and without overlap. `today` is the speaker's own day."""
    if not has_any(text, _TRIGGERS):
        return []
    cut = tokens(text)
    words = [token.word for token in cut]
    parser = Parser(_grammar(), words, today)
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
