"""Replaying a procedure: planning it, checking its preconditions, and recording its runs.

bethink never carries out a step itself. It passes each one to the caller's executor.
"""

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
from bethink.knowledge.beliefs.knowledge import Knowledge
from bethink.knowledge.beliefs.timeline import LAPSE
from bethink.knowledge.events import journal
from bethink.knowledge.procedures import definition, versions
from bethink.knowledge.procedures.definition import (
    FALLBACK,
    Check,
    CheckState,
    FirmBeliefs,
    Part,
    Step,
)
from bethink.knowledge.procedures.records import Procedure, Run, format_title
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.nlp.redaction import redact
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, links, messages, records, validation
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.records import StoredMessage

_MIN_BELIEF_PROBABILITY = 0.7
_ALTERED_REMEDY = "Run `bethink audit`, or save the steps as a new version."

_MAX_DETAIL_CHARS = 2000

logger = logging.getLogger("bethink")

Executor = Callable[[Step], str | int | None]
"""A function that carries out a step.

It returns None, True or 0 for success, or else False, an exit status or a class of outcome.
"""
Facts = Mapping[str, Any] | Callable[[], Mapping[str, Any]]

_REFUSED_OUTCOME = "unmet precondition"


@dataclass(frozen=True)
class Plan:
    """A version with its arguments and its pinned parts, verified to be as they were saved."""

    procedure: Procedure
    arguments: Mapping[str, Any]
    parts: Sequence["Plan"]

    def walk(self) -> Iterator["Plan"]:
        """Yield this plan and the plans of all its parts, depth first."""
        yield self
        for part in self.parts:
            yield from part.walk()

    def checks(self, knowledge: Knowledge, facts: Mapping[str, Any], moment: int) -> list[Check]:
        """Check this procedure's own preconditions, without those of its parts."""
        beliefs = partial(_firm_beliefs, knowledge, moment)
        missing = self.procedure.parameters.keys() - self.arguments.keys()

        def evaluate(text: str) -> tuple[CheckState, str]:
            if needed := missing.intersection(definition.find_placeholders(text)):
                return "unknown", f"no argument was given for {min(needed)}"
            return definition.evaluate_precondition(text, self.arguments, facts, beliefs)

        name = self.procedure.name
        return [Check(name, each, *evaluate(each)) for each in self.procedure.preconditions]

    @property
    def is_fallback(self) -> bool:
        """Return whether the parts are alternatives, to be tried until one works."""
        return self.procedure.combine == FALLBACK


@dataclass(frozen=True)
class RunResult:
    """How a run ended: its class of outcome and, if it failed, where and why."""

    outcome: str
    failed_part: str | None = None
    failed_step: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class ReplayDetails:
    """The details that are known of a replayed run, but not of one that a caller reported."""

    checks: Sequence[Check]
    parts: Sequence[Run]


@dataclass(frozen=True)
class PreconditionChecker:
    """Checks preconditions against the caller's facts, and then against the scope's beliefs."""

    open_knowledge: Callable[[], AbstractContextManager[Knowledge]]
    facts: Facts | None

    def __call__(self, *plans: Plan) -> list[Check]:
        """Check the plans' own preconditions. Facts that come from a function are fetched anew."""
        facts = self.facts() if callable(self.facts) else self.facts
        if not isinstance(facts, Mapping | None):
            raise InputError(
                f"The facts must be a dict or a function that returns one, but got {facts!r:.40}."
            )
        limits.check_size("dict of facts", facts, limits.MAX_TEXT_BYTES)
        with self.open_knowledge() as knowledge:
            moment = to_microseconds(datetime.now(UTC))
            return [
                check for plan in plans for check in plan.checks(knowledge, facts or {}, moment)
            ]


