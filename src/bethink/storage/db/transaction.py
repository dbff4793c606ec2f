"""Transactions on one scope. Every statement that a transaction builds is confined to its scope."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import sqlalchemy
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Table,
    bindparam,
    func,
    literal,
    select,
    true,
    tuple_,
)

from bethink.storage.db import schema

T = TypeVar("T")
Condition = ColumnElement[bool]
Row = sqlalchemy.Row[*tuple[Any, ...]]
Select = sqlalchemy.Select[*tuple[Any, ...]]

MAX_PARAMETERS = 900
"""The most values in one IN list, which is within the limit of the oldest SQLite."""

_SCOPE_PARAMETER = "own_scope"
_MAX_BATCH_WEIGHT = 5_000_000
_statements_with_in: WeakKeyDictionary[Select, dict[object, Select]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Head:
    """A scope's row in the table of scopes. Writers lock it, so sequence order is commit order."""

    seq: int = 0
    """The sequence number of the last entry."""
    hash: bytes = bytes(32)
    """The hash of the last entry."""
    epoch: str = ""
    """A token that changes whenever projections do more than grow, which makes caches stale."""
    revision: int = 0
    """The number of write transactions so far."""
    encoder: str | None = None
    probe: bytes | None = None
    """The encoder's vector for a fixed sentence, to tell it from another with the same name."""
    rebuilding: bool = False
    paused: str | None = None
    """Why the last run of LLM extraction stopped early, if it did."""


class Transaction:
    """A transaction on one scope, as `Database.read` and `Database.write` provide it."""

    def __init__(self, connection: Connection, scope: str) -> None:
        self._connection = connection
        self.scope = scope
        self.destroys_data = False
        """Whether the store's files must be scrubbed after this transaction commits."""
        rows = self.all(self.select(schema.scopes, *Head.__dataclass_fields__))
        self.head = Head(*rows[0]) if rows else Head()

    def set_head(self, **values: Any) -> None:
        """Change fields of the scope's head, both in the store and in `head`."""
        self.update(schema.scopes, **values)
        self.head = replace(self.head, **values)

    def start_epoch(self, *, destroying: bool = False) -> None:
        """Change the scope's epoch, so that every process reloads its caches of the scope.

        Args:
            destroying: Whether data was destroyed. If so, the era changes too, and the store's
                files are marked for a scrub.
        """
        self.destroys_data |= destroying
        prefix = "" if destroying else era_of(self.head.epoch)
        self.set_head(epoch=prefix + new_epoch()[len(prefix) :])

    def select(self, table: Table, *columns: str) -> Select:
        """Return a query for the named columns, or all of them, of the scope's rows in a table."""
        return scoped_select(table, *columns)

    def all(self, statement: Select, **parameters: object) -> Sequence[Row]:
        """Run a query with the values of any bound parameters, and return all its rows."""
        return self._connection.execute(
            statement, {_SCOPE_PARAMETER: self.scope, **parameters}
        ).all()

    def first(self, statement: Select) -> Row | None:
        """Run a query, and return its first row, or None if it has no rows."""
        return next(iter(self.all(statement.limit(1))), None)

    def where_in(
        self, statement: Select, column: ColumnElement[T], values: Iterable[T], **parameters: object
    ) -> Iterator[Row]:
        """Yield a query's rows in which a column has one of the values, however many there are."""
        for batch in batches(values, MAX_PARAMETERS):
            yield from self.all(_with_in_clause(statement, column), among=batch, **parameters)

    def walk(
        self, statement: Select, table: Table, *, after: int = 0, step: int = 256
    ) -> Iterator[Row]:
        """Yield a query's rows with a `seq` above `after`, in order, fetching `step` at a time."""
        ordered = statement.order_by(table.c.seq).limit(step)
        while rows := self.all(ordered.where(table.c.seq > after)):
            yield from rows
            after = rows[-1].seq

    def count(self, table: Table, *conditions: Condition) -> int:
        """Count the scope's rows that meet the conditions."""
        statement = select(func.count()).where(table.c.scope == self.scope, *conditions)
        return self._connection.execute(statement).scalar_one()

    def insert(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        """Insert rows into the scope. There may be none."""
        if scoped_rows := [{**row, "scope": self.scope} for row in rows]:
            self._connection.execute(table.insert(), scoped_rows)

    def update(self, table: Table, *conditions: Condition, **values: Any) -> int:
        """Set columns in the scope's rows that meet the conditions, and return how many did."""
        statement = table.update().where(table.c.scope == self.scope, *conditions).values(values)
        return self._connection.execute(statement).rowcount

    def delete(self, table: Table, *conditions: Condition) -> int:
        """Delete the scope's rows that meet the conditions, and return how many did."""
        statement = table.delete().where(table.c.scope == self.scope, *conditions)
        return self._connection.execute(statement).rowcount

    def delete_where_in(
        self, table: Table, column: ColumnElement[T], values: Iterable[T], *conditions: Condition
    ) -> int:
        """Delete the scope's rows in which a column has one of the values, and return how many."""
        return sum(
            self.delete(table, column.in_(batch), *conditions)
            for batch in batches(values, MAX_PARAMETERS)
        )


@cache
def scoped_select(table: Table, *columns: str) -> Select:
    """Return a query like `Transaction.select`, which can be built once and run in any scope.

    Building a statement takes longer than running it, so those that every read uses are constants.
    """
    chosen = [table.c[name] for name in columns] or table.c
    return select(*chosen).where(table.c.scope == bindparam(_SCOPE_PARAMETER))


def sorts_before(position: Sequence[int] | None, *columns: ColumnElement[int]) -> Condition:
    """Return the condition that a row's columns sort before a position. None passes every row."""
    if position is None:
        return true()
    numbers = [literal(each, BigInteger) for each in position]  # A column may be narrower.
    # The first test is implied by the second, and is the one that an index can serve.
    return (columns[0] <= numbers[0]) & (tuple_(*columns) < tuple_(*numbers))


def batches(
    items: Iterable[T], size: int, weigh: Callable[[T], int] | None = None
) -> Iterator[list[T]]:
    """Yield the items in lists of at most `size`.

    Args:
        weigh: Returns an item's size in bytes or characters. If given, a batch also ends as soon as
            it holds a few megabytes.
    """
    batch, weight = list[T](), 0
    for item in items:
        batch.append(item)
        weight += weigh(item) if weigh else 0
        if len(batch) == size or weight > _MAX_BATCH_WEIGHT:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def new_epoch() -> str:
    """Return a random epoch. A counter would repeat in a scope that is erased and refilled."""
    return secrets.token_hex(16)


def era_of(epoch: str) -> str:
    """Return an epoch's era: the part of it that changes only when something is destroyed."""
    return epoch[:16]


def _with_in_clause(statement: Select, column: ColumnElement[T]) -> Select:
    """Return the statement with `column IN :among` added, building it only once."""
    by_column = _statements_with_in.setdefault(statement, {})
    if column not in by_column:
        by_column[column] = statement.where(column.in_(bindparam("among", expanding=True)))
    return by_column[column]
