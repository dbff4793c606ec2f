"""A log that a live program appends to. No damaged line keeps the others from being read."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, Protocol

from bethink import limits
from bethink.errors import InputError
from bethink.importers.files import File, placed
from bethink.importers.transcripts.recording import Recorder
from bethink.importers.turns import Found, LeftOut, optional
from bethink.storage import scratch
from bethink.storage.scratch import Scratch

Record = Mapping[str, Any]

DAMAGED = LeftOut("damaged lines")

_FIRST_LINES = 50
_OF_A_RECORD = {"type", "record_type", "timestamp", "items"}
_ONE_VALUE = re.compile(r"\s*(?:\[\s*\{|\{\s*\n)")  # as `jq` or an option for JSON leaves a log


class Transcript(Protocol):
    @property
    def recorder(self) -> Recorder: ...

    def take(self, record: Record) -> Iterator[Found]:
        """Raises InputError for a record that it cannot read."""

    def end(self) -> Iterator[Found]:
        """What was held back for a record that never came."""


def opening(file: File) -> Iterator[Record]:
    """The first records. `File.opening` ends at a damaged line, so those after it follow."""
    lines = [line for line in file.head.split("\n", _FIRST_LINES)[:_FIRST_LINES] if line.strip()]
    sound = [each for each in map(parsed, lines) if isinstance(each, Mapping)]
    is_a_log = len(sound) * 2 > len(lines)  # and not a note that quotes one
    return chain(file.opening, sound if is_a_log else [])


def read(file: File, begin: Callable[[Scratch], Transcript]) -> Iterator[Found]:
    with scratch.opened() as kept:
        transcript, place = begin(kept), ""
        for record in opening(file):  # for those that come before the first time
            if transcript.recorder.at is None:
                transcript.recorder.note_time(record.get("timestamp"))
        for value, place in _values(file):
            yield from placed(_taken(transcript, value), place)
        yield from placed(transcript.end(), place)


def parsed(text: str) -> object:
    """None unless it is JSON."""
    try:
        if len(text) > limits.MOST_VALUES:
            limits.check_json("The line", text)
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None


def blocks(content: object) -> list[Record]:
    """A message's content is text, a block, or a list of either."""
    parts = content if isinstance(content, list) else [content]
    found = ({"type": "text", "text": part} if isinstance(part, str) else part for part in parts)
    return [each for each in found if isinstance(each, Mapping)]


def texts(content: object) -> list[str]:
    written = (each for each in blocks(content) if str(each.get("type")).lower().endswith("text"))
    return [text for each in written if (text := optional(each, "text", str))]


def _values(file: File) -> Iterator[tuple[object, str]]:
    if _ONE_VALUE.match(file.head):
        return file.records()
    lines = enumerate(file.lines(cut=True), 1)
    return ((parsed(line), f"line {number}") for number, line in lines if line.strip())


def _taken(transcript: Transcript, value: object) -> Iterator[Found]:
    if not isinstance(value, Mapping) or not value.keys() & _OF_A_RECORD:
        yield DAMAGED
        return
    try:
        yield from transcript.take(value)
    except (InputError, RecursionError):
        yield DAMAGED
