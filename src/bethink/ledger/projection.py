"""What is derived from messages, and is written in the same transaction as their entries."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, Protocol

from sqlalchemy import Table

from bethink.language.terms import fold
from bethink.language.times import microseconds
from bethink.ledger.messages import load
from bethink.ledger.records import StoredMessage
from bethink.ledger.sessions import is_unnamed
from bethink.storage.schema import messages
from bethink.storage.transaction import Transaction

Rows = Iterable[Mapping[str, object]]


class Projection(Protocol):
    """A function of each message's present state: a revised message is dropped and added again."""

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None: ...

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Remove all that came of these messages, and count the rows."""

    def clear(self, tx: Transaction) -> int:
        """Remove everything, and count the rows."""


def reproject(tx: Transaction, seqs: Iterable[int], projections: Sequence[Projection]) -> None:
    """Derive anew what comes of these messages."""
    stored = load(tx, set(seqs))
    for projection in projections:
        projection.drop(tx, list(stored))
        projection.add(tx, list(stored.values()))


class Tabular(ABC):
    """A projection whose rows can be worked out without writing them, and so be checked."""

    tables: ClassVar[Sequence[Table]]

    @abstractmethod
    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]: ...

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        for table, rows in self.rows(tx, stored).items():
            tx.insert(table, rows)

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        return sum(tx.delete_among(table, table.c.seq, seqs) for table in self.tables)

    def clear(self, tx: Transaction) -> int:
        return sum(map(tx.delete, self.tables))


class Catalogue(Tabular):
    """Finds messages by id and by filter."""

    tables = (messages,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        return {messages: [_listed(each) for each in stored]}


def _listed(message: StoredMessage) -> dict[str, object]:
    return {
        "seq": message.seq,
        "id": message.id,
        "at": microseconds(message.at),
        "speaker": fold(message.speaker),
        "role": message.role,
        "actor": fold(message.actor),
        "session": message.session,
        "unnamed": is_unnamed(message.session),
        "metadata": json.dumps(message.metadata, ensure_ascii=False) if message.metadata else None,
        "kind": message.kind,
        "outcome": message.details.get("outcome"),
    }
