"""Compute a scope's beliefs from its claims, and present them as records.

`Knowledge.subject` is the entry point. Nothing that depends on a half-life or a merge is stored, so
nothing goes stale when one changes.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from itertools import chain

from bethink.knowledge.beliefs import half_life
from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary
from bethink.knowledge.beliefs.bayes_filter import BeliefState, BeliefUpdate, Distribution, Track
from bethink.knowledge.beliefs.claims import (
    StoredClaim,
    are_all_endings,
    decode_claim,
    has_independent_values,
    load_claims,
    load_closing_claims,
    load_message_claims,
    load_value_claims,
    select_claims,
)
from bethink.knowledge.beliefs.entities import EntityGroup, EntityResolver
from bethink.knowledge.beliefs.records import OTHER, Belief, Conflict, Delta, Evidence
from bethink.knowledge.beliefs.timeline import COUPLED, RETRACTED, BeliefStep, build_timelines
from bethink.nlp.dates.timestamps import from_microseconds
from bethink.storage.db import schema
from bethink.storage.db.transaction import Row, Select, Transaction, scoped_select
from bethink.storage.ledger import entry_rows
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.findings import Claim

_COLUMN = schema.claims.c

_MAX_NEW_ENTRIES = 256  # After more than this, little of a cache would still be valid.

_MAX_BOUNDED_CLAIMS = 100
_MAX_LATER_CLAIMS = 20  # This many may be later than the moment, as changes are reported late.


class Subject:
    """One attribute of one entity through time, from which callers' records are made."""

    def __init__(
        self, entity: str, attribute: Attribute, tracks: Sequence[Track], labels: Mapping[str, str]
    ) -> None:
        self.entity = entity
        self.attribute = attribute
        self.tracks = tracks
        self.updates = sorted(
            (update for track in tracks for update in track.updates), key=lambda u: u.step.order
        )
        self._labels = labels

    def label(self, step: BeliefStep) -> str:
        """Return a step's value as it was first written in full, or as it was corrected."""
        return self._labels.get(step.value, step.source.claim.value)

    def wording(self, value: str) -> str:
        """Return how a value was written, or "" if it was only ever denied."""
        return self._labels.get(value, "")

    def steps_from(self, seqs: Iterable[int]) -> dict[Track, list[BeliefStep]]:
        """Return the steps that these messages caused, by track and in order."""
        found: dict[Track, list[BeliefStep]] = {}
        positions = (each for seq in seqs for each in self._positions_by_message.get(seq, ()))
        for number, at in sorted(positions):
            track = self.tracks[number]
            found.setdefault(track, []).append(track.updates[at].step)
        return found

    def beliefs(self, moment: int) -> list[Belief]:
        """Return the belief in each value that is open at a moment, likeliest first."""
        states = (track.at(moment) for track in self.tracks)
        found = [self.belief(state, value) for state in states for value in state.support]
        return sorted(found, key=lambda belief: (belief.probability, belief.since), reverse=True)

    def belief(self, state: BeliefState, value: str) -> Belief:
        """Return the belief in one of a state's open values."""
        steps = state.support[value]
        contending = [state.leader, *state.rivals]
        rivals = [state.support[each][0] for each in contending if each and each != value]
        return Belief(
            entity=self.entity,
            attribute=self.attribute.name,
            value=self.label(steps[0]),
            probability=state.distribution[value],
            distribution=self._label_distribution(state.distribution),
            entropy=state.distribution.entropy,
            since=_local_time(steps[0]),
            evidence=list({step.source.seq: _to_evidence(step.source) for step in steps}.values()),
            rivals=list(map(self.label, rivals)) if value in contending else [],
        )

    def history(self) -> list[Delta]:
        """Return the steps that moved the belief, and the claims that corrections retracted."""
        return [self.delta(u) for u in self.updates if u.moved or u.step.kind == RETRACTED]

    def delta(self, update: BeliefUpdate) -> Delta:
        """Return the public record of one update."""
        step = update.step
        after = update.state.distribution if update.moved else update.prior
        return Delta(
            entity=self.entity,
            attribute=self.attribute.name,
            value=self.label(step),
            kind=str(step.kind),
            at=_local_time(step),
            prior=self._label_distribution(update.prior),
            posterior=self._label_distribution(after),
            surprise=update.surprise,
            reliability=step.reliability,
            evidence=_to_evidence(step.source),
        )

    def conflicts(self, moment: int, *, resolved: bool) -> Iterator[Conflict]:
        """Yield the open conflicts, oldest first, and the closed ones too if `resolved`."""
        for track in self.tracks:
            began, latest = None, BeliefState()
            for update in (each for each in track.updates if each.step.at <= moment):
                if update.state.rivals:
                    began, latest = began or update, update.state
                elif began:
                    if resolved:
                        yield self._conflict(latest, began, self.delta(update))
                    began = None
            if began:
                yield self._conflict(track.at(moment), began, None)

    @cached_property
    def _positions_by_message(self) -> dict[int, list[tuple[int, int]]]:
        """Return the track number and step number of each step, by the message that caused it."""
        positions: dict[int, list[tuple[int, int]]] = {}
        for number, track in enumerate(self.tracks):
            for at, update in enumerate(track.updates):
                positions.setdefault(update.step.source.seq, []).append((number, at))
        return positions

    def _conflict(
        self, state: BeliefState, began: BeliefUpdate, resolved_by: Delta | None
    ) -> Conflict:
        beliefs = [self.belief(state, value) for value in (state.leader, *state.rivals) if value]
        return Conflict(
            self.entity, self.attribute.name, beliefs, _local_time(began.step), resolved_by
        )

    def _label_distribution(self, distribution: Distribution) -> dict[str, float]:
        labelled = {OTHER: distribution.other}
        for value, p in distribution.values.items():
            label = self._labels.get(value, value)
            labelled[label] = labelled.get(label, 0.0) + p
        return dict(sorted(labelled.items(), key=lambda item: -item[1]))


