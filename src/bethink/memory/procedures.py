"""`Memory.procedures`: how the agent does things."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from bethink.episodic.journal import SUCCESS, Source
from bethink.ledger import intake
from bethink.ledger.filters import Filters
from bethink.ledger.links import Relation
from bethink.ledger.records import Page
from bethink.practising import Practising
from bethink.procedural.definition import SEQUENCE, Step
from bethink.procedural.preconditions import Check
from bethink.procedural.records import Procedure, Run
from bethink.procedural.replaying import Executor, Facts
from bethink.procedural.versions import Named
from bethink.tracing import traced


class Terms(Source, total=False):
    """What a procedure takes, needs and promises, and who saves it."""

    parameters: Mapping[str, str] | Sequence[str]
    defaults: Mapping[str, Any]
    preconditions: Sequence[str]
    failure_modes: Sequence[str]
    outcome: str
    notes: str


@traced("bethink.procedures")
@dataclass(frozen=True)
class Procedures:
    """A procedure is given by its name, or as "name@2", or by its hash.

    A name stands for its current version: the one that was saved or approved last.
    """

    _practising: Practising

    def save(
        self,
        name: str,
        description: str,
        steps: Sequence[str | Step | Mapping[str, Any]],
        **terms: Unpack[Terms],
    ) -> Procedure:
        """Save a new version, unless the current or the newest one says just this."""
        return self._practising.save(
            {"name": name, "description": description, "steps": steps}, terms
        )

    def compose(
        self,
        name: str,
        description: str,
        parts: Sequence[Named | tuple[Named, Mapping[str, Any]]],
        *,
        combine: str = SEQUENCE,
        **terms: Unpack[Terms],
    ) -> Procedure:
        """Save a procedure that pins these versions of others, each perhaps with its arguments.

        Args:
            combine: "sequence" runs them all in turn, and "fallback" until one works.
        """
        frame = {"name": name, "description": description, "combine": combine}
        return self._practising.compose(frame, parts, terms)

    def learn(
        self,
        name: str,
        description: str | None = None,
        *,
        actions: object = None,
        parameters: Mapping[str, Any] | None = None,
        **filters: Unpack[Filters],
    ) -> Procedure:
        """Save as a draft what worked of these `actions`, or of those that pass the filters.

        Args:
            parameters: By name, the value that each had then. An LLM, if there is one, finds more.
        """
        examples = intake.json_object("parameters", parameters)
        return self._practising.learn(name, description, actions, examples, filters)

    def approve(self, procedure: Named, reason: str = "", **source: Unpack[Source]) -> Procedure:
        """Make a version active, so that it may be trusted, and the one that is offered."""
        return self._practising.rule(procedure, Relation.APPROVES, reason, source)

    def retire(self, procedure: Named, reason: str = "", **source: Unpack[Source]) -> Procedure:
        """Stop offering and replaying a version. A bare name retires them all."""
        return self._practising.rule(procedure, Relation.RETIRES, reason, source)

    def get(self, procedure: Named) -> Procedure:
        return self._practising.get(procedure)

    def versions(self, name: str) -> list[Procedure]:
        """Oldest first."""
        return self._practising.versions(name)

    def all(
        self, *, retired: bool = False, limit: int = 100, cursor: str | None = None
    ) -> Page[Procedure]:
        """The current version of each, by name."""
        return self._practising.page(intake.page_size(limit), cursor, retired=retired)

    def find(self, query: str, *, k: int = 5) -> list[Procedure]:
        """Those that fit what is to be done, best first. None may."""
        return self._practising.find(query, intake.whole_number("k", k, 0))

    def check(
        self,
        procedure: Named,
        arguments: Mapping[str, Any] | None = None,
        *,
        facts: Facts | None = None,
    ) -> list[Check]:
        """Each precondition, its parts' too, by the caller's facts or else by beliefs."""
        return self._practising.check(procedure, arguments, facts)

    def replay(
        self,
        procedure: Named,
        executor: Executor,
        arguments: Mapping[str, Any] | None = None,
        *,
        facts: Facts | None = None,
        allow_unknown: bool = False,
        **source: Unpack[Source],
    ) -> Run:
        """Hand each step to the executor, and record the run. A refusal raises `ReplayError`."""
        replay = self._practising.replayer(executor, facts, allow_unknown, source)
        return replay.run(self._practising.plan(procedure, arguments, strictly=True))

    def report(
        self,
        procedure: Named,
        outcome: str = SUCCESS,
        *,
        failed_part: str | None = None,
        failed_step: int | None = None,
        detail: str = "",
        **source: Unpack[Source],
    ) -> Run:
        """Record a run that you carried out yourself."""
        return self._practising.report(
            procedure, (outcome, failed_part, failed_step, detail), source
        )

    def runs(self, procedure: Named) -> list[Run]:
        """Oldest first. A bare name gives those of all its versions."""
        return self._practising.runs(procedure)

    def import_skills(
        self, path: str | os.PathLike[str], **source: Unpack[Source]
    ) -> list[Procedure]:
        """Save a SKILL.md, or all those under a folder. If any is broken, nothing changes."""
        return self._practising.import_skills(path, source)

    def export_skill(
        self, procedure: Named, folder: str | os.PathLike[str], *, overwrite: bool = False
    ) -> list[Path]:
        """Write FOLDER/NAME/SKILL.md, and the same for each of its parts."""
        return self._practising.export_skill(procedure, folder, overwrite=overwrite)
