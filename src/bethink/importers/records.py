"""The JSON values of a file, one at a time: its lines, or the items of its array.

Only one value is in memory at once, and every error knows its line.
"""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

from bethink import limits
from bethink.errors import InputError

MOST_RECORD_CHARACTERS = 100_000_000

_CHUNK = 1 << 18
_SIGNIFICANT = re.compile("[^\\s\ufeff\x1a]")  # joined files bring their marks along
_DECODER = json.JSONDecoder()
_SAMPLED, _DEPTH = 50, 6


class Record(NamedTuple):
    value: Any
    place: str
    """Where it is, as a person would look for it."""


def read(stream: IO[str]) -> Iterator[Record]:
    scanner = Scanner(stream)
    for place in scanner.places():
        yield Record(scanner.value(), place)


def sample(head: str) -> list[Any]:
    """The first records in the start of a file, as far as they go or are sound."""
    scanner, found = Scanner(io.StringIO(head)), []
    with suppress(InputError):  # reading the file in earnest meets the same error
        for _ in islice(scanner.places(), _SAMPLED):
            found.append(_begun(scanner, _DEPTH))
    return found


def _begun(scanner: "Scanner", depth: int) -> Any:
    """The next value, or what there is of it."""
    try:
        return scanner.value()
    except InputError:
        if not depth or (start := scanner.peek()) not in ("{", "["):
            raise
    members: dict[str, Any] = {}
    with suppress(InputError):
        for key in scanner.members() if start == "{" else scanner.items():
            members[key] = _begun(scanner, depth - 1)
    scanner.stop()
    return members if start == "{" else list(members.values())


class Scanner:
    """A cursor in JSON text.

    `places`, `items` and `members` each stop before a value. The caller takes it with `value`, goes
    into it with `items` or `members`, or leaves it to be passed over.
    """

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text, self._at, self._steps = "", 0, 0
        self.line = 1

    def places(self) -> Iterator[str]:
        """Of the file's records."""
        while start := self.peek():
            yield from self.items() if start == "[" else self._offer(f"line {self.line}")

    def items(self) -> Iterator[str]:
        """The place of each item of the array that comes next."""
        for number in self._within("[", "]"):
            yield from self._offer(f"line {self.line}, item {number}")

    def members(self) -> Iterator[str]:
        """Each key of the object that comes next."""
        for _ in self._within("{", "}"):
            if not isinstance(key := self.value(), str):
                raise self._invalid(self.line, "Expecting a key")
            self._expect(":")
            yield from self._offer(key)

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (found := _SIGNIFICANT.search(self._text, self._at)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def value(self) -> Any:
        is_nested = self.peek() in ("[", "{")
        while True:
            if is_nested and len(self._text) - self._at > limits.MOST_VALUES:
                limits.check_json(f"line {self.line}: this record", self._text, start=self._at)
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if not (cut_short and self._read_more()):
                    raise self._broken(error) from error
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"line {self.line}: this JSON is too deep, or has too long a number. Remove it."
                ) from error
            else:
                # A number may go on.
                if is_nested or len(self._text) - end > 2 or not self._read_more():
                    self._advance(end)
                    self._steps += 1
                    return value

    def stop(self) -> None:
        """End here, whatever follows."""
        self._stream, self._text, self._at = io.StringIO(), "", 0

    def _within(self, start: str, end: str) -> Iterator[int]:
        self._expect(start)
        number = 0
        while (following := self.peek()) != end:
            if not following:
                raise InputError(f"line {self.line}: the file ends early. Export or copy it again.")
            number += 1
            yield number
            if self.peek() == ",":
                self._expect(",")
            elif self.peek() not in (end, ""):
                raise InputError(
                    f"line {self.line}: a comma is missing after item {number}. Add it."
                )
        self._expect(end)

    def _offer(self, name: str) -> Iterator[str]:
        steps = self._steps
        yield name
        if self._steps == steps:
            self.value()

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._invalid(self.line, f"Expecting {mark!r}")
        self._advance(self._at + 1)
        self._steps += 1

    def _broken(self, error: json.JSONDecodeError) -> InputError:
        # A line that lacks its closing brace fails only where the next one begins.
        before = error.doc[self._at : error.pos].rstrip()
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return self._invalid(self.line + before.count("\n"), cause)

    def _invalid(self, line: int, cause: str) -> InputError:
        return InputError(f"line {line}: this is not valid JSON ({cause}). Mend or remove it.")

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MOST_RECORD_CHARACTERS:
            raise InputError(
                f"line {self.line}: this record is over {MOST_RECORD_CHARACTERS:,} characters. "
                "Split it."
            )
        more = self._stream.read(min(max(_CHUNK, held), MOST_RECORD_CHARACTERS + 1 - held))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
