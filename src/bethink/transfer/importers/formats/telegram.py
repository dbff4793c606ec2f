"""Telegram Desktop's export as JSON, of one chat or of the whole account."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta, timezone
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.transfer.importers import turns as importers_turns
from bethink.transfer.importers.files import File, Scanner, placed
from bethink.transfer.importers.turns import Found, LeftOut, Turn, fingerprint, optional

# MERGED importers/formats/telegram/posts: One record of a Telegram chat.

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
        yield importers_turns.NOTICE
    elif not (text := importers_turns.joined(*_enclosed(post), _text(post))):
        yield importers_turns.MEDIA if post.keys() & _MEDIA else LeftOut("messages without text")
    else:
        speaker, metadata = _speaker(post, chat), {"chat": chat.name}
        if reply := _lasting(chat, post, "reply_to_message_id"):
            metadata |= {} if "reply_to_peer_id" in post else {"reply_to": reply}
        author = _author(post, speaker)
        fields = {
            "text": text if author is None else importers_turns.forwarded(author, text),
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
    moment, clock = timestamps.parse(unix), timestamps.parse(local)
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
        return importers_turns.quoted(text)
    if kind == "pre":
        return f"```\n{text}\n```"
    return f"{text} ({address})" if address and address != text else text


def _enclosed(post: Mapping[str, Any]) -> Iterator[str]:
    def texts(record: object, *keys: str) -> list[str]:
        return [optional(record, key, str) for key in keys]

    if not post.get("media_type"):  # a recording's or a sticker's name says nothing
        yield importers_turns.label("file", _file_name(post))
    yield importers_turns.label("sticker", *texts(post, "sticker_emoji"))
    yield importers_turns.label("audio", *texts(post, "performer", "title"))
    point = optional(post, "location_information", dict)
    degrees = (str(point[key]) for key in ("latitude", "longitude") if point.get(key) is not None)
    yield importers_turns.label("place", *texts(post, "place_name", "address"), *degrees)
    card = optional(post, "contact_information", dict)
    name = " ".join(texts(card, "first_name", "last_name")).strip()
    yield importers_turns.label("contact", name, *texts(card, "phone_number"))
    poll = optional(post, "poll", dict)
    answers = map(_entity, optional(poll, "answers", list))
    yield importers_turns.poll(optional(poll, "question", str), answers)


def _file_name(post: Mapping[str, Any]) -> str:
    """In place of the path of a file that was not exported there is a remark in brackets."""
    path = optional(post, "file", str)
    return str(optional(post, "file_name", str) or ("" if path[:1] == "(" else path.split("/")[-1]))


# MERGED importers/formats/telegram: Telegram Desktop's export as JSON, of one chat or of the whole account.

NAME = "Telegram"

_ABOUT = {"id", "name", "type"}
_LISTS = ("chats", "left_chats")
_KINDS = {
    *("saved_messages", "personal_chat", "bot_chat", "private_group"),
    *("private_supergroup", "public_supergroup", "private_channel", "public_channel"),
}


def recognises(file: File) -> bool:
    if file.head.lstrip().startswith("<") and _is_its_page(file.head):
        raise InputError(
            "this is Telegram's export as HTML. Export it again, with the format set to JSON."
        )
    first = file.first
    is_account = any("list" in optional(first, key, dict) for key in _LISTS)
    # The contacts come before the chats, and may fill all that is seen here.
    begins_as_one = "list" in optional(first, "contacts", dict) and "about" in first
    is_chat = "messages" in first and optional(first, "type", str) in _KINDS
    return is_account or begins_as_one or is_chat or any(map(_is_post, [first, *_posts(first)]))


def read(file: File) -> Iterator[Found]:
    if _is_post(file.first):  # the list of messages, taken out of its chat
        yield from file.each(partial(turns, chat=Chat.of({})))
        return
    with file.scanner() as scanner, file.scanner() as scout:
        ahead = enumerate(_described(scout))
        for number, about in enumerate(_chats(scanner)):
            # Once its keys are sorted, a chat has its name after its messages.
            whole = (each for n, each in ahead if n == number)
            chat = Chat.of(about if about.keys() >= _ABOUT else next(whole, about))
            for place in scanner.items():
                yield from placed(turns(scanner.value(), chat), place)


def _is_its_page(head: str) -> bool:
    return 'class="page_wrap"' in head and 'class="page_body' in head


def _posts(chat: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [each for each in optional(chat, "messages", list) if isinstance(each, Mapping)]


def _is_post(record: Mapping[str, Any]) -> bool:
    is_typed = record.get("type") in ("message", "service") and record.keys() & {"from", "actor"}
    is_dated = "date" in record and (is_typed or record.keys() & {"from_id", "text_entities"})
    return bool("date_unixtime" in record or is_dated)


def _chats(scanner: Scanner) -> Iterator[dict[str, Any]]:
    """Stops before each chat's messages, with what is known of it. The rest is added later."""
    for _ in scanner.places():
        yield from _within(scanner, is_root=True)


def _within(scanner: Scanner, *, is_root: bool) -> Iterator[dict[str, Any]]:
    about: dict[str, Any] = {}
    for key in scanner.members():
        if key in _ABOUT:
            about[key] = scanner.value()
        elif key == "messages" and scanner.peek() != "n":  # null
            yield about
        elif key in _LISTS and is_root:
            for _ in (
                item for name in scanner.members() if name == "list" for item in scanner.items()
            ):
                yield from _within(scanner, is_root=False)


def _described(scanner: Scanner) -> Iterator[dict[str, Any]]:
    """Each chat once its last key has been read."""

    def passed() -> Iterator[dict[str, Any]]:
        for about in _chats(scanner):
            for _ in scanner.items():  # one at a time: together they may not fit in memory
                pass
            yield about

    return (about for about, _ in pairwise(chain(passed(), [{}])))
