"""Put one attribute's claims in the order in which they held, whatever order they came in."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import NamedTuple

from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary
from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.knowledge.beliefs.values import Families, Variants
from bethink.nlp.dates.timestamps import microseconds
from bethink.nlp.text.terms import fold
from bethink.storage.ledger.findings import CALLER, Effect

DAY = 86_400_000_000
FIRM = 0.8
"""A claim of this reliability is taken at its word when it ends or corrects another."""

RETRACTED, REPEAT, LAPSE, COUPLED = "retracted", "repeat", "lapse", "coupled"
ASSERTING = (Effect.STATEMENT, Effect.CHANGE, Effect.RESOLUTION)
CLOSING = (Effect.ENDING, LAPSE)

_ONE_SITTING = DAY // 24
_LONGEST_SESSION = 30 * DAY  # some programs use one session for ever
_LOOSE_DATING = 31 * DAY  # people misdate a change by about this much
_MAX_ENDED_AGAIN = 32  # values; an ending that fits more is applied to each of them only once


class Step(NamedTuple):
    kind: str
    value: str
    reliability: float
    at: int
    through: int
    """A claim about the past also vouches for the time up to its telling."""
    heard: StoredClaim
    corrected_by: StoredClaim | None = None
    stands_for: StoredClaim | None = None
    """Of a correction, the first wrong claim, whose place in time it takes."""

    @property
    def told_order(self) -> tuple[int, ...]:
        return (self.stands_for or self.heard).order

    @property
    def order(self) -> tuple[int, ...]:
        return (self.at, *self.told_order)

    @property
    def is_firm(self) -> bool:
        return self.reliability >= FIRM and not self.heard.is_hearsay

    def overrules(self, reliability: float) -> bool:
        """A source that is not firm can still take back what is no firmer."""
        return self.is_firm or reliability <= self.reliability


class Timelines(NamedTuple):
    lines: list[list[Step]]
    """One, or one for each value of an attribute that takes several."""
    labels: Mapping[str, str]
    """The wording of each value."""


def timelines(
    attribute: Attribute,
    heard: Iterable[StoredClaim],
    vocabulary: Vocabulary,
    merged: Mapping[str, str],
) -> Timelines:
    """Return the steps that beliefs are made of. `merged` says which names are one value.

    Claims of the opposite attribute may be among those heard: a dislike ends a liking.
    """
    ordered = sorted(heard, key=lambda each: each.order)
    values = Variants(attribute, ordered, merged)
    told = _Told(attribute, values, vocabulary, ordered)
    return Timelines(_arranged(attribute, told.with_inheritance()), values.labels)


def family_timelines(
    attribute: Attribute, heard: Iterable[StoredClaim], vocabulary: Vocabulary
) -> list[list[Step]]:
    """Return the steps that a half-life is learned from.

    Similar values count as one, since a better spelling says nothing of how fast the world changes.
    """
    ordered = sorted(heard, key=lambda each: each.order)
    told = _Told(attribute, Families(attribute, ordered), vocabulary, ordered)
    return _arranged(attribute, told.steps)


class _Told:
    """One attribute's steps in the order of their telling, with its corrections applied."""

    def __init__(
        self,
        attribute: Attribute,
        values: Families,
        vocabulary: Vocabulary,
        ordered: Sequence[StoredClaim],
    ) -> None:
        self._attribute, self._values = attribute, values
        self.steps: list[Step] = []
        # The rest hold positions in `steps`, in ascending order.
        self._standing: list[int] = []
        self._standing_by_value: dict[str, list[int]] = defaultdict(list)
        self._endings_by_value: dict[str, list[int]] = defaultdict(list)
        self._wide_endings: dict[tuple[str, float], tuple[int, set[str]]] = {}
        self._successions: list[tuple[int, int]] = []
        for heard in ordered:
            reliability, moment = heard.reliability(vocabulary), heard.moment
            self._take(Step(heard.claim.kind, "", reliability, moment, moment, heard))

    def with_inheritance(self) -> list[Step]:
        """Return the steps, with each correction in the place of the claim that it corrects.

        It takes over that claim's dates and its ending, so a value that was past stays past.
        """
        steps = list(self.steps)
        endings = {
            value: [steps[at] for at in ats] for value, ats in self._endings_by_value.items()
        }
        for old, new in self._successions:
            wrong, right = steps[old], steps[new]
            claim, was = right.heard.claim, wrong.heard.claim
            dated = replace(claim, days=claim.days or was.days, due=claim.due or was.due)
            origin = wrong.stands_for or wrong.heard
            steps[new] = right._replace(heard=right.heard._replace(claim=dated), stands_for=origin)
            if self._inherits_endings(new):
                own = endings.setdefault(right.value, [])
                taken = {each.heard.order for each in own}
                inherited = [
                    each._replace(value=right.value)
                    for each in endings.get(wrong.value, ())
                    if origin.order < each.heard.order < right.heard.order
                    and each.heard.seq != right.heard.seq
                    and each.heard.order not in taken
                ]
                own += inherited
                steps += inherited
        return sorted(steps, key=lambda step: step.told_order)

    def _inherits_endings(self, position: int) -> bool:
        """Only a correction that names the wrong value is surely about the past.

        One of several values that was also stated in its own right does not end with another.
        """
        step = self.steps[position]
        claim = step.heard.claim
        is_named = step.heard.extractor == CALLER or fold(claim.replaces) in fold(claim.quote)
        stated = self._standing_by_value[step.value]
        is_held_anyway = self._attribute.several and bool(stated) and stated[0] < position
        return bool(claim.replaces) and is_named and not is_held_anyway

    def _take(self, step: Step) -> None:
        heard, claim = step.heard, step.heard.claim
        is_own = claim.attribute == self._attribute.name
        if heard.is_hearsay:
            if is_own and claim.kind != Effect.ENDING and heard.value:
                value = self._values.stated(heard, is_firm=False)
                self._add(step._replace(kind=Effect.STATEMENT, value=value))
        elif not is_own:
            for value in self._values.opposed(heard) if claim.kind != Effect.ENDING else ():
                self._add(step._replace(kind=Effect.ENDING, value=value))
        elif claim.kind == Effect.ENDING:
            for value in self._ended(step) or [self._values.family(heard.value)]:
                self._add(step._replace(value=value))
        elif claim.kind == Effect.CORRECTION:
            self._correct(step)
        else:
            self._add(step._replace(value=self._values.stated(heard, is_firm=step.is_firm)))

    def _add(self, step: Step) -> None:
        if step.kind in ASSERTING:
            self._standing.append(len(self.steps))
            self._standing_by_value[step.value].append(len(self.steps))
        elif step.kind == Effect.ENDING:
            self._endings_by_value[step.value].append(len(self.steps))
        self.steps.append(step)

    def _ended(self, ending: Step) -> Sequence[str]:
        """Return the values that an ending closes.

        "I quit my job", said after each of many jobs, need only close those stated since.
        """
        wording = (ending.heard.value, ending.reliability)
        if wording in self._wide_endings:
            since, families = self._wide_endings[wording]
            stated = (self.steps[at] for at in self._standing[bisect_left(self._standing, since) :])
            fitting = (s.value for s in stated if self._values.family(s.heard.value) in families)
            self._wide_endings[wording] = (len(self.steps), families)
            return list(dict.fromkeys(fitting))
        meant = self._values.ended(ending.heard)
        if len(meant) > _MAX_ENDED_AGAIN:
            self._wide_endings[wording] = (len(self.steps), set(meant))
        return meant

    def _correct(self, step: Step) -> None:
        """Put the new value in the place of the wrong one, from when that was first said."""
        has_last = self._standing and not self._attribute.several
        last = self.steps[self._standing[-1]].value if has_last else None
        correction = self._values.corrected(step.heard, last, is_firm=step.is_firm)
        step = step._replace(value=correction.value)
        wrong = self._latest_spell(set(correction.mistaken) - {step.value})
        if not wrong or not step.overrules(max(self.steps[at].reliability for at in wrong)):
            if step.value:
                is_repeat = correction.is_familiar and not wrong
                self._add(step._replace(kind=REPEAT if is_repeat else Effect.STATEMENT))
            return
        first = self.steps[wrong[0]]
        for at in reversed(wrong):
            self._standing_by_value[self.steps[at].value].pop()
            del self._standing[bisect_left(self._standing, at)]
            self.steps[at] = self.steps[at]._replace(kind=RETRACTED, corrected_by=step.heard)
        if step.value:
            self._successions.append((wrong[0], len(self.steps)))
            self._add(step._replace(kind=first.kind, at=first.at))

    def _latest_spell(self, values: set[str]) -> list[int]:
        """Return the positions of these values' latest spell. An earlier one may have been true."""
        if not (values := {value for value in values if self._standing_by_value[value]}):
            return []
        stated = [self._standing_by_value[value] for value in values]
        last, before = max(each[-1] for each in stated), -1
        for endings in (self._endings_by_value.get(value, ()) for value in values):
            if count := bisect_left(endings, last):
                before = max(before, endings[count - 1])
        if not self._attribute.several:
            earlier = map(
                self._standing.__getitem__, range(bisect_left(self._standing, last))[::-1]
            )
            bounds = (at for at in earlier if at < before or self.steps[at].value not in values)
            before = max(before, next(bounds, -1))
        return sorted(at for each in stated for at in each[bisect_right(each, before) :])


