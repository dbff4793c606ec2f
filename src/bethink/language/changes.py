"""Whether a text speaks of a change, going by its words alone."""

import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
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
_SETTING = re.compile(
    r"\W*(?:[\w'’-]+ ){0,4}?(?i:in|for|at|within|across|under) (?:the |our )?([A-Z][\w.]++)"
    r"(?=(?: [A-Z]\w++)*+[,:]? \w++ \w)"  # the statement is still to come
    r"|\W*(?:(?i:the|our|all) )?([A-Z][A-Z.]+|[A-Z]\w+(?=[-:]))"
)
_AUXILIARY = re.compile(r"\b(?:am|is|are|was|were|has|have|had|I|[Ww]e)\b")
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
    stems: Sequence[str]
    """All its words, in order."""
    setting: str
    """The place or group to which its opening confines it: the "eu" of "In the EU, …"."""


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
        stems=terms(text),
        setting=_setting(text),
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


def are_parallel(old: Wording, new: Wording) -> bool:
    """Say whether two statements give the rules of two cases, so that both can hold.

    A change keeps its subject and swaps one value. "In the EU, staff get 25 days" and "In the US,
    staff get 15 days" swap the case as well. What people say of themselves is no rule.
    """
    if old.is_personal:
        return False
    if old.setting and new.setting and old.setting not in new.stems:
        return not old.terms - {old.setting} <= new.terms
    if bearing(old, new) >= Bearing.CONTRASTS:
        return False
    pairs = ((old.names, new.names), (old.numbers, new.numbers))
    has_others = all(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in pairs)
    return has_others or _count_swaps(old, new) > 1


def _count_swaps(old: Wording, new: Wording) -> int:
    """Count the separate places in which one statement has other terms than the other."""
    dropped = (old.terms | old.names) - set(new.stems)
    added = (new.terms | new.names) - set(old.stems)
    edits = SequenceMatcher(None, old.stems, new.stems, autojunk=False).get_opcodes()
    return sum(
        not dropped.isdisjoint(old.stems[start:end]) and not added.isdisjoint(new.stems[at:until])
        for _, start, end, at, until in edits
    )


def _setting(text: str) -> str:
    """After a verb such as "is", a name is the statement's value and no setting."""
    found = _SETTING.match(text)
    if found and not _AUXILIARY.search(found[0]):
        return " ".join(terms((found[1] or found[2]).replace(".", "")))
    opening = words(text)[:1]
    return stem(opening[0]) if opening and opening[0] in word_set("places") else ""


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
