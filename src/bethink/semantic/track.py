"""The belief filter: forget, be surprised, update, and keep what changed."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from bethink.ledger.findings import Effect
from bethink.semantic.distribution import Distribution, likelihood_ratio, surprise
from bethink.semantic.snapshots import Closed, Support
from bethink.semantic.timeline import ASSERTING, CLOSING, COUPLED, DAY, LAPSE, REPEAT, Step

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
