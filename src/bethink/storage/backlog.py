"""The jobs of all scopes: where the next is, and how many there are."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import func, or_, select, tuple_

from bethink.storage import leases
from bethink.storage.database import Database
from bethink.storage.jobs import QUEUES, Queue
from bethink.storage.schema import jobs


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
        held = ~leases.free_at(database.now(connection))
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
            following = first.where(tuple_(*key) > last, leases.free_at(database.now(connection)))
            if (row := connection.execute(following).first()) is None:
                return
        last = (row.scope, row.kind)
        yield row.scope, kinds[row.kind]
