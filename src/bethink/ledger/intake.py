"""Check and redact what callers hand in, before any transaction begins."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from typing import Any
from uuid import UUID

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.language import date_order, times
from bethink.language.redaction import redact, redact_json, redact_name
from bethink.ledger import chat, kinds
from bethink.ledger.records import Message
from bethink.limits import MOST_TEXT_BYTES

MOST_BATCH_CHARACTERS = 200_000_000
MOST_METADATA_BYTES = 65_536
MOST_NAME_CHARACTERS = 500
MOST_SCOPE_CHARACTERS = 200
MOST_OUTCOME_CHARACTERS = 200

FIELDS = tuple(each.name for each in fields(Message))

ROLES = {
    "user": ("human",),
    "assistant": ("ai", "model", "bot"),
    "tool": ("function",),
    "system": ("developer",),
}
_ROLE_OF = {word: role for role, others in ROLES.items() for word in (role, *others)}
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


@dataclass(frozen=True)
class Draft:
    """A message that is fit to store. What is None is settled when it is appended."""

    text: str
    id: str | None
    speaker: str
    role: str
    actor: str
    session: str | None
    at: datetime | None
    metadata: dict[str, Any]
    kind: str = kinds.MESSAGE
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def payload(self) -> dict[str, Any]:
        names = FIELDS if self.kind == kinds.MESSAGE and not self.details else vars(self)
        return {name: getattr(self, name) for name in names}


def batch(items: Iterable[object], zone: tzinfo) -> list[Draft]:
    """It is one transaction, and so is held in memory whole."""
    found: list[Draft] = []
    total = 0
    for number, item in enumerate(limits.bounded("messages", items), 1):
        with at_place(f"Message {number}"):
            new = drafts(item, zone)
        total += sum(len(each.text) + len(str(each.metadata)) for each in new)
        if total > MOST_BATCH_CHARACTERS:
            raise InputError(
                f"The messages have over {MOST_BATCH_CHARACTERS:,} characters in all. "
                "Give fewer at a time."
            )
        found += new
    return found


def drafts(item: object, zone: tzinfo) -> list[Draft]:
    """For a `Message`, a dict of its fields, or a chat message as a dict or an SDK's object."""
    if isinstance(item, Message):
        return [draft({name: getattr(item, name) for name in FIELDS}, zone)]
    if hasattr(item, "model_dump"):
        item = item.model_dump()
    if not isinstance(item, Mapping):
        raise InputError(
            f"The role of this {type(item).__name__} cannot be told. "
            "A message must be a Message, or a dict with 'text' and 'role'."
        )
    if chat.is_chat(item := chat.unwrapped(item)):
        parts, own_role = chat.unpack(item), _chat_role(item)
        return [draft({**part, "role": part["role"] or own_role}, zone) for part in parts]
    if unknown := [key for key in item if key not in FIELDS]:
        raise InputError(f"A message has no field {unknown[0]!r}. It has: {', '.join(FIELDS)}.")
    return [draft(item, zone)]


def _chat_role(message: Mapping[str, Any]) -> object:
    """Return the role of a chat message. To assume the user's would make its text believed."""
    if given := message.get("role"):
        return given
    # LangChain's messages have a type instead, such as "ai" or "AIMessageChunk".
    kind = str(message.get("type")).lower().removesuffix("chunk").removesuffix("message")
    if kind in _ROLE_OF or message.get("speaker"):
        return _ROLE_OF.get(kind, "user")
    raise InputError(
        "The message does not say whose it is. Give it a 'role': user, assistant, tool or system."
    )


def draft(given: Mapping[str, Any], zone: tzinfo) -> Draft:
    clean = text(given.get("text"))
    source = role(given.get("role") or "user")
    speaker = label("speaker", given.get("speaker")) or source
    at = given.get("at")
    return Draft(
        text=clean,
        id=_id(given.get("id")),
        speaker=speaker,
        role=source,
        actor=label("actor", given.get("actor")) or speaker,
        session=label("session", given.get("session")),
        at=None if at is None else times.aware(at, zone),
        metadata=json_object("metadata", given.get("metadata"), fingerprints=True),
        details=_date_order(clean, zone),
    )


