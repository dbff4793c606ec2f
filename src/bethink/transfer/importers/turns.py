"""The turns that a format module finds in a file, and the helpers that format modules share.

`field` and `optional` take values from untrusted JSON. The `format_…` functions write attachments,
polls and quotations in the same way for every chat program.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.settings import DEFAULT_SCOPE
from bethink.storage.ledger import validation


class JournalDetails(NamedTuple):
    """The fields that make a turn an entry of the journal: an action or a result."""

    kind: str
    details: Mapping[str, Any]
    action_id: str | None = None
    """For a result, the `id` of its action, which must have been yielded earlier."""


class PreferredScope(NamedTuple):
    """The scope in which an adapter, such as a hook, would store a turn.

    It applies only if the user chose no scope for the import.
    """

    scope: str
    use_if_new: bool
    """Whether to use the scope even if the store does not have it yet."""
    may_be_in_default: bool = False
    """Whether an earlier import may have put the turn in the default scope instead."""


class Turn(NamedTuple):
    """One message, as a file has it. Only `fields` is required."""

    fields: Mapping[str, Any]
    """The fields of `Message`. An id among them need only be unique within its session."""
    place: str = ""
    """Where the turn is in the file, for error messages. `File.each` adds the record's line."""
    history: str | None = None
    """Whose history this is, if the file holds several. Each history gets its own scope."""
    id: str | None = None
    """An id that is the same in every export, and is stored as it is.

    It is not a conflict if the scope already has different text under this id.
    """
    former_ids: tuple[str, ...] = ()
    """Other ids under which an earlier import may have stored the message."""
    edited_at: object = None
    """When the message was edited, if it was. Its text then replaces older text under its `id`."""
    is_in_order: bool = False
    """Whether it is known to follow the session's previous turn, even if its time is earlier."""
    chat: str | None = None
    """The name of a long-running chat, instead of a session. It is cut into sessions at pauses."""
    journal: JournalDetails | None = None
    preferred_scope: PreferredScope | None = None


class LeftOut(NamedTuple):
    """Something that looks like a message but is not imported. The summary counts these."""

    what: str
    """A plural description for the summary, such as "system notices"."""
    at: str | None = None
    """Its date as written, which may be what settles the file's order of day and month."""


Found = Turn | LeftOut
"""What a format's `read` yields."""

ABANDONED = LeftOut("messages on abandoned branches")

NOTICE = LeftOut("system notices")
DELETED = LeftOut("deleted messages")
MEDIA = LeftOut("pictures, recordings and other media without a caption")


def field(record: object, key: str, kind: type[Any]) -> Any:
    """Return `record[key]`, or raise `InputError` if it is missing or is not of type `kind`."""
    value = record.get(key) if isinstance(record, Mapping) else None
    if not isinstance(value, kind):
        raise InputError(f"{key!r} is missing or has the wrong type. Export the file again.")
    return value


def optional(record: object, key: str, kind: type[Any]) -> Any:
    """Return `record[key]` if it is of type `kind`, and otherwise the empty value of that type."""
    value = record.get(key) if isinstance(record, Mapping) else None
    return value if isinstance(value, kind) else kind()


def require_object(value: object, place: str) -> Mapping[str, Any]:
    """Return the value if it is a JSON object, or else raise an error that names its place."""
    if not isinstance(value, Mapping):
        raise InputError(f"{place}: this is not a JSON object. Fix or remove it.")
    return value


def fingerprint(*parts: object) -> str:
    """Return a short digest of the values. Stored ids are made from it, so it must never change."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


def history_scope(history: str, chosen: str, *, several: bool) -> str:
    """Return the scope for a history, given the scope that the user chose for the import.

    Separate histories never share a scope, so several of them go below the chosen one.
    """
    if chosen == DEFAULT_SCOPE:
        return validation.check_scope(history)
    return validation.check_scope(f"{chosen}/{history}") if several else chosen


def format_attachment(kind: str, *details: str) -> str:
    """Return a label such as "[file: lease.pdf]", or "" if there are no details."""
    text = ", ".join(filter(None, details))
    return f"[{kind}: {text}]" if text else ""


def format_poll(question: str, options: Iterable[str]) -> str:
    """Return a label for a poll. Its votes are left out, because they differ between exports."""
    return format_attachment("poll", f"{question} {' / '.join(options)}".strip())


def format_forwarded(author: str, text: str) -> str:
    """Return the text under a heading like that of a forwarded email, or "" if it is empty.

    Nothing from that heading to the end of the message is attributed to the sender.
    """
    if not text:
        return ""
    return f"--- Forwarded message from {author or 'someone'} ---\n{text}"


def format_quote(text: str) -> str:
    """Return the text as a Markdown quotation."""
    return "".join(f"> {line}" for line in text.splitlines(keepends=True))


def join_lines(*parts: str) -> str:
    """Strip the parts, and join those that are not blank with line feeds."""
    return "\n".join(part.strip() for part in parts if part.strip())
