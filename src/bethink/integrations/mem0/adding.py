"""From the arguments of mem0's `add` to messages."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

from bethink import InputError, Message, StoredMessage
from bethink.errors import at_place
from bethink.integrations.mem0 import names
from bethink.integrations.mem0.collection import Collection
from bethink.integrations.mem0.names import AGENT, IDS, RUN
from bethink.integrations.mem0.records import listed
from bethink.language.redaction import has_marker, redact
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY

_ENTRIES_PER_MESSAGE = 4  # itself, what extractors found in it, and room for corrections


def tags(
    metadata: object, ids: Mapping[str, str], expiration_date: object, memory_type: object
) -> dict[str, Any]:
    """The metadata to store. An actor and a session have defaults, so the ids are kept here too."""
    if not isinstance(given := {} if metadata is None else metadata, Mapping):
        raise InputError(f"The metadata must be a dict, not {metadata!r:.40}.")
    for key in IDS:
        if given.get(key) is not None and str(given[key]) != ids.get(key):
            raise InputError(f"Metadata cannot set the {key}. Pass it as an argument of `add`.")
    if MEM0_COLLECTION_KEY in given:
        raise InputError(
            f"Metadata cannot set {MEM0_COLLECTION_KEY}. The config's vector_store does."
        )
    kept = {key: value for key, value in given.items() if key not in IDS}
    if memory_type not in (None, "procedural_memory"):
        raise InputError(f"The memory_type {memory_type!r:.40} is unknown. Leave it out.")
    ours = {
        MEM0_EXPIRY_KEY: day(expiration_date or kept.get(MEM0_EXPIRY_KEY)),
        "memory_type": memory_type,
    }
    ours |= {key: ids.get(key) for key in (AGENT, RUN)}
    return kept | {key: value for key, value in ours.items() if value is not None}


def day(value: object) -> str | None:
    try:
        return None if value is None else datetime.fromisoformat(str(value)).date().isoformat()
    except ValueError as error:
        raise InputError(
            f"{value!r:.40} is no {MEM0_EXPIRY_KEY}. Write it as YYYY-MM-DD."
        ) from error


def moment(value: Any) -> str | date | None:
    """mem0's platform takes seconds since 1970."""
    if type(value) not in (int, float):
        return value  # type: ignore[no-any-return]  # Memory checks it
    try:
        return datetime.fromtimestamp(value, UTC)
    except (OverflowError, OSError, ValueError) as error:
        raise InputError(f"{value!r:.40} is no time. Give seconds since 1970.") from error


def drafts(
    given: object, ids: Mapping[str, str], metadata: Mapping[str, Any], at: str | date | None
) -> Iterator[Message]:
    """As in mem0, system messages and whatever is not text are left out."""
    if isinstance(given, str):
        given = {"role": "user", "content": given}
    for number, chat in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        fields: Any = chat.model_dump() if hasattr(chat, "model_dump") else chat
        with at_place(f"Message {number}"):
            text = _text(fields)
        if text.strip() and fields["role"] not in ("system", "developer"):
            yield Message(
                text,
                id=names.new_id(names.home(ids)),
                role=fields["role"],
                speaker=fields.get("name"),
                actor=ids.get(AGENT),
                session=ids.get(RUN),
                at=at,
                metadata=metadata,
            )


def resent(collection: Collection, messages: Sequence[Message], ids: Mapping[str, str]) -> int:
    """How many of the first are the last that were stored.

    Programs pass mem0 the whole conversation after every turn, and it keeps what is new.
    """
    if len(messages) < 2:
        return 0
    memory = collection.store.scoped(names.home(ids))
    # A cursor is the number of the last entry that is left out.
    start = max(memory.status().entries - _ENTRIES_PER_MESSAGE * len(messages) - 200, 0)
    stored = [
        each.message
        for each in listed(memory, str(start))
        if each.is_ours and all(each.message.metadata.get(k) == ids.get(k) for k in (AGENT, RUN))
        if collection.shows(each)
    ]
    for count in range(min(len(messages), len(stored)), 0, -1):
        last = stored[-count:]
        is_asked_back = count == len(messages) and any(each.state == "retracted" for each in last)
        if not is_asked_back and all(map(_repeats, messages, last)):
            return count
    return 0


def _repeats(message: Message, stored: StoredMessage) -> bool:
    text = (*stored.earlier_texts, stored.text)[0]
    if (message.role, message.speaker or message.role) != (stored.role, stored.speaker):
        return False
    return text == (redact(message.text) if has_marker(text) else message.text)


def _text(chat: object) -> str:
    if not isinstance(chat, Mapping) or not chat.get("role"):
        raise InputError(f"Give a string, or a dict with 'role' and 'content', not {chat!r:.40}.")
    content = chat.get("content")
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | Mapping):
        raise InputError(f"The content must be text or a list of parts, not {content!r:.40}.")
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in parts)
    return " ".join(text for text in texts if isinstance(text, str))
