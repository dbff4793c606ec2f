"""Find the dates in English text.

The text is read from left to right. At each position the grammar proposes phrases, and the longest
one that the surrounding words confirm as a date is taken.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cache
from itertools import takewhile
from typing import NamedTuple

from bethink.nlp.dates import named, relative
from bethink.nlp.dates.grammar import (
    BREAK,
    DateToken,
    Doubt,
    Grammar,
    PhraseParser,
    has_any_token,
    tokenize,
)
from bethink.nlp.dates.named import SHORT_WEEKDAYS, WEEKDAY_NAMES
from bethink.nlp.dates.spans import Days
from bethink.nlp.dates.timestamps import DateOrder, NumericDate, find_weekday, infer_date_order
from bethink.nlp.text.lexicon import word_rows

# The words that change the meaning of a date beside them, by role. The list explains each role.
_ROLES: dict[str, set[str]] = defaultdict(set)
for _role, *_words in word_rows("date_neighbours"):
    _ROLES[_role].update(_words)

_BOUNDS = {
    **dict.fromkeys(("since", "starting", "beginning", "effective", "as of"), "since"),
    **dict.fromkeys(("starting on", "starting in", "starting from", "beginning on"), "since"),
    **dict.fromkeys(("beginning in", "as from", "no earlier than"), "since"),
    **dict.fromkeys(("after", "later than"), "after"),
    **dict.fromkeys(("before", "prior to", "earlier than", "ahead of"), "before"),
    **dict.fromkeys(("until", "till", "til", "by", "through", "thru", "up to"), "until"),
    "no later than": "until",
}
_DURING = {"in", "during", "throughout"}
_WEAK_YEAR_CUES = {"of", "from", "around", "circa"}
# A phrase with one of these doubts is a date only after one of these words, or after a bound.
_CUES = {
    Doubt.MONTH: _DURING | {"around"},
    Doubt.SEASON: _DURING | {"over", "for"},
    Doubt.HOLIDAY: {"on", "at", "for", "over", "during", "around"},
    Doubt.WEEKEND: {"on", "at", "for", "over", "during"},
    Doubt.DAY: {"on", "due", "for"},
    Doubt.YEAR: _DURING | _WEAK_YEAR_CUES,
    Doubt.WINDOW: _DURING | {"over", "for", "within"},
}
_ROUND_NUMBERS = {"1900", "1920", "2000", "2048", "2050"}  # These are more often amounts.
_ALSO_VERBS = {"may", "march", "mar", "sat", "sun", "wed", "fall", "spring"}
_SUBJECT_PRONOUNS = {"i", "we", "they", "he", "she"}
_WEEKDAY_LIST_WORDS = {*WEEKDAY_NAMES, *SHORT_WEEKDAYS, ",", "and", "or", "&", "other"}
_MAX_CLAUSE_TOKENS = 10  # Looking back no further keeps the time linear.

# A phrase that is joined to other text is part of a name, a path, a price or a longer number.
_JOINED_BEFORE = re.compile(r"(?<=[\w$£€#@=\\/+])|(?<=\w[.-])|(?<=\d[:,])(?=\d)")
_JOINED_AFTER = re.compile(r"(?!T\d\d)[\w%(=]|[./-]\w|(?<=\d)(?::\d|,\d{3}\b)")


# Every date has one of these words, no more than _MAX_TOKENS_BEFORE_TRIGGER tokens after its first.
_TRIGGERS = frozenset(
    {
        *named.YEARS,
        *named.MONTH_NAMES,
        *named.SHORT_MONTHS,
        *named.WEEKDAY_NAMES,
        *named.SHORT_WEEKDAYS,
        *named.SEASONS,
        *named.UNITS,
        *named.DAY_PARTS.split("|"),
        *(word for word, number in named.ORDINALS.items() if number > 3),
        *named.PLURALS,
        *relative.NEAR_DAYS,
        *named.HOLIDAY_KEYWORDS,
    }
    | {"weekend", "nite", "twenty", "thirty", "st", "nd", "rd", "th", "q", "/"}
    | {"50", "60", "70", "80", "90"}
)
_MAX_TOKENS_BEFORE_TRIGGER = 8
_NUMERIC_DATE = re.compile(
    r"(?<![\d/])(\d\d?)(?:/(\d\d?)(?:/(\d{4}|\d\d))?|-(\d\d?)-(\d{4}))(?!\d)"
)
_MAYBE_NUMERIC_DATE = re.compile(r"\d\s*/\s*\d|\d\s*[-–]\s*\d\d?\s*[-–]\s*\d{4}")
_HALF_A_YEAR = timedelta(days=183)


class DateMention(NamedTuple):
    """A date found in a text, with the days that it means."""

    start: int
    end: int
    """Offsets into the text. They exclude a leading "in", "on" or bound."""
    past: Days
    """The reading in a clause about the past: "on Friday" is the latest Friday."""
    future: Days
    """The reading in a clause about the future. It equals `past` if tense makes no difference."""
    relative: bool
    """Whether the meaning depends on the day the words were said, and so is worth spelling out."""
    bound: str | None
    """One of "since", "after", "before" and "until". The days remain those of the date itself."""
    is_ambiguous: bool = False
    """Whether either number could be the month. The days then span both readings."""


def find_dates(text: str, today: date, default_order: DateOrder | None = None) -> list[DateMention]:
    """Return the dates in the text, in order and without overlap.

    Args:
        today: The speaker's own day.
        default_order: The order of day and month, unless the text itself shows one.
    """
    month_first = _find_in_order(text, today, "mdy")
    if not _MAYBE_NUMERIC_DATE.search(text):
        return month_first
    day_first = _find_in_order(text, today, "dmy")
    if order := _order_of_mentions(text, today, {*month_first, *day_first}) or default_order:
        return day_first if order == "dmy" else month_first
    if [each[:2] for each in month_first] != [each[:2] for each in day_first]:
        return min(month_first, day_first, key=len)  # A range runs forward in only one order.
    return [_span_both_orders(*pair) for pair in zip(month_first, day_first, strict=True)]


def detect_date_order(text: str, today: date) -> DateOrder | None:
    """Return the order of day and month that the text's own dates show, as "25/3/2024" does."""
    if not _MAYBE_NUMERIC_DATE.search(text):
        return None
    either = {*_find_in_order(text, today, "mdy"), *_find_in_order(text, today, "dmy")}
    return _order_of_mentions(text, today, either)


