"""A shortlist of one scope's passages, with all that is known about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bethink.nlp.text import terms
from bethink.nlp.text.lexicon import word_set
from bethink.retrieval.index.arrays import Bools, Floats, Ints, greatest, spread
from bethink.retrieval.index.keywords import TERM, term
from bethink.retrieval.index.scope_index import NOBODY, Index
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.scan import Scan, idf

# MERGED working/diction: The shortlisted passages word by word: their phrases, rare words and kinds of things.

_BUCKETS = 1 << 16  # terms are hashes, so their last bits tell most of them apart
_MAX_PAIRS = 48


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
        for first, second in pairs[:_MAX_PAIRS]:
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
    return np.array(sorted(map(term, terms.members(category))), TERM)


# MERGED working/talk: The turns around some messages: what each answers, and what answers it.


class Talk:
    def __init__(self, index: Index, own: Ints) -> None:
        self._messages, self._own = index.messages.values, own
        self._before, self._after = self._chain("previous", 4), self._chain("next", 3)
        self.asked = self._by_another(self._before)
        self.reply = self._by_another(self._after)

    def beside(self) -> tuple[Ints, Ints]:
        """The first passages of the messages just before, and of those just after."""
        messages = np.stack([self._before[0], self._after[0]])
        before, after = np.where(
            messages == NOBODY, NOBODY, self._messages["first_passage"][messages]
        )
        return before, after

    def within(self, held: Bools, *, before: int, after: int) -> Bools:
        """What is held by any message of a window, given a row for each and one for `NOBODY`."""
        window = np.vstack([self._own, self._before[:before], self._after[:after]])
        return np.asarray(held.take(window, axis=0).any(axis=0))

    def best(self, messages: Ints, of_passages: NDArray[Any]) -> Floats:
        """The greatest value among each message's passages, and 0 for `NOBODY`."""
        distinct, inverse = np.unique(messages, return_inverse=True)  # one may have thousands
        counts = self._messages["passages"][distinct]
        values = of_passages[spread(self._messages["first_passage"][distinct], counts)]
        best = np.maximum.reduceat(values, counts.cumsum() - counts)
        return np.where(distinct == NOBODY, 0.0, best)[inverse]

    def _chain(self, direction: str, length: int) -> Ints:
        """Row n holds the messages that are n + 1 steps away in the same session."""
        links, steps = self._messages[direction], [self._own]
        for _ in range(length):
            steps.append(np.where(steps[-1] == NOBODY, NOBODY, links[steps[-1]]))
        return np.stack(steps[1:])

    def _by_another(self, chain: Ints) -> Ints:
        """The nearest message along the chain by someone else. People often send several."""
        speaker = self._messages["speaker"]
        other = (chain != NOBODY) & (speaker[chain] != speaker[self._own])
        nearest = chain[other.argmax(axis=0), np.arange(len(self._own))]
        return np.where(other.any(axis=0), nearest, NOBODY)


# MERGED working/signals: A shortlist of one scope's passages, with all that is known about each.

_LEADING = 5  # passages, of which a second query is made


