"""The queue of work that follows a write.

A job is added in the transaction of its entry and removed in the transaction of its result, so it
survives any interruption and takes effect once, even when two processes both do the work.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from bethink.storage.schema import jobs
from bethink.storage.transaction import Transaction

MOST_ATTEMPTS = 3

_PENDING = jobs.c.attempts < MOST_ATTEMPTS


@dataclass(frozen=True)
class Queue:
    """The jobs of one kind. Each is known by the sequence number of its entry."""

    kind: str

    def add(self, tx: Transaction, seqs: Iterable[int]) -> None:
        tx.insert(jobs, ({"kind": self.kind, "seq": seq, "attempts": 0} for seq in seqs))

    def next(self, tx: Transaction, limit: int) -> list[int]:
        statement = tx.select(jobs, "seq").where(jobs.c.kind == self.kind, _PENDING)
        return [row.seq for row in tx.all(statement.order_by(jobs.c.seq).limit(limit))]

    def remove(self, tx: Transaction, seqs: Iterable[int]) -> list[int]:
        """Gives those that were still there, and so are the caller's to finish."""
        statement = tx.select(jobs, "seq").where(jobs.c.kind == self.kind)
        found = [row.seq for row in tx.among(statement, jobs.c.seq, seqs)]
        tx.delete_among(jobs, jobs.c.seq, found, jobs.c.kind == self.kind)
        return found

    def clear(self, tx: Transaction) -> None:
        tx.delete(jobs, jobs.c.kind == self.kind)

    def fail(self, tx: Transaction, seq: int, error: str) -> None:
        this = (jobs.c.kind == self.kind, jobs.c.seq == seq)
        tx.update(jobs, *this, attempts=jobs.c.attempts + 1, error=error)

    def pending(self, tx: Transaction) -> int:
        return tx.count(jobs, jobs.c.kind == self.kind, _PENDING)

    def failed(self, tx: Transaction) -> int:
        return tx.count(jobs, jobs.c.kind == self.kind, ~_PENDING)

    def an_error(self, tx: Transaction) -> str | None:
        """Why one of the failed jobs failed."""
        row = tx.first(tx.select(jobs, "error").where(jobs.c.kind == self.kind, ~_PENDING))
        return row.error if row else None


EMBEDDING = Queue("embed")
EXTRACTION = Queue("extract")
