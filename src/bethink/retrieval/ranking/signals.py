"""Measure everything that the ranker needs to know about each shortlisted passage.

`gather_signals` fills a `Signals` from the index alone, without reading any text.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bethink.nlp.text import terms
from bethink.nlp.text.lexicon import word_set
from bethink.retrieval.index.arrays import Bools, Floats, Ints, expand_ranges, top_positions
from bethink.retrieval.index.keywords import TERM_DTYPE, term_id
from bethink.retrieval.index.scope_index import NO_POSITION, ScopeIndex
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.scan import Scan, idf

_BUCKETS = 1 << 16  # Terms are hashes, so their last 16 bits tell most of them apart.
_MAX_PAIRS = 48

_FEEDBACK_PASSAGES = 5  # the best of the scan, from which a second query is made


@dataclass(frozen=True)
class Signals:
    """What is known about the shortlisted passages, as arrays with one row for each passage.

    Coverage is the share of the query's terms that a text contains, weighted by their rarity.
    A cosine compares two meanings. Closeness is the cosine with the query, less the part that all
    the scope's passages share. Both are 0 without vectors. A passage's question is the nearest
    earlier turn by someone else, and its reply is the nearest later one.
    """

    scope: NDArray[np.object_]
    seq: Ints
    position: Ints
    """The passage's position in its scope's index."""
    passage: NDArray[Any]
    """Records of `keywords.PASSAGE_DTYPE`."""
    bm25: Floats
    coverage: Floats
    added_coverage: Floats
    """The coverage of the terms that the other speaker had not just used."""
    phrases: Floats
    window_coverage: Floats
    """The coverage of its message together with the nearest turns. The wide window has more."""
    wide_coverage: Floats
    question_bm25: Floats
    session_bm25: Floats
    unsaid: Floats
    """The share of the query that no shortlisted passage of its speaker has."""
    thing_unsaid: Bools
    """Whether the query names a thing that no shortlisted passage of its speaker has."""
    rarity: Floats
    shared_with_best: Floats
    """How many rare words it shares with the best passages of the scan."""
    names_a_member: Bools
    """Whether it names a member of a category that the query asks for."""
    has_vector: Bools
    closeness: Floats
    message_closeness: Floats
    question_closeness: Floats
    reply_closeness: Floats
    session_closeness: Floats
    query_cosine: Floats
    query_cosine_with_previous: Floats
    """The cosine of the query with the passage and the turn before it, read as one."""
    previous_cosine: Floats
    next_cosine: Floats
    best_cosine: Floats
    """Its cosine with the best passages of the scan, scaled by their closeness to the query."""
    speaker_named: Bools
    speaker_named_first: Bools
    date_nearness: Floats
    date_rarity: Floats
    """If it was said on the named days, how rare that is in the scope, in nats."""
    has_event_on_days: Bools
    has_claim: Bools
    has_preference: Bools
    """Whether it states a liking, a dislike or a standing instruction."""
    has_event: Bools
    by_user: Bools
    in_dialogue: Bools
    opens_message: Bools
    message_passages: Ints
    is_procedure: Bools

    def __len__(self) -> int:
        return len(self.seq)

    def where(self, chosen: Bools) -> "Signals":
        """Return only the chosen rows."""
        return self if chosen.all() else Signals(*(each[chosen] for each in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Signals"]) -> "Signals":
        """Concatenate the signals of several scopes."""
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)) if parts[1:] else parts[0]


def gather_signals(scope: str, scan: Scan, allowed: Bools, limit: int) -> Signals | None:
    """Shortlist up to `limit` passages and measure them. Return None if there are none.

    `allowed` says whether the request may see each message of the index.
    """
    chosen, scores = scan.shortlist(allowed, limit)
    if not len(chosen):
        return None
    index, keywords, closeness = scan.index, scan.keywords, scan.closeness
    at, best = index.passage_message.values[chosen], top_positions(scores, _FEEDBACK_PASSAGES)
    messages = index.messages.values.take(at)
    neighbours, passage_terms = _Neighbours(index, at), _PassageTerms(index, chosen)
    own, in_messages = keywords.in_passages(chosen), keywords.in_messages()
    unsaid = ~_group_maximum(own, messages["speaker"]) & keywords.is_subject
    asks = neighbours.best_passage_value(neighbours.question, index.passages.values["has_question"])
    message_closeness = neighbours.best_passage_value(at, closeness)
    cosines = _measure_cosines(scan, chosen, neighbours, best)
    nearness, on_the_days = scan.nearness[at], max(int(np.count_nonzero(scan.nearness == 1)), 1)
    return Signals(
        scope=np.full(len(at), scope, dtype=object),
        seq=messages["seq"],
        position=chosen,
        passage=index.passages.values.take(chosen),
        bm25=keywords.bm25[chosen].astype(float),
        coverage=own @ keywords.shares,
        added_coverage=(own & ~in_messages[neighbours.question]) @ keywords.shares,
        phrases=passage_terms.phrases(scan.query),
        window_coverage=neighbours.terms_within(in_messages, before=2, after=1) @ keywords.shares,
        wide_coverage=neighbours.terms_within(in_messages, before=4, after=3) @ keywords.shares,
        question_bm25=neighbours.best_passage_value(neighbours.question, keywords.bm25) * asks,
        session_bm25=scan.session_bm25[messages["session"]].astype(float),
        unsaid=unsaid @ keywords.shares,
        thing_unsaid=unsaid @ keywords.is_thing,
        rarity=passage_terms.rarity(),
        shared_with_best=passage_terms.shared_with(best),
        names_a_member=passage_terms.names_a_member(scan.query.categories),
        has_vector=scan.has_vector(chosen),
        closeness=closeness[chosen].astype(float),
        message_closeness=message_closeness,
        question_closeness=neighbours.best_passage_value(neighbours.question, closeness) * asks,
        reply_closeness=neighbours.best_passage_value(neighbours.reply, closeness),
        session_closeness=_group_maximum(message_closeness, messages["session"]),
        query_cosine=cosines.query,
        query_cosine_with_previous=cosines.query_with_previous,
        previous_cosine=cosines.previous,
        next_cosine=cosines.following,
        best_cosine=cosines.best,
        speaker_named=np.isin(messages["speaker"], scan.speakers),
        speaker_named_first=np.isin(messages["speaker"], scan.speakers[:1]),
        date_nearness=nearness.astype(float),
        date_rarity=(nearness == 1) * np.log(len(index.messages) / on_the_days),
        has_event_on_days=_has_event_on_days(messages, scan.query),
        has_claim=messages["has_claim"],
        has_preference=messages["has_preference"],
        has_event=messages["has_event"],
        by_user=messages["by_user"],
        in_dialogue=index.session_is_dialogue.values[messages["session"]],
        opens_message=messages["first_passage"] == chosen,
        message_passages=messages["passages"],
        is_procedure=messages["is_procedure"],
    )


class _PassageTerms:
    """Measures the shortlisted passages word by word: phrases, rare words and categories."""

    def __init__(self, index: ScopeIndex, passages: Ints) -> None:
        self._lengths = lengths = index.passages.values["terms"][passages].astype(np.intp)
        self._ends = lengths.cumsum()
        starts = index.postings.ends.values[passages] - lengths
        self._terms = index.postings.terms.values[expand_ranges(starts, lengths)]
        self._buckets = (self._terms & (_BUCKETS - 1)).astype(np.intp)
        times = np.bincount(self._buckets).clip(1).astype(np.float32)
        rarity = 1 - np.log(times) / np.log(np.float32(len(passages) + 1))
        self._rarity = rarity.clip(0)[self._buckets]

    def phrases(self, query: Query) -> Floats:
        """Return the share of the query's adjacent word pairs that each passage has, by rarity."""
        function, found = word_set("function"), []
        pairs = [
            pair
            for pair in dict.fromkeys(pairwise(query.words))
            if not function.issuperset(pair) and all(query.weights.get(w, 1) == 1 for w in pair)
        ]
        for first, second in pairs[:_MAX_PAIRS]:
            at = np.flatnonzero(self._terms[:-1] == term_id(first))
            at = at[self._terms[at + 1] == term_id(second)]
            passages = self._ends.searchsorted(at, "right")
            found.append(np.unique(passages[at + 1 < self._ends[passages]]))
        scores = np.zeros(len(self._ends))
        rarity = idf(np.array([len(passages) for passages in found]), len(scores))
        for passages, share in zip(found, rarity / rarity.sum(), strict=True):
            scores[passages] += share
        return scores

    def rarity(self) -> Floats:
        """Return how rare each passage's average word is in the shortlist. Small talk is low."""
        return self._sum_by_passage(self._rarity) / (self._lengths + 4)

    def shared_with(self, best: Ints) -> Floats:
        """Return how well each passage matches the rare words of the other best passages."""
        spans = [slice(self._ends[at] - self._lengths[at], self._ends[at]) for at in best]
        holders = np.zeros(_BUCKETS, np.float32)
        for span in spans:
            holders[self._buckets[span]] += 1
        others = holders[self._buckets]
        for span in spans:
            others[span] -= 1
        return np.log1p(self._sum_by_passage(others * self._rarity**2) / len(best))

    def names_a_member(self, categories: frozenset[str]) -> Bools:
        """Return whether each passage names a member of any of these categories."""
        if not categories:
            return np.zeros(len(self._ends), bool)
        members = np.concatenate(list(map(_member_terms, sorted(categories))))
        table = np.zeros(_BUCKETS, TERM_DTYPE)
        table[members & (_BUCKETS - 1)] = members
        return self._sum_by_passage(table[self._buckets] == self._terms) > 0

    def _sum_by_passage(self, by_term: NDArray[np.generic]) -> Floats:
        padded = np.append(by_term, np.float32(0))  # The last passages may have no terms.
        return np.add.reduceat(padded, self._ends - self._lengths) * (self._lengths > 0.0)


