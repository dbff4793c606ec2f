"""Turn a caller's input into message drafts: validate it, normalise it and redact its secrets.

This all happens before any transaction begins. A message may be a `Message`, a dict of its fields,
or a chat message in the shape that OpenAI, Anthropic or LangChain uses.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime, tzinfo
from itertools import groupby
from typing import Any, NamedTuple
from uuid import UUID

from bethink import limits
from bethink.errors import InputError, prefix_errors
from bethink.limits import MAX_TEXT_BYTES
from bethink.nlp.dates import timestamps
from bethink.nlp.redaction import redact, redact_json, redact_name
from bethink.storage.ledger import records
from bethink.storage.ledger.records import Message

MAX_BATCH_CHARS = 200_000_000
MAX_CHAT_MESSAGE_CHARS = 100_000_000  # This includes its images, which are not stored.
MAX_METADATA_BYTES = 65_536
MAX_NAME_CHARS = 500
MAX_SCOPE_CHARS = 200
MAX_OUTCOME_CHARS = 200

MESSAGE_FIELDS = tuple(each.name for each in fields(Message))

ROLES = {
    "user": ("human",),
    "assistant": ("ai", "model", "bot"),
    "tool": ("function",),
    "system": ("developer",),
}
"""Each role, with the other names that are accepted for it."""

_ROLE_BY_NAME = {word: role for role, synonyms in ROLES.items() for word in (role, *synonyms)}
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_FIELDS_COPIED_FROM_CHAT = ("speaker", "actor", "session", "at", "metadata")
_REASONING_BLOCK_TYPES = {"thinking", "redacted_thinking", "reasoning"}


@dataclass(frozen=True)
class MessageDraft:
    """A validated, redacted message. Any field that is None is filled in when it is appended."""

    text: str
    id: str | None
    speaker: str
    role: str
    actor: str
    session: str | None
    at: datetime | None
    metadata: dict[str, Any]
    kind: str = records.MESSAGE
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def payload(self) -> dict[str, Any]:
        """Return the fields to store. An ordinary message leaves out `kind` and `details`."""
        is_ordinary = self.kind == records.MESSAGE and not self.details
        names = MESSAGE_FIELDS if is_ordinary else vars(self)
        return {field_name: getattr(self, field_name) for field_name in names}


def make_batch(items: Iterable[object], zone: tzinfo) -> list[MessageDraft]:
    """Return the drafts for many messages. An error says which message caused it.

    The total size is limited, because a batch is one transaction and so is all held in memory.
    """
    batch: list[MessageDraft] = []
    total_chars = 0
    for number, item in enumerate(limits.limit_items("messages", items), 1):
        with prefix_errors(f"Message {number}"):
            new = make_drafts(item, zone)
        total_chars += sum(len(each.text) + len(str(each.metadata)) for each in new)
        if total_chars > MAX_BATCH_CHARS:
            raise InputError(
                f"The messages have over {MAX_BATCH_CHARS:,} characters in all. "
                "Give fewer at a time."
            )
        batch += new
    return batch


def make_drafts(item: object, zone: tzinfo) -> list[MessageDraft]:
    """Return the drafts for a `Message`, a dict of its fields, or a chat message.

    A chat message may be a dict or an SDK's object. It has no draft if it is empty, and several if
    it contains a tool's output as well as other text.
    """
    if isinstance(item, Message):
        return [make_draft({key: getattr(item, key) for key in MESSAGE_FIELDS}, zone)]
    if hasattr(item, "model_dump"):
        item = item.model_dump()
    if not isinstance(item, Mapping):
        raise InputError(
            f"The role of this {type(item).__name__} cannot be determined. "
            "A message must be a Message, or a dict with 'text' and 'role'."
        )
    item = _unwrap_langchain(item)
    if is_chat_message(item):
        parts, chat_role = split_chat_message(item), _chat_role(item)
        return [make_draft({**part, "role": part["role"] or chat_role}, zone) for part in parts]
    if unknown := [key for key in item if key not in MESSAGE_FIELDS]:
        raise InputError(
            f"A message has no field {unknown[0]!r}. Its fields are: {', '.join(MESSAGE_FIELDS)}."
        )
    return [make_draft(item, zone)]


def make_draft(given: Mapping[str, Any], zone: tzinfo) -> MessageDraft:
    """Return the draft for a dict of message fields.

    The role defaults to "user", the speaker to the role, and the actor to the speaker.
    """
    redacted_text = clean_text(given.get("text"))
    message_role = parse_role(given.get("role") or "user")
    speaker = clean_label("speaker", given.get("speaker")) or message_role
    at = given.get("at")
    return MessageDraft(
        text=redacted_text,
        id=_check_id(given.get("id")),
        speaker=speaker,
        role=message_role,
        actor=clean_label("actor", given.get("actor")) or speaker,
        session=clean_label("session", given.get("session")),
        at=None if at is None else timestamps.to_aware_datetime(at, zone),
        metadata=clean_json_object("metadata", given.get("metadata"), fingerprints=True),
        details=_date_order_details(redacted_text, zone),
    )


def clean_text(value: object) -> str:
    """Validate a message's text, and return it with its secrets redacted."""
    if not isinstance(value, str):
        raise InputError(f"A message's 'text' must be a string, not {value!r:.40}.")
    if len(value) > MAX_TEXT_BYTES or len(value.encode(errors="replace")) > MAX_TEXT_BYTES:
        raise InputError("The message is over the limit of 10 MB. Split it into several.")
    if not value.strip():
        raise InputError("The message is empty. Give it some text.")
    return redact(value)


