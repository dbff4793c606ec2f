"""A scope's beliefs as of one transaction. They are computed from the claims on reading.

Nothing that depends on a half-life or a merge is stored, so nothing goes stale when one changes.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from itertools import chain

from bethink.knowledge.beliefs import half_life
from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary
from bethink.knowledge.beliefs.claims import (
    StoredClaim,
    are_endings,
    closing,
    heard,
    in_messages,
    is_divisible,
    of_values,
    standing_rows,
    where,
)
from bethink.knowledge.beliefs.entities import Entities, Group
from bethink.knowledge.beliefs.filter import Distribution, State, Track, Update
from bethink.knowledge.beliefs.records import OTHER, Belief, Conflict, Delta, Evidence
from bethink.knowledge.beliefs.timeline import COUPLED, RETRACTED, Step, timelines
from bethink.nlp.dates.timestamps import from_microseconds
from bethink.storage.db import schema
from bethink.storage.db.schema import claims
from bethink.storage.db.transaction import Row, Select, Transaction, scoped
from bethink.storage.ledger import entry_rows
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.findings import Claim

# MERGED semantic/subject: One attribute of one entity through time, and the records that callers get of it.


class Subject:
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

    def label(self, step: Step) -> str:
        """A value as it was first written in full, or as it was put right."""
        return self._labels.get(step.value, step.heard.claim.value)

    def told_in(self, seqs: Iterable[int]) -> dict[Track, list[Step]]:
        """The steps that these messages made, in the order of the tracks and of their steps."""
        found: dict[Track, list[Step]] = {}
        for number, at in sorted(place for seq in seqs for place in self._places.get(seq, ())):
            track = self.tracks[number]
            found.setdefault(track, []).append(track.updates[at].step)
        return found

    def beliefs(self, moment: int) -> list[Belief]:
        """Each value that is still open, likeliest first."""
        states = (track.at(moment) for track in self.tracks)
        found = [self.belief(state, value) for state in states for value in state.support]
        return sorted(found, key=lambda belief: (belief.probability, belief.since), reverse=True)

    def belief(self, state: State, value: str) -> Belief:
        steps = state.support[value]
        contending = [state.leader, *state.rivals]
        rivals = [state.support[each][0] for each in contending if each and each != value]
        return Belief(
            entity=self.entity,
            attribute=self.attribute.name,
            value=self.label(steps[0]),
            probability=state.distribution[value],
            distribution=self._labelled(state.distribution),
            entropy=state.distribution.entropy,
            since=_when(steps[0]),
            evidence=list({step.heard.seq: _evidence(step.heard) for step in steps}.values()),
            rivals=list(map(self.label, rivals)) if value in contending else [],
        )

    def history(self) -> list[Delta]:
        """The steps that moved the belief, and the claims that a correction retracted."""
        return [self.delta(u) for u in self.updates if u.moved or u.step.kind == RETRACTED]

    def delta(self, update: Update) -> Delta:
        step = update.step
        after = update.state.distribution if update.moved else update.prior
        return Delta(
            entity=self.entity,
            attribute=self.attribute.name,
            value=self.label(step),
            kind=str(step.kind),
            at=_when(step),
            prior=self._labelled(update.prior),
            posterior=self._labelled(after),
            surprise=update.surprise,
            reliability=step.reliability,
            evidence=_evidence(step.heard),
        )

    def conflicts(self, moment: int, *, resolved: bool) -> Iterator[Conflict]:
        """Yield the open conflicts, oldest first, and the closed ones too if `resolved`."""
        for track in self.tracks:
            began, latest = None, State()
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
    def _places(self) -> dict[int, list[tuple[int, int]]]:
        """By message, the number of each track that it made a step in, and of that step."""
        places: dict[int, list[tuple[int, int]]] = {}
        for number, track in enumerate(self.tracks):
            for at, update in enumerate(track.updates):
                places.setdefault(update.step.heard.seq, []).append((number, at))
        return places

    def _conflict(self, state: State, began: Update, resolved_by: Delta | None) -> Conflict:
        beliefs = [self.belief(state, value) for value in (state.leader, *state.rivals) if value]
        return Conflict(self.entity, self.attribute.name, beliefs, _when(began.step), resolved_by)

    def _labelled(self, distribution: Distribution) -> dict[str, float]:
        labelled = {OTHER: distribution.other}
        for value, p in distribution.values.items():
            label = self._labels.get(value, value)
            labelled[label] = labelled.get(label, 0.0) + p
        return dict(sorted(labelled.items(), key=lambda item: -item[1]))


def _when(step: Step) -> datetime:
    return from_microseconds(step.at).astimezone(step.heard.said.tzinfo)


def _evidence(heard: StoredClaim) -> Evidence:
    source = (heard.speaker, heard.role, heard.said, heard.extractor)
    return Evidence(heard.message_id, heard.seq, heard.claim.quote, *source)


# MERGED semantic/knowledge: A scope's beliefs as of one transaction. They are computed from the claims on reading.
#
# Nothing that depends on a half-life or a merge is stored, so nothing goes stale when one changes.

_COLUMN = schema.claims.c


class Knowledge:
    """With `known_at`, as the store had it then. With `among`, from those messages alone.

    `without` may name "decay" and "coupling".
    """

    def __init__(
        self,
        tx: Transaction,
        known_at: int | None = None,
        among: Collection[int] | None = None,
        without: Collection[str] = (),
    ) -> None:
        self.tx = tx
        self.vocabulary = Vocabulary.of(tx, known_at)
        self.entities = Entities(tx, known_at)
        self._known_at = known_at
        self._among = among
        self._without = without
        self._half_lives: dict[str, float] = {}
        self._heard: dict[tuple[Group, str], list[StoredClaim]] = {}
        self._closing: dict[tuple[Group, str], list[StoredClaim]] = {}
        self._told: dict[int, list[StoredClaim]] = {}
        self._listed: dict[Group, list[str]] = {}
        self._subjects: dict[tuple[Group, str], Subject] = {}
        self._parts: dict[tuple[Group, str, frozenset[str]], Subject] = {}

    @property
    def size(self) -> int:
        """About how many records it holds."""
        return sum(map(len, self._heard.values())) + len(self._told) + 4 * len(self._parts)

    def told_in(self, seqs: Collection[int]) -> list[StoredClaim]:
        """The claims of these messages, as the store has them now."""
        new: dict[int, list[StoredClaim]] = {seq: [] for seq in seqs if seq not in self._told}
        for each in in_messages(self.tx, new):
            new[each.seq].append(each)
        self._told |= new
        return [each for seq in sorted(set(seqs)) for each in self._told[seq]]

    def subject(self, group: Group, name: str) -> Subject:
        if (group, name) not in self._subjects:
            attribute = self.vocabulary[name]
            self._load(group, [name])
            heard = self._heard[group, name] + self._heard.get((group, attribute.opposite), [])
            self._subjects[group, name] = self._subject(group, attribute, heard)
        return self._subjects[group, name]

    def around(self, group: Group, these: Sequence[Claim]) -> Subject:
        """Just enough of a subject to tell what became of these claims of one attribute."""
        attribute = self.vocabulary[these[0].attribute]
        both = [self.vocabulary[name] for name in (attribute.name, attribute.opposite) if name]
        is_partial = self._among is not None or self._known_at is not None
        if (
            is_partial
            or (group, attribute.name) in self._subjects
            or not all(is_divisible(each, these) for each in both)
            or not all(are_endings(self._closers(group, each)) for each in both)
        ):
            return self.subject(group, attribute.name)
        key = (group, attribute.name, frozenset(claim.value for claim in these))
        if key not in self._parts:
            parts = (
                of_values(self.tx, group.keys, each, these, self._closers(group, each))
                for each in both
            )
            self._parts[key] = self._subject(group, attribute, [*chain(*parts)])
        return self._parts[key]

    def subjects(
        self, group: Group | None = None, names: Collection[str] | None = None
    ) -> Iterator[Subject]:
        """All of them, or one entity's, or those of some attributes."""
        for each, listed in self.listed(group, names).items():
            self._load(each, listed)
            yield from (self.subject(each, name) for name in listed)

    def about(self, heard: Collection[StoredClaim]) -> dict[tuple[Group, str], list[Claim]]:
        """The claims, by their entity and attribute."""
        self.entities.prefetch(each.entity for each in heard)
        told: dict[tuple[Group, str], list[Claim]] = {}
        for each in heard:
            pair = (self.entities.group(each.entity), each.claim.attribute)
            told.setdefault(pair, []).append(each.claim)
        return told

    def part(self, group: Group, name: str, these: Sequence[Claim]) -> Subject:
        """As `around`, with every claim that a merge makes one of these."""
        is_merged = self.vocabulary[name].is_of_entities  # one value may have several names
        return self.subject(group, name) if is_merged else self.around(group, these)

    def attributes_of(self, group: Group) -> list[str]:
        if group not in self._listed:
            self._listed[group] = self.listed(group).get(group, [])
        return self._listed[group]

    def listed(
        self, group: Group | None = None, names: Collection[str] | None = None
    ) -> dict[Group, list[str]]:
        """The attributes of which anything was claimed, by entity."""
        pairs = self.tx.select(schema.claims, "entity", "attribute").distinct()
        pairs = pairs.where(_COLUMN.entity.in_(group.keys)) if group else pairs
        rows = self.tx.all(pairs if names is None else pairs.where(_COLUMN.attribute.in_(names)))
        self.entities.prefetch(row.entity for row in rows)
        found: dict[Group, set[str]] = {}
        for row in rows:
            found.setdefault(self.entities.group(row.entity), set()).add(row.attribute)
        return {each: sorted(found[each]) for each in sorted(found, key=lambda each: each.id)}

    def half_life(self, attribute: Attribute) -> float:
        if "decay" in self._without:
            return math.inf
        if attribute.name not in self._half_lives:
            if self._known_at is None:
                fit = half_life.stored(self.tx, attribute.name)
            else:
                named = _COLUMN.attribute == attribute.name
                then = where(self.tx, named, known_at=self._known_at)
                fit = half_life.fit_of(attribute, then, self.vocabulary)
            self._half_lives[attribute.name] = half_life.half_life(attribute, fit)
        return self._half_lives[attribute.name]

    def _closers(self, group: Group, attribute: Attribute) -> list[StoredClaim]:
        if (group, attribute.name) not in self._closing:
            self._closing[group, attribute.name] = closing(self.tx, group.keys, attribute)
        return self._closing[group, attribute.name]

    def _load(self, group: Group, names: Iterable[str]) -> None:
        """The claims of these attributes, and of those that bear on them."""
        wanted = {
            each
            for name in names
            for each in (name, self.vocabulary[name].opposite, *self.vocabulary.coupled_to(name))
            if each and (group, each) not in self._heard
        }
        self._heard |= {(group, name): [] for name in wanted}
        for each in self._claims(group, wanted) if wanted else ():
            if self._among is None or each.seq in self._among:
                self._heard[group, each.claim.attribute].append(each)

    def _claims(self, group: Group, names: Collection[str]) -> Iterable[StoredClaim]:
        """A subclass may read fewer than all."""
        rows = standing_rows(self.tx, self._known_at).where(_COLUMN.entity.in_(group.keys))
        return map(heard, self.tx.among(rows, _COLUMN.attribute, names))

    def _subject(self, group: Group, attribute: Attribute, heard: Sequence[StoredClaim]) -> Subject:
        is_coupled = heard and "coupling" not in self._without
        shocks = list(self._shocks(group, attribute)) if is_coupled else []
        tracks, labels = self._tracks(attribute, heard, shocks)
        return Subject(self.entities.name(group), attribute, tracks, labels)

    def _tracks(
        self, attribute: Attribute, heard: Sequence[StoredClaim], shocks: Sequence[Step] = ()
    ) -> tuple[list[Track], Mapping[str, str]]:
        """Return the tracks, and the wording of each value."""
        lines, labels = timelines(attribute, heard, self.vocabulary, self._merged(attribute, heard))
        in_order = (sorted([*line, *shocks], key=lambda step: step.order) for line in lines)
        return [Track(line, self.half_life(attribute)) for line in in_order], labels

    def _shocks(self, group: Group, attribute: Attribute) -> Iterator[Step]:
        """The changes in other attributes that this one may have gone along with."""
        for name, chance in self.vocabulary.coupled_to(attribute.name).items():
            self._load(group, [attribute.name])
            tracks, _ = self._tracks(self.vocabulary[name], self._heard[group, name])
            for track in tracks:
                for update in track.updates:
                    if update.ousted and update.step.is_firm:
                        strength = chance * update.ousted
                        yield update.step._replace(kind=COUPLED, value="", reliability=strength)

    def _merged(self, attribute: Attribute, heard: Sequence[StoredClaim]) -> dict[str, str]:
        """Map the names of one entity to one of them, since they are one value."""
        values = {each.value for each in heard}
        if not attribute.is_of_entities or attribute.name == "name" or len(values) < 2:
            return {}
        self.entities.prefetch(values)
        merged: dict[str, str] = {}
        for group in {self.entities.group(value) for value in sorted(values)}:
            if len(names := group.keys & values) > 1:
                merged |= dict.fromkeys(names, group.id if group.id in names else min(names))
        return merged


