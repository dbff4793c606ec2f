"""The queues of work that follows a write, and the leases by which workers share them.

A job is added in the transaction of its entry and removed in the transaction of its result, so it
survives any interruption and takes effect once, even when two processes both do the work.

A lease therefore only avoids duplicate work. A read may even do a few pending jobs itself while a
worker has them leased. A worker keeps renewing its lease, so the lease of one that died soon
expires. Leases are timed by the database's clock, because the clocks of hosts differ. No lease
statement locks a scope's head or waits for a row, so none can deadlock with a writer.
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
from bethink.storage.db.schema import JOB_WAS_ATTEMPTED, jobs
from bethink.storage.db.transaction import Condition, Row, Select, Transaction, scoped_select

logger = logging.getLogger("bethink")

LEASE_SECONDS = 30.0
"""How long a lease lasts unless it is renewed."""

LLM_ERROR_PREFIX = "The LLM failed on this message. "
"""The start of the stored error of every LLM attempt that counts against a message."""

# Version 0.1 counted outages as attempts too. Of the errors that it stored, these are not outages.
_LEGACY_ERROR_PREFIXES = ("The model's reply was", "The model refused", "The prompt is too long")
_WORKER_DIED = "The worker died on this job each time. Check its memory."


@dataclass(frozen=True)
class FailedJob:
    """A job that has used up all its attempts."""

    seq: int
    kind: str
    attempts: int
    error: str | None


@dataclass(frozen=True)
class Backlog:
    """The numbers of jobs of one kind in the whole store."""

    kind: str
    """One of "extract", "reread", "embed" and "enrich"."""
    pending: int
    leased: int
    """How many of the pending jobs a worker currently holds."""
    failed: int
    done: int
    """How many jobs this process has finished in the background."""


@dataclass(frozen=True)
class JobQueue:
    """The jobs of one kind. A job is identified by the sequence number of its message.

    A job is pending until it is removed, or until it has used up its attempts and so has failed.
    """

    kind: str
    max_attempts: int = 3
    is_shared: bool = False
    """Whether several workers may work on one scope's queue at once."""
    allowed_seqs: Sequence[int] | None = None
    """If given, only these jobs count as pending."""
    counted_errors: tuple[str, ...] = ()
    """If given, a job's attempts count only if its error begins with one of these."""

    def restricted_to(self, seqs: Sequence[int]) -> Self:
        """Return a view of this queue in which only the given jobs are pending."""
        return replace(self, allowed_seqs=seqs)

    def add(self, tx: Transaction, seqs: Iterable[int]) -> None:
        """Add a job for each message."""
        tx.insert(jobs, ({"kind": self.kind, "seq": seq, "attempts": 0} for seq in seqs))

    def next_seqs(self, tx: Transaction, limit: int) -> list[int]:
        """Return the first pending jobs in order, whether or not they are leased."""
        return [row.seq for row in tx.all(self._select_next, limit=limit)]

    def next_with_attempts(
        self, tx: Transaction, attempts: int, after: int, limit: int
    ) -> list[int]:
        """Return the first jobs later than `after` that have failed exactly `attempts` times."""
        conditions = (self.is_own, jobs.c.attempts == attempts, jobs.c.seq > after)
        statement = tx.select(jobs, "seq").where(*conditions).order_by(jobs.c.seq)
        return [row.seq for row in tx.all(statement.limit(limit))]

    def remove(self, tx: Transaction, seqs: Iterable[int]) -> list[int]:
        """Remove jobs, and return those that were still queued, in order.

        The caller should store results only for these, since another process has done the rest.
        """
        statement = tx.select(jobs, "seq").where(self.is_own)
        present = [row.seq for row in tx.where_in(statement, jobs.c.seq, seqs)]
        tx.delete_where_in(jobs, jobs.c.seq, present, self.is_own)
        return sorted(present)

    def clear(self, tx: Transaction) -> None:
        """Remove all of the scope's jobs of this kind."""
        tx.delete(jobs, self.is_own)

    def record_failure(self, tx: Transaction, seq: int, error: str) -> None:
        """Use up one of a job's attempts, and store its error."""
        tx.update(jobs, self.is_own, jobs.c.seq == seq, attempts=jobs.c.attempts + 1, error=error)

    def reset_attempts(self, tx: Transaction) -> None:
        """Give every job all its attempts again."""
        tx.update(jobs, self.is_own, jobs.c.attempts > 0, attempts=0, error=None)

    def refund_attempts(self, tx: Transaction) -> None:
        """Give back the attempts that do not count, because the error was not the job's fault."""
        tx.update(jobs, self._is_refundable, attempts=0, error=None)

    def has_refundable_attempts(self, tx: Transaction) -> bool:
        """Return whether `refund_attempts` would change any job."""
        return bool(tx.count(jobs, self._is_refundable))

    def replace_errors(self, tx: Transaction, error: str) -> None:
        """Replace the error of every job that has one."""
        tx.update(jobs, self.is_own, jobs.c.error.is_not(None), error=error)

    def count_pending(self, tx: Transaction) -> int:
        """Count the scope's pending jobs."""
        return tx.count(jobs, self.is_pending)

    def count_failed(self, tx: Transaction) -> int:
        """Count the scope's failed jobs."""
        return tx.count(jobs, self.is_failed)

    def latest_failed(self, tx: Transaction, *, before: int, limit: int) -> list[FailedJob]:
        """Return the failed jobs of messages before a sequence number, latest first."""
        earlier = tx.select(jobs, *FailedJob.__dataclass_fields__).where(jobs.c.seq < before)
        statement = earlier.where(self.is_failed).order_by(jobs.c.seq.desc()).limit(limit)
        return [FailedJob(*row) for row in tx.all(statement)]

    def any_error(self, tx: Transaction) -> str | None:
        """Return the error of any one failed job, or None if no job has failed."""
        row = tx.first(tx.select(jobs, "error").where(self.is_failed))
        return row.error if row else None

    @property
    def is_own(self) -> Condition:
        """Return the SQL condition that a job belongs to this queue."""
        return jobs.c.kind == self.kind

    @property
    def is_pending(self) -> Condition:
        """Return the SQL condition that a job is pending in this queue."""
        pending = self.is_own & ~self._is_out_of_attempts
        return pending if self.allowed_seqs is None else pending & jobs.c.seq.in_(self.allowed_seqs)

    @property
    def is_failed(self) -> Condition:
        """Return the SQL condition that a job of this queue has failed for good."""
        return and_(self.is_own, JOB_WAS_ATTEMPTED, self._is_out_of_attempts)

    @property
    def _is_refundable(self) -> Condition:
        return and_(self.is_own, JOB_WAS_ATTEMPTED, ~self._is_at_fault)

    @property
    def _is_out_of_attempts(self) -> Condition:
        is_at_limit = jobs.c.attempts >= self.max_attempts
        return is_at_limit & self._is_at_fault if self.counted_errors else is_at_limit

    @property
    def _is_at_fault(self) -> Condition:
        return or_(jobs.c.error.is_(None), *map(jobs.c.error.startswith, self.counted_errors))

    @cached_property
    def _select_next(self) -> Select:
        pending = scoped_select(jobs, "seq").where(self.is_pending)
        return pending.order_by(jobs.c.seq).limit(bindparam("limit"))


