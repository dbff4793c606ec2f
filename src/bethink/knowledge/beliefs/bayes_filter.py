"""The belief filter, which updates a probability distribution over an attribute's values.

A `Track` starts knowing nothing, and applies a timeline's steps in order with `Track._apply_step`:

1. Fade (`Distribution.fade`). A value that changes at a constant rate survives a time t with
   probability k = 2 ** (-t / half_life). Otherwise it could be anything, so

       p(v) becomes k * p(v) + (1 - k) * prior(v)

2. Update (`Distribution.reweight`). A claim of reliability r is true with probability r, and is
   otherwise noise. Noise names a given value with probability c (`SALIENCE`), so

       P(claim of v | v is true)             = r + (1 - r) * c
       P(claim of v | another value is true) =     (1 - r) * c

   Bayes' rule multiplies p(v) by the ratio of the two, 1 + r / ((1 - r) * c), and renormalises.
   A change (`Distribution.change_to`) or an ending (`Distribution.end`) instead moves the share r
   of the probability directly.

   A message is read right only with some probability, the claim's confidence, and otherwise says
   nothing. So the result is mixed with the prior in that proportion (`Distribution.mix`).

3. Compare (`_resolve_rivals`). The other values are in conflict with the leader, or superseded.

A value is open while claims support it, and closed once it has ended or been superseded.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from types import MappingProxyType
from typing import NamedTuple, overload

from bethink.knowledge.beliefs.timeline import (
    ASSERTING,
    CLOSING,
    COUPLED,
    DAY,
    LAPSE,
    REPEAT,
    BeliefStep,
)
from bethink.storage.ledger.findings import ClaimKind

UNSEEN_VALUES = 100
"""How many values the probability `Distribution.other` is taken to be spread over.

With a hundred rather than a few, a faded belief does not drift back to values that were replaced,
which makes it more accurate.
"""

SALIENCE = 0.2
"""The chance that noise names a given value, which is taken to be one of five candidates."""

MAX_TRACKED_VALUES = 20
"""How many values a distribution names. Beyond that, the least likely count as unseen."""

_MIN_RIVAL_ODDS = 1 / 4  # A value with these odds against the leader is in conflict with it.
# The best odds that a tool's text can reach against a user's word, or a doubtful reading against a
# firm claim.
_MAX_WEAK_ODDS = 2 / 3

# People tend to mention a fact when it changes. So before a firm claim of another value, the chance
# of a change is taken to be at least 2%, rising to 15% after some weeks of silence.
_MIN_CHANGE_CHANCE, _MAX_CHANGE_CHANCE, _SILENCE_HALF_LIFE_DAYS = 0.02, 0.15, 14

# A belief that was confirmed this shortly before a coupled attribute changed is not weakened,
# because that confirmation probably reflects the change already.
_COUPLING_GRACE = 30 * DAY


@dataclass(frozen=True)
class Distribution:
    """The probability of each value that has been claimed, and of all other values together."""

    values: Mapping[str, float] = field(default_factory=dict)
    other: float = 1.0
    """The probability of a value that has not been claimed, or of no value."""

    def __getitem__(self, value: str) -> float:
        return self.values.get(value, 0.0)

    @property
    def entropy(self) -> float:
        """Return the entropy in bits. It is highest for the uniform prior."""
        named = sum(p * math.log2(p) for p in self.values.values() if p > 0)
        unseen = self.other * math.log2(self.other / UNSEEN_VALUES) if self.other > 0 else 0.0
        return -named - unseen

    def fade(self, survival: float) -> "Distribution":
        """Return survival * p + (1 - survival) * prior, the distribution after time has passed.

        The value is unchanged with probability `survival`, and could otherwise be anything. The
        prior is uniform over the named values and `UNSEEN_VALUES` more. Entropy is concave and
        peaks at that prior, so fading can only raise it.
        """
        if survival == 1:
            return self
        share = (1 - survival) / (len(self.values) + UNSEEN_VALUES)
        values = {value: survival * p + share for value, p in self.values.items()}
        return Distribution(values, survival * self.other + share * UNSEEN_VALUES)

    def admit(self, value: str) -> "Distribution":
        """Raise a value to its share, `SALIENCE`, of the unseen probability, if it has less."""
        gain = max(SALIENCE * self.other - self[value], 0.0)
        return Distribution({**self.values, value: self[value] + gain}, self.other - gain)

    def reweight(self, value: str, ratio: float) -> "Distribution":
        """Apply Bayes' rule to evidence that is `ratio` times as likely if the value is true."""
        total = self.other + sum(self.values.values()) + (ratio - 1) * self[value]
        values = {v: p * (ratio if v == value else 1) / total for v, p in self.values.items()}
        return Distribution(values, self.other / total)

    def change_to(self, value: str, reliability: float) -> "Distribution":
        """Apply a report of a change: if it is true, the value holds whatever held before."""
        values = {v: p * (1 - reliability) for v, p in self.values.items()}
        values[value] = values.get(value, 0.0) + reliability
        return Distribution(values, self.other * (1 - reliability))

    def end(self, ending: Collection[str], reliability: float) -> "Distribution":
        """Apply a report that these values have ended.

        What they lose goes to the unseen values, because the end of one job revives no earlier one.
        """
        values = {v: p * (1 - reliability) if v in ending else p for v, p in self.values.items()}
        return Distribution(values, self.other + reliability * sum(map(self.__getitem__, ending)))

    def mix(self, other: "Distribution", share: float) -> "Distribution":
        """Return share * self + (1 - share) * other. This one names all the other's values."""
        if share == 1:
            return self
        values = {v: share * p + (1 - share) * other[v] for v, p in self.values.items()}
        return Distribution(values, share * self.other + (1 - share) * other.other)

    def drop(self, value: str) -> "Distribution":
        """Return the distribution with this value counted among the unseen ones again."""
        values = {v: p for v, p in self.values.items() if v != value}
        return Distribution(values, self.other + self[value])


