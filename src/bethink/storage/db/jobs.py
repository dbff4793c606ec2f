"""The queue of work that follows a write.

A job is added in the transaction of its entry and removed in the transaction of its result, so it
survives any interruption and takes effect once, even when two processes both do the work.
"""

import logging
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from sqlalchemy import Table, and_, bindparam, func, or_, select, tuple_

from bethink.errors import StoreError
from bethink.storage.db.database import Database
from bethink.storage.db.schema import TRIED, jobs
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, scoped

# MERGED storage/jobs: The queue of work that follows a write.
#
# A job is added in the transaction of its entry and removed in the transaction of its result, so it
# survives any interruption and takes effect once, even when two processes both do the work.


@dataclass(frozen=True)
class FailedJob:
    seq: int
    kind: str
    attempts: int
    error: str | None


@dataclass(frozen=True)
class Queue:
    """The jobs of one kind. Each is known by the sequence number of its entry."""

    kind: str
    most_attempts: int = 3
    is_shared: bool = False
    """Whether several workers may work on one scope's queue at once."""
    among: Sequence[int] | None = None
    own_errors: tuple[str, ...] = ()
    """If given, a job's attempts count only if its error begins with one of these."""

    def only(self, seqs: Sequence[int]) -> Self:
        """The same queue, in which only these are due."""
        return replace(self, among=seqs)

    @property
    def due(self) -> Condition:
        due = (jobs.c.kind == self.kind) & ~self._is_given_up
        return due if self.among is None else due & jobs.c.seq.in_(self.among)

    @property
    def parked(self) -> Condition:
        return and_(jobs.c.kind == self.kind, TRIED, self._is_given_up)

    @property
    def refundable(self) -> Condition:
        return and_(jobs.c.kind == self.kind, TRIED, ~self._is_to_blame)

    @property
    def _is_given_up(self) -> Condition:
        is_spent = jobs.c.attempts >= self.most_attempts
        return is_spent & self._is_to_blame if self.own_errors else is_spent

    @property
    def _is_to_blame(self) -> Condition:
        return or_(jobs.c.error.is_(None), *map(jobs.c.error.startswith, self.own_errors))

    def add(self, tx: Transaction, seqs: Iterable[int]) -> None:
        tx.insert(jobs, ({"kind": self.kind, "seq": seq, "attempts": 0} for seq in seqs))

    def next(self, tx: Transaction, limit: int) -> list[int]:
        return [row.seq for row in tx.all(self._next, most=limit)]

    @cached_property
    def _next(self) -> Select:
        return scoped(jobs, "seq").where(self.due).order_by(jobs.c.seq).limit(bindparam("most"))

    def tried(self, tx: Transaction, attempts: int, after: int, limit: int) -> list[int]:
        """The next of those that have failed just so often."""
        these = (jobs.c.kind == self.kind, jobs.c.attempts == attempts, jobs.c.seq > after)
        statement = tx.select(jobs, "seq").where(*these).order_by(jobs.c.seq)
        return [row.seq for row in tx.all(statement.limit(limit))]

    def remove(self, tx: Transaction, seqs: Iterable[int]) -> list[int]:
        """Gives those that were still there, and so are the caller's to finish."""
        statement = tx.select(jobs, "seq").where(jobs.c.kind == self.kind)
        found = [row.seq for row in tx.among(statement, jobs.c.seq, seqs)]
        tx.delete_among(jobs, jobs.c.seq, found, jobs.c.kind == self.kind)
        return sorted(found)

    def clear(self, tx: Transaction) -> None:
        tx.delete(jobs, jobs.c.kind == self.kind)

    def fail(self, tx: Transaction, seq: int, error: str) -> None:
        this = (jobs.c.kind == self.kind, jobs.c.seq == seq)
        tx.update(jobs, *this, attempts=jobs.c.attempts + 1, error=error)

    def revive(self, tx: Transaction) -> None:
        """Give every job all its attempts again."""
        tx.update(jobs, jobs.c.kind == self.kind, jobs.c.attempts > 0, attempts=0, error=None)

    def refund(self, tx: Transaction) -> None:
        """Give back the attempts that do not count, because the error was not the job's own."""
        tx.update(jobs, self.refundable, attempts=0, error=None)

    def is_owed_a_refund(self, tx: Transaction) -> bool:
        """Return whether `refund` would change any job."""
        return bool(tx.count(jobs, self.refundable))

    def replace_errors(self, tx: Transaction, error: str) -> None:
        """Replace the error of every job that has one."""
        tx.update(jobs, jobs.c.kind == self.kind, jobs.c.error.is_not(None), error=error)

    def latest_failed(self, tx: Transaction, *, before: int, limit: int) -> list[FailedJob]:
        """Return the jobs that were given up, for entries before a number, latest first."""
        failed = tx.select(jobs, *FailedJob.__dataclass_fields__).where(jobs.c.seq < before)
        statement = failed.where(self.parked).order_by(jobs.c.seq.desc()).limit(limit)
        return [FailedJob(*row) for row in tx.all(statement)]

    def pending(self, tx: Transaction) -> int:
        return tx.count(jobs, self.due)

    def failed(self, tx: Transaction) -> int:
        return tx.count(jobs, self.parked)

    def an_error(self, tx: Transaction) -> str | None:
        """Why one of the failed jobs failed."""
        row = tx.first(tx.select(jobs, "error").where(self.parked))
        return row.error if row else None


