"""Where each term stands in a scope's text."""

import numpy as np

from bethink.working.arrays import Growing, Ints
from bethink.working.keywords import TERM

_SCANS_IN_A_SORT = 200
_KEPT = 64


class Postings:
    """All the scope's terms in one row, of which a sorted copy covers the start.

    The rest is scanned, until the scans have cost as much as sorting would. So a process that
    asks once never sorts, and one that keeps adding seldom does.
    """

    def __init__(self) -> None:
        self.terms = Growing(TERM)
        self._order = np.empty(0, np.uint32)
        self._sorted = np.empty(0, TERM)
        self._scanned = 0
        self._last: dict[tuple[int, int], Ints] = {}

    @property
    def nbytes(self) -> int:
        kept = sum(each.nbytes for each in self._last.values())
        return self.terms.nbytes + self._order.nbytes + self._sorted.nbytes + kept

    def positions(self, term: int) -> Ints:
        """In ascending order. The last few are kept, as one query asks for a term several times."""
        asked = (term, len(self.terms))
        if asked not in self._last:
            if len(self._last) >= _KEPT:
                del self._last[next(iter(self._last))]
            self._last[asked] = self._find(term)
        return self._last[asked]

    def _find(self, term: int) -> Ints:
        terms = self.terms.values
        self._scanned += len(terms) - len(self._sorted)
        if self._scanned > _SCANS_IN_A_SORT * len(terms):
            self._order = np.argsort(terms, kind="stable").astype(np.uint32)
            self._sorted = terms[self._order]
            self._scanned = 0
        key = TERM.type(term)
        known = self._order[
            self._sorted.searchsorted(key) : self._sorted.searchsorted(key, "right")
        ]
        recent = np.flatnonzero(terms[len(self._sorted) :] == key) + len(self._sorted)
        return np.concatenate([known, recent])
