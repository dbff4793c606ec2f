"""`Memory.procedures`: the methods that save, find, check and replay procedures."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Unpack

from bethink import settings
from bethink.errors import InputError
from bethink.knowledge.events import journal
from bethink.knowledge.events.journal import SUCCESS, JournalEntry, Source
from bethink.knowledge.procedures import drafts, replay, versions
from bethink.knowledge.procedures.definition import SEQUENCE, Check, Definition, Step
from bethink.knowledge.procedures.records import Procedure, Run
from bethink.knowledge.procedures.replay import Executor, Facts, Plan, PreconditionChecker, Replayer
from bethink.knowledge.procedures.versions import ProcedureRef, VersionWriter
from bethink.llm import requests
from bethink.memory.engine import Engine
from bethink.retrieval.retriever import RetrievalRequest
from bethink.storage.ledger import links, messages, records, validation
from bethink.storage.ledger.filters import Filters, MessageFilter
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.records import Page
from bethink.tracing import traced

_TERMS = ("parameters", "defaults", "preconditions", "failure_modes", "outcome", "notes")


class Terms(Source, total=False):
    """The optional fields of a procedure, together with those that say who saves it."""

    parameters: Mapping[str, str] | Sequence[str]
    defaults: Mapping[str, Any]
    preconditions: Sequence[str]
    failure_modes: Sequence[str]
    outcome: str
    notes: str


@traced("bethink.procedures")
@dataclass(frozen=True)
class Procedures:
    """A scope's procedures: reusable steps, with their versions and a record of their runs.

    Where a method takes a procedure, pass a `Procedure`, a name, "name@2" for a version, or a hash.
    A bare name means the current version, which is the one that was saved or approved last. The
    keywords of `source` are `actor`, `role`, `at`, `session`, `id` and `metadata`, as in `add`.
    """

    _engine: Engine
    _scope: str

    def save(
        self,
        name: str,
        description: str,
        steps: Sequence[str | Step | Mapping[str, Any]],
        **terms: Unpack[Terms],
    ) -> Procedure:
        """Save a new version of a procedure, and return it.

        If the current or the newest version has the same content, that one is returned instead.

        Args:
            name: The procedure's name, which all its versions share.
            description: What the procedure is for. `find` and `recall` match tasks against it.
            steps: Each step as text, as a `Step`, or as a dict of a step's fields.
            terms: `parameters`, `defaults`, `preconditions`, `failure_modes`, `outcome` and
                `notes`, and the source: `actor`, `role`, `at`, `session`, `id` and `metadata`.
        """
        definition, source = _define(terms, name=name, description=description, steps=steps)
        with self._saving(source) as saving:
            return saving.save(definition)

    def compose(
        self,
        name: str,
        description: str,
        parts: Sequence[ProcedureRef | tuple[ProcedureRef, Mapping[str, Any]]],
        *,
        combine: str = SEQUENCE,
        **terms: Unpack[Terms],
    ) -> Procedure:
        """Save a procedure that is made of other procedures, and return it.

        Args:
            name: The new procedure's name.
            description: What the procedure is for.
            parts: The procedures, each alone or paired with its arguments. Their present versions
                are pinned.
            combine: "sequence" runs all the parts in turn. "fallback" stops at the first success.
            terms: The same optional fields as `save` takes.
        """
        definition, source = _define(terms, name=name, description=description, combine=combine)
        with self._saving(source) as saving:
            return saving.compose(definition, parts)

    def learn(
        self,
        name: str,
        description: str | None = None,
        *,
        actions: object = None,
        parameters: Mapping[str, Any] | None = None,
        **filters: Unpack[Filters],
    ) -> Procedure:
        """Save a draft procedure from the journal's actions that worked, and return it.

        Args:
            name: The new procedure's name.
            description: What the procedure is for.
            actions: The journal entries to learn from. Pass either these or filters.
            parameters: For each parameter's name, the value that it had in those actions. An LLM,
                if one is configured, finds more parameters.
            filters: Learn from the actions that match, such as those of one `session`.
        """
        examples = validation.clean_json_object("parameters", parameters)
        steps = drafts.learnable_actions(self._chosen_actions(actions, filters))
        literal = drafts.draft_from_actions(drafts.normalise_name(name), description, steps)
        draft = drafts.parameterise(literal, examples, {})
        if meter := self._engine.meter:
            draft = drafts.generalise_with_llm(
                literal,
                examples,
                lambda prompt: requests.retry_while_busy(
                    partial(meter.complete, self._scope, prompt)
                ),
                is_described=bool(description),
            )
        with self._saving({"actor": steps[-1].actor}) as saving:
            # An action may have been forgotten while the model worked.
            seqs = links.resolve_refs(saving.tx, steps)
            return saving.save(draft, draft=True, learned=seqs)

    def approve(
        self, procedure: ProcedureRef, reason: str = "", **source: Unpack[Source]
    ) -> Procedure:
        """Make a version active and current, so that it is offered and can earn trust."""
        with self._saving(source) as saving:
            return saving.approve_or_retire(procedure, LinkRelation.APPROVES, reason)

    def retire(
        self, procedure: ProcedureRef, reason: str = "", **source: Unpack[Source]
    ) -> Procedure:
        """Stop a version from being offered or replayed. A bare name retires all its versions."""
        with self._saving(source) as saving:
            return saving.approve_or_retire(procedure, LinkRelation.RETIRES, reason)

    def get(self, procedure: ProcedureRef) -> Procedure:
        """Return one version of a procedure, by its name, "name@2" or its hash.

        Raises:
            NotFoundError: The scope has no such procedure.
        """
        with self._ledger.read() as tx:
            return versions.get_version(tx, procedure)

    def versions(self, name: str) -> list[Procedure]:
        """Return all the versions of a procedure, oldest first."""
        with self._ledger.read() as tx:
            return versions.load_versions(tx, versions.resolve_version(tx, name))

    def all(
        self, *, retired: bool = False, limit: int = 100, cursor: str | None = None
    ) -> Page[Procedure]:
        """Return a page of the current version of each procedure, sorted by name.

        Args:
            retired: Include the procedures that have been retired.
            limit: The maximum number of procedures on the page.
            cursor: The `cursor` of the previous page.
        """
        limit = validation.check_page_size(limit)
        with self._ledger.read() as tx:
            latest = versions.iter_current_versions(
                tx, drafts.normalise_name(cursor) if cursor else ""
            )
            found = list(islice((p for p in latest if retired or p.state != "retired"), limit + 1))
        return Page(found[:limit], found[limit - 1].name if len(found) > limit else None)

    def find(self, query: str, *, k: int = 5) -> list[Procedure]:
        """Return up to `k` procedures that match a task, best first. The list may be empty."""
        k, zone = validation.check_whole_number("k", k, 0), self._engine.zone
        request = RetrievalRequest(
            query, [self._scope], MessageFilter({}, zone), datetime.now(zone)
        )
        return self._engine.retriever.procedures(self._engine.prepare(request), k)

    def check(
        self,
        procedure: ProcedureRef,
        arguments: Mapping[str, Any] | None = None,
        *,
        facts: Facts | None = None,
    ) -> list[Check]:
        """Return whether each precondition of a procedure and its parts is met, unmet or unknown.

        Args:
            procedure: The procedure to check.
            arguments: The values of its parameters.
            facts: What you know to be true now. Beliefs decide the other preconditions.
        """
        return self._checker(facts)(*self._plan(procedure, arguments).walk())

    def replay(
        self,
        procedure: ProcedureRef,
        executor: Executor,
        arguments: Mapping[str, Any] | None = None,
        *,
        facts: Facts | None = None,
        allow_unknown: bool = False,
        **source: Unpack[Source],
    ) -> Run:
        """Pass each step of a procedure to your executor, and record and return the run.

        Args:
            procedure: The procedure to run.
            executor: A function that carries out one `Step`. bethink never runs a step itself.
            arguments: The values of the procedure's parameters.
            facts: What you know to be true now. Beliefs decide the other preconditions.
            allow_unknown: Run even if a precondition cannot be decided.
            source: `actor`, `role`, `at`, `session`, `id` and `metadata`, as in `add`.

        Raises:
            ReplayError: The procedure is retired or altered, or a precondition fails. No step ran.
        """
        player = Replayer(self._ledger, self._checker(facts), executor, allow_unknown, source)
        return player.run(self._plan(procedure, arguments, require_all=True))

    def report(
        self,
        procedure: ProcedureRef,
        outcome: str = SUCCESS,
        *,
        failed_part: str | None = None,
        failed_step: int | None = None,
        detail: str = "",
        **source: Unpack[Source],
    ) -> Run:
        """Record a run that you carried out yourself, so that it counts towards trust.

        Args:
            procedure: The procedure that you ran.
            outcome: "success", or a word for the kind of failure.
            failed_part: For a composition, the name of the part that failed.
            failed_step: The number of the step that failed, counted from 1.
            detail: What happened, in your own words.
            source: `actor`, `role`, `at`, `session`, `id` and `metadata`, as in `add`.
        """
        version = self._plan(procedure).procedure
        result = replay.validate_report(version, outcome, failed_part, failed_step, detail)
        return replay.record_run(self._ledger, version, result, source)

    def runs(self, procedure: ProcedureRef) -> list[Run]:
        """Return a procedure's runs, oldest first. A bare name covers all its versions."""
        with self._ledger.read() as tx:
            return replay.load_runs(tx, versions.resolve_version(tx, procedure))

    def import_skills(
        self, path: str | os.PathLike[str], **source: Unpack[Source]
    ) -> list[Procedure]:
        """Save a SKILL.md, or every one under a folder, and return the procedures.

        If any of the files cannot be read, nothing is saved.
        """
        from bethink.knowledge.procedures import skills  # YAML and Markdown are slow to import.

        found = skills.read_skills(_skills_path(path))
        with self._saving(source) as saving:
            return saving.save_all(found)

    def export_skill(
        self, procedure: ProcedureRef, folder: str | os.PathLike[str], *, overwrite: bool = False
    ) -> list[Path]:
        """Write a procedure and each of its parts to FOLDER/NAME/SKILL.md, and return the paths.

        Args:
            procedure: The procedure to write.
            folder: The folder of skills.
            overwrite: Replace a file that has different content.
        """
        from bethink.knowledge.procedures import skills

        distinct = {plan.procedure.hash: plan.procedure for plan in self._plan(procedure).walk()}
        in_order = sorted(distinct.values(), key=lambda version: version.seq)
        return skills.write_skills(in_order, _skills_path(folder), overwrite=overwrite)

    @property
    def _ledger(self) -> Ledger:
        return self._engine.ledger(self._scope)

    @contextmanager
    def _saving(self, source: Mapping[str, Any]) -> Iterator[VersionWriter]:
        with self._ledger.write() as tx:
            yield VersionWriter(self._ledger, tx, source)

    def _plan(
        self, procedure: ProcedureRef, arguments: object = None, *, require_all: bool = False
    ) -> Plan:
        with self._ledger.read() as tx:
            return replay.build_plan(tx, procedure, arguments, require_all=require_all)

    def _checker(self, facts: Facts | None) -> PreconditionChecker:
        return PreconditionChecker(partial(self._engine.knowledge, self._scope), facts)

    def _chosen_actions(self, actions: object, filters: Mapping[str, Any]) -> list[JournalEntry]:
        """Return the given actions, or those that match the filters, oldest first."""
        has_filters = any(value is not None for value in filters.values())
        if (actions is not None) == has_filters:
            raise InputError(
                "Choose the actions to learn from either by listing them, or by filters such as "
                "session."
            )
        with self._ledger.read() as tx:
            matching = MessageFilter({**filters, "kind": records.ACTION}, self._engine.zone).seqs(
                tx
            )
            seqs = matching if actions is None else links.resolve_refs(tx, actions)
            stored = [m for m in messages.load(tx, seqs).values() if m.kind == records.ACTION]
            return journal.build_entries(
                tx, sorted(stored, key=lambda action: (action.at, action.seq))
            )


def _define(terms: Mapping[str, Any], **fields: Any) -> tuple[Definition, dict[str, Any]]:
    """Return the definition that the fields and terms make, and the terms that name its source."""
    if unknown := terms.keys() - {*_TERMS, *Source.__annotations__}:
        raise InputError(f"A procedure has no {min(unknown)!r}. It has: {', '.join(_TERMS)}.")
    own = {name: value for name, value in terms.items() if name in _TERMS and value is not None}
    source = {name: value for name, value in terms.items() if name not in _TERMS}
    return Definition(**fields, **own), source


def _skills_path(given: object) -> Path:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not (isinstance(name, str) and name) or "\0" in name:
        raise InputError(f"Expected the path of a folder of skills, but got {given!r:.40}.")
    return settings.absolute_path(name)
