"""Score passages with the learned weights. `benchmarks/fit.py` makes `weights.json`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np

from bethink.working import features, sufficiency, threads
from bethink.working.arrays import Floats, Ints
from bethink.working.query import Query
from bethink.working.signals import Signals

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
    stored = json.loads(files("bethink.working").joinpath("weights.json").read_bytes())
    return Weights(**stored[VARIANTS[with_vectors]])


class Ranking:
    def __init__(self, signals: Signals, query: Query, weights: Weights) -> None:
        self.signals = signals
        self._query, self._weights = query, weights
        self.parts: dict[str, Floats] = {
            name: weights.ranking[name] * np.asarray(column)
            for name, column in features.table(signals, query).items()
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
            gain, first = threads.inherited(odds, threads.among(seqs[starts], links)), own[starts]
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
        blind = self.scores - sum(self.parts[name] for name in features.naming(self.signals))
        return sufficiency.of_an_answer(self.signals, self._query, self.scores, blind)

    @cached_property
    def answerable(self) -> float:
        """The chance that there is an answer."""
        return sufficiency.chance(self.answer_signs(), self._weights.answerable)

    def relevance(self) -> Floats:
        """For the best passage, the chance that there is an answer. For the others, less."""
        return np.asarray(np.exp(self.scores - self.scores.max()) * self.answerable)

    def sufficiency(self, shown: Ints) -> float:
        """The chance that there is an answer, times the chance that all of it is shown."""
        if len(shown) in (0, len(self.scores)):
            return self.answerable * bool(len(shown))
        signs = sufficiency.of_the_whole(self.scores, shown)
        return self.answerable * sufficiency.chance(signs, self._weights.whole)
