"""The shortlisted passages word by word: their phrases, rare words and kinds of things."""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bethink.language import categories
from bethink.language.lexicon import word_set
from bethink.working.arrays import Bools, Floats, Ints, spread
from bethink.working.index import Index
from bethink.working.keywords import TERM, term
from bethink.working.matching import idf
from bethink.working.query import Query

_BUCKETS = 1 << 16  # terms are hashes, so their last bits tell most of them apart
_MOST_PAIRS = 48


class Diction:
    def __init__(self, index: Index, passages: Ints) -> None:
        self._lengths = lengths = index.passages.values["terms"][passages].astype(np.intp)
        self._ends = lengths.cumsum()
        starts = index.postings.ends.values[passages] - lengths
        self._terms = index.postings.terms.values[spread(starts, lengths)]
        self._buckets = (self._terms & (_BUCKETS - 1)).astype(np.intp)
        times = np.bincount(self._buckets).clip(1).astype(np.float32)
        rarity = 1 - np.log(times) / np.log(np.float32(len(passages) + 1))
        self._rarity = rarity.clip(0)[self._buckets]

    def phrases(self, query: Query) -> Floats:
        """The share of the query's pairs of words that stand side by side in each passage."""
        function, found = word_set("function"), []
        pairs = [
            pair
            for pair in dict.fromkeys(pairwise(query.words))
            if not function.issuperset(pair) and all(query.weights.get(w, 1) == 1 for w in pair)
        ]
        for first, second in pairs[:_MOST_PAIRS]:
            at = np.flatnonzero(self._terms[:-1] == term(first))
            at = at[self._terms[at + 1] == term(second)]
            passages = self._ends.searchsorted(at, "right")
            found.append(np.unique(passages[at + 1 < self._ends[passages]]))
        scores = np.zeros(len(self._ends))
        rarity = idf(np.array([len(passages) for passages in found]), len(scores))
        for passages, share in zip(found, rarity / rarity.sum(), strict=True):
            scores[passages] += share
        return scores

    def rarity(self) -> Floats:
        """Of each passage's average word, among these passages. Small talk has little."""
        return self._sums(self._rarity) / (self._lengths + 4)

    def shared_with(self, best: Ints) -> Floats:
        """How well each matches a second query, made of the rare words of the best passages."""
        spans = [slice(self._ends[at] - self._lengths[at], self._ends[at]) for at in best]
        holders = np.zeros(_BUCKETS, np.float32)
        for span in spans:
            holders[self._buckets[span]] += 1
        others = holders[self._buckets]
        for span in spans:
            others[span] -= 1
        return np.log1p(self._sums(others * self._rarity**2) / len(best))

    def names_a_member(self, asked: frozenset[str]) -> Bools:
        """Of any of these categories."""
        if not asked:
            return np.zeros(len(self._ends), bool)
        members = np.concatenate(list(map(_members, sorted(asked))))
        table = np.zeros(_BUCKETS, TERM)
        table[members & (_BUCKETS - 1)] = members
        return self._sums(table[self._buckets] == self._terms) > 0

    def _sums(self, of_terms: NDArray[np.generic]) -> Floats:
        padded = np.append(of_terms, np.float32(0))  # the last passages may have no terms
        return np.add.reduceat(padded, self._ends - self._lengths) * (self._lengths > 0.0)


@cache
def _members(category: str) -> NDArray[np.uint32]:
    return np.array(sorted(map(term, categories.members(category))), TERM)
