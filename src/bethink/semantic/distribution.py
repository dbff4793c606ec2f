"""A probability distribution over an attribute's values, and the closed forms that move it.

docs/beliefs.md derives each of them.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

UNHEARD = 100
"""How many values the mass that is kept for "something not yet heard" stands for."""

SALIENCE = 0.2
"""A value that comes up at all is one of about five that are in the running."""


@dataclass(frozen=True)
class Distribution:
    values: Mapping[str, float] = field(default_factory=dict)
    other: float = 1.0

    def __getitem__(self, value: str) -> float:
        return self.values.get(value, 0.0)

    @property
    def entropy(self) -> float:
        """In bits. It is highest for the uniform prior, to which `faded` leads."""
        heard = sum(p * math.log2(p) for p in self.values.values() if p > 0)
        return -heard - (self.other * math.log2(self.other / UNHEARD) if self.other > 0 else 0.0)

    def faded(self, kept: float) -> "Distribution":
        if kept == 1:
            return self
        share = (1 - kept) / (len(self.values) + UNHEARD)
        values = {value: kept * p + share for value, p in self.values.items()}
        return Distribution(values, kept * self.other + share * UNHEARD)

    def admitting(self, value: str) -> "Distribution":
        """Give the value its share of the unheard mass, unless it has more already."""
        gain = max(SALIENCE * self.other - self[value], 0.0)
        return Distribution({**self.values, value: self[value] + gain}, self.other - gain)

    def weighed(self, value: str, ratio: float) -> "Distribution":
        """Bayes' rule, for evidence that is `ratio` times as likely if the value is true."""
        total = self.other + sum(self.values.values()) + (ratio - 1) * self[value]
        values = {v: p * (ratio if v == value else 1) / total for v, p in self.values.items()}
        return Distribution(values, self.other / total)

    def changed(self, value: str, reliability: float) -> "Distribution":
        """The value holds from now on if the report is true, whatever held before."""
        values = {v: p * (1 - reliability) for v, p in self.values.items()}
        values[value] = values.get(value, 0.0) + reliability
        return Distribution(values, self.other * (1 - reliability))

    def ended(self, ending: Collection[str], reliability: float) -> "Distribution":
        """What the values lose goes to the unheard: the end of one job revives no earlier one."""
        values = {v: p * (1 - reliability) if v in ending else p for v, p in self.values.items()}
        return Distribution(values, self.other + reliability * sum(map(self.__getitem__, ending)))

    def without(self, value: str) -> "Distribution":
        """Count the value among the unheard again."""
        values = {v: p for v, p in self.values.items() if v != value}
        return Distribution(values, self.other + self[value])


def likelihood_ratio(reliability: float) -> float:
    return 1 + reliability / ((1 - reliability) * SALIENCE)


def surprise(probability: float, reliability: float) -> float:
    """In bits, at a claim that the belief gave this probability."""
    return -math.log2(reliability * probability + (1 - reliability) * SALIENCE)