class Knowledge:
    """A scope's beliefs as of one transaction, computed when they are first asked for.

    Args:
        known_at: Use the claims and declarations that were current at this time.
        among: Use only the claims of these messages.
        without: Features to turn off, out of "decay" and "coupling".
    """

    def __init__(
        self,
        tx: Transaction,
        known_at: int | None = None,
        among: Collection[int] | None = None,
        without: Collection[str] = (),
    ) -> None:
        self.tx = tx
        self.vocabulary = Vocabulary.load(tx, known_at)
        self.entities = EntityResolver(tx, known_at)
        self._known_at = known_at
        self._among = among
        self._without = without
        self._half_lives: dict[str, float] = {}
        self._claims: dict[tuple[EntityGroup, str], list[StoredClaim]] = {}
        self._closing_claims: dict[tuple[EntityGroup, str], list[StoredClaim]] = {}
        self._claims_by_message: dict[int, list[StoredClaim]] = {}
        self._attribute_names: dict[EntityGroup, list[str]] = {}
        self._subjects: dict[tuple[EntityGroup, str], Subject] = {}
        self._partial_subjects: dict[tuple[EntityGroup, str, frozenset[str]], Subject] = {}

    @property
    def size(self) -> int:
        """Return roughly how many records are cached."""
        claims = sum(map(len, self._claims.values()))
        return claims + len(self._claims_by_message) + 4 * len(self._partial_subjects)

    def claims_in(self, seqs: Collection[int]) -> list[StoredClaim]:
        """Return the current claims of these messages."""
        new: dict[int, list[StoredClaim]] = {
            seq: [] for seq in seqs if seq not in self._claims_by_message
        }
        for each in load_message_claims(self.tx, new):
            new[each.seq].append(each)
        self._claims_by_message |= new
        return [each for seq in sorted(set(seqs)) for each in self._claims_by_message[seq]]

    def subject(self, group: EntityGroup, name: str) -> Subject:
        """Return the beliefs about one attribute of an entity, through time."""
        if (group, name) not in self._subjects:
            attribute = self.vocabulary[name]
            self._cache_claims(group, [name])
            stored = self._claims[group, name] + self._claims.get((group, attribute.opposite), [])
            self._subjects[group, name] = self._build_subject(group, attribute, stored)
        return self._subjects[group, name]

    def partial_subject(self, group: EntityGroup, claims: Sequence[Claim]) -> Subject:
        """Return enough of a subject to show what became of these claims of one attribute.

        Where each value has a belief of its own, the other values are not loaded.
        """
        attribute = self.vocabulary[claims[0].attribute]
        both = [self.vocabulary[name] for name in (attribute.name, attribute.opposite) if name]
        is_partial = self._among is not None or self._known_at is not None
        if (
            is_partial
            or (group, attribute.name) in self._subjects
            or not all(has_independent_values(each, claims) for each in both)
            or not all(are_all_endings(self._load_closing(group, each)) for each in both)
        ):
            return self.subject(group, attribute.name)
        key = (group, attribute.name, frozenset(claim.value for claim in claims))
        if key not in self._partial_subjects:
            parts = (
                load_value_claims(
                    self.tx, group.keys, each, claims, self._load_closing(group, each)
                )
                for each in both
            )
            self._partial_subjects[key] = self._build_subject(group, attribute, [*chain(*parts)])
        return self._partial_subjects[key]

    def subjects(
        self, group: EntityGroup | None = None, names: Collection[str] | None = None
    ) -> Iterator[Subject]:
        """Yield every subject, or only those of one entity or of some attributes."""
        for each, own_names in self.list_attributes(group, names).items():
            self._cache_claims(each, own_names)
            yield from (self.subject(each, name) for name in own_names)

    def group_by_subject(
        self, stored: Collection[StoredClaim]
    ) -> dict[tuple[EntityGroup, str], list[Claim]]:
        """Group claims by their entity and attribute."""
        self.entities.prefetch(each.entity for each in stored)
        grouped: dict[tuple[EntityGroup, str], list[Claim]] = {}
        for each in stored:
            pair = (self.entities.group(each.entity), each.claim.attribute)
            grouped.setdefault(pair, []).append(each.claim)
        return grouped

    def subject_for_claims(self, group: EntityGroup, name: str, claims: Sequence[Claim]) -> Subject:
        """Return a subject that covers these claims, and those whose values merge with theirs."""
        is_merged = self.vocabulary[name].is_of_entities  # One value may have several names.
        return self.subject(group, name) if is_merged else self.partial_subject(group, claims)

    def attributes_of(self, group: EntityGroup) -> list[str]:
        """Return the names of the attributes that an entity has claims for."""
        if group not in self._attribute_names:
            self._attribute_names[group] = self.list_attributes(group).get(group, [])
        return self._attribute_names[group]

    def list_attributes(
        self, group: EntityGroup | None = None, names: Collection[str] | None = None
    ) -> dict[EntityGroup, list[str]]:
        """Return the names of the attributes that have claims, by entity."""
        pairs = self.tx.select(schema.claims, "entity", "attribute").distinct()
        pairs = pairs.where(_COLUMN.entity.in_(group.keys)) if group else pairs
        rows = self.tx.all(pairs if names is None else pairs.where(_COLUMN.attribute.in_(names)))
        self.entities.prefetch(row.entity for row in rows)
        found: dict[EntityGroup, set[str]] = {}
        for row in rows:
            found.setdefault(self.entities.group(row.entity), set()).add(row.attribute)
        return {each: sorted(found[each]) for each in sorted(found, key=lambda each: each.id)}

    def half_life(self, attribute: Attribute) -> float:
        """Return an attribute's half-life in days, as learned from the scope's claims."""
        if "decay" in self._without:
            return math.inf
        if attribute.name not in self._half_lives:
            if self._known_at is None:
                fit = half_life.load_fit(self.tx, attribute.name)
            else:
                named = _COLUMN.attribute == attribute.name
                known_then = load_claims(self.tx, named, known_at=self._known_at)
                fit = half_life.compute_fit(attribute, known_then, self.vocabulary)
            self._half_lives[attribute.name] = half_life.estimate_half_life(attribute, fit)
        return self._half_lives[attribute.name]

    def _load_closing(self, group: EntityGroup, attribute: Attribute) -> list[StoredClaim]:
        if (group, attribute.name) not in self._closing_claims:
            self._closing_claims[group, attribute.name] = load_closing_claims(
                self.tx, group.keys, attribute
            )
        return self._closing_claims[group, attribute.name]

    def _cache_claims(self, group: EntityGroup, names: Iterable[str]) -> None:
        """Load the claims of these attributes, and of their opposite and coupled attributes."""
        wanted = {
            each
            for name in names
            for each in (name, self.vocabulary[name].opposite, *self.vocabulary.coupled_to(name))
            if each and (group, each) not in self._claims
        }
        self._claims |= {(group, name): [] for name in wanted}
        for each in self._read_claims(group, wanted) if wanted else ():
            if self._among is None or each.seq in self._among:
                self._claims[group, each.claim.attribute].append(each)

    def _read_claims(self, group: EntityGroup, names: Collection[str]) -> Iterable[StoredClaim]:
        """Read the claims of these attributes from the store. A subclass may read fewer."""
        rows = select_claims(self.tx, self._known_at).where(_COLUMN.entity.in_(group.keys))
        return map(decode_claim, self.tx.where_in(rows, _COLUMN.attribute, names))

    def _build_subject(
        self, group: EntityGroup, attribute: Attribute, stored: Sequence[StoredClaim]
    ) -> Subject:
        is_coupled = bool(stored) and "coupling" not in self._without
        coupled = list(self._coupled_steps(group, attribute)) if is_coupled else []
        tracks, labels = self._build_tracks(attribute, stored, coupled)
        return Subject(self.entities.name(group), attribute, tracks, labels)

    def _build_tracks(
        self,
        attribute: Attribute,
        stored: Sequence[StoredClaim],
        coupled: Sequence[BeliefStep] = (),
    ) -> tuple[list[Track], Mapping[str, str]]:
        """Run the belief filter. Return the tracks, and the wording of each value."""
        merged = self._merged_names(attribute, stored)
        lines, labels = build_timelines(attribute, stored, self.vocabulary, merged)
        in_order = (sorted([*line, *coupled], key=lambda step: step.order) for line in lines)
        return [Track(line, self.half_life(attribute)) for line in in_order], labels

    def _coupled_steps(self, group: EntityGroup, attribute: Attribute) -> Iterator[BeliefStep]:
        """Yield a step for each change in another attribute that may have changed this one too.

        When a firm claim replaces or ends an attribute's leading value, each attribute in its
        `changes_with` fades at once, keeping the share 1 - chance * (the probability that the old
        value lost). For example, moving house leaves about three quarters of the belief in an
        employer. The chances are fixed, not learned, and the effect does not spread to a third
        attribute.
        """
        for name, chance in self.vocabulary.coupled_to(attribute.name).items():
            self._cache_claims(group, [attribute.name])
            tracks, _ = self._build_tracks(self.vocabulary[name], self._claims[group, name])
            for track in tracks:
                for update in track.updates:
                    if update.leader_loss and update.step.is_firm:
                        strength = chance * update.leader_loss
                        yield update.step._replace(kind=COUPLED, value="", reliability=strength)

    def _merged_names(self, attribute: Attribute, stored: Sequence[StoredClaim]) -> dict[str, str]:
        """Map all the names of one entity to a single name, because they are one value."""
        values = {each.value for each in stored}
        if not attribute.is_of_entities or attribute.name == "name" or len(values) < 2:
            return {}
        self.entities.prefetch(values)
        merged: dict[str, str] = {}
        for group in {self.entities.group(value) for value in sorted(values)}:
            if len(names := group.keys & values) > 1:
                merged |= dict.fromkeys(names, group.id if group.id in names else min(names))
        return merged


