"""What is derived from messages, and is written in the same transaction as their entries."""

import json
from collections.abc import Iterable, Sequence
from typing import Protocol

from bethink.language.terms import fold
from bethink.language.times import microseconds
from bethink.ledger.messages import load
from bethink.ledger.records import StoredMessage
from bethink.ledger.sessions import is_unnamed
from bethink.storage.schema import messages
from bethink.storage.transaction import Transaction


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


class Catalogue:
    """Finds messages by id and by filter."""

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        rows = (
            {
                "seq": message.seq,
                "id": message.id,
                "at": microseconds(message.at),
                "speaker": fold(message.speaker),
                "role": message.role,
                "actor": fold(message.actor),
                "session": message.session,
                "unnamed": is_unnamed(message.session),
                "metadata": json.dumps(message.metadata, ensure_ascii=False)
                if message.metadata
                else None,
            }
            for message in stored
        )
        tx.insert(messages, rows)

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        return tx.delete_among(messages, messages.c.seq, seqs)

    def clear(self, tx: Transaction) -> int:
        return tx.delete(messages)
