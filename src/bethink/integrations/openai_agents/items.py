"""Convert the items of the OpenAI Agents SDK to bethink messages, and back.

An item is split into three parts:

- Its texts. Each becomes a message of its own, so that it can be recalled, corrected or forgotten.
- Its opaque values, such as ids and images. They are masked, so that redaction cannot alter them.
- Its shape, which is the rest of the item, with a numbered placeholder for each of the above.

The shape and the opaque values go in the metadata of the item's first message. Whatever does not
fit there follows in system messages.
"""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from bethink import InputError, Message, StoredMessage, limits
from bethink.integrations import masking
from bethink.nlp.redaction import SECRET_MARKER

METADATA_KEY = "openai_agents"
"""The key of a message's metadata under which this adapter stores its own fields."""
HAD_REASONING = "reasoned"
"""The field that marks an item which was stored after its reasoning."""
HAD_OUTPUT = "answered"
"""The field that marks a call which was stored with its output."""

MAX_ITEM_CHARS = 100_000_000
_MAX_PIECE_BYTES = 16_000  # Three pieces fit in one message's metadata.
_MAX_MASKED_CHARS_PER_MESSAGE = 8_000_000

_TEXT_PLACEHOLDER = "$bethink_text"
_OPAQUE_PLACEHOLDER = "$bethink_opaque"
_SPEECH_KEYS = {"content", "text", "refusal", "transcript"}
_OUTPUT_KEYS = {"output", "outputs", "results"}
_OUTPUT_TEXT_KEYS = {"output", "text", "stdout", "stderr", "logs"}
# The API checks the values under these keys, so they must come back unchanged.
_OPAQUE_KEYS = {"id", "data", "file_data", "image_url", "file_url", "fingerprint", "payload"}

_ItemPath = tuple[str | int, ...]
_MessagePart = tuple[str, str, dict[str, Any]]
"""A message's role, its text, and the fields to store under `METADATA_KEY`."""


@dataclass(frozen=True)
class StoredItem:
    """The messages that hold one of the SDK's items."""

    messages: Sequence[StoredMessage]
    has_shape: bool
    """If False, the item is a single message, of which only the role and the text are used."""

    @property
    def metadata(self) -> dict[str, Any]:
        """The fields that this adapter stored on the item's first message."""
        return dict(self.messages[0].metadata[METADATA_KEY]) if self.has_shape else {}

    @property
    def is_intact(self) -> bool:
        """Whether none of the item's messages has been forgotten or retracted."""
        is_remnant = not self.has_shape and _is_item_part(self.messages[0])
        return not is_remnant and all(each.state != "retracted" for each in self.messages)

    def decode(self) -> dict[str, Any]:
        """Return the item in the SDK's form."""
        if not self.has_shape:
            return _to_plain_item(self.messages[0])
        fields = [each.metadata[METADATA_KEY] for each in self.messages]
        shape = _join_shape([piece for each in fields for piece in each.get("shape", ())])
        overflow = [m.text for m in self.messages if m.metadata[METADATA_KEY].get("is_sealed")]
        opaque = []
        if nonce := fields[0].get("nonce"):
            opaque = masking.unmask("".join(overflow) or fields[0]["sealed"], nonce)
        return dict(_fill_shape(shape, [each.text for each in self.messages], opaque))

    def summarize(self) -> dict[str, Any]:
        """Return one plain assistant message that can be sent in place of the item."""
        texts = [each.decode()["content"] for each in salvage_plain_items(self.messages)]
        content = "\n".join(texts) or f"[{self.decode().get('type')}]"
        return {"role": "assistant", "content": content}


@dataclass(frozen=True)
class AnsweredCall:
    """The tool call that an output answers."""

    tool: str | None
    message_id: str | None


def validate_item(item: object) -> dict[str, Any]:
    """Return a copy of an item in plain JSON types. Raise `InputError` if it cannot be stored."""
    limits.check_size("item", item, MAX_ITEM_CHARS)
    try:
        value = json.loads(json.dumps(item))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"An item must contain only JSON-compatible values ({error}).") from error
    if not isinstance(value, dict):
        raise InputError(f"An item must be a dict, not {item!r:.40}.")
    return value


def encode_item(
    item: dict[str, Any],
    session: str,
    *,
    call: AnsweredCall | None,
    is_evidence: bool,
    flags: dict[str, bool],
) -> list[Message]:
    """Return the messages in which to store an item.

    Args:
        item: The item, in plain JSON types.
        session: The session of the messages.
        call: The call that the item answers, if it is a tool's output.
        is_evidence: If False, every message gets the role "system", so that none is recalled.
        flags: The item's flags from `dependency_flags`.
    """
    role = item.get("role") if item.get("role") in ("user", "assistant") else None
    contents = _ItemContents(role or ("system" if "role" in item else None))
    shape = contents.extract(item)
    if role and is_evidence and len(contents.texts) == 1:
        text = contents.texts[0][1]
        if item == {"role": role, "content": text}:
            return [Message(text, role=role, session=session)]
    texts = contents.texts or [("system", f"[{item.get('type', 'item')!s:.100}]")]
    parts = _build_parts(texts, shape, contents.opaque)
    first_fields = parts[0][2]
    first_fields.update(flags, of=len(parts))
    if call:
        first_fields["answers"] = call.message_id
    tool = call.tool if call else item.get("name")
    id = f"m-{secrets.token_hex(8)}"
    return [
        Message(
            text,
            id=f"{id}#{number}" if number > 1 else id,
            role=part_role if is_evidence else "system",
            speaker=str(tool)[:100] if tool and part_role == "tool" else None,
            session=session,
            metadata={METADATA_KEY: fields},
        )
        for number, (part_role, text, fields) in enumerate(parts, 1)
    ]


