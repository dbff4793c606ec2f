"""A breach as the checks find it, with the means to mend it."""

from collections.abc import Callable
from typing import NamedTuple

from bethink.auditing.records import Invariant
from bethink.storage.transaction import Transaction


class Fault(NamedTuple):
    invariant: Invariant
    seq: int | None
    problem: str
    mend: Callable[[Transaction], int] | None = None
    """Gives the number of rows that it wrote or removed."""
    adds: bool = False
    """Mending it adds a row, which must wait until none that is wrong holds its place."""
    lost: range = range(0)
    """Entries of which it is no longer known what they were, or what they were about."""
