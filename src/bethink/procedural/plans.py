"""A version with its arguments and its pinned parts, known to be as they were saved."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from bethink.errors import ReplayError, StoreError
from bethink.ledger import chain
from bethink.procedural import binding, definition, preconditions, versions, wording
from bethink.procedural.definition import FALLBACK, Part
from bethink.procedural.preconditions import Check, Known, State
from bethink.procedural.records import Procedure
from bethink.semantic.keys import attribute_key
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.timeline import LAPSE
from bethink.storage.transaction import Transaction

_SURE_ENOUGH = 0.7
_REMEDY = "Run `bethink audit`, or save the steps as a new version."


@dataclass(frozen=True)
class Plan:
    procedure: Procedure
    arguments: Mapping[str, Any]
    parts: Sequence["Plan"]

    def walk(self) -> Iterator["Plan"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def checks(self, knowledge: Knowledge, facts: Mapping[str, Any], moment: int) -> list[Check]:
        """Its own, without those of its parts."""
        beliefs = partial(_known, knowledge, moment)
        lacking = self.procedure.parameters.keys() - self.arguments.keys()

        def judged(text: str) -> tuple[State, str]:
            if needed := lacking.intersection(binding.places(text)):
                return "unknown", f"no argument was given for {min(needed)}"
            return preconditions.judge(text, self.arguments, facts, beliefs)

        name = self.procedure.name
        return [Check(name, each, *judged(each)) for each in self.procedure.preconditions]

    @property
    def is_fallback(self) -> bool:
        return self.procedure.combine == FALLBACK


def make(tx: Transaction, given: object, arguments: object, *, strictly: bool) -> Plan:
    if isinstance(given, Procedure) and _address(given) != given.hash:
        raise ReplayError(f"This copy of {given.name} was altered. Save it as a new version.")
    procedure = _intact(tx, versions.current(tx, versions.meant(tx, given)))
    return _plan(tx, procedure, arguments, strictly=strictly)


def _plan(tx: Transaction, procedure: Procedure, given: object, *, strictly: bool) -> Plan:
    arguments, parts = binding.complete(procedure, given, strictly=strictly), []
    binding.check_filling(procedure, arguments)
    for part in procedure.parts:
        pinned = _pinned(tx, procedure, part)
        handed_on = binding.for_part(part, pinned, procedure, arguments)
        parts.append(_plan(tx, pinned, handed_on, strictly=strictly))
    return Plan(procedure, arguments, parts)


def _pinned(tx: Transaction, whole: Procedure, part: Part) -> Procedure:
    if not (seqs := versions.with_hash(tx, part.hash)):
        raise ReplayError(
            f"The version of {part.name} that {wording.title(whole)} pins is gone. Compose it anew."
        )
    found = _intact(tx, seqs[-1])
    if found.hash != part.hash:
        raise ReplayError(f"The part {part.name} is not the version that was pinned. {_REMEDY}")
    return found


def _intact(tx: Transaction, seq: int) -> Procedure:
    altered = ReplayError(f"The procedure in entry {seq} was altered after it was saved. {_REMEDY}")
    if not chain.holds_at(tx, seq):
        raise altered
    try:
        [procedure] = versions.alone(tx, [seq])
    except (KeyError, StoreError) as error:  # the index leads to an entry that is no procedure
        raise altered from error
    if _address(procedure) != procedure.hash or seq not in versions.with_hash(tx, procedure.hash):
        raise altered
    return procedure


def _address(procedure: Procedure) -> str | None:
    try:
        return definition.address(definition.content(procedure))
    except TypeError:  # its steps are no longer steps
        return None


def _known(knowledge: Knowledge, moment: int, entity: str, attribute: str) -> Known:
    """A tool's text may be a stranger's, so it meets no precondition by itself."""
    subject = knowledge.subject(knowledge.entities.find(entity), attribute_key(attribute))
    firm, ended = [], list[str]()
    for state in (track.at(moment) for track in subject.tracks):
        ended += (
            subject.label(by)
            for v, by in state.closed.items()
            if by.value == v and by.kind != LAPSE
        )
        value = state.leader
        if value and state.is_vouched(value) and not state.rivals:
            firm += [subject.belief(state, value)] * (state.distribution[value] >= _SURE_ENOUGH)
    told = [f"{b.value} ({b.probability:.0%}) [{b.evidence[-1].seq}]" for b in firm[:3]]
    source = f"believed: {', '.join(told)}" if told else "nothing is firmly believed of it"
    return Known([each.value for each in firm], not subject.attribute.several, ended, source)
