"""What a format's module finds in a file."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.settings import DEFAULT_SCOPE
from bethink.storage.ledger import validation

# MERGED importers/turns: What a format's module finds in a file.


class Deed(NamedTuple):
    """What makes a turn an entry of the journal."""

    kind: str
    details: Mapping[str, Any]
    action: str | None = None
    """For a result, the `id` of its action, which came earlier."""


class Home(NamedTuple):
    """The scope in which another door keeps a turn. It counts only if no scope was chosen."""

    scope: str
    if_new: bool
    """Whether to use it even if the store has no such scope yet."""
    may_be_in_default: bool = False
    """Whether an earlier import may have put the turn in the default scope instead."""


class Turn(NamedTuple):
    """One message as the file has it."""

    fields: Mapping[str, Any]
    """Those of `Message`. An id here is the file's own, and need only be unique in its session."""
    place: str = ""
    history: str | None = None
    """Set where a file holds the separate histories of several people."""
    id: str | None = None
    """An id that is the same in every export, to be stored as it is. Other text is no conflict."""
    former_ids: tuple[str, ...] = ()
    """Other ids under which an earlier import may have stored it."""
    edited_at: object = None
    """When it was edited, if it was. Its text then replaces any older one under its `id`."""
    is_in_order: bool = False
    """It is known to follow the session's previous turn, even if its time is a little earlier."""
    chat: str | None = None
    """In place of a session: the name of a chat that goes on for years, to be cut at its pauses."""
    deed: Deed | None = None
    home: Home | None = None


class LeftOut(NamedTuple):
    """Something that looks like a message, and is not imported."""

    what: str
    """In the plural, as the summary counts it: "system notices"."""
    at: str | None = None
    """Its date may be what settles the order of day and month."""


Found = Turn | LeftOut

ABANDONED = LeftOut("messages on abandoned branches")


def scope_of(history: str, chosen: str, *, several: bool) -> str:
    """Separate histories never share a scope."""
    if chosen == DEFAULT_SCOPE:
        return validation.scope(history)
    return validation.scope(f"{chosen}/{history}") if several else chosen


def field(record: object, key: str, kind: type[Any]) -> Any:
    """A value that the format requires."""
    value = record.get(key) if isinstance(record, Mapping) else None
    if not isinstance(value, kind):
        raise InputError(f"{key!r} is missing or of the wrong type. Export the file again.")
    return value


def as_object(value: object, place: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{place}: this is not a JSON object. Mend or remove it.")
    return value


def optional(record: object, key: str, kind: type[Any]) -> Any:
    """A value that may be missing: then, or if it is of another type, the empty one of `kind`."""
    value = record.get(key) if isinstance(record, Mapping) else None
    return value if isinstance(value, kind) else kind()


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]


# MERGED importers/enclosures: What a chat's message holds besides its speaker's words, written alike for every program.

NOTICE = LeftOut("system notices")
DELETED = LeftOut("deleted messages")
MEDIA = LeftOut("pictures, recordings and other media without a caption")


def label(kind: str, *details: str) -> str:
    """Such as "[file: lease.pdf]". With no detail there is nothing to say."""
    said = ", ".join(filter(None, details))
    return f"[{kind}: {said}]" if said else ""


def poll(question: str, options: Iterable[str]) -> str:
    """Without its votes, which differ from one export to the next."""
    return label("poll", f"{question} {' / '.join(options)}".strip())


def forwarded(author: str, text: str) -> str:
    """As mail has it. From this line to the message's end, nothing is taken for the sender's."""
    return text and f"--- Forwarded message from {author or 'someone'} ---\n{text}"


def quoted(text: str) -> str:
    return "".join(f"> {line}" for line in text.splitlines(keepends=True))


def joined(*parts: str) -> str:
    return "\n".join(part.strip() for part in parts if part.strip())