class _Neighbours:
    """The turns around some messages in their sessions: what each answers, and what answers it."""

    def __init__(self, index: ScopeIndex, own: Ints) -> None:
        self._messages, self._own = index.messages.values, own
        self._before, self._after = self._chain("previous", 4), self._chain("next", 3)
        self.question = self._nearest_by_other_speaker(self._before)
        self.reply = self._nearest_by_other_speaker(self._after)

    def adjacent_passages(self) -> tuple[Ints, Ints]:
        """Return the first passages of the previous messages, and those of the next messages."""
        messages = np.stack([self._before[0], self._after[0]])
        before, after = np.where(
            messages == NO_POSITION, NO_POSITION, self._messages["first_passage"][messages]
        )
        return before, after

    def terms_within(self, contained: Bools, *, before: int, after: int) -> Bools:
        """Return which terms occur in a window of turns around each message.

        `contained` is the result of `KeywordMatch.in_messages`.
        """
        window = np.vstack([self._own, self._before[:before], self._after[:after]])
        return np.asarray(contained.take(window, axis=0).any(axis=0))

    def best_passage_value(self, messages: Ints, by_passage: NDArray[Any]) -> Floats:
        """Return the greatest value among each message's passages, or 0 for `NO_POSITION`."""
        # A message may have thousands of passages, so each message is visited only once.
        distinct, inverse = np.unique(messages, return_inverse=True)
        counts = self._messages["passages"][distinct]
        values = by_passage[expand_ranges(self._messages["first_passage"][distinct], counts)]
        best = np.maximum.reduceat(values, counts.cumsum() - counts)
        return np.where(distinct == NO_POSITION, 0.0, best)[inverse]

    def _chain(self, direction: str, length: int) -> Ints:
        """Return a table whose row n holds the messages that are n + 1 turns away."""
        links, steps = self._messages[direction], [self._own]
        for _ in range(length):
            steps.append(np.where(steps[-1] == NO_POSITION, NO_POSITION, links[steps[-1]]))
        return np.stack(steps[1:])

    def _nearest_by_other_speaker(self, chain: Ints) -> Ints:
        """Return the nearest message by someone else, as people often send several in a row."""
        speaker = self._messages["speaker"]
        other = (chain != NO_POSITION) & (speaker[chain] != speaker[self._own])
        nearest = chain[other.argmax(axis=0), np.arange(len(self._own))]
        return np.where(other.any(axis=0), nearest, NO_POSITION)


