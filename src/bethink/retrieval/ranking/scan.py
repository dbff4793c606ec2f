"""Make one cheap pass over a whole scope, to find the passages that are worth ranking in full.

The rest of a recall takes the same time in a scope of any size, so this pass keeps to a few
operations on narrow arrays. `Scan` combines BM25 from `KeywordMatch` with closeness in meaning from
`VectorSpace`. Both are scaled so that scopes of any size can be compared.
"""

from datetime import date, timedelta
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink.nlp.embeddings.encoder import Vectors
from bethink.retrieval.index.arrays import Bools, Floats, Ints, Scores, expand_ranges, top_positions
from bethink.retrieval.index.keywords import Occurrences, term_id
from bethink.retrieval.index.scope_index import NO_POSITION, ScopeIndex
from bethink.retrieval.ranking.query import Query

_MAX_TERMS = 48
_SATURATION, _LENGTH_PENALTY = 1.2, 0.6  # BM25's k1 and b

_FEW_VECTORS = 10  # So few vectors say little about what is usual in their scope.
_MIN_VECTORS_FOR_THREADS = 80_000

_DAY = timedelta(days=1) // timedelta(microseconds=1)
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()

# Nearness to the named days falls by a factor of e in so many days, and is taken to be 0 after
# `_MAX_FADES` such falls.
_FADE_DAYS_BEFORE, _FADE_DAYS_AFTER = 2, 7
_MAX_FADES = 5

_LINK_SHARE = 0.7  # of a message's odds that passes along one link
_MAX_LINK_STEPS = 3


class Scan:
    """The cheap scores of every passage in a scope, for one query."""

    def __init__(self, index: ScopeIndex, query: Query, vector: Vectors | None) -> None:
        self.index, self.query, self.vector = index, query, vector
        self.keywords, self.space = KeywordMatch(index, query), VectorSpace(index)
        self.speakers = [index.speakers[name] for name in query.speakers]
        self.session_bm25 = self.keywords.session_bm25()
        self.nearness = _date_nearness(index.messages.values["at"], query)
        """How near each message is to the days that the query names."""
        self.closeness = np.zeros(len(index.passages), np.float32)
        if vector is not None:
            self.closeness[index.vector_passage.values] = self.space.closeness(vector)

    def has_vector(self, passages: Ints) -> Bools:
        """Return whether each of these passages can be compared with the query by meaning."""
        has: Bools = self.index.passage_vector.values[passages] != NO_POSITION
        return has & (self.vector is not None)

    def shortlist(self, allowed: Bools, limit: int) -> tuple[Ints, Scores]:
        """Return up to `limit` passages of the allowed messages, in order, with rough scores."""
        messages = self.index.messages.values
        own = _scale_to_best(self.keywords.bm25)
        own += _scale_to_best(self.closeness)
        by_message = np.zeros(len(messages) + 1, np.float32)  # The last is for `NO_POSITION`.
        np.maximum.at(by_message, self.index.passage_message.values, own)
        surroundings = self._score_surroundings(by_message)
        bonus = messages["by_user"] / np.float32(4)
        chosen = top_positions(np.where(allowed, by_message[:-1] + surroundings + bonus, -1), limit)
        chosen = chosen[allowed[chosen]]
        counts = messages["passages"][chosen]
        passages = expand_ranges(messages["first_passage"][chosen], counts)
        scores = own[passages] + np.repeat(surroundings[chosen], counts)
        is_possible = (scores > 0) | self.has_vector(passages)
        scores = (scores + np.repeat(bonus[chosen], counts))[is_possible]
        best = top_positions(scores, limit)
        return passages[is_possible][best], scores[best]

    def _score_surroundings(self, by_message: Scores) -> Scores:
        """Score each message by its neighbours, session, date, speaker and journal links."""
        index, messages = self.index, self.index.messages.values
        sessions = messages["session"].astype(np.intp)
        scores: Scores = np.maximum(
            by_message.take(messages["previous"]), by_message.take(messages["next"])
        )
        scores += _scale_to_best(self.session_bm25).take(sessions)
        scores *= (index.session_is_dialogue.values / np.float32(2)).take(sessions)
        scores += self.nearness
        for speaker in self.speakers:
            scores += messages["speaker"] == speaker
        if len(index.links):
            links = link_positions(messages["seq"], index.links.values)
            scores += propagate_odds(by_message[:-1].astype(float), links)
        return scores


