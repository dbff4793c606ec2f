"""Chat messages in the shapes of OpenAI, Anthropic and LangChain, as our own fields."""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from bethink import limits
from bethink.errors import InputError

MOST_CHARACTERS = 100_000_000  # with its images, which are left out

_KEPT = ("speaker", "actor", "session", "at", "metadata")
_PRIVATE = {"thinking", "redacted_thinking", "reasoning"}


def is_chat(fields: Mapping[str, Any]) -> bool:
    return "text" not in fields and ("content" in fields or "tool_calls" in fields)


def unwrapped(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the message inside what LangChain's `messages_to_dict` or `dumpd` gives."""
    inner = fields.get("kwargs" if "lc" in fields else "data")
    if "type" in fields and "text" not in fields and isinstance(inner, Mapping) and is_chat(inner):
        return {"type": fields["type"], **inner}
    return fields


def unpack(chat: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Usually one message. Anthropic puts tools' output in a user's turn, and that is split off."""
    calls = chat.get("tool_calls") or []
    if not isinstance(calls, list):
        raise InputError("tool_calls must be a list.")
    limits.check("message", [chat.get("content"), chat.get("refusal"), calls], MOST_CHARACTERS)
    pieces = list(_pieces(chat.get("content") or chat.get("refusal")))
    in_content = set(pieces)  # LangChain lists a provider's calls there and again in `tool_calls`.
    pieces += (call for call in _pieces(calls) if call not in in_content)
    common = {"speaker": chat.get("name"), **{key: chat[key] for key in _KEPT if key in chat}}
    found: list[dict[str, Any]] = []
    for from_tool, run in groupby(pieces, key=lambda piece: piece[0]):
        source = {"role": "tool", "speaker": None} if from_tool else {"role": chat.get("role")}
        id = chat.get("id")
        if found and id is not None:
            id = f"{id}#{len(found) + 1}"
        found.append({**common, **source, "id": id, "text": "\n".join(text for _, text in run)})
    return found


def _pieces(content: object) -> Iterator[tuple[bool, str]]:
    """Each piece of text, and whether a tool wrote it."""
    for block in content if isinstance(content, list) else [content]:
        from_tool, text = _read(block.model_dump() if hasattr(block, "model_dump") else block)
        if text.strip():
            yield from_tool, text


def _read(block: object) -> tuple[bool, str]:
    if block is None or isinstance(block, str):
        return False, block or ""
    if not isinstance(block, Mapping):
        raise InputError(f"content must be text or a list of blocks, not {block!r:.40}.")
    kind = str(block.get("type", "attachment"))
    if kind in _PRIVATE:
        return False, ""
    if kind.endswith("tool_result"):
        return True, "\n".join(text for _, text in _pieces(block.get("content")))
    if kind.endswith(("tool_use", "tool_call")) or {"name", "args"} <= block.keys():
        return False, _call(block)
    for key in ("function", "custom"):
        if isinstance(block.get(key), Mapping):
            return False, _call(block[key])
    for key in ("text", "refusal", "title"):
        if isinstance(block.get(key), str):
            return False, block[key]
    return False, f"[{kind.removeprefix('input_').removesuffix('_url')}]"


def _call(call: Mapping[str, Any]) -> str:
    arguments = call.get("arguments", call.get("input", call.get("args", "")))
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    return f"[called {call.get('name')}: {arguments}]"