class _Surroundings:
    """The words around a phrase, which show whether it is a date and whether it is a bound.

    The phrase consists of the tokens from `start` up to, but not including, `end`.
    """

    def __init__(self, text: str, tokens: Sequence[DateToken], start: int, end: int) -> None:
        self._text, self._tokens, self._start, self._end = text, tokens, start, end
        self._before, self._after = self._word(start - 1), self._word(end)
        self._first, self._last = self._word(start), self._word(end - 1)

    def find_bound(self) -> str | None:
        """Return "since", "after", "before" or "until" if the phrase is used as such a bound."""
        words = [self._word(at) for at in range(self._start - 3, self._start)]
        if words[2] in ("by", "after", "through") and words[1] in _ROLES["phrasal"]:
            return None
        if self._before == "from" and (
            self._after in ("onward", "onwards")
            or (self._after == "on" and not self._word(self._end + 1).isalnum())
        ):
            return "since"
        phrases = (" ".join(words[skip:]) for skip in range(3))
        return next((_BOUNDS[phrase] for phrase in phrases if phrase in _BOUNDS), None)

    def confirms_date(self, doubt: Doubt) -> bool:
        """Return whether the phrase is a date here, given how it could be something else."""
        if self._is_joined() or self._is_amount() or self._is_verb() or self._recurs():
            return False
        if doubt in _CUES and self._before not in _CUES[doubt] and not self.find_bound():
            return False
        match doubt:
            case Doubt.NAME:
                return not (self._before in _ROLES["determiner"] or self._is_in_name_or_date())
            case Doubt.MONTH:
                return not (self._after == "'s" or self._is_in_name_or_date())
            case Doubt.SEASON | Doubt.HOLIDAY | Doubt.WEEKEND | Doubt.DAY:
                return self._stands_alone()
            case Doubt.FRACTION:
                return self._before in ("on", "since", "until") and self._stands_alone()
            case Doubt.YEAR | Doubt.YEARS:
                loose = self._before in {*_WEAK_YEAR_CUES, "by", "to"} or (
                    doubt is Doubt.YEARS and self._first.isdigit()
                )
                return not (self._counts_something() or (loose and self._first in _ROUND_NUMBERS))
            case Doubt.DECADE:
                return _ROLES["scale"].isdisjoint(self._words_before())
            case Doubt.SERIES | Doubt.WINDOW:
                return self._before not in _ROLES["owner"] and self._after != "of"
            case Doubt.ELAPSED:
                return self._after not in ("of", "'s") and not self._is_elapsed()
            case Doubt.CHANGE:
                back_to_back = self._last == self._word(self._end + 1) == "back"
                return not back_to_back and _ROLES["change"].isdisjoint(self._words_before())
            case Doubt.LENGTH:
                return self._after not in ("to", "until", "till", "through", "-")
            case _:
                return not self._ends_a_title()

    def _word(self, at: int) -> str:
        return self._tokens[at].word if 0 <= at < len(self._tokens) else BREAK

    def _is_title(self, at: int) -> bool:
        token = self._tokens[at]
        return self._text[token.start : token.end].istitle()

    def _words_before(self) -> Iterator[str]:
        """Yield the words before the phrase in its clause, nearest first."""
        words = (self._word(self._start - back) for back in range(1, _MAX_CLAUSE_TOKENS))
        return takewhile(lambda word: word not in (BREAK, ",", "but"), words)

    def _is_joined(self) -> bool:
        start, end = self._tokens[self._start].start, self._tokens[self._end - 1].end
        return bool(_JOINED_BEFORE.match(self._text, start) or _JOINED_AFTER.match(self._text, end))

    def _is_amount(self) -> bool:
        return (self._first.isdigit() and self._before in _ROLES["label"]) or (
            self._last.isdigit() and self._after in _ROLES["measure"]
        )

    def _is_verb(self) -> bool:
        """Detect a verb, as in "2 may fail", "I last sat here" and "we march 3 abreast"."""
        if self._first in ("last", *_ALSO_VERBS) and self._before in _SUBJECT_PRONOUNS:
            return not _ALSO_VERBS.isdisjoint((self._first, self._last))
        if self._last not in _ALSO_VERBS or self._is_title(self._end - 1):
            return False
        if self._first == "this" and self._last in ("sun", "sat", "march"):
            return self._after in ("is", "was") or not self._stands_alone()
        return self._last == "may" and (self._after in ("or", "as") or not self._stands_alone())

    def _recurs(self) -> bool:
        """Detect a recurring day, as in "every 3 March" and "each Monday and Friday"."""
        words = (self._word(self._start - back) for back in range(1, _MAX_CLAUSE_TOKENS))
        return next((word for word in words if word not in _WEEKDAY_LIST_WORDS), "") in (
            "every",
            "each",
        )

    def _stands_alone(self) -> bool:
        """Return whether what follows cannot be a noun that the phrase describes."""
        return not self._after.isalpha() or self._after in _ROLES["sequel"]

    def _is_in_name_or_date(self) -> bool:
        """Detect a name such as "June Carter", or an impossible date such as "31 June"."""
        if self._first not in WEEKDAY_NAMES and self._before.isdigit():
            return True
        if self._stands_alone() or not self._is_title(self._end):
            return False
        return self._before not in ("on", "in")

    def _ends_a_title(self) -> bool:
        """Detect a title such as "USA Today"."""
        if self._first != "today" or not self._before.isalpha() or not self._is_title(self._start):
            return False
        return self._text[self._tokens[self._start - 1].start].isupper()

    def _counts_something(self) -> bool:
        """Detect a number before a plural noun, as in "2000 words"."""
        return (
            not self._stands_alone() and self._after.endswith("s") and not self._is_title(self._end)
        )

    def _is_elapsed(self) -> bool:
        """Return whether a phrase such as "in 3 days" is the time that something takes.

        If the clause gives no sign either way, "in 3 days" is a future date and "in a day" is a
        rate.
        """
        if self._before in _ROLES["measure"]:
            return True
        for word in self._words_before():
            if word in _ROLES["pending"]:
                return False
            if word in _ROLES["elapsed"] or word.endswith("ed"):
                return True
        return self._word(self._start + 1) in ("a", "one") and self._end - self._start == 3