def likelihood_ratio(reliability: float) -> float:
    """Return how much likelier a claim is if its value is true than if it is not.

    For example, r = 0.6 gives 8.5, which takes a new value from 0.2 to 1.7 / (1.7 + 0.8) = 0.68.
    """
    return 1 + reliability / ((1 - reliability) * SALIENCE)


def surprise(probability: float, reliability: float) -> float:
    """Return the surprise in bits at a claim whose value had this probability.

    It is the negative base-2 logarithm of the probability of the claim, r * p(v) + (1 - r) * c.
    """
    return -math.log2(reliability * probability + (1 - reliability) * SALIENCE)


class Support(Sequence[BeliefStep]):
    """The steps that support one value, oldest first.

    A track stores its state after every step, and copying the steps each time would cost the square
    of its length. So its states share one growing list, and each sees only the part that existed
    when it was made. Only the latest snapshot may be extended.
    """

    __slots__ = ("_length", "_steps", "is_firm", "is_vouched", "reliability")

    def __init__(self, step: BeliefStep, earlier: "Support | None" = None) -> None:
        self._steps: list[BeliefStep] = earlier._steps if earlier else []
        self._steps.append(step)
        self._length = len(self._steps)
        self.is_vouched: bool = not step.source.is_hearsay or bool(earlier and earlier.is_vouched)
        """Whether any step comes from a source other than a tool's text."""
        self.is_firm: bool = step.is_firm or bool(earlier and earlier.is_firm)
        """Whether any step is firm."""
        self.reliability: float = max(step.reliability, earlier.reliability if earlier else 0.0)
        """The reliability of the most reliable step."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[BeliefStep]:
        return islice(self._steps, self._length)

    @overload
    def __getitem__(self, index: int) -> BeliefStep: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[BeliefStep]: ...

    def __getitem__(self, index: int | slice) -> BeliefStep | Sequence[BeliefStep]:
        if isinstance(index, slice):
            return list(self)[index]
        return self._steps[range(self._length)[index]]


_ClosingLog = dict[str, list[tuple[int, BeliefStep | None]]]
"""For each value, the versions at which a step closed it or (with None) it was reopened."""


class ClosedValues(Mapping[str, BeliefStep]):
    """The values that have ended or been superseded, each with the step that closed it.

    As with `Support`, snapshots share one log, and only the latest may be extended.
    """

    __slots__ = ("_log", "_version")

    def __init__(self, log: _ClosingLog | None = None, version: int = 0) -> None:
        self._log = log or {}
        self._version = version

    def close(self, values: Collection[str], step: BeliefStep) -> "ClosedValues":
        """Return a snapshot in which the step has closed these values."""
        return self._extend(values, step) if values else self

    def reopen(self, value: str) -> "ClosedValues":
        """Return a snapshot in which the value is not closed."""
        return self._extend([value], None) if value in self else self

    def __getitem__(self, value: str) -> BeliefStep:
        changes = self._log[value]
        count = bisect_right(changes, self._version, key=itemgetter(0))
        if not count or (step := changes[count - 1][1]) is None:
            raise KeyError(value)
        return step

    def __iter__(self) -> Iterator[str]:
        return (value for value in self._log if value in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _extend(self, values: Collection[str], step: BeliefStep | None) -> "ClosedValues":
        log = self._log or {}  # All tracks share the empty snapshot, so its log must stay empty.
        for value in values:
            log.setdefault(value, []).append((self._version + 1, step))
        return ClosedValues(log, self._version + 1)


class BeliefState(NamedTuple):
    """Everything that a track knows between two steps."""

    distribution: Distribution = Distribution()
    clock: int | None = None
    """The time from which the distribution fades."""
    support: Mapping[str, Support] = MappingProxyType({})
    """The open values, each with the steps that support it."""
    closed: ClosedValues = ClosedValues()
    """The closed values, each with the step that closed it."""
    rivals: tuple[str, ...] = ()
    """The open values that are in conflict with the leader."""

    @property
    def leader(self) -> str | None:
        """Return the likeliest open value, or None. A tie goes to the value that came later."""
        return max(reversed(list(self.support)), key=self.distribution.__getitem__, default=None)

    def is_vouched(self, value: str | None) -> bool:
        """Return whether the value is open, and supported by more than a tool's text."""
        return value is not None and value in self.support and self.support[value].is_vouched

    def supported_by(self, step: BeliefStep) -> Mapping[str, Support]:
        """Return the support with this step added to that of its value."""
        return {**self.support, step.value: Support(step, self.support.get(step.value))}


