"""How likely a version is to work, by its runs: a Beta distribution from a flat prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_TAIL = 0.025


@dataclass(frozen=True)
class Trust:
    successes: int
    failures: int
    mean: float
    """The chance that the next run works."""
    low: float
    high: float
    """The central 95% of the distribution."""
    last_worked: bool | None


def earned(runs: Sequence[bool]) -> Trust:
    """The runs come oldest first."""
    successes, failures = sum(runs), len(runs) - sum(runs)
    low, high = (_quantile(successes + 1, failures + 1, p) for p in (_TAIL, 1 - _TAIL))
    mean = (successes + 1) / (len(runs) + 2)
    return Trust(successes, failures, mean, low, high, runs[-1] if runs else None)


def is_enough(trust: Trust) -> bool:
    """A failure may mean that the world has changed, and no record from before speaks to that."""
    return bool(trust.last_worked) and trust.successes > 2 * trust.failures


@lru_cache(maxsize=1024)
def _quantile(a: int, b: int, share: float) -> float:
    """For whole a and b, the distribution function is a binomial tail. Bisect on that."""
    n = a + b - 1
    counts = np.arange(a, n + 1)
    ways = np.array(
        [math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) for k in counts]
    )
    low, high = 0.0, 1.0
    for _ in range(30):
        x = (low + high) / 2
        below = np.exp(ways + counts * math.log(x) + (n - counts) * math.log1p(-x)).sum()
        low, high = (x, high) if below < share else (low, x)
    return round((low + high) / 2, 6)