def _order_of_mentions(text: str, today: date, dates: set[DateMention]) -> DateOrder | None:
    """Return the order that all the dates agree on, if there is one.

    Only numbers within a date count, so a score such as 15/10 shows nothing.
    """
    orders = set()
    for mention in dates:
        words = text[mention.start : mention.end]
        written = list(_NUMERIC_DATE.finditer(words))
        weekday = find_weekday(words) if len(written) == 1 else None
        nearest = min(mention.past.first, mention.future.first, key=lambda day: abs(day - today))
        for found in written:
            one, other, year, *_ = *filter(None, found.groups()), f"{nearest.year:04}"
            orders.add(infer_date_order(NumericDate((one, other, year), weekday=weekday)))
    orders.discard(None)
    return orders.pop() if len(orders) == 1 else None


def _span_both_orders(one: DateMention, other: DateMention) -> DateMention:
    """Merge the day-first and month-first readings of an ambiguous date into one span."""
    if one == other:
        return one
    pasts, futures = sorted((one.past, other.past)), sorted((one.future, other.future))
    if one.past != one.future:  # The date has no year, so a distant reading is not meant.
        pasts = [each for each in pasts if pasts[-1].first - each.first <= _HALF_A_YEAR]
        futures = [each for each in futures if each.first - futures[0].first <= _HALF_A_YEAR]
    past, future = (
        Days(readings[0].first, max(each.last for each in readings))
        for readings in (pasts, futures)
    )
    return one._replace(past=past, future=future, is_ambiguous=True)


