"""The belief filter: forget, be surprised, update, and keep what changed."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import itemgetter
from types import MappingProxyType
from typing import NamedTuple, overload

from bethink.knowledge.beliefs.timeline import ASSERTING, CLOSING, COUPLED, DAY, LAPSE, REPEAT, Step
from bethink.storage.ledger.findings import Effect

# MERGED semantic/distribution: A probability distribution over an attribute's values, and the closed forms that move it.
#
# docs/beliefs.md derives each of them.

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


# MERGED semantic/snapshots: Collections that each step of a belief extends without copying them.
#
# A track keeps its state after every step. Copies would take the square of its length, so its states
# share one growing record, and each sees only the part that was there when it was made. Only the
# latest snapshot of a record may be extended.


class Support(Sequence[Step]):
    """The steps that speak for one value, oldest first."""

    __slots__ = ("_length", "_steps", "is_vouched", "reliability")

    def __init__(self, step: Step, earlier: "Support | None" = None) -> None:
        self._steps: list[Step] = earlier._steps if earlier else []
        self._steps.append(step)
        self._length = len(self._steps)
        self.is_vouched: bool = not step.heard.is_hearsay or bool(earlier and earlier.is_vouched)
        """Whether any step is more than a tool's text."""
        self.reliability: float = max(step.reliability, earlier.reliability if earlier else 0.0)
        """That of the most reliable step."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Step]:
        return islice(self._steps, self._length)

    @overload
    def __getitem__(self, index: int) -> Step: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Step]: ...

    def __getitem__(self, index: int | slice) -> Step | Sequence[Step]:
        if isinstance(index, slice):
            return list(self)[index]
        return self._steps[range(self._length)[index]]


_Log = dict[str, list[tuple[int, Step | None]]]
"""By value, each version in which it was closed by a step, or opened again by None."""


class Closed(Mapping[str, Step]):
    """The values that have ended or been superseded, each with the step that did it."""

    __slots__ = ("_log", "_version")

    def __init__(self, log: _Log | None = None, version: int = 0) -> None:
        self._log = log or {}
        self._version = version

    def closing(self, values: Collection[str], step: Step) -> "Closed":
        """Return a snapshot in which the step has closed these values."""
        return self._next(values, step) if values else self

    def reopening(self, value: str) -> "Closed":
        """Return a snapshot in which the value is not closed."""
        return self._next([value], None) if value in self else self

    def __getitem__(self, value: str) -> Step:
        changes = self._log[value]
        count = bisect_right(changes, self._version, key=itemgetter(0))
        if not count or (step := changes[count - 1][1]) is None:
            raise KeyError(value)
        return step

    def __iter__(self) -> Iterator[str]:
        return (value for value in self._log if value in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _next(self, values: Collection[str], step: Step | None) -> "Closed":
        log = self._log or {}  # every track starts from the same empty snapshot
        for value in values:
            log.setdefault(value, []).append((self._version + 1, step))
        return Closed(log, self._version + 1)


# MERGED semantic/track: The belief filter: forget, be surprised, update, and keep what changed.

MAX_VALUES = 20
"""How many values a distribution names. The least likely of any more count as unheard."""

_PLAUSIBLE_ODDS = 1 / 4  # against the leader; a rival that reaches them is a conflict
_HEARSAY_ODDS = 2 / 3  # the most that a tool's text can reach against the user's word
_LEAST_NEWS, _MOST_NEWS, _NEWS_DAYS = 0.02, 0.15, 14
_ONE_UPHEAVAL = 30 * DAY


class State(NamedTuple):
    distribution: Distribution = Distribution()
    clock: int | None = None
    """When it began to fade."""
    support: Mapping[str, Support] = MappingProxyType({})
    """The values that are open, each with the steps that speak for it."""
    closed: Closed = Closed()
    """The values that have ended or been superseded, each with the step that did it."""
    rivals: tuple[str, ...] = ()

    @property
    def leader(self) -> str | None:
        """Of equals, the later."""
        return max(reversed(list(self.support)), key=self.distribution.__getitem__, default=None)

    def is_vouched(self, value: str | None) -> bool:
        return value is not None and value in self.support and self.support[value].is_vouched

    def supported_by(self, step: Step) -> Mapping[str, Support]:
        """Return the support with this step added to that of its value."""
        return {**self.support, step.value: Support(step, self.support.get(step.value))}


class Update(NamedTuple):
    step: Step
    prior: Distribution
    state: State
    surprise: float = 0.0
    ousted: float = 0.0
    """How much of its probability the value that had led lost."""
    moved: bool = True


class Track:
    """One distribution through time."""

    def __init__(self, steps: Iterable[Step], half_life: float) -> None:
        self._half_life = half_life * DAY
        self.updates: list[Update] = []
        state = State()
        for step in steps:
            self.updates.append(self._update(state, step))
            state = self.updates[-1].state
        told = [each.step.at for each in self.updates if each.step.kind != LAPSE]
        self.last_told = told[-1] if told else None

    def at(self, moment: int) -> State:
        count = bisect_right(self.updates, moment, key=lambda update: update.step.at)
        state = self.updates[count - 1].state if count else State()
        return state._replace(distribution=state.distribution.faded(self._kept(state, moment)))

    def support_before(self, step: Step, value: str) -> Sequence[Step]:
        """What spoke for a value just before a step."""
        count = bisect_left(self.updates, step.order, key=lambda update: update.step.order)
        return self.updates[count - 1].state.support.get(value, ()) if count else ()

    def _kept(self, state: State, moment: int) -> float:
        age = 0 if state.clock is None else max(moment - state.clock, 0)
        return float(2 ** (-age / self._half_life))

    def _update(self, state: State, step: Step) -> Update:
        kept = self._kept(state, step.at)
        if step.kind in ASSERTING:
            return self._assert(state, step, kept)
        prior = state.distribution.faded(kept)
        if step.kind in CLOSING:
            return _close(state, step, prior)
        if step.kind == COUPLED and state.support and step.at > (state.clock or 0) + _ONE_UPHEAVAL:
            shaken = prior.faded(1 - step.reliability)
            return Update(step, prior, state._replace(distribution=shaken, clock=step.at))
        if step.kind == REPEAT and step.value in state.support:
            support = state.supported_by(step)
            return Update(step, prior, state._replace(support=support), moved=False)
        return Update(step, prior, state, moved=False)

    def _assert(self, state: State, step: Step, kept: float) -> Update:
        value, leader, hearsay = step.value, state.leader, step.heard.is_hearsay
        if hearsay and (value in state.closed or state.is_vouched(value)):
            return Update(step, state.distribution.faded(kept), state, moved=False)
        if step.is_firm and leader not in (None, value):
            kept = min(kept, 1 - self._news(step.at - (state.clock or 0)))
        prior = state.distribution.faded(kept)
        if step.is_firm or value not in prior.values:
            prior = prior.admitting(value)
        overrules = not hearsay and leader not in (None, value) and not state.is_vouched(leader)
        ratio = likelihood_ratio(step.reliability)
        if hearsay and leader and state.is_vouched(leader):
            ratio = max(min(ratio, _HEARSAY_ODDS * prior[leader] / prior[value]), 1.0)
        afresh = step.kind != Effect.STATEMENT or overrules
        after = State(
            prior.changed(value, step.reliability) if afresh else prior.weighed(value, ratio),
            max(step.through, state.clock or step.through),
            state.supported_by(step),
            state.closed.reopening(value),
        )
        after = _bounded(_settled(after, step), step)
        lost = prior[leader] - after.distribution[leader] if leader else 0.0
        ousted = lost if after.leader != leader else 0.0
        return Update(step, prior, after, surprise(prior[value], step.reliability), ousted)

    def _news(self, silence: int) -> float:
        """The least chance of a change, given that someone firmly brings up another value."""
        if self._half_life == float("inf"):
            return _LEAST_NEWS
        ripe = 1 - 2 ** (-max(silence, 0) / DAY / _NEWS_DAYS)
        return float(_LEAST_NEWS + (_MOST_NEWS - _LEAST_NEWS) * ripe)


def _settled(state: State, step: Step) -> State:
    """Tell the rivals that are still plausible from those that the step has superseded."""
    leader = state.leader
    others = [value for value in state.support if value != leader]
    enough = _PLAUSIBLE_ODDS * state.distribution[leader or ""]
    rivals = [value for value in others if state.distribution[value] >= enough]
    if step.value != leader:
        rivals += [step.value] * (step.is_firm and step.value not in rivals)
        return state._replace(rivals=tuple(rivals))
    beaten = [value for value in others if value not in rivals and step.is_firm]
    support = {value: steps for value, steps in state.support.items() if value not in beaten}
    closed = state.closed.closing(beaten, step)
    return state._replace(support=support, closed=closed, rivals=tuple(rivals))


def _bounded(state: State, step: Step) -> State:
    """Drop the least important value if there are too many, so that every step costs the same.

    A closed value goes before an open one, and a tool's before a user's.
    """
    chances = state.distribution.values
    if len(chances) <= MAX_VALUES:
        return state
    closed = [value for value in chances if value not in state.support]
    if closed:
        dropped = min(closed, key=chances.__getitem__)
        return state._replace(distribution=state.distribution.without(dropped))
    kept = (state.leader, step.value)
    dropped = min(
        (value for value in chances if value not in kept),
        key=lambda value: (state.is_vouched(value), chances[value]),
    )
    return state._replace(
        distribution=state.distribution.without(dropped),
        support={value: steps for value, steps in state.support.items() if value != dropped},
        rivals=tuple(value for value in state.rivals if value != dropped),
    )


def _close(state: State, step: Step, prior: Distribution) -> Update:
    value = step.value
    if value not in state.support:
        if step.is_firm and value not in state.closed:
            state = state._replace(closed=state.closed.closing([value], step))
        return Update(step, prior, state, moved=False)
    after = state._replace(distribution=prior.ended([value], step.reliability), clock=step.at)
    if step.overrules(state.support[value].reliability):
        support = {other: steps for other, steps in state.support.items() if other != value}
        after = after._replace(support=support, closed=state.closed.closing([value], step))
    rivals = tuple(each for each in after.support if each in state.rivals and each != after.leader)
    bits = surprise(1 - prior[value], step.reliability)
    ousted = prior[value] - after.distribution[value] if value == state.leader else 0.0
    return Update(step, prior, after._replace(rivals=rivals), bits, ousted)
