"""The work that failed, and the claims that were rejected. Both are latest first."""

from dataclasses import dataclass

from bethink import cursors
from bethink.extraction import rejections
from bethink.extraction.rejections import Rejection
from bethink.inspecting.paging import REACH, SIZE
from bethink.ledger import chain
from bethink.ledger.chain import Kind
from bethink.ledger.records import Page
from bethink.storage.jobs import QUEUES
from bethink.storage.schema import entries, jobs
from bethink.storage.transaction import Transaction


@dataclass(frozen=True)
class FailedJob:
    seq: int
    kind: str
    attempts: int
    error: str | None


def failed(tx: Transaction, cursor: str | None) -> Page[FailedJob]:
    """A page ends between two messages."""
    listed = tx.select(jobs, *FailedJob.__dataclass_fields__).where(jobs.c.seq < _end(tx, cursor))
    latest = listed.order_by(jobs.c.seq.desc()).limit(SIZE + 1)
    found = [FailedJob(*row) for queue in QUEUES for row in tx.all(latest.where(queue.parked))]
    seqs = sorted({job.seq for job in found}, reverse=True)
    shown = [job for seq in seqs[:SIZE] for job in found if job.seq == seq]
    return Page(shown, str(seqs[SIZE - 1]) if len(seqs) > SIZE else None)


def rejected(tx: Transaction, cursor: str | None) -> Page[Rejection]:
    """Only the ledger has them, so a page looks through a stretch of it and may be empty."""
    end = _end(tx, cursor)
    start = max(end - REACH, 1)
    read = tx.select(entries, "seq", "target", "payload")
    read = read.where(chain.KEPT, entries.c.kind == Kind.EXTRACTION)
    rows = tx.all(read.where(entries.c.seq.between(start, end - 1)).order_by(entries.c.seq.desc()))
    rows = [row for row in rows if b'"rejected"' in row.payload]
    start = rows[SIZE - 1].seq if len(rows) > SIZE else start
    told = {row.seq: row.target for row in rows[:SIZE]}
    found = rejections.of_messages(tx, told.values(), within=told)
    return Page(found[::-1], str(start) if start > 1 else None)


def _end(tx: Transaction, cursor: str | None) -> int:
    return min(cursors.number(cursor) or tx.head.seq + 1, tx.head.seq + 1)
