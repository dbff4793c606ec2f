"""A transaction on one scope. Every statement that it builds is confined to that scope."""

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

_SCOPE = "own_scope"
MAX_PARAMETERS = 900  # in one statement, within the limit of the oldest SQLite
_HEAVY = 5_000_000


@dataclass(frozen=True)
class Head:
    """A scope's own row. Writers lock it, so sequence order is commit order."""

    seq: int = 0
    hash: bytes = bytes(32)
    epoch: str = ""
    """Changes whenever projections do more than grow, which makes every copy of them stale."""
    revision: int = 0
    """Counts the writing transactions."""
    encoder: str | None = None
    probe: bytes | None = None
    """The encoder's vector for a fixed sentence, which tells it from another of the same name."""
    rebuilding: bool = False
    paused: str | None = None
    """Why the last run of extraction by an LLM stopped short."""


class Transaction:
    def __init__(self, connection: Connection, scope: str) -> None:
        self._connection = connection
        self.scope = scope
        self.destroys_data = False
        rows = self.all(self.select(schema.scopes, *Head.__dataclass_fields__))
        self.head = Head(*rows[0]) if rows else Head()

    def set_head(self, **values: Any) -> None:
        self.update(schema.scopes, **values)
        self.head = replace(self.head, **values)

    def start_epoch(self, *, destroying: bool = False) -> None:
        self.destroys_data |= destroying
        kept = "" if destroying else era(self.head.epoch)
        self.set_head(epoch=kept + new_epoch()[len(kept) :])

    def select(self, table: Table, *columns: str) -> Select:
        """The named columns, or all of them."""
        return scoped(table, *columns)

    def all(self, statement: Select, **values: object) -> Sequence[Row]:
        """The `values` are those of the statement's own parameters."""
        return self._connection.execute(statement, {_SCOPE: self.scope, **values}).all()

    def first(self, statement: Select) -> Row | None:
        return next(iter(self.all(statement.limit(1))), None)

    def among(
        self, statement: Select, column: ColumnElement[T], values: Iterable[T], **others: object
    ) -> Iterator[Row]:
        """The rows whose column has any of the values, however many those are."""
        for some in batches(values, MAX_PARAMETERS):
            yield from self.all(_narrowed(statement, column), among=some, **others)

    def walk(
        self, statement: Select, table: Table, *, after: int = 0, step: int = 256
    ) -> Iterator[Row]:
        """The rows in sequence order, read `step` at a time."""
        ordered = statement.order_by(table.c.seq).limit(step)
        while rows := self.all(ordered.where(table.c.seq > after)):
            yield from rows
            after = rows[-1].seq

    def count(self, table: Table, *conditions: Condition) -> int:
        statement = select(func.count()).where(table.c.scope == self.scope, *conditions)
        return self._connection.execute(statement).scalar_one()

    def insert(self, table: Table, rows: Iterable[Mapping[str, Any]]) -> None:
        if own := [{**row, "scope": self.scope} for row in rows]:
            self._connection.execute(table.insert(), own)

    def update(self, table: Table, *conditions: Condition, **values: Any) -> int:
        statement = table.update().where(table.c.scope == self.scope, *conditions).values(values)
        return self._connection.execute(statement).rowcount

    def delete(self, table: Table, *conditions: Condition) -> int:
        statement = table.delete().where(table.c.scope == self.scope, *conditions)
        return self._connection.execute(statement).rowcount

    def delete_among(
        self, table: Table, column: ColumnElement[T], values: Iterable[T], *conditions: Condition
    ) -> int:
        lots = batches(values, MAX_PARAMETERS)
        return sum(self.delete(table, column.in_(some), *conditions) for some in lots)


@cache
def scoped(table: Table, *columns: str) -> Select:
    """As `Transaction.select`, for a statement that is built once and run in any scope.

    Building a statement takes longer than running it, so those of every read are constants.
    """
    chosen = [table.c[name] for name in columns] or table.c
    return select(*chosen).where(table.c.scope == bindparam(_SCOPE))


_narrowings: WeakKeyDictionary[Select, dict[object, Select]] = WeakKeyDictionary()


def _narrowed(statement: Select, column: ColumnElement[T]) -> Select:
    made = _narrowings.setdefault(statement, {})
    if column not in made:
        made[column] = statement.where(column.in_(bindparam("among", expanding=True)))
    return made[column]


def new_epoch() -> str:
    """Random, because a counter would repeat in a scope that is erased and filled again."""
    return secrets.token_hex(16)


def era(epoch: str) -> str:
    """The part of an epoch that changes only when something is destroyed."""
    return epoch[:16]


def batches(
    items: Iterable[T], size: int, weigh: Callable[[T], int] | None = None
) -> Iterator[list[T]]:
    """With `weigh`, which gives an item's bytes or characters, a heavy batch ends early."""
    batch, weight = list[T](), 0
    for item in items:
        batch.append(item)
        weight += weigh(item) if weigh else 0
        if len(batch) == size or weight > _HEAVY:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def sorts_before(place: Sequence[int] | None, *columns: ColumnElement[int]) -> Condition:
    """Return the condition that a row's columns sort before `place`. None lets every row pass."""
    if place is None:
        return true()
    numbers = [literal(each, BigInteger) for each in place]  # A column may be narrower.
    # The first test is implied by the second, and is the one that an index can serve.
    return (columns[0] <= numbers[0]) & (tuple_(*columns) < tuple_(*numbers))
