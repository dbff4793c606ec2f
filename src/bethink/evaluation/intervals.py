"""Estimates with 95% intervals, and the exact McNemar test."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int


def share(outcomes: Sequence[bool]) -> Estimate | None:
    """With Wilson's interval. Like the others, None where there is nothing to estimate from."""
    if not (n := len(outcomes)):
        return None
    hits = sum(outcomes)
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    return Estimate(hits / n, max(centre - half, 0.0), min(centre + half, 1.0), n)


def mean(values: Sequence[float]) -> Estimate | None:
    return ratio([(value, 1) for value in values])


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """Of the two totals, with a percentile bootstrap that keeps each pair together."""
    if not (n := len(pairs)):
        return None
    above, below = np.array(pairs, dtype=float).T
    generator = np.random.default_rng(0)
    draws = (generator.integers(n, size=n) for _ in range(_RESAMPLES))
    low, high = np.percentile([above[d].sum() / below[d].sum() for d in draws], [2.5, 97.5])
    return Estimate(float(above.sum() / below.sum()), float(low), float(high), n)


def discordant(pairs: Sequence[tuple[bool, bool]]) -> tuple[int, int]:
    """How often only the first is right, and how often only the second."""
    return pairs.count((True, False)), pairs.count((False, True))


def difference(pairs: Sequence[tuple[bool, bool]]) -> Estimate | None:
    """The first share less the second, with Tango's score interval for paired outcomes.

    Unlike a bootstrap, it does not shrink to a point when the two never disagree.
    """
    if not (n := len(pairs)):
        return None
    wins, losses = discordant(pairs)

    def plausible(gap: float) -> bool:
        linear = (2 * n - wins + losses) * gap - wins - losses
        square = max(linear**2 + 8 * n * losses * gap * (1 - gap), 0)
        losing = (math.sqrt(square) - linear) / (4 * n)  # its likeliest chance, given the gap
        return (wins - losses - n * gap) ** 2 <= _Z**2 * n * (2 * losing + gap * (1 - gap))

    value = (wins - losses) / n
    return Estimate(value, _edge(plausible, value, -1), _edge(plausible, value, 1), n)


def mcnemar(wins: int, losses: int) -> float:
    """The two-sided p-value: the chance of so uneven a split, if neither side is better."""
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(2 * tail / (1 << (wins + losses)), 1.0)


def _edge(plausible: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
    return inside
