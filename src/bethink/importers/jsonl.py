"""Plain messages: `text` and its fields, `role` and `content`, or a list of them in `messages`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.importers.formats import Turn, field, fingerprint
from bethink.ledger import chat
from bethink.ledger.redaction import redact

NAME = "messages"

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
    found = []
    for number, item in enumerate(field(fields, "messages", list), 1):
        if not isinstance(item, Mapping):
            raise InputError(f"message {number} is not a JSON object. Mend or remove it.")
        found += [(f"message {number}", part) for part in _parts(_fields(item))]
    trail = [""]
    for _, part in found:
        trail.append(fingerprint(trail[-1], part.get("role"), redact(str(part["text"]))))
    users = (n for n, (_, part) in enumerate(found, 1) if part.get("role") != "system")
    session = fields.get("session") or fields.get("id") or f"chat-{trail[next(users, 0)]}"
    for (place, part), mark in zip(found, trail[1:], strict=True):
        defaults = {"id": mark, "session": session, "at": fields.get("at")}
        yield Turn(
            defaults | {key: value for key, value in part.items() if value is not None}, place
        )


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
    if {"date", "time"} <= keys.keys() and fields.get("at") == record[keys["date"]]:
        fields["at"] = f"{fields['at']} {rest.pop(keys['time']) or ''}"
    if extra := {key: value for key, value in rest.items() if value not in (None, "")}:
        given = fields.get("metadata", {})
        fields["metadata"] = extra | given if isinstance(given, dict) else given
    return fields