@dataclass(frozen=True)
class Signals:
    """Arrays with a row for each passage. "Asked" is the question that its message answers."""

    scope: NDArray[np.object_]
    seq: Ints
    position: Ints
    """In its scope's index."""
    passage: NDArray[Any]
    """Records of `keywords.PASSAGE`."""
    bm25: Floats
    coverage: Floats
    added_coverage: Floats
    """Of the terms that the other speaker had not just used."""
    phrases: Floats
    window_coverage: Floats
    wide_coverage: Floats
    asked_bm25: Floats
    session_bm25: Floats
    unsaid: Floats
    """The share of the query that no shortlisted passage of its speaker has."""
    thing_unsaid: Bools
    rarity: Floats
    words_of_the_leaders: Floats
    names_a_member: Bools
    """Of a category that the query asks for."""
    has_vector: Bools
    closeness: Floats
    message_closeness: Floats
    asked_closeness: Floats
    reply_closeness: Floats
    session_closeness: Floats
    like_the_query: Floats
    like_it_with_the_previous: Floats
    like_the_previous: Floats
    like_the_next: Floats
    like_the_leaders: Floats
    speaker_named: Bools
    speaker_named_first: Bools
    date_nearness: Floats
    date_rarity: Floats
    """In nats: how few of the messages were said on the named days, if it is one of them."""
    tells_of_the_days: Bools
    has_claim: Bools
    has_wish: Bools
    """A claim of what its speaker likes or dislikes, or a standing instruction."""
    has_event: Bools
    by_user: Bools
    in_dialogue: Bools
    opens_message: Bools
    message_passages: Ints
    is_procedure: Bools

    def __len__(self) -> int:
        return len(self.seq)

    def where(self, chosen: Bools) -> "Signals":
        return self if chosen.all() else Signals(*(each[chosen] for each in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Signals"]) -> "Signals":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns)) if parts[1:] else parts[0]


def gather(scope: str, scan: Scan, allowed: Bools, limit: int) -> Signals | None:
    """`allowed` has a value for each message. Without any candidate, the result is None."""
    chosen, promise = scan.best(allowed, limit)
    if not len(chosen):
        return None
    index, keywords, close = scan.index, scan.keywords, scan.closeness
    at, leaders = index.passage_message.values[chosen], greatest(promise, _LEADING)
    found, talk, diction = index.messages.values.take(at), Talk(index, at), Diction(index, chosen)
    own, held = keywords.in_passages(chosen), keywords.in_messages()
    unsaid = ~_of_its_group(own, found["speaker"]) & keywords.is_subject
    asks = talk.best(talk.asked, index.passages.values["has_question"])
    message_close, like = talk.best(at, close), _likeness(scan, chosen, talk, leaders)
    nearness, on_the_days = scan.nearness[at], max(int(np.count_nonzero(scan.nearness == 1)), 1)
    return Signals(
        scope=np.full(len(at), scope, dtype=object),
        seq=found["seq"],
        position=chosen,
        passage=index.passages.values.take(chosen),
        bm25=keywords.bm25[chosen].astype(float),
        coverage=own @ keywords.shares,
        added_coverage=(own & ~held[talk.asked]) @ keywords.shares,
        phrases=diction.phrases(scan.query),
        window_coverage=talk.within(held, before=2, after=1) @ keywords.shares,
        wide_coverage=talk.within(held, before=4, after=3) @ keywords.shares,
        asked_bm25=talk.best(talk.asked, keywords.bm25) * asks,
        session_bm25=scan.session_bm25[found["session"]].astype(float),
        unsaid=unsaid @ keywords.shares,
        thing_unsaid=unsaid @ keywords.is_thing,
        rarity=diction.rarity(),
        words_of_the_leaders=diction.shared_with(leaders),
        names_a_member=diction.names_a_member(scan.query.categories),
        has_vector=scan.has_vector(chosen),
        closeness=close[chosen].astype(float),
        message_closeness=message_close,
        asked_closeness=talk.best(talk.asked, close) * asks,
        reply_closeness=talk.best(talk.reply, close),
        session_closeness=_of_its_group(message_close, found["session"]),
        like_the_query=like.query,
        like_it_with_the_previous=like.query_with_previous,
        like_the_previous=like.previous,
        like_the_next=like.following,
        like_the_leaders=like.leaders,
        speaker_named=np.isin(found["speaker"], scan.speakers),
        speaker_named_first=np.isin(found["speaker"], scan.speakers[:1]),
        date_nearness=nearness.astype(float),
        date_rarity=(nearness == 1) * np.log(len(index.messages) / on_the_days),
        tells_of_the_days=_tells_of_the_days(found, scan.query),
        has_claim=found["has_claim"],
        has_wish=found["has_wish"],
        has_event=found["has_event"],
        by_user=found["by_user"],
        in_dialogue=index.session_is_dialogue.values[found["session"]],
        opens_message=found["first_passage"] == chosen,
        message_passages=found["passages"],
        is_procedure=found["is_procedure"],
    )


class _Likeness(NamedTuple):
    query: Floats
    query_with_previous: Floats
    """That of the passage and the one before it, read as one."""
    previous: Floats
    following: Floats
    leaders: Floats


def _likeness(scan: Scan, chosen: Ints, talk: Talk, leaders: Ints) -> _Likeness:
    if scan.vector is None:
        return _Likeness(*np.zeros((len(_Likeness._fields), len(chosen))))
    cosines = scan.space.cosines
    own, previous, following = map(scan.space.of, (chosen, *talk.beside()))
    to_query, to_previous = cosines(own, scan.vector), cosines(own, previous)
    together = to_query + cosines(previous, scan.vector)
    weights = scan.closeness[chosen[leaders]]  # leaders that are far from the query lead nowhere
    lead = weights @ own[leaders]
    return _Likeness(
        query=to_query,
        query_with_previous=together / np.sqrt(np.maximum(2 + 2 * to_previous, 1)),
        previous=to_previous,
        following=cosines(own, following),
        leaders=cosines(own, lead / (np.linalg.norm(lead) + 1e-9)) * weights.mean(),
    )


def _of_its_group(values: NDArray[Any], groups: Ints) -> NDArray[Any]:
    """For each row, the greatest among those of its group."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    best = np.maximum.reduceat(values[order], starts)
    return np.asarray(best[groups[order][starts].searchsorted(groups)])


def _tells_of_the_days(messages: NDArray[Any], query: Query) -> Bools:
    """Whether its earliest event falls in the named days, whenever it was told."""
    found = np.zeros(len(messages), bool)
    for first, last in query.days:
        found |= (messages["first_day"] <= last.toordinal()) & (
            messages["last_day"] >= first.toordinal()
        )
    return found
