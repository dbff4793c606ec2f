"""Read a file's text, lines or JSON records without holding all of it in memory.

`File` is what a format module works with. It offers the start of the file, from which the format is
recognised, and several ways to read the rest. JSON is read one value at a time, and every error
names its line.
"""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

from bethink import limits
from bethink.errors import InputError, prefix_errors
from bethink.nlp.text import decoding
from bethink.transfer.importers.sources import SourceFile
from bethink.transfer.importers.turns import Found, Turn, optional, require_object

MAX_RECORD_CHARS = 100_000_000

MAX_LINE_CHARS = 50_000_000

_CHUNK_CHARS = 1 << 18
_NOT_BLANK = re.compile("[^\\s\ufeff\x1a]")  # Concatenated files each bring a byte order mark.
_DECODER = json.JSONDecoder()
_MAX_SAMPLED_RECORDS = 50
_MAX_SAMPLED_DEPTH = 6

_HEAD_CHARS = 1 << 20


class NoConversationError(InputError):
    """A file has no messages in any known format. An import skips it if other files have some."""


class JsonRecord(NamedTuple):
    """A top-level JSON value of a file, or an item of its top-level array."""

    value: Any
    place: str
    """Where the value is in the file, such as "line 3, item 2"."""


class JsonScanner:
    """A cursor that steps through JSON text without loading all of it.

    `record_places`, `items` and `members` each pause just before a value. The caller may then read
    it with `value`, enter it with `items` or `members`, or do nothing, in which case it is skipped.
    """

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._text, self._position, self._steps = "", 0, 0
        self.line = 1

    def record_places(self) -> Iterator[str]:
        """Pause before each of the file's records, and yield its place."""
        while start := self.peek():
            yield from (
                self.items() if start == "[" else self._stop_before_value(f"line {self.line}")
            )

    def items(self) -> Iterator[str]:
        """Pause before each item of the array that comes next, and yield its place."""
        for number in self._iterate_container("[", "]"):
            yield from self._stop_before_value(f"line {self.line}, item {number}")

    def members(self) -> Iterator[str]:
        """Pause before each value of the object that comes next, and yield its key."""
        for _ in self._iterate_container("{", "}"):
            if not isinstance(key := self.value(), str):
                raise self._syntax_error(self.line, "Expecting a key")
            self._expect(":")
            yield from self._stop_before_value(key)

    def peek(self) -> str:
        """Return the next character that is not white space, or "" at the end of the text."""
        while not (found := _NOT_BLANK.search(self._text, self._position)):
            self._advance(len(self._text))
            if not self._read_more():
                return ""
        self._advance(found.start())
        return found[0]

    def value(self) -> Any:
        """Read the next value in full, and return it.

        The limits on depth and on the number of values are checked only when much text is buffered.
        A short record may be as deep as Python's parser allows.
        """
        is_nested = self.peek() in ("[", "{")
        while True:
            if is_nested and len(self._text) - self._position > limits.MAX_VALUES:
                limits.check_json(
                    f"line {self.line}: this record", self._text, start=self._position
                )
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                cut_short = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if not (cut_short and self._read_more()):
                    raise self._decoding_error(error) from error
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"line {self.line}: this JSON is too deep, or has too long a number. Remove it."
                ) from error
            else:
                # A number at the end of the buffer may continue in the next chunk.
                if is_nested or len(self._text) - end > 2 or not self._read_more():
                    self._advance(end)
                    self._steps += 1
                    return value

    def stop(self) -> None:
        """Discard the rest of the text, so that the scanner is at its end."""
        self._stream, self._text, self._position = io.StringIO(), "", 0

    def _iterate_container(self, start: str, end: str) -> Iterator[int]:
        """Step through the brackets and commas of an array or object, counting its items from 1."""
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

    def _stop_before_value(self, name: str) -> Iterator[str]:
        """Yield `name`, and then skip the value if the caller has not moved the cursor."""
        steps = self._steps
        yield name
        if self._steps == steps:
            self.value()

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise self._syntax_error(self.line, f"Expecting {mark!r}")
        self._advance(self._position + 1)
        self._steps += 1

    def _decoding_error(self, error: json.JSONDecodeError) -> InputError:
        # A line that lacks its closing brace fails only where the next one begins.
        before = error.doc[self._position : error.pos].rstrip()
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        return self._syntax_error(self.line + before.count("\n"), cause)

    def _syntax_error(self, line: int, cause: str) -> InputError:
        return InputError(f"line {line}: this is not valid JSON ({cause}). Fix or remove it.")

    def _advance(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Add text to the buffer, and return whether there was any."""
        buffered = len(self._text) - self._position
        if buffered > MAX_RECORD_CHARS:
            raise InputError(
                f"line {self.line}: this record is over {MAX_RECORD_CHARS:,} characters. Split it."
            )
        more = self._stream.read(min(max(_CHUNK_CHARS, buffered), MAX_RECORD_CHARS + 1 - buffered))
        if more:
            self._text, self._position = self._text[self._position :] + more, 0
        return bool(more)


class File:
    """A file that is being imported.

    Each way of reading it starts again from the top, and holds one line or one value at a time.
    """

    def __init__(self, source: SourceFile, encoding: str | None = None) -> None:
        self.source = source
        self._given_encoding = encoding

    def sibling(self, source: SourceFile) -> "File":
        """Return another file of the same export, to be read with the same `--encoding`."""
        return File(source, self._given_encoding)

    @cached_property
    def encoding(self) -> str:
        """The file's text encoding. Raises `NoConversationError` if the file is not text."""
        with self.source.open(called="it") as stream:
            if decoding.is_binary(stream, self._given_encoding):
                raise NoConversationError(
                    "this is not text, so it cannot be imported. Save a "
                    "spreadsheet as CSV, and unpack any archive but a zip. For UTF-16 with no "
                    "byte order mark, pass --encoding utf-16-le or utf-16-be."
                )
            return decoding.detect_encoding(stream, self._given_encoding)

    @cached_property
    def head(self) -> str:
        """The first million or so characters of the file."""
        with self.text(allow_truncated=True) as text:
            return text.read(_HEAD_CHARS)

    @cached_property
    def first_records(self) -> list[Mapping[str, Any]]:
        """The JSON objects among the file's first records. The last one may be incomplete."""
        return [value for value in _sample_records(self.head) if isinstance(value, Mapping)]

    @property
    def first(self) -> Mapping[str, Any]:
        """The file's first JSON object, or an empty mapping if it does not begin with any."""
        return self.first_records[0] if self.first_records else {}

    @contextmanager
    def text(self, *, allow_truncated: bool = False) -> Iterator[IO[str]]:
        """Open the file as text. With `allow_truncated`, it may end within a character."""
        remedy = decoding.NAME_THE_ENCODING
        with (
            self.source.open(called="it") as stream,
            decoding.open_text(
                stream, self.encoding, remedy=remedy, allow_truncated=allow_truncated
            ) as text,
        ):
            yield text

    def lines(self, *, truncate: bool = False) -> Iterator[str]:
        """Yield the file's lines, with every line ending converted to a line feed.

        With `truncate`, a line that is too long is cut short, and the file may end in the middle of
        a character. Without it, both are errors.
        """
        with self.text(allow_truncated=truncate) as text:
            pieces = iter(lambda: text.readline(MAX_LINE_CHARS), "")
            for number, line in enumerate(pieces, 1):
                if len(line) == MAX_LINE_CHARS and not line.endswith("\n"):
                    if not truncate:
                        raise InputError(
                            f"line {number}: this line is over {MAX_LINE_CHARS:,} "
                            "characters. Split it."
                        )
                    # Skip the rest of the line.
                    next((piece for piece in pieces if piece.endswith("\n")), None)
                # Concatenated files each bring a byte order mark.
                yield line.removeprefix("\ufeff")

    @contextmanager
    def scanner(self) -> Iterator[JsonScanner]:
        """Open a scanner, for a file with one JSON value that is too large to hold in memory."""
        with self.text() as text:
            yield JsonScanner(text)

    def records(self) -> Iterator[JsonRecord]:
        """Yield the values of a JSON Lines file, or the items of a JSON array."""
        with self.text() as text:
            yield from read_json_records(text)

    def each(self, parse_record: Callable[[Mapping[str, Any]], Iterator[Found]]) -> Iterator[Found]:
        """Call `parse_record` on each record, and yield what it finds.

        Every record must be a JSON object. Turns and errors are given the record's place in the
        file.
        """
        for value, place in self.records():
            yield from with_place(parse_record(require_object(value, place)), place)


def read_json_records(stream: IO[str]) -> Iterator[JsonRecord]:
    """Yield the values of JSON Lines, or the items of a JSON array, one at a time."""
    scanner = JsonScanner(stream)
    for place in scanner.record_places():
        yield JsonRecord(scanner.value(), place)


def with_place(found: Iterator[Found], place: str) -> Iterator[Found]:
    """Yield what was found, adding `place` to each turn and to any `InputError`."""
    with prefix_errors(place):
        for each in found:
            if isinstance(each, Turn):
                yield each._replace(place=f"{place}, {each.place}" if each.place else place)
            else:
                yield each


def first_unwrapped_records(file: File, key: str) -> list[Mapping[str, Any]]:
    """Return the file's first records, which may be wrapped in an object as `{key: [...]}`."""
    return _wrapped_records(file, key) or file.first_records


def unwrapped_records(file: File, key: str) -> Iterator[JsonRecord]:
    """Yield the file's records, which may be wrapped in an object as `{key: [...]}`."""
    if not _wrapped_records(file, key):
        yield from file.records()
        return
    with file.scanner() as scanner:
        for _ in scanner.record_places():
            for name in scanner.members():
                if name == key:
                    for place in scanner.items():
                        yield JsonRecord(scanner.value(), place)


def parse_unwrapped_records(
    file: File, key: str, parse_record: Callable[[Mapping[str, Any]], Iterator[Found]]
) -> Iterator[Found]:
    """Do the same as `File.each`, for records that may be wrapped as `{key: [...]}`."""
    for value, place in unwrapped_records(file, key):
        yield from with_place(parse_record(require_object(value, place)), place)


def _wrapped_records(file: File, key: str) -> list[Mapping[str, Any]]:
    return [each for each in optional(file.first, key, list) if isinstance(each, Mapping)]


def _sample_records(head: str) -> list[Any]:
    """Return the first records in the start of a file, up to where it is cut off or invalid."""
    scanner, found = JsonScanner(io.StringIO(head)), []
    with suppress(InputError):  # Reading the whole file will report the same error.
        for _ in islice(scanner.record_places(), _MAX_SAMPLED_RECORDS):
            found.append(_read_partial_value(scanner, _MAX_SAMPLED_DEPTH))
    return found


def _read_partial_value(scanner: JsonScanner, depth: int) -> Any:
    """Return the next value, or as much of it as comes before the text breaks off."""
    try:
        return scanner.value()
    except InputError:
        if not depth or (start := scanner.peek()) not in ("{", "["):
            raise
    members: dict[str, Any] = {}
    with suppress(InputError):
        for key in scanner.members() if start == "{" else scanner.items():
            members[key] = _read_partial_value(scanner, depth - 1)
    scanner.stop()
    return members if start == "{" else list(members.values())
