"""Ask for a JSON object, and find it in what a model wrote."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from bethink.errors import LLMError
from bethink.llm.protocol import Completion
from bethink.llm.requests import encodable

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}

_END_OF_REASONING = "</think>"
_START = re.compile(rf"""\{{\s*(?:["']|//)|{_END_OF_REASONING}""")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|//[^\n]*|[\w.+-]+|\S""", re.DOTALL)
_LITERALS = {"True": "true", "False": "false", "None": "null"}
_QUOTES = {"\\'": "'", '"': '\\"'}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MOST_FAILURES = 50  # each may read to the end of the text
_DEEPEST = 4


def strict_object(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """A schema as structured output wants it: every key is required, and no other is allowed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def list_of(item: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item}


def json_object(completion: Completion, keys: Collection[str]) -> dict[str, Any]:
    """The last object that has any of the keys, whatever prose or fences surround it.

    No error quotes the reply: errors are stored, and a reply repeats what may be forgotten later.
    """
    if completion.ending == "refused":
        raise LLMError("The model refused the request. Try another model.", "refused")
    if completion.ending == "cut_off":
        raise LLMError("The model's reply was cut off. Try a model that reasons less.", "cut_off")
    found: dict[str, Any] = {}
    for given in reversed(_objects(completion.text)):
        each = _unwrapped(given, keys)
        # One that repeats a key is a draft. One that does not is another part of the reply.
        if not each.keys().isdisjoint(keys) and each.keys().isdisjoint(found):
            found |= each
    if not found:
        raise malformed()
    return found


def malformed() -> LLMError:
    return LLMError(
        "The model's reply was not the JSON that was asked for. Try a stronger model.", "malformed"
    )


def as_text(value: object, depth: int = 0) -> str:
    """Where text is asked for, models also give numbers, lists, objects and `true`."""
    match value:
        case bool():
            return "Yes" if value else "No"
        case str() | int() | float():
            return encodable(str(value)).strip()
        case list() if depth < _DEEPEST:
            return ", ".join(filter(None, (as_text(each, depth + 1) for each in value)))
        case dict() if depth < _DEEPEST:
            parts = ((as_text(key), as_text(each, depth + 1)) for key, each in value.items())
            return "; ".join(f"{key}: {text}" for key, text in parts if text)
    return ""


def as_flag(value: object) -> bool | None:
    """None if it says neither yes nor no."""
    return _FLAGS.get(as_text(value).lower())


def _objects(text: str) -> list[dict[str, Any]]:
    """Those after any reasoning, whose end is no end where a string only quotes it."""
    found: list[dict[str, Any]] = []
    position = max(text.find(_END_OF_REASONING), 0) if text.lstrip().startswith("<think>") else 0
    failures = 0
    while failures < _MOST_FAILURES and (start := _START.search(text, position)):
        position = start.end()
        if start[0] == _END_OF_REASONING:
            found, failures = [], 0
            continue
        try:
            mended, end = _mended(text, start.start())
            found.append(json.loads(mended, strict=False, object_hook=_with_lower_keys))
        except (ValueError, RecursionError):  # a brace of the prose: look further on
            failures += 1
        else:
            position = end
    return found if failures < _MOST_FAILURES else []


def _mended(text: str, start: int) -> tuple[str, int]:
    """An object as JSON, and its end. Models write Python, comments and a comma too many."""
    pieces: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text, start):
        piece = token[0]
        if piece in ("}", "]") and pieces[-1] == ",":
            pieces.pop()
        if piece[0] == "'":
            inner = re.sub(r'\\.|"', lambda m: _QUOTES.get(m[0], m[0]), piece[1:-1])
            pieces.append(f'"{inner}"')
        elif not piece.startswith("//"):
            pieces.append(_LITERALS.get(piece, piece))
        if not (depth := depth + (piece == "{") - (piece == "}")):
            return " ".join(pieces), token.end()
    raise ValueError("the object has no end")


def _with_lower_keys(given: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in given.items()}


def _unwrapped(given: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Of {"response": {...}}, the inner one."""
    match list(given.items()):
        case [(key, dict(inner))] if key not in keys:
            return inner
    return given