@dataclass(frozen=True)
class Replayer:
    """Passes the steps of a plan to an executor, and records the run of each procedure in it."""

    ledger: Ledger
    check: PreconditionChecker
    executor: Executor
    allow_unknown: bool
    source: Mapping[str, Any]

    def run(self, plan: Plan) -> Run:
        """Run a plan and return the record of the run.

        Anything that can be refused in advance raises `ReplayError` before the first step.
        """
        if not callable(self.executor):
            raise InputError("The executor must be a function that takes a Step.")
        probe = journal.draft_entry(records.RUN, "-", self.source, self.ledger.zone, {})
        if probe.role == "tool" or probe.id:
            raise InputError("A replay cannot have an id or the role tool. Leave them out.")
        checks = self.check(plan)
        if refusal := self._find_refusal(plan, checks):
            raise ReplayError(refusal)
        return self._run(plan, checks)

    def _find_refusal(self, plan: Plan, checks: Sequence[Check]) -> str | None:
        """Return why the plan cannot start, or None if it can.

        Facts from a function may change as parts run, so later parts are then checked in their
        turn.
        """
        label = format_title(plan.procedure)
        if plan.procedure.state == "retired":
            return f"{label} is retired. Approve it again, or use another."
        for check in checks:
            if check.state == "unmet":
                return f"{label} needs `{check.precondition}`, which is unmet ({check.reason})."
            if check.state == "unknown" and not self.allow_unknown:
                return (
                    f"{label} needs `{check.precondition}`, which is unknown ({check.reason}). "
                    "Give it among the facts, or pass allow_unknown=True."
                )
        if plan.is_fallback:
            refusals = [self._find_refusal(part, self.check(part)) for part in plan.parts]
            return refusals[0] if all(refusals) else None
        retired = (part for part in plan.parts if part.procedure.state == "retired")
        checked_now = [*plan.parts[:1], *retired] if callable(self.check.facts) else plan.parts
        return next(
            filter(None, (self._find_refusal(part, self.check(part)) for part in checked_now)), None
        )

    def _run(self, plan: Plan, checks: Sequence[Check]) -> Run:
        """Run a plan and record the checks that let it start, since the facts may have changed."""
        parts = list[Run]()
        result = self._run_parts(plan, parts) if plan.parts else self._run_steps(plan)
        replayed = ReplayDetails(checks, parts)
        return record_run(self.ledger, plan.procedure, result, self.source, replayed)

    def _run_parts(self, plan: Plan, runs: list[Run]) -> RunResult:
        """Run a composition's parts, and append their runs to `runs`.

        A part that is refused has not run, so its own trust does not change.
        """
        expected = result = RunResult(plan.procedure.outcome)
        for part in plan.parts:
            checks = self.check(part)
            if refusal := self._find_refusal(part, checks):
                refused = RunResult(_REFUSED_OUTCOME, part.procedure.name, detail=refusal)
                result = _mark_unexpected(refused, expected.outcome)
            else:
                runs.append(run := self._run(part, checks))
                result = (
                    expected if run.as_expected else _result_of_failed_part(run, expected.outcome)
                )
            # A fallback stops at its first success, and a sequence at its first failure.
            if (result is expected) == plan.is_fallback:
                break
        return result

    def _run_steps(self, plan: Plan) -> RunResult:
        expected = plan.procedure.outcome
        for number, step in enumerate(plan.procedure.steps, 1):
            try:
                returned = self.executor(definition.bind_step(step, plan.arguments))
            except Exception as error:  # Any exception is the outcome of the step.
                logger.debug("Step %d of %s raised.", number, plan.procedure.name, exc_info=True)
                result = RunResult("error", None, number, f"{type(error).__name__}: {error}")
                return _mark_unexpected(result, expected)
            if (outcome := _outcome_class(returned)) not in (journal.SUCCESS, expected):
                return RunResult(outcome, None, number)
        return RunResult(expected)


def build_plan(tx: Transaction, reference: object, arguments: object, *, require_all: bool) -> Plan:
    """Return the plan for the version that `reference` means, with the given arguments.

    Unless `require_all` is true, some parameters may have no argument.

    Raises:
        ReplayError: The version or one of its parts was altered or no longer exists.
    """
    if isinstance(reference, Procedure) and _current_hash(reference) != reference.hash:
        raise ReplayError(f"This copy of {reference.name} was altered. Save it as a new version.")
    procedure = _load_verified(
        tx, versions.current_seq(tx, versions.resolve_version(tx, reference))
    )
    return _plan_version(tx, procedure, arguments, require_all=require_all)


