"""A scope's beliefs as of one transaction. They are computed from the claims on reading.

Nothing that depends on a half-life or a merge is stored, so nothing goes stale when one changes.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from bethink.ledger.findings import Claim
from bethink.semantic import claims, pace
from bethink.semantic.attributes import Attribute, Vocabulary
from bethink.semantic.claims import Heard
from bethink.semantic.entities import Entities, Group
from bethink.semantic.subject import Subject
from bethink.semantic.timeline import COUPLED, Step, timelines
from bethink.semantic.track import Track
from bethink.storage import schema
from bethink.storage.transaction import Transaction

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
        self._heard: dict[tuple[Group, str], list[Heard]] = {}
        self._closing: dict[tuple[Group, str], list[Heard]] = {}
        self._told: dict[int, list[Heard]] = {}
        self._listed: dict[Group, list[str]] = {}
        self._subjects: dict[tuple[Group, str], Subject] = {}
        self._parts: dict[tuple[Group, str, frozenset[str]], Subject] = {}

    @property
    def size(self) -> int:
        """About how many records it holds."""
        return sum(map(len, self._heard.values())) + len(self._told) + 4 * len(self._parts)

    def told_in(self, seqs: Collection[int]) -> list[Heard]:
        """The claims of these messages, as the store has them now."""
        new: dict[int, list[Heard]] = {seq: [] for seq in seqs if seq not in self._told}
        for each in claims.in_messages(self.tx, new):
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
            or not all(claims.is_divisible(each, these) for each in both)
            or not all(claims.are_endings(self._closers(group, each)) for each in both)
        ):
            return self.subject(group, attribute.name)
        key = (group, attribute.name, frozenset(claim.value for claim in these))
        if key not in self._parts:
            parts = (
                claims.of_values(self.tx, group.keys, each, these, self._closers(group, each))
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

    def about(self, heard: Collection[Heard]) -> dict[tuple[Group, str], list[Claim]]:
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
                fit = pace.stored(self.tx, attribute.name)
            else:
                named = _COLUMN.attribute == attribute.name
                then = claims.where(self.tx, named, known_at=self._known_at)
                fit = pace.fit_of(attribute, then, self.vocabulary)
            self._half_lives[attribute.name] = pace.half_life(attribute, fit)
        return self._half_lives[attribute.name]

    def _closers(self, group: Group, attribute: Attribute) -> list[Heard]:
        if (group, attribute.name) not in self._closing:
            self._closing[group, attribute.name] = claims.closing(self.tx, group.keys, attribute)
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

    def _claims(self, group: Group, names: Collection[str]) -> Iterable[Heard]:
        """A subclass may read fewer than all."""
        rows = claims.standing_rows(self.tx, self._known_at).where(_COLUMN.entity.in_(group.keys))
        return map(claims.heard, self.tx.among(rows, _COLUMN.attribute, names))

    def _subject(self, group: Group, attribute: Attribute, heard: Sequence[Heard]) -> Subject:
        is_coupled = heard and "coupling" not in self._without
        shocks = list(self._shocks(group, attribute)) if is_coupled else []
        tracks, labels = self._tracks(attribute, heard, shocks)
        return Subject(self.entities.name(group), attribute, tracks, labels)

    def _tracks(
        self, attribute: Attribute, heard: Sequence[Heard], shocks: Sequence[Step] = ()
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

    def _merged(self, attribute: Attribute, heard: Sequence[Heard]) -> dict[str, str]:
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
