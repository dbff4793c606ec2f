"""The values that callers give to the ledger and get back: messages, pages and verifications."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from bethink.errors import InputError
from bethink.nlp.dates.timestamps import Moment
from bethink.nlp.redaction import has_redaction_marker

T = TypeVar("T")

Ref = str | int
"""A message's id, or its citation such as "[41]".

The citation may also be written as 41 or "41", unless the scope's ids are numbers.
"""

# The kinds of message. All of them are cited, searched and forgotten in the same way.
MESSAGE = "message"
ACTION = "action"
RESULT = "result"
DECISION = "decision"
RUN = "run"
PROCEDURE = "procedure"

MESSAGE_KINDS = (MESSAGE, ACTION, RESULT, DECISION, RUN, PROCEDURE)
JOURNAL_KINDS = (ACTION, RESULT, DECISION, RUN)
GENERATED_KINDS = (RUN, PROCEDURE)
"""Kinds whose text is generated from their details, and so is neither corrected nor extracted."""

_MAX_CURSOR_DIGITS = 18  # Any such number fits in a 64-bit column.


@dataclass(frozen=True)
class Message:
    """Something that was said, before it is stored. `Memory.add` describes the fields."""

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
    """A message in the ledger, in its current state."""

    id: str
    speaker: str
    role: str
    actor: str
    session: str
    at: datetime
    metadata: Mapping[str, Any]
    seq: int
    """The message's sequence number in its scope, by which contexts cite it."""
    recorded_at: datetime
    state: Literal["current", "corrected", "retracted", "forgotten"] = "current"
    """A "forgotten" message has no text, and is returned only for adding a forgotten id again."""
    expired: bool = False
    """Whether it was retracted only because it is a mem0 memory whose last day has passed."""
    earlier_texts: tuple[str, ...] = ()
    """The texts that corrections replaced, oldest first."""
    kind: str = MESSAGE
    """One of "message", "action", "result", "decision", "run" and "procedure"."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Data specific to the kind, such as an action's `tool` or a message's `date_order`."""

    @property
    def redacted(self) -> bool:
        """Return whether a secret, private text or a recalled context was removed from any part."""
        parts = (self.text, self.speaker, self.actor, self.session, self.metadata, self.details)
        return any(has_redaction_marker(str(part)) for part in parts)


@dataclass(frozen=True)
class Verification:
    """The outcome of `verify`. It is true when the ledger is intact."""

    ok: bool
    entries: int
    """The number of intact entries, counted from the first."""
    head: str
    """The hash of the last intact entry. Store it elsewhere, and pass it to a later `verify`."""
    altered: int | None = None
    """The sequence number of the first entry that is not as it was written."""
    problem: str | None = None

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Page(Generic[T]):
    """One page of a list. Pass `cursor` back to get the next page; it is None on the last."""

    items: list[T]
    cursor: str | None

    def __iter__(self) -> Iterator[T]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


def parse_cursor(cursor: str | None) -> int:
    """Return the number in a page's cursor, or 0 if there is no cursor."""
    if cursor is None:
        return 0
    if not str(cursor).isdecimal() or len(str(cursor)) > _MAX_CURSOR_DIGITS:
        raise InputError(
            f"The cursor {cursor!r:.40} is not valid. Pass the previous page's cursor, or none."
        )
    return int(cursor)


def slice_page(items: Sequence[T], limit: int, cursor: str | None) -> tuple[list[T], str | None]:
    """Return one page of a list that is in memory, and the cursor of the next page.

    The cursor is a position, so if the list changes between pages, an item may repeat or be missed.
    """
    start = parse_cursor(cursor)
    end = start + limit
    return list(items[start:end]), str(end) if end < len(items) else None


def is_first_hand(kind: str, role: str) -> bool:
    """Return whether a message is a user's own words or a journal entry.

    These describe what happened, whereas an assistant's messages are mostly advice.
    """
    return role == "user" or kind in JOURNAL_KINDS


def is_unnamed_session(session: str) -> bool:
    """Return whether a session is one that bethink made for messages that named none."""
    return re.fullmatch(r"~\d+", session) is not None
