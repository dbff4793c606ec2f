"""What the inspector reads from a `Memory` beyond its public methods. None of it is public."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from bethink.errors import InputError
from bethink.extraction.grounding import Rejection
from bethink.knowledge.beliefs import observations
from bethink.knowledge.events import Event
from bethink.memory import Memory
from bethink.memory.inspection import beliefs, pages
from bethink.memory.inspection.beliefs import (
    BeliefHistory,
    BeliefPageQuery,
    Overview,
    OverviewBuilder,
    Point,
)
from bethink.memory.inspection.pages import AnnotatedMessage, Conversation, TimelinePages
from bethink.nlp.dates import timestamps
from bethink.progress import Progress
from bethink.storage.db.jobs import EXTRACTION, FailedJob
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Page
from bethink.transfer.importers.importer import Importer
from bethink.transfer.summaries import ImportSummary

__all__ = ["BeliefPageQuery", "Inspection", "Point"]


class Inspection:
    """Reads one scope for the inspector's pages.

    A `moment` comes from the method of that name, and a `cursor` from the previous page.
    """

    def __init__(self, memory: Memory) -> None:
        self._memory, self._engine, self._scope = memory, memory._engine, memory.scope

    @property
    def has_llm(self) -> bool:
        """Whether an LLM is configured."""
        return self._engine.meter is not None

    @property
    def zone(self) -> tzinfo:
        """The time zone in which every day that is given to these methods begins and ends."""
        return self._engine.zone

    def moment(self, day: str | None) -> datetime:
        """Return the end of the given day, or the present time."""
        zone = self._engine.zone
        return timestamps.to_aware_datetime(day or datetime.now(zone), zone, end_of_day=True)

    def is_day_to_come(self, moment: datetime) -> bool:
        """Return whether the moment falls on a later day than today."""
        return moment.astimezone(self.zone).date() > datetime.now(self.zone).date()

    def acting_time(self, moment: datetime) -> datetime:
        """Return the time of an observation that is made on a page that shows this moment."""
        if self.is_day_to_come(moment):
            raise InputError("Nothing can be recorded for a future day. Go back to today's page.")
        return min(moment, self.moment(None))

    def correcting_time(
        self, moment: datetime, entity: str, attribute: str, value: str
    ) -> datetime:
        """Return the time of a correction of the value that held at this moment.

        A correction takes back the last period before it in which the value held. To cover all of
        that period, it is dated just before the value next began, or else now.
        """
        at = self.acting_time(moment)
        subject = self._memory._subject(entity, attribute)
        if (again := beliefs.next_period(subject, value, timestamps.to_microseconds(at))) is None:
            return self.moment(None)
        return timestamps.from_microseconds(again - 1).astimezone(self.zone)

    def is_empty(self) -> bool:
        """Return whether nothing has been stored in the scope."""
        with self._engine.database.read(self._scope) as tx:
            return not tx.head.seq

    def is_behind(self) -> bool:
        """Return whether some messages are still waiting for extraction."""
        with self._engine.database.read(self._scope) as tx:
            return bool(EXTRACTION.next_seqs(tx, 1))

    def overview(self, moment: datetime, text: str | None, cursor: str | None) -> Overview:
        """Return a page of entities and their beliefs. A text narrows it to matching names."""
        with self._reading() as tx:
            return OverviewBuilder(tx, timestamps.to_microseconds(moment)).all_entities(
                text, cursor
            )

    def entity(self, moment: datetime, name: str, cursor: str | None) -> Overview:
        """Return one entity's beliefs."""
        with self._reading() as tx:
            return OverviewBuilder(tx, timestamps.to_microseconds(moment)).one_entity(name, cursor)

    def belief_history(self, moment: datetime, asked: BeliefPageQuery) -> BeliefHistory:
        """Return how one belief came to be."""
        asked = asked._replace(attribute=observations.clean_attribute_name(asked.attribute))
        with self._reading() as tx:
            return beliefs.belief_history(tx, asked, timestamps.to_microseconds(moment))

    def conversation(self, seq: int) -> Conversation:
        """Return the turns of its session on either side of a message."""
        with self._reading() as tx:
            return pages.conversation(tx, seq)

    def messages(
        self, kinds: Sequence[str] | None, entity: str | None, cursor: str | None, **filters: Any
    ) -> Page[AnnotatedMessage]:
        """Return a page of messages, latest first."""
        with self._reading() as tx:
            return TimelinePages(tx, self._engine.zone, entity, filters).messages(kinds, cursor)

    def events(self, entity: str | None, cursor: str | None, **filters: Any) -> Page[Event]:
        """Return a page of events, latest first."""
        with self._reading() as tx:
            return TimelinePages(tx, self._engine.zone, entity, filters).events(cursor)

    def recall(
        self, query: str, budget: int, day: str | None, cursor: str | None
    ) -> pages.ExplainedContext:
        """Return the context of `Memory.recall` as of a day, with the reasons for its passages."""
        engine = self._engine
        request = self._memory._request(query, now=None, as_of=day or None, also=(), filters={})
        recalled = engine.retriever.compose(engine.prepare(request), budget)
        with engine.database.read(self._scope) as tx:
            return pages.explain(tx, recalled, engine.count_tokens, cursor)

    def procedure(self, named: str, versions: str | None, runs: str | None) -> pages.ProcedurePage:
        """Return a procedure, with a page each of its versions and its runs."""
        with self._reading() as tx:
            return pages.procedure_page(tx, named, versions, runs)

    def failed_jobs(self, cursor: str | None) -> Page[FailedJob]:
        """Return a page of the jobs that were given up."""
        with self._reading() as tx:
            return pages.failed(tx, cursor)

    def rejections(self, cursor: str | None) -> Page[Rejection]:
        """Return a page of the claims that their messages did not support."""
        with self._reading() as tx:
            return pages.rejected(tx, cursor)

    def upload(
        self,
        paths: Sequence[Path],
        options: Mapping[str, str | None],
        progress: Progress,
        check: Callable[[str], object],
    ) -> ImportSummary:
        """Import files for a caller who may write to only some scopes.

        `check` is called with each scope that the files name, and refuses one by raising.
        """
        ledger = _CheckedLedger(**vars(self._engine.ledger(self._scope)), check=check)
        return Importer(ledger, progress, **options).run(paths, dry_run=False)

    def _reading(self) -> AbstractContextManager[Transaction]:
        return self._engine.read_extracted(self._scope)


@dataclass(frozen=True)
class _CheckedLedger(Ledger):
    """A ledger that checks its scope when it is made.

    An import copies it for each scope that a file names, in a first pass that writes nothing. So a
    refusal changes nothing.
    """

    check: Callable[[str], object]

    def __post_init__(self) -> None:
        self.check(self.scope)