def _date_order(clean: str, zone: tzinfo) -> dict[str, str]:
    """Note the custom of the writer's zone, as the process that reads the text may have another."""
    usual = date_order.usual_in(zone)
    return {"date_order": usual} if usual and date_order.has_open_date(clean) else {}


def text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"A message needs 'text', a string; it has {value!r:.40}.")
    if len(value) > MOST_TEXT_BYTES or len(value.encode(errors="replace")) > MOST_TEXT_BYTES:
        raise InputError("The message is over the limit of 10 MB. Split it into several.")
    if not value.strip():
        raise InputError("The message is empty. Give it some text.")
    return redact(value)


def role(value: object) -> str:
    known = _ROLE_OF.get(value.strip().lower()) if isinstance(value, str) else None
    if known is None:
        raise InputError(
            f"The role {value!r:.40} is unknown. Use user, assistant, tool or system; "
            "a person's name goes in 'speaker'."
        )
    return known


def scope(value: object) -> str:
    fits = isinstance(value, str) and value.strip() and len(value) <= MOST_SCOPE_CHARACTERS
    if not fits or not is_printable(str(value)):
        raise InputError(
            f"{value!r:.40} cannot name a scope. "
            f"Use 1 to {MOST_SCOPE_CHARACTERS} printable characters."
        )
    return str(value)


def name(what: str, value: object) -> str:
    """An id, a speaker, an actor or a session as a string."""
    if isinstance(value, float) and value.is_integer():  # as data frames write whole numbers
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InputError(f"The {what} must be a string, not {value!r:.40}.")
    is_vast = isinstance(value, int) and value.bit_length() > 4 * MOST_NAME_CHARACTERS
    if is_vast or len(str(value)) > MOST_NAME_CHARACTERS:
        raise InputError(f"The {what} is too long. Keep it to {MOST_NAME_CHARACTERS} characters.")
    return str(value)


def json_object(what: str, value: object, *, fingerprints: bool = False) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"The {what} must be a dict, not {value!r:.40}.")
    if limits.size(what, value, MOST_METADATA_BYTES) <= MOST_METADATA_BYTES:
        try:
            stored = json.dumps(dict(value), allow_nan=False, ensure_ascii=False, default=_as_json)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {what} must hold only what JSON can ({error}).") from error
        if len(stored.encode(errors="replace")) <= MOST_METADATA_BYTES:
            return dict(redact_json(json.loads(stored), fingerprints=fingerprints))
    raise InputError(f"The {what} is over the limit of 64 KB. Put long content in the text.")


def outcome(value: object) -> str:
    """A class of outcome, such as "success" or "timeout"."""
    if not isinstance(value, str) or not 0 < len(value.strip()) <= MOST_OUTCOME_CHARACTERS:
        raise InputError(
            f"{value!r:.40} is no class of outcome. Give a few words, such as success or timeout."
        )
    return " ".join(redact(value).lower().split())


def whole_number(what: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < least:
        raise InputError(f"{what} must be a whole number, {least} or more, not {value!r:.40}.")
    return int(value.__index__())


def page_size(limit: object) -> int:
    return min(whole_number("limit", limit, 1), 2**31)


def is_printable(value: str) -> bool:
    return _UNPRINTABLE.search(value) is None


def _id(value: object) -> str | None:
    if value is None:
        return None
    id = name("id", value)
    if not id or not is_printable(id) or re.fullmatch(r"\[\d+\]", id):
        raise InputError(
            f"{id!r} cannot be an id. Use printable text that does not look like a citation."
        )
    return id


def label(what: str, value: object) -> str | None:
    return None if value is None else redact_name(name(what, value).strip()) or None


def _as_json(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"it has a {type(value).__name__}")
