"""Follow a simulated, changing world through unreliable reports, and score the odds given.

The simulation follows 30 people for 1,200 days. Their three attributes change at rates that bethink
is not given, and sources of known reliability report on them out of order.
"""

import argparse
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from bethink import Memory

_START, _DAYS = date(2021, 1, 1), 1200
_PEOPLE, _REPORTS, _QUESTIONS = 30, 30, 20  # the last two for each person and attribute
_MEAN_STAYS = {"desk": 80, "team": 300, "lives_in": 1100}  # days; bethink is not told them
_SOURCES = (("user", 0.95), ("user", 0.7), ("tool", 0.55))


class Outcome(NamedTuple):
    probability: float
    is_right: bool
    last_word_is_right: bool


class Life(NamedTuple):
    """One attribute of one person. Its values are the numbers of the spells between changes."""

    person: str
    attribute: str
    changes: list[float]

    def value(self, day: float) -> int:
        return int(np.searchsorted(self.changes, day))


def outcomes(seed: int) -> Iterator[Outcome]:
    rng = np.random.default_rng(seed)
    lives = [
        Life(f"P{number}", attribute, rng.exponential(stay, _DAYS // 10).cumsum().tolist())
        for number in range(_PEOPLE)
        for attribute, stay in _MEAN_STAYS.items()
    ]
    with Memory(":memory:", encoder=None) as memory:
        told = [_report(memory, life, rng) for life in lives]
        for life, reports in zip(lives, told, strict=True):
            for day in rng.integers(min(reports), _DAYS, _QUESTIONS).tolist():
                belief = memory.belief(life.person, life.attribute, as_of=_START + timedelta(day))
                truth, last_word = life.value(day), reports[max(d for d in reports if d <= day)]
                is_right = belief is not None and belief.value == str(truth)
                yield Outcome(belief.probability if belief else 0, is_right, last_word == truth)


def _report(memory: Memory, life: Life, rng: np.random.Generator) -> dict[int, int]:
    """In no order of time. A wrong report is out of date, or one of a few mistakes."""
    reports = {}
    for day in rng.choice(_DAYS, _REPORTS, replace=False).tolist():
        role, reliability = _SOURCES[rng.integers(len(_SOURCES))]
        wrong = life.value(day) - 1 if rng.random() < 0.4 else -int(rng.integers(2, 8))
        reports[day] = life.value(day) if rng.random() < reliability else wrong
        at = _START + timedelta(day)
        memory.observe(
            life.person, life.attribute, reports[day], at=at, role=role, certainty=reliability
        )
    return reports


def calibration_error(given: Sequence[tuple[float, bool]]) -> float:
    """The mean gap between the probability and the share that is right, over ten bins."""
    probability, is_right = np.array(given, float).T
    gaps = np.bincount((probability * 10).astype(int), probability - is_right)
    return float(np.abs(gaps).sum() / len(given))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    found = [each for seed in range(parser.parse_args().seeds) for each in outcomes(seed)]
    _, is_right, last_word = np.array(found, float).T
    print(f"accuracy {is_right.mean():.3f}, against {last_word.mean():.3f} for the last word")
    print(f"calibration error {calibration_error([each[:2] for each in found]):.3f}")


if __name__ == "__main__":
    main()
