"""Kinds of things and their members: "What sports does she like?" is answered by "surfing"."""

import re
from collections.abc import Iterable
from functools import cache

from bethink.language import lexicon
from bethink.language.lexicon import word_set
from bethink.language.terms import stem

_NAMES = ("places", "software", "languages")  # Nice, Reading and Go are mostly no names
_ORDINARY = ("nouns", "verbs", "adjectives", "everyday")


def asked_for(words: Iterable[str]) -> frozenset[str]:
    cues = _cues()
    return frozenset(category for word in words for category in cues.get(stem(word), ()))


@cache
def members(category: str) -> frozenset[str]:
    """Those of one word."""
    name, _, heading = category.partition("/")
    listed = lexicon.part(name, heading.replace("_", " ")) if heading else word_set(name)
    found = {re.sub(r"\*|/.", "", word) for word in listed}  # the marks of relations
    left_out = ("function", *_ORDINARY) if name in _NAMES else ("function",)
    return frozenset(filter(str.isalnum, found)).difference(*map(word_set, left_out))


@cache
def _cues() -> dict[str, tuple[str, ...]]:
    rows = ((row, row.index("=")) for row in lexicon.rows("categories"))
    return {stem(cue): row[at + 1 :] for row, at in rows for cue in row[:at]}
