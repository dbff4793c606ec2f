"""Which of a scope's passages hold each term."""

import numpy as np
from numpy.typing import NDArray

from bethink.working.arrays import Growing, Ints
from bethink.working.keywords import TERM

_SCANS_IN_A_SORT = 60
_HALF = np.uint64(32)

Occurrences = tuple[Ints, Ints]
"""The passages or sessions that hold a term, in ascending order, and how often each does."""


class Postings:
    """All the scope's terms in one row, of which a sorted copy covers the start.

    The rest is scanned, until the scans have cost as much as sorting would. So a process that
    asks once never sorts, and one that keeps adding seldom does.
    """

    def __init__(self) -> None:
        self.terms = Growing(TERM)
        self.ends = Growing(np.int64)
        """Where the terms of each passage end."""
        self._sorted = np.empty(0, np.uint64)  # a term in the upper half, its passage in the lower
        self._scanned = 0

    @property
    def nbytes(self) -> int:
        return self.terms.nbytes + self.ends.nbytes + self._sorted.nbytes

    def extend(self, terms: NDArray[np.uint32], lengths: Ints) -> None:
        """With passages of so many terms each."""
        self.ends.extend(len(self.terms) + lengths.cumsum(dtype=np.int64))
        self.terms.extend(terms)

    def find(self, term: int) -> Occurrences:
        terms = self.terms.values
        self._scanned += len(terms) - len(self._sorted)
        if self._scanned > _SCANS_IN_A_SORT * len(terms):
            self._sort()
        first = np.uint64(term) << _HALF
        start, end = self._sorted.searchsorted([first, first | np.uint64(0xFFFFFFFF)])
        known = (self._sorted[start:end] - first).astype(np.intp)
        recent = np.flatnonzero(terms[len(self._sorted) :] == TERM.type(term)) + len(self._sorted)
        passages = np.concatenate([known, self.ends.values.searchsorted(recent, "right")])
        starts = np.flatnonzero(np.diff(passages, prepend=-1))
        return passages[starts], np.diff(starts, append=len(passages))

    def _sort(self) -> None:
        lengths = np.diff(self.ends.values, prepend=0)
        keys = self.terms.values.astype(np.uint64)
        keys <<= _HALF
        keys |= np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)
        keys.sort()
        self._sorted, self._scanned = keys, 0
