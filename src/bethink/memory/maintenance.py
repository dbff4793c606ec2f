"""The verbs that finish pending work, check a scope, and derive its records anew."""

import os
from collections.abc import Iterable
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import BinaryIO, Unpack

from bethink.extraction import grounding
from bethink.extraction.grounding import Rejection
from bethink.extraction.llm import jobs
from bethink.extraction.llm.jobs import Estimate
from bethink.memory.audit.report import Audit
from bethink.memory.base import Handle
from bethink.memory.beliefs import Believing
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import Moment
from bethink.retrieval.ask import RUNGS, Answer, Ladder
from bethink.retrieval.records import Status
from bethink.storage import usage
from bethink.storage.ledger import chain, validation
from bethink.storage.ledger.filters import Filters
from bethink.storage.ledger.records import Ref, Verification
from bethink.storage.usage import Usage
from bethink.tracing import traced
from bethink.transfer.exporters.exporter import ExportSummary, MoveSummary

# MERGED memory/upkeep: The verbs that finish pending work, check a scope, and derive its records anew.


@traced("bethink")
class UpkeepVerbs(Handle):
    def settle(self, *, local: bool = False) -> Status:
        """Finish pending work. What cannot be done is kept.

        Args:
            local: Leave the LLM's work.
        """
        return self._engine.settle(self._scope, local=local)

    def retry(self) -> Status:
        """Give failed work its attempts again, and settle."""
        return self._engine.retry(self._scope)

    def status(self) -> Status:
        return self._engine.status(self._scope)

    def verify(self, head: str | None = None) -> Verification:
        """Check the hash chain, and that it still holds the `head` of an earlier check."""
        with self._engine.database.read(self._scope) as tx:
            return chain.verify(tx, head, self._engine.progress)

    def audit(self, *, repair: bool = False, all_scopes: bool = False) -> Audit:
        """Check nine invariants, and change nothing. With `repair`, restore what the ledger can."""
        from bethink.memory import audit  # late: no hook needs it

        return audit.audit(self._engine, self._own_or_all(all_scopes), repair=repair)

    def rebuild(self) -> Status:
        """Recreate the index, events and beliefs from the ledger, with this Memory's encoder."""
        return self._engine.rebuild(self._scope)

    def reembed(self, *, all_scopes: bool = False) -> int:
        """Change to this Memory's encoder. Gives how many messages are now queued for it.

        It returns at once. Recall goes on by keywords until `settle` or a worker has done them.
        """
        return self._engine.embedder.change_over(self._own_or_all(all_scopes))

    def reextract(self) -> int:
        """Read every message again with this version's extractor. Gives how many now differ."""
        return self._engine.reextract(self._scope)

    def _own_or_all(self, all_scopes: bool) -> list[str]:
        return self._engine.database.every_scope() if all_scopes else [self._scope]


# MERGED memory/modelling: The verbs that use a language model, and account for it.


@traced("bethink")
class ModelVerbs(Handle):
    def ask(
        self,
        question: str,
        *,
        now: Moment | None = None,
        as_of: Moment | None = None,
        also: Iterable[str] = (),
        max_rung: int = RUNGS,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Have the LLM answer from memory, with citations. The arguments are those of `recall`.

        Args:
            max_rung: 1 keeps each prompt within 4,000 tokens, and 2 within 12,000.
        """
        top = validation.whole_number("max_rung", max_rung, 1)
        request = self._request(question, now, as_of, also, filters)
        meter = self._engine.model("ask")
        return Ladder(meter, self._engine.retriever, self._engine.prepare(request)).climb(top)

    def estimate(self) -> Estimate:
        """What `enrich` would cost. It needs no LLM."""
        with self._engine.database.read(self._scope) as tx:
            return jobs.estimate(tx, self._engine.count)

    def enrich(self) -> Status:
        """Have the LLM read every message that none has read, such as those added without one."""
        return self._engine.enrich(self._scope)

    def usage(self, *, since: Moment | None = None) -> list[Usage]:
        """The scope's requests and tokens, by purpose and model. Days are those of UTC."""
        moment = None if since is None else timestamps.aware(since, self._engine.zone)
        first = moment.astimezone(UTC).date() if moment else None
        with self._engine.database.read(self._scope) as tx:
            return usage.totals(tx, first)

    def rejections(self, id: Ref | None = None) -> list[Rejection]:
        """The claims and events that their quotes did not support: one message's, or all."""
        if self._engine.may_wait([self._scope]):
            self._engine.extract(self._scope)
        with self._engine.database.read(self._scope) as tx:
            return grounding.find(tx, id)


# MERGED memory/exporting: The verbs that copy a memory out of its store. Each imports late, since no hook needs it.


@traced("bethink")
class ExportVerbs(Handle):
    def export(
        self,
        path: str | os.PathLike[str] | BinaryIO,
        *,
        all_scopes: bool = False,
        format: str | None = None,
        what: str | None = None,
        overwrite: bool = False,
    ) -> ExportSummary:
        """Write the ledger as JSON Lines, which `import_files` restores, or a table for people.

        Args:
            path: A file, compressed if its name ends in ".gz", or a binary stream.
            format: "jsonl", "csv" or "markdown". By default the suffix's, or else "jsonl".
            what: "beliefs" or "events". By default CSV has the beliefs, and Markdown both.
        """
        from bethink.transfer.exporters.exporter import (
            BELIEFS,
            EVENTS,
            Exporter,
            of_beliefs,
            of_events,
        )

        of = partial(Believing, self._engine)
        found = {
            BELIEFS: lambda s: of_beliefs(s, of(s).beliefs(None, None, None)),
            EVENTS: lambda s: of_events(s, of(s).events(None, {})),
        }
        exporter = Exporter(self._engine.database, self._engine.progress, found)
        scope = None if all_scopes else self._scope
        return exporter.export(path, scope, format, what, overwrite=overwrite)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Copy a whole SQLite store, while others go on using it. The copy opens as a store."""
        from bethink.transfer.exporters.exporter import back_up

        return back_up(self._engine.database, path, overwrite=overwrite)

    def move(self, to: str | os.PathLike[str]) -> MoveSummary:
        """Copy the whole store into another, a file or a postgresql:// URL, and check the copy.

        This store keeps all that it has. Run it again to finish, or to bring over what has been
        added, forgotten or erased since.
        """
        from bethink.transfer.exporters import move

        return move.move(self._engine.database, to, self._engine.progress)
