"""The storage side of moving to another store: copy the rows, and record what was sent.

An erased scope leaves no row, and neither does its revoked key. Without a record, a later move
could not tell what this store has erased from what the target got elsewhere. So a move leaves marks
in the source. Each is keyed by a hash that only a holder of the data has, so the marks reveal
nothing once the data is gone from both stores.
"""

import hmac
from collections.abc import Iterable, Iterator, Sequence

from sqlalchemy import LargeBinary, Table, select, tuple_

from bethink.storage.db import keys, schema
from bethink.storage.db.database import Database
from bethink.storage.db.schema import NO_SCOPE, tombstones
from bethink.storage.db.transaction import Row, Transaction

_PAGE_ROWS = 1000
_PAGE_ROWS_WITH_BLOBS = 64


def copy_scope(source: Transaction, target: Transaction) -> None:
    """Replace everything in the target's scope with the rows of the source's."""
    for table in schema.scope_data_tables():
        target.delete(table)
        for rows in _iter_pages(source, table):
            target.insert(table, (row._asdict() for row in rows))
    target.set_head(**vars(source.head))
    target.start_epoch(destroying=True)


def copy_keys(source: Database, target: Database) -> None:
    """Copy all the access keys. A key that either store has revoked is revoked in the target."""
    keys.merge(target, keys.find(source))


def make_mark(secret: bytes, name: str) -> str:
    """Return the mark for a scope's name or a key's id, keyed by an entry's hash or the key's."""
    return hmac.digest(secret, name.encode(), "sha256")[:16].hex()


def load_marks(database: Database) -> set[str]:
    """Return the marks of everything that the store has sent to other stores."""
    statement = select(tombstones.c.mark).where(tombstones.c.scope == NO_SCOPE)
    with database.begin(writing=False) as connection:
        return set(connection.scalars(statement))


def record_marks(database: Database, marks: Iterable[str]) -> None:
    """Store marks, except for those that are already stored."""
    marks = set(marks)
    with database.begin(writing=True) as connection:
        tx = Transaction(connection, NO_SCOPE)
        stored = {row.mark for row in tx.where_in(tx.select(tombstones), tombstones.c.mark, marks)}
        tx.insert(tombstones, ({"mark": each, "seq": 0} for each in marks - stored))


def _iter_pages(tx: Transaction, table: Table) -> Iterator[Sequence[Row]]:
    """Yield all the scope's rows of a table, a page at a time, in the order of its key."""
    _scope, *key = table.primary_key.columns
    has_blobs = any(isinstance(column.type, LargeBinary) for column in table.c)
    page_rows = _PAGE_ROWS_WITH_BLOBS if has_blobs else _PAGE_ROWS
    first_page = next_page = tx.select(table).order_by(*key).limit(page_rows)
    while rows := tx.all(next_page):
        yield rows
        last_key = tuple(rows[-1]._mapping[column] for column in key)
        next_page = first_page.where(tuple_(*key) > last_key)
