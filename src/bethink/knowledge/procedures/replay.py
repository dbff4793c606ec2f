"""Hand a plan's steps to the caller's executor. bethink itself never carries one out."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from bethink import limits
from bethink.errors import InputError, ReplayError, StoreError
from bethink.knowledge.beliefs.attributes import attribute_key
from bethink.knowledge.beliefs.state import Knowledge
from bethink.knowledge.beliefs.timeline import LAPSE
from bethink.knowledge.events import journal
from bethink.knowledge.procedures import definition, versions
from bethink.knowledge.procedures import records as procedures_records
from bethink.knowledge.procedures.definition import FALLBACK, Check, Known, Part, State, Step
from bethink.knowledge.procedures.records import Procedure, Run
from bethink.nlp.dates.timestamps import microseconds
from bethink.nlp.redaction import redact
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, links, messages, records, validation
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.records import StoredMessage

# MERGED procedural/plans: A version with its arguments and its pinned parts, known to be as they were saved.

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
            if needed := lacking.intersection(definition.places(text)):
                return "unknown", f"no argument was given for {min(needed)}"
            return definition.judge(text, self.arguments, facts, beliefs)

        name = self.procedure.name
        return [Check(name, each, *judged(each)) for each in self.procedure.preconditions]

    @property
    def is_fallback(self) -> bool:
        return self.procedure.combine == FALLBACK


def make(tx: Transaction, given: object, arguments: object, *, strictly: bool) -> Plan:
    if isinstance(given, Procedure) and _address(given) != given.hash:
        raise ReplayError(f"This copy of {given.name} was altered. Save it as a new version.")
    procedure = _intact(tx, versions.current(tx, versions.resolve_version(tx, given)))
    return _plan(tx, procedure, arguments, strictly=strictly)


def _plan(tx: Transaction, procedure: Procedure, given: object, *, strictly: bool) -> Plan:
    arguments, parts = definition.complete(procedure, given, strictly=strictly), []
    definition.check_filling(procedure, arguments)
    for part in procedure.parts:
        pinned = _pinned(tx, procedure, part)
        handed_on = definition.for_part(part, pinned, procedure, arguments)
        parts.append(_plan(tx, pinned, handed_on, strictly=strictly))
    return Plan(procedure, arguments, parts)


def _pinned(tx: Transaction, whole: Procedure, part: Part) -> Procedure:
    if not (seqs := versions.with_hash(tx, part.hash)):
        raise ReplayError(
            f"The version of {part.name} that {procedures_records.title(whole)} pins is gone. Compose it anew."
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


# MERGED procedural/runs: Runs as the ledger keeps them.

_LONGEST_DETAIL = 2000  # characters


@dataclass(frozen=True)
class Ending:
    outcome: str
    failed_part: str | None = None
    failed_step: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class Replayed:
    """What is known of a run that went through `replay`, and not of one that was reported."""

    checks: Sequence[Check]
    parts: Sequence[Run]


def record(
    ledger: Ledger,
    procedure: Procedure,
    ending: Ending,
    source: Mapping[str, Any],
    replayed: Replayed | None = None,
) -> Run:
    as_expected = ending.outcome == procedure.outcome
    detail = redact(ending.detail[: 2 * _LONGEST_DETAIL])[:_LONGEST_DETAIL]
    details = {
        "procedure": procedure.name,
        "version": procedure.version,
        "hash": procedure.hash,
        **vars(ending),
        "detail": detail or None,
        "checks": replayed and {each.precondition: each.state for each in replayed.checks},
        "replayed": bool(replayed) or None,
    }
    entry = journal.draft(
        records.RUN, _told(procedure, ending, detail), source, ledger.zone, details
    )
    if entry.role == "tool":
        raise InputError(
            "A tool's word earns a procedure no trust. Use the role user or assistant."
        )
    with ledger.writing() as tx:
        seq = versions.resolve_version(tx, procedure)[-1]  # it may have been forgotten while it ran
        verdict = {"success" if as_expected else "failure": [seq]}
        parts = replayed.parts if replayed else ()
        failed = [each.seq for each in parts[-1:] if not each.as_expected]
        entry = journal.linked(entry, grounds=[p.seq for p in parts], repeats=failed, **verdict)
        [message] = ledger.append_in(tx, [entry]).messages
    if message.kind != records.RUN:
        raise InputError(f"The id {message.id!r} was used before. Give the run another, or none.")
    return read(message)


def reported(
    procedure: Procedure, outcome: object, part: object, step: object, detail: object
) -> Ending:
    """What a caller says of a run that it carried out itself. "success" is the expected class."""
    names = [each.name for each in procedure.parts]
    told = validation.outcome(outcome)
    told = procedure.outcome if told == journal.SUCCESS else told
    if told == procedure.outcome and (part, step) != (None, None):
        raise InputError("A run that went as expected has no failed part or step. Leave them out.")
    if (part not in names) if names and told != procedure.outcome else part is not None:
        raise InputError(
            f"Name the part that failed. {procedure.name} has: {', '.join(names) or 'none'}."
        )
    number = None if step is None else validation.whole_number("failed_step", step, 1)
    if number and not names and number > len(procedure.steps):
        raise InputError(f"{procedure.name} has no step {number}. Count them from 1.")
    return Ending(told, None if part is None else str(part), number, str(detail or ""))


def of(tx: Transaction, seqs: Sequence[int]) -> list[Run]:
    """Those that count for these versions, and so those of any other with the same content."""
    return [read(each) for each in messages.load_all(tx, set(versions.runs_of(tx, seqs))).values()]


def read(message: StoredMessage) -> Run:
    details = message.details
    return Run(
        procedure=details["procedure"],
        version=details["version"],
        outcome=details["outcome"],
        as_expected=any(links.of(message, Relation.SUCCESS)),
        failed_part=details.get("failed_part"),
        failed_step=details.get("failed_step"),
        detail=details.get("detail", ""),
        id=message.id,
        seq=message.seq,
        actor=message.actor,
        at=message.at,
    )


def _told(procedure: Procedure, ending: Ending, detail: str) -> str:
    text = f"Ran the procedure {procedures_records.title(procedure)}: {ending.outcome}"
    if ending.outcome != procedure.outcome:
        text += f", where {procedure.outcome} was expected"
    text += f", in its part {ending.failed_part}" if ending.failed_part else ""
    text += f", at step {ending.failed_step}" if ending.failed_step else ""
    return f"{text}. {detail}".strip()


# MERGED procedural/replaying: Hand a plan's steps to the caller's executor. bethink itself never carries one out.

logger = logging.getLogger("bethink")

Executor = Callable[[Step], str | int | None]
"""Gives None, True or 0 if the step went well; else False, a status, or a class of outcome."""
Facts = Mapping[str, Any] | Callable[[], Mapping[str, Any]]

_REFUSED = "unmet precondition"


@dataclass(frozen=True)
class Checker:
    knowing: Callable[[], AbstractContextManager[Knowledge]]
    facts: Facts | None

    def __call__(self, *plans: Plan) -> list[Check]:
        facts = self.facts() if callable(self.facts) else self.facts
        if not isinstance(facts, Mapping | None):
            raise InputError(f"The facts must be a dict, or a function for one, not {facts!r:.40}.")
        limits.check("dict of facts", facts, limits.MAX_TEXT_BYTES)
        with self.knowing() as knowledge:
            moment = microseconds(datetime.now(UTC))
            return [
                check for plan in plans for check in plan.checks(knowledge, facts or {}, moment)
            ]


@dataclass(frozen=True)
class Replay:
    ledger: Ledger
    check: Checker
    executor: Executor
    allow_unknown: bool
    source: Mapping[str, Any]

    def run(self, plan: Plan) -> Run:
        """All that can be refused is refused before the first step."""
        if not callable(self.executor):
            raise InputError("The executor must be a function that takes a Step.")
        probe = journal.draft(records.RUN, "-", self.source, self.ledger.zone, {})
        if probe.role == "tool" or probe.id:
            raise InputError("A replay takes no id, and no role tool. Leave them out.")
        checks = self.check(plan)
        if refusal := self._refusal(plan, checks):
            raise ReplayError(refusal)
        return self._run(plan, checks)

    def _refusal(self, plan: Plan, checks: Sequence[Check]) -> str | None:
        """Facts from a function may change as parts run, so later parts wait for their turn."""
        title = procedures_records.title(plan.procedure)
        if plan.procedure.state == "retired":
            return f"{title} is retired. Approve it again, or use another."
        for check in checks:
            if check.state == "unmet":
                return f"{title} needs `{check.precondition}`, which is unmet ({check.reason})."
            if check.state == "unknown" and not self.allow_unknown:
                return (
                    f"{title} needs `{check.precondition}`, which is unknown ({check.reason}). "
                    "Give it among the facts, or pass allow_unknown=True."
                )
        if plan.is_fallback:
            refusals = [self._refusal(part, self.check(part)) for part in plan.parts]
            return refusals[0] if all(refusals) else None
        retired = (part for part in plan.parts if part.procedure.state == "retired")
        due = [*plan.parts[:1], *retired] if callable(self.check.facts) else plan.parts
        return next(filter(None, (self._refusal(part, self.check(part)) for part in due)), None)

    def _run(self, plan: Plan, checks: Sequence[Check]) -> Run:
        """It records the checks that let it begin: facts that are asked again may differ."""
        parts = list[Run]()
        ending = self._parts(plan, parts) if plan.parts else self._steps(plan)
        replayed = Replayed(checks, parts)
        return record(self.ledger, plan.procedure, ending, self.source, replayed)

    def _parts(self, plan: Plan, done: list[Run]) -> Ending:
        """A part that is refused has not run, and its own trust is not touched."""
        expected = ending = Ending(plan.procedure.outcome)
        for part in plan.parts:
            checks = self.check(part)
            if refusal := self._refusal(part, checks):
                refused = Ending(_REFUSED, part.procedure.name, detail=refusal)
                ending = _unlike(refused, expected.outcome)
            else:
                done.append(run := self._run(part, checks))
                ending = expected if run.as_expected else _passed_up(run, expected.outcome)
            if (ending is expected) == plan.is_fallback:
                break
        return ending

    def _steps(self, plan: Plan) -> Ending:
        expected = plan.procedure.outcome
        for number, step in enumerate(plan.procedure.steps, 1):
            try:
                given = self.executor(definition.bound(step, plan.arguments))
            except Exception as error:  # whatever a step raises is its outcome
                logger.debug("Step %d of %s raised.", number, plan.procedure.name, exc_info=True)
                ending = Ending("error", None, number, f"{type(error).__name__}: {error}")
                return _unlike(ending, expected)
            if (outcome := _class_of(given)) not in (journal.SUCCESS, expected):
                return Ending(outcome, None, number)
        return Ending(expected)


def _passed_up(run: Run, expected: str) -> Ending:
    ending = Ending(run.outcome, run.failed_part or run.procedure, run.failed_step, run.detail)
    return _unlike(ending, expected)


def _unlike(failure: Ending, expected: str) -> Ending:
    """A failure must not pass for the expected outcome by sharing its name."""
    is_alike = failure.outcome == expected
    return replace(failure, outcome=f"unexpected {expected}") if is_alike else failure


def _class_of(given: object) -> str:
    if isinstance(given, str) and 0 < len(given.strip()) <= validation.MAX_OUTCOME_CHARS:
        return validation.outcome(given)
    if given is None or isinstance(given, bool):
        return "failure" if given is False else journal.SUCCESS
    if isinstance(given, int):
        return f"status {given}" if given else journal.SUCCESS
    what = f"{len(given):,} characters" if isinstance(given, str) else f"a {type(given).__name__}"
    raise InputError(
        f"The executor gave {what}, and the run was stopped unrecorded. Have it give None, a bool, "
        "an exit status or a class of outcome in a few words."
    )
