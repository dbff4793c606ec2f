"""Import Telegram Desktop's JSON export, of one chat or of the whole account.

The export is one JSON object that may not fit in memory, so it is scanned one message at a time.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple, Self

from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.transfer.importers import turns
from bethink.transfer.importers.files import File, JsonScanner, with_place
from bethink.transfer.importers.turns import Found, LeftOut, Turn, fingerprint, optional

NAME = "Telegram"

_MAX_UTC_OFFSET = timedelta(hours=14)
_OFFSET_STEP = timedelta(minutes=15)
_MEDIA_KEYS = {"photo", "file", "media_type", "self_destruct_period_seconds"}

_CHAT_KEYS = {"id", "name", "type"}
_CHAT_LIST_KEYS = ("chats", "left_chats")
_CHAT_TYPES = {
    "saved_messages",
    "personal_chat",
    "bot_chat",
    "private_group",
    "private_supergroup",
    "public_supergroup",
    "private_channel",
    "public_channel",
}


class _Chat(NamedTuple):
    """The chat that a message belongs to."""

    id: str
    """The chat's id, or else a digest of its name. It is empty if the file has neither."""
    name: str
    kind: str

    @classmethod
    def from_fields(cls, chat_fields: Mapping[str, Any]) -> Self:
        """Build a chat from the "id", "name" and "type" that the export has for it."""
        name, kind = optional(chat_fields, "name", str).strip(), optional(chat_fields, "type", str)
        id = _id_text(chat_fields, "id") or (fingerprint(name) if name else "")
        unnamed = "Saved Messages" if kind == "saved_messages" else "Telegram"
        return cls(id, name or unnamed, kind)


def recognises(file: File) -> bool:
    """Return whether the file is an account, a chat or a list of posts. Raise if it is HTML."""
    if file.head.lstrip().startswith("<") and _is_html_export(file.head):
        raise InputError(
            "this is Telegram's export as HTML. Export it again, with the format set to JSON."
        )
    first = file.first
    is_account = any("list" in optional(first, key, dict) for key in _CHAT_LIST_KEYS)
    # The contacts come before the chats, and may fill the whole sample.
    begins_as_account = "list" in optional(first, "contacts", dict) and "about" in first
    is_chat = "messages" in first and optional(first, "type", str) in _CHAT_TYPES
    return is_account or begins_as_account or is_chat or any(map(_is_post, [first, *_posts(first)]))


def read(file: File) -> Iterator[Found]:
    """Yield the messages of every chat in the file."""
    if _is_post(file.first):  # This is a list of messages that was taken out of its chat.
        yield from file.each(partial(_parse_post, chat=_Chat.from_fields({})))
        return
    with file.scanner() as scanner, file.scanner() as lookahead:
        ahead = enumerate(_complete_chat_fields(lookahead))
        for number, chat_fields in enumerate(_iterate_chats(scanner)):
            # If the keys were sorted, a chat's name comes after its messages, so a second scanner
            # reads ahead.
            whole = (each for n, each in ahead if n == number)
            chat = _Chat.from_fields(
                chat_fields if chat_fields.keys() >= _CHAT_KEYS else next(whole, chat_fields)
            )
            for place in scanner.items():
                yield from with_place(_parse_post(scanner.value(), chat), place)


def _is_html_export(head: str) -> bool:
    return 'class="page_wrap"' in head and 'class="page_body' in head


