"""Leases, by which workers keep off one another's jobs.

A lease only saves work: a job takes effect once whoever does it. Its holder renews it, so that of a
worker that died soon lapses. It is timed by the database's clock, since those of hosts differ.

No statement here takes a scope's head or waits for a row, so none can deadlock with a writer.
"""

import logging
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy import or_

from bethink.errors import StoreError
from bethink.storage.database import Database
from bethink.storage.jobs import Queue
from bethink.storage.schema import jobs
from bethink.storage.transaction import Condition, Row, Transaction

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
