"""The SDK's items as messages, and back.

Each text that someone said is a message of its own. The first message of an item has the item's
shape in its metadata, and what does not fit there follows in messages of the role system.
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

# MERGED integrations/openai_agents/shapes: Take an item's words and its opaque values out of it, and put them back.
#
# What is left is its shape, which has a numbered hole where each of them was.

LARGEST_PIECE = 16_000  # bytes; three fit in one message's metadata

_TEXT, _OPAQUE = "$bethink_text", "$bethink_opaque"
_SPEECH = {"content", "text", "refusal", "transcript"}
_OUTPUTS = {"output", "outputs", "results"}
_OUTPUT_TEXT = {"output", "text", "stdout", "stderr", "logs"}
_CHECKED_BY_THE_API = {"id", "data", "file_data", "image_url", "file_url", "fingerprint", "payload"}

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Contents:
    """What has been taken out of one item."""

    role: str | None
    """The item's, if it is a message."""
    texts: list[tuple[str, str]] = field(default_factory=list)
    """Each with the role in which it is to be stored."""
    opaque: list[Any] = field(default_factory=list)

    def take(self, value: Any, path: Path = ()) -> Any:
        """Gives the shape."""
        if _is_opaque(value, path):
            self.opaque.append(value)
            return {_OPAQUE: len(self.opaque) - 1}
        if isinstance(value, dict):
            return {key: self.take(each, (*path, key)) for key, each in value.items()}
        if isinstance(value, list):
            return [self.take(each, (*path, at)) for at, each in enumerate(value)]
        if isinstance(value, str) and value.strip() and (role := self._role_of(value, path)):
            self.texts.append((role, value))
            return {_TEXT: len(self.texts) - 1}
        return value

    def _role_of(self, text: str, path: Path) -> str | None:
        if self.role and path[0] == "content" and path[-1] in _SPEECH:
            return self.role
        if path[0] in _OUTPUTS and path[-1] in _OUTPUT_TEXT:
            return "tool"
        return "system" if size(text) > LARGEST_PIECE else None


def filled(shape: Any, texts: Sequence[str], opaque: Sequence[Any]) -> Any:
    if isinstance(shape, list):
        return [filled(each, texts, opaque) for each in shape]
    if not isinstance(shape, dict):
        return shape
    if _TEXT in shape:
        return texts[shape[_TEXT]]
    if _OPAQUE in shape:
        return opaque[shape[_OPAQUE]]
    whole = {key: filled(each, texts, opaque) for key, each in shape.items()}
    if isinstance(arguments := whole.get("arguments"), str) and SECRET_MARKER in arguments:
        whole["arguments"] = _mended(arguments)
    return whole


def pieces(shape: Any, path: Path = ()) -> Iterator[list[Any]]:
    """Cut a shape that may be too large for one message. Each piece extends what is at its path."""
    if size(shape) <= LARGEST_PIECE:
        yield [path, shape]
        return
    is_list = isinstance(shape, list)
    for key, value in enumerate(shape) if is_list else shape.items():
        is_cut = isinstance(value, dict | list) and size(value) > LARGEST_PIECE
        start = type(value)() if is_cut else value
        yield [path, [start] if is_list else {key: start}]
        if is_cut:
            yield from pieces(value, (*path, key))


def joined(cut: Sequence[list[Any]]) -> dict[str, Any]:
    shape: dict[str, Any] = {}
    for path, piece in cut:
        place: Any = shape
        for key in path:
            place = place[key]
        (place.extend if isinstance(place, list) else place.update)(piece)
    return shape


def size(value: object) -> int:
    return len(json.dumps(value))


