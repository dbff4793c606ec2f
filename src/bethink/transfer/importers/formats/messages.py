"""Import plain JSON messages, from the many shapes that people's own files have.

A record may have a `text` and other fields of a message, a `role` and `content` as in chat APIs, a
prompt with its reply, or a list of such records under `messages`. Each field is recognised under
many names. The CSV format uses the same rules for its columns.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from bethink.errors import InputError
from bethink.nlp.redaction import redact
from bethink.storage.ledger import validation
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, field, fingerprint, optional

NAME = "JSON messages"

TEXT_FIELDS = {"text", "content", "prompt", "reply"}
EXCHANGE_FIELDS = {"prompt", "reply"}
"""The fields of a record that holds both a user's message and the reply to it."""

# Each field, and the keys that stand for it, in order of preference.
_KEYS_BY_FIELD = {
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
_FIELD_OF = {key: field for field, keys in _KEYS_BY_FIELD.items() for key in keys.split()}
_RANKS = {key: rank for rank, key in enumerate(_FIELD_OF)}
_ROLE_OF = {
    **dict.fromkeys(["assistant", "ai", "bot", "chatgpt", "gpt", "model"], "assistant"),
    **{role: role for role in ("system", "tool")},
    "human": "user",
}
_REPLY_KEY = re.compile(r"\w*response|assistant\w*")
_CLOCK = re.compile(r"\s*\d\d?(?::\d\d){1,2}(?:[.,]\d+)?\s*(?:[ap]\.? ?m\.?)?\s*", re.IGNORECASE)
_TIME = re.compile(r":|^\d\d? ?[ap]\.?m|^(?!0\.)[012]?\d[.h][0-5]\d(?!\d)", re.IGNORECASE)
_SECONDS_PER_DAY = 86_400


def recognises(file: File) -> bool:
    """Return whether the file begins with a message, or with a list of messages."""
    return _is_message(file.first)


def read(file: File) -> Iterator[Found]:
    """Yield the messages of every record."""
    return file.each(parse_turns)


def parse_turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    """Yield the messages in one JSON object or table row."""
    fields = extract_fields(record)
    if "messages" in fields:
        yield from _parse_conversation(fields)
    else:
        yield from map(Turn, _split_record(fields))


def field_for_key(key: str) -> str | None:
    """Return the field that a JSON key or a column's name stands for, if any."""
    return _FIELD_OF.get(_normalise_key(key))


def extract_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record's values by field. Keys that stand for no field become metadata.

    Keys are matched regardless of case and punctuation.
    """
    record = _with_prompt_key(record)
    fields, rest = dict[str, Any](), dict(record)
    for key, name in _keys_by_preference(tuple(record)):
        if name not in fields and _is_usable(name, record[key]):
            fields[name] = rest.pop(key)
    _merge_date_and_time(fields, rest)
    _infer_speaker_and_role(fields, rest)
    if extra := {key: value for key, value in rest.items() if value not in (None, "")}:
        given = fields.get("metadata", {})
        fields["metadata"] = extra | given if isinstance(given, dict) else given
    return fields


def _is_message(record: Mapping[str, Any]) -> bool:
    fields = extract_fields(record)
    if isinstance(fields.get("messages"), list):
        first = next(iter(fields["messages"]), None)
        return isinstance(first, Mapping) and _is_message(first)
    if fields.keys() >= EXCHANGE_FIELDS:
        return True
    # Many files have a "message" or a "content" that nobody said.
    has_source = not {"role", "speaker"}.isdisjoint(fields)
    is_text = "text" in map(str.lower, record) or (has_source and "text" in fields)
    return is_text or (has_source and validation.is_chat_message(fields))


def _parse_conversation(fields: dict[str, Any]) -> Iterator[Turn]:
    """Yield the messages in a record's "messages" list.

    A message without an id is identified by everything that came before it. So if a log repeats the
    conversation so far on each line, every message is still stored only once.
    """
    parts, places = [], []
    for number, item in enumerate(field(fields, "messages", list), 1):
        if not isinstance(item, Mapping):
            raise InputError(f"message {number} is not a JSON object. Fix or remove it.")
        for part in _split_record(extract_fields(item)):
            parts.append(_inherit_fields(fields, part))
            places.append(f"message {number}")
    roles = [part.get("role") for part in parts if part.get("role") != "system"]
    is_in_order = roles[:1] + roles[-1:] == ["user", "assistant"]  # Some lists are newest first.
    # Under other redaction rules, an earlier import may have stored the texts in full.
    names = zip(_default_ids(fields, parts, redact), _default_ids(fields, parts, str), strict=True)
    for part, place, (name, whole) in zip(parts, places, names, strict=True):
        former = whole | part
        former_ids = (f"{former['session']}/{former['id']}",) if whole != name else ()
        yield Turn(name | part, place, former_ids=former_ids, is_in_order=is_in_order)


def _default_ids(
    fields: dict[str, Any], parts: list[dict[str, Any]], transform: Callable[[str], str]
) -> list[dict[str, Any]]:
    """Return an id and a session for each part, to be used if it has none of its own."""
    digests = [""]
    for part in parts:
        source = [part.get(name) for name in ("speaker", "role", "at")]
        digests.append(fingerprint(digests[-1], transform(str(part["text"])), *source))
    spoken = [n for n, part in enumerate(parts, 1) if part.get("role") != "system"]
    first_exchange = digests[max(spoken[:2], default=0)]
    session = fields.get("session") or fields.get("id") or f"chat-{first_exchange}"
    return [{"id": mark, "session": session} for mark in digests[1:]]


def _inherit_fields(conversation: dict[str, Any], message: dict[str, Any]) -> dict[str, Any]:
    """Return the message's fields, with those that it lacks taken from its conversation."""
    shared = ["at", "actor", "metadata"]
    if message.get("role") in (None, "user"):
        shared.append("speaker")
    pairs = [*((name, conversation.get(name)) for name in shared), *message.items()]
    whole = {name: value for name, value in pairs if value is not None}
    if all(isinstance(each.get("metadata"), dict) for each in (conversation, message)):
        whole["metadata"] = conversation["metadata"] | message["metadata"]
    return whole


def _split_record(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the fields of each message in a record. Most records hold just one."""
    if validation.is_chat_message(fields):
        return validation.split_chat_message(fields) or [{"text": ""}]
    if "text" not in fields and fields.keys() >= EXCHANGE_FIELDS:
        return _split_exchange(fields)
    if "text" not in fields:
        raise InputError('this has neither "text" nor "content". Add one, or remove it.')
    return [{**fields, "text": "" if fields["text"] is None else fields["text"]}]


def _split_exchange(fields: dict[str, Any]) -> list[dict[str, Any]]:
    reply_id = f"{fields['id']}#2" if "id" in fields else None
    reply = {"text": fields["reply"] or "", "role": "assistant", "speaker": None, "id": reply_id}
    return [fields | {"text": fields["prompt"] or "", "role": "user"}, fields | reply]


def _merge_date_and_time(fields: dict[str, Any], rest: dict[str, Any]) -> None:
    """Add a time of day that has a key of its own to the date in `fields`."""
    clocks = (
        k
        for k in rest
        if _normalise_key(k) == "time" or (field_for_key(k) == "at" and _is_clock(rest[k]))
    )
    clock = next(clocks, None)
    if clock and isinstance(day := fields.get("at"), str) and _TIME.search(str(rest[clock])):
        # A spreadsheet may add midnight to a date.
        date_only = re.sub(r"[ T]00:00(:00)?$", "", day)
        fields["at"] = f"{date_only} {rest.pop(clock)}" if ":" not in date_only else day


def _with_prompt_key(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Rename "message", or else "user", to "prompt" if the record also has a reply to it."""
    texts = {_normalise_key(key): key for key, value in record.items() if isinstance(value, str)}
    prompt_key = texts.get("message") or texts.get("user")
    if not prompt_key or not any(map(_REPLY_KEY.fullmatch, texts.keys() & _FIELD_OF)):
        return record
    others = {field_for_key(key) for key in record if key != prompt_key}
    is_exchange = others.isdisjoint({"text", "content", "prompt", "role", "messages"})
    return {"prompt" if is_exchange and k == prompt_key else k: v for k, v in record.items()}


def _infer_speaker_and_role(fields: dict[str, Any], rest: Mapping[str, Any]) -> None:
    """Fill in the speaker from an author that is an object, and the role from a name or `type`."""
    authors = (value for key, value in rest.items() if field_for_key(key) == "speaker")
    author = next((each for each in authors if isinstance(each, Mapping)), {})
    if name := optional(author, "name", str) or optional(author, "username", str):
        fields.setdefault("speaker", name)
    kind = next((value for key, value in rest.items() if _normalise_key(key) == "type"), None)
    for word in (author.get("role"), fields.get("speaker"), kind):
        if role := _ROLE_OF.get(str(word).strip().lower()):
            fields.setdefault("role", role)
    if role := _ROLE_OF.get(str(fields.get("role")).strip().lower()):
        fields["role"] = role


def _is_clock(value: object) -> bool:
    """Return whether the value is a time of day, or seconds into a recording, with no date."""
    if isinstance(value, int | float):
        return 0 <= value < _SECONDS_PER_DAY
    return isinstance(value, str) and bool(_CLOCK.fullmatch(value))


@lru_cache(maxsize=256)
def _keys_by_preference(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each key that stands for a field, paired with that field, best first.

    Loose names for the text, such as "message", are dropped if there is a "content" or "messages".
    """
    known = sorted(
        (key for key in keys if field_for_key(key)), key=lambda key: _RANKS[_normalise_key(key)]
    )
    pairs = [(key, _FIELD_OF[_normalise_key(key)]) for key in known]
    fields = {field for _, field in pairs}
    unused = (
        EXCHANGE_FIELDS if not fields >= EXCHANGE_FIELDS or fields & {"text", "content"} else set()
    )
    has_better_text = fields & {"content", "messages"}
    return [
        (key, field)
        for key, field in pairs
        if field not in unused
        and not (has_better_text and field == "text" and _normalise_key(key) != "text")
    ]


def _is_usable(field: str, value: object) -> bool:
    if field in TEXT_FIELDS:
        return True
    if field == "at" and _is_clock(value):
        return False
    is_a_name = field in ("speaker", "session")
    return value not in (None, "") and not (is_a_name and isinstance(value, Mapping | list))


@lru_cache(maxsize=256)
def _normalise_key(key: str) -> str:
    plain = re.sub(r"\([^()]*\)|[\W_]", "", key.lower())
    without_unit = re.sub("(?:utc|iso|ms|unix|local)$", "", plain)  # as in "timestamp_ms"
    return without_unit if _FIELD_OF.get(without_unit) == "at" else plain
