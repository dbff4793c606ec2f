"""The data of the inspector's pages on beliefs: the overview, and the history of one belief."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from bethink.errors import NotFoundError
from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.bayes_filter import BeliefUpdate, Track
from bethink.knowledge.beliefs.entities import EntityGroup, EntitySearch
from bethink.knowledge.beliefs.identity import EntityMatcher
from bethink.knowledge.beliefs.knowledge import BoundedKnowledge, Knowledge, Subject
from bethink.knowledge.beliefs.records import OTHER, Belief, Delta, Proposal
from bethink.knowledge.beliefs.timeline import ASSERTING, CLOSING, COUPLED, DAY, RETRACTED
from bethink.memory.inspection import pages
from bethink.nlp.dates.timestamps import from_microseconds
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.records import Page

_MAX_CARDS = 12
_MAX_SCANNED_NAMES = 60  # Many entities have no belief, and so no card.
_MAX_SPEAKERS = 4  # Speakers come first on the first page.
_MAX_ATTRIBUTES = 24
_MAX_VALUES = 4
_MAX_CURVES = 6
_OVERVIEW_SAMPLES = 16
_HISTORY_SAMPLES = 80
_MAX_JUMPS = 100  # Earlier changes show only where the even samples catch them.


class Point(NamedTuple):
    """A value's probability at one time."""

    at: datetime
    probability: float


