"""Score the shortlisted passages, and estimate whether they answer the query.

A passage's score is the sum of its features (`all_features`), each multiplied by its weight in
`weights.json`. To add a feature, name it in `match_features` or `trait_features`, and fit the
weights again with `benchmarks/fit.py`.

No feature says where a message stands in its session or history. In the benchmark suites the
evidence tends to come early in both, and a ranker that learned this would prefer stale lines.

There is no cross-encoder stage, because one made recall 14 times as slow, gained nothing at 1,000
or 4,000 tokens, and lost 2.6 points at 250. `benchmarks/reranker.py` measures this.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike

from bethink.retrieval.index.arrays import Floats, Ints, top_positions
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.scan import link_positions, propagate_odds
from bethink.retrieval.ranking.signals import Signals

_WEAK_CLOSENESS = 0.35  # Below this, even the closest passage does not count as a full match.
_MIN_MEMBER_SHARE = 0.02  # A category member in a smaller share of passages counts no more.

_TOP_PASSAGES = 5  # This many of the best passages decide whether a scope has an answer.
_MAX_SPEAKER_LEAD = 4.0  # A greater lead, in nats, is no more informative.
_NEAR_CLOSENESS = 0.5
_LARGE_SCOPE_PASSAGES = 400  # From this size on, the best scores are informative enough.

VARIANTS = {True: "with vectors", False: "keywords only"}
"""The sets of weights in `weights.json`, by whether any passage has a vector."""

_MAX_SCORE_GAP = 8.0  # nats below the best passage, which is odds of one in 3,000
_LABEL_TOKENS, _HEADING_TOKENS = 6, 6  # for a line's citation and speaker, and for its date


@dataclass(frozen=True)
class Weights:
    """The weights of three linear models, each by the names of its features."""

    ranking: Mapping[str, float]
    """For the score of a passage."""
    answerable: Mapping[str, float]
    """For the chance that the scope holds an answer."""
    whole: Mapping[str, float]
    """For the chance that a context holds all of that answer."""


@cache
def load_weights(with_vectors: bool) -> Weights:
    """Return the weights in `weights.json`, for ranking with vectors or by keywords only."""
    stored = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return Weights(**stored[VARIANTS[with_vectors]])


class Ranking:
    """The score of each shortlisted passage, as the weighted sum of its features."""

    def __init__(self, signals: Signals, query: Query, weights: Weights) -> None:
        self.signals = signals
        self._query, self._weights = query, weights
        self.parts: dict[str, Floats] = {
            name: weights.ranking[name] * np.asarray(column)
            for name, column in all_features(signals, query).items()
        }
        """What each feature adds to the scores."""
        self.scores: Floats = sum(self.parts.values(), np.zeros(len(signals)))
        """Each passage's log odds of being the evidence, up to a constant."""

    def follow_links(self, scope: str, links: Ints) -> None:
        """Raise each message's first passage by the odds that it inherits along journal links."""
        own = np.flatnonzero(self.signals.scope == scope)
        if len(own) and len(links):
            seqs, top = self.signals.seq[own], self.scores.max()
            starts = np.flatnonzero(np.diff(seqs, prepend=0))
            odds = np.maximum.reduceat(np.exp(self.scores[own] - top), starts)
            gain = propagate_odds(odds, link_positions(seqs[starts], links))
            first = own[starts]
            part = self.parts.setdefault("linked to a match", np.zeros(len(self.scores)))
            part[first] = np.log1p(gain * np.exp(top - self.scores[first]))
            self.scores[first] += part[first]

    def best_first(self) -> Ints:
        """Return the positions of the passages, best first. A tie goes to the later message."""
        return np.lexsort((-self.signals.seq, -self.scores.round(6)))

    def best_of_each_message(self) -> Ints:
        """Return the position of each message's best passage, best first."""
        order, best = self.best_first(), dict[tuple[str, int], int]()
        sources = zip(self.signals.scope[order], self.signals.seq[order].tolist(), strict=True)
        for source, position in zip(sources, order.tolist(), strict=True):
            best.setdefault(source, position)
        return np.array(list(best.values()))

    def select_by_odds_per_token(self, tokens: int) -> tuple[Ints, bool]:
        """Return passages that fill about `tokens`, and whether more were worth showing.

        The best passage comes first, and the others follow in the order of their odds per token.
        """
        passages, order = self.signals.passage, self.best_first()
        sizes = (passages["end"] - passages["start"]) / 4 + _LABEL_TOKENS
        rest = order[1:][self.scores[order[1:]] > self.scores[order[0]] - _MAX_SCORE_GAP]
        worth = self.scores[rest] - np.log(sizes[rest] + _HEADING_TOKENS)
        order = np.append(order[0], rest[np.argsort(-worth.round(6), kind="stable")])
        count = max(int(sizes[order].cumsum().searchsorted(tokens)), 1)
        return order[:count], count < len(order)

    def answer_features(self) -> dict[str, float]:
        """Return the features from which `answerable` is predicted."""
        from_speaker = sum(self.parts[name] for name in _speaker_features(self.signals))
        unnamed_scores = self.scores - from_speaker
        return _answerable_features(self.signals, self._query, self.scores, unnamed_scores)

    @cached_property
    def answerable(self) -> float:
        """Return the chance that the scope holds an answer."""
        return _predict_probability(self.answer_features(), self._weights.answerable)

    def relevance(self) -> Floats:
        """Return each passage's odds relative to the best, times the chance of an answer."""
        return np.asarray(np.exp(self.scores - self.scores.max()) * self.answerable)

    def sufficiency(self, shown: Ints) -> float:
        """Return the chance that there is an answer, times the chance that all of it is shown."""
        if not len(shown):
            return 0.0
        if len(shown) == len(self.scores):
            return self.answerable
        features = completeness_features(self.scores, shown)
        return self.answerable * _predict_probability(features, self._weights.whole)


