"""Make one request of any model, and wait for one that is busy."""

import json
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from bethink.errors import LLMError
from bethink.llm import remote
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.nlp.embeddings.tokens import CountTokens

# MERGED llm/requests: Make one request of any model, and wait for one that is busy.

T = TypeVar("T")

REPLY_TOKENS = 2000
LONGER_REPLY_TOKENS = 8000
"""After a reply that could not be read: the model may have run out while reasoning."""

_MAX_REQUESTS = 5
_FIRST_WAIT = 0.5  # seconds
_LONGEST_WAIT = 60.0
_TEMPLATE_TOKENS = 100  # for what a server puts around the messages
_SHORTEST_REPLY = 250


def send(llm: LLM, prompt: Prompt, count: CountTokens) -> Completion:
    """The reply, with its tokens counted here if the model reports none."""
    try:
        reply = llm.complete(prompt)
    except LLMError:
        raise
    except Exception as error:  # a caller's own model may raise anything
        raise remote.from_exception(error) from error
    completion = Completion(reply) if isinstance(reply, str) else reply
    if not (isinstance(completion, Completion) and isinstance(completion.text, str)):
        raise LLMError(
            f"The LLM's `complete` gave a {type(reply).__name__} with no text. "
            "Return text, or a Completion of text.",
            "setup",
        )
    text = encodable(completion.text)
    return replace(
        completion,
        text=text,
        input_tokens=completion.input_tokens or size(prompt, count),
        output_tokens=completion.output_tokens or count(text),
    )


def size(prompt: Prompt, count: CountTokens) -> int:
    return count(prompt.system) + count(prompt.user)


def within(window: int, prompt: Prompt, count: CountTokens) -> Prompt:
    """Asking for no more than the window leaves: servers refuse that, however short the reply."""
    room = max(window - size(prompt, count) - _TEMPLATE_TOKENS, _SHORTEST_REPLY)
    return replace(prompt, max_tokens=min(prompt.max_tokens, room))


def encodable(text: str) -> str:
    """JSON can hold half a surrogate pair, which tokenizers and APIs refuse."""
    return text.encode(errors="replace").decode()


def retry(call: Callable[[], T]) -> T:
    for failures in range(1, _MAX_REQUESTS):
        try:
            return call()
        except LLMError as error:
            if error.kind != "busy" or not wait_out(error, _FIRST_WAIT * 2 ** (failures - 1)):
                raise
    return call()


def wait_out(error: LLMError, default: float) -> bool:
    """Sleep for as long as the model asks, or else for `default` seconds.

    Return False, at once, if it asks for more time than anyone would sit through.
    """
    seconds = default if error.retry_after is None else max(error.retry_after, 0)
    if seconds <= _LONGEST_WAIT:
        time.sleep(seconds)
    return seconds <= _LONGEST_WAIT


# MERGED llm/replies: Ask for a JSON object, and find it in what a model wrote.

TEXT, FLAG = {"type": "string"}, {"type": "boolean"}

_END_OF_REASONING = "</think>"
_START = re.compile(rf"""\{{\s*(?:["']|//)|{_END_OF_REASONING}""")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|//[^\n]*|[\w.+-]+|\S""", re.DOTALL)
_LITERALS = {"True": "true", "False": "false", "None": "null"}
_QUOTES = {"\\'": "'", '"': '\\"'}
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_MAX_FAILURES = 50  # each may read to the end of the text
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
    while failures < _MAX_FAILURES and (start := _START.search(text, position)):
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
    return found if failures < _MAX_FAILURES else []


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
