"""The queue of work that follows a write.

A job is added in the transaction of its entry and removed in the transaction of its result, so it
survives any interruption and takes effect once, even when two processes both do the work.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from sqlalchemy import and_, bindparam, or_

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
