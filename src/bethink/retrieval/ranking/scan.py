"""One pass over a whole scope, to find the passages that are worth ranking in full.

All else in a recall takes the same time in a scope of any size, so this keeps to a few operations
on narrow arrays.
"""

from datetime import date, timedelta
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink.nlp.embeddings.encoder import Vectors
from bethink.retrieval.index import scope_index
from bethink.retrieval.index.arrays import Bools, Floats, Ints, Scores, greatest, spread
from bethink.retrieval.index.keywords import Occurrences, term
from bethink.retrieval.index.scope_index import NOBODY, Index
from bethink.retrieval.ranking.query import Query

# MERGED working/matching: How well each passage of a scope matches a query's keywords.
#
# The scores are scaled so that scopes of any size can be compared.

_MAX_TERMS = 48
_SATURATION, _LENGTH_PENALTY = 1.2, 0.6  # BM25's k1 and b


class KeywordMatch:
    def __init__(self, index: Index, query: Query) -> None:
        self._index = index
        weights = {term(word): weight for word, weight in query.weights.items()}
        found = {key: index.postings.find(key) for key in weights}
        # Of a long query, keep the rarest terms that the scope has.
        kept = sorted(weights, key=lambda key: len(found[key][0]) or np.inf)[:_MAX_TERMS]
        found = {key: found[key] for key in kept}
        for words in query.dates:
            found |= _together({key: found[key] for key in map(term, words) if key in found})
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


# MERGED working/space: How near passages are in meaning, to a query and to each other.
#
# What all of a scope's vectors have in common says nothing about any one of them, so that direction
# is taken out. The scores are scaled so that scopes of any size can be compared.

_FEW_VECTORS = 10  # so few say little about what is usual in their scope
_WORTH_THREADS = 80_000  # vectors


class Space:
    def __init__(self, index: Index) -> None:
        self._index = index
        count = len(index.vectors)
        mean = index.vector_sum / max(count, 1)
        common = max(float(mean @ mean), 1e-9)
        self._usual = (mean / np.sqrt(common)).astype(np.float32)
        self._trust = count / (count + _FEW_VECTORS)
        self._scale = max(1 - self._trust * common, 0.05)

    def closeness(self, query: Vectors, rows: Ints | slice = slice(None)) -> Scores:
        """How much closer each vector is to the query than is usual here."""
        distinct = (query - self._trust * (query @ self._usual) * self._usual) / self._scale
        vectors = self._index.vectors.values[rows]
        # `@` uses threads, and OpenBLAS's spin on afterwards, which slows the rest of a recall.
        multiply = np.matmul if len(vectors) > _WORTH_THREADS else np.vecdot
        cosines: Scores = multiply(vectors, distinct)
        return cosines.clip(0)

    def of(self, passages: Ints) -> Vectors:
        """A row for each. That of `NOBODY`, or of a passage with no vector, is all zeros."""
        rows = np.where(passages == NOBODY, NOBODY, self._index.passage_vector.values[passages])
        vectors = self._index.vectors.values.take(rows, axis=0)
        vectors[rows == NOBODY] = 0
        return vectors

    def cosines(self, these: Vectors, those: Vectors) -> Floats:
        """Of unit vectors, row by row. `those` may be one for all."""
        first, second = np.vecdot(these, self._usual), np.vecdot(those, self._usual)
        product = np.vecdot(these, those) - self._trust * first * second
        lengths = (1 - self._trust * first**2) * (1 - self._trust * second**2)
        return np.asarray(product / np.sqrt(np.maximum(lengths, 1e-9)), float)


# MERGED working/scan: One pass over a whole scope, to find the passages that are worth ranking in full.
#
# All else in a recall takes the same time in a scope of any size, so this keeps to a few operations
# on narrow arrays.

_DAY = timedelta(days=1) // timedelta(microseconds=1)
_FIRST_DAY = date(1970, 1, 1).toordinal()
_BEFORE, _AFTER = 2, 7  # days in which nearness to the named days fades by a factor of e
_FADED = 5


class Scan:
    def __init__(self, index: Index, query: Query, vector: Vectors | None) -> None:
        self.index, self.query, self.vector = index, query, vector
        self.keywords, self.space = KeywordMatch(index, query), Space(index)
        self.speakers = [index.speakers[name] for name in query.speakers]
        self.session_bm25 = self.keywords.session_bm25()
        self.nearness = _date_nearness(index.messages.values["at"], query)
        """By message."""
        self.closeness = np.zeros(len(index.passages), np.float32)
        if vector is not None:
            self.closeness[index.vector_passage.values] = self.space.closeness(vector)

    def has_vector(self, passages: Ints) -> Bools:
        has: Bools = self.index.passage_vector.values[passages] != NOBODY
        return has & (self.vector is not None)

    def best(self, allowed: Bools, limit: int) -> tuple[Ints, Scores]:
        """So many passages of the allowed messages, in their order, and the promise of each."""
        messages = self.index.messages.values
        own = _scaled(self.keywords.bm25)
        own += _scaled(self.closeness)
        around = np.zeros(len(messages) + 1, np.float32)  # the last is the one that NOBODY picks
        np.maximum.at(around, self.index.passage_message.values, own)
        setting = self._setting(around)
        bonus = messages["by_user"] / np.float32(4)
        chosen = greatest(np.where(allowed, around[:-1] + setting + bonus, -1), limit)
        chosen = chosen[allowed[chosen]]
        counts = messages["passages"][chosen]
        passages = spread(messages["first_passage"][chosen], counts)
        promise = own[passages] + np.repeat(setting[chosen], counts)
        is_possible = (promise > 0) | self.has_vector(passages)
        promise = (promise + np.repeat(bonus[chosen], counts))[is_possible]
        kept = greatest(promise, limit)
        return passages[is_possible][kept], promise[kept]

    def _setting(self, around: Scores) -> Scores:
        """What speaks for each message, beside its own words."""
        index, messages = self.index, self.index.messages.values
        sessions = messages["session"].astype(np.intp)
        setting: Scores = np.maximum(
            around.take(messages["previous"]), around.take(messages["next"])
        )
        setting += _scaled(self.session_bm25).take(sessions)
        setting *= (index.session_is_dialogue.values / np.float32(2)).take(sessions)
        setting += self.nearness
        for speaker in self.speakers:
            setting += messages["speaker"] == speaker
        if len(index.links):
            links = scope_index.among(messages["seq"], index.links.values)
            setting += scope_index.inherited(around[:-1].astype(float), links)
        return setting


def _scaled(scores: NDArray[Any]) -> Scores:
    return np.asarray(scores / max(scores.max(), 1e-9), np.float32)


def _date_nearness(at: Ints, query: Query) -> Scores:
    """1 within the named days. It fades slowly after them, as people tell of things later."""
    nearness = np.zeros(len(at), np.float32)
    if not query.days:
        return nearness
    offset = (query.now.utcoffset() or timedelta()) // timedelta(microseconds=1)
    day = (at + offset) // _DAY + _FIRST_DAY
    for first, last in ((a.toordinal(), b.toordinal()) for a, b in set(query.days)):
        near = np.flatnonzero((day > first - _FADED * _BEFORE) & (day < last + _FADED * _AFTER))
        distance = np.maximum((first - day[near]) / _BEFORE, (day[near] - last) / _AFTER).clip(0)
        nearness[near] = np.maximum(nearness[near], np.exp(-distance))
    return nearness
