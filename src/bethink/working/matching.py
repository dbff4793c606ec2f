"""How well each passage of a scope matches a query's keywords.

The scores are scaled so that scopes of any size can be compared.
"""

from functools import reduce

import numpy as np

from bethink.working.arrays import Bools, Floats, Ints, Scores
from bethink.working.index import Index
from bethink.working.keywords import term
from bethink.working.postings import Occurrences
from bethink.working.query import Query

_MOST_TERMS = 48
_SATURATION, _LENGTH_PENALTY = 1.2, 0.6  # BM25's k1 and b


class KeywordMatch:
    def __init__(self, index: Index, query: Query) -> None:
        self._index = index
        weights = {term(word): weight for word, weight in query.weights.items()}
        found = {key: index.postings.find(key) for key in weights}
        # Of a long query, keep the rarest terms that the scope has.
        kept = sorted(weights, key=lambda key: len(found[key][0]) or np.inf)[:_MOST_TERMS]
        found = {key: found[key] for key in kept}
        for date in query.dates:
            found |= _together({key: found[key] for key in map(term, date) if key in found})
        self._found = list(found.values())
        self._messages = [index.passage_message.values[at] for at, _ in self._found]
        self._weights = np.array([weights[key] for key in kept])
        self.shares = _shares(self._found, len(index.passages), self._weights)
        """Each term's part of the query. They sum to 1, and a rare term has more."""
        usual = len(index.postings.terms) / len(index.passages)
        self.bm25 = _bm25(self._found, index.passages.values["terms"], usual, self.shares)
        self.is_thing = np.isin(kept, [term(word) for word in query.things])
        self.is_subject = self._weights == 1
        """For each term, that it does not only say who spoke, or when."""

    def in_passages(self, passages: Ints) -> Bools:
        """A row for each passage, and a column for each term."""
        table = self._table(len(self._index.passages), [at for at, _ in self._found])
        return table.take(passages, axis=0)

    def in_messages(self) -> Bools:
        """A row for each message, then an empty one for `NOBODY`."""
        return self._table(len(self._index.messages) + 1, self._messages)

    def session_bm25(self) -> Scores:
        index = self._index
        lengths, found = index.session_terms.values, []
        for messages, (_, counts) in zip(self._messages, self._found, strict=True):
            totals = np.bincount(index.messages.values["session"][messages], counts, len(lengths))
            found.append((np.flatnonzero(totals), totals[totals > 0].astype(np.intp)))
        return _bm25(found, lengths, lengths.mean(), _shares(found, len(lengths), self._weights))

    @staticmethod
    def _table(rows: int, marked: list[Ints]) -> Bools:
        table = np.zeros((rows, len(marked)), bool)
        for column, at in enumerate(marked):
            table[at, column] = True
        return table


def _together(found: dict[int, Occurrences]) -> dict[int, Occurrences]:
    """Each term only in the passages that hold them all."""
    if not found:
        return {}
    common: Ints = reduce(np.intersect1d, (at for at, _ in found.values()))
    shared = {key: at.searchsorted(common) for key, (at, _) in found.items()}
    return {key: (at[shared[key]], counts[shared[key]]) for key, (at, counts) in found.items()}


def idf(holders: Ints, total: int) -> Floats:
    return np.asarray(np.log1p((total - holders + 0.5) / (holders + 0.5)))


def _shares(found: list[Occurrences], total: int, weights: Floats) -> Floats:
    rarity = weights * idf(np.array([len(at) for at, _ in found]), total)
    return np.asarray(rarity / rarity.sum())


def _bm25(found: list[Occurrences], lengths: Ints, usual: float, shares: Floats) -> Scores:
    scores = np.zeros(len(lengths), np.float32)
    for (at, counts), share in zip(found, shares, strict=True):
        damping = _SATURATION * (
            1 - _LENGTH_PENALTY + _LENGTH_PENALTY / max(usual, 1) * lengths[at]
        )
        gains = share * (_SATURATION + 1) * counts / (counts + damping)
        np.add.at(scores, at, gains.astype(np.float32))
    return scores
