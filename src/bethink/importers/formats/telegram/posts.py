"""One record of a Telegram chat."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.importers import enclosures
from bethink.importers.turns import Found, LeftOut, Turn, fingerprint, optional
from bethink.language import times

_WIDEST_OFFSET, _OFFSET_STEP = timedelta(hours=14), timedelta(minutes=15)
_MEDIA = {"photo", "file", "media_type", "self_destruct_period_seconds"}


class Chat(NamedTuple):
    id: str
    """Empty if the file has neither an id nor a name for it."""
    name: str
    kind: str

    @classmethod
    def of(cls, about: Mapping[str, Any]) -> "Chat":
        name, kind = optional(about, "name", str).strip(), optional(about, "type", str)
        id = _id(about, "id") or (name and fingerprint(name))
        unnamed = "Saved Messages" if kind == "saved_messages" else "Telegram"
        return cls(id, name or unnamed, kind)


def turns(post: object, chat: Chat) -> Iterator[Found]:
    if not isinstance(post, Mapping):
        raise InputError("this message is not a JSON object. Mend or remove it.")
    if post.get("type") == "service":
        yield enclosures.NOTICE
    elif not (text := enclosures.joined(*_enclosed(post), _text(post))):
        yield enclosures.MEDIA if post.keys() & _MEDIA else LeftOut("messages without text")
    else:
        speaker, metadata = _speaker(post, chat), {"chat": chat.name}
        if reply := _lasting(chat, post, "reply_to_message_id"):
            metadata |= {} if "reply_to_peer_id" in post else {"reply_to": reply}
        author = _author(post, speaker)
        fields = {
            "text": text if author is None else enclosures.forwarded(author, text),
            "speaker": speaker,
            "role": "tool" if _is_from_a_bot(post, chat) else "user",
            "at": _moment(post),
            "metadata": metadata,
        }
        # Two contacts may have one name.
        name = f"{chat.name} {chat.id}".strip()
        yield Turn(fields, id=_lasting(chat, post, "id"), edited_at=_edited_at(post), chat=name)


def _edited_at(post: Mapping[str, Any]) -> object:
    """Older exports give every message an `edited`, which is in 1970 if there was no edit."""
    edited = post.get("edited_unixtime") or post.get("edited")
    return None if not edited or str(edited).startswith(("1969-", "1970-")) else edited


def _id(record: Mapping[str, Any], key: str) -> str:
    value = record.get(key)
    return str(value).removesuffix(".0") if isinstance(value, int | float | str) else ""


def _lasting(chat: Chat, post: Mapping[str, Any], key: str) -> str | None:
    number = _id(post, key)
    return f"telegram/{chat.id}/{number}" if chat.id and number else None


def _speaker(post: Mapping[str, Any], chat: Chat) -> str:
    """A channel's post may be signed, and a deleted account keeps only its number."""
    if name := (optional(post, "author", str) or optional(post, "from", str)).strip():
        return str(name)
    if chat.kind.endswith("channel"):
        return chat.name
    return f"Deleted account {_id(post, 'from_id').removeprefix('user')}".strip()


def _author(post: Mapping[str, Any], speaker: str) -> str | None:
    """Whose words these are, if not the speaker's. Empty for a deleted account's."""
    if "forwarded_from" not in post:
        return optional(post, "via_bot", str) or None
    author: str = optional(post, "forwarded_from", str)
    is_same_id = post.get("forwarded_from_id", post.get("from_id")) == post.get("from_id")
    return None if author == speaker and is_same_id else author


def _is_from_a_bot(post: Mapping[str, Any], chat: Chat) -> bool:
    """In a group only its buttons give a bot away."""
    sender = _id(post, "from_id")
    if chat.kind == "bot_chat":
        return sender.removeprefix("user") == chat.id or post.get("from") == chat.name
    is_passed_on = post.keys() & {"via_bot", "forwarded_from"}
    return "inline_bot_buttons" in post and sender.startswith("user") and not is_passed_on


def _moment(post: Mapping[str, Any]) -> object:
    """`date` is on the clock of the computer that exported it. Older exports have nothing else."""
    unix, local = post.get("date_unixtime"), post.get("date")
    if not unix and not local:
        raise InputError("this message has no 'date'. Export the chat again.")
    if not unix or not local:
        return unix or local
    moment, clock = times.parse(unix), times.parse(local)
    if isinstance(moment, datetime) and moment.tzinfo and isinstance(clock, datetime):
        offset = clock.replace(tzinfo=moment.tzinfo) - moment
        if abs(offset) <= _WIDEST_OFFSET and not offset % _OFFSET_STEP:
            return moment.astimezone(timezone(offset))
    return moment


def _text(post: Mapping[str, Any]) -> str:
    text = post.get("text") or post.get("text_entities")
    return "".join(map(_entity, text if isinstance(text, list) else [text]))


def _entity(part: object) -> str:
    if isinstance(part, str):
        return part
    text: str = optional(part, "text", str)
    kind, address = optional(part, "type", str), optional(part, "href", str)
    if kind == "blockquote":
        return enclosures.quoted(text)
    if kind == "pre":
        return f"```\n{text}\n```"
    return f"{text} ({address})" if address and address != text else text


def _enclosed(post: Mapping[str, Any]) -> Iterator[str]:
    def texts(record: object, *keys: str) -> list[str]:
        return [optional(record, key, str) for key in keys]

    if not post.get("media_type"):  # a recording's or a sticker's name says nothing
        yield enclosures.label("file", _file_name(post))
    yield enclosures.label("sticker", *texts(post, "sticker_emoji"))
    yield enclosures.label("audio", *texts(post, "performer", "title"))
    point = optional(post, "location_information", dict)
    degrees = (str(point[key]) for key in ("latitude", "longitude") if point.get(key) is not None)
    yield enclosures.label("place", *texts(post, "place_name", "address"), *degrees)
    card = optional(post, "contact_information", dict)
    name = " ".join(texts(card, "first_name", "last_name")).strip()
    yield enclosures.label("contact", name, *texts(card, "phone_number"))
    poll = optional(post, "poll", dict)
    answers = map(_entity, optional(poll, "answers", list))
    yield enclosures.poll(optional(poll, "question", str), answers)


def _file_name(post: Mapping[str, Any]) -> str:
    """In place of the path of a file that was not exported there is a remark in brackets."""
    path = optional(post, "file", str)
    return str(optional(post, "file_name", str) or ("" if path[:1] == "(" else path.split("/")[-1]))
