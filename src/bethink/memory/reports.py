"""What `status`, `forget`, `erase` and `audit` return.

They are separate from the code that makes them, so that `Memory` can import that code lazily.
"""

from dataclasses import dataclass
from enum import StrEnum

from bethink.retrieval.records import Citation

MAX_REPEATS = 20
"""The most repeats that a receipt lists."""


@dataclass(frozen=True)
class Receipt:
    """What `forget` or `erase` destroyed, or in a dry run would destroy. It quotes no message."""

    messages: int
    entries: int
    """The number of ledger entries: the messages, and those about them, such as corrections."""
    derived: int
    """The number of derived rows, such as keywords, vectors and claims."""
    repeats: tuple[Citation, ...] = ()
    """Surviving messages that repeat words of the forgotten ones, closest first."""
    truncated: bool = False
    """Whether the search for repeats reached a limit, so that there may be more of them."""
    key_ids: tuple[str, ...] = ()
    """After `erase`, the server keys that still name the scope and have not been revoked."""
    retracted: tuple[Citation, ...] = ()
    """Direct replies that repeated the forgotten words. They are hidden, but not destroyed."""


class Invariant(StrEnum):
    """The nine properties that `audit` checks."""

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
    """One place where a store breaks an invariant."""

    invariant: str
    scope: str
    """Empty if the breach concerns the whole store, as a missing database index does."""
    seq: int | None
    """The ledger entry that the breach concerns, if it concerns one."""
    problem: str
    repairable: bool
    """Whether `audit(repair=True)` can repair it. If not, only a backup can."""


@dataclass(frozen=True)
class Audit:
    """The result of `Memory.audit`. It is true if every invariant holds."""

    ok: bool
    entries: int
    invariants: dict[str, int]
    """The number of breaches of each invariant."""
    breaches: list[Breach]
    """The breaches that were found, or after a repair those that are left."""
    repaired: list[Breach]
    operations: int
    """The number of rows that the repair wrote or removed."""

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Status:
    """The size of a scope, and the state of its background work."""

    store: str
    scope: str
    messages: int
    entries: int
    pending: int
    """The jobs that `settle` will do. The next read does those that need no LLM."""
    failed: int
    """The jobs that failed too often to be run again until `retry` is called."""
    error: str | None
    """The error of one of the failed jobs."""
    unread: int
    """Messages that the extractor could not read, such as those in other languages."""
    encoder: str | None
    """The name of the encoder that made the scope's vectors."""
    enriched: int = 0
    """Messages that an LLM has read."""
    awaiting_llm: int = 0
    """Messages queued for an LLM. They count as pending only if an LLM is configured."""
    paused: str | None = None
    """Why the LLM's work is paused, if it is."""
    degraded: bool = False
    """Whether any work has failed or is paused."""