def _arranged(attribute: Attribute, told: Iterable[Step]) -> list[list[Step]]:
    groups = defaultdict(list)
    for step in told:
        groups[step.value if attribute.several else ""].append(step)
    return [_without_repeats(_dated(group)) for group in groups.values()]


class _Contraries:
    """The greatest score among the steps added so far that contradict a given step.

    Two values contradict each other, and so do a value and its own ending.
    """

    def __init__(self) -> None:
        self._by_value: dict[tuple[str, bool], int] = {}
        self._leaders: dict[str, int] = {}
        """The two asserted values with the greatest scores."""

    def add(self, step: Step, score: int) -> None:
        if step.kind == RETRACTED:
            return
        key = (step.value, step.kind in CLOSING)
        self._by_value[key] = max(score, self._by_value.get(key, score))
        if step.kind not in CLOSING:
            self._leaders[step.value] = self._by_value[key]
            if len(self._leaders) > 2:
                del self._leaders[min(self._leaders, key=self._leaders.__getitem__)]

    def greatest(self, step: Step) -> int | None:
        if step.kind == RETRACTED:
            return None
        scores = [self._by_value.get((step.value, step.kind not in CLOSING))]
        if step.kind not in CLOSING:
            scores += (score for value, score in self._leaders.items() if value != step.value)
        return max((score for score in scores if score is not None), default=None)