def group_into_items(stored: Iterable[StoredMessage]) -> Iterator[StoredItem]:
    """Group messages into items, including those that are retracted or have lost a message."""
    for _, group in groupby(stored, key=lambda each: each.id.partition("#")[0]):
        messages = list(group)
        fields = messages[0].metadata[METADATA_KEY] if all(map(_is_item_part, messages)) else {}
        if fields.get("of") == len(messages):
            yield StoredItem(messages, has_shape=True)
        else:
            yield from (StoredItem([each], has_shape=False) for each in messages)


def salvage_plain_items(messages: Iterable[StoredMessage]) -> list[StoredItem]:
    """Return, as plain items, what people and tools said in an item that cannot be sent whole."""
    spoken = (each for each in messages if each.role != "system" or not _is_item_part(each))
    return [StoredItem([each], has_shape=False) for each in spoken if each.state != "retracted"]


def dependency_flags(items: Sequence[dict[str, Any]]) -> Iterator[dict[str, bool]]:
    """Yield the flags to store on each item of a batch.

    They record that an item had reasoning or an output, which later reveals that it was forgotten.
    """
    answered = {answered_call_id(item) for item in items} - {None}
    has_reasoning = False
    for item in items:
        is_reasoning = item.get("type") == "reasoning"
        has_reasoning = is_reasoning or (has_reasoning and is_from_model(item))
        flags = {}
        if has_reasoning and not is_reasoning and "id" in item:
            flags[HAD_REASONING] = True
        if own_call_id(item) in answered:
            flags[HAD_OUTPUT] = True
        yield flags


def own_call_id(item: dict[str, Any]) -> str | None:
    """Return the id of a tool call, or None if the item is not a call."""
    return str(item["call_id"]) if "call_id" in item and not _is_output(item) else None


def answered_call_id(item: dict[str, Any]) -> str | None:
    """Return the id of the call that an output answers, or None if the item is not an output."""
    return str(item["call_id"]) if "call_id" in item and _is_output(item) else None


def is_from_model(item: dict[str, Any]) -> bool:
    """Return whether an item is part of a model's response, and not something sent to it."""
    if "role" in item:
        return bool(item["role"] == "assistant")
    return "type" in item and not str(item["type"]).endswith(("_output", "_response"))