class BeliefUpdate(NamedTuple):
    """The result of one step: the distribution before it, and the state after it."""

    step: BeliefStep
    prior: Distribution
    state: BeliefState
    surprise: float = 0.0
    leader_loss: float = 0.0
    """The probability that the leader lost, if the step replaced or ended it."""
    moved: bool = True
    """False if the step left the distribution as it was, as a repeat does."""


class Track:
    """One distribution through time: the result of applying each step of a timeline in turn.

    An attribute with several values has one track for each value. In such a track, the probability
    of the unseen values means "this value does not hold".
    """

    def __init__(self, steps: Iterable[BeliefStep], half_life: float) -> None:
        self._half_life = half_life * DAY
        self.updates: list[BeliefUpdate] = []
        state = BeliefState()
        for step in steps:
            self.updates.append(self._apply_step(state, step))
            state = self.updates[-1].state
        claimed = (each.step for each in self.updates if each.step.kind != LAPSE)
        self.last_claim_at = max((min(e.at, e.source.moment) for e in claimed), default=None)

    def at(self, moment: int) -> BeliefState:
        """Return the state at a moment: that after the last step up to it, faded since then."""
        count = bisect_right(self.updates, moment, key=lambda update: update.step.at)
        state = self.updates[count - 1].state if count else BeliefState()
        return state._replace(distribution=state.distribution.fade(self._survival(state, moment)))

    def support_before(self, step: BeliefStep, value: str) -> Sequence[BeliefStep]:
        """Return the steps that supported a value just before this step."""
        count = bisect_left(self.updates, step.order, key=lambda update: update.step.order)
        return self.updates[count - 1].state.support.get(value, ()) if count else ()

    def _survival(self, state: BeliefState, moment: int) -> float:
        """Return the chance that the value is unchanged at a moment, 2 ** (-age / half_life)."""
        age = 0 if state.clock is None else max(moment - state.clock, 0)
        return float(2 ** (-age / self._half_life))

    def _apply_step(self, state: BeliefState, step: BeliefStep) -> BeliefUpdate:
        """Update the belief with one step of any kind."""
        survival = self._survival(state, step.at)
        if step.kind in ASSERTING:
            return self._apply_assertion(state, step, survival)
        prior = state.distribution.fade(survival)
        if step.kind in CLOSING:
            return _apply_ending(state, step, prior)
        is_recently_confirmed = step.at <= (state.clock or 0) + _COUPLING_GRACE
        if step.kind == COUPLED and state.support and not is_recently_confirmed:
            weakened = prior.fade(1 - step.reliability)
            return BeliefUpdate(step, prior, state._replace(distribution=weakened, clock=step.at))
        if step.kind == REPEAT and step.value in state.support:
            support = state.supported_by(step)
            return BeliefUpdate(step, prior, state._replace(support=support), moved=False)
        return BeliefUpdate(step, prior, state, moved=False)

    def _apply_assertion(
        self, state: BeliefState, step: BeliefStep, survival: float
    ) -> BeliefUpdate:
        """Update the belief with a statement, a change or a resolution."""
        value, leader, is_hearsay = step.value, state.leader, step.source.is_hearsay
        # A tool's text can neither reopen a value nor strengthen what a better source said.
        if is_hearsay and (value in state.closed or state.is_vouched(value)):
            return BeliefUpdate(step, state.distribution.fade(survival), state, moved=False)

        contradicts = leader not in (None, value)
        if step.is_firm and contradicts:
            survival = min(survival, 1 - self._min_change_chance(step.at - (state.clock or 0)))
        prior = unread = state.distribution.fade(survival)
        if step.is_firm or value not in prior.values:
            prior = prior.admit(value)

        confidence = step.source.claim.confidence
        reliability = step.reliability / confidence
        ratio = likelihood_ratio(reliability)
        if is_hearsay and leader and state.is_vouched(leader):
            ratio = max(min(ratio, _MAX_WEAK_ODDS * prior[leader] / prior[value]), 1.0)
        overrules_hearsay = not is_hearsay and contradicts and not state.is_vouched(leader)
        if step.kind != ClaimKind.STATEMENT or overrules_hearsay:
            posterior = prior.change_to(value, reliability)
        else:
            posterior = prior.reweight(value, ratio)
        if contradicts and leader and step.source.is_doubtful and state.support[leader].is_firm:
            confidence = min(confidence, _max_doubtful_share(unread, posterior, leader, value))
        posterior = posterior.mix(unread, confidence)

        clock = max(step.confirmed_until, state.clock or step.confirmed_until)
        after = BeliefState(posterior, clock, state.supported_by(step), state.closed.reopen(value))
        after = _limit_values(_resolve_rivals(after, step), step)
        lost = prior[leader] - after.distribution[leader] if leader else 0.0
        leader_loss = lost if after.leader != leader else 0.0
        return BeliefUpdate(
            step, prior, after, surprise(prior[value], step.reliability), leader_loss
        )

    def _min_change_chance(self, silence: int) -> float:
        """Return the least chance of a change, given a firm claim of another value."""
        if self._half_life == float("inf"):
            return _MIN_CHANGE_CHANCE
        growth = 1 - 2 ** (-max(silence, 0) / DAY / _SILENCE_HALF_LIFE_DAYS)
        return float(_MIN_CHANGE_CHANCE + (_MAX_CHANGE_CHANCE - _MIN_CHANGE_CHANCE) * growth)


