"""Signs that a scope holds an answer at all, and that a context holds the whole of it."""

from collections.abc import Mapping

import numpy as np

from bethink.working.arrays import Floats, Ints, greatest
from bethink.working.query import Query
from bethink.working.signals import Signals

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