def all_features(s: Signals, query: Query) -> dict[str, ArrayLike]:
    """Return each feature's value for each passage, by the feature's name in `weights.json`."""
    return match_features(s) | trait_features(s, query)


def match_features(s: Signals) -> dict[str, ArrayLike]:
    """Return the features that show a passage fits the query. Their weights are never negative."""
    best_keywords, best_meaning = max(s.bm25.max(), 1e-9), max(s.closeness.max(), _WEAK_CLOSENESS)
    keywords, meaning = s.bm25 / best_keywords, s.closeness / best_meaning
    complete, best_coverage = s.coverage > 0.99, s.coverage.max()
    rarity_of_members = -np.log(max(s.names_a_member.mean(), _MIN_MEMBER_SHARE))
    of_a_note = meaning * ~s.in_dialogue

    def relative(closeness: Floats) -> Floats:
        return np.minimum(closeness / best_meaning, 1)  # A filter may hide a closer passage.

    return {
        "keywords": keywords,
        "keywords, as far as any passage has them": keywords * best_coverage,
        "keywords of a passage with no vector": keywords * ~s.has_vector,
        "coverage": s.coverage,
        "coverage that an assistant or tool adds": s.added_coverage * ~s.by_user,
        "one of few with every term": complete / np.sqrt(max(int(complete.sum()), 1)),
        "phrases": s.phrases,
        "window coverage": s.window_coverage * s.in_dialogue,
        "wide window coverage": s.wide_coverage * s.in_dialogue,
        "keywords of the question it answers": np.minimum(s.question_bm25 / best_keywords, 1),
        "keywords of its session": s.session_bm25 / max(s.session_bm25.max(), 1e-9),
        "meaning": meaning,
        "meaning of a note": of_a_note,
        "meaning of a note, as far as none has the words": of_a_note * (1 - best_coverage),
        "meaning of its message": relative(s.message_closeness),
        "meaning of the question it answers": relative(s.question_closeness),
        "meaning of the reply": relative(s.reply_closeness),
        "meaning of its session": relative(s.session_closeness),
        "likeness": s.query_cosine,
        "likeness, read with the turn before": s.query_cosine_with_previous * s.in_dialogue,
        "meaning of the best passages": s.best_cosine / best_meaning,
        "words of the best passages": s.shared_with_best,
        "names a thing of the kind asked for": s.names_a_member * rarity_of_members / 2,
        "its speaker has used the words": 1 - s.unsaid,
        **_speaker_features(s),
        "said on the named days": s.date_nearness == 1,
        "one of few said on the named days": s.date_rarity / 5,
        "said near the named days": s.date_nearness,
        "tells of an event on the named days": s.has_event_on_days,
    }