class KeywordMatch:
    """How well each passage, message and session of a scope matches a query's keywords."""

    def __init__(self, index: ScopeIndex, query: Query) -> None:
        self._index = index
        weights = {term_id(word): weight for word, weight in query.weights.items()}
        found = {key: index.postings.find(key) for key in weights}
        # For a long query, use only the rarest terms that occur in the scope.
        chosen = sorted(weights, key=lambda key: len(found[key][0]) or np.inf)[:_MAX_TERMS]
        found = {key: found[key] for key in chosen}
        for words in query.dates:
            found |= _keep_cooccurring(
                {key: found[key] for key in map(term_id, words) if key in found}
            )
        self._found = list(found.values())
        self._messages = [index.passage_message.values[at] for at, _ in self._found]
        self._weights = np.array([weights[key] for key in chosen])
        self.shares = _term_shares(self._found, len(index.passages), self._weights)
        """Each term's share of the query. The shares sum to 1, and a rare term has more."""
        mean_length = len(index.postings.terms) / len(index.passages)
        self.bm25 = _bm25(self._found, index.passages.values["terms"], mean_length, self.shares)
        self.is_thing = np.isin(chosen, [term_id(word) for word in query.things])
        self.is_subject = self._weights == 1
        """Whether each term is about the query's subject, and not only who spoke or when."""

    def in_passages(self, passages: Ints) -> Bools:
        """Return which terms these passages contain, as a row for each and a column per term."""
        table = self._table(len(self._index.passages), [at for at, _ in self._found])
        return table.take(passages, axis=0)

    def in_messages(self) -> Bools:
        """Return which terms each message contains, with an empty last row for `NO_POSITION`."""
        return self._table(len(self._index.messages) + 1, self._messages)

    def session_bm25(self) -> Scores:
        """Return the BM25 score of each session, treated as one document."""
        index = self._index
        lengths, found = index.session_terms.values, []
        for messages, (_, counts) in zip(self._messages, self._found, strict=True):
            totals = np.bincount(index.messages.values["session"][messages], counts, len(lengths))
            found.append((np.flatnonzero(totals), totals[totals > 0].astype(np.intp)))
        return _bm25(
            found, lengths, lengths.mean(), _term_shares(found, len(lengths), self._weights)
        )

    @staticmethod
    def _table(rows: int, marked: list[Ints]) -> Bools:
        table = np.zeros((rows, len(marked)), bool)
        for column, at in enumerate(marked):
            table[at, column] = True
        return table


class VectorSpace:
    """Measures how close passages are in meaning, to a query and to each other.

    What all of a scope's vectors have in common says nothing about any one of them, so that
    direction is removed, more fully as the scope grows.
    """

    def __init__(self, index: ScopeIndex) -> None:
        self._index = index
        count = len(index.vectors)
        mean = index.vector_sum / max(count, 1)
        common = max(float(mean @ mean), 1e-9)
        self._common = (mean / np.sqrt(common)).astype(np.float32)
        self._strength = count / (count + _FEW_VECTORS)
        self._scale = max(1 - self._strength * common, 0.05)

    def closeness(self, query: Vectors, rows: Ints | slice = slice(None)) -> Scores:
        """Return how much closer each vector is to the query than is usual in this scope."""
        shared = self._strength * (query @ self._common) * self._common
        distinct = (query - shared) / self._scale
        vectors = self._index.vectors.values[rows]
        # `matmul` uses threads, which OpenBLAS leaves spinning. That slows the rest of a recall.
        multiply = np.matmul if len(vectors) > _MIN_VECTORS_FOR_THREADS else np.vecdot
        cosines: Scores = multiply(vectors, distinct)
        return cosines.clip(0)

    def vectors_of(self, passages: Ints) -> Vectors:
        """Return each passage's vector, or zeros for `NO_POSITION` or a passage without one."""
        rows = np.where(
            passages == NO_POSITION, NO_POSITION, self._index.passage_vector.values[passages]
        )
        vectors = self._index.vectors.values.take(rows, axis=0)
        vectors[rows == NO_POSITION] = 0
        return vectors

    def cosines(self, these: Vectors, those: Vectors) -> Floats:
        """Return the cosines of unit vectors, row by row, without their common direction.

        `those` may also be a single vector.
        """
        first, second = np.vecdot(these, self._common), np.vecdot(those, self._common)
        product = np.vecdot(these, those) - self._strength * first * second
        lengths = (1 - self._strength * first**2) * (1 - self._strength * second**2)
        return np.asarray(product / np.sqrt(np.maximum(lengths, 1e-9)), float)