class KnowledgeCache(Knowledge):
    """Knowledge that outlives its transaction, and discards only what later entries affect."""

    def advance(self, tx: Transaction) -> bool:
        """Move to a later transaction of the same epoch. Return False if the cache is unusable."""
        after = self.tx.head.seq
        self.tx = self.entities.tx = tx
        if tx.head.seq == after:
            return True
        new = entry_rows.non_messages_after(tx, after, _MAX_NEW_ENTRIES)
        if not new:
            return True
        if len(new) == _MAX_NEW_ENTRIES or any(row.kind != EntryKind.EXTRACTION for row in new):
            return False
        seqs = {row.target for row in new}
        is_first = entry_rows.count_extractions(tx, seqs) == len(seqs)
        if not is_first or not self.entities.is_unaffected_by(EntityResolver(tx), seqs):
            return False
        rows = tx.where_in(scoped_select(schema.claims, "attribute"), _COLUMN.seq, seqs)
        self._invalidate(seqs, {row.attribute for row in rows})
        return True

    def _invalidate(self, seqs: Collection[int], names: set[str]) -> None:
        """Discard what was cached of these messages, and all that depends on these attributes."""

        def depends(name: str) -> bool:
            opposite, coupled = self.vocabulary[name].opposite, self.vocabulary.coupled_to(name)
            return not names.isdisjoint((name, opposite, *coupled))

        for seq in seqs:
            self._claims_by_message.pop(seq, None)
        self._half_lives = {n: days for n, days in self._half_lives.items() if n not in names}
        self._attribute_names = {
            g: listed for g, listed in self._attribute_names.items() if names <= set(listed)
        }
        self._claims = {key: stored for key, stored in self._claims.items() if key[1] not in names}
        self._closing_claims = {
            key: stored for key, stored in self._closing_claims.items() if key[1] not in names
        }
        self._subjects = {key: each for key, each in self._subjects.items() if not depends(key[1])}
        self._partial_subjects = {
            key: each for key, each in self._partial_subjects.items() if not depends(key[1])
        }


