"""A rough guess at tense. It chooses between the two readings of a date such as "on Friday"."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cache

from bethink.nlp.dates import Days, Mention, find_dates
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import rows

_CLAUSE_BREAK = re.compile(r"[.!?;\n]|\bbut\b")
_WORD = re.compile(r"[a-z]+")
_AHEAD = {"will", "ll", "gonna", "am", "m", "is", "are", "re", "s", "have", "plan", "shall"}
_OPENING = 5  # words
_NAMING = {"called", "named"}
_PRESENT = {"do", "does", "has", "ve", "im", "ive", "can"}


@cached(1 << 12)
def relative_days(text: str, today: date) -> Sequence[tuple[Mention, Days]]:
    """The dates that need `today` to be understood, other than today itself.

    One whose tense is unclear is left out: a wrong date misleads more than none.
    """
    found = ((each, _reading(text, each)) for each in find_dates(text, today) if each.relative)
    return [(each, days) for each, days in found if days and not days.first <= today <= days.last]


def is_past(found: Sequence[str]) -> bool:
    """Of a clause's words. One like a past form that comes late is seldom its main verb."""
    opening = (word for word in found[:_OPENING] if word not in _NAMING)
    telling = (word for word in opening if word in _AHEAD | _PRESENT or _is_past_form(word))
    return _is_past_form(next(telling, ""))


def _reading(text: str, mention: Mention) -> Days | None:
    if mention.past == mention.future or mention.bound == "since":
        return mention.past
    before = _WORD.findall(_CLAUSE_BREAK.split(text[: mention.start].lower()[-200:])[-1])
    after = _WORD.findall(_CLAUSE_BREAK.split(text[mention.end :][:200].lower())[0])
    for word in (*reversed(before), *after):
        if _is_past_form(word):
            return None if not _AHEAD.isdisjoint(before[-4:]) else mention.past
        if word in _AHEAD:
            return mention.future if word not in ("s", "have", "is", "are") else None
    return None


def _is_past_form(word: str) -> bool:
    return word in _past_forms() or (word[2:].endswith("ed") and not word.endswith("eed"))


@cache
def _past_forms() -> frozenset[str]:
    irregular = (
        form for base, past, _ in rows("conjugations") for form in past.split("/") if form != base
    )
    return frozenset({"was", "were", "had", "did", *irregular})
