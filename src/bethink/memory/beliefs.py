"""The methods of `Memory` for beliefs, entities and events.

Each first finishes pending extraction, so that it sees every earlier write. The beliefs themselves
are computed in `bethink.knowledge.beliefs`.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any, Unpack

from bethink.errors import InputError, NotFoundError
from bethink.extraction import jobs
from bethink.knowledge import events
from bethink.knowledge.beliefs import half_life, observations
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import EntityGroup, EntityResolver
from bethink.knowledge.beliefs.identity import EntityMatcher
from bethink.knowledge.beliefs.knowledge import Knowledge, Subject
from bethink.knowledge.beliefs.records import Belief, Conflict, Delta, Entity, Proposal
from bethink.knowledge.beliefs.timeline import COUPLED
from bethink.knowledge.events import Event
from bethink.knowledge.notes import Note, find_notes
from bethink.memory.base import MemoryBase
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import Moment
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, validation
from bethink.storage.ledger.filters import Filters, MessageFilter
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, Alias, AliasKind, Findings
from bethink.tracing import traced

Value = str | float | date


@traced("bethink")
class BeliefMethods(MemoryBase):
    """Reads and states what is derived from messages: beliefs, entities and events."""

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
        """Record a claim about an entity, and return how it changed the belief.

        The claim is stored as a message, so it can be cited, retracted and forgotten.

        Args:
            entity: Who or what the claim is about.
            attribute: The attribute, such as "lives_in".
            value: The value. An ending may pass None, to end whatever was believed.
            at: When the claim held. The default is now.
            role: The source's role: "user" (the default), "assistant" or "tool".
            speaker: The source's name. The default is the role.
            session: The conversation that the claim belongs to.
            certainty: From 0 to 1. The claim counts for the lesser of this and its source's trust.
            kind: "statement", "change", "ending", "correction" or "resolution".
            replaces: The value that a correction says was never true. The default is the last one.
        """
        claim = observations.build_claim(entity, attribute, value, kind, certainty, replaces)
        source = {"at": at, "role": role, "speaker": speaker, "session": session}
        draft = validation.make_draft({**source, "text": claim.quote}, self._engine.zone)
        if draft.role == "system":
            raise InputError("The role system is never evidence. Use user, assistant or tool.")
        if draft.text != claim.quote:
            raise InputError("That looks like a secret, which is not stored. Leave it out.")
        findings = Findings(CALLER_EXTRACTOR, claims=[claim])
        with self._write_after_extraction() as tx:
            seq = self._ledger.append_in(tx, [draft], findings).new[0].seq
            knowledge = jobs.merge_certain_matches(tx, {seq: findings})
            subject = knowledge.partial_subject(
                knowledge.entities.group(entity_key(claim.entity)), [claim]
            )
        own = [u for u in subject.updates if u.step.source.seq == seq and u.step.kind != COUPLED]
        return subject.delta(max(own, key=lambda update: update.moved))

    def belief(
        self,
        entity: str,
        attribute: str,
        *,
        as_of: Moment | None = None,
        known_at: Moment | None = None,
    ) -> Belief | None:
        """Return the likeliest value of an entity's attribute, however improbable it is.

        The result is None if no value was ever claimed, or if all have ended.

        Args:
            entity: Any of the entity's names.
            attribute: The attribute, such as "lives_in".
            as_of: Return what was true at this time, judged by all that is known now.
            known_at: Return what the store believed at this time, from what it had recorded.
        """
        subject = self._subject(entity, attribute, known_at)
        return next(iter(subject.beliefs(self._belief_time(as_of, known_at))), None)

    def beliefs(
        self,
        entity: str | None = None,
        *,
        as_of: Moment | None = None,
        known_at: Moment | None = None,
        min_probability: float = 0.5,
        about: str | None = None,
    ) -> list[Belief]:
        """Return the current beliefs about one entity, or about all of them.

        Args:
            entity: Any of the entity's names.
            as_of: Return what was true at this time, judged by all that is known now.
            known_at: Return what the store believed at this time, from what it had recorded.
            min_probability: Leave out the beliefs that are less likely than this.
            about: A query. Return only the beliefs that are relevant to it, best first.
        """
        if isinstance(min_probability, bool) or not isinstance(min_probability, int | float):
            raise InputError(f"min_probability must be a number, not {min_probability!r:.40}.")
        if about is None:
            found = self._all_beliefs(entity, as_of, known_at)
        else:
            found = self._relevant_beliefs(about, entity, as_of, known_at)
        return [belief for belief in found if belief.probability >= min_probability]

    def history(self, entity: str, attribute: str) -> list[Delta]:
        """Return each change to the belief in an entity's attribute, oldest first."""
        return self._subject(entity, attribute).history()

    def conflicts(self, *, as_of: Moment | None = None, resolved: bool = False) -> list[Conflict]:
        """Return the attributes on which sources disagree, oldest conflict first.

        Args:
            as_of: Return the conflicts as they stood at this time.
            resolved: Include the conflicts that have been resolved.
        """
        moment = self._belief_time(as_of)
        with self._knowledge() as knowledge:
            found = [
                conflict
                for subject in knowledge.subjects()
                for conflict in subject.conflicts(moment, resolved=resolved)
            ]
        return sorted(found, key=lambda conflict: conflict.since)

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
        """Define an attribute of your own, or override a built-in one, in this scope.

        Args:
            attribute: The attribute's name.
            several: Whether it can have several values at once, which do not replace each other.
            half_life: How fast a belief fades, in days. It is a starting point, which the store
                adjusts from the claims. `math.inf` never fades.
            about: What the attribute means, ideally as a question in the first person.
            changes_with: For other attributes, the probability that they change when this one does.
            identifying: Whether two entities that share a value are the same entity.
        """
        options: dict[str, object] = {
            "several": several,
            "half_life": half_life,
            "about": about,
            "changes_with": changes_with,
            "identifying": identifying,
        }
        self._declare(observations.build_attribute_declaration(attribute, options))

    def trust(self, source: str, level: float) -> None:
        """Set how often a role or a speaker is right, from 0 to 1, for past claims too."""
        self._declare(observations.build_trust_declaration(source, level))

    def events(self, entity: str | None = None, **filters: Unpack[Filters]) -> list[Event]:
        """Return the events that messages tell of, in the order in which they happened.

        Args:
            entity: Return only the events that involve this entity.
            filters: `since` and `until` test the day of the event. `speaker`, `role`, `actor`,
                `session`, `kind` and `metadata` test the message that tells of it.
        """
        return self._events(entity, filters)

    def notes(self, **filters: Unpack[Filters]) -> list[Note]:
        """Return the sentences that were kept as notes, in the order in which they were added.

        A note holds open work, the reason for something, or a fact that fits no attribute.

        Args:
            filters: Return only the notes of the messages that match.
        """
        matching = MessageFilter(filters, self._engine.zone)
        with self._knowledge() as knowledge:
            return find_notes(knowledge.tx, matching.seqs(knowledge.tx) if matching else None)

    def entities(self, name: str | None = None) -> list[Entity]:
        """Return all the entities, most mentioned first, or those that `name` may refer to."""
        return self._entities(name)

    def proposals(self) -> list[Proposal]:
        """Return the pairs of entities that may be the same, likeliest first.

        Accept a proposal with `merge`, or reject it with `split`.
        """
        with self._knowledge() as knowledge:
            return EntityMatcher(knowledge, self._belief_time(None)).proposals()

    def merge(self, first: str, second: str) -> Entity:
        """Record that two names refer to the same entity, and return that entity."""
        with self._write_after_extraction() as tx:
            one, other = _two_known_names(EntityResolver(tx), first, second)
            if not EntityResolver(tx).last_link(entity_key(one), entity_key(other)):
                self._append_alias(
                    tx, f"{one} is the same as {other}.", Alias(one, other, AliasKind.SAME)
                )
        return self._entities(first)[0]

    def split(self, first: str, second: str) -> None:
        """Record that two names refer to different entities, which undoes any merge.

        Each entity keeps the claims that were made under its own name.
        """
        with self._write_after_extraction() as tx:
            one, other = _two_known_names(EntityResolver(tx), first, second)
            tied: str | None = one
            while tied:  # Go on until no chain of aliases leads from the one to the other.
                text = f"{tied} is not the same as {other}."
                self._append_alias(tx, text, Alias(tied, other, AliasKind.APART))
                entities = EntityResolver(tx)
                key = entities.last_link(entity_key(one), entity_key(other))
                tied = entities.display_name(key) if key else None

    def _subject(self, entity: str, attribute: str, known_at: Moment | None = None) -> Subject:
        name = observations.clean_attribute_name(attribute)
        with self._knowledge(known_at) as knowledge:
            return knowledge.subject(_find_entity(knowledge.entities, entity), name)

    def _all_beliefs(
        self, entity: str | None = None, as_of: Moment | None = None, known_at: Moment | None = None
    ) -> list[Belief]:
        moment = self._belief_time(as_of, known_at)
        with self._knowledge(known_at) as knowledge:
            group = None if entity is None else _find_entity(knowledge.entities, entity)
            subjects = knowledge.subjects(group)
            return [belief for subject in subjects for belief in subject.beliefs(moment)]

    def _relevant_beliefs(
        self, query: str, entity: str | None, as_of: Moment | None, known_at: Moment | None
    ) -> list[Belief]:
        request = self._request(query, now=None, as_of=as_of or known_at, also=(), filters={})
        with self._knowledge(known_at) as knowledge:
            name = entity and knowledge.entities.name(_find_entity(knowledge.entities, entity))
        request = self._engine.prepare(request)
        found = self._engine.retriever.beliefs(request, self._microseconds(known_at))
        return [belief for belief in found if name in (None, belief.entity)]

    def _events(self, entity: str | None, filters: Mapping[str, Any]) -> list[Event]:
        since, until = self._day(filters.get("since")), self._day(filters.get("until"))
        filter = MessageFilter({**filters, "since": None, "until": None}, self._engine.zone)
        with self._knowledge() as knowledge:
            group = None if entity is None else _find_entity(knowledge.entities, entity)
            among = set(filter.seqs(knowledge.tx)) if filter else None
            return events.find_events(knowledge.tx, group, since, until, among)

    def _entities(self, name: str | None) -> list[Entity]:
        with self._knowledge() as knowledge:
            entities = knowledge.entities
            if name is None:
                counts = entities.count_mentions()
            else:
                group = _find_entity(entities, name)
                groups = (
                    [group] if entities.is_known(group.id) else entities.with_longer_name(group.id)
                )
                counts = {g: n for each in groups for g, n in entities.count_mentions(each).items()}
            return [entities.describe(group, count) for group, count in counts.items()]

    def _declare(self, declaration: Mapping[str, Any]) -> None:
        """Append a declaration, unless it repeats the last one for its attribute or source.

        Programs declare their attributes each time they start, and the ledger must not grow by it.
        """
        with self._write_after_extraction() as tx:
            subject = {name: declaration.get(name) for name in ("name", "source")}
            earlier = (entry.payload for entry in reversed(chain.load_declarations(tx)))
            same = (p for p in earlier if all(p.get(n) == value for n, value in subject.items()))
            if next(same, None) != declaration:
                chain.append_declaration(tx, declaration)
                half_life.relearn(tx)

    def _append_alias(self, tx: Transaction, text: str, alias: Alias) -> None:
        draft = validation.make_draft({"text": text}, self._engine.zone)
        self._ledger.append_in(tx, [draft], Findings(CALLER_EXTRACTOR, aliases=[alias]))

    @contextmanager
    def _knowledge(self, known_at: Moment | None = None) -> Iterator[Knowledge]:
        with self._engine.knowledge(self._scope, self._microseconds(known_at)) as knowledge:
            yield knowledge

    @contextmanager
    def _write_after_extraction(self) -> Iterator[Transaction]:
        self._engine.extract(self._scope)
        with self._engine.database.write(self._scope) as tx:
            yield tx

    def _belief_time(self, as_of: Moment | None, known_at: Moment | None = None) -> int:
        """Return the microsecond that a belief is asked about: `as_of`, `known_at`, or now."""
        given = self._microseconds(known_at if as_of is None else as_of)
        return timestamps.to_microseconds(datetime.now(UTC)) if given is None else given

    def _microseconds(self, moment: Moment | None) -> int | None:
        if moment is None:
            return None
        return timestamps.to_microseconds(
            timestamps.to_aware_datetime(moment, self._engine.zone, end_of_day=True)
        )

    def _day(self, moment: Moment | None) -> date | None:
        return (
            None
            if moment is None
            else timestamps.to_aware_datetime(moment, self._engine.zone).date()
        )


def _find_entity(entities: EntityResolver, name: object) -> EntityGroup:
    return entities.find(observations.clean_entity_name(name))


def _two_known_names(entities: EntityResolver, first: object, second: object) -> tuple[str, str]:
    """Check that the names differ and are known, and return them as the store spells them."""
    one, other = observations.clean_entity_name(first), observations.clean_entity_name(second)
    if entity_key(one) == entity_key(other):
        raise InputError(f"{one!r} and {other!r} are one name. Give two different ones.")
    for name in (one, other):
        if not entities.is_known(entity_key(name)):
            raise NotFoundError(
                f"No entity is called {name!r}. List the entities to see their names."
            )
    return entities.display_name(entity_key(one)), entities.display_name(entity_key(other))
