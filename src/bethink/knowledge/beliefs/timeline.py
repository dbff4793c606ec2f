"""Turn an attribute's claims into the steps that the belief filter applies, in time order.

`build_timelines` first goes through the claims in the order in which they were made, resolving
their values and applying corrections. It then moves each step to the date that it names, and marks
repeats. The result does not depend on the order in which the claims were stored.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import NamedTuple

from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary
from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.knowledge.beliefs.values import ValueFamilies, ValueVariants
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.nlp.text.terms import fold
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, ClaimKind

DAY = 86_400_000_000  # in microseconds, the unit of all times in this package

# The kinds of step that are not kinds of claim.
RETRACTED, REPEAT, LAPSE, COUPLED = "retracted", "repeat", "lapse", "coupled"
ASSERTING = (ClaimKind.STATEMENT, ClaimKind.CHANGE, ClaimKind.RESOLUTION)
CLOSING = (ClaimKind.ENDING, LAPSE)
_RESTARTING = (ClaimKind.CHANGE, ClaimKind.RESOLUTION)

_MAX_UNNAMED_SESSION_GAP = DAY // 24
_MAX_SESSION_LENGTH = 30 * DAY  # Some programs use one session for ever.
_DATING_TOLERANCE = 31 * DAY  # People misdate a change by about this much.
_MAX_VALUES_ENDED_AGAIN = 32  # An ending that matches more values closes each of them only once.


class BeliefStep(NamedTuple):
    """One input to the belief filter: the effect of a claim on one value at one time."""

    kind: str
    value: str
    reliability: float
    at: int
    """When it takes effect, which may be before the claim was made."""
    confirmed_until: int
    """A claim about the past also confirms its value up to the time when it was made."""
    source: StoredClaim
    corrected_by: StoredClaim | None = None
    """For a retracted step, the correction that retracted it."""
    corrects: StoredClaim | None = None
    """For a correction, the first wrong claim, whose place in time it takes."""

    @property
    def stated_order(self) -> tuple[int, ...]:
        """Return the key that sorts steps in the order in which their claims were made."""
        return (self.corrects or self.source).order

    @property
    def order(self) -> tuple[int, ...]:
        """Return the key that sorts steps in the order in which they take effect."""
        return (self.at, *self.stated_order)

    @property
    def is_firm(self) -> bool:
        """Return whether its claim is neither hedged, a tool's text, nor a doubtful reading."""
        return self.source.is_firm(self.reliability)

    def overrules(self, reliability: float, *, is_firm: bool) -> bool:
        """Return whether it can end or correct claims of this reliability.

        A step that is not firm overrules only weak claims that are no more reliable than itself.
        """
        return self.is_firm or (reliability <= self.reliability and not is_firm)


class Timelines(NamedTuple):
    """The steps of one attribute of one entity, with the wording of its values."""

    lines: list[list[BeliefStep]]
    """A single timeline, or one for each value of an attribute that takes several."""
    labels: Mapping[str, str]
    """The wording of each value, by its key."""


def build_timelines(
    attribute: Attribute,
    stored: Iterable[StoredClaim],
    vocabulary: Vocabulary,
    merged: Mapping[str, str],
) -> Timelines:
    """Return the steps that beliefs are computed from.

    The claims may include those of the opposite attribute, because a dislike ends a liking.
    `merged` maps the names of one entity to a single name, so that they count as one value.
    """
    ordered = sorted(stored, key=lambda each: each.order)
    values = ValueVariants(attribute, ordered, merged)
    builder = _StepBuilder(attribute, values, vocabulary, ordered)
    steps = builder.with_corrections_placed()
    return Timelines(_arrange_timelines(attribute, steps), values.labels)


def build_family_timelines(
    attribute: Attribute, stored: Iterable[StoredClaim], vocabulary: Vocabulary
) -> list[list[BeliefStep]]:
    """Return the steps that a half-life is learned from.

    Similar values count as one, because a better spelling does not mean that the world has changed.
    """
    ordered = sorted(stored, key=lambda each: each.order)
    builder = _StepBuilder(attribute, ValueFamilies(attribute, ordered), vocabulary, ordered)
    return _arrange_timelines(attribute, builder.steps)