LLM_FAILED = "The LLM failed on this message. "
"""Begins the stored error of every attempt that counts against a message."""
# Version 0.1 counted outages as attempts too. Of the errors that it stored, these tell of none.
_OLDER_OWN_ERRORS = ("The model's reply was", "The model refused", "The prompt is too long")

EXTRACTION = Queue("extract")  # a message is read in the light of those before it
EMBEDDING = Queue("embed", is_shared=True)
# It is not shared, since one request at a time keeps to the token cap.
ENRICHMENT = Queue("enrich", most_attempts=5, own_errors=(LLM_FAILED, *_OLDER_OWN_ERRORS))
QUEUES = (EXTRACTION, EMBEDDING, ENRICHMENT)


# MERGED storage/leases: Leases, by which workers keep off one another's jobs.
#
# A lease only saves work: a job takes effect once whoever does it. Its holder renews it, so that of a
# worker that died soon lapses. It is timed by the database's clock, since those of hosts differ.
#
# No statement here takes a scope's head or waits for a row, so none can deadlock with a writer.

logger = logging.getLogger("bethink")

SECONDS = 30.0
_DIED = "The worker died on this job each time. Check its memory."


@contextmanager
def held(
    database: Database, scope: str, queue: Queue, limit: int, *, wary: bool = False
) -> Iterator[list[int]]:
    """The first jobs that nobody holds, for as long as the block lasts. There may be none.

    If `wary`, a job whose lease lapsed is taken alone, and at the cost of an attempt. So one that
    kills its worker is found and parked.
    """
    lease = _Lease(database, scope, queue)
    if not (seqs := lease.take(limit, wary)):
        yield []
        return
    done = threading.Event()
    keeper = threading.Thread(target=lease.keep, args=(done,), name="bethink lease", daemon=True)
    keeper.start()
    try:
        yield seqs
    finally:
        done.set()
        keeper.join()
        lease.extend(None)


def free_at(now: int) -> Condition:
    return or_(jobs.c.leased_until.is_(None), jobs.c.leased_until <= now)


