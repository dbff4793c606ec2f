"""Take an item's words and its opaque values out of it, and put them back.

What is left is its shape, which has a numbered hole where each of them was.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bethink.language.redaction import SECRET_MARKER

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
