"""How one belief came to be."""

from dataclasses import dataclass
from typing import NamedTuple

from bethink.errors import NotFoundError
from bethink.inspecting import curves, paging
from bethink.inspecting.curves import Point
from bethink.inspecting.nearest import Nearest
from bethink.ledger.records import Page
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.records import OTHER, Belief, Delta
from bethink.semantic.subject import Subject
from bethink.semantic.timeline import ASSERTING, CLOSING, COUPLED, DAY, RETRACTED
from bethink.semantic.track import Update
from bethink.storage.transaction import Transaction

_CURVES = 6
_SAMPLES = 80


@dataclass(frozen=True)
class Move:
    """A delta, as it moved one value."""

    delta: Delta
    number: int
    """Counted from the oldest."""
    value: str
    before: float
    after: float


@dataclass(frozen=True)
class Story:
    entity: str
    attribute: str
    several: bool
    half_life: float
    """In days."""
    values: Page[tuple[str, Belief | None]]
    """Those that hold, likeliest first, and then those that have ended."""
    curves: dict[str, list[Point]]
    """Of the first few."""
    moves: Page[Move]
    """Latest first."""
    is_abridged: bool


class Asked(NamedTuple):
    entity: str
    attribute: str
    value: str | None
    """Of an attribute that takes several, only this one."""
    whole: bool
    """Read every claim, however many there are."""
    values: str | None
    moves: str | None
    """These two are cursors."""


def tell(tx: Transaction, asked: Asked, moment: int) -> Story:
    nearest = Nearest(tx, moment)
    knowledge = Knowledge(tx) if asked.whole else nearest
    group = knowledge.entities.find(asked.entity)
    subject = knowledge.subject(group, asked.attribute)
    if not subject.updates:
        raise NotFoundError("Nothing is known of that, or no longer. The beliefs list what is.")
    values = curves.values(subject, moment)
    updates = [u for u in subject.updates if u.moved or u.step.kind == RETRACTED]
    updates = [update for update in updates if update.step.at <= moment]
    if asked.value is not None and subject.attribute.several:
        values = [value for value in values if value.label == asked.value]
        updates = [update for update in updates if _moved(subject, update) == asked.value]
    first = min((update.step.at for update in updates), default=moment)
    start = first - max((moment - first) // 20, DAY // 24)
    shown = paging.cut(values, asked.values)
    steps = paging.cut(list(enumerate(updates, 1))[::-1], asked.moves)
    return Story(
        entity=subject.entity,
        attribute=asked.attribute,
        several=subject.attribute.several,
        half_life=knowledge.half_life(subject.attribute),
        values=Page([(value.label, value.belief) for value in shown], shown.cursor),
        curves={each.label: each.curve(start, moment, _SAMPLES) for each in shown.items[:_CURVES]},
        moves=Page([_move(subject, *each) for each in steps], steps.cursor),
        is_abridged=(group, asked.attribute) in nearest.abridged,
    )


def next_spell(subject: Subject, value: str, moment: int) -> int | None:
    """Return when the value of that moment was stated again after it had stopped, if ever."""
    held = (belief for belief in subject.beliefs(moment) if belief.value == value)
    evidence = {each.seq for belief in held for each in belief.evidence}
    has_begun = has_stopped = False
    for step in sorted((u.step for u in subject.updates), key=lambda step: step.heard.order):
        is_same = subject.label(step) == value
        if is_same and step.heard.seq in evidence:
            has_begun, has_stopped = True, False
        elif is_same and step.kind in ASSERTING and has_begun and has_stopped:
            return step.heard.moment
        elif is_same:
            has_stopped |= step.kind in CLOSING
        elif not subject.attribute.several:
            has_stopped |= step.kind in ASSERTING
    return None


def _move(subject: Subject, number: int, update: Update) -> Move:
    delta, value = subject.delta(update), _moved(subject, update)
    return Move(delta, number, value, delta.prior.get(value, 0), delta.posterior.get(value, 0))


def _moved(subject: Subject, update: Update) -> str:
    """A coupled step is about another attribute's value, so this is the one that it shook."""
    if update.step.kind != COUPLED:
        return subject.label(update.step)
    leader = update.state.leader
    return subject.label(update.state.support[leader][0]) if leader else OTHER