class BoundedKnowledge(Knowledge):
    """Knowledge from a bounded number of claims, so that an often-stated fact costs no more.

    If an attribute has too many claims, only those made nearest to `moment` are read, and its
    entity and name are added to `abridged`.
    """

    def __init__(self, tx: Transaction, moment: int) -> None:
        super().__init__(tx)
        self._moment = moment
        self.abridged: set[tuple[EntityGroup, str]] = set()

    def _read_claims(self, group: EntityGroup, names: Collection[str]) -> Iterable[StoredClaim]:
        if not names:
            return ()
        own = select_claims(self.tx).where(_COLUMN.entity.in_(group.keys))
        rows = self._read_if_few(own.where(_COLUMN.attribute.in_(names)))
        if rows is None:
            rows = [row for name in names for row in self._read_nearest(own, group, name)]
        return map(decode_claim, rows)

    def _read_nearest(self, own: Select, group: EntityGroup, name: str) -> list[Row]:
        statement = own.where(_COLUMN.attribute == name)
        if (rows := self._read_if_few(statement)) is not None:
            return rows
        self.abridged.add((group, name))
        later = statement.where(_COLUMN.said > self._moment).order_by(_COLUMN.said, _COLUMN.seq)
        rows = list(self.tx.all(later.limit(_MAX_LATER_CLAIMS)))
        earlier = statement.where(_COLUMN.said <= self._moment)
        latest = earlier.order_by(_COLUMN.said.desc(), _COLUMN.seq.desc())
        return [*rows, *self.tx.all(latest.limit(_MAX_BOUNDED_CLAIMS - len(rows)))]

    def _read_if_few(self, statement: Select) -> list[Row] | None:
        rows = self.tx.all(statement.limit(_MAX_BOUNDED_CLAIMS + 1))
        return list(rows) if len(rows) <= _MAX_BOUNDED_CLAIMS else None


def _local_time(step: BeliefStep) -> datetime:
    return from_microseconds(step.at).astimezone(step.source.said.tzinfo)


def _to_evidence(stored: StoredClaim) -> Evidence:
    source = (stored.speaker, stored.role, stored.said, stored.extractor)
    return Evidence(stored.message_id, stored.seq, stored.claim.quote, *source)