# MERGED semantic/following: Knowledge that outlives its transaction, and gives up only what later entries touch.

_MAX_FOLLOWED = 256  # entries; after more, little would be left


class KnowledgeCache(Knowledge):
    def follow(self, tx: Transaction) -> bool:
        """Go on in a later transaction of the same epoch. If false, this is of no more use."""
        after = self.tx.head.seq
        self.tx = self.entities.tx = tx
        new = (
            entry_rows.all_but_messages_after(tx, after, _MAX_FOLLOWED)
            if tx.head.seq != after
            else []
        )
        if not new:
            return True
        if len(new) == _MAX_FOLLOWED or any(row.kind != Kind.EXTRACTION for row in new):
            return False
        seqs = {row.target for row in new}
        is_first = entry_rows.count_extractions(tx, seqs) == len(seqs)
        if not is_first or not self.entities.agrees(Entities(tx), seqs):
            return False
        told = tx.among(scoped(claims, "attribute"), claims.c.seq, seqs)
        self._drop(seqs, {row.attribute for row in told})
        return True

    def _drop(self, seqs: Collection[int], names: set[str]) -> None:
        def depends(name: str) -> bool:
            opposite, coupled = self.vocabulary[name].opposite, self.vocabulary.coupled_to(name)
            return not names.isdisjoint((name, opposite, *coupled))

        for seq in seqs:
            self._told.pop(seq, None)
        self._half_lives = {n: days for n, days in self._half_lives.items() if n not in names}
        self._listed = {g: listed for g, listed in self._listed.items() if names <= set(listed)}
        self._heard = {key: heard for key, heard in self._heard.items() if key[1] not in names}
        self._closing = {key: heard for key, heard in self._closing.items() if key[1] not in names}
        self._subjects = {key: each for key, each in self._subjects.items() if not depends(key[1])}
        self._parts = {key: each for key, each in self._parts.items() if not depends(key[1])}