def idf(containing: Ints, total: int) -> Floats:
    """Return BM25's inverse document frequency, given how many documents contain each term."""
    return np.asarray(np.log1p((total - containing + 0.5) / (containing + 0.5)))


def propagate_odds(odds: Floats, links: Ints) -> Floats:
    """Return the odds that each message inherits along the journal's links, in both directions.

    "Why did we drop Redis?" matches the decision, but the answer is in the entries that it rests
    on, whose words may match nothing. So entries share their odds with their grounds and results.

    Each row of `links` holds the positions of a later and an earlier message. A message with many
    links passes and receives less along each, so that it neither floods nor tops every ranking.
    """
    later, earlier = links.T
    share = _LINK_SHARE / np.sqrt(np.bincount(later)[later] * np.bincount(earlier)[earlier])
    total = np.zeros(len(odds))
    for source, target in ((later, earlier), (earlier, later)):
        passing = odds
        for _ in range(_MAX_LINK_STEPS):
            passing = np.bincount(target, share * passing[source], len(odds)).astype(float)
            total += passing
    return total


def link_positions(seqs: Ints, links: Ints) -> Ints:
    """Return the links that have both ends in the sorted `seqs`, as positions in `seqs`."""
    return seqs.searchsorted(links[np.isin(links, seqs).all(axis=1)])


def _keep_cooccurring(found: dict[int, Occurrences]) -> dict[int, Occurrences]:
    """Restrict the occurrences of these terms to the passages that contain them all."""
    if not found:
        return {}
    common: Ints = reduce(np.intersect1d, (at for at, _ in found.values()))
    shared = {key: at.searchsorted(common) for key, (at, _) in found.items()}
    return {key: (at[shared[key]], counts[shared[key]]) for key, (at, counts) in found.items()}


def _term_shares(found: list[Occurrences], total: int, weights: Floats) -> Floats:
    rarity = weights * idf(np.array([len(at) for at, _ in found]), total)
    return np.asarray(rarity / rarity.sum())


def _bm25(found: list[Occurrences], lengths: Ints, mean_length: float, shares: Floats) -> Scores:
    scores = np.zeros(len(lengths), np.float32)
    for (at, counts), share in zip(found, shares, strict=True):
        damping = _SATURATION * (
            1 - _LENGTH_PENALTY + _LENGTH_PENALTY / max(mean_length, 1) * lengths[at]
        )
        gains = share * (_SATURATION + 1) * counts / (counts + damping)
        np.add.at(scores, at, gains.astype(np.float32))
    return scores


def _scale_to_best(scores: NDArray[Any]) -> Scores:
    return np.asarray(scores / max(scores.max(), 1e-9), np.float32)


def _date_nearness(at: Ints, query: Query) -> Scores:
    """Return 1 for each time within the days that the query names, and less further from them.

    It falls more slowly after those days than before, because people report things afterwards.
    """
    nearness = np.zeros(len(at), np.float32)
    if not query.days:
        return nearness
    offset = (query.now.utcoffset() or timedelta()) // timedelta(microseconds=1)
    day = (at + offset) // _DAY + _EPOCH_ORDINAL
    for first, last in ((a.toordinal(), b.toordinal()) for a, b in set(query.days)):
        start, end = first - _MAX_FADES * _FADE_DAYS_BEFORE, last + _MAX_FADES * _FADE_DAYS_AFTER
        near = np.flatnonzero((day > start) & (day < end))
        before = (first - day[near]) / _FADE_DAYS_BEFORE
        after = (day[near] - last) / _FADE_DAYS_AFTER
        distance = np.maximum(before, after).clip(0)
        nearness[near] = np.maximum(nearness[near], np.exp(-distance))
    return nearness