EXTRACTION = JobQueue("extract")
"""The built-in extractor's queue. It is not shared, since each message depends on earlier ones."""

REREADING = JobQueue("reread")
"""The messages that an earlier version of the extractor read. No read waits for these."""

EMBEDDING = JobQueue("embed", is_shared=True)
"""The encoder's queue."""

ENRICHMENT = JobQueue(
    "enrich", max_attempts=5, counted_errors=(LLM_ERROR_PREFIX, *_LEGACY_ERROR_PREFIXES)
)
"""The LLM's queue. It is not shared, so no batch is paid for twice and the token cap holds."""

QUEUES = (EXTRACTION, REREADING, EMBEDDING, ENRICHMENT)


@contextmanager
def lease_jobs(
    database: Database, scope: str, queue: JobQueue, limit: int, *, isolate_expired: bool = False
) -> Iterator[list[int]]:
    """Lease the first free jobs of a queue for the duration of the block. There may be none.

    Args:
        isolate_expired: Whether a job whose last lease expired is leased alone, and loses an
            attempt. A job that kills its worker every time then ends up as failed.
    """
    lease = _Lease(database, scope, queue)
    if not (seqs := lease.acquire(limit, isolate_expired)):
        yield []
        return
    done = threading.Event()
    renewer = threading.Thread(
        target=lease.renew_until, args=(done,), name="bethink lease", daemon=True
    )
    renewer.start()
    try:
        yield seqs
    finally:
        done.set()
        renewer.join()
        lease.release()


def count_backlog(database: Database, done: Mapping[str, int]) -> list[Backlog]:
    """Return the backlog of each queue over all scopes. `done` has this process's own counts."""
    backlogs = []
    with database.begin(writing=False) as connection:
        is_leased = ~_is_free(database.now(connection))
        for queue in QUEUES:
            conditions = (queue.is_pending, queue.is_pending & is_leased, queue.is_failed)
            counts = select(*(func.count().filter(condition) for condition in conditions))
            pending, leased, failed = tuple(connection.execute(counts.select_from(jobs)).one())
            backlogs.append(Backlog(queue.kind, pending, leased, failed, done[queue.kind]))
    return backlogs


