"""What the inspector reads of a `Memory` beyond its verbs. It is not public."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any

from bethink.errors import InputError
from bethink.extraction.grounding import Rejection
from bethink.knowledge.beliefs import observations
from bethink.knowledge.events import Event
from bethink.memory.base import Handle
from bethink.memory.beliefs import Believing
from bethink.memory.engine import Engine
from bethink.memory.inspection import beliefs, pages
from bethink.memory.inspection.beliefs import Asked, Move, Overview, Point, Story, Survey
from bethink.memory.inspection.pages import Conversation, Timeline, Told
from bethink.nlp.dates import timestamps
from bethink.progress import Progress
from bethink.storage.db.jobs import EXTRACTION, FailedJob
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Page
from bethink.transfer.importers.importer import Import, ImportSummary

# MERGED memory/inspection: What the inspector reads of a `Memory` beyond its verbs. It is not public.

__all__ = ["Asked", "Inspection", "Move", "Point", "Story", "Told"]


class Inspection:
    """A moment is one that `moment` gave, and a cursor is that of the page before."""

    def __init__(self, memory: Handle) -> None:
        self._memory, self._engine, self._scope = memory, memory._engine, memory.scope

    @property
    def has_llm(self) -> bool:
        return self._engine.meter is not None

    @property
    def zone(self) -> tzinfo:
        """The time zone in which every day that is given to these methods begins and ends."""
        return self._engine.zone

    def moment(self, day: str | None) -> datetime:
        """The end of that day, or now."""
        zone = self._engine.zone
        return timestamps.aware(day or datetime.now(zone), zone, end_of_day=True)

    def is_day_to_come(self, moment: datetime) -> bool:
        return moment.astimezone(self.zone).date() > datetime.now(self.zone).date()

    def acting_time(self, moment: datetime) -> datetime:
        """Return the time of an observation that is made on a page that shows this moment."""
        if self.is_day_to_come(moment):
            raise InputError("Nothing can be recorded for a day to come. Go back to today's page.")
        return min(moment, self.moment(None))

    def correcting_time(
        self, moment: datetime, entity: str, attribute: str, value: str
    ) -> datetime:
        """Return the time of a correction of the value that held at this moment.

        A correction takes back the value's last spell before it. So it is dated as late as it can
        be, to reach all that was said of this spell, but before the value's next one.
        """
        at = self.acting_time(moment)
        subject = Believing(self._engine, self._scope).subject(entity, attribute, None)
        if (again := beliefs.next_spell(subject, value, timestamps.microseconds(at))) is None:
            return self.moment(None)
        return timestamps.from_microseconds(again - 1).astimezone(self.zone)

    def is_empty(self) -> bool:
        with self._engine.database.read(self._scope) as tx:
            return not tx.head.seq

    def is_behind(self) -> bool:
        """Whether some messages are still to be read for beliefs."""
        with self._engine.database.read(self._scope) as tx:
            return bool(EXTRACTION.next(tx, 1))

    def everyone(self, moment: datetime, text: str | None, cursor: str | None) -> Overview:
        with self._reading() as tx:
            return Survey(tx, timestamps.microseconds(moment)).everyone(text, cursor)

    def entity(self, moment: datetime, name: str, cursor: str | None) -> Overview:
        with self._reading() as tx:
            return Survey(tx, timestamps.microseconds(moment)).one(name, cursor)

    def story(self, moment: datetime, asked: Asked) -> Story:
        asked = asked._replace(attribute=observations.attribute(asked.attribute))
        with self._reading() as tx:
            return beliefs.tell(tx, asked, timestamps.microseconds(moment))

    def conversation(self, seq: int) -> Conversation:
        with self._reading() as tx:
            return pages.conversation(tx, seq)

    def messages(
        self, kinds: Sequence[str] | None, entity: str | None, cursor: str | None, **filters: Any
    ) -> Page[Told]:
        with self._reading() as tx:
            return Timeline(tx, self._engine.zone, entity, filters).messages(kinds, cursor)

    def events(self, entity: str | None, cursor: str | None, **filters: Any) -> Page[Event]:
        with self._reading() as tx:
            return Timeline(tx, self._engine.zone, entity, filters).events(cursor)

    def recall(
        self, query: str, budget: int, day: str | None, cursor: str | None
    ) -> pages.Explained:
        """The context is that of `Memory.recall`, with the day as its `as_of`."""
        engine = self._engine
        request = self._memory._request(query, now=None, as_of=day or None, also=(), filters={})
        recalled = engine.retriever.compose(engine.prepare(request), budget)
        with engine.database.read(self._scope) as tx:
            return pages.explain(tx, recalled, engine.count, cursor)

    def procedure(self, named: str, versions: str | None, runs: str | None) -> pages.Record:
        with self._reading() as tx:
            return pages.record(tx, named, versions, runs)

    def failed(self, cursor: str | None) -> Page[FailedJob]:
        with self._reading() as tx:
            return pages.failed(tx, cursor)

    def rejected(self, cursor: str | None) -> Page[Rejection]:
        with self._reading() as tx:
            return pages.rejected(tx, cursor)

    def upload(
        self,
        paths: Sequence[Path],
        options: Mapping[str, str | None],
        progress: Progress,
        check: Callable[[str], object],
    ) -> ImportSummary:
        """As `Memory.import_files`. `check` is given each scope, and refuses one by raising."""
        # late: it loads every format

        return take(self._engine, self._scope, paths, options, progress, check)

    @contextmanager
    def _reading(self) -> Iterator[Transaction]:
        """Beside a drainer, it waits for no backlog."""
        if self._engine.may_wait([self._scope]):
            self._engine.extract(self._scope)
        with self._engine.database.read(self._scope) as tx:
            yield tx


# MERGED inspecting/uploads: An import on behalf of someone who may write only to some scopes.


@dataclass(frozen=True)
class _Confined(Ledger):
    """A file may name other scopes, whose ledgers are copies of this one, and so are checked too.

    An import's first pass makes them all and writes nothing, so a refusal changes nothing.
    """

    check: Callable[[str], object]

    def __post_init__(self) -> None:
        self.check(self.scope)


def take(
    engine: Engine,
    scope: str,
    paths: Sequence[Path],
    options: Mapping[str, str | None],
    progress: Progress,
    check: Callable[[str], object],
) -> ImportSummary:
    ledger = _Confined(**vars(engine.ledger(scope)), check=check)
    return Import(ledger, progress, **options).run(paths, dry_run=False)
