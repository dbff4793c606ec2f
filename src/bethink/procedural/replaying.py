"""Hand a plan's steps to the caller's executor. bethink itself never carries one out."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from bethink import limits
from bethink.episodic import journal
from bethink.errors import InputError, ReplayError
from bethink.language.times import microseconds
from bethink.ledger import intake, kinds
from bethink.ledger.ledger import Ledger
from bethink.procedural import binding, runs, wording
from bethink.procedural.definition import Step
from bethink.procedural.plans import Plan
from bethink.procedural.preconditions import Check
from bethink.procedural.records import Run
from bethink.procedural.runs import Ending, Replayed
from bethink.semantic.knowledge import Knowledge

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
        limits.check("dict of facts", facts, limits.MOST_TEXT_BYTES)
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
        probe = journal.draft(kinds.RUN, "-", self.source, self.ledger.zone, {})
        if probe.role == "tool" or probe.id:
            raise InputError("A replay takes no id, and no role tool. Leave them out.")
        checks = self.check(plan)
        if refusal := self._refusal(plan, checks):
            raise ReplayError(refusal)
        return self._run(plan, checks)

    def _refusal(self, plan: Plan, checks: Sequence[Check]) -> str | None:
        """Facts from a function may change as parts run, so later parts wait for their turn."""
        title = wording.title(plan.procedure)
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
        return runs.record(self.ledger, plan.procedure, ending, self.source, replayed)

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
                given = self.executor(binding.bound(step, plan.arguments))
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
    if isinstance(given, str) and 0 < len(given.strip()) <= intake.MOST_OUTCOME_CHARACTERS:
        return intake.outcome(given)
    if given is None or isinstance(given, bool):
        return "failure" if given is False else journal.SUCCESS
    if isinstance(given, int):
        return f"status {given}" if given else journal.SUCCESS
    what = f"{len(given):,} characters" if isinstance(given, str) else f"a {type(given).__name__}"
    raise InputError(
        f"The executor gave {what}, and the run was stopped unrecorded. Have it give None, a bool, "
        "an exit status or a class of outcome in a few words."
    )