MAX_CLAIMS = 100
_LATER = 20  # of them may be said after the moment, since people tell of a change afterwards


class Nearest(Knowledge):
    """Of an attribute with over `MAX_CLAIMS`, it reads those said nearest to a moment."""

    def __init__(self, tx: Transaction, moment: int) -> None:
        super().__init__(tx)
        self._moment = moment
        self.abridged: set[tuple[Group, str]] = set()

    def _claims(self, group: Group, names: Collection[str]) -> Iterable[StoredClaim]:
        if not names:
            return ()
        own = standing_rows(self.tx).where(_COLUMN.entity.in_(group.keys))
        rows = self._if_few(own.where(_COLUMN.attribute.in_(names)))
        if rows is None:
            rows = [row for name in names for row in self._of(own, group, name)]
        return map(heard, rows)

    def _of(self, own: Select, group: Group, name: str) -> list[Row]:
        these = own.where(_COLUMN.attribute == name)
        if (rows := self._if_few(these)) is not None:
            return rows
        self.abridged.add((group, name))
        later = these.where(_COLUMN.said > self._moment).order_by(_COLUMN.said, _COLUMN.seq)
        rows = list(self.tx.all(later.limit(_LATER)))
        earlier = these.where(_COLUMN.said <= self._moment)
        latest = earlier.order_by(_COLUMN.said.desc(), _COLUMN.seq.desc())
        return [*rows, *self.tx.all(latest.limit(MAX_CLAIMS - len(rows)))]

    def _if_few(self, statement: Select) -> list[Row] | None:
        rows = self.tx.all(statement.limit(MAX_CLAIMS + 1))
        return list(rows) if len(rows) <= MAX_CLAIMS else None
