"""Describe the JSON object that a model is to reply with, and find it in what the model wrote.

No error message quotes a reply, because errors are stored, and a reply may repeat text that the
user later asks to forget.
"""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from bethink.errors import LLMError
from bethink.llm.protocol import Completion
from bethink.nlp.text.decoding import replace_surrogates

STRING_SCHEMA = {"type": "string"}
BOOLEAN_SCHEMA = {"type": "boolean"}
_END_OF_REASONING = "</think>"
_OBJECT_START = re.compile(rf"""\{{\s*(?:["']|//)|{_END_OF_REASONING}""")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|//[^\n]*|[\w.+-]+|\S""", re.DOTALL)
_PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_REQUOTED = {"\\'": "'", '"': '\\"'}
_PUNCTUATION = frozenset("{}[]:,")
# These bound the time that a hostile reply can take. json-repair can take quadratic time.
_MAX_REPAIRS = 50
_MAX_REPAIR_TOKENS = 4000  # Keys, values and punctuation marks, in all the repairs of one reply.
_MAX_REPAIR_DEPTH = 10
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_TEXT_DEPTH = 4


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON Schema of an object with exactly these keys, as structured output needs."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def array_schema(item: Mapping[str, Any]) -> dict[str, Any]:
    """Return the JSON Schema of an array whose items match the schema `item`."""
    return {"type": "array", "items": item}


def parse_json_reply(completion: Completion, keys: Collection[str]) -> dict[str, Any]:
    """Return the last JSON object in a reply that has any of `keys`, with its keys in lower case.

    Reasoning, prose and code fences around the object are ignored. Raise `LLMError` if the reply
    was refused or cut off, or has no such object.
    """
    if completion.ending == "refused":
        raise LLMError("The model refused the request. Try another model.", "refused")
    if completion.ending == "cut_off":
        raise LLMError("The model's reply was cut off. Try a model that reasons less.", "cut_off")
    result: dict[str, Any] = {}
    for found in reversed(_find_objects(completion.text)):
        candidate = _unwrap(found, keys)
        # An earlier object that repeats a key is a draft. One that does not is part of the reply.
        if not candidate.keys().isdisjoint(keys) and candidate.keys().isdisjoint(result):
            result |= candidate
    if not result:
        raise malformed_reply_error()
    return result


def malformed_reply_error() -> LLMError:
    """Return the error for a reply that does not have the requested form."""
    return LLMError(
        "The model's reply was not the JSON that was asked for. Try a stronger model.", "malformed"
    )


def coerce_text(value: object, depth: int = 0) -> str:
    """Return a field of a reply as text. Models also write numbers, booleans, lists and objects."""
    match value:
        case bool():
            return "Yes" if value else "No"
        case str() | int() | float():
            return replace_surrogates(str(value)).strip()
        case list() if depth < _MAX_TEXT_DEPTH:
            return ", ".join(filter(None, (coerce_text(each, depth + 1) for each in value)))
        case dict() if depth < _MAX_TEXT_DEPTH:
            parts = (
                (coerce_text(key), coerce_text(each, depth + 1)) for key, each in value.items()
            )
            return "; ".join(f"{key}: {text}" for key, text in parts if text)
    return ""


def coerce_bool(value: object) -> bool | None:
    """Return a field of a reply as a boolean, or None if it means neither yes nor no."""
    return _BOOLEANS.get(coerce_text(value).lower())


def _find_objects(text: str) -> list[dict[str, Any]]:
    """Return the JSON objects that follow the model's reasoning, if any, in order.

    A `</think>` inside one of an object's strings is only text, and does not end the reasoning.
    """
    decoder = json.JSONDecoder(strict=False, object_hook=_lower_keys)
    found: list[dict[str, Any]] = []
    position = max(text.find(_END_OF_REASONING), 0) if text.lstrip().startswith("<think>") else 0
    repairs, token_budget = 0, _MAX_REPAIR_TOKENS
    while start := _OBJECT_START.search(text, position):
        position = start.end()
        if start[0] == _END_OF_REASONING:
            found = []
            continue
        try:
            parsed, position = decoder.raw_decode(text, start.start())
            found.append(parsed)
        except (ValueError, RecursionError):
            repairs += 1
            if repairs >= _MAX_REPAIRS:
                return []
            with suppress(ValueError):  # The brace was part of the prose, so look further.
                tokens, end = _tokenize_object(text, start.start(), token_budget)
                token_budget -= len(tokens)
                found.append(decoder.decode(_repair_commas(tokens)))
                position = end
    return found


def _tokenize_object(text: str, start: int, max_tokens: int) -> tuple[list[str], int]:
    """Return the JSON tokens of the object that begins at `start`, and the position of its end.

    Comments are dropped, and Python's strings and constants are converted. Raise `ValueError` if
    the object is never closed: json-repair would close it, and so hide that the reply was cut off.
    """
    tokens: list[str] = []
    unclosed: list[str] = []
    for match in islice(_TOKEN.finditer(text, start), max_tokens):
        token = match[0]
        if token in ("{", "["):
            unclosed.append(token)
        elif token in ("}", "]") and unclosed.pop() + token not in ("{}", "[]"):
            break
        if token in ("'", '"') or len(unclosed) > _MAX_REPAIR_DEPTH:
            break
        if token[0] == "'":
            inner = re.sub(r'\\.|"', lambda m: _REQUOTED.get(m[0], m[0]), token[1:-1])
            tokens.append(f'"{inner}"')
        elif not token.startswith("//"):
            tokens.append(_PYTHON_CONSTANTS.get(token, token))
        if not unclosed:
            return tokens, match.end()
    raise ValueError("The object has an unmatched bracket or quote, or is too large to repair.")


def _repair_commas(tokens: list[str]) -> str:
    """Join tokens into JSON, with json-repair adding missing commas and removing extra ones.

    The library sees placeholders instead of keys and values, because it truncates or alters some
    valid strings. Any other change raises `ValueError`, because it also drops and invents values.
    """
    import json_repair  # This is imported late, because few replies need it.

    placeholders = [t if t in _PUNCTUATION else f'"{n}"' for n, t in enumerate(tokens)]
    repaired = _TOKEN.findall(json_repair.repair_json(" ".join(placeholders)))
    if [t for t in repaired if t != ","] != [t for t in placeholders if t != ","]:
        raise ValueError("The object needs more repair than its commas.")
    originals = dict(zip(placeholders, tokens, strict=True))
    return " ".join(originals.get(token, token) for token in repaired)


def _lower_keys(parsed: dict[str, Any]) -> dict[str, Any]:
    return {key.lower(): value for key, value in parsed.items()}


def _unwrap(parsed: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    """Return the inner object of a wrapper such as {"response": {...}}, or else the object."""
    match list(parsed.items()):
        case [(key, dict(inner))] if key not in keys:
            return inner
    return parsed
