"""Plain messages: `text` and its fields, `role` and `content`, or a list of them in `messages`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from bethink.errors import InputError
from bethink.nlp.redaction import redact
from bethink.storage.ledger import validation
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, field, fingerprint, optional

# MERGED importers/keys: The many names under which people's own files keep a message's fields.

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
    for key, name in _in_order(tuple(record)):
        if name not in fields and _is_usable(name, record[key]):
            fields[name] = rest.pop(key)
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


# MERGED importers/formats/messages: Plain messages: `text` and its fields, `role` and `content`, or a list of them in `messages`.

NAME = "JSON messages"


def recognises(file: File) -> bool:
    return _is_message(file.first)


def read(file: File) -> Iterator[Found]:
    return file.each(turns)


def _is_message(record: Mapping[str, Any]) -> bool:
    fields = fields_in(record)
    if isinstance(fields.get("messages"), list):
        first = next(iter(fields["messages"]), None)
        return isinstance(first, Mapping) and _is_message(first)
    if fields.keys() >= EXCHANGE:
        return True
    # Many a file has a "message" or a "content" that nobody said.
    has_source = not {"role", "speaker"}.isdisjoint(fields)
    is_text = "text" in map(str.lower, record) or (has_source and "text" in fields)
    return is_text or (has_source and validation.is_chat(fields))


def turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    fields = fields_in(record)
    if "messages" in fields:
        yield from _conversation(fields)
    else:
        yield from map(Turn, _parts(fields))


def _conversation(fields: dict[str, Any]) -> Iterator[Turn]:
    """A message without an id is known by all that came before it.

    A log that repeats the conversation so far on each line therefore gives each message once.
    """
    parts, places = [], []
    for number, item in enumerate(field(fields, "messages", list), 1):
        if not isinstance(item, Mapping):
            raise InputError(f"message {number} is not a JSON object. Mend or remove it.")
        for part in _parts(fields_in(item)):
            parts.append(_within(fields, part))
            places.append(f"message {number}")
    roles = [part.get("role") for part in parts if part.get("role") != "system"]
    is_in_order = roles[:1] + roles[-1:] == ["user", "assistant"]  # some lists are newest first
    # Under other rules for secrets, an earlier import may have kept the texts whole.
    names = zip(_names(fields, parts, redact), _names(fields, parts, str), strict=True)
    for part, place, (name, whole) in zip(parts, places, names, strict=True):
        former = whole | part
        former_ids = (f"{former['session']}/{former['id']}",) if whole != name else ()
        yield Turn(name | part, place, former_ids=former_ids, is_in_order=is_in_order)


def _names(
    fields: dict[str, Any], parts: list[dict[str, Any]], stored: Callable[[str], str]
) -> list[dict[str, Any]]:
    """Return the id and the session of each part, for those that name none."""
    trail = [""]
    for part in parts:
        source = [part.get(name) for name in ("speaker", "role", "at")]
        trail.append(fingerprint(trail[-1], stored(str(part["text"])), *source))
    spoken = [n for n, part in enumerate(parts, 1) if part.get("role") != "system"]
    first_exchange = trail[max(spoken[:2], default=0)]
    session = fields.get("session") or fields.get("id") or f"chat-{first_exchange}"
    return [{"id": mark, "session": session} for mark in trail[1:]]


def _within(conversation: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    """A message takes from its conversation what it does not say itself."""
    shared = ["at", "actor", "metadata"] + ["speaker"] * (message.get("role") in (None, "user"))
    pairs = [*((name, conversation.get(name)) for name in shared), *message.items()]
    whole = {name: value for name, value in pairs if value is not None}
    if all(isinstance(each.get("metadata"), dict) for each in (conversation, message)):
        whole["metadata"] = conversation["metadata"] | message["metadata"]
    return whole


def _parts(fields: dict[str, Any]) -> list[dict[str, Any]]:
    if validation.is_chat(fields):
        return validation.unpack(fields) or [{"text": ""}]
    if "text" not in fields and fields.keys() >= EXCHANGE:
        return _exchange(fields)
    if "text" not in fields:
        raise InputError('this has neither "text" nor "content". Add one, or remove it.')
    return [{**fields, "text": "" if fields["text"] is None else fields["text"]}]


def _exchange(fields: dict[str, Any]) -> list[dict[str, Any]]:
    reply_id = f"{fields['id']}#2" if "id" in fields else None
    reply = {"text": fields["reply"] or "", "role": "assistant", "speaker": None, "id": reply_id}
    return [fields | {"text": fields["prompt"] or "", "role": "user"}, fields | reply]