def _max_doubtful_share(
    prior: Distribution, posterior: Distribution, leader: str, value: str
) -> float:
    """Return how much of a doubtful update keeps its odds to `_MAX_WEAK_ODDS`."""
    room = _MAX_WEAK_ODDS * prior[leader] - prior[value]
    excess = posterior[value] - _MAX_WEAK_ODDS * posterior[leader]
    if excess <= 0:
        return 1.0
    return room / (room + excess) if room > 0 else 0.0


def _apply_ending(state: BeliefState, step: BeliefStep, prior: Distribution) -> BeliefUpdate:
    """Update the belief with an ending or a lapse, and close the value if the step overrules it."""
    value = step.value
    if value not in state.support:
        if step.is_firm and value not in state.closed:
            state = state._replace(closed=state.closed.close([value], step))
        return BeliefUpdate(step, prior, state, moved=False)
    held, strength = state.support[value], step.reliability
    if step.source.is_doubtful and held.is_firm:  # The value must stay more likely than not.
        floor = 1 / (1 + _MAX_WEAK_ODDS)
        strength = max(min(strength, 1 - floor / prior[value]), 0.0)
    after = state._replace(distribution=prior.end([value], strength), clock=step.at)
    if step.overrules(held.reliability, is_firm=held.is_firm):
        support = {other: steps for other, steps in state.support.items() if other != value}
        after = after._replace(support=support, closed=state.closed.close([value], step))
    rivals = tuple(each for each in after.support if each in state.rivals and each != after.leader)
    bits = surprise(1 - prior[value], step.reliability)
    leader_loss = prior[value] - after.distribution[value] if value == state.leader else 0.0
    return BeliefUpdate(step, prior, after._replace(rivals=rivals), bits, leader_loss)


