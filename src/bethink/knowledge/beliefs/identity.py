"""How much evidence there is, in bits, that two entities are one."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.attributes import Attribute
from bethink.knowledge.beliefs.entities import Group
from bethink.knowledge.beliefs.records import Belief, Proposal
from bethink.knowledge.beliefs.state import Knowledge
from bethink.knowledge.beliefs.timeline import FIRM
from bethink.nlp.text.lexicon import word_set
from bethink.storage.db import schema

STRONG = 12.0
"""Bits that merge two entities whose names fit together, and propose a merge of any others."""

_MIDDLING = 3.0
_SHORT_NAME = 4.0
_TELLING = 8.0  # bits; a value that is this rare is worth looking for in other entities
_MAX_SHARERS = 8
_NAMES = "names"
_COLUMN = schema.claims.c


@dataclass(frozen=True)
class Match:
    first: Group
    second: Group
    reasons: Mapping[str, float]
    decisive: bool
    """Twins share a birthday, a home and a school. It takes a name or an identifier to be sure."""
    agreeing: Sequence[Belief]

    @property
    def premises(self) -> set[int]:
        return {each.seq for belief in self.agreeing for each in belief.evidence}

    @property
    def bits(self) -> float:
        return sum(self.reasons.values())


class Identity:
    def __init__(self, knowledge: Knowledge, moment: int) -> None:
        self._knowledge = knowledge
        self._entities = knowledge.entities
        self._moment = moment
        # A short name is weighed against each of the many names that it may begin.
        self._namings: dict[Group, tuple[set[bool], set[str]]] = {}
        self._beliefs: dict[tuple[Group, str], dict[str, Belief]] = {}
        self._holders: dict[tuple[str, str | None], set[str]] = {}

    def proposals(self, of: Sequence[Group] | None = None) -> list[Proposal]:
        rare = [a.name for a in self._knowledge.vocabulary.attributes.values() if _is_telling(a)]
        found = {
            frozenset((match.first, match.second)): match
            for group in (self._entities.counted() if of is None else of)
            for match in self._matches(group, rare)
            if match.bits >= (_MIDDLING if match.decisive else STRONG)
        }
        name = self._entities.name
        made = (Proposal(name(m.first), name(m.second), m.bits, m.reasons) for m in found.values())
        return sorted(made, key=lambda proposal: (-proposal.bits, proposal.first))

    def certain(self, group: Group, *, by_value: bool) -> Match | None:
        """The one entity that this one is beyond fair doubt, if there is just one.

        `by_value` looks among those that share an identifier too, and not only a name.
        """
        known = self._knowledge.vocabulary.attributes.values()
        rare = [each.name for each in known if each.identifying] if by_value else []
        strong = [m for m in self._matches(group, rare) if m.decisive and m.bits >= STRONG]
        return strong[0] if len(strong) == 1 else None

    def _matches(self, group: Group, rare: Sequence[str]) -> Iterator[Match]:
        words = group.id.split()
        shorter = (" ".join(words[:cut]) for cut in range(1, len(words)))
        others = [
            *self._entities.fuller(group.id),
            *map(self._entities.group, filter(self._entities.is_known, shorter)),
            *(self._sharers(group, rare) if rare else ()),
        ]
        matches = (self._weigh(group, other) for other in dict.fromkeys(others) if other != group)
        return filter(None, matches)

    def _sharers(self, group: Group, rare: Sequence[str]) -> Iterator[Group]:
        tx = self._knowledge.tx
        own = (_COLUMN.entity.in_(group.keys), _COLUMN.attribute.in_(rare))
        held = claims.standing_rows(tx).with_only_columns(_COLUMN.attribute, _COLUMN.value)
        for name, value in sorted(set(map(tuple, tx.all(held.where(*own))))):
            same = (_COLUMN.attribute == name, _COLUMN.value == value)
            sharing = tx.select(schema.claims, "entity").where(*same).distinct()
            rows = tx.all(sharing.order_by(_COLUMN.entity).limit(_MAX_SHARERS))
            yield from (self._entities.group(row.entity) for row in rows)

    def _weigh(self, first: Group, second: Group) -> Match | None:
        """None if anything vetoes it."""
        pair = (first, second)
        both_speak = all(any(map(self._entities.speaks, each.keys)) for each in pair)
        if both_speak or self._entities.are_apart(*pair) or self._are_related(*pair):
            return None
        reasons = {_NAMES: bits} if (bits := self._by_name(*pair)) else {}
        decisive, agreeing = bool(reasons), list[Belief]()
        listed = [set(self._knowledge.attributes_of(each)) for each in pair]
        for name in sorted(listed[0] & listed[1]):
            attribute = self._knowledge.vocabulary[name]
            ours, theirs = (self._held(each, attribute) for each in pair)
            if not attribute.several and _firmly_differ(ours, theirs):
                return None
            shared = ours.keys() & theirs.keys()
            reasons[name] = self._agreement(attribute, ours, theirs, pair)
            decisive |= attribute.identifying and bool(shared)
            agreeing += (each[value] for value in shared for each in (ours, theirs))
        first, second = sorted(pair, key=lambda each: (-len(each.id), each.id))
        return Match(first, second, reasons, decisive, agreeing)

    def _by_name(self, first: Group, second: Group) -> float:
        short, full = sorted((first.id, second.id), key=len)
        if not full.startswith(f"{short} "):
            return 0.0
        rest = full.removeprefix(short).split()
        bits = STRONG if word_set("organisations").issuperset(rest) else _SHORT_NAME
        return bits - math.log2(max(len(self._entities.fuller(short)), 1))

    def _are_related(self, first: Group, second: Group) -> bool:
        """Nobody is their own sister or employer, and Tartu is not Tartu University."""
        namings = [self._naming(first), self._naming(second)]
        is_place = namings[0][0] | namings[1][0]
        return len(is_place) > 1 or any(
            not namers.isdisjoint(each.keys) for _, namers in namings for each in (first, second)
        )

    def _naming(self, group: Group) -> tuple[set[bool], set[str]]:
        """Of the claims with this entity as their value: whether it is a place, and whose."""
        if group not in self._namings:
            tx, known = self._knowledge.tx, self._knowledge.vocabulary.attributes.values()
            names = [each.name for each in known if each.is_of_entities and each.name != "name"]
            # With the value among its columns, SQLite takes the index of values.
            naming = tx.select(schema.claims, "attribute", "value", "entity").distinct()
            rows = tx.all(naming.where(_COLUMN.attribute.in_(names), _COLUMN.value.in_(group.keys)))
            is_place = {row.attribute in ("lives_in", "hometown") for row in rows}
            self._namings[group] = is_place, {row.entity for row in rows}
        return self._namings[group]

    def _held(self, group: Group, attribute: Attribute) -> dict[str, Belief]:
        if (group, attribute.name) not in self._beliefs:
            beliefs = self._knowledge.subject(group, attribute.name).beliefs(self._moment)
            trusted = (b for b in beliefs if any(each.role != "tool" for each in b.evidence))
            self._beliefs[group, attribute.name] = {attribute.key(b.value): b for b in trusted}
        return self._beliefs[group, attribute.name]

    def _agreement(
        self,
        attribute: Attribute,
        ours: Mapping[str, Belief],
        theirs: Mapping[str, Belief],
        pair: tuple[Group, Group],
    ) -> float:
        """The pointwise mutual information of two beliefs. What either does not know counts 0."""
        joint = {v: ours[v].probability * theirs[v].probability for v in ours.keys() & theirs}
        lifted = {v: p / self._chance(attribute, v, pair) for v, p in joint.items()}
        if attribute.several:
            return sum(math.log2(lifted[v] + 1 - p) for v, p in joint.items())
        known = math.prod(sum(b.probability for b in each.values()) for each in (ours, theirs))
        return math.log2(max(sum(lifted.values()) + 1 - known, 2**-STRONG))

    def _chance(self, attribute: Attribute, value: str, pair: tuple[Group, Group]) -> float:
        """A value that many others in the scope have says little."""
        sharing = self._count_others(attribute.name, value, pair)
        share = sharing and sharing / (self._count_others(attribute.name, None, pair) + 1)
        return float(max(share, 2**-attribute.bits))

    def _count_others(self, name: str, value: str | None, pair: tuple[Group, Group]) -> int:
        """Count the entities, other than the pair, that have this value, or with None any value."""
        if (name, value) not in self._holders:
            tx = self._knowledge.tx
            holding = tx.select(schema.claims, "entity").distinct().where(_COLUMN.attribute == name)
            rows = tx.all(holding if value is None else holding.where(_COLUMN.value == value))
            self._holders[name, value] = {row.entity for row in rows}
        holders = self._holders[name, value]
        return len(holders) - sum(len(holders & each.keys) for each in pair)


def _is_telling(attribute: Attribute) -> bool:
    return attribute.identifying or (not attribute.several and attribute.bits >= _TELLING)


def _firmly_differ(ours: Mapping[str, Belief], theirs: Mapping[str, Belief]) -> bool:
    firm = [{v for v, b in each.items() if b.probability >= FIRM} for each in (ours, theirs)]
    return all(firm) and firm[0] != firm[1]
