"""Telegram Desktop's export as JSON, of one chat or of the whole account."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, pairwise
from typing import Any

from bethink.errors import InputError
from bethink.importers.files import File, placed
from bethink.importers.formats.telegram import posts
from bethink.importers.records import Scanner
from bethink.importers.turns import Found, optional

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
        yield from file.each(partial(posts.turns, chat=posts.Chat.of({})))
        return
    with file.scanner() as scanner, file.scanner() as scout:
        ahead = enumerate(_described(scout))
        for number, about in enumerate(_chats(scanner)):
            # Once its keys are sorted, a chat has its name after its messages.
            whole = (each for n, each in ahead if n == number)
            chat = posts.Chat.of(about if about.keys() >= _ABOUT else next(whole, about))
            for place in scanner.items():
                yield from placed(posts.turns(scanner.value(), chat), place)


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
