"""A store's record of what it has sent to other stores.

An erased scope leaves no row, and neither does its revoked key. So a later move could not tell what
this store has erased from what the target got elsewhere. Each mark is keyed by a hash that only a
holder of the data has, so the marks say nothing once the data is gone from both stores.
"""

import hmac
from collections.abc import Iterable

from sqlalchemy import select

from bethink.storage.database import Database
from bethink.storage.schema import NO_SCOPE, tombstones
from bethink.storage.transaction import Transaction


def mark(secret: bytes, name: str) -> str:
    return hmac.digest(secret, name.encode(), "sha256")[:16].hex()


def load(database: Database) -> set[str]:
    statement = select(tombstones.c.mark).where(tombstones.c.scope == NO_SCOPE)
    with database.begin(writing=False) as connection:
        return set(connection.scalars(statement))


def record(database: Database, marks: Iterable[str]) -> None:
    marks = set(marks)
    with database.begin(writing=True) as connection:
        tx = Transaction(connection, NO_SCOPE)
        known = {row.mark for row in tx.among(tx.select(tombstones), tombstones.c.mark, marks)}
        tx.insert(tombstones, ({"mark": each, "seq": 0} for each in marks - known))