def _is_opaque(value: Any, path: Path) -> bool:
    """Whether it is no prose, and must come back to the letter."""
    key = str(path[-1]) if path else ""
    if isinstance(value, dict):
        return _TEXT in value or _OPAQUE in value
    if key == "logprobs":  # each "token" would pass for a secret
        return bool(value)
    if not isinstance(value, str):
        return False
    if not value.strip():  # no message can hold it
        return size(value) > LARGEST_PIECE
    is_image = path == ("result",) or (key == "url" and value.startswith("data:"))
    is_named = key in _CHECKED_BY_THE_API or key.endswith(("_id", "signature"))
    return key.startswith("encrypted_") or ((is_named or is_image) and " " not in value)


def _mended(arguments: str) -> str:
    """Providers parse a call's arguments, and a marker in place of a number is no JSON."""
    quoted = arguments.replace(f":{SECRET_MARKER}", f':"{SECRET_MARKER}"')
    for attempt in (arguments, quoted.replace(f": {SECRET_MARKER}", f': "{SECRET_MARKER}"')):
        try:
            json.loads(attempt)
        except ValueError:
            continue
        return attempt
    return json.dumps({"arguments": arguments})


# MERGED integrations/openai_agents/items: The SDK's items as messages, and back.
#
# Each text that someone said is a message of its own. The first message of an item has the item's
# shape in its metadata, and what does not fit there follows in messages of the role system.

KEY = "openai_agents"
REASONED, ANSWERED = "reasoned", "answered"
"""Noted on an item that was stored after its reasoning, and on a call stored with its output."""

MAX_CHARS = 100_000_000

_SEALED_PER_MESSAGE = 8_000_000


@dataclass(frozen=True)
class Item:
    messages: Sequence[StoredMessage]
    is_shaped: bool
    """If not, it is one message that stands for itself."""

    @property
    def note(self) -> dict[str, Any]:
        return dict(self.messages[0].metadata[KEY]) if self.is_shaped else {}

    @property
    def is_whole(self) -> bool:
        """Whether none of the item's messages is forgotten or retracted."""
        is_remnant = not self.is_shaped and _is_ours(self.messages[0])
        return not is_remnant and all(each.state != "retracted" for each in self.messages)

    def summary(self) -> dict[str, Any]:
        """Return one plain message that can stand in for the item."""
        said = [each.value()["content"] for each in plain_items(self.messages)]
        return {"role": "assistant", "content": "\n".join(said) or f"[{self.value().get('type')}]"}

    def value(self) -> dict[str, Any]:
        first = self.messages[0]
        if not self.is_shaped:
            return _plain(first)
        notes = [each.metadata[KEY] for each in self.messages]
        shape = joined([piece for note in notes for piece in note.get("shape", ())])
        sealed = [each.text for each in self.messages if each.metadata[KEY].get("is_sealed")]
        opaque = []
        if nonce := notes[0].get("nonce"):
            opaque = masking.unseal(sealed or [notes[0]["sealed"]], nonce)
        return dict(filled(shape, [each.text for each in self.messages], opaque))


@dataclass(frozen=True)
class Call:
    """What a tool's output answers."""

    tool: str | None
    message_id: str | None


def call_id(item: dict[str, Any], *, answering: bool) -> str | None:
    """The id that an output answers, or else the one that a call gives."""
    is_output = str(item.get("type")).endswith("_output")
    return str(item["call_id"]) if "call_id" in item and is_output == answering else None


def is_from_model(item: dict[str, Any]) -> bool:
    """Return whether an item is part of a model's response, and not something sent to it."""
    if "role" in item:
        return bool(item["role"] == "assistant")
    return "type" in item and not str(item["type"]).endswith(("_output", "_response"))


def dependencies(items: Sequence[dict[str, Any]]) -> Iterator[dict[str, bool]]:
    """Yield a note for each item of a batch, which tells later that a neighbour was forgotten."""
    answered = {call_id(item, answering=True) for item in items} - {None}
    has_reasoning = False
    for item in items:
        is_reasoning = item.get("type") == "reasoning"
        has_reasoning = is_reasoning or (has_reasoning and is_from_model(item))
        note = {
            REASONED: has_reasoning and not is_reasoning and "id" in item,
            ANSWERED: call_id(item, answering=False) in answered,
        }
        yield {name: True for name, holds in note.items() if holds}