def iter_waiting_queues(
    database: Database, queues: Sequence[JobQueue], scopes: Sequence[str] | None
) -> Iterator[tuple[str, JobQueue]]:
    """Yield each scope and queue that has a free, pending job, once. None means all scopes.

    Each step takes the same time however many jobs the queue has.
    """
    queue_by_kind, key = {queue.kind: queue for queue in queues}, (jobs.c.scope, jobs.c.kind)
    is_pending = or_(*(queue.is_pending for queue in queues))
    first = select(*key).where(is_pending).order_by(*key).limit(1)
    if scopes is not None:
        first = first.where(jobs.c.scope.in_(scopes))
    last = ("", "")
    while True:
        with database.begin(writing=False) as connection:
            following = first.where(tuple_(*key) > last, _is_free(database.now(connection)))
            if (row := connection.execute(following).first()) is None:
                return
        last = (row.scope, row.kind)
        yield row.scope, queue_by_kind[row.kind]


def list_jobs(
    tx: Transaction, within: Callable[[Table], Sequence[Condition]]
) -> set[tuple[str, int]]:
    """Return the kind and sequence number of each job that meets the conditions from `within`."""
    return {(row.kind, row.seq) for row in tx.all(tx.select(jobs).where(*within(jobs)))}


def _is_free(now: int) -> Condition:
    return or_(jobs.c.leased_until.is_(None), jobs.c.leased_until <= now)


@dataclass(frozen=True)
class _Lease:
    """One worker's hold on some jobs of one scope's queue."""

    database: Database
    scope: str
    queue: JobQueue
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def acquire(self, limit: int, isolate_expired: bool) -> list[int]:
        """Lease the first free jobs, and return their sequence numbers."""
        queue = self.queue
        with self._transaction() as (tx, now):
            rows = self._lock_jobs(tx, limit, queue.is_pending, _is_free(now))
            if not rows or not (queue.is_shared or self._is_only_worker(tx, rows, now)):
                return []
            if isolate_expired and rows[0].leased_until is not None:
                rows = rows[:1]
                queue.record_failure(tx, rows[0].seq, _WORKER_DIED)
            self._write_lease(tx, rows, now, LEASE_SECONDS)
        return [row.seq for row in rows]

    def renew_until(self, done: threading.Event) -> None:
        """Keep renewing the lease until the event is set."""
        while not done.wait(LEASE_SECONDS / 3):
            self._set_duration(LEASE_SECONDS)

    def release(self) -> None:
        """Free the leased jobs that are still queued."""
        self._set_duration(None)

    def _set_duration(self, seconds: float | None) -> None:
        is_held = (self.queue.is_own, jobs.c.leased_until.is_not(None), jobs.c.lease == self.token)
        try:
            with self._transaction() as (tx, now):
                self._write_lease(tx, self._lock_jobs(tx, None, *is_held), now, seconds)
        except StoreError as error:  # Nothing is lost if the lease simply expires.
            logger.warning("A lease on some jobs could not be updated, and will expire. %s", error)

    def _is_only_worker(self, tx: Transaction, rows: Sequence[Row], now: int) -> bool:
        """Return whether no other worker holds a lease on the queue, or is acquiring one.

        One that is acquiring a lease at this moment has locked the first job, so `rows` lacks it.
        """
        leased = tx.count(jobs, self.queue.is_own, jobs.c.leased_until > now)
        return not leased and self.queue.next_seqs(tx, len(rows)) == [row.seq for row in rows]

    def _lock_jobs(
        self, tx: Transaction, limit: int | None, *conditions: Condition
    ) -> Sequence[Row]:
        statement = tx.select(jobs, "seq", "leased_until").where(*conditions).order_by(jobs.c.seq)
        return tx.all(statement.limit(limit).with_for_update(skip_locked=True))

    def _write_lease(
        self, tx: Transaction, rows: Sequence[Row], now: int, seconds: float | None
    ) -> None:
        """Lease the locked rows for some seconds, or free them if `seconds` is None."""
        token, until = (None, None) if seconds is None else (self.token, now + int(seconds * 1e6))
        if rows:
            is_locked = jobs.c.seq.in_([row.seq for row in rows])
            tx.update(jobs, self.queue.is_own, is_locked, lease=token, leased_until=until)

    @contextmanager
    def _transaction(self) -> Iterator[tuple[Transaction, int]]:
        """Yield a write transaction that does not lock the scope's head, and the current time."""
        with self.database.begin(writing=True) as connection:
            yield Transaction(connection, self.scope), self.database.now(connection)
