"""Score passages with the learned weights. `benchmarks/fit.py` makes `weights.json`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
from numpy.typing import ArrayLike

from bethink.retrieval.index import scope_index
from bethink.retrieval.index.arrays import Floats, Ints, greatest
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.signals import Signals

# MERGED working/features: What the ranker weighs. To add a feature, name it here and fit the weights again.

_WEAK_CLOSENESS = 0.35  # below this, even the closest passage is not taken for a full match
_RAREST = 0.02  # share of the passages


def table(s: Signals, query: Query) -> dict[str, ArrayLike]:
    """A value for each passage, by feature."""
    return matches(s) | traits(s, query)


def matches(s: Signals) -> dict[str, ArrayLike]:
    """Signs that a passage fits the query. Their weights may not be negative."""
    best_keywords, best_meaning = max(s.bm25.max(), 1e-9), max(s.closeness.max(), _WEAK_CLOSENESS)
    keywords, meaning = s.bm25 / best_keywords, s.closeness / best_meaning
    complete, best_coverage = s.coverage > 0.99, s.coverage.max()
    rarity_of_members = -np.log(max(s.names_a_member.mean(), _RAREST))
    of_a_note = meaning * ~s.in_dialogue

    def relative(closeness: Floats) -> Floats:
        return np.minimum(closeness / best_meaning, 1)  # a filter may have hidden a closer one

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
        "keywords of the question it answers": np.minimum(s.asked_bm25 / best_keywords, 1),
        "keywords of its session": s.session_bm25 / max(s.session_bm25.max(), 1e-9),
        "meaning": meaning,
        "meaning of a note": of_a_note,
        "meaning of a note, as far as none has the words": of_a_note * (1 - best_coverage),
        "meaning of its message": relative(s.message_closeness),
        "meaning of the question it answers": relative(s.asked_closeness),
        "meaning of the reply": relative(s.reply_closeness),
        "meaning of its session": relative(s.session_closeness),
        "likeness": s.like_the_query,
        "likeness, read with the turn before": s.like_it_with_the_previous * s.in_dialogue,
        "meaning of the best passages": s.like_the_leaders / best_meaning,
        "words of the best passages": s.words_of_the_leaders,
        "names a thing of the kind asked for": s.names_a_member * rarity_of_members / 2,
        "its speaker has used the words": 1 - s.unsaid,
        **naming(s),
        "said on the named days": s.date_nearness == 1,
        "one of few said on the named days": s.date_rarity / 5,
        "said near the named days": s.date_nearness,
        "tells of an event on the named days": s.tells_of_the_days,
    }


def naming(s: Signals) -> dict[str, ArrayLike]:
    """The matches that only say who spoke."""
    return {
        "speaker is named": s.speaker_named,
        "speaker is named first": s.speaker_named_first,
        "speaker is named, and says I": s.speaker_named & (s.passage["first_person"] > 0),
    }


def traits(s: Signals, query: Query) -> dict[str, ArrayLike]:
    """What kind of passage it is, and whether the query wants that kind."""
    passage, machine = s.passage, ~s.by_user
    return {
        "first person": passage["first_person"] / (passage["terms"] + 5) * 10,
        "content words": passage["content_words"] / (passage["terms"] + 5),
        "rare words": s.rarity * 4,
        "repeats the turn before": s.like_the_previous * s.in_dialogue,
        "is repeated by the next turn": s.like_the_next * s.in_dialogue,
        "ends in a question": passage["ends_in_question"],
        "states a fact": s.has_claim,
        "a wish, as the query asks for help": s.has_wish & query.asks_help,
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


# MERGED working/sufficiency: Signs that a scope holds an answer at all, and that a context holds the whole of it.

_BEST = 5  # passages
_SURE = 4.0  # nats, past which a lead says no more
_NEAR = 0.5  # closeness
_ESTABLISHED = 400  # passages, from which the scores of the best say enough


def of_an_answer(s: Signals, query: Query, scores: Floats, blind: Floats) -> dict[str, float]:
    """`blind` are the scores without what naming the speaker adds."""
    top, best = scores.argmax(), greatest(scores, _BEST)
    lead = 0.0
    if s.speaker_named.any() and not s.speaker_named.all():
        lead = np.clip(
            _total(blind[s.speaker_named]) - _total(blind[~s.speaker_named]), -_SURE, _SURE
        )
    nearness, smallness = (
        s.date_nearness[best].max(),
        1 - min(np.log(len(s)) / np.log(_ESTABLISHED), 1),
    )
    coverage, distance = s.coverage[best].max(), max(1 - s.closeness[best].max() / _NEAR, 0)
    return {
        "constant": 1.0,
        "the best score": blind[top] / 5,
        "the best stands alone": np.exp(scores[top] - _total(scores)),
        "a small scope": smallness,
        "likeness, in a small scope": 2 * s.like_the_query[best].max() * smallness,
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


def of_the_whole(scores: Floats, shown: Ints) -> dict[str, float]:
    """At least one passage is shown, and at least one is not."""
    return {
        "constant": 1.0,
        "odds of what is shown": _total(scores[shown]) - _total(np.delete(scores, shown)),
    }


def chance(signs: Mapping[str, float], weights: Mapping[str, float]) -> float:
    odds = sum(weights[name] * sign for name, sign in signs.items())
    return float(np.exp(-np.logaddexp(0, -odds)))


def _total(scores: Floats) -> float:
    """Of log odds."""
    return float(scores.max() + np.log(np.exp(scores - scores.max()).sum()))


# MERGED working/ranker: Score passages with the learned weights. `benchmarks/fit.py` makes `weights.json`.

VARIANTS = {True: "with vectors", False: "keywords only"}

_NEGLIGIBLE = 8.0  # nats below the best passage: one in 3,000
_LABEL, _HEADING = 6, 6  # tokens of a line's citation and speaker, and of its date


@dataclass(frozen=True)
class Weights:
    ranking: Mapping[str, float]
    answerable: Mapping[str, float]
    whole: Mapping[str, float]


@cache
def shipped(with_vectors: bool) -> Weights:
    stored = json.loads(files(__package__).joinpath("weights.json").read_bytes())
    return Weights(**stored[VARIANTS[with_vectors]])


class Ranking:
    def __init__(self, signals: Signals, query: Query, weights: Weights) -> None:
        self.signals = signals
        self._query, self._weights = query, weights
        self.parts: dict[str, Floats] = {
            name: weights.ranking[name] * np.asarray(column)
            for name, column in table(signals, query).items()
        }
        """What each feature adds to the scores."""
        self.scores: Floats = sum(self.parts.values(), np.zeros(len(signals)))
        """Log odds of being the evidence, up to a constant."""

    def follow(self, scope: str, links: Ints) -> None:
        """Add to the first passage of each message what it inherits along its scope's links."""
        own = np.flatnonzero(self.signals.scope == scope)
        if len(own) and len(links):
            seqs, top = self.signals.seq[own], self.scores.max()
            starts = np.flatnonzero(np.diff(seqs, prepend=0))
            odds = np.maximum.reduceat(np.exp(self.scores[own] - top), starts)
            gain, first = (
                scope_index.inherited(odds, scope_index.among(seqs[starts], links)),
                own[starts],
            )
            part = self.parts.setdefault("linked to a match", np.zeros(len(self.scores)))
            part[first] = np.log1p(gain * np.exp(top - self.scores[first]))
            self.scores[first] += part[first]

    def best_first(self) -> Ints:
        """Of equals, the later comes first."""
        return np.lexsort((-self.signals.seq, -self.scores.round(6)))

    def best_of_each_message(self) -> Ints:
        order, best = self.best_first(), dict[tuple[str, int], int]()
        sources = zip(self.signals.scope[order], self.signals.seq[order].tolist(), strict=True)
        for source, position in zip(sources, order.tolist(), strict=True):
            best.setdefault(source, position)
        return np.array(list(best.values()))

    def worth_showing(self, tokens: int) -> tuple[Ints, bool]:
        """The best passage, then others by their odds for each token, to about `tokens`.

        Also says whether there are more.
        """
        passages, order = self.signals.passage, self.best_first()
        sizes = (passages["end"] - passages["start"]) / 4 + _LABEL
        rest = order[1:][self.scores[order[1:]] > self.scores[order[0]] - _NEGLIGIBLE]
        worth = self.scores[rest] - np.log(sizes[rest] + _HEADING)
        order = np.append(order[0], rest[np.argsort(-worth.round(6), kind="stable")])
        count = max(int(sizes[order].cumsum().searchsorted(tokens)), 1)
        return order[:count], count < len(order)

    def answer_signs(self) -> dict[str, float]:
        blind = self.scores - sum(self.parts[name] for name in naming(self.signals))
        return of_an_answer(self.signals, self._query, self.scores, blind)

    @cached_property
    def answerable(self) -> float:
        """The chance that there is an answer."""
        return chance(self.answer_signs(), self._weights.answerable)

    def relevance(self) -> Floats:
        """For the best passage, the chance that there is an answer. For the others, less."""
        return np.asarray(np.exp(self.scores - self.scores.max()) * self.answerable)

    def sufficiency(self, shown: Ints) -> float:
        """The chance that there is an answer, times the chance that all of it is shown."""
        if len(shown) in (0, len(self.scores)):
            return self.answerable * bool(len(shown))
        signs = of_the_whole(self.scores, shown)
        return self.answerable * chance(signs, self._weights.whole)
