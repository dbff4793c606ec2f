"""Check and redact what callers hand in, before any transaction begins."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from itertools import groupby
from typing import Any
from uuid import UUID

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.limits import MAX_TEXT_BYTES
from bethink.nlp.dates import timestamps
from bethink.nlp.redaction import redact, redact_json, redact_name
from bethink.storage.ledger import records
from bethink.storage.ledger.records import Message

# MERGED ledger/chat: Chat messages in the shapes of OpenAI, Anthropic and LangChain, as our own fields.

MAX_CHARS = 100_000_000  # with its images, which are left out

_KEPT = ("speaker", "actor", "session", "at", "metadata")
_PRIVATE = {"thinking", "redacted_thinking", "reasoning"}


def is_chat(fields: Mapping[str, Any]) -> bool:
    return "text" not in fields and ("content" in fields or "tool_calls" in fields)


def unwrapped(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the message inside what LangChain's `messages_to_dict` or `dumpd` gives."""
    inner = fields.get("kwargs" if "lc" in fields else "data")
    if "type" in fields and "text" not in fields and isinstance(inner, Mapping) and is_chat(inner):
        return {"type": fields["type"], **inner}
    return fields


def unpack(chat: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Usually one message. Anthropic puts tools' output in a user's turn, and that is split off."""
    calls = chat.get("tool_calls") or []
    if not isinstance(calls, list):
        raise InputError("tool_calls must be a list.")
    limits.check("message", [chat.get("content"), chat.get("refusal"), calls], MAX_CHARS)
    pieces = list(_pieces(chat.get("content") or chat.get("refusal")))
    in_content = set(pieces)  # LangChain lists a provider's calls there and again in `tool_calls`.
    pieces += (call for call in _pieces(calls) if call not in in_content)
    common = {"speaker": chat.get("name"), **{key: chat[key] for key in _KEPT if key in chat}}
    found: list[dict[str, Any]] = []
    for from_tool, run in groupby(pieces, key=lambda piece: piece[0]):
        source = {"role": "tool", "speaker": None} if from_tool else {"role": chat.get("role")}
        id = chat.get("id")
        if found and id is not None:
            id = f"{id}#{len(found) + 1}"
        found.append({**common, **source, "id": id, "text": "\n".join(text for _, text in run)})
    return found


def _pieces(content: object) -> Iterator[tuple[bool, str]]:
    """Each piece of text, and whether a tool wrote it."""
    for block in content if isinstance(content, list) else [content]:
        from_tool, text = _read(block.model_dump() if hasattr(block, "model_dump") else block)
        if text.strip():
            yield from_tool, text


def _read(block: object) -> tuple[bool, str]:
    if block is None or isinstance(block, str):
        return False, block or ""
    if not isinstance(block, Mapping):
        raise InputError(f"content must be text or a list of blocks, not {block!r:.40}.")
    kind = str(block.get("type", "attachment"))
    if kind in _PRIVATE:
        return False, ""
    if kind.endswith("tool_result"):
        return True, "\n".join(text for _, text in _pieces(block.get("content")))
    if kind.endswith(("tool_use", "tool_call")) or {"name", "args"} <= block.keys():
        return False, _call(block)
    for key in ("function", "custom"):
        if isinstance(block.get(key), Mapping):
            return False, _call(block[key])
    for key in ("text", "refusal", "title"):
        if isinstance(block.get(key), str):
            return False, block[key]
    return False, f"[{kind.removeprefix('input_').removesuffix('_url')}]"


def _call(call: Mapping[str, Any]) -> str:
    arguments = call.get("arguments", call.get("input", call.get("args", "")))
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return f"[called {call.get('name')}: {arguments}]"


# MERGED ledger/intake: Check and redact what callers hand in, before any transaction begins.

MAX_BATCH_CHARS = 200_000_000
MAX_METADATA_BYTES = 65_536
MAX_NAME_CHARS = 500
MAX_SCOPE_CHARS = 200
MAX_OUTCOME_CHARS = 200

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
    kind: str = records.MESSAGE
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def payload(self) -> dict[str, Any]:
        names = FIELDS if self.kind == records.MESSAGE and not self.details else vars(self)
        return {name: getattr(self, name) for name in names}


def batch(items: Iterable[object], zone: tzinfo) -> list[Draft]:
    """It is one transaction, and so is held in memory whole."""
    found: list[Draft] = []
    total = 0
    for number, item in enumerate(limits.bounded("messages", items), 1):
        with at_place(f"Message {number}"):
            new = drafts(item, zone)
        total += sum(len(each.text) + len(str(each.metadata)) for each in new)
        if total > MAX_BATCH_CHARS:
            raise InputError(
                f"The messages have over {MAX_BATCH_CHARS:,} characters in all. "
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
    if is_chat(item := unwrapped(item)):
        parts, own_role = unpack(item), _chat_role(item)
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
        at=None if at is None else timestamps.aware(at, zone),
        metadata=json_object("metadata", given.get("metadata"), fingerprints=True),
        details=_date_order(clean, zone),
    )


def _date_order(clean: str, zone: tzinfo) -> dict[str, str]:
    """Note the custom of the writer's zone, as the process that reads the text may have another."""
    usual = timestamps.usual_in(zone)
    return {"date_order": usual} if usual and timestamps.has_open_date(clean) else {}


def text(value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"A message needs 'text', a string; it has {value!r:.40}.")
    if len(value) > MAX_TEXT_BYTES or len(value.encode(errors="replace")) > MAX_TEXT_BYTES:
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
    fits = isinstance(value, str) and value.strip() and len(value) <= MAX_SCOPE_CHARS
    if not fits or not is_printable(str(value)):
        raise InputError(
            f"{value!r:.40} cannot name a scope. Use 1 to {MAX_SCOPE_CHARS} printable characters."
        )
    return str(value)


def name(what: str, value: object) -> str:
    """An id, a speaker, an actor or a session as a string."""
    if isinstance(value, float) and value.is_integer():  # as data frames write whole numbers
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InputError(f"The {what} must be a string, not {value!r:.40}.")
    is_vast = isinstance(value, int) and value.bit_length() > 4 * MAX_NAME_CHARS
    if is_vast or len(str(value)) > MAX_NAME_CHARS:
        raise InputError(f"The {what} is too long. Keep it to {MAX_NAME_CHARS} characters.")
    return str(value)


def json_object(what: str, value: object, *, fingerprints: bool = False) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"The {what} must be a dict, not {value!r:.40}.")
    if limits.size(what, value, MAX_METADATA_BYTES) <= MAX_METADATA_BYTES:
        try:
            stored = json.dumps(dict(value), allow_nan=False, ensure_ascii=False, default=_as_json)
        except (TypeError, ValueError) as error:
            raise InputError(f"The {what} must hold only what JSON can ({error}).") from error
        if len(stored.encode(errors="replace")) <= MAX_METADATA_BYTES:
            return dict(redact_json(json.loads(stored), fingerprints=fingerprints))
    raise InputError(f"The {what} is over the limit of 64 KB. Put long content in the text.")


def outcome(value: object) -> str:
    """A class of outcome, such as "success" or "timeout"."""
    if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_OUTCOME_CHARS:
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