class _StepBuilder:
    """Builds an attribute's steps in the order in which they were stated, applying corrections."""

    def __init__(
        self,
        attribute: Attribute,
        values: ValueFamilies,
        vocabulary: Vocabulary,
        ordered: Sequence[StoredClaim],
    ) -> None:
        self._attribute, self._values = attribute, values
        self.steps: list[BeliefStep] = []
        # These hold positions in `steps`, in ascending order. Retracted assertions are removed.
        self._assertions: list[int] = []
        self._assertions_by_value: dict[str, list[int]] = defaultdict(list)
        self._endings_by_value: dict[str, list[int]] = defaultdict(list)
        self._broad_endings: dict[tuple[str, float], tuple[int, set[str]]] = {}
        """For each broad ending, where it was last applied and the families that it matches."""
        self._corrections: list[tuple[int, int]] = []
        """The position of each wrong claim, with that of the correction that replaces it."""
        for stored in ordered:
            reliability, moment = stored.reliability(vocabulary), stored.moment
            self._add_claim(BeliefStep(stored.claim.kind, "", reliability, moment, moment, stored))

    def with_corrections_placed(self) -> list[BeliefStep]:
        """Return the steps, with each correction in the place of the claim that it corrects.

        A correction inherits that claim's dates and ending, so a past value stays in the past.
        """
        steps = list(self.steps)
        endings = {
            value: [steps[at] for at in positions]
            for value, positions in self._endings_by_value.items()
        }
        for old, new in self._corrections:
            wrong, right = steps[old], steps[new]
            claim, wrong_claim = right.source.claim, wrong.source.claim
            dated = replace(
                claim, days=claim.days or wrong_claim.days, due=claim.due or wrong_claim.due
            )
            origin = wrong.corrects or wrong.source
            steps[new] = right._replace(source=right.source._replace(claim=dated), corrects=origin)
            if self._inherits_endings(new):
                own = endings.setdefault(right.value, [])
                taken = {each.source.order for each in own}
                inherited = [
                    each._replace(value=right.value)
                    for each in endings.get(wrong.value, ())
                    if origin.order < each.source.order < right.source.order
                    and each.source.seq != right.source.seq
                    and each.source.order not in taken
                ]
                own += inherited
                steps += inherited
        return sorted(steps, key=lambda step: step.stated_order)

    def _inherits_endings(self, position: int) -> bool:
        """Return whether a correction also takes over the endings of the wrong value.

        Only a correction that names the wrong value is certainly about the past. And one of several
        values that was also stated in its own right does not end with another.
        """
        step = self.steps[position]
        claim = step.source.claim
        is_named = step.source.extractor == CALLER_EXTRACTOR or fold(claim.replaces) in fold(
            claim.quote
        )
        stated = self._assertions_by_value[step.value]
        is_held_anyway = self._attribute.several and bool(stated) and stated[0] < position
        return bool(claim.replaces) and is_named and not is_held_anyway

    def _add_claim(self, step: BeliefStep) -> None:
        """Add the steps of one claim. A tool's text can only state a value."""
        stored, claim = step.source, step.source.claim
        is_own = claim.attribute == self._attribute.name
        if stored.is_hearsay:
            if is_own and claim.kind != ClaimKind.ENDING and stored.value:
                value = self._values.stated_value(stored, is_firm=False)
                self._append(step._replace(kind=ClaimKind.STATEMENT, value=value))
        elif not is_own:
            for value in (
                self._values.opposed_values(stored) if claim.kind != ClaimKind.ENDING else ()
            ):
                self._append(step._replace(kind=ClaimKind.ENDING, value=value))
        elif claim.kind == ClaimKind.ENDING:
            ended = self._values_ended_by(step)
            if stored.is_scheduled:  # A notice does not end the job that is taken meanwhile.
                ended = [each for each in ended if self._assertions_by_value[each]]
            for value in ended or [self._values.family(stored.value)]:
                self._append(step._replace(value=value))
        elif claim.kind == ClaimKind.CORRECTION:
            self._apply_correction(step)
        else:
            value = self._values.stated_value(stored, is_firm=step.is_firm)
            self._append(step._replace(value=value))

    def _append(self, step: BeliefStep) -> None:
        if step.kind in ASSERTING:
            self._assertions.append(len(self.steps))
            self._assertions_by_value[step.value].append(len(self.steps))
        elif step.kind == ClaimKind.ENDING:
            self._endings_by_value[step.value].append(len(self.steps))
        self.steps.append(step)

    def _values_ended_by(self, ending: BeliefStep) -> Sequence[str]:
        """Return the values that an ending closes.

        When "I quit my job" is said after each of many jobs, it need only close the values that
        were stated since it was last said.
        """
        wording = (ending.source.value, ending.reliability)
        if ending.source.claim.displaced_by:
            return self._values.displaced_values(ending.source.claim.displaced_by)
        if wording in self._broad_endings:
            since, families = self._broad_endings[wording]
            start = bisect_left(self._assertions, since)
            stated = (self.steps[at] for at in self._assertions[start:])
            matching = (s.value for s in stated if self._values.family(s.source.value) in families)
            self._broad_endings[wording] = (len(self.steps), families)
            return list(dict.fromkeys(matching))
        matched = self._values.ended_values(ending.source)
        if len(matched) > _MAX_VALUES_ENDED_AGAIN:
            self._broad_endings[wording] = (len(self.steps), set(matched))
        return matched

    def _apply_correction(self, step: BeliefStep) -> None:
        """Retract the wrong value, and assert the new one from when the wrong one was stated."""
        has_last = bool(self._assertions) and not self._attribute.several
        last = self.steps[self._assertions[-1]].value if has_last else None
        correction = self._values.resolve_correction(step.source, last, is_firm=step.is_firm)
        step = step._replace(value=correction.value)
        wrong = self._latest_period(set(correction.mistaken) - {step.value})
        best = max((self.steps[at].reliability for at in wrong), default=0.0)
        if not wrong or not step.overrules(
            best, is_firm=any(self.steps[at].is_firm for at in wrong)
        ):
            if step.value:
                is_repeat = correction.is_familiar and not wrong
                self._append(step._replace(kind=REPEAT if is_repeat else ClaimKind.STATEMENT))
            return
        first = self.steps[wrong[0]]
        for at in reversed(wrong):
            self._assertions_by_value[self.steps[at].value].pop()
            del self._assertions[bisect_left(self._assertions, at)]
            self.steps[at] = self.steps[at]._replace(kind=RETRACTED, corrected_by=step.source)
        if step.value:
            self._corrections.append((wrong[0], len(self.steps)))
            self._append(step._replace(kind=first.kind, at=first.at))

    def _latest_period(self, values: set[str]) -> list[int]:
        """Return the positions of the assertions in the latest period when these values held.

        A correction leaves earlier periods alone, because the value may have been true then.
        """
        if not (values := {value for value in values if self._assertions_by_value[value]}):
            return []
        stated = [self._assertions_by_value[value] for value in values]
        last, before = max(each[-1] for each in stated), -1
        for endings in (self._endings_by_value.get(value, ()) for value in values):
            if count := bisect_left(endings, last):
                before = max(before, endings[count - 1])
        if not self._attribute.several:
            earlier = map(
                self._assertions.__getitem__, range(bisect_left(self._assertions, last))[::-1]
            )
            bounds = (at for at in earlier if at < before or self.steps[at].value not in values)
            before = max(before, next(bounds, -1))
        return sorted(at for each in stated for at in each[bisect_right(each, before) :])


