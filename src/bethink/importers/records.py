"""The JSON values of a file, one at a time: its lines, or the items of its array.

Only one value is in memory at once, and every error knows its line.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

from bethink.errors import InputError

MOST_RECORD_CHARACTERS = 200_000_000

_CHUNK = 1 << 18
_SIGNIFICANT = re.compile("[^\\s\ufeff\x1a]")  # joined files bring their marks along
_DECODER = json.JSONDecoder()


class Record(NamedTuple):
    value: Any
    place: str
    """Where it is, as a person would look for it."""


def read(stream: IO[str]) -> Iterator[Record]:
    scanner = _Scanner(stream)
    while start := scanner.peek():
        if start == "[":
            yield from _items(scanner)
        else:
            place = f"line {scanner.line}"
            yield Record(scanner.value(), place)


def _items(scanner: "_Scanner") -> Iterator[Record]:
    scanner.skip()
    number = 0
    while (start := scanner.peek()) != "]":
        if not start:
            raise InputError(f"line {scanner.line}: the file ends early. Export or copy it again.")
        number += 1
        place = f"line {scanner.line}, item {number}"
        yield Record(scanner.value(), place)
        if scanner.peek() == ",":
            scanner.skip()
        elif scanner.peek() not in ("]", ""):
            raise InputError(
                f"line {scanner.line}: a comma is missing after item {number}. Add it."
            )
    scanner.skip()


class _Scanner:
    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text, self._at = "", 0
        self.line = 1

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while not (found := _SIGNIFICANT.search(self._text, self._at)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def skip(self) -> None:
        self._advance(self._at + 1)

    def value(self) -> Any:
        while True:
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
                self._advance(end)
                return value

    def _broken(self, error: json.JSONDecodeError) -> InputError:
        # A line that lacks its closing brace fails only where the next one begins.
        before = error.doc[self._at : error.pos].rstrip()
        line = self.line + before.count("\n")
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return InputError(f"line {line}: this is not valid JSON ({cause}). Mend or remove it.")

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MOST_RECORD_CHARACTERS:
            raise InputError(f"line {self.line}: this record is over 200 MB. Split it.")
        try:
            more = self._stream.read(max(_CHUNK, held))
        except UnicodeError as error:
            raise InputError(
                f"line {self.line} or later: the text is damaged. Save the file as UTF-8."
            ) from error
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