def _dated(told: Sequence[Step]) -> list[Step]:
    """Move each step to the days that it names. The steps come in the order of their telling."""
    steps, earlier = [], _Contraries()
    has_dates = any(step.heard.claim.days for step in told)
    for step in told:
        claim, at = step.heard.claim, step.at
        if claim.days and step.kind != RETRACTED and not step.heard.is_hearsay:
            first, last = _start(claim.days.first, step), _start(claim.days.last, step) + DAY
            latest = first if (contrary := earlier.greatest(step)) is None else contrary
            is_history = step.kind == Effect.CHANGE and latest > last + _LOOSE_DATING
            at = min(at, first if is_history else max(first, latest))
        if has_dates:
            earlier.add(step, step.at)
        steps.append(step if at == step.at else step._replace(at=at))
        if claim.due and step.kind in ASSERTING:
            over = max(_start(claim.due.last, step) + DAY, step.through + 1)
            steps.append(step._replace(kind=LAPSE, at=over, through=over))
    steps.sort(key=lambda step: step.order)
    if any(step.through > step.at for step in steps):
        _limit_vouching(steps)
    return steps


def _limit_vouching(steps: list[Step]) -> None:
    """A step does not vouch for the time up to its telling if another contradicts it by then."""
    later = _Contraries()
    for position in reversed(range(len(steps))):
        step = steps[position]
        if step.through > step.at:
            soonest = later.greatest(step)  # negated, so that the greatest is the soonest
            if step.kind in CLOSING or (soonest is not None and -soonest <= step.through):
                steps[position] = step._replace(through=step.at)
        later.add(step, -step.at)


def _start(day: date, step: Step) -> int:
    return microseconds(datetime.combine(day, time.min, step.heard.said.tzinfo))


def _without_repeats(steps: Sequence[Step]) -> list[Step]:
    """What one source says again in one session is no new evidence.

    Unnamed sessions depend on the order of arrival, so there the time between claims decides.
    """
    marked, latest = [], dict[tuple[str, str, str | None], Step]()
    for step in steps:
        source = (step.heard.role, step.heard.speaker, step.heard.session)
        last = latest.get(source)
        again = (
            last is not None
            and last.value == step.value
            and step.kind in (last.kind, Effect.STATEMENT if last.kind in ASSERTING else last.kind)
            and step.kind not in (Effect.RESOLUTION, RETRACTED)
            and step.reliability <= last.reliability
            and _is_one_telling(last, step)
        )
        latest[source] = last._replace(through=step.through) if last and again else step
        marked.append(step._replace(kind=REPEAT) if again else step)
    return marked


def _is_one_telling(last: Step, step: Step) -> bool:
    if step.heard.session is None:
        return abs(step.through - last.through) <= _ONE_SITTING
    return abs(step.heard.moment - last.heard.moment) <= _LONGEST_SESSION