def parse_role(value: object) -> str:
    """Return the role that a word names: "user", "assistant", "tool" or "system"."""
    known = _ROLE_BY_NAME.get(value.strip().lower()) if isinstance(value, str) else None
    if known is None:
        raise InputError(
            f"The role {value!r:.40} is unknown. Use user, assistant, tool or system; "
            "a person's name goes in 'speaker'."
        )
    return known


def check_scope(value: object) -> str:
    """Validate a scope's name, and return it."""
    has_valid_length = isinstance(value, str) and value.strip() and len(value) <= MAX_SCOPE_CHARS
    if not has_valid_length or not is_printable(str(value)):
        raise InputError(
            f"{value!r:.40} cannot name a scope. Use 1 to {MAX_SCOPE_CHARS} printable characters."
        )
    return str(value)


def check_name(what: str, value: object) -> str:
    """Return an id, a speaker, an actor or a session as a string. `what` names it in errors."""
    if isinstance(value, float) and value.is_integer():  # Data frames turn integers into floats.
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int | UUID):
        raise InputError(f"The {what} must be a string, not {value!r:.40}.")
    # Python refuses to convert a huge integer to a string, so its size is checked first.
    is_huge_integer = isinstance(value, int) and value.bit_length() > 4 * MAX_NAME_CHARS
    if is_huge_integer or len(str(value)) > MAX_NAME_CHARS:
        raise InputError(f"The {what} is too long. Keep it to {MAX_NAME_CHARS} characters.")
    return str(value)


def clean_label(what: str, value: object) -> str | None:
    """Return a speaker, an actor or a session, stripped and redacted, or None if it is blank."""
    if value is None:
        return None
    return redact_name(check_name(what, value).strip()) or None


def clean_json_object(what: str, value: object, *, fingerprints: bool = False) -> dict[str, Any]:
    """Validate a dict such as a message's metadata, and return a redacted copy that fits JSON.

    Args:
        what: What to call the value in errors.
        fingerprints: Whether a redacted key or token leaves a fingerprint, which filters can match.
    """
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InputError(f"The {what} must be a dict, not {value!r:.40}.")
    if limits.measure(what, value, MAX_METADATA_BYTES) <= MAX_METADATA_BYTES:
        try:
            encoded = json.dumps(
                dict(value), allow_nan=False, ensure_ascii=False, default=_encode_path
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"The {what} must contain only JSON values ({error}).") from error
        if len(encoded.encode(errors="replace")) <= MAX_METADATA_BYTES:
            return dict(redact_json(json.loads(encoded), fingerprints=fingerprints))
    raise InputError(f"The {what} is over the limit of 64 KB. Put long content in the text.")


def clean_outcome(value: object) -> str:
    """Validate an outcome such as "success" or "timeout", and return it redacted, in lower case."""
    if not isinstance(value, str) or not 0 < len(value.strip()) <= MAX_OUTCOME_CHARS:
        raise InputError(
            "Expected a class of outcome in a few words, such as success or timeout, "
            f"but got {value!r:.40}."
        )
    return " ".join(redact(value).lower().split())


def check_whole_number(what: str, value: object, minimum: int) -> int:
    """Validate that a value is an integer of at least `minimum`, and return it as an `int`."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise InputError(f"{what} must be a whole number, {minimum} or more, not {value!r:.40}.")
    return int(value.__index__())


def check_page_size(limit: object) -> int:
    """Validate a page's `limit`, and return it capped at a size that any database accepts."""
    return min(check_whole_number("limit", limit, 1), 2**31)


def is_printable(value: str) -> bool:
    """Return whether a string is free of control characters, line separators and surrogates."""
    return _UNPRINTABLE.search(value) is None


def is_chat_message(item: Mapping[str, Any]) -> bool:
    """Return whether a dict is a provider's chat message, as opposed to bethink's own fields."""
    return "text" not in item and ("content" in item or "tool_calls" in item)


