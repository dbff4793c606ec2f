"""Put one attribute's claims in the order in which they held, whatever order they came in."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import date, datetime, time
from typing import NamedTuple

from bethink.language.lexicon import word_set
from bethink.language.times import microseconds
from bethink.ledger.findings import CALLER, Effect
from bethink.semantic.attributes import Attribute, Vocabulary
from bethink.semantic.claims import Heard

DAY = 86_400_000_000
FIRM = 0.8
"""A claim of this reliability is taken at its word when it ends or corrects another."""

RETRACTED, REPEAT, LAPSE, COUPLED = "retracted", "repeat", "lapse", "coupled"
ASSERTING = (Effect.STATEMENT, Effect.CHANGE, Effect.RESOLUTION)
CLOSING = (Effect.ENDING, LAPSE)

_ONE_SITTING = DAY // 24
_LONGEST_SESSION = 30 * DAY  # some programs use one session for ever
_LOOSE_DATING = 31 * DAY  # people misdate a change by about this much


class Step(NamedTuple):
    kind: str
    value: str
    reliability: float
    at: int
    through: int
    """A claim about the past also vouches for the time up to its telling."""
    heard: Heard
    corrected_by: Heard | None = None

    @property
    def order(self) -> tuple[int, ...]:
        return (self.at, *self.heard.order)

    @property
    def is_firm(self) -> bool:
        return self.reliability >= FIRM and not self.heard.is_hearsay

    def overrules(self, others: Iterable["Step"]) -> bool:
        """A source that is not firm can still take back what is no firmer."""
        return self.is_firm or all(each.reliability <= self.reliability for each in others)


def timelines(
    attribute: Attribute, heard: Iterable[Heard], vocabulary: Vocabulary
) -> list[list[Step]]:
    """One timeline, or one for each value of an attribute that takes several.

    Claims of the opposite attribute may be among those heard: a dislike ends a liking.
    """
    ordered = sorted(heard, key=lambda each: each.order)
    fullest = _fullest(attribute, ordered)
    steps: list[Step] = []
    for each in ordered:
        _take(attribute, each, fullest, vocabulary, steps)
    groups = defaultdict(list)
    for step in steps:
        groups[step.value if attribute.several else ""].append(step)
    return [_without_repeats(_dated(group)) for group in groups.values()]


def _fullest(attribute: Attribute, ordered: Sequence[Heard]) -> dict[str, str]:
    """Each value, and the one that it is short for: "Quillon" for "Quillon Labs"."""
    own = (each for each in ordered if each.claim.attribute == attribute.name)
    values = {each.value: each.value for each in own if each.claim.kind != Effect.ENDING}
    values.pop("", None)
    if attribute.extends or attribute.is_of_entities:
        longer = defaultdict(list)
        for value in values:
            words = value.split()
            for cut in range(1, len(words)):
                if attribute.extends or word_set("organisations").issuperset(words[cut:]):
                    longer[" ".join(words[:cut])].append(value)
        values |= {short: full[0] for short, full in longer.items() if len(full) == 1}
    return values


def _take(
    attribute: Attribute,
    heard: Heard,
    fullest: dict[str, str],
    vocabulary: Vocabulary,
    steps: list[Step],
) -> None:
    claim = heard.claim
    reliability = heard.reliability(vocabulary)
    value = fullest.get(heard.value, heard.value)
    step = Step(claim.kind, value, reliability, heard.moment, heard.moment, heard)
    if heard.is_hearsay:
        if claim.attribute == attribute.name and claim.kind != Effect.ENDING and value:
            steps.append(step._replace(kind=Effect.STATEMENT))
    elif claim.attribute != attribute.name:
        if claim.kind != Effect.ENDING and heard.value in fullest:
            steps.append(step._replace(kind=Effect.ENDING))
    elif claim.kind == Effect.ENDING:
        meant = _meant(attribute, heard, heard.value, dict.fromkeys(fullest.values()))
        steps += (step._replace(value=each) for each in meant or [value])
    elif claim.kind == Effect.CORRECTION:
        _correct(attribute, step, steps)
    else:
        steps.append(step)


def _meant(attribute: Attribute, heard: Heard, key: str, values: Collection[str]) -> list[str]:
    """The values that a few words refer to: "the caravan" is "a rusty caravan"."""
    if not key:
        return list(values)
    if heard.extractor == CALLER:
        return [key] * (key in values)
    words = key.split()

    def fits(others: list[str]) -> bool:
        if attribute.is_of_entities:  # York is not New York
            return words[: len(others)] == others[: len(words)]
        return set(words) <= set(others) or words[-len(others) :] == others

    return [value for value in values if fits(value.split())]


def _correct(attribute: Attribute, correction: Step, steps: list[Step]) -> None:
    """The new value takes the place of the wrong one, from the time when that was first said."""
    wrong = _mistaken(attribute, correction, steps)
    if not wrong or not correction.overrules(steps[at] for at in wrong):
        steps += [correction._replace(kind=Effect.STATEMENT)] * bool(correction.value)
        return
    first = steps[wrong[0]]
    for at in wrong:
        steps[at] = steps[at]._replace(kind=RETRACTED, corrected_by=correction.heard)
    if correction.value:
        steps.append(correction._replace(kind=first.kind, at=first.at))


def _mistaken(attribute: Attribute, correction: Step, steps: Sequence[Step]) -> list[int]:
    """The places of the wrong value's latest spell. An earlier spell of it may have been true."""
    heard, asserted = correction.heard, [step for step in steps if step.kind in ASSERTING]
    if heard.claim.replaces:
        values = {step.value for step in asserted}
        meant = set(_meant(attribute, heard, attribute.key(heard.claim.replaces), values))
    else:
        meant = {step.value for step in asserted[-1:] if not attribute.several}
    meant.discard(correction.value)
    wrong: list[int] = []
    for at, step in reversed(list(enumerate(steps))):
        is_rival = not attribute.several and step.kind in ASSERTING and step.value not in meant
        if wrong and (is_rival or (step.kind in CLOSING and step.value in meant)):
            break
        if step.kind in ASSERTING and step.value in meant:
            wrong.insert(0, at)
    return wrong


def _dated(told: Sequence[Step]) -> list[Step]:
    """Move each step to the days that it names. The steps come in the order of their telling."""
    steps = []
    for position, step in enumerate(told):
        claim = step.heard.claim
        if claim.days and step.kind != RETRACTED and not step.heard.is_hearsay:
            first, last = _start(claim.days.first, step), _start(claim.days.last, step) + DAY
            contrary = [each.at for each in told[:position] if _contradicts(each, step)]
            latest = max(contrary, default=first)
            is_history = step.kind == Effect.CHANGE and latest > last + _LOOSE_DATING
            step = step._replace(at=min(step.at, first if is_history else max(first, latest)))
        steps.append(step)
        if claim.due and step.kind in ASSERTING:
            over = max(_start(claim.due.last, step) + DAY, step.through + 1)
            steps.append(step._replace(kind=LAPSE, at=over, through=over))
    steps.sort(key=lambda step: step.order)
    for position, step in enumerate(steps):
        if step.through > step.at:
            later = (each for each in steps[position + 1 :] if each.at <= step.through)
            if step.kind in CLOSING or any(_contradicts(each, step) for each in later):
                steps[position] = step._replace(through=step.at)
    return steps


def _contradicts(first: Step, second: Step) -> bool:
    if RETRACTED in (first.kind, second.kind):
        return False
    closings = (first.kind in CLOSING) + (second.kind in CLOSING)
    return closings == 1 if first.value == second.value else closings == 0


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
