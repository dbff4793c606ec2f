"""The invariants, and what an audit reports."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from bethink.storage.db.transaction import Transaction

# MERGED auditing/records: The invariants, and what an audit reports.


class Invariant(StrEnum):
    APPEND_ONLY = "append-only"
    ORDERING = "ordering"
    PROVENANCE = "provenance"
    CONTENT_ADDRESSING = "content addressing"
    REVISION_HISTORY = "revision history"
    NO_UNRECORDED_CONTRADICTION = "no unrecorded contradiction"
    REPLAY_INTEGRITY = "replay integrity"
    STATED_PRECONDITIONS = "stated preconditions"
    COMPOSITION_TRACKING = "composition tracking"


@dataclass(frozen=True)
class Breach:
    invariant: str
    scope: str
    """Empty for what belongs to the whole store."""
    seq: int | None
    """The entry that it concerns, if any one does."""
    problem: str
    repairable: bool
    """Whether the ledger can restore it. If not, only a backup can."""


@dataclass(frozen=True)
class Audit:
    """It is true when every invariant holds."""

    ok: bool
    entries: int
    invariants: dict[str, int]
    """How many breaches each has."""
    breaches: list[Breach]
    """After a repair, those that are left."""
    repaired: list[Breach]
    operations: int
    """The rows that the repair wrote or removed."""

    def __bool__(self) -> bool:
        return self.ok


# MERGED auditing/faults: A breach as the checks find it, with the means to mend it.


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