@dataclass(frozen=True)
class ValueHistory:
    """A value that was believed at some time up to a given moment."""

    label: str
    belief: Belief | None
    """None if the value had ended or been replaced by that moment."""
    last_held: int
    _key: str
    _track: Track

    def curve(self, start: int, end: int, samples: int) -> list[Point]:
        """Return the probability at even intervals, and on both sides of each jump."""
        moments = {start + (end - start) * number // samples for number in range(samples + 1)}
        steps = [u.step.at for u in self._track.updates if u.moved and start <= u.step.at <= end]
        moments.update(side for at in steps[-_MAX_JUMPS:] for side in (at - 1, at))
        return [
            Point(from_microseconds(moment), self._track.at(moment).distribution[self._key])
            for moment in sorted(moments)
        ]


def _value_histories(subject: Subject, moment: int) -> list[ValueHistory]:
    """Return the values that hold, likeliest first, and then the others, latest first."""

    def rank(value: ValueHistory) -> tuple[float, int]:
        return value.belief.probability if value.belief else -1, value.last_held

    found = (
        value for track in subject.tracks for value in _values_of_track(track, subject, moment)
    )
    return sorted(found, key=rank, reverse=True)


def _values_of_track(track: Track, subject: Subject, moment: int) -> Iterator[ValueHistory]:
    state = track.at(moment)
    held = {
        key: (steps[0], update.step.at)
        for update in track.updates
        if update.step.at <= moment
        for key, steps in update.state.support.items()
    }
    for key, (first, last_held) in held.items():
        belief = subject.belief(state, key) if key in state.support else None
        yield ValueHistory(subject.label(first), belief, last_held, key, track)


@dataclass(frozen=True)
class AttributeSummary:
    """What is believed about one attribute of an entity."""

    attribute: str
    beliefs: list[tuple[Belief, list[Point]]]
    """The likeliest values, each with its probability over time."""
    more: int
    """The number of other values that hold."""
    former: str | None
    """The value that was the last to end."""
    is_abridged: bool


@dataclass(frozen=True)
class EntityCard:
    """An entity's names, and a summary of each of its attributes."""

    name: str
    aliases: list[str]
    topics: list[AttributeSummary]
    cursor: str | None
    """Leads to the entity's next attributes, if it has more."""


@dataclass(frozen=True)
class Overview:
    """One page of entities and what is believed about them."""

    cards: list[EntityCard]
    conflicts: list[list[Belief]]
    proposals: list[Proposal]
    """`conflicts` and `proposals` concern only the entities on this page."""
    cursor: str | None


class OverviewBuilder:
    """Builds the overview as of one moment, from a bounded number of claims."""

    def __init__(self, tx: Transaction, moment: int) -> None:
        self._tx, self._moment = tx, moment
        self._knowledge = BoundedKnowledge(tx, moment)
        self._entities = self._knowledge.entities

    def all_entities(self, text: str | None, cursor: str | None) -> Overview:
        """Return the speakers and then the others by name, or those whose names contain a text."""
        search = EntitySearch(self._tx, text)
        leading = [] if search.words else self._entities.speakers()[:_MAX_SPEAKERS]
        groups = [] if cursor else list(leading)
        cards = [card for card in map(self._card, groups) if card.topics]
        keys, last = search.keys(cursor or "", _MAX_SCANNED_NAMES + 1), None
        self._entities.prefetch(keys)
        for number, key in enumerate(keys):
            if len(cards) == _MAX_CARDS or number == _MAX_SCANNED_NAMES:
                return self._overview(groups, cards, last)
            group, last = self._entities.group(key), key
            if group not in leading and key == self._filed_under(group, search):
                groups.append(group)
                cards += [card] if (card := self._card(group)).topics else []
        return self._overview(groups, cards, None)

    def one_entity(self, name: str, cursor: str | None) -> Overview:
        """Return the overview of one entity, with one page of its attributes."""
        group = self._entities.find(name)
        card = self._card(group, cursor or "")
        return self._overview([group], [card] if card.topics else [], card.cursor)

    def _filed_under(self, group: EntityGroup, search: EntitySearch) -> str:
        """Return the one name under which an entity with several names is listed."""
        fitting = list(filter(search.matches, group.keys))
        if len(fitting) == 1:
            return fitting[0]
        is_known = self._entities.is_known
        return min(fitting, key=lambda key: (not is_known(key), key != group.id, key))

    def _card(self, group: EntityGroup, after: str = "") -> EntityCard:
        names = claims.attribute_names(self._tx, group.keys, after=after, limit=_MAX_ATTRIBUTES + 1)
        if not names:
            return EntityCard(group.id, [], [], None)
        subjects = [self._knowledge.subject(group, name) for name in names[:_MAX_ATTRIBUTES]]
        return EntityCard(
            name=self._entities.name(group),
            aliases=self._entities.other_names(group),
            topics=list(self._topics(group, subjects)),
            cursor=names[_MAX_ATTRIBUTES - 1] if len(names) > _MAX_ATTRIBUTES else None,
        )

    def _topics(
        self, group: EntityGroup, subjects: Sequence[Subject]
    ) -> Iterator[AttributeSummary]:
        """Summarise each attribute. The curves all begin a little before the first claim."""
        end = self._moment
        first = min([end, *(each.updates[0].step.at for each in subjects if each.updates)])
        start = first - (end - first) // _OVERVIEW_SAMPLES - 1
        for subject in subjects:
            if values := _value_histories(subject, end):
                held = [(value.belief, value) for value in values if value.belief]
                yield AttributeSummary(
                    attribute=subject.attribute.name,
                    beliefs=[
                        (b, v.curve(start, end, _OVERVIEW_SAMPLES)) for b, v in held[:_MAX_VALUES]
                    ],
                    more=len(held[_MAX_VALUES:]),
                    former=next((value.label for value in values if not value.belief), None),
                    is_abridged=(group, subject.attribute.name) in self._knowledge.abridged,
                )

    def _overview(
        self, groups: list[EntityGroup], cards: list[EntityCard], cursor: str | None
    ) -> Overview:
        topics = (topic for card in cards for topic in card.topics)
        rivals = ([belief for belief, _ in topic.beliefs if belief.rivals] for topic in topics)
        proposals = EntityMatcher(self._knowledge, self._moment).proposals(groups)
        return Overview(cards, list(filter(None, rivals)), proposals, cursor)


@dataclass(frozen=True)
class BeliefChange:
    """A delta, with how it changed the probability of one value."""

    delta: Delta
    number: int
    """The change's position, counted from the oldest."""
    value: str
    before: float
    after: float


@dataclass(frozen=True)
class BeliefHistory:
    """How the belief in one attribute of an entity came to be."""

    entity: str
    attribute: str
    several: bool
    half_life: float
    """In days."""
    values: Page[tuple[str, Belief | None]]
    """The values that hold, likeliest first, and then those that have ended."""
    curves: dict[str, list[Point]]
    """The probabilities of the first few values over time."""
    moves: Page[BeliefChange]
    """The changes, latest first."""
    is_abridged: bool


class BeliefPageQuery(NamedTuple):
    """Which belief's history is asked for, and which page of it."""

    entity: str
    attribute: str
    value: str | None
    """For an attribute with several values, the one value to show."""
    whole: bool
    """Whether to read every claim, however many there are."""
    values: str | None
    moves: str | None
    """`values` and `moves` are the cursors of the two lists."""


def belief_history(tx: Transaction, asked: BeliefPageQuery, moment: int) -> BeliefHistory:
    """Return the history of a belief up to a moment."""
    nearest = BoundedKnowledge(tx, moment)
    knowledge = Knowledge(tx) if asked.whole else nearest
    group = knowledge.entities.find(asked.entity)
    subject = knowledge.subject(group, asked.attribute)
    if not subject.updates:
        raise NotFoundError("Nothing is known of that. The Beliefs page lists what is known.")
    values = _value_histories(subject, moment)
    updates = [u for u in subject.updates if u.moved or u.step.kind == RETRACTED]
    updates = [update for update in updates if update.step.at <= moment]
    if asked.value is not None and subject.attribute.several:
        values = [value for value in values if value.label == asked.value]
        updates = [update for update in updates if _changed_value(subject, update) == asked.value]
    first = min((update.step.at for update in updates), default=moment)
    start = first - max((moment - first) // 20, DAY // 24)
    shown = pages.paginate(values, asked.values)
    steps = pages.paginate(list(enumerate(updates, 1))[::-1], asked.moves)
    return BeliefHistory(
        entity=subject.entity,
        attribute=asked.attribute,
        several=subject.attribute.several,
        half_life=knowledge.half_life(subject.attribute),
        values=Page([(value.label, value.belief) for value in shown], shown.cursor),
        curves={
            each.label: each.curve(start, moment, _HISTORY_SAMPLES)
            for each in shown.items[:_MAX_CURVES]
        },
        moves=Page([_change(subject, *each) for each in steps], steps.cursor),
        is_abridged=(group, asked.attribute) in nearest.abridged,
    )


def next_period(subject: Subject, value: str, moment: int) -> int | None:
    """Return when the value that held at a moment was stated again after it had ended, if ever."""
    held = (belief for belief in subject.beliefs(moment) if belief.value == value)
    evidence = {each.seq for belief in held for each in belief.evidence}
    has_begun = has_stopped = False
    for step in sorted((u.step for u in subject.updates), key=lambda step: step.source.order):
        is_same = subject.label(step) == value
        if is_same and step.source.seq in evidence:
            has_begun, has_stopped = True, False
        elif is_same and step.kind in ASSERTING and has_begun and has_stopped:
            return step.source.moment
        elif is_same:
            has_stopped |= step.kind in CLOSING
        elif not subject.attribute.several:
            has_stopped |= step.kind in ASSERTING
    return None


def _change(subject: Subject, number: int, update: BeliefUpdate) -> BeliefChange:
    delta, value = subject.delta(update), _changed_value(subject, update)
    return BeliefChange(
        delta, number, value, delta.prior.get(value, 0), delta.posterior.get(value, 0)
    )


def _changed_value(subject: Subject, update: BeliefUpdate) -> str:
    """Return the value that an update changed. A coupled step changes the leading value."""
    if update.step.kind != COUPLED:
        return subject.label(update.step)
    leader = update.state.leader
    return subject.label(update.state.support[leader][0]) if leader else OTHER
