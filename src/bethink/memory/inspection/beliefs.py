"""What is believed, entity by entity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from bethink.errors import NotFoundError
from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.entities import EntitySearch, Group
from bethink.knowledge.beliefs.filter import Track, Update
from bethink.knowledge.beliefs.identity import Identity
from bethink.knowledge.beliefs.records import OTHER, Belief, Delta, Proposal
from bethink.knowledge.beliefs.state import Knowledge, Nearest, Subject
from bethink.knowledge.beliefs.timeline import ASSERTING, CLOSING, COUPLED, DAY, RETRACTED
from bethink.memory.inspection import pages
from bethink.nlp.dates.timestamps import from_microseconds
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.records import Page

# MERGED inspecting/curves: The values of one attribute, and how likely each was through time.

_MAX_JUMPS = 100  # earlier steps show only as the even samples catch them


class Point(NamedTuple):
    at: datetime
    probability: float


@dataclass(frozen=True)
class Value:
    """One that was held at some time up to a moment."""

    label: str
    belief: Belief | None
    """None if it had ended, or given way to another."""
    last_held: int
    _key: str
    _track: Track

    def curve(self, start: int, end: int, samples: int) -> list[Point]:
        """Sampled evenly, and on both sides of each step, so that a jump is upright."""
        moments = {start + (end - start) * number // samples for number in range(samples + 1)}
        steps = [u.step.at for u in self._track.updates if u.moved and start <= u.step.at <= end]
        moments.update(side for at in steps[-_MAX_JUMPS:] for side in (at - 1, at))
        return [
            Point(from_microseconds(moment), self._track.at(moment).distribution[self._key])
            for moment in sorted(moments)
        ]


def value_curves(subject: Subject, moment: int) -> list[Value]:
    """Those that hold come first, by their probability; then the others, latest first."""

    def rank(value: Value) -> tuple[float, int]:
        return value.belief.probability if value.belief else -1, value.last_held

    found = (value for track in subject.tracks for value in _on(track, subject, moment))
    return sorted(found, key=rank, reverse=True)


def _on(track: Track, subject: Subject, moment: int) -> Iterator[Value]:
    state = track.at(moment)
    held = {
        key: (steps[0], update.step.at)
        for update in track.updates
        if update.step.at <= moment
        for key, steps in update.state.support.items()
    }
    for key, (first, last_held) in held.items():
        belief = subject.belief(state, key) if key in state.support else None
        yield Value(subject.label(first), belief, last_held, key, track)


# MERGED inspecting/nearest: Beliefs from a bounded number of claims, so that an often-told fact costs a page no more.


# MERGED inspecting/overview: What is believed, entity by entity.

_CARDS = 12
_NAMES = 60  # that a page looks through, since many entities have no belief
_SPEAKERS = 4  # lead the first page
_ATTRIBUTES = 24
_VALUES = 4
_OVERVIEW_SAMPLES = 16


@dataclass(frozen=True)
class Topic:
    """One attribute of an entity."""

    attribute: str
    beliefs: list[tuple[Belief, list[Point]]]
    """The likeliest values, each with its past."""
    more: int
    """How many further values hold."""
    former: str | None
    """The value that was the last to end."""
    is_abridged: bool


@dataclass(frozen=True)
class Card:
    name: str
    aliases: list[str]
    topics: list[Topic]
    cursor: str | None
    """For the entity's further attributes."""


@dataclass(frozen=True)
class Overview:
    cards: list[Card]
    conflicts: list[list[Belief]]
    proposals: list[Proposal]
    """These two concern the entities of this page."""
    cursor: str | None