def _arrange_timelines(attribute: Attribute, steps: Iterable[BeliefStep]) -> list[list[BeliefStep]]:
    """Split the steps into timelines, and put each in time order with its repeats marked."""
    groups = defaultdict(list)
    for step in steps:
        groups[step.value if attribute.several else ""].append(step)
    return [_mark_repeats(_apply_dates(group)) for group in groups.values()]


def _apply_dates(stated: Sequence[BeliefStep]) -> list[BeliefStep]:
    """Move each step back to the days that its claim names, and add a lapse for each dated plan.

    The steps come in the order in which they were stated. A step is not moved before an earlier
    claim that contradicts it, unless it reports a change that was well before that claim. An ending
    that is announced for a later day is moved forward to it.
    """
    steps, earlier = [], _Contradictions()
    has_dates = any(step.source.claim.days for step in stated)
    for step in _without_withdrawn_endings(stated) if has_dates else stated:
        claim, at = step.source.claim, step.at
        if step.source.is_scheduled and claim.days:
            at = _start_of_day(claim.days.last, step) + DAY - 1  # The last day still counts.
        elif claim.days and step.kind != RETRACTED and not step.source.is_hearsay:
            first = _start_of_day(claim.days.first, step)
            last = _start_of_day(claim.days.last, step) + DAY
            latest = first if (contrary := earlier.greatest(step)) is None else contrary
            is_history = step.kind == ClaimKind.CHANGE and latest > last + _DATING_TOLERANCE
            at = min(at, first if is_history else max(first, latest))
        if has_dates:
            earlier.add(step, step.at)
        steps.append(step if at == step.at else step._replace(at=at))
        if claim.due and step.kind in ASSERTING:
            lapses_at = max(_start_of_day(claim.due.last, step) + DAY, step.confirmed_until + 1)
            steps.append(step._replace(kind=LAPSE, at=lapses_at, confirmed_until=lapses_at))
    steps.sort(key=lambda step: step.order)
    if any(step.confirmed_until > step.at for step in steps):
        _limit_confirmation(steps)
    return steps


