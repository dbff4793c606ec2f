"""The verbs on what is derived from messages: beliefs, entities and events."""

from collections.abc import Mapping
from datetime import date
from typing import Unpack

from bethink.believing import Believing
from bethink.episodic.events import Event
from bethink.errors import InputError
from bethink.language.times import Moment
from bethink.ledger.filters import Filters
from bethink.memory.handle import Handle
from bethink.semantic import observations
from bethink.semantic.records import Belief, Conflict, Delta, Entity, Proposal
from bethink.tracing import traced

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
            request = self._request(about, None, as_of or known_at, (), True, {})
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
