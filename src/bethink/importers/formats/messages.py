"""Plain messages: `text` and its fields, `role` and `content`, or a list of them in `messages`."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.importers import keys
from bethink.importers.files import File
from bethink.importers.turns import Found, Turn, field, fingerprint
from bethink.language.redaction import redact
from bethink.ledger import chat

NAME = "JSON messages"


def recognises(file: File) -> bool:
    return _is_message(file.first)


def read(file: File) -> Iterator[Found]:
    return file.each(turns)


def _is_message(record: Mapping[str, Any]) -> bool:
    fields = keys.fields_in(record)
    if isinstance(fields.get("messages"), list):
        first = next(iter(fields["messages"]), None)
        return isinstance(first, Mapping) and _is_message(first)
    if fields.keys() >= keys.EXCHANGE:
        return True
    # Many a file has a "message" or a "content" that nobody said.
    has_source = not {"role", "speaker"}.isdisjoint(fields)
    is_text = "text" in map(str.lower, record) or (has_source and "text" in fields)
    return is_text or (has_source and chat.is_chat(fields))


def turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    fields = keys.fields_in(record)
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
        for part in _parts(keys.fields_in(item)):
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
    if chat.is_chat(fields):
        return chat.unpack(fields) or [{"text": ""}]
    if "text" not in fields and fields.keys() >= keys.EXCHANGE:
        return _exchange(fields)
    if "text" not in fields:
        raise InputError('this has neither "text" nor "content". Add one, or remove it.')
    return [{**fields, "text": "" if fields["text"] is None else fields["text"]}]


def _exchange(fields: dict[str, Any]) -> list[dict[str, Any]]:
    reply_id = f"{fields['id']}#2" if "id" in fields else None
    reply = {"text": fields["reply"] or "", "role": "assistant", "speaker": None, "id": reply_id}
    return [fields | {"text": fields["prompt"] or "", "role": "user"}, fields | reply]
