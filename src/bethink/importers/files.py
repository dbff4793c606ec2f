"""A file as a format's module sees it: its start, to know it by, and ways to read on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any

from bethink.errors import InputError, at_place
from bethink.importers import decoding, records
from bethink.importers.records import Record, Scanner
from bethink.importers.sources import Source
from bethink.importers.turns import Found, Turn, as_object

MOST_LINE_CHARACTERS = 50_000_000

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
        return [value for value in records.sample(self.head) if isinstance(value, Mapping)]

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
            pieces = iter(lambda: text.readline(MOST_LINE_CHARACTERS), "")
            for number, line in enumerate(pieces, 1):
                if len(line) == MOST_LINE_CHARACTERS and not line.endswith("\n"):
                    if not cut:
                        raise InputError(
                            f"line {number}: this line is over {MOST_LINE_CHARACTERS:,} "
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
            yield from records.read(text)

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
