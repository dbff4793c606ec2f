"""The queue of work that follows a write.

A job is added in the transaction of its entry and removed in the transaction of its result, so it
survives any interruption and takes effect once, even when two processes both do the work.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from sqlalchemy import and_, bindparam

from bethink.storage.schema import TRIED, jobs
from bethink.storage.transaction import Condition, Select, Transaction, scoped


@dataclass(frozen=True)
class Queue:
    """The jobs of one kind. Each is known by the sequence number of its entry."""

    kind: str
    most_attempts: int = 3
    is_shared: bool = False
    """Whether several workers may work on one scope's queue at once."""
    among: Sequence[int] | None = None

    def only(self, seqs: Sequence[int]) -> Self:
        """The same queue, in which only these are due."""
        return replace(self, among=seqs)

    @property
    def due(self) -> Condition:
        due = (jobs.c.kind == self.kind) & (jobs.c.attempts < self.most_attempts)
        return due if self.among is None else due & jobs.c.seq.in_(self.among)

    @property
    def parked(self) -> Condition:
        return and_(jobs.c.kind == self.kind, TRIED, jobs.c.attempts >= self.most_attempts)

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

    def pending(self, tx: Transaction) -> int:
        return tx.count(jobs, self.due)

    def failed(self, tx: Transaction) -> int:
        return tx.count(jobs, self.parked)

    def an_error(self, tx: Transaction) -> str | None:
        """Why one of the failed jobs failed."""
        row = tx.first(tx.select(jobs, "error").where(self.parked))
        return row.error if row else None


EXTRACTION = Queue("extract")  # a message is read in the light of those before it
EMBEDDING = Queue("embed", is_shared=True)
ENRICHMENT = Queue("enrich", most_attempts=5)  # one request at a time keeps to the token cap
QUEUES = (EXTRACTION, EMBEDDING, ENRICHMENT)