def trait_features(s: Signals, query: Query) -> dict[str, ArrayLike]:
    """Return the features that say what kind of passage it is, and whether the query wants it."""
    passage, machine = s.passage, ~s.by_user
    return {
        "first person": passage["first_person"] / (passage["terms"] + 5) * 10,
        "content words": passage["content_words"] / (passage["terms"] + 5),
        "rare words": s.rarity * 4,
        "repeats the turn before": s.previous_cosine * s.in_dialogue,
        "is repeated by the next turn": s.next_cosine * s.in_dialogue,
        "ends in a question": passage["ends_in_question"],
        "states a fact": s.has_claim,
        "a wish, as the query asks for help": s.has_preference & query.asks_help,
        "tells of an event": s.has_event,
        "an event, as the query asks": s.has_event & query.asks_when,
        "in a long message": np.log(np.minimum(s.message_passages, 8)),
        "opens its message": s.opens_message,
        "by an assistant or tool": machine,
        "by one, for a personal query": machine & query.is_personal & (not query.asks_assistant),
        "by one, as the query asks": machine & query.asks_assistant,
        "a time, as the query asks": passage["has_time"] & query.asks_when,
        "a number, as the query asks": passage["has_number"] & query.asks_number,
        "a name, as the query asks": passage["has_name"] & query.asks_name,
    }


def _speaker_features(s: Signals) -> dict[str, ArrayLike]:
    """Return the match features that depend only on who spoke."""
    return {
        "speaker is named": s.speaker_named,
        "speaker is named first": s.speaker_named_first,
        "speaker is named, and says I": s.speaker_named & (s.passage["first_person"] > 0),
    }


def _answerable_features(
    s: Signals, query: Query, scores: Floats, unnamed_scores: Floats
) -> dict[str, float]:
    """Return the features that show whether the scope holds an answer at all.

    `unnamed_scores` are the scores without the features that depend on who spoke.
    """
    top, best = scores.argmax(), top_positions(scores, _TOP_PASSAGES)
    lead = 0.0
    if s.speaker_named.any() and not s.speaker_named.all():
        named, others = unnamed_scores[s.speaker_named], unnamed_scores[~s.speaker_named]
        lead = np.clip(
            _log_sum_exp(named) - _log_sum_exp(others), -_MAX_SPEAKER_LEAD, _MAX_SPEAKER_LEAD
        )
    nearness = s.date_nearness[best].max()
    smallness = 1 - min(np.log(len(s)) / np.log(_LARGE_SCOPE_PASSAGES), 1)
    coverage = s.coverage[best].max()
    distance = max(1 - s.closeness[best].max() / _NEAR_CLOSENESS, 0)
    return {
        "constant": 1.0,
        "the best score": unnamed_scores[top] / 5,
        "the best stands alone": np.exp(scores[top] - _log_sum_exp(scores)),
        "a small scope": smallness,
        "likeness, in a small scope": 2 * s.query_cosine[best].max() * smallness,
        "coverage": coverage,
        "coverage, in a small scope": coverage * smallness,
        "neither its words nor its meaning": (1 - coverage) * distance,
        "a word that its speaker never said": float(s.unsaid[top] > 0),
        "a thing that its speaker never named": float(s.thing_unsaid[top]),
        "the one named fits better than others": lead / 2,
        "someone else fits better": max(-lead, 0) / 2,
        "said near the named days": nearness,
        "the named days are missed": bool(query.days) * (1 - nearness),
    }


def completeness_features(scores: Floats, shown: Ints) -> dict[str, float]:
    """Return the features that show whether the shown passages hold the whole answer.

    At least one passage must be shown, and at least one left out.
    """
    log_odds = _log_sum_exp(scores[shown]) - _log_sum_exp(np.delete(scores, shown))
    return {"constant": 1.0, "odds of what is shown": log_odds}


def _predict_probability(features: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Apply a logistic regression to the features."""
    log_odds = sum(weights[name] * value for name, value in features.items())
    return float(np.exp(-np.logaddexp(0, -log_odds)))


def _log_sum_exp(scores: Floats) -> float:
    """Return the logarithm of the total odds, given each passage's log odds."""
    return float(scores.max() + np.log(np.exp(scores - scores.max()).sum()))