class _Cosines(NamedTuple):
    """The cosines of the shortlisted passages with the query, their neighbours and the best."""

    query: Floats
    query_with_previous: Floats
    previous: Floats
    following: Floats
    best: Floats


def _measure_cosines(scan: Scan, chosen: Ints, neighbours: _Neighbours, best: Ints) -> _Cosines:
    if scan.vector is None:
        return _Cosines(*np.zeros((len(_Cosines._fields), len(chosen))))
    cosines = scan.space.cosines
    own, previous, following = map(scan.space.vectors_of, (chosen, *neighbours.adjacent_passages()))
    to_query, to_previous = cosines(own, scan.vector), cosines(own, previous)
    together = to_query + cosines(previous, scan.vector)
    # Even the best passages count for little if they are far from the query.
    weights = scan.closeness[chosen[best]]
    centroid = weights @ own[best]
    return _Cosines(
        query=to_query,
        query_with_previous=together / np.sqrt(np.maximum(2 + 2 * to_previous, 1)),
        previous=to_previous,
        following=cosines(own, following),
        best=cosines(own, centroid / (np.linalg.norm(centroid) + 1e-9)) * weights.mean(),
    )


def _group_maximum(values: NDArray[Any], groups: Ints) -> NDArray[Any]:
    """Return, for each row, the greatest value among the rows of its group."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    best = np.maximum.reduceat(values[order], starts)
    return np.asarray(best[groups[order][starts].searchsorted(groups)])


def _has_event_on_days(messages: NDArray[Any], query: Query) -> Bools:
    """Return whether each message's earliest event overlaps the days that the query names."""
    found = np.zeros(len(messages), bool)
    for first, last in query.days:
        starts_in_time = messages["first_day"] <= last.toordinal()
        found |= starts_in_time & (messages["last_day"] >= first.toordinal())
    return found


@cache
def _member_terms(category: str) -> NDArray[np.uint32]:
    return np.array(sorted(map(term_id, terms.category_members(category))), TERM_DTYPE)
