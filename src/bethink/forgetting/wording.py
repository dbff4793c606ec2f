"""What in a text would give it away in another: its rare words, and its phrases, as numbers."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from bethink.language.lexicon import word_set
from bethink.language.terms import WORD, stem, words
from bethink.working.keywords import term

Marks = NDArray[np.uint64]

_PHRASE = 4  # words
_FEW = 4  # unlisted words in a text. Among more, most are merely words that our lists lack.
_ORDINARY = (
    *("function", "nouns", "verbs", "adjectives", "irregular", "conjugations", "activities"),
    *("goods", "time", "numbers", "speech", "changes", "relations", "abbreviations", "everyday"),
)
_WITHIN_A_SENTENCE = re.compile(rf"(?<=[\w,] )({WORD.pattern})")
_PLAIN = re.compile(r"(19|20)\d\d|\w{3,}(al|ful|ous|ent|ant|ive|ate|ite|ab|ib|ing|ed)ly")
"""A year, or an adverb."""
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Wording:
    """Of all the texts that it has taken in."""

    def __init__(self) -> None:
        self.marks: dict[int, set[int]] = {}
        """By their length in words. Those of length 1 are the rare words."""

    def take(self, text: str) -> None:
        said = words(text)
        self._keep(1, [term(word) for word in rare_words(text, said)])
        length = min(_PHRASE, len(said))
        weighty = np.array([word not in word_set("function") for word in said], np.uint64)
        if length > 1:
            in_each = np.convolve(weighty, np.ones(length), "valid")
            needed = 1 if len(said) == length > 2 else 2  # "I am pregnant" is all that there is
            self._keep(length, runs(numbered(said), length)[in_each >= needed].tolist())

    def _keep(self, length: int, marks: Sequence[int]) -> None:
        if marks:
            self.marks.setdefault(length, set()).update(marks)


def numbered(said: Sequence[str]) -> Marks:
    return np.array([term(word) for word in said], np.uint64)


def runs(terms: Marks, length: int) -> Marks:
    """A number for each run of so many terms. That of a single term is its own."""
    count = max(len(terms) - length + 1, 0)
    mixed = terms[:count]
    for offset in range(1, length):
        mixed = mixed * _MIX + terms[offset : offset + count]
    return mixed


def rare_words(text: str, said: Sequence[str]) -> set[str]:
    unlisted = {
        word
        for word in said
        if len(word) > 2 and stem(word) not in _ordinary() and not _PLAIN.fullmatch(word)
    }
    if len(unlisted) <= _FEW:
        return unlisted
    names = words(" ".join(w for w in _WITHIN_A_SENTENCE.findall(text) if w[0].isupper()))
    return unlisted & {*names, *(word for word in unlisted if not word.isalpha())}


@cache
def _ordinary() -> frozenset[str]:
    listed = " ".join(word for name in _ORDINARY for word in word_set(name)).replace("_", " ")
    return frozenset(map(stem, words(listed)))