def _posts(chat: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [each for each in optional(chat, "messages", list) if isinstance(each, Mapping)]


def _is_post(record: Mapping[str, Any]) -> bool:
    is_typed = record.get("type") in ("message", "service") and record.keys() & {"from", "actor"}
    is_dated = "date" in record and (is_typed or record.keys() & {"from_id", "text_entities"})
    return bool("date_unixtime" in record or is_dated)


def _iterate_chats(scanner: JsonScanner) -> Iterator[dict[str, Any]]:
    """Pause the scanner before each chat's messages, and yield the chat's fields read so far.

    Fields that follow the messages are added to the same dict when the scan continues.
    """
    for _ in scanner.record_places():
        yield from _scan_object(scanner, is_root=True)


def _scan_object(scanner: JsonScanner, *, is_root: bool) -> Iterator[dict[str, Any]]:
    chat_fields: dict[str, Any] = {}
    for key in scanner.members():
        if key in _CHAT_KEYS:
            chat_fields[key] = scanner.value()
        elif key == "messages" and scanner.peek() != "n":  # null
            yield chat_fields
        elif key in _CHAT_LIST_KEYS and is_root:
            for name in scanner.members():
                if name == "list":
                    for _ in scanner.items():
                        yield from _scan_object(scanner, is_root=False)


def _complete_chat_fields(scanner: JsonScanner) -> Iterator[dict[str, Any]]:
    """Yield the fields of each chat, once its last key has been read."""

    def skip_messages() -> Iterator[dict[str, Any]]:
        for chat_fields in _iterate_chats(scanner):
            for _ in scanner.items():  # Skip them one at a time, as they may not all fit in memory.
                pass
            yield chat_fields

    return (chat_fields for chat_fields, _ in pairwise(chain(skip_messages(), [{}])))


def _parse_post(post: object, chat: _Chat) -> Iterator[Found]:
    if not isinstance(post, Mapping):
        raise InputError("this message is not a JSON object. Fix or remove it.")
    if post.get("type") == "service":
        yield turns.NOTICE
    elif not (text := turns.join_lines(*_attachment_labels(post), _post_text(post))):
        yield turns.MEDIA if post.keys() & _MEDIA_KEYS else LeftOut("messages without text")
    else:
        speaker, metadata = _speaker(post, chat), {"chat": chat.name}
        reply = _message_id(chat, post, "reply_to_message_id")
        if reply and "reply_to_peer_id" not in post:
            metadata["reply_to"] = reply
        author = _original_author(post, speaker)
        fields = {
            "text": text if author is None else turns.format_forwarded(author, text),
            "speaker": speaker,
            "role": "tool" if _is_from_a_bot(post, chat) else "user",
            "at": _sent_at(post),
            "metadata": metadata,
        }
        # The id is included because two contacts may have the same name.
        name = f"{chat.name} {chat.id}".strip()
        yield Turn(fields, id=_message_id(chat, post, "id"), edited_at=_edited_at(post), chat=name)


def _edited_at(post: Mapping[str, Any]) -> object:
    """Return when the post was edited, or None. Older exports give unedited posts a 1970 date."""
    edited = post.get("edited_unixtime") or post.get("edited")
    return None if not edited or str(edited).startswith(("1969-", "1970-")) else edited


def _id_text(record: Mapping[str, Any], key: str) -> str:
    value = record.get(key)
    return str(value).removesuffix(".0") if isinstance(value, int | float | str) else ""


def _message_id(chat: _Chat, post: Mapping[str, Any], key: str) -> str | None:
    """Return the id under which the message numbered `post[key]` is stored, if it has one."""
    number = _id_text(post, key)
    return f"telegram/{chat.id}/{number}" if chat.id and number else None


def _speaker(post: Mapping[str, Any], chat: _Chat) -> str:
    """Return the sender's name. A channel's post may be signed, and a deleted account has none."""
    if name := (optional(post, "author", str) or optional(post, "from", str)).strip():
        return str(name)
    if chat.kind.endswith("channel"):
        return chat.name
    return f"Deleted account {_id_text(post, 'from_id').removeprefix('user')}".strip()


def _original_author(post: Mapping[str, Any], speaker: str) -> str | None:
    """Return who wrote a forwarded post, or None if the speaker did.

    The name is empty if the author's account was deleted.
    """
    if "forwarded_from" not in post:
        return optional(post, "via_bot", str) or None
    author: str = optional(post, "forwarded_from", str)
    is_same_id = post.get("forwarded_from_id", post.get("from_id")) == post.get("from_id")
    return None if author == speaker and is_same_id else author


def _is_from_a_bot(post: Mapping[str, Any], chat: _Chat) -> bool:
    """Return whether a bot sent the post. In a group, only its buttons show that."""
    sender = _id_text(post, "from_id")
    if chat.kind == "bot_chat":
        return sender.removeprefix("user") == chat.id or post.get("from") == chat.name
    is_passed_on = post.keys() & {"via_bot", "forwarded_from"}
    return "inline_bot_buttons" in post and sender.startswith("user") and not is_passed_on


def _sent_at(post: Mapping[str, Any]) -> object:
    """Return when the post was sent, with the exporting computer's UTC offset if that is known.

    "date" is that computer's local time, and is all that older exports have.
    """
    unix, local = post.get("date_unixtime"), post.get("date")
    if not unix and not local:
        raise InputError("this message has no 'date'. Export the chat again.")
    if not unix or not local:
        return unix or local
    moment, clock = timestamps.parse_timestamp(unix), timestamps.parse_timestamp(local)
    if isinstance(moment, datetime) and moment.tzinfo and isinstance(clock, datetime):
        offset = clock.replace(tzinfo=moment.tzinfo) - moment
        if abs(offset) <= _MAX_UTC_OFFSET and not offset % _OFFSET_STEP:
            return moment.astimezone(timezone(offset))
    return moment


def _post_text(post: Mapping[str, Any]) -> str:
    text = post.get("text") or post.get("text_entities")
    return "".join(map(_entity_text, text if isinstance(text, list) else [text]))


def _entity_text(part: object) -> str:
    if isinstance(part, str):
        return part
    text: str = optional(part, "text", str)
    kind, address = optional(part, "type", str), optional(part, "href", str)
    if kind == "blockquote":
        return turns.format_quote(text)
    if kind == "pre":
        return f"```\n{text}\n```"
    return f"{text} ({address})" if address and address != text else text


def _attachment_labels(post: Mapping[str, Any]) -> Iterator[str]:
    def texts(record: object, *keys: str) -> list[str]:
        return [optional(record, key, str) for key in keys]

    if not post.get("media_type"):  # The file name of a recording or a sticker is meaningless.
        yield turns.format_attachment("file", _file_name(post))
    yield turns.format_attachment("sticker", *texts(post, "sticker_emoji"))
    yield turns.format_attachment("audio", *texts(post, "performer", "title"))
    point = optional(post, "location_information", dict)
    degrees = (str(point[key]) for key in ("latitude", "longitude") if point.get(key) is not None)
    yield turns.format_attachment("place", *texts(post, "place_name", "address"), *degrees)
    card = optional(post, "contact_information", dict)
    name = " ".join(texts(card, "first_name", "last_name")).strip()
    yield turns.format_attachment("contact", name, *texts(card, "phone_number"))
    poll = optional(post, "poll", dict)
    answers = map(_entity_text, optional(poll, "answers", list))
    yield turns.format_poll(optional(poll, "question", str), answers)


def _file_name(post: Mapping[str, Any]) -> str:
    """Return the attached file's name. A file that was not exported has a remark for a path."""
    path = optional(post, "file", str)
    return str(optional(post, "file_name", str) or ("" if path[:1] == "(" else path.split("/")[-1]))
