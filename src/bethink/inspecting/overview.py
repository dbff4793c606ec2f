"""What is believed, entity by entity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bethink.inspecting import curves
from bethink.inspecting.curves import Point
from bethink.inspecting.entity_search import EntitySearch
from bethink.inspecting.nearest import Nearest
from bethink.semantic.entities import Group
from bethink.semantic.identity import Identity
from bethink.semantic.records import Belief, Proposal
from bethink.semantic.subject import Subject
from bethink.storage import schema
from bethink.storage.transaction import Transaction

_CARDS = 12
_NAMES = 60  # that a page looks through, since many entities have no belief
_SPEAKERS = 4  # lead the first page
_ATTRIBUTES = 24
_VALUES = 4
_SAMPLES = 16

_CLAIM = schema.claims.c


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
        listed = self._tx.select(schema.claims, "attribute").distinct().order_by(_CLAIM.attribute)
        listed = listed.where(_CLAIM.entity.in_(group.keys), _CLAIM.attribute > after)
        names = [row.attribute for row in self._tx.all(listed.limit(_ATTRIBUTES + 1))]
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
        start = first - (end - first) // _SAMPLES - 1
        for subject in subjects:
            if values := curves.values(subject, end):
                held = [(value.belief, value) for value in values if value.belief]
                yield Topic(
                    attribute=subject.attribute.name,
                    beliefs=[(b, v.curve(start, end, _SAMPLES)) for b, v in held[:_VALUES]],
                    more=len(held[_VALUES:]),
                    former=next((value.label for value in values if not value.belief), None),
                    is_abridged=(group, subject.attribute.name) in self._knowledge.abridged,
                )

    def _overview(self, groups: list[Group], cards: list[Card], cursor: str | None) -> Overview:
        topics = (topic for card in cards for topic in card.topics)
        rivals = ([belief for belief, _ in topic.beliefs if belief.rivals] for topic in topics)
        proposals = Identity(self._knowledge, self._moment).proposals(groups)
        return Overview(cards, list(filter(None, rivals)), proposals, cursor)
