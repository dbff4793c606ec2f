"""The many names under which people's own files keep a message's fields."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from bethink.importers.turns import optional

# Each field, and the keys that stand for it, in order of preference.
_KEYS = {
    "text": "text messagetext messagebody message body msg note notes comment utterance",
    "content": "content messagecontent",
    "prompt": "prompt question usermessage userinput query human",
    "reply": "response reply answer completion assistant assistantmessage assistantresponse "
    "botresponse airesponse",
    "tool_calls": "toolcalls",
    "messages": "messages",
    "id": "id messageid msgid",
    "speaker": "speaker author sender from name username user who sendername authorname "
    "speakername fromname displayname speakerid senderid authorid",
    "role": "role senderrole authorrole",
    "actor": "actor",
    "session": "session sessionid conversationid conversation threadid thread chatid chat",
    "at": "at timestamp createdat datetime sentat messagedate date created sent ts when time "
    "createtime createdtime createddate createdon datecreated creationtime creationdate sentdate "
    "datesent senttime timesent messagetime postedat dateandtime unixtime",
    "metadata": "metadata",
}
_FIELD_OF = {key: field for field, keys in _KEYS.items() for key in keys.split()}
_RANKS = {key: rank for rank, key in enumerate(_FIELD_OF)}
_ROLE_OF = {
    **dict.fromkeys(["assistant", "ai", "bot", "chatgpt", "gpt", "model"], "assistant"),
    **{role: role for role in ("system", "tool")},
    "human": "user",
}
_ANSWERS = re.compile(r"\w*response|assistant\w*")
_CLOCK = re.compile(r"\s*\d\d?(?::\d\d){1,2}(?:[.,]\d+)?\s*(?:[ap]\.? ?m\.?)?\s*", re.IGNORECASE)
_TIME = re.compile(r":|^\d\d? ?[ap]\.?m|^(?!0\.)[012]?\d[.h][0-5]\d(?!\d)", re.IGNORECASE)
_DAY = 86_400

TEXTS = {"text", "content", "prompt", "reply"}
EXCHANGE = {"prompt", "reply"}
"""One record may hold a user's message and the answer to it."""


def field_of(key: str) -> str | None:
    return _FIELD_OF.get(_plain(key))


def fields_in(record: Mapping[str, Any]) -> dict[str, Any]:
    """Keys match in any case. Those that stand for no field are kept as metadata."""
    record = _paired(record)
    fields, rest = dict[str, Any](), dict(record)
    for key, field in _in_order(tuple(record)):
        if field not in fields and _is_usable(field, record[key]):
            fields[field] = rest.pop(key)
    clocks = (
        k for k in rest if _plain(k) == "time" or (field_of(k) == "at" and _is_clock(rest[k]))
    )
    clock = next(clocks, None)
    if clock and isinstance(day := fields.get("at"), str) and _TIME.search(str(rest[clock])):
        midnight = re.sub(r"[ T]00:00(:00)?$", "", day)  # as a spreadsheet's day may end
        fields["at"] = f"{midnight} {rest.pop(clock)}" if ":" not in midnight else day
    _find_source(fields, rest)
    if extra := {key: value for key, value in rest.items() if value not in (None, "")}:
        given = fields.get("metadata", {})
        fields["metadata"] = extra | given if isinstance(given, dict) else given
    return fields


def _paired(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Beside a "response" or an "assistant", a "message" or else a "user" is what it answers."""
    texts = {_plain(key): key for key, value in record.items() if isinstance(value, str)}
    asked = texts.get("message") or texts.get("user")
    if not asked or not any(map(_ANSWERS.fullmatch, texts.keys() & _FIELD_OF)):
        return record
    others = {field_of(key) for key in record if key != asked}
    is_exchange = others.isdisjoint({"text", "content", "prompt", "role", "messages"})
    return {"prompt" if is_exchange and k == asked else k: v for k, v in record.items()}


def _find_source(fields: dict[str, Any], rest: Mapping[str, Any]) -> None:
    """The author may be an object, and the role may show only in a name or a `type`."""
    authors = (value for key, value in rest.items() if field_of(key) == "speaker")
    author = next((each for each in authors if isinstance(each, Mapping)), {})
    if name := optional(author, "name", str) or optional(author, "username", str):
        fields.setdefault("speaker", name)
    kind = next((value for key, value in rest.items() if _plain(key) == "type"), None)
    for word in (author.get("role"), fields.get("speaker"), kind):
        if role := _ROLE_OF.get(str(word).strip().lower()):
            fields.setdefault("role", role)
    if role := _ROLE_OF.get(str(fields.get("role")).strip().lower()):
        fields["role"] = role


def _is_clock(value: object) -> bool:
    """A time of day, or the seconds since a recording began. By itself it is no moment."""
    if isinstance(value, int | float):
        return 0 <= value < _DAY
    return isinstance(value, str) and bool(_CLOCK.fullmatch(value))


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
    if field == "at" and _is_clock(value):
        return False
    is_a_name = field in ("speaker", "session")
    return value not in (None, "") and not (is_a_name and isinstance(value, Mapping | list))


@lru_cache(maxsize=256)
def _plain(key: str) -> str:
    plain = re.sub(r"\([^()]*\)|[\W_]", "", key.lower())
    without_unit = re.sub("(?:utc|iso|ms|unix|local)$", "", plain)  # as in "timestamp_ms"
    return without_unit if _FIELD_OF.get(without_unit) == "at" else plain
