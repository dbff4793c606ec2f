"""The many names under which people's own files keep a message's fields."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

# Each field, and the keys that stand for it, in order of preference.
_KEYS = {
    "text": "text messagetext messagebody message body msg note notes comment utterance",
    "content": "content messagecontent",
    "prompt": "prompt question usermessage",
    "reply": "response reply answer completion assistant assistantmessage",
    "tool_calls": "toolcalls",
    "messages": "messages",
    "id": "id messageid msgid",
    "speaker": "speaker name author sender from username user who sendername authorname",
    "role": "role",
    "actor": "actor",
    "session": "session sessionid conversationid conversation threadid thread chatid chat",
    "at": "at timestamp createdat datetime sentat messagedate date created sent ts when time",
    "metadata": "metadata",
}
_FIELD_OF = {key: field for field, keys in _KEYS.items() for key in keys.split()}
_RANKS = {key: rank for rank, key in enumerate(_FIELD_OF)}
_ROLE_OF = {
    **dict.fromkeys(["assistant", "ai", "bot", "chatgpt", "gpt", "model"], "assistant"),
    **{role: role for role in ("system", "tool")},
    "human": "user",
}

TEXTS = {"text", "content", "prompt", "reply"}
EXCHANGE = {"prompt", "reply"}
"""One record may hold a user's message and the answer to it."""


def field_of(key: str) -> str | None:
    return _FIELD_OF.get(_plain(key))


def fields_in(record: Mapping[str, Any]) -> dict[str, Any]:
    """Keys match in any case. Those that stand for no field are kept as metadata."""
    fields, rest = dict[str, Any](), dict(record)
    for key, field in _in_order(tuple(record)):
        if field not in fields and _is_usable(field, record[key]):
            fields[field] = rest.pop(key)
    clock = next((key for key in rest if _plain(key) == "time"), None)
    if clock and isinstance(day := fields.get("at"), str) and ":" in str(rest[clock]):
        midnight = re.sub(r"[ T]00:00(:00)?$", "", day)  # as a spreadsheet's day may end
        fields["at"] = f"{midnight} {rest.pop(clock)}" if ":" not in midnight else day
    if role := _ROLE_OF.get(str(fields.get("speaker")).strip().lower()):
        fields.setdefault("role", role)
    if extra := {key: value for key, value in rest.items() if value not in (None, "")}:
        given = fields.get("metadata", {})
        fields["metadata"] = extra | given if isinstance(given, dict) else given
    return fields


@lru_cache(maxsize=256)
def _in_order(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each key that stands for a field, with it. "message" and the like yield to "content"."""
    known = sorted((key for key in keys if field_of(key)), key=lambda key: _RANKS[_plain(key)])
    pairs = [(key, _FIELD_OF[_plain(key)]) for key in known]
    fields = {field for _, field in pairs}
    unused = EXCHANGE if not fields >= EXCHANGE or fields & {"text", "content"} else set()
    yielding = fields & {"content", "messages"}
    return [
        (key, field)
        for key, field in pairs
        if field not in unused and not (yielding and field == "text" and _plain(key) != "text")
    ]


def _is_usable(field: str, value: object) -> bool:
    if field in TEXTS:
        return True
    is_a_name = field in ("speaker", "session")
    return value not in (None, "") and not (is_a_name and isinstance(value, Mapping | list))


@lru_cache(maxsize=256)
def _plain(key: str) -> str:
    return re.sub(r"\([^()]*\)|[\W_]", "", key.lower())
