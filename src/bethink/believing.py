"""One scope's beliefs, entities and events: the verbs that span the ledger and what is derived."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

from bethink.engine import Engine
from bethink.episodic import events
from bethink.episodic.events import Event
from bethink.errors import InputError, NotFoundError
from bethink.extraction import merging
from bethink.language import times
from bethink.ledger import declarations, intake
from bethink.ledger.filters import Filter
from bethink.ledger.findings import CALLER, Alias, Claim, Findings, Tie
from bethink.semantic import observations, pace
from bethink.semantic.entities import Entities, Group
from bethink.semantic.identity import Identity
from bethink.semantic.keys import entity_key
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.records import Belief, Conflict, Delta, Entity, Proposal
from bethink.semantic.subject import Subject
from bethink.semantic.timeline import COUPLED
from bethink.storage.transaction import Transaction
from bethink.working.requests import Request


@dataclass(frozen=True)
class Believing:
    """Each verb first finishes pending extraction, so that it sees every earlier write."""

    engine: Engine
    scope: str

    def observe(self, claim: Claim, source: Mapping[str, Any]) -> Delta:
        draft = intake.draft({**source, "text": claim.quote}, self.engine.zone)
        if draft.role == "system":
            raise InputError("The role system is never evidence. Use user, assistant or tool.")
        if draft.text != claim.quote:
            raise InputError("That looks like a secret, which is not stored. Leave it out.")
        meaning = Findings(CALLER, claims=[claim])
        with self._writing() as tx:
            seq = self.engine.ledger(self.scope).append_in(tx, [draft], meaning).new[0].seq
            knowledge = merging.merge_the_certain(tx, {seq: meaning})
            subject = knowledge.around(knowledge.entities.group(entity_key(claim.entity)), [claim])
        own = [u for u in subject.updates if u.step.heard.seq == seq and u.step.kind != COUPLED]
        return subject.delta(max(own, key=lambda update: update.moved))

    def subject(self, entity: str, attribute: str, known_at: object) -> Subject:
        name = observations.attribute(attribute)
        with self._knowing(known_at) as knowledge:
            return knowledge.subject(_find(knowledge.entities, entity), name)

    def beliefs(self, entity: str | None, as_of: object, known_at: object) -> list[Belief]:
        moment = self.moment(as_of, known_at)
        with self._knowing(known_at) as knowledge:
            group = None if entity is None else _find(knowledge.entities, entity)
            return [
                each for subject in knowledge.subjects(group) for each in subject.beliefs(moment)
            ]

    def beliefs_about(self, request: Request, entity: str | None, known_at: object) -> list[Belief]:
        with self._knowing(known_at) as knowledge:
            name = entity and knowledge.entities.name(_find(knowledge.entities, entity))
        found = self.engine.reader.beliefs(request, self._instant(known_at))
        return [belief for belief in found if name in (None, belief.entity)]

    def conflicts(self, as_of: object, *, resolved: bool) -> list[Conflict]:
        moment = self.moment(as_of)
        with self._knowing() as knowledge:
            subjects = knowledge.subjects()
            found = [each for s in subjects for each in s.conflicts(moment, resolved=resolved)]
        return sorted(found, key=lambda conflict: conflict.since)

    def declare(self, declaration: Mapping[str, Any]) -> None:
        with self._writing() as tx:
            about = {name: declaration.get(name) for name in ("name", "source")}
            made = (each.payload for each in reversed(declarations.load(tx)))
            latest = next((p for p in made if all(p.get(n) == v for n, v in about.items())), None)
            if latest != declaration:  # programs declare their attributes each time they start
                declarations.append(tx, declaration)
                pace.relearn(tx)

    def entities(self, name: str | None) -> list[Entity]:
        with self._knowing() as knowledge:
            known = knowledge.entities
            if name is None:
                counted = known.counted()
            else:
                group = _find(known, name)
                groups = [group] if known.is_known(group.id) else known.fuller(group.id)
                counted = {g: n for each in groups for g, n in known.counted(each).items()}
            return [known.describe(group, count) for group, count in counted.items()]

    def proposals(self) -> list[Proposal]:
        with self._knowing() as knowledge:
            return Identity(knowledge, self.moment(None)).proposals()

    def merge(self, first: str, second: str) -> Entity:
        with self._writing() as tx:
            one, other = _names(Entities(tx), first, second)
            if not Entities(tx).last_tie(entity_key(one), entity_key(other)):
                self._tie(tx, f"{one} is the same as {other}.", Alias(one, other, Tie.SAME))
        return self.entities(first)[0]

    def split(self, first: str, second: str) -> None:
        with self._writing() as tx:
            one, other = _names(Entities(tx), first, second)
            tied: str | None = one
            while tied:  # until no chain of names leads from the one to the other
                self._tie(tx, f"{tied} is not the same as {other}.", Alias(tied, other, Tie.APART))
                known = Entities(tx)
                key = known.last_tie(entity_key(one), entity_key(other))
                tied = key and known.spelled(key)

    def events(self, entity: str | None, filters: Mapping[str, Any]) -> list[Event]:
        bounds = [self._day(filters.get(name)) for name in ("since", "until")]
        filter = Filter({**filters, "since": None, "until": None}, self.engine.zone)
        with self._knowing() as knowledge:
            group = None if entity is None else _find(knowledge.entities, entity)
            among = set(filter.seqs(knowledge.tx)) if filter else None
            return events.find(knowledge.tx, group, bounds[0], bounds[1], among)

    def moment(self, as_of: object, known_at: object = None) -> int:
        """The time that a belief is asked about: by default when it was known, or else now."""
        given = self._instant(known_at if as_of is None else as_of)
        return times.microseconds(datetime.now(UTC)) if given is None else given

    def _tie(self, tx: Transaction, text: str, alias: Alias) -> None:
        draft = intake.draft({"text": text}, self.engine.zone)
        self.engine.ledger(self.scope).append_in(tx, [draft], Findings(CALLER, aliases=[alias]))

    @contextmanager
    def _knowing(self, known_at: object = None) -> Iterator[Knowledge]:
        instant = self._instant(known_at)
        self.engine.extract(self.scope)
        with self.engine.database.read(self.scope) as tx:
            yield Knowledge(tx, instant)

    @contextmanager
    def _writing(self) -> Iterator[Transaction]:
        self.engine.extract(self.scope)
        with self.engine.database.write(self.scope) as tx:
            yield tx

    def _instant(self, given: object) -> int | None:
        if given is None:
            return None
        return times.microseconds(times.aware(given, self.engine.zone, end_of_day=True))

    def _day(self, given: object) -> date | None:
        return None if given is None else times.aware(given, self.engine.zone).date()


def _find(entities: Entities, name: object) -> Group:
    return entities.find(observations.entity_name(name))


def _names(entities: Entities, first: object, second: object) -> tuple[str, str]:
    one, other = (observations.entity_name(each) for each in (first, second))
    if entity_key(one) == entity_key(other):
        raise InputError(f"{one!r} and {other!r} are one name. Give two different ones.")
    for name in (one, other):
        if not entities.is_known(entity_key(name)):
            raise NotFoundError(
                f"No entity is called {name!r}. List the entities to see their names."
            )
    return entities.spelled(entity_key(one)), entities.spelled(entity_key(other))