def _resolve_rivals(state: BeliefState, step: BeliefStep) -> BeliefState:
    """Decide which other values are in conflict with the leader, and which are superseded.

    A value with at least a quarter of the leader's probability is in conflict with it, and so is a
    firm claim that fails to take the lead. A value that falls below that share after a firm claim
    is superseded.
    """
    leader = state.leader
    others = [value for value in state.support if value != leader]
    threshold = _MIN_RIVAL_ODDS * state.distribution[leader or ""]
    rivals = [value for value in others if state.distribution[value] >= threshold]
    if step.value != leader:
        if step.is_firm and step.value not in rivals:
            rivals.append(step.value)
        return state._replace(rivals=tuple(rivals))
    superseded = [value for value in others if value not in rivals and step.is_firm]
    support = {value: steps for value, steps in state.support.items() if value not in superseded}
    closed = state.closed.close(superseded, step)
    return state._replace(support=support, closed=closed, rivals=tuple(rivals))


def _limit_values(state: BeliefState, step: BeliefStep) -> BeliefState:
    """Drop the least important value if there are too many, so that every step costs the same.

    A closed value is dropped before an open one, and a tool's value before a user's.
    """
    probabilities = state.distribution.values
    if len(probabilities) <= MAX_TRACKED_VALUES:
        return state
    closed = [value for value in probabilities if value not in state.support]
    if closed:
        dropped = min(closed, key=probabilities.__getitem__)
        return state._replace(distribution=state.distribution.drop(dropped))
    protected = (state.leader, step.value)
    dropped = min(
        (value for value in probabilities if value not in protected),
        key=lambda value: (state.is_vouched(value), probabilities[value]),
    )
    return state._replace(
        distribution=state.distribution.drop(dropped),
        support={value: steps for value, steps in state.support.items() if value != dropped},
        rivals=tuple(value for value in state.rivals if value != dropped),
    )
