"""Weigh the evidence, in bits, that two entities are the same.

The evidence comes from their names and from the beliefs that they share. Strong evidence merges
them automatically if it includes a name or an identifier. Otherwise it only proposes a merge.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.attributes import Attribute
from bethink.knowledge.beliefs.claims import FIRM_RELIABILITY
from bethink.knowledge.beliefs.entities import EntityGroup
from bethink.knowledge.beliefs.knowledge import Knowledge
from bethink.knowledge.beliefs.records import Belief, Proposal
from bethink.nlp.text.lexicon import word_set
from bethink.storage.db import schema

_STRONG_BITS = 12.0
"""Enough to merge two entities if the match is decisive, and to propose a merge if it is not."""

_MIN_PROPOSAL_BITS = 3.0  # for a decisive match
_SHORT_NAME_BITS = 4.0
_RARE_VALUE_BITS = 8.0  # A value this rare is worth looking for in other entities.
_MAX_SHARERS = 8
_NAME_REASON = "names"
_COLUMN = schema.claims.c


@dataclass(frozen=True)
class EntityMatch:
    """The evidence that two entities are the same."""

    first: EntityGroup
    second: EntityGroup
    reasons: Mapping[str, float]
    decisive: bool
    """Whether a name or an identifier agrees. Twins share a birthday, a home and a school."""
    agreeing: Sequence[Belief]

    @property
    def premises(self) -> set[int]:
        """Return the messages that the agreeing beliefs rest on."""
        return {each.seq for belief in self.agreeing for each in belief.evidence}

    @property
    def bits(self) -> float:
        """Return the total evidence.

        The sum treats attributes as independent. Twins show that they are not, so agreement on
        ordinary attributes can propose a merge but never makes one.
        """
        return sum(self.reasons.values())


class EntityMatcher:
    """Finds the entities that may be the same, judging by their beliefs at one moment."""

    def __init__(self, knowledge: Knowledge, moment: int) -> None:
        self._knowledge = knowledge
        self._entities = knowledge.entities
        self._moment = moment
        # These are cached because a short name is compared with every name that it begins.
        self._uses_as_value: dict[EntityGroup, tuple[set[bool], set[str]]] = {}
        self._beliefs: dict[tuple[EntityGroup, str], dict[str, Belief]] = {}
        self._holders: dict[tuple[str, str | None], set[str]] = {}

    def proposals(self, groups: Sequence[EntityGroup] | None = None) -> list[Proposal]:
        """Return the merges worth proposing, for these entities or for all, strongest first."""
        known = self._knowledge.vocabulary.attributes.values()
        rare = [each.name for each in known if _has_rare_values(each)]
        found = {
            frozenset((match.first, match.second)): match
            for group in (self._entities.count_mentions() if groups is None else groups)
            for match in self._find_matches(group, rare)
            if match.bits >= (_MIN_PROPOSAL_BITS if match.decisive else _STRONG_BITS)
        }
        name = self._entities.name
        proposals = (
            Proposal(name(m.first), name(m.second), m.bits, m.reasons) for m in found.values()
        )
        return sorted(proposals, key=lambda proposal: (-proposal.bits, proposal.first))

    def find_certain_match(self, group: EntityGroup, *, by_value: bool) -> EntityMatch | None:
        """Return the match that justifies an automatic merge, if there is exactly one.

        With `by_value`, the candidates include entities that share an identifier, not only a name.
        """
        known = self._knowledge.vocabulary.attributes.values()
        rare = [each.name for each in known if each.identifying] if by_value else []
        strong = [
            m for m in self._find_matches(group, rare) if m.decisive and m.bits >= _STRONG_BITS
        ]
        return strong[0] if len(strong) == 1 else None

    def _find_matches(self, group: EntityGroup, rare: Sequence[str]) -> Iterator[EntityMatch]:
        """Compare an entity with those that have a longer or shorter name, or a rare value."""
        words = group.id.split()
        shorter = (" ".join(words[:cut]) for cut in range(1, len(words)))
        others = [
            *self._entities.with_longer_name(group.id),
            *map(self._entities.group, filter(self._entities.is_known, shorter)),
            *(self._entities_sharing_values(group, rare) if rare else ()),
        ]
        matches = (self._compare(group, other) for other in dict.fromkeys(others) if other != group)
        return filter(None, matches)

    def _entities_sharing_values(
        self, group: EntityGroup, rare: Sequence[str]
    ) -> Iterator[EntityGroup]:
        tx = self._knowledge.tx
        own = (_COLUMN.entity.in_(group.keys), _COLUMN.attribute.in_(rare))
        values = claims.select_claims(tx).with_only_columns(_COLUMN.attribute, _COLUMN.value)
        for name, value in sorted(set(map(tuple, tx.all(values.where(*own))))):
            same = (_COLUMN.attribute == name, _COLUMN.value == value)
            sharing = tx.select(schema.claims, "entity").where(*same).distinct()
            rows = tx.all(sharing.order_by(_COLUMN.entity).limit(_MAX_SHARERS))
            yield from (self._entities.group(row.entity) for row in rows)

    def _compare(self, first: EntityGroup, second: EntityGroup) -> EntityMatch | None:
        """Weigh the evidence for a pair, or return None if anything proves them different."""
        pair = (first, second)
        both_speak = all(any(map(self._entities.is_speaker, each.keys)) for each in pair)
        if both_speak or self._entities.are_split(*pair) or self._are_related(*pair):
            return None
        reasons = {_NAME_REASON: bits} if (bits := self._name_bits(*pair)) else {}
        decisive, agreeing = bool(reasons), list[Belief]()
        attributes = [set(self._knowledge.attributes_of(each)) for each in pair]
        for name in sorted(attributes[0] & attributes[1]):
            attribute = self._knowledge.vocabulary[name]
            ours, theirs = (self._trusted_beliefs(each, attribute) for each in pair)
            if not attribute.several and _firmly_differ(ours, theirs):
                return None
            shared = ours.keys() & theirs.keys()
            reasons[name] = self._agreement_bits(attribute, ours, theirs, pair)
            decisive |= attribute.identifying and bool(shared)
            agreeing += (each[value] for value in shared for each in (ours, theirs))
        first, second = sorted(pair, key=lambda each: (-len(each.id), each.id))
        return EntityMatch(first, second, reasons, decisive, agreeing)

    def _name_bits(self, first: EntityGroup, second: EntityGroup) -> float:
        """Return the evidence from one name being the start of the other.

        That scores 4 bits, or 12 if the rest is an organisation word such as "Labs". It scores less
        if it is the start of several names. For example, "Ines" and "Ines Costa" score 4 bits,
        which is a proposal, and a shared birthday adds 8.4, which makes a merge.
        """
        short, full = sorted((first.id, second.id), key=len)
        if not full.startswith(f"{short} "):
            return 0.0
        rest = full.removeprefix(short).split()
        bits = _STRONG_BITS if word_set("organisations").issuperset(rest) else _SHORT_NAME_BITS
        return bits - math.log2(max(len(self._entities.with_longer_name(short)), 1))

    def _are_related(self, first: EntityGroup, second: EntityGroup) -> bool:
        """Return whether one is a value of the other, or they are used as different things.

        Nobody is their own sister or employer, and the town Tartu is not Tartu University.
        """
        uses = [self._use_as_value(first), self._use_as_value(second)]
        is_place = uses[0][0] | uses[1][0]
        return len(is_place) > 1 or any(
            not owners.isdisjoint(each.keys) for _, owners in uses for each in (first, second)
        )

    def _use_as_value(self, group: EntityGroup) -> tuple[set[bool], set[str]]:
        """Return whether each claim with this entity as its value means a place, and who has it."""
        if group not in self._uses_as_value:
            tx, known = self._knowledge.tx, self._knowledge.vocabulary.attributes.values()
            names = [each.name for each in known if each.is_of_entities and each.name != "name"]
            # Selecting the value too makes SQLite use the index on values.
            statement = tx.select(schema.claims, "attribute", "value", "entity").distinct()
            rows = tx.all(
                statement.where(_COLUMN.attribute.in_(names), _COLUMN.value.in_(group.keys))
            )
            is_place = {row.attribute in ("lives_in", "hometown") for row in rows}
            self._uses_as_value[group] = is_place, {row.entity for row in rows}
        return self._uses_as_value[group]

    def _trusted_beliefs(self, group: EntityGroup, attribute: Attribute) -> dict[str, Belief]:
        """Return an attribute's beliefs by value, except those that only tools support."""
        if (group, attribute.name) not in self._beliefs:
            beliefs = self._knowledge.subject(group, attribute.name).beliefs(self._moment)
            trusted = (b for b in beliefs if any(each.role != "tool" for each in b.evidence))
            self._beliefs[group, attribute.name] = {attribute.key(b.value): b for b in trusted}
        return self._beliefs[group, attribute.name]

    def _agreement_bits(
        self,
        attribute: Attribute,
        ours: Mapping[str, Belief],
        theirs: Mapping[str, Belief],
        pair: tuple[EntityGroup, EntityGroup],
    ) -> float:
        """Return the evidence from two beliefs, as their pointwise mutual information.

        For beliefs p and q, and the chance m(v) that a stranger has the value v, the result is
        log2(sum(p(v) * q(v) / m(v)) + 1 - sum(p) * sum(q)), with sums over the claimed values. The
        last two terms give a likelihood ratio of 1 to whatever either belief does not know.
        """
        joint = {v: ours[v].probability * theirs[v].probability for v in ours.keys() & theirs}
        lifted = {v: p / self._base_rate(attribute, v, pair) for v, p in joint.items()}
        if attribute.several:
            return sum(math.log2(lifted[v] + 1 - p) for v, p in joint.items())
        known = math.prod(sum(b.probability for b in each.values()) for each in (ours, theirs))
        return math.log2(max(sum(lifted.values()) + 1 - known, 2**-_STRONG_BITS))

    def _base_rate(
        self, attribute: Attribute, value: str, pair: tuple[EntityGroup, EntityGroup]
    ) -> float:
        """Return the chance that a stranger has this value. It rises if many in the scope do."""
        sharing = self._count_others(attribute.name, value, pair)
        share = sharing / (self._count_others(attribute.name, None, pair) + 1) if sharing else 0
        return float(max(share, 2**-attribute.bits))

    def _count_others(
        self, name: str, value: str | None, pair: tuple[EntityGroup, EntityGroup]
    ) -> int:
        """Count the entities, other than the pair, that have this value, or with None any value."""
        if (name, value) not in self._holders:
            tx = self._knowledge.tx
            holding = tx.select(schema.claims, "entity").distinct().where(_COLUMN.attribute == name)
            rows = tx.all(holding if value is None else holding.where(_COLUMN.value == value))
            self._holders[name, value] = {row.entity for row in rows}
        holders = self._holders[name, value]
        return len(holders) - sum(len(holders & each.keys) for each in pair)


def _has_rare_values(attribute: Attribute) -> bool:
    return attribute.identifying or (not attribute.several and attribute.bits >= _RARE_VALUE_BITS)


def _firmly_differ(ours: Mapping[str, Belief], theirs: Mapping[str, Belief]) -> bool:
    firm = [
        {v for v, b in each.items() if b.probability >= FIRM_RELIABILITY} for each in (ours, theirs)
    ]
    return all(firm) and firm[0] != firm[1]
