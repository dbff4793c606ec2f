"""Whether a text speaks of a change, going by its words alone."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from bethink.language.caches import remembering
from bethink.language.lexicon import rows, word_set
from bethink.language.passages import sentences
from bethink.language.relations import relations
from bethink.language.tense import is_past
from bethink.language.terms import stem, terms, words

_LONGEST_CUE = 3  # words
_IDENTIFYING = re.compile(r"\b(?i:my|our) ((?:\w{1,30} ){1,3})is (?:an? |the )?[a-z]?[A-Z\d]")
_NAME = re.compile(r"(?<=[\w,] )[a-z]?[A-Z]\w+")
_SELF = {"i", "me", "my", "mine", "im", "ive"}


class Bearing(IntEnum):
    """How strongly later words suggest a change, if they are about the same thing at all."""

    AGREES = 0
    DIFFERS = 1
    BEGINS = 2
    CONTRASTS = 3
    REPLACES = 4


class Wording(NamedTuple):
    """Clauses that ask or suppose are left out of the terms, the people and the cues."""

    terms: set[str]
    names: set[str]
    numbers: set[str]
    people: set[str]
    """By their relation, such as "sister"."""
    identified: set[str]
    """The "phone" of "my phone is a Pixel", which implies that there is only one."""
    length: int
    is_present: bool
    """It says how something is, and not only what happened."""
    is_personal: bool
    cues: set[str]
    """The kinds of `words/changes.txt`."""


@remembering(1 << 10)
def read(text: str) -> Wording:
    stated = [
        found
        for span in sentences(text)
        for clause in text[span.start : span.end].split(", ")
        if not clause.endswith("?") and (found := words(clause)) and "supposing" not in _cues(found)
    ]
    said = [word for clause in stated for word in clause]
    cues = {cue for clause in stated for cue in _cues(clause)}
    return Wording(
        terms={stem(w) for w in said if w not in word_set("function") and w not in _kinds()},
        names=set(terms(" ".join(_NAME.findall(text)))),
        numbers={word for word in said if word[0].isdigit()},
        people=people(said),
        identified={match[1].lower() for match in _IDENTIFYING.finditer(text)},
        length=len(words(text)),
        is_present=not all(map(is_past, stated)),
        is_personal=not _SELF.isdisjoint(said),
        cues=cues,
    )


def people(found: Iterable[str]) -> set[str]:
    return {relations()[word].name for word in found if word in relations()}


def bearing(old: Wording, new: Wording) -> Bearing:
    if "replacing" in new.cues:
        return Bearing.REPLACES
    if "adding" in new.cues or new.terms <= old.terms or old.terms <= new.terms:
        return Bearing.AGREES
    if old.identified & new.identified:
        return Bearing.REPLACES
    if "contrasting" in new.cues:
        return Bearing.CONTRASTS
    return Bearing.BEGINS if "beginning" in new.cues else Bearing.DIFFERS


def _cues(found: Sequence[str]) -> set[str]:
    phrases = (
        "_".join(found[start : start + length])
        for start, word in enumerate(found)
        if word in _openers()
        for length in range(1, _LONGEST_CUE + 1)
    )
    return {_kinds()[each] for each in phrases if each in _kinds()}


@cache
def _openers() -> set[str]:
    return {phrase.partition("_")[0] for phrase in _kinds()}


@cache
def _kinds() -> dict[str, str]:
    return {phrase: kind for kind, *phrases in rows("changes") for phrase in phrases}