def _without_withdrawn_endings(stated: Sequence[BeliefStep]) -> list[BeliefStep]:
    """Leave out each announced ending that a later announcement or a new start overtakes."""
    kept, overtaken_at = [], dict[str, date]()
    for step in reversed(stated):
        days, later = step.source.claim.days, overtaken_at.get(step.value)
        if not (step.source.is_scheduled and days and later and later <= days.last):
            kept.append(step)
        if step.is_firm and (step.source.is_scheduled or step.kind in _RESTARTING):
            overtaken_at[step.value] = step.source.said.date()
    return kept[::-1]


def _limit_confirmation(steps: list[BeliefStep]) -> None:
    """Stop a backdated step from confirming its value if it was contradicted before it was said."""
    later = _Contradictions()
    for position in reversed(range(len(steps))):
        step = steps[position]
        if step.confirmed_until > step.at:
            soonest = later.greatest(step)  # negated, so that the greatest is the soonest
            if step.kind in CLOSING or (soonest is not None and -soonest <= step.confirmed_until):
                steps[position] = step._replace(confirmed_until=step.at)
        later.add(step, -step.at)


class _Contradictions:
    """Tracks the greatest score among the steps added so far that contradict a given step.

    Two different values contradict each other, and so do a value and its own ending.
    """

    def __init__(self) -> None:
        self._by_value: dict[tuple[str, bool], int] = {}
        self._leaders: dict[str, int] = {}
        """The two asserted values with the greatest scores."""

    def add(self, step: BeliefStep, score: int) -> None:
        """Record a step with its score. A retracted step contradicts nothing."""
        if step.kind == RETRACTED:
            return
        key = (step.value, step.kind in CLOSING)
        self._by_value[key] = max(score, self._by_value.get(key, score))
        if step.kind not in CLOSING:
            self._leaders[step.value] = self._by_value[key]
            if len(self._leaders) > 2:
                del self._leaders[min(self._leaders, key=self._leaders.__getitem__)]

    def greatest(self, step: BeliefStep) -> int | None:
        """Return the greatest score of a step that contradicts this one, or None."""
        if step.kind == RETRACTED:
            return None
        scores = [self._by_value.get((step.value, step.kind not in CLOSING))]
        if step.kind not in CLOSING:
            scores += (score for value, score in self._leaders.items() if value != step.value)
        return max((score for score in scores if score is not None), default=None)


def _start_of_day(day: date, step: BeliefStep) -> int:
    return to_microseconds(datetime.combine(day, time.min, step.source.said.tzinfo))


def _mark_repeats(steps: Sequence[BeliefStep]) -> list[BeliefStep]:
    """Mark what one source says again in one session as a repeat, which is no new evidence."""
    marked, latest = [], dict[tuple[str, str, str | None], BeliefStep]()
    for step in steps:
        origin = (step.source.role, step.source.speaker, step.source.session)
        last = latest.get(origin)
        is_repeat = (
            last is not None
            and last.value == step.value
            and step.kind
            in (last.kind, ClaimKind.STATEMENT if last.kind in ASSERTING else last.kind)
            and step.kind not in (ClaimKind.RESOLUTION, RETRACTED)
            and step.reliability <= last.reliability
            and _is_same_session(last, step)
        )
        if last and is_repeat:
            latest[origin] = last._replace(confirmed_until=step.confirmed_until)
            marked.append(step._replace(kind=REPEAT))
        else:
            latest[origin] = step
            marked.append(step)

    return marked


def _is_same_session(last: BeliefStep, step: BeliefStep) -> bool:
    """Return whether two steps of one source are close enough to count as one session.

    Unnamed sessions depend on the order of arrival, so for them only the time between steps counts.
    """
    if step.source.session is None:
        return abs(step.confirmed_until - last.confirmed_until) <= _MAX_UNNAMED_SESSION_GAP
    return abs(step.source.moment - last.source.moment) <= _MAX_SESSION_LENGTH
