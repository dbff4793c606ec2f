"""A chat's lines into messages. A line that looks like a header may be part of a pasted chat."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from bethink.errors import InputError
from bethink.importers.formats.whatsapp import headers, wording
from bethink.importers.formats.whatsapp.headers import Header, Shape
from bethink.limits import MOST_TEXT_BYTES

_LONGEST_PASTE = 200  # headers; more of them are another phone's export, joined to this one


@dataclass
class Entry:
    number: int
    line: str
    header: Header | None
    """None for a line above the first message."""
    following: list[str] = field(default_factory=list)
    characters: int = 0
    pasted: int = 0

    def add(self, line: str, *, is_header: bool) -> None:
        self.following.append(line)
        self.characters += len(line)
        self.pasted += is_header
        if self.characters > MOST_TEXT_BYTES:
            raise InputError(f"line {self.number}: this message is over 10 MB. Split it.")


def entries(lines: Iterable[str], shapes: set[Shape], first: int = 1) -> Iterator[Entry]:
    """`shapes` are those that begin a message. It gains that of any export that is joined on."""
    entry = None
    for number, line in enumerate(lines, first):
        header = _timed(line)
        if header and wording.ENCRYPTION.match(wording.plain(header.text)):  # it cannot be copied
            shapes.add(header.shape)
        is_own = header is not None and _fits(header, shapes)
        if is_own or entry is None or entry.header is None:
            yield from [entry] if entry else ()
            entry = Entry(number, line, header if is_own else None)
            continue
        entry.add(line, is_header=header is not None)
        if header and entry.pasted > _LONGEST_PASTE:
            shapes.update(each.shape for each in map(_timed, entry.following) if each)
            for each in entries([entry.line, *entry.following], shapes, entry.number):
                yield from [entry] if each.number > entry.number else ()
                entry = each
    yield from [entry] if entry else ()


def _fits(header: Header, shapes: set[Shape]) -> bool:
    """A file that was put together may vary in its separators and seconds."""
    is_alike = header.speaker and any(header.shape.form == each.form for each in shapes)
    return header.shape in shapes or bool(is_alike)


def _timed(line: str) -> Header | None:
    header = headers.parse(line)
    return header if header and header.hour is not None else None