@dataclass(frozen=True)
class _Lease:
    database: Database
    scope: str
    queue: Queue
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def take(self, limit: int, wary: bool) -> list[int]:
        queue = self.queue
        with self._writing() as (tx, now):
            rows = self._lock(tx, limit, queue.due, free_at(now))
            if not rows or not (queue.is_shared or self._has_the_turn(tx, rows, now)):
                return []
            if wary and rows[0].leased_until is not None:
                rows = rows[:1]
                queue.fail(tx, rows[0].seq, _DIED)
            self._set(tx, rows, now, SECONDS)
        return [row.seq for row in rows]

    def keep(self, done: threading.Event) -> None:
        while not done.wait(SECONDS / 3):
            self.extend(SECONDS)

    def extend(self, seconds: float | None) -> None:
        """None gives it up. If this fails the lease lapses, and nothing is lost."""
        ours = (self._of_its_kind, jobs.c.leased_until.is_not(None), jobs.c.lease == self.token)
        try:
            with self._writing() as (tx, now):
                self._set(tx, self._lock(tx, None, *ours), now, seconds)
        except StoreError as error:
            logger.warning("A lease on some jobs is left to lapse. %s", error)

    @property
    def _of_its_kind(self) -> Condition:
        return jobs.c.kind == self.queue.kind

    def _has_the_turn(self, tx: Transaction, rows: Sequence[Row], now: int) -> bool:
        """A worker that is taking its turn this very moment has locked the first job."""
        is_held = tx.count(jobs, self._of_its_kind, jobs.c.leased_until > now)
        return not is_held and self.queue.next(tx, len(rows)) == [row.seq for row in rows]

    def _lock(self, tx: Transaction, limit: int | None, *conditions: Condition) -> Sequence[Row]:
        statement = tx.select(jobs, "seq", "leased_until").where(*conditions).order_by(jobs.c.seq)
        return tx.all(statement.limit(limit).with_for_update(skip_locked=True))

    def _set(self, tx: Transaction, rows: Sequence[Row], now: int, seconds: float | None) -> None:
        token, until = (None, None) if seconds is None else (self.token, now + int(seconds * 1e6))
        if rows:
            these = jobs.c.seq.in_([row.seq for row in rows])
            tx.update(jobs, self._of_its_kind, these, lease=token, leased_until=until)

    @contextmanager
    def _writing(self) -> Iterator[tuple[Transaction, int]]:
        with self.database.begin(writing=True) as connection:
            yield Transaction(connection, self.scope), self.database.now(connection)


# MERGED storage/backlog: The jobs of all scopes: where the next is, and how many there are.


@dataclass(frozen=True)
class Backlog:
    """The store's jobs of one kind."""

    kind: str
    """One of "extract", "embed" and "enrich"."""
    pending: int
    leased: int
    """Those of the pending that a worker has in hand."""
    failed: int
    done: int
    """How many this process has finished in the background."""


def counted(database: Database, done: Mapping[str, int]) -> list[Backlog]:
    with database.begin(writing=False) as connection:
        held = ~free_at(database.now(connection))
        counts = (
            select(*(func.count().filter(each) for each in (q.due, q.due & held, q.parked)))
            for q in QUEUES
        )
        rows = [connection.execute(each.select_from(jobs)).one() for each in counts]
    return [
        Backlog(q.kind, row[0], row[1], row[2], done[q.kind])
        for q, row in zip(QUEUES, rows, strict=True)
    ]


def waiting(
    database: Database, queues: Sequence[Queue], among: Sequence[str] | None
) -> Iterator[tuple[str, Queue]]:
    """Each scope's queue that has a free job, once. A step costs the same however long that is."""
    kinds, key = {queue.kind: queue for queue in queues}, (jobs.c.scope, jobs.c.kind)
    first = select(*key).where(or_(*(queue.due for queue in queues))).order_by(*key).limit(1)
    if among is not None:
        first = first.where(jobs.c.scope.in_(among))
    last = ("", "")
    while True:
        with database.begin(writing=False) as connection:
            following = first.where(tuple_(*key) > last, free_at(database.now(connection)))
            if (row := connection.execute(following).first()) is None:
                return
        last = (row.scope, row.kind)
        yield row.scope, kinds[row.kind]


def queued(tx: Transaction, within: Callable[[Table], Sequence[Condition]]) -> set[tuple[str, int]]:
    """Return the kind and the entry of each job, within a range of the table."""
    return {(row.kind, row.seq) for row in tx.all(tx.select(jobs).where(*within(jobs)))}
