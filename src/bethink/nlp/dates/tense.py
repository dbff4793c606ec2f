"""Guess the tense of a clause, to choose between the two readings of a date such as "on Friday"."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cache

from bethink.nlp.dates import DateMention, Days, find_dates
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_rows

_CLAUSE_BREAK = re.compile(r"[.!?;\n]|\bbut\b")
_WORD = re.compile(r"[a-z]+")
_FUTURE_WORDS = {"will", "ll", "gonna", "am", "m", "is", "are", "re", "s", "have"}
_FUTURE_WORDS |= {"plan", "shall"}
_MAX_OPENING_WORDS = 5
_NAMING_VERBS = {"called", "named"}
_PRESENT_WORDS = {"do", "does", "has", "ve", "im", "ive", "can"}


@cached(1 << 12)
def find_relative_dates(text: str, today: date) -> Sequence[tuple[DateMention, Days]]:
    """Return the dates in the text that are relative to `today`, each with the days it means.

    Dates that include today are left out. So are those whose tense is unclear, because a wrong date
    misleads more than a missing one.
    """
    found = (
        (each, _days_by_tense(text, each)) for each in find_dates(text, today) if each.relative
    )
    return [(each, days) for each, days in found if days and not days.first <= today <= days.last]


def is_past_tense(clause_words: Sequence[str]) -> bool:
    """Return whether a clause, given as lower-case words, seems to be in the past tense.

    Only the opening words count, because a later word that looks like a past form is seldom the
    main verb.
    """
    opening = (word for word in clause_words[:_MAX_OPENING_WORDS] if word not in _NAMING_VERBS)
    tensed = (
        word for word in opening if word in _FUTURE_WORDS | _PRESENT_WORDS or _is_past_form(word)
    )
    return _is_past_form(next(tensed, ""))


def _days_by_tense(text: str, mention: DateMention) -> Days | None:
    """Return the reading that the nearest verb in the clause selects, or None if it is unclear."""
    if mention.past == mention.future or mention.bound == "since":
        return mention.past
    before = _WORD.findall(_CLAUSE_BREAK.split(text[: mention.start].lower()[-200:])[-1])
    after = _WORD.findall(_CLAUSE_BREAK.split(text[mention.end :][:200].lower())[0])
    for word in (*reversed(before), *after):
        if _is_past_form(word):
            return None if not _FUTURE_WORDS.isdisjoint(before[-4:]) else mention.past
        if word in _FUTURE_WORDS:
            return mention.future if word not in ("s", "have", "is", "are") else None
    return None


def _is_past_form(word: str) -> bool:
    return word in _past_forms() or (word[2:].endswith("ed") and not word.endswith("eed"))


@cache
def _past_forms() -> frozenset[str]:
    irregular = (
        form
        for base, past, _ in word_rows("conjugations")
        for form in past.split("/")
        if form != base
    )
    return frozenset({"was", "were", "had", "did", *irregular})
