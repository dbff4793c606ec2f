"""The verbs on what is derived from messages: beliefs, entities and events."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Unpack

from bethink.errors import InputError, NotFoundError
from bethink.extraction import jobs
from bethink.knowledge import events
from bethink.knowledge.beliefs import half_life, observations
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import Entities, Group
from bethink.knowledge.beliefs.identity import Identity
from bethink.knowledge.beliefs.records import Belief, Conflict, Delta, Entity, Proposal
from bethink.knowledge.beliefs.state import Knowledge, Subject
from bethink.knowledge.beliefs.timeline import COUPLED
from bethink.knowledge.events import Event
from bethink.memory.base import Handle
from bethink.memory.engine import Engine
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import Moment
from bethink.retrieval.retriever import Request
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, validation
from bethink.storage.ledger.filters import Filter, Filters
from bethink.storage.ledger.findings import CALLER, Alias, Claim, Findings, Tie
from bethink.tracing import traced

# MERGED believing: One scope's beliefs, entities and events: the verbs that span the ledger and what is derived.


@dataclass(frozen=True)
class Believing:
    """Each verb first finishes pending extraction, so that it sees every earlier write."""

    engine: Engine
    scope: str

    def observe(self, claim: Claim, source: Mapping[str, Any]) -> Delta:
        draft = validation.draft({**source, "text": claim.quote}, self.engine.zone)
        if draft.role == "system":
            raise InputError("The role system is never evidence. Use user, assistant or tool.")
        if draft.text != claim.quote:
            raise InputError("That looks like a secret, which is not stored. Leave it out.")
        meaning = Findings(CALLER, claims=[claim])
        with self._writing() as tx:
            seq = self.engine.ledger(self.scope).append_in(tx, [draft], meaning).new[0].seq
            knowledge = jobs.merge_the_certain(tx, {seq: meaning})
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
        found = self.engine.retriever.beliefs(self.engine.prepare(request), self._instant(known_at))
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
            made = (each.payload for each in reversed(chain.load_declarations(tx)))
            latest = next((p for p in made if all(p.get(n) == v for n, v in about.items())), None)
            if latest != declaration:  # programs declare their attributes each time they start
                chain.append_declaration(tx, declaration)
                half_life.relearn(tx)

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
        return timestamps.microseconds(datetime.now(UTC)) if given is None else given

    def _tie(self, tx: Transaction, text: str, alias: Alias) -> None:
        draft = validation.draft({"text": text}, self.engine.zone)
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
        return timestamps.microseconds(timestamps.aware(given, self.engine.zone, end_of_day=True))

    def _day(self, given: object) -> date | None:
        return None if given is None else timestamps.aware(given, self.engine.zone).date()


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


# MERGED memory/beliefs: The verbs on what is derived from messages: beliefs, entities and events.

Value = str | float | date


@traced("bethink")
class BeliefVerbs(Handle):
    def observe(
        self,
        entity: str,
        attribute: str,
        value: Value | None,
        *,
        at: Moment | None = None,
        role: str | None = None,
        speaker: str | None = None,
        session: str | None = None,
        certainty: float = 1.0,
        kind: str = "statement",
        replaces: Value | None = None,
    ) -> Delta:
        """Record a claim, as a message that can be cited, retracted and forgotten like any other.

        Args:
            value: An ending may have None, to end whatever was believed.
            at: When it held. By default now.
            certainty: It counts for the lesser of this and the trust in its source.
            kind: "statement", "change", "ending", "correction" or "resolution".
            replaces: The value that a correction says was never true. By default the last one.
        """
        claim = observations.claim(entity, attribute, value, kind, certainty, replaces)
        source = {"at": at, "role": role, "speaker": speaker, "session": session}
        return self._believing.observe(claim, source)

    def belief(
        self,
        entity: str,
        attribute: str,
        *,
        as_of: Moment | None = None,
        known_at: Moment | None = None,
    ) -> Belief | None:
        """The likeliest value, however faint. None if none was heard, or all have ended.

        Args:
            as_of: What was true then, by all that is known.
            known_at: What the store believed then, by what it had recorded.
        """
        subject = self._believing.subject(entity, attribute, known_at)
        return next(iter(subject.beliefs(self._believing.moment(as_of, known_at))), None)

    def beliefs(
        self,
        entity: str | None = None,
        *,
        as_of: Moment | None = None,
        known_at: Moment | None = None,
        min_probability: float = 0.5,
        about: str | None = None,
    ) -> list[Belief]:
        """Each value that holds. With `about`, those that bear on that query, best first."""
        if isinstance(min_probability, bool) or not isinstance(min_probability, int | float):
            raise InputError(f"min_probability must be a number, not {min_probability!r:.40}.")
        if about is None:
            found = self._believing.beliefs(entity, as_of, known_at)
        else:
            request = self._request(about, None, as_of or known_at, (), {})
            found = self._believing.beliefs_about(request, entity, known_at)
        return [belief for belief in found if belief.probability >= min_probability]

    def history(self, entity: str, attribute: str) -> list[Delta]:
        """The steps by which a belief came to be, oldest first."""
        return self._believing.subject(entity, attribute, None).history()

    def conflicts(self, *, as_of: Moment | None = None, resolved: bool = False) -> list[Conflict]:
        """The open conflicts, oldest first. With `resolved`, the closed ones too."""
        return self._believing.conflicts(as_of, resolved=resolved)

    def declare(
        self,
        attribute: str,
        *,
        several: bool | None = None,
        half_life: float | None = None,
        about: str | None = None,
        changes_with: Mapping[str, float] | None = None,
        identifying: bool | None = None,
    ) -> None:
        """Describe an attribute of your own, or overrule a built-in one, in this scope.

        Args:
            several: Its values do not displace each other.
            half_life: In days, as a starting point for learning. `math.inf` never fades.
            about: What it means, best as a question in the first person.
            changes_with: For other attributes, the chance that they change when this one does.
            identifying: Two entities that share a value are one.
        """
        given: dict[str, object] = {"several": several, "half_life": half_life, "about": about}
        given |= {"changes_with": changes_with, "identifying": identifying}
        self._believing.declare(observations.declaration(attribute, given))

    def trust(self, source: str, level: float) -> None:
        """Set how often a role, or one speaker, is right. It applies to past claims too."""
        self._believing.declare(observations.trust(source, level))

    def events(self, entity: str | None = None, **filters: Unpack[Filters]) -> list[Event]:
        """In the order in which they happened, which is also what `since` and `until` test."""
        return self._believing.events(entity, filters)

    def entities(self, name: str | None = None) -> list[Entity]:
        """The most mentioned first. With a name, whoever it may mean."""
        return self._believing.entities(name)

    def proposals(self) -> list[Proposal]:
        """Pairs of entities that may be one, likeliest first. `merge` accepts, `split` refuses."""
        return self._believing.proposals()

    def merge(self, first: str, second: str) -> Entity:
        """Say that two names are one entity."""
        return self._believing.merge(first, second)

    def split(self, first: str, second: str) -> None:
        """Say that two names are not one entity. Each keeps what was said under it."""
        self._believing.split(first, second)

    @property
    def _believing(self) -> Believing:
        return Believing(self._engine, self._scope)
