"""Retract mem0's memories once their `expiration_date` has passed.

A retraction takes a message out of every kind of read at once and destroys nothing, which is what
mem0 means by expiry. The date is a day in UTC, and the memory lasts to the end of it.
"""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime
from typing import NamedTuple

from sqlalchemy import bindparam

from bethink.ledger import messages
from bethink.ledger.ledger import Ledger
from bethink.ledger.records import StoredMessage
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY, expiration_date
from bethink.storage import schema
from bethink.storage.transaction import Transaction, batches, scoped

_BATCH = 500
_MAX_CACHED_SCOPES = 10_000
_MEM0_ID = re.compile(r"m0-[0-9a-f]{16}@.+")
_DATED = scoped(schema.messages, "seq").where(
    schema.messages.c.seq > bindparam("after"),
    schema.messages.c.metadata.contains(f'"{MEM0_EXPIRY_KEY}"'),
)


class _Checked(NamedTuple):
    """How far a scope has been searched for dates, and the earliest that is still to come."""

    epoch: str
    seq: int
    last_day: date


class ExpirySchedule:
    """Remembers what it has checked, so that a read searches only the newer messages."""

    def __init__(self) -> None:
        self._checked: dict[str, _Checked] = {}

    def retract_expired(self, ledger: Ledger) -> None:
        today = datetime.now(UTC).date()
        with ledger.reading() as tx:
            known = self._checked.get(ledger.scope)
            if not known or known.epoch != tx.head.epoch or known.last_day < today:
                known = _Checked(tx.head.epoch, 0, date.max)
            if known.seq == tx.head.seq:
                return
            days = dict(_last_days(tx, [row.seq for row in tx.all(_DATED, after=known.seq)]))
            checked = _Checked(tx.head.epoch, tx.head.seq, min([known.last_day, *days.values()]))
        for seqs in batches((seq for seq, day in days.items() if day < today), _BATCH):
            with ledger.writing() as tx:  # read again, since another process may have been first
                due = [seq for seq, day in _last_days(tx, seqs) if day < today]
                ledger.retract_in(tx, due, expired=True)
        if len(self._checked) >= _MAX_CACHED_SCOPES:
            self._checked.clear()
        self._checked[ledger.scope] = checked

    def forget(self, scope: str) -> None:
        self._checked.pop(scope, None)


def _last_days(tx: Transaction, seqs: list[int]) -> Iterator[tuple[int, date]]:
    for batch in batches(seqs, _BATCH):
        for message in messages.load(tx, batch).values():
            if message.state != "retracted" and (day := _last_day(message)):
                yield message.seq, day


def _last_day(message: StoredMessage) -> date | None:
    """Other programs may use the key for a passport or a contract, so only mem0's dates count."""
    is_from_mem0 = MEM0_COLLECTION_KEY in message.metadata or _MEM0_ID.fullmatch(message.id)
    return expiration_date(message.metadata) if is_from_mem0 else None
