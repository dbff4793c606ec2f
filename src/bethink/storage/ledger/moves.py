"""A store's record of what it has sent to other stores.

An erased scope leaves no row, and neither does its revoked key. So a later move could not tell what
this store has erased from what the target got elsewhere. Each mark is keyed by a hash that only a
holder of the data has, so the marks say nothing once the data is gone from both stores.
"""

import hmac
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import LargeBinary, Table, select, tuple_

from bethink.storage.db import schema
from bethink.storage.db.database import Database
from bethink.storage.db.schema import NO_SCOPE, keys, tombstones
from bethink.storage.db.transaction import Row, Transaction

# MERGED storage/moves: A store's record of what it has sent to other stores.
#
# An erased scope leaves no row, and neither does its revoked key. So a later move could not tell what
# this store has erased from what the target got elsewhere. Each mark is keyed by a hash that only a
# holder of the data has, so the marks say nothing once the data is gone from both stores.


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


# MERGED storage/copying: Rows from one store into another, whatever tables and columns the schema has.


def copy_scope(original: Transaction, copy: Transaction) -> None:
    """In place of all that the copy's scope held."""
    for table in schema.metadata.sorted_tables:
        if "scope" in table.c and table is not schema.scopes:
            copy.delete(table)
            for rows in _pages(original, table):
                copy.insert(table, (row._asdict() for row in rows))
    copy.set_head(**vars(original.head))
    copy.start_epoch(destroying=True)


def copy_keys(source: Database, target: Database) -> None:
    """A key that either store has revoked is revoked in the target."""
    with source.begin(writing=False) as connection:
        originals = connection.execute(select(keys)).all()
    with target.begin(writing=True) as connection:
        there = {row.digest: row for row in connection.execute(select(keys))}
        for key in originals:
            if key.digest not in there:
                connection.execute(keys.insert(), key._asdict())
            elif key.revoked_at and not there[key.digest].revoked_at:
                same = keys.update().where(keys.c.digest == key.digest)
                connection.execute(same.values(revoked_at=key.revoked_at))


def _pages(tx: Transaction, table: Table) -> Iterator[Sequence[Row]]:
    _, *key = table.primary_key.columns
    may_be_large = any(isinstance(column.type, LargeBinary) for column in table.c)
    first = following = tx.select(table).order_by(*key).limit(64 if may_be_large else 1000)
    while rows := tx.all(following):
        yield rows
        following = first.where(tuple_(*key) > tuple(rows[-1]._mapping[each] for each in key))
