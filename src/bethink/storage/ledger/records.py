"""What goes into the ledger, and what callers get back from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from bethink.errors import InputError
from bethink.nlp.dates.timestamps import Moment
from bethink.nlp.redaction import has_marker

# MERGED ledger/kinds: What a message may be, besides something said. Each is cited, found and forgotten alike.

MESSAGE, ACTION, RESULT, DECISION, RUN, PROCEDURE = KINDS = (
    "message",
    "action",
    "result",
    "decision",
    "run",
    "procedure",
)
JOURNAL = (ACTION, RESULT, DECISION, RUN)
GENERATED = (RUN, PROCEDURE)
"""Their text is written from their details, so it is neither corrected nor read for claims."""


def is_first_hand(kind: str, role: str) -> bool:
    """A user's words, and any account of a deed. An assistant's talk is mostly advice."""
    return role == "user" or kind in JOURNAL


# MERGED ledger/records: What goes into the ledger, and what callers get back from it.

T = TypeVar("T")

Ref = str | int
"""A message's id, or its citation: "[41]". Unless the scope's ids are numbers, 41 or "41" too."""


@dataclass(frozen=True)
class Message:
    """Something that was said, yet to be stored. `Memory.add` describes the fields."""

    text: str
    _: KW_ONLY
    id: str | None = None
    speaker: str | None = None
    role: str | None = None
    actor: str | None = None
    session: str | None = None
    at: Moment | None = None
    metadata: Mapping[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class StoredMessage(Message):
    """A message as the ledger has it now."""

    id: str
    speaker: str
    role: str
    actor: str
    session: str
    at: datetime
    metadata: Mapping[str, Any]
    seq: int
    """Its number in the scope, by which contexts cite it."""
    recorded_at: datetime
    state: Literal["current", "corrected", "retracted", "forgotten"] = "current"
    """Only adding a forgotten id again gives "forgotten", with no text."""
    expired: bool = False
    """Whether it was retracted only because it is a mem0 memory whose last day has passed."""
    earlier_texts: tuple[str, ...] = ()
    """What corrections replaced, oldest first."""
    kind: str = MESSAGE
    """Or "action", "result", "decision", "run" or "procedure"."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What its kind adds, such as an action's `tool`, or the `date_order` of a message's text."""

    @property
    def redacted(self) -> bool:
        """Whether a secret, private text or a recalled context was removed from any part of it."""
        parts = (self.text, self.speaker, self.actor, self.session, self.metadata, self.details)
        return any(has_marker(str(part)) for part in parts)


@dataclass(frozen=True)
class Page(Generic[T]):
    """Part of a list. Pass `cursor` back for the next part; it is None at the end."""

    items: list[T]
    cursor: str | None

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


@dataclass(frozen=True)
class Verification:
    """The outcome of `verify`. It is true when the ledger is intact."""

    ok: bool
    entries: int
    """How many entries are sound, counted from the first."""
    head: str
    """The hash of the last sound entry. Keep it elsewhere, and give it to a later `verify`."""
    altered: int | None = None
    """The sequence number of the first entry that is not as it was written."""
    problem: str | None = None

    def __bool__(self) -> bool:
        return self.ok


# MERGED cursors: The cursor of a page that begins after some number.


def number(cursor: str | None) -> int:
    """0 for the first page."""
    if cursor is not None and not (str(cursor).isdecimal() and len(str(cursor)) < 19):
        raise InputError(f"{cursor!r:.40} is no cursor. Pass the last page's, or none.")
    return int(cursor or 0)


def cut(items: Sequence[T], limit: int, cursor: str | None) -> tuple[list[T], str | None]:
    """A page of a list that is in hand, and the next cursor.

    That is a position, so a list that changes meanwhile may repeat or skip an item.
    """
    start = number(cursor)
    end = start + limit
    return list(items[start:end]), str(end) if end < len(items) else None
