"""What the words of some passages say about them, beyond the words that a query has."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from bethink.language import categories
from bethink.working.arrays import Bools, Floats, Ints, spread
from bethink.working.index import Index
from bethink.working.keywords import TERM, term

_BUCKETS = 1 << 16  # terms are hashes, so their last bits tell most of them apart


class Diction:
    def __init__(self, index: Index, passages: Ints) -> None:
        self._lengths = lengths = index.passages.values["terms"][passages].astype(np.intp)
        self._ends = lengths.cumsum()
        starts = index.passage_end.values[passages] - lengths
        self._terms = index.postings.terms.values[spread(starts, lengths)]
        self._buckets = (self._terms % _BUCKETS).astype(np.intp)
        times = np.bincount(self._buckets)[self._buckets].astype(np.float32)
        self._rarity = np.maximum(1 - np.log(times) / np.log(np.float32(len(passages) + 1)), 0)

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
        return self._sums(_members(asked)[self._buckets] == self._terms) > 0

    def _sums(self, of_terms: NDArray[np.generic]) -> Floats:
        padded = np.append(of_terms, np.float32(0))  # the last passages may have no terms
        return np.add.reduceat(padded, self._ends - self._lengths) * (self._lengths > 0.0)


@lru_cache(32)
def _members(asked: frozenset[str]) -> NDArray[np.uint32]:
    """Each in its bucket."""
    terms = np.array(sorted(term(w) for each in asked for w in categories.members(each)), TERM)
    table = np.zeros(_BUCKETS, TERM)
    table[terms % _BUCKETS] = terms
    return table
