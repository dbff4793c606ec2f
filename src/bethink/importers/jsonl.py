"""Plain messages: `text` and its fields, `role` and `content`, or a list of them in `messages`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.importers.formats import Turn, field, fingerprint
from bethink.language.redaction import redact
from bethink.ledger import chat

# Each field, and the keys that stand for it, in order of preference.
_KEYS = {
    "text": ("text",),
    "content": ("content",),
    "tool_calls": ("toolcalls",),
    "messages": ("messages",),
    "id": ("id", "messageid"),
    "speaker": ("speaker", "name", "author", "sender"),
    "role": ("role",),
    "actor": ("actor",),
    "session": ("session", "sessionid", "conversationid", "conversation", "threadid"),
    "at": ("at", "timestamp", "createdat", "datetime", "date", "time"),
    "metadata": ("metadata",),
}
_NULLABLE = {"content", "text"}


def recognises(record: Mapping[str, Any]) -> bool:
    fields = _fields(record)
    if isinstance(fields.get("messages"), list):
        first = next(iter(fields["messages"]), None)
        return isinstance(first, Mapping) and recognises(first)
    return "text" in fields or (chat.is_chat(fields) and not {"role", "speaker"}.isdisjoint(fields))


def turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    fields = _fields(record)
    if "messages" in fields:
        yield from _conversation(fields)
    else:
        yield from (Turn(part) for part in _parts(fields))


def _conversation(fields: dict[str, Any]) -> Iterator[Turn]:
    """A message without an id is known by all that came before it.

    A log that repeats the conversation so far on each line therefore gives each message once.
    """
    parts, places, trail = [], [], [""]
    for number, item in enumerate(field(fields, "messages", list), 1):
        if not isinstance(item, Mapping):
            raise InputError(f"message {number} is not a JSON object. Mend or remove it.")
        for part in _parts(_fields(item)):
            parts.append(whole := _within(fields, part))
            places.append(f"message {number}")
            source = [whole.get(name) for name in ("speaker", "role", "at")]
            trail.append(fingerprint(trail[-1], redact(str(whole["text"])), *source))
    spoken = [n for n, part in enumerate(parts, 1) if part.get("role") != "system"]
    first_exchange = trail[max(spoken[:2], default=0)]
    session = fields.get("session") or fields.get("id") or f"chat-{first_exchange}"
    for part, place, mark in zip(parts, places, trail[1:], strict=True):
        yield Turn({"id": mark, "session": session} | part, place)


def _within(conversation: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    """A message takes from its conversation what it does not say itself."""
    shared = ["at", "actor", "metadata"] + ["speaker"] * (message.get("role") in (None, "user"))
    pairs = [*((name, conversation.get(name)) for name in shared), *message.items()]
    whole = {name: value for name, value in pairs if value is not None}
    if all(isinstance(each.get("metadata"), dict) for each in (conversation, message)):
        whole["metadata"] = conversation["metadata"] | message["metadata"]
    return whole


def _parts(fields: dict[str, Any]) -> list[dict[str, Any]]:
    if chat.is_chat(fields):
        return chat.unpack(fields) or [{"text": ""}]
    if "text" not in fields:
        raise InputError('this has neither "text" nor "content". Add one, or remove it.')
    return [{**fields, "text": "" if fields["text"] is None else fields["text"]}]


def _fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """Keys match in any case. Those that stand for no field are kept as metadata."""
    keys = {re.sub(r"[\s_-]", "", key.lower()): key for key in record}
    fields, rest = {}, dict(record)
    for name, spellings in _KEYS.items():
        for key in (keys[spelling] for spelling in spellings if spelling in keys):
            if name in _NULLABLE or record[key] not in (None, ""):
                if name == "speaker" and isinstance(record[key], Mapping):
                    continue
                fields[name] = rest.pop(key)
                break
    day, clock = fields.get("at"), rest.get(keys.get("time", ""))
    if isinstance(day, str) and ":" not in day and isinstance(clock, str) and ":" in clock:
        fields["at"] = f"{day} {rest.pop(keys['time'])}"
    if extra := {key: value for key, value in rest.items() if value not in (None, "")}:
        given = fields.get("metadata", {})
        fields["metadata"] = extra | given if isinstance(given, dict) else given
    return fields
