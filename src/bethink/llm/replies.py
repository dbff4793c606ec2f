"""Ask for a JSON object, and find it in what a model wrote."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from bethink.errors import LLMError
from bethink.llm.protocol import Completion

_REASONING = re.compile(r"\A(?:\s*<think>|[^{]).*?</think>", re.DOTALL)
_START = re.compile(r'\{\s*"')
_MOST_TRIES = 200  # each may read to the end of the text


def strict_object(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """A schema as structured output wants it: every key is required, and no other is allowed."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def json_object(completion: Completion, keys: Collection[str]) -> dict[str, Any]:
    """The last object that has any of the keys, whatever prose or fences surround it.

    No error quotes the reply: errors are stored, and a reply repeats what may be forgotten later.
    """
    if completion.ending == "refused":
        raise LLMError("The model refused the request. Try another model.", "refused")
    if completion.ending == "cut_off":
        raise LLMError("The model's reply was cut off. Try a model that reasons less.", "cut_off")
    fitting = [each for each in _objects(completion.text) if not each.keys().isdisjoint(keys)]
    if not fitting:
        raise malformed()
    return fitting[-1]


def malformed() -> LLMError:
    return LLMError(
        "The model's reply was not the JSON that was asked for. Try a stronger model.", "malformed"
    )


def _objects(text: str) -> Iterator[dict[str, Any]]:
    text, decoder, position = _REASONING.sub("", text), json.JSONDecoder(strict=False), 0
    for _ in range(_MOST_TRIES):
        if not (start := _START.search(text, position)):
            return
        try:
            found, position = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):  # a brace of the prose: look further on
            position = start.end()
        else:
            yield found
