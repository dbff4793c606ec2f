"""Pages of lists that are in hand, and of those that a query walks backwards."""

import re
from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import BigInteger, ColumnElement, literal, true, tuple_

from bethink import cursors
from bethink.errors import InputError
from bethink.ledger.records import Page
from bethink.storage.transaction import Condition

T = TypeVar("T")

SIZE = 25
REACH = 5000
"""The rows that one page looks through, where no index leads to what it wants."""

_NUMBER = re.compile(r"-?[0-9]{1,18}")


def cut(items: Sequence[T], cursor: str | None) -> Page[T]:
    return Page(*cursors.cut(items, SIZE, cursor))


def place(*numbers: int) -> str:
    """A cursor for `before`."""
    return "_".join(map(str, numbers))


def before(cursor: str | None, *columns: ColumnElement[int]) -> Condition:
    """The rows that sort before a `place`."""
    if cursor is None:
        return true()
    parts = cursor.split("_")
    if len(parts) != len(columns) or not all(map(_NUMBER.fullmatch, parts)):
        raise InputError(f"{cursor!r:.40} is no cursor. Go back to the first page.")
    numbers = [literal(int(each), BigInteger) for each in parts]  # a column may be narrower
    # The first test is implied by the second, and is the one that an index can serve.
    return (columns[0] <= numbers[0]) & (tuple_(*columns) < tuple_(*numbers))
