"""Rows from one store into another, whatever tables and columns the schema has."""

from collections.abc import Iterator, Sequence

from sqlalchemy import LargeBinary, Table, select, tuple_

from bethink.storage import schema
from bethink.storage.database import Database
from bethink.storage.schema import keys
from bethink.storage.transaction import Row, Transaction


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