def split_chat_message(chat: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Convert a chat message into dicts of bethink's own fields.

    There is usually one. But Anthropic puts a tool's output inside a user's turn, and that output
    becomes a separate message with the role "tool".
    """
    calls = chat.get("tool_calls") or []
    if not isinstance(calls, list):
        raise InputError("tool_calls must be a list.")
    content, refusal = chat.get("content"), chat.get("refusal")
    limits.check_size("message", [content, refusal, calls], MAX_CHAT_MESSAGE_CHARS)
    pieces = list(_iter_text_pieces(content or refusal))
    in_content = set(pieces)  # LangChain lists a provider's calls there and again in `tool_calls`.
    pieces += (call for call in _iter_text_pieces(calls) if call not in in_content)
    shared = {"speaker": chat.get("name")}
    shared |= {key: chat[key] for key in _FIELDS_COPIED_FROM_CHAT if key in chat}
    parts: list[dict[str, Any]] = []
    for is_from_tool, group in groupby(pieces, key=lambda piece: piece.is_from_tool):
        source = {"role": "tool", "speaker": None} if is_from_tool else {"role": chat.get("role")}
        id = chat.get("id")
        if parts and id is not None:
            id = f"{id}#{len(parts) + 1}"
        joined = "\n".join(piece.text for piece in group)
        parts.append({**shared, **source, "id": id, "text": joined})
    return parts


def _check_id(value: object) -> str | None:
    if value is None:
        return None
    id = check_name("id", value)
    if not id or not is_printable(id) or re.fullmatch(r"\[\d+\]", id):
        raise InputError(
            f"{id!r} cannot be an id. Use printable text that does not look like a citation."
        )
    return id


def _date_order_details(message_text: str, zone: tzinfo) -> dict[str, str]:
    """Return the zone's usual order of day and month, if the text has a date such as 3/4.

    It is stored because the process that extracts from the text may be in another zone.
    """
    usual = timestamps.customary_date_order(zone)
    return {"date_order": usual} if usual and timestamps.has_ambiguous_date(message_text) else {}


def _encode_path(value: object) -> str:
    """Encode a path for `json.dumps`, and refuse every other type that JSON lacks."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    raise TypeError(f"it has a {type(value).__name__}")


def _unwrap_langchain(item: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the message inside the output of LangChain's `messages_to_dict` or `dumpd`."""
    inner = item.get("kwargs" if "lc" in item else "data")
    if (
        "type" in item
        and "text" not in item
        and isinstance(inner, Mapping)
        and is_chat_message(inner)
    ):
        return {"type": item["type"], **inner}
    return item


def _chat_role(chat: Mapping[str, Any]) -> object:
    """Return a chat message's role. There is no default, because a user's text is believed."""
    if given := chat.get("role"):
        return given
    # LangChain's messages have a type instead, such as "ai" or "AIMessageChunk".
    kind = str(chat.get("type")).lower().removesuffix("chunk").removesuffix("message")
    if kind in _ROLE_BY_NAME or chat.get("speaker"):
        return _ROLE_BY_NAME.get(kind, "user")
    raise InputError(
        "The message does not say who sent it. Give it a 'role': user, assistant, tool or system."
    )


class _TextPiece(NamedTuple):
    """The text of one content block of a chat message."""

    text: str
    is_from_tool: bool = False


def _iter_text_pieces(content: object) -> Iterator[_TextPiece]:
    """Yield the text of each block in a chat message's content, skipping blank ones."""
    for block in content if isinstance(content, list) else [content]:
        piece = _read_block(block.model_dump() if hasattr(block, "model_dump") else block)
        if piece.text.strip():
            yield piece


def _read_block(block: object) -> _TextPiece:
    """Return a block's text. Reasoning has none, and an attachment becomes a label: "[image]"."""
    if block is None or isinstance(block, str):
        return _TextPiece(block or "")
    if not isinstance(block, Mapping):
        raise InputError(f"content must be text or a list of blocks, not {block!r:.40}.")
    kind = str(block.get("type", "attachment"))
    if kind in _REASONING_BLOCK_TYPES:
        return _TextPiece("")
    if kind.endswith("tool_result"):
        output = "\n".join(piece.text for piece in _iter_text_pieces(block.get("content")))
        return _TextPiece(output, is_from_tool=True)
    if kind.endswith(("tool_use", "tool_call")) or {"name", "args"} <= block.keys():
        return _TextPiece(_describe_tool_call(block))
    for key in ("function", "custom"):
        if isinstance(block.get(key), Mapping):
            return _TextPiece(_describe_tool_call(block[key]))
    for key in ("text", "refusal", "title"):
        if isinstance(block.get(key), str):
            return _TextPiece(block[key])
    return _TextPiece(f"[{kind.removeprefix('input_').removesuffix('_url')}]")


def _describe_tool_call(call: Mapping[str, Any]) -> str:
    arguments = call.get("arguments", call.get("input", call.get("args", "")))
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return f"[called {call.get('name')}: {arguments}]"