class Survey:
    def __init__(self, tx: Transaction, moment: int) -> None:
        self._tx, self._moment = tx, moment
        self._knowledge = Nearest(tx, moment)
        self._entities = self._knowledge.entities

    def everyone(self, text: str | None, cursor: str | None) -> Overview:
        """The speakers, then the others by name; or all whose names contain that text."""
        search = EntitySearch(self._tx, text)
        leading = [] if search.words else self._entities.speakers()[:_SPEAKERS]
        groups = [] if cursor else list(leading)
        cards = [card for card in map(self._card, groups) if card.topics]
        keys, last = search.keys(cursor or "", _NAMES + 1), None
        self._entities.prefetch(keys)
        for number, key in enumerate(keys):
            if len(cards) == _CARDS or number == _NAMES:
                return self._overview(groups, cards, last)
            group, last = self._entities.group(key), key
            if group not in leading and key == self._filed_under(group, search):
                groups.append(group)
                cards += [card] if (card := self._card(group)).topics else []
        return self._overview(groups, cards, None)

    def one(self, name: str, cursor: str | None) -> Overview:
        group = self._entities.find(name)
        card = self._card(group, cursor or "")
        return self._overview([group], [card] if card.topics else [], card.cursor)

    def _filed_under(self, group: Group, search: EntitySearch) -> str:
        """An entity with several names is listed once."""
        fitting = list(filter(search.matches, group.keys))
        if len(fitting) == 1:
            return fitting[0]
        is_known = self._entities.is_known
        return min(fitting, key=lambda key: (not is_known(key), key != group.id, key))

    def _card(self, group: Group, after: str = "") -> Card:
        names = claims.attribute_names(self._tx, group.keys, after=after, limit=_ATTRIBUTES + 1)
        if not names:
            return Card(group.id, [], [], None)
        subjects = [self._knowledge.subject(group, name) for name in names[:_ATTRIBUTES]]
        return Card(
            name=self._entities.name(group),
            aliases=self._entities.other_names(group),
            topics=list(self._topics(group, subjects)),
            cursor=names[_ATTRIBUTES - 1] if len(names) > _ATTRIBUTES else None,
        )

    def _topics(self, group: Group, subjects: Sequence[Subject]) -> Iterator[Topic]:
        """Their curves begin together, a little before the first claim."""
        end = self._moment
        first = min([end, *(each.updates[0].step.at for each in subjects if each.updates)])
        start = first - (end - first) // _OVERVIEW_SAMPLES - 1
        for subject in subjects:
            if values := value_curves(subject, end):
                held = [(value.belief, value) for value in values if value.belief]
                yield Topic(
                    attribute=subject.attribute.name,
                    beliefs=[
                        (b, v.curve(start, end, _OVERVIEW_SAMPLES)) for b, v in held[:_VALUES]
                    ],
                    more=len(held[_VALUES:]),
                    former=next((value.label for value in values if not value.belief), None),
                    is_abridged=(group, subject.attribute.name) in self._knowledge.abridged,
                )

    def _overview(self, groups: list[Group], cards: list[Card], cursor: str | None) -> Overview:
        topics = (topic for card in cards for topic in card.topics)
        rivals = ([belief for belief, _ in topic.beliefs if belief.rivals] for topic in topics)
        proposals = Identity(self._knowledge, self._moment).proposals(groups)
        return Overview(cards, list(filter(None, rivals)), proposals, cursor)


# MERGED inspecting/story: How one belief came to be.

_CURVES = 6
_HISTORY_SAMPLES = 80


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
    values = value_curves(subject, moment)
    updates = [u for u in subject.updates if u.moved or u.step.kind == RETRACTED]
    updates = [update for update in updates if update.step.at <= moment]
    if asked.value is not None and subject.attribute.several:
        values = [value for value in values if value.label == asked.value]
        updates = [update for update in updates if _moved(subject, update) == asked.value]
    first = min((update.step.at for update in updates), default=moment)
    start = first - max((moment - first) // 20, DAY // 24)
    shown = pages.cut(values, asked.values)
    steps = pages.cut(list(enumerate(updates, 1))[::-1], asked.moves)
    return Story(
        entity=subject.entity,
        attribute=asked.attribute,
        several=subject.attribute.several,
        half_life=knowledge.half_life(subject.attribute),
        values=Page([(value.label, value.belief) for value in shown], shown.cursor),
        curves={
            each.label: each.curve(start, moment, _HISTORY_SAMPLES)
            for each in shown.items[:_CURVES]
        },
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