@dataclass(frozen=True)
class _ItemContents:
    """The texts and opaque values that have been extracted from one item."""

    role: str | None
    """The item's role, if it is a message."""
    texts: list[tuple[str, str]] = field(default_factory=list)
    """Pairs of the role with which to store a text, and the text."""
    opaque: list[Any] = field(default_factory=list)

    def extract(self, value: Any, path: _ItemPath = ()) -> Any:
        """Collect the texts and opaque values in `value`, and return the shape that remains."""
        if _is_opaque(value, path):
            self.opaque.append(value)
            return {_OPAQUE_PLACEHOLDER: len(self.opaque) - 1}
        if isinstance(value, dict):
            return {key: self.extract(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.extract(each, (*path, index)) for index, each in enumerate(value)]
        if isinstance(value, str) and value.strip() and (role := self._choose_role(value, path)):
            self.texts.append((role, value))
            return {_TEXT_PLACEHOLDER: len(self.texts) - 1}
        return value

    def _choose_role(self, text: str, path: _ItemPath) -> str | None:
        """Return the role of the message for a string, or None to leave it in the shape."""
        if self.role and path[0] == "content" and path[-1] in _SPEECH_KEYS:
            return self.role
        if path[0] in _OUTPUT_KEYS and path[-1] in _OUTPUT_TEXT_KEYS:
            return "tool"
        return "system" if _json_size(text) > _MAX_PIECE_BYTES else None


def _is_opaque(value: Any, path: _ItemPath) -> bool:
    """Return whether a value is data, not prose, and must come back exactly as it was."""
    key = str(path[-1]) if path else ""
    if isinstance(value, dict):  # It must not be mistaken for one of our placeholders.
        return _TEXT_PLACEHOLDER in value or _OPAQUE_PLACEHOLDER in value
    if key == "logprobs":  # Redaction would take each "token" for a secret.
        return bool(value)
    if not isinstance(value, str):
        return False
    if not value.strip():  # A message cannot be blank, and the shape has no room for a long string.
        return _json_size(value) > _MAX_PIECE_BYTES
    is_image = path == ("result",) or (key == "url" and value.startswith("data:"))
    has_opaque_key = key in _OPAQUE_KEYS or key.endswith(("_id", "signature"))
    return key.startswith("encrypted_") or ((has_opaque_key or is_image) and " " not in value)


def _build_parts(texts: list[tuple[str, str]], shape: Any, opaque: list[Any]) -> list[_MessagePart]:
    """Return a part for each text, followed by parts for whatever does not fit in the first."""
    parts: list[_MessagePart] = [(role, text, {}) for role, text in texts]
    first_fields = parts[0][2]
    first_fields["shape"], *overflow = _batch_pieces(_split_shape(shape))
    parts += [("system", "[continued]", {"shape": batch}) for batch in overflow]
    if opaque:
        first_fields["nonce"] = secrets.token_hex(16)
        masked = masking.mask(opaque, first_fields["nonce"])
        if len(masked) <= _MAX_PIECE_BYTES:
            first_fields["sealed"] = masked
        else:
            for start in range(0, len(masked), _MAX_MASKED_CHARS_PER_MESSAGE):
                text = masked[start : start + _MAX_MASKED_CHARS_PER_MESSAGE]
                parts.append(("system", text, {"is_sealed": True}))
    return parts


def _split_shape(shape: Any, path: _ItemPath = ()) -> Iterator[list[Any]]:
    """Split a shape into small `[path, piece]` pairs. Each piece extends the value at its path."""
    if _json_size(shape) <= _MAX_PIECE_BYTES:
        yield [path, shape]
        return
    is_list = isinstance(shape, list)
    for key, value in enumerate(shape) if is_list else shape.items():
        needs_split = isinstance(value, dict | list) and _json_size(value) > _MAX_PIECE_BYTES
        initial = type(value)() if needs_split else value
        yield [path, [initial] if is_list else {key: initial}]
        if needs_split:
            yield from _split_shape(value, (*path, key))


def _batch_pieces(pieces: Iterator[list[Any]]) -> list[list[list[Any]]]:
    """Group the pieces of a shape into batches that each fit in one message's metadata."""
    batches: list[list[list[Any]]] = [[]]
    used = 0
    for piece in pieces:
        if batches[-1] and used + _json_size(piece) > 2 * _MAX_PIECE_BYTES:
            batches.append([])
            used = 0
        batches[-1].append(piece)
        used += _json_size(piece)
    return batches


def _join_shape(pieces: Sequence[list[Any]]) -> dict[str, Any]:
    """Return the shape that `_split_shape` split."""
    shape: dict[str, Any] = {}
    for path, piece in pieces:
        container: Any = shape
        for key in path:
            container = container[key]
        if isinstance(container, list):
            container.extend(piece)
        else:
            container.update(piece)
    return shape


def _fill_shape(shape: Any, texts: Sequence[str], opaque: Sequence[Any]) -> Any:
    """Return a shape with each placeholder replaced by its text or its opaque value."""
    if isinstance(shape, list):
        return [_fill_shape(each, texts, opaque) for each in shape]
    if not isinstance(shape, dict):
        return shape
    if _TEXT_PLACEHOLDER in shape:
        return texts[shape[_TEXT_PLACEHOLDER]]
    if _OPAQUE_PLACEHOLDER in shape:
        return opaque[shape[_OPAQUE_PLACEHOLDER]]
    filled = {key: _fill_shape(each, texts, opaque) for key, each in shape.items()}
    if isinstance(arguments := filled.get("arguments"), str) and SECRET_MARKER in arguments:
        filled["arguments"] = _repair_arguments(arguments)
    return filled


def _repair_arguments(arguments: str) -> str:
    """Return a call's redacted arguments as valid JSON, because providers parse them.

    A marker that replaced a number needs quotes. If that is not enough, the text is wrapped whole.
    """
    quoted = arguments.replace(f":{SECRET_MARKER}", f':"{SECRET_MARKER}"')
    for attempt in (arguments, quoted.replace(f": {SECRET_MARKER}", f': "{SECRET_MARKER}"')):
        try:
            json.loads(attempt)
        except ValueError:
            continue
        return attempt
    return json.dumps({"arguments": arguments})


def _to_plain_item(message: StoredMessage) -> dict[str, Any]:
    # The API accepts no output without its call, and a tool must not speak as the user.
    if message.role == "tool":
        return {"role": "assistant", "content": f"[Output of {message.speaker}] {message.text}"}
    return {"role": message.role, "content": message.text}


def _is_item_part(message: StoredMessage) -> bool:
    """Return whether this adapter stored the message as part of an item that has a shape."""
    return isinstance(message.metadata.get(METADATA_KEY), dict)


def _is_output(item: dict[str, Any]) -> bool:
    return str(item.get("type")).endswith("_output")


def _json_size(value: object) -> int:
    return len(json.dumps(value))
