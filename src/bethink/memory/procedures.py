"""`Memory.procedures`: how the agent does things."""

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
from bethink.knowledge.beliefs.state import Knowledge
from bethink.knowledge.events import journal
from bethink.knowledge.events.journal import SUCCESS, JournalEntry, Source
from bethink.knowledge.procedures import drafts, replay, versions
from bethink.knowledge.procedures.definition import SEQUENCE, Check, Definition, Step
from bethink.knowledge.procedures.records import Procedure, Run
from bethink.knowledge.procedures.replay import Checker, Executor, Facts, Plan, Replay
from bethink.knowledge.procedures.versions import Named, Saving
from bethink.llm import requests
from bethink.memory.engine import Engine
from bethink.retrieval.retriever import Request
from bethink.storage.ledger import links, messages, records, validation
from bethink.storage.ledger.filters import Filter, Filters
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.records import Page
from bethink.tracing import traced

# MERGED practising: One scope's procedures: the verbs that span the ledger, beliefs, the index and files.

_TERMS = ("parameters", "defaults", "preconditions", "failure_modes", "outcome", "notes")


@dataclass(frozen=True)
class Practising:
    engine: Engine
    scope: str

    def save(self, frame: Mapping[str, Any], terms: Mapping[str, Any]) -> Procedure:
        given, source = _split(frame, terms)
        with self._saving(source) as saving:
            return saving.save(given)

    def compose(
        self, frame: Mapping[str, Any], parts: object, terms: Mapping[str, Any]
    ) -> Procedure:
        given, source = _split(frame, terms)
        with self._saving(source) as saving:
            return saving.compose(given, parts)

    def rule(
        self, named: object, relation: Relation, reason: str, source: Mapping[str, Any]
    ) -> Procedure:
        with self._saving(source) as saving:
            return saving.rule(named, relation, reason)

    def learn(
        self,
        name: str,
        description: str | None,
        chosen: object,
        examples: Mapping[str, Any],
        filters: Mapping[str, Any],
    ) -> Procedure:
        actions = drafts.own(self._actions(chosen, filters))
        done = drafts.as_done(drafts.name(name), description, actions)
        draft = drafts.with_parameters(done, examples, {})
        if meter := self.engine.meter:
            draft = drafts.generalised(
                done,
                examples,
                lambda prompt: requests.retry(partial(meter.complete, self.scope, prompt)),
                is_described=bool(description),
            )
        with self._saving({"actor": actions[-1].actor}) as saving:
            # One of them may have been forgotten while the model worked.
            seqs = links.resolve(saving.tx, actions)
            return saving.save(draft, draft=True, learned=seqs)

    def get(self, named: object) -> Procedure:
        with self._ledger.reading() as tx:
            return versions.get(tx, named)

    def versions(self, named: object) -> list[Procedure]:
        with self._ledger.reading() as tx:
            return versions.load(tx, versions.resolve_version(tx, named))

    def page(self, limit: int, cursor: str | None, *, retired: bool) -> Page[Procedure]:
        with self._ledger.reading() as tx:
            latest = versions.each_latest(tx, drafts.name(cursor) if cursor else "")
            found = list(islice((p for p in latest if retired or p.state != "retired"), limit + 1))
        return Page(found[:limit], found[limit - 1].name if len(found) > limit else None)

    def find(self, query: str, k: int) -> list[Procedure]:
        zone = self.engine.zone
        request = Request(query, [self.scope], Filter({}, zone), datetime.now(zone))
        return self.engine.retriever.procedures(self.engine.prepare(request), k)

    def plan(self, named: object, arguments: object, *, strictly: bool) -> Plan:
        with self._ledger.reading() as tx:
            return replay.make(tx, named, arguments, strictly=strictly)

    def check(self, named: object, arguments: object, facts: Facts | None) -> list[Check]:
        return Checker(self._knowing, facts)(*self.plan(named, arguments, strictly=False).walk())

    def replayer(
        self, executor: Executor, facts: Facts | None, allow_unknown: bool, source: Source
    ) -> Replay:
        return Replay(self._ledger, Checker(self._knowing, facts), executor, allow_unknown, source)

    def report(self, named: object, told: tuple[Any, Any, Any, Any], source: Source) -> Run:
        procedure = self.plan(named, None, strictly=False).procedure
        return replay.record(self._ledger, procedure, replay.reported(procedure, *told), source)

    def runs(self, named: object) -> list[Run]:
        with self._ledger.reading() as tx:
            return replay.of(tx, versions.resolve_version(tx, named))

    def import_skills(self, path: object, source: Source) -> list[Procedure]:
        from bethink.knowledge.procedures import skills  # YAML and Markdown are slow to import

        found = skills.read(_path(path))
        with self._saving(source) as saving:
            return saving.save_all(found)

    def export_skill(self, named: object, folder: object, *, overwrite: bool) -> list[Path]:
        from bethink.knowledge.procedures import skills

        tree = self.plan(named, None, strictly=False).walk()
        distinct = {each.procedure.hash: each.procedure for each in tree}
        in_order = sorted(distinct.values(), key=lambda each: each.seq)
        return skills.write(in_order, _path(folder), overwrite=overwrite)

    def _actions(self, chosen: object, filters: Mapping[str, Any]) -> list[JournalEntry]:
        if (chosen is None) != any(value is not None for value in filters.values()):
            raise InputError(
                "Choose the stretch either by its actions, or by filters such as session."
            )
        with self._ledger.reading() as tx:
            passing = Filter({**filters, "kind": records.ACTION}, self.engine.zone).seqs(tx)
            seqs = passing if chosen is None else links.resolve(tx, chosen)
            stored = [
                each for each in messages.load(tx, seqs).values() if each.kind == records.ACTION
            ]
            return journal.entries(tx, sorted(stored, key=lambda each: (each.at, each.seq)))

    @property
    def _ledger(self) -> Ledger:
        return self.engine.ledger(self.scope)

    @contextmanager
    def _saving(self, source: Mapping[str, Any]) -> Iterator[Saving]:
        with self._ledger.writing() as tx:
            yield Saving(self._ledger, tx, source)

    @contextmanager
    def _knowing(self) -> Iterator[Knowledge]:
        self.engine.extract(self.scope)
        with self._ledger.reading() as tx:
            yield Knowledge(tx)


def _path(given: object) -> Path:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not (isinstance(name, str) and name) or "\0" in name:
        raise InputError(f"{given!r:.40} is no path. Give that of a folder of skills.")
    return settings.absolute(name)


def _split(frame: Mapping[str, Any], terms: Mapping[str, Any]) -> tuple[Definition, dict[str, Any]]:
    if unknown := terms.keys() - {*_TERMS, *Source.__annotations__}:
        raise InputError(f"A procedure has no {min(unknown)!r}. It has: {', '.join(_TERMS)}.")
    own = {name: value for name, value in terms.items() if name in _TERMS and value is not None}
    return Definition(**frame, **own), {n: v for n, v in terms.items() if n not in _TERMS}


# MERGED memory/procedures: `Memory.procedures`: how the agent does things.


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
        examples = validation.json_object("parameters", parameters)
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
        return self._practising.page(validation.page_size(limit), cursor, retired=retired)

    def find(self, query: str, *, k: int = 5) -> list[Procedure]:
        """Those that fit what is to be done, best first. None may."""
        return self._practising.find(query, validation.whole_number("k", k, 0))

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
