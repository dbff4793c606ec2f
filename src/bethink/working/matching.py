"""How well each passage of a scope matches a query's keywords.

The scores are scaled so that scopes of any size can be compared.
"""

from collections import Counter
from itertools import pairwise

import numpy as np

from bethink.language.lexicon import word_set
from bethink.working.arrays import Bools, Floats, Ints, Scores
from bethink.working.index import Index
from bethink.working.keywords import term
from bethink.working.query import Query

_MOST_TERMS = 48
_SATURATION, _LENGTH_PENALTY = 1.2, 0.6  # BM25's k1 and b

_Occurrences = tuple[Ints, Ints]
"""The passages or sessions that hold a term, and how often each does."""


class KeywordMatch:
    def __init__(self, index: Index, query: Query) -> None:
        self._index = index
        weights = {term(word): weight for word, weight in query.weights.items()}
        positions = {key: index.postings.positions(key) for key in weights}
        # Of a long query, keep the rarest terms that the scope has.
        kept = sorted(weights, key=lambda key: len(positions[key]) or np.inf)[:_MOST_TERMS]
        found = {key: np.unique(self._passages(positions[key]), return_counts=True) for key in kept}
        for date in query.dates:
            found |= _together({key: found[key] for key in map(term, date) if key in found})
        self._found = list(found.values())
        self._weights = np.array([weights[key] for key in kept])
        self.shares = _shares(self._found, len(index.passages), self._weights)
        """Each term's part of the query. They sum to 1, and a rare term has more."""
        self.bm25 = _bm25(self._found, index.passages.values["terms"], self.shares)
        self.is_thing = np.isin(kept, [term(word) for word in query.things])
        self.is_subject = self._weights == 1
        """For each term, that it does not only say who spoke, or when."""
        self._query = query

    def in_passages(self, passages: Ints) -> Bools:
        """A row for each passage, and a column for each term."""
        return self._table(len(self._index.passages), [at for at, _ in self._found])[passages]

    def in_messages(self) -> Bools:
        """A row for each message, then an empty one for `NOBODY`."""
        owner = self._index.passage_message.values
        return self._table(len(self._index.messages) + 1, [owner[at] for at, _ in self._found])

    def session_bm25(self) -> Scores:
        index = self._index
        lengths, found = index.session_terms.values, []
        for passages, counts in self._found:
            sessions = index.messages.values["session"][index.passage_message.values[passages]]
            totals = np.bincount(sessions, counts, len(lengths)).astype(np.intp)
            found.append((np.flatnonzero(totals), totals[totals > 0]))
        return _bm25(found, lengths, _shares(found, len(lengths), self._weights))

    def phrases(self, among: Ints) -> Floats:
        """The share of the query's pairs of words that stand side by side in each passage."""
        index, query, function = self._index, self._query, word_set("function")
        terms = index.postings.terms.values
        pairs = [
            pair
            for pair in dict.fromkeys(pairwise(query.words))
            if not function.issuperset(pair) and all(query.weights.get(w, 1) == 1 for w in pair)
        ][:_MOST_TERMS]
        found = []
        for first, second in pairs:
            anchor, other, step = (second, first, -1) if first in function else (first, second, 1)
            beside = index.postings.positions(term(anchor)) + step
            beside = beside[(beside >= 0) & (beside < len(terms))]
            beside = beside[terms[beside] == term(other)]
            passages = self._passages(beside)
            within = passages[passages == self._passages(beside - step)]
            found.append(within[np.diff(within, prepend=-1) > 0])  # they ascend
        rarity = _idf(np.array([len(passages) for passages in found]), len(index.passages))
        return np.asarray(self._table(len(index.passages), found)[among] @ (rarity / rarity.sum()))

    def _passages(self, positions: Ints) -> Ints:
        return self._index.passage_end.values.searchsorted(positions, "right")

    @staticmethod
    def _table(rows: int, marked: list[Ints]) -> Bools:
        table = np.zeros((rows, len(marked)), bool)
        for column, at in enumerate(marked):
            table[at, column] = True
        return table


def _together(found: dict[int, _Occurrences]) -> dict[int, _Occurrences]:
    """Each term only in the passages that hold them all."""
    holders = Counter(passage for at, _ in found.values() for passage in at.tolist())
    common = [passage for passage, terms in holders.items() if terms == len(found)]
    shared = {key: np.isin(at, common) for key, (at, _) in found.items()}
    return {key: (at[shared[key]], counts[shared[key]]) for key, (at, counts) in found.items()}


def _idf(holders: Ints, total: int) -> Floats:
    return np.asarray(np.log1p((total - holders + 0.5) / (holders + 0.5)))


def _shares(found: list[_Occurrences], total: int, weights: Floats) -> Floats:
    rarity = weights * _idf(np.array([len(at) for at, _ in found]), total)
    return np.asarray(rarity / rarity.sum())


def _bm25(found: list[_Occurrences], lengths: Ints, shares: Floats) -> Scores:
    scores, usual = np.zeros(len(lengths), np.float32), max(lengths.mean(), 1)
    for (at, counts), share in zip(found, shares, strict=True):
        damping = _SATURATION * (1 - _LENGTH_PENALTY + _LENGTH_PENALTY * lengths[at] / usual)
        scores[at] += share * counts * (_SATURATION + 1) / (counts + damping)
    return scores
