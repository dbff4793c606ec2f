"""A file as a format's module sees it: its start, to know it by, and ways to read on."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.nlp.text import decoding
from bethink.transfer.importers.sources import Source
from bethink.transfer.importers.turns import Found, Turn, as_object, optional

# MERGED importers/records: The JSON values of a file, one at a time: its lines, or the items of its array.
#
# Only one value is in memory at once, and every error knows its line.

MAX_RECORD_CHARS = 100_000_000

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
            if is_nested and len(self._text) - self._at > limits.MAX_VALUES:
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
        if held > MAX_RECORD_CHARS:
            raise InputError(
                f"line {self.line}: this record is over {MAX_RECORD_CHARS:,} characters. Split it."
            )
        more = self._stream.read(min(max(_CHUNK, held), MAX_RECORD_CHARS + 1 - held))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


# MERGED importers/files: A file as a format's module sees it: its start, to know it by, and ways to read on.

MAX_LINE_CHARS = 50_000_000

_HEAD = 1 << 20  # characters


class NoConversation(InputError):  # noqa: N818 - beside other files it is no error
    """A file holds nothing in a format that we know."""


class File:
    """Each way of reading starts from the top, and holds one line or one value at a time."""

    def __init__(self, source: Source, encoding: str | None = None) -> None:
        self.source = source
        self._given = encoding

    def sibling(self, source: Source) -> "File":
        """Return another file of the same export, to be read with the same `--encoding`."""
        return File(source, self._given)

    @cached_property
    def encoding(self) -> str:
        with self.source.open(called="it") as stream:
            if decoding.is_binary(stream, self._given):
                raise NoConversation(
                    "this is not text, and holds no conversation that can be read. Save a "
                    "spreadsheet as CSV, and unpack any archive but a zip. For UTF-16 with no "
                    "byte order mark, pass --encoding utf-16-le or utf-16-be."
                )
            return decoding.encoding_of(stream, self._given)

    @cached_property
    def head(self) -> str:
        with self.text(may_be_cut=True) as text:
            return text.read(_HEAD)

    @cached_property
    def opening(self) -> list[Mapping[str, Any]]:
        """The first JSON objects, of its lines or of its array. The last may be only a start."""
        return [value for value in sample(self.head) if isinstance(value, Mapping)]

    @property
    def first(self) -> Mapping[str, Any]:
        return self.opening[0] if self.opening else {}

    @contextmanager
    def text(self, *, may_be_cut: bool = False) -> Iterator[IO[str]]:
        remedy = decoding.NAME_THE_ENCODING
        with (
            self.source.open(called="it") as stream,
            decoding.opened(stream, self.encoding, remedy=remedy, may_be_cut=may_be_cut) as text,
        ):
            yield text

    def lines(self, *, cut: bool = False) -> Iterator[str]:
        """Yield the lines, each with its end as a line feed.

        With `cut`, a line that is too long is cut short, and the file may end within a character.
        Without it, each of those is an error.
        """
        with self.text(may_be_cut=cut) as text:
            pieces = iter(lambda: text.readline(MAX_LINE_CHARS), "")
            for number, line in enumerate(pieces, 1):
                if len(line) == MAX_LINE_CHARS and not line.endswith("\n"):
                    if not cut:
                        raise InputError(
                            f"line {number}: this line is over {MAX_LINE_CHARS:,} "
                            "characters. Split it."
                        )
                    next((piece for piece in pieces if piece.endswith("\n")), None)
                yield line.removeprefix("\ufeff")  # joined files bring their marks along

    @contextmanager
    def scanner(self) -> Iterator[Scanner]:
        """For a JSON value that is too large to hold."""
        with self.text() as text:
            yield Scanner(text)

    def records(self) -> Iterator[Record]:
        with self.text() as text:
            yield from read(text)

    def each(self, turns: Callable[[Mapping[str, Any]], Iterator[Found]]) -> Iterator[Found]:
        """For a format whose records can be read one by one."""
        for value, place in self.records():
            yield from placed(turns(as_object(value, place)), place)


def placed(found: Iterator[Found], place: str) -> Iterator[Found]:
    """Say where in the file these turns, and any error among them, come from."""
    with at_place(place):
        for each in found:
            if isinstance(each, Turn):
                yield each._replace(place=f"{place}, {each.place}" if each.place else place)
            else:
                yield each


# MERGED importers/wrapping: Records that stand by themselves, or in a list under one key: {"conversations": [...]}.


def opening(file: File, key: str) -> list[Mapping[str, Any]]:
    return _listed(file, key) or file.opening


def records(file: File, key: str) -> Iterator[Record]:
    if not _listed(file, key):
        yield from file.records()
        return
    with file.scanner() as scanner:
        for _ in scanner.places():
            for name in scanner.members():
                for place in scanner.items() if name == key else ():
                    yield Record(scanner.value(), place)


def each(
    file: File, key: str, turns: Callable[[Mapping[str, Any]], Iterator[Found]]
) -> Iterator[Found]:
    for value, place in records(file, key):
        yield from placed(turns(as_object(value, place)), place)


def _listed(file: File, key: str) -> list[Mapping[str, Any]]:
    return [each for each in optional(file.first, key, list) if isinstance(each, Mapping)]