def as_json(item: object) -> dict[str, Any]:
    limits.check("item", item, MAX_CHARS)
    try:
        value = json.loads(json.dumps(item))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"An item must hold only what JSON can ({error}).") from error
    if not isinstance(value, dict):
        raise InputError(f"An item must be a dict, not {item!r:.40}.")
    return value


def to_messages(
    item: dict[str, Any],
    session: str,
    *,
    call: Call | None,
    is_evidence: bool,
    note: dict[str, bool],
) -> list[Message]:
    """What is no evidence has the role system."""
    role = item.get("role") if item.get("role") in ("user", "assistant") else None
    contents = Contents(role or ("system" if "role" in item else None))
    shape = contents.take(item)
    if role and is_evidence and len(contents.texts) == 1:
        text = contents.texts[0][1]
        if item == {"role": role, "content": text}:
            return [Message(text, role=role, session=session)]
    texts = contents.texts or [("system", f"[{item.get('type', 'item')!s:.100}]")]
    parts: list[tuple[str, str, dict[str, Any]]] = [(*each, {}) for each in texts]
    first = parts[0][2]
    first["shape"], *overflow = _batches(pieces(shape))
    parts += [("system", "[continued]", {"shape": batch}) for batch in overflow]
    if contents.opaque:
        first["nonce"] = secrets.token_hex(16)
        sealed = masking.seal(contents.opaque, first["nonce"])
        if len(sealed) <= LARGEST_PIECE:
            first["sealed"] = sealed
        else:
            parts += [
                ("system", sealed[at : at + _SEALED_PER_MESSAGE], {"is_sealed": True})
                for at in range(0, len(sealed), _SEALED_PER_MESSAGE)
            ]
    first.update(note, of=len(parts))
    if call:
        first["answers"] = call.message_id
    tool = call.tool if call else item.get("name")
    id = f"m-{secrets.token_hex(8)}"
    return [
        Message(
            text,
            id=f"{id}#{number}" if number > 1 else id,
            role=source if is_evidence else "system",
            speaker=str(tool)[:100] if tool and source == "tool" else None,
            session=session,
            metadata={KEY: own},
        )
        for number, (source, text, own) in enumerate(parts, 1)
    ]


def from_messages(stored: Iterable[StoredMessage]) -> Iterator[Item]:
    """Group messages into items, including those that are retracted or have lost a message."""
    for _, group in groupby(stored, key=lambda each: each.id.partition("#")[0]):
        messages = list(group)
        note = messages[0].metadata[KEY] if all(map(_is_ours, messages)) else {}
        if note.get("of") == len(messages):
            yield Item(messages, is_shaped=True)
        else:
            yield from (Item([each], is_shaped=False) for each in messages)


def plain_items(messages: Iterable[StoredMessage]) -> list[Item]:
    """Return what people and tools said in an item that cannot be sent as it was."""
    said = (each for each in messages if each.role != "system" or not _is_ours(each))
    return [Item([each], is_shaped=False) for each in said if each.state != "retracted"]


def _is_ours(message: StoredMessage) -> bool:
    return isinstance(message.metadata.get(KEY), dict)


def _plain(message: StoredMessage) -> dict[str, Any]:
    """The API takes no output without its call, and a tool must not speak as the user."""
    if message.role == "tool":
        return {"role": "assistant", "content": f"[Output of {message.speaker}] {message.text}"}
    return {"role": message.role, "content": message.text}


def _batches(pieces: Iterator[list[Any]]) -> list[list[list[Any]]]:
    batches: list[list[list[Any]]] = [[]]
    used = 0
    for piece in pieces:
        if batches[-1] and used + size(piece) > 2 * LARGEST_PIECE:
            batches.append([])
            used = 0
        batches[-1].append(piece)
        used += size(piece)
    return batches
