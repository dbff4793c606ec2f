"""Why a passage ranked where it did."""

from dataclasses import dataclass

import numpy as np

from bethink.working.lines import Excerpt
from bethink.working.ranker import Ranking


@dataclass(frozen=True)
class Reason:
    rank: int
    """1 for the best passage."""
    score: float
    """As `Hit.score`."""
    parts: dict[str, float]
    """By feature, the log odds that it adds beyond the average candidate's. The greatest leads."""


def explain(ranking: Ranking, excerpt: Excerpt) -> Reason | None:
    """None for a passage that was no candidate, and that a belief led to."""
    signals = ranking.signals
    start, end = signals.passage["start"], signals.passage["end"]
    is_source = (signals.seq == excerpt.message.seq) & (signals.scope == excerpt.scope)
    found = np.flatnonzero(is_source & (start <= excerpt.start) & (excerpt.start < end))
    if not len(found):
        return None
    at = found[0]
    parts = {  # to lack a feature counts too, since the average candidate has some of it
        name if part[at] else f"lacks: {name}": float(part[at] - part.mean())
        for name, part in ranking.parts.items()
    }
    return Reason(
        rank=int(np.flatnonzero(ranking.best_first() == at)[0]) + 1,
        score=float(ranking.relevance()[at]),
        parts=dict(sorted(parts.items(), key=lambda pair: -pair[1])),
    )
