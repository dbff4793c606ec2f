"""Retract the memories that came through the mem0 adapter once their `expiration_date` passes."""

from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import NamedTuple

from sqlalchemy import bindparam

from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY, expiration_date
from bethink.storage.db import schema
from bethink.storage.db.transaction import Transaction, batches, scoped_select
from bethink.storage.ledger import messages
from bethink.storage.ledger.ledger import _MEM0_ID, Ledger
from bethink.storage.ledger.records import StoredMessage

_EXPIRY_BATCH_MESSAGES = 500
_MAX_CACHED_SCOPES = 10_000
_WITH_EXPIRY_DATE = scoped_select(schema.messages, "seq").where(
    schema.messages.c.seq > bindparam("after"),
    schema.messages.c.metadata.contains(f'"{MEM0_EXPIRY_KEY}"'),
)


class _ExpiryScan(NamedTuple):
    """How far a scope has been searched for expiry dates, and the earliest date found."""

    epoch: str
    seq: int
    earliest_day: date


class ExpirySchedule:
    """Retracts the memories of the mem0 adapter once their `expiration_date` has passed.

    A retraction removes a message from every kind of read and destroys nothing, which is what mem0
    means by expiry. The date is a day in UTC, and the memory lasts until the end of it.

    The schedule remembers how far it has searched each scope, so a read scans only newer messages.
    """

    def __init__(self) -> None:
        self._scans: dict[str, _ExpiryScan] = {}

    def retract_expired(self, ledger: Ledger) -> None:
        """Retract every message in the ledger whose last day is over."""
        today = datetime.now(UTC).date()
        with ledger.read() as tx:
            scan = self._scans.get(ledger.scope)
            if not scan or scan.epoch != tx.head.epoch or scan.earliest_day < today:
                scan = _ExpiryScan(tx.head.epoch, 0, date.max)
            if scan.seq == tx.head.seq:
                return
            candidates = [row.seq for row in tx.all(_WITH_EXPIRY_DATE, after=scan.seq)]
            days = dict(_iter_expiry_days(tx, candidates))
            scan = _ExpiryScan(tx.head.epoch, tx.head.seq, min([scan.earliest_day, *days.values()]))
        overdue = (seq for seq, day in days.items() if day < today)
        for seqs in batches(overdue, _EXPIRY_BATCH_MESSAGES):
            with ledger.write() as tx:
                # Check again under the lock, since another process may have retracted them.
                expired = [seq for seq, day in _iter_expiry_days(tx, seqs) if day < today]
                ledger.retract_in(tx, expired, expired=True)
        if len(self._scans) >= _MAX_CACHED_SCOPES:
            self._scans.clear()
        self._scans[ledger.scope] = scan

    def drop_cache(self, scope: str) -> None:
        """Drop what is cached about a scope, including its name."""
        self._scans.pop(scope, None)


def _iter_expiry_days(tx: Transaction, seqs: list[int]) -> Iterator[tuple[int, date]]:
    """Yield the sequence number and the last day of each unretracted message that expires."""
    for batch in batches(seqs, _EXPIRY_BATCH_MESSAGES):
        for message in messages.load(tx, batch).values():
            if message.state != "retracted" and (day := _expiry_day(message)):
                yield message.seq, day


def _expiry_day(message: StoredMessage) -> date | None:
    # Other programs may use the same key for a passport or a contract, so only mem0's dates count.
    is_from_mem0 = MEM0_COLLECTION_KEY in message.metadata or _MEM0_ID.fullmatch(message.id)
    return expiration_date(message.metadata) if is_from_mem0 else None