def _find_in_order(text: str, today: date, order: DateOrder) -> list[DateMention]:
    """Return the dates in the text, with ambiguous numbers read in the given order."""
    if not has_any_token(text, _TRIGGERS):
        return []
    text_tokens = tokenize(text)
    words = [token.word for token in text_tokens]
    parser = PhraseParser(_grammar(), words, today, order)
    found, next_free = [], 0
    for at in _possible_starts(words):
        if at < next_free:
            continue
        for end, reading in sorted(parser.parse_symbol("Phrase", at), key=lambda parse: -parse[0]):
            around = _Surroundings(text, text_tokens, at, end)
            if around.confirms_date(reading.doubt):
                next_free = end
                if reading.doubt is not Doubt.HABIT:
                    span = text_tokens[at].start, text_tokens[end - 1].end
                    days = reading.past, reading.future
                    found.append(DateMention(*span, *days, reading.relative, around.find_bound()))
                break
    return found


def _possible_starts(words: Sequence[str]) -> Iterator[int]:
    """Yield the index of each token at which a date could begin."""
    unvisited, known = 0, _grammar().words
    for at in [at for at, word in enumerate(words) if word in _TRIGGERS]:
        first = at
        while first > max(unvisited, at - _MAX_TOKENS_BEFORE_TRIGGER) and words[first - 1] in known:
            first -= 1
        yield from range(first, at + 1)
        unvisited = at + 1


@cache
def _grammar() -> Grammar:
    return Grammar(
        [
            named.vocabulary_rules,
            named.holiday_rules,
            named.calendar_rules,
            relative.relative_rules,
            relative.compound_rules,
            relative.range_rules,
        ]
    )
