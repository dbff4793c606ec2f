"""One scope's procedures: the verbs that span the ledger, beliefs, the index and files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from bethink import settings
from bethink.engine import Engine
from bethink.episodic import journal
from bethink.episodic.journal import JournalEntry, Source
from bethink.errors import InputError
from bethink.ledger import kinds, links, messages
from bethink.ledger.filters import Filter
from bethink.ledger.ledger import Ledger
from bethink.ledger.links import Relation
from bethink.ledger.records import Page
from bethink.llm import requests
from bethink.procedural import drafting, learning, plans, runs, versions
from bethink.procedural.definition import Definition
from bethink.procedural.plans import Plan
from bethink.procedural.preconditions import Check
from bethink.procedural.records import Procedure, Run
from bethink.procedural.replaying import Checker, Executor, Facts, Replay
from bethink.procedural.saving import Saving
from bethink.semantic.knowledge import Knowledge
from bethink.working.requests import Request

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
        actions = learning.own(self._actions(chosen, filters))
        done = learning.as_done(drafting.name(name), description, actions)
        draft = learning.with_parameters(done, examples, {})
        if meter := self.engine.meter:
            draft = learning.generalised(
                done,
                examples,
                lambda prompt: requests.patiently(partial(meter.complete, self.scope, prompt)),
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
            return versions.load(tx, versions.meant(tx, named))

    def page(self, limit: int, cursor: str | None, *, retired: bool) -> Page[Procedure]:
        with self._ledger.reading() as tx:
            latest = versions.each_latest(tx, drafting.name(cursor) if cursor else "")
            found = list(islice((p for p in latest if retired or p.state != "retired"), limit + 1))
        return Page(found[:limit], found[limit - 1].name if len(found) > limit else None)

    def find(self, query: str, k: int) -> list[Procedure]:
        zone = self.engine.zone
        wait = self.engine.waits([self.scope])
        request = Request(query, [self.scope], Filter({}, zone), datetime.now(zone), wait)
        return self.engine.reader.procedures(request, k)

    def plan(self, named: object, arguments: object, *, strictly: bool) -> Plan:
        with self._ledger.reading() as tx:
            return plans.make(tx, named, arguments, strictly=strictly)

    def check(self, named: object, arguments: object, facts: Facts | None) -> list[Check]:
        return Checker(self._knowing, facts)(*self.plan(named, arguments, strictly=False).walk())

    def replayer(
        self, executor: Executor, facts: Facts | None, allow_unknown: bool, source: Source
    ) -> Replay:
        return Replay(self._ledger, Checker(self._knowing, facts), executor, allow_unknown, source)

    def report(self, named: object, told: tuple[Any, Any, Any, Any], source: Source) -> Run:
        procedure = self.plan(named, None, strictly=False).procedure
        return runs.record(self._ledger, procedure, runs.reported(procedure, *told), source)

    def runs(self, named: object) -> list[Run]:
        with self._ledger.reading() as tx:
            return runs.of(tx, versions.meant(tx, named))

    def import_skills(self, path: object, source: Source) -> list[Procedure]:
        from bethink.skills import folders  # YAML and Markdown are slow to import

        found = folders.read(_path(path))
        with self._saving(source) as saving:
            return saving.save_all(found)

    def export_skill(self, named: object, folder: object, *, overwrite: bool) -> list[Path]:
        from bethink.skills import folders

        tree = self.plan(named, None, strictly=False).walk()
        distinct = {each.procedure.hash: each.procedure for each in tree}
        in_order = sorted(distinct.values(), key=lambda each: each.seq)
        return folders.write(in_order, _path(folder), overwrite=overwrite)

    def _actions(self, chosen: object, filters: Mapping[str, Any]) -> list[JournalEntry]:
        if (chosen is None) != any(value is not None for value in filters.values()):
            raise InputError(
                "Choose the stretch either by its actions, or by filters such as session."
            )
        with self._ledger.reading() as tx:
            passing = Filter({**filters, "kind": kinds.ACTION}, self.engine.zone).seqs(tx)
            seqs = passing if chosen is None else links.resolve(tx, chosen)
            stored = [
                each for each in messages.load(tx, seqs).values() if each.kind == kinds.ACTION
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
