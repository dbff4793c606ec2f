"""Entries that are about the scope itself, such as an attribute of the user's own."""

from collections.abc import Mapping
from typing import Any

from bethink.ledger import chain
from bethink.ledger.chain import Entry, Kind
from bethink.storage.schema import entries
from bethink.storage.transaction import Transaction, scoped

_THE_SCOPE = 0  # no message has this number, and the index of targets finds it at once
_ALL = scoped(entries).where(entries.c.target == _THE_SCOPE)


def append(tx: Transaction, payload: Mapping[str, Any]) -> None:
    chain.append(tx, [Entry(Kind.DECLARATION, payload, _THE_SCOPE)])


def load(tx: Transaction) -> list[Entry]:
    """Oldest first."""
    return [chain.decode(row) for row in sorted(tx.all(_ALL), key=lambda row: row.seq)]
