"""The SDK's items as messages, and back.

Each text that someone said is a message of its own. The first message of an item has the item's
shape in its metadata, and what does not fit there follows in messages of the role system.
"""

import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from bethink import InputError, Message, StoredMessage, limits
from bethink.integrations import sealing
from bethink.integrations.openai_agents import shapes

KEY = "openai_agents"
REASONED, ANSWERED = "reasoned", "answered"
"""Noted on an item that was stored after its reasoning, and on a call stored with its output."""

MOST_CHARACTERS = 100_000_000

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
        shape = shapes.joined([piece for note in notes for piece in note.get("shape", ())])
        sealed = [each.text for each in self.messages if each.metadata[KEY].get("is_sealed")]
        opaque = []
        if nonce := notes[0].get("nonce"):
            opaque = sealing.unseal(sealed or [notes[0]["sealed"]], nonce)
        return dict(shapes.filled(shape, [each.text for each in self.messages], opaque))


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
    limits.check("item", item, MOST_CHARACTERS)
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
    contents = shapes.Contents(role or ("system" if "role" in item else None))
    shape = contents.take(item)
    if role and is_evidence and len(contents.texts) == 1:
        text = contents.texts[0][1]
        if item == {"role": role, "content": text}:
            return [Message(text, role=role, session=session)]
    texts = contents.texts or [("system", f"[{item.get('type', 'item')!s:.100}]")]
    parts: list[tuple[str, str, dict[str, Any]]] = [(*each, {}) for each in texts]
    first = parts[0][2]
    first["shape"], *overflow = _batches(shapes.pieces(shape))
    parts += [("system", "[continued]", {"shape": batch}) for batch in overflow]
    if contents.opaque:
        first["nonce"] = secrets.token_hex(16)
        sealed = sealing.seal(contents.opaque, first["nonce"])
        if len(sealed) <= shapes.LARGEST_PIECE:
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
        if batches[-1] and used + shapes.size(piece) > 2 * shapes.LARGEST_PIECE:
            batches.append([])
            used = 0
        batches[-1].append(piece)
        used += shapes.size(piece)
    return batches