def record_run(
    ledger: Ledger,
    procedure: Procedure,
    result: RunResult,
    source: Mapping[str, Any],
    replayed: ReplayDetails | None = None,
) -> Run:
    """Append a run to the ledger, linked to its version as a success or a failure."""
    as_expected = result.outcome == procedure.outcome
    detail = redact(result.detail[: 2 * _MAX_DETAIL_CHARS])[:_MAX_DETAIL_CHARS]
    details = {
        "procedure": procedure.name,
        "version": procedure.version,
        "hash": procedure.hash,
        **vars(result),
        "detail": detail or None,
    }
    if replayed:
        details["checks"] = {each.precondition: each.state for each in replayed.checks}
        details["replayed"] = True
    entry = journal.draft_entry(
        records.RUN, _format_run(procedure, result, detail), source, ledger.zone, details
    )
    if entry.role == "tool":
        raise InputError(
            "A run that a tool reports earns no trust. Use the role user or assistant."
        )
    with ledger.write() as tx:
        # The version may have been forgotten while it ran.
        seq = versions.resolve_version(tx, procedure)[-1]
        verdict = {"success" if as_expected else "failure": [seq]}
        parts = replayed.parts if replayed else ()
        failed = [each.seq for each in parts[-1:] if not each.as_expected]
        entry = journal.with_links(entry, grounds=[p.seq for p in parts], repeats=failed, **verdict)
        [message] = ledger.append_in(tx, [entry]).messages
    if message.kind != records.RUN:
        raise InputError(f"The id {message.id!r} was used before. Use another id, or leave it out.")
    return decode_run(message)


def validate_report(
    procedure: Procedure, outcome: object, part: object, step: object, detail: object
) -> RunResult:
    """Validate a caller's report of a run that it carried out itself.

    The outcome "success" means whichever class of outcome the procedure expects.
    """
    names = [each.name for each in procedure.parts]
    outcome_class = validation.clean_outcome(outcome)
    outcome_class = procedure.outcome if outcome_class == journal.SUCCESS else outcome_class
    if outcome_class == procedure.outcome and (part, step) != (None, None):
        raise InputError("A run that went as expected has no failed part or step. Leave them out.")
    allowed_parts = names if names and outcome_class != procedure.outcome else [None]
    if part not in allowed_parts:
        raise InputError(
            f"Name the part that failed. {procedure.name} has these parts: "
            f"{', '.join(names) or 'none'}."
        )
    number = None if step is None else validation.check_whole_number("failed_step", step, 1)
    if number and not names and number > len(procedure.steps):
        raise InputError(f"{procedure.name} has no step {number}. Steps are counted from 1.")
    return RunResult(outcome_class, None if part is None else str(part), number, str(detail or ""))


def load_runs(tx: Transaction, seqs: Sequence[int]) -> list[Run]:
    """Return the runs of these versions, and of any others with the same content."""
    return [
        decode_run(each)
        for each in messages.load_required(tx, set(versions.run_seqs(tx, seqs))).values()
    ]


def decode_run(message: StoredMessage) -> Run:
    """Return the run that a ledger message records."""
    details = message.details
    return Run(
        procedure=details["procedure"],
        version=details["version"],
        outcome=details["outcome"],
        as_expected=any(links.links_from(message, LinkRelation.SUCCESS)),
        failed_part=details.get("failed_part"),
        failed_step=details.get("failed_step"),
        detail=details.get("detail", ""),
        id=message.id,
        seq=message.seq,
        actor=message.actor,
        at=message.at,
    )


def _plan_version(
    tx: Transaction, procedure: Procedure, given: object, *, require_all: bool
) -> Plan:
    arguments = definition.resolve_arguments(procedure, given, require_all=require_all)
    definition.check_substitution_size(procedure, arguments)
    parts = []
    for part in procedure.parts:
        pinned = _load_pinned(tx, procedure, part)
        part_arguments = definition.arguments_for_part(part, pinned, procedure, arguments)
        parts.append(_plan_version(tx, pinned, part_arguments, require_all=require_all))
    return Plan(procedure, arguments, parts)


def _load_pinned(tx: Transaction, composition: Procedure, part: Part) -> Procedure:
    if not (seqs := versions.seqs_with_hash(tx, part.hash)):
        raise ReplayError(
            f"The version of {part.name} that {format_title(composition)} pins is "
            "gone. Compose the procedure again."
        )
    version = _load_verified(tx, seqs[-1])
    if version.hash != part.hash:
        raise ReplayError(
            f"The part {part.name} is not the version that was pinned. {_ALTERED_REMEDY}"
        )
    return version


def _load_verified(tx: Transaction, seq: int) -> Procedure:
    """Load a version, after verifying its ledger entry and its content hash."""
    altered = ReplayError(
        f"The procedure in entry {seq} was altered after it was saved. {_ALTERED_REMEDY}"
    )
    if not chain.verify_entry(tx, seq):
        raise altered
    try:
        [procedure] = versions.load_without_parts(tx, [seq])
    except (KeyError, StoreError) as error:  # The indexed entry is not a procedure.
        raise altered from error
    if _current_hash(procedure) != procedure.hash or seq not in versions.seqs_with_hash(
        tx, procedure.hash
    ):
        raise altered
    return procedure


def _current_hash(procedure: Procedure) -> str | None:
    try:
        return definition.hash_content(definition.to_content(procedure))
    except TypeError:  # Its steps were replaced with something else.
        return None


def _firm_beliefs(knowledge: Knowledge, moment: int, entity: str, attribute: str) -> FirmBeliefs:
    """Return what is firmly believed of an entity's attribute at a moment.

    A belief settles a precondition only if it is probable enough, has no rival, and does not come
    only from a tool's text, which a stranger may have written.
    """
    subject = knowledge.subject(knowledge.entities.find(entity), attribute_key(attribute))
    firm, ended = [], list[str]()
    for state in (track.at(moment) for track in subject.tracks):
        ended += (
            subject.label(by)
            for v, by in state.closed.items()
            if by.value == v and by.kind != LAPSE
        )
        value = state.leader
        if not value or not state.is_vouched(value) or state.rivals:
            continue
        if state.distribution[value] >= _MIN_BELIEF_PROBABILITY:
            firm.append(subject.belief(state, value))
    citations = [f"{b.value} ({b.probability:.0%}) [{b.evidence[-1].seq}]" for b in firm[:3]]
    reason = (
        f"believed: {', '.join(citations)}" if citations else "nothing is firmly believed of it"
    )
    return FirmBeliefs([each.value for each in firm], not subject.attribute.several, ended, reason)


def _format_run(procedure: Procedure, result: RunResult, detail: str) -> str:
    text = f"Ran the procedure {format_title(procedure)}: {result.outcome}"
    if result.outcome != procedure.outcome:
        text += f", where {procedure.outcome} was expected"
    if result.failed_part:
        text += f", in its part {result.failed_part}"
    if result.failed_step:
        text += f", at step {result.failed_step}"
    return f"{text}. {detail}".strip()


def _result_of_failed_part(run: Run, expected: str) -> RunResult:
    """Return how a composition ends when this run of one of its parts has failed."""
    result = RunResult(run.outcome, run.failed_part or run.procedure, run.failed_step, run.detail)
    return _mark_unexpected(result, expected)


def _mark_unexpected(failure: RunResult, expected: str) -> RunResult:
    """Rename a failure's outcome if it is the expected one, so that it cannot pass for success."""
    has_expected_name = failure.outcome == expected
    return replace(failure, outcome=f"unexpected {expected}") if has_expected_name else failure


def _outcome_class(returned: object) -> str:
    """Return the class of outcome that an executor's return value stands for."""
    if isinstance(returned, str) and 0 < len(returned.strip()) <= validation.MAX_OUTCOME_CHARS:
        return validation.clean_outcome(returned)
    if returned is None or isinstance(returned, bool):
        return "failure" if returned is False else journal.SUCCESS
    if isinstance(returned, int):
        return f"status {returned}" if returned else journal.SUCCESS
    described = (
        f"{len(returned):,} characters"
        if isinstance(returned, str)
        else f"a {type(returned).__name__}"
    )
    raise InputError(
        f"The executor returned {described}, so the run was stopped and not recorded. It must "
        "return None, a bool, an exit status or a class of outcome in a few words."
    )
