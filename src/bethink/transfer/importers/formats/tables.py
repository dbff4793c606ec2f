"""CSV and TSV: a row for each message, under a header that names the columns."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from bethink import limits
from bethink.errors import InputError, at_place
from bethink.transfer.importers.files import File, NoConversation, placed
from bethink.transfer.importers.formats import messages
from bethink.transfer.importers.turns import Found

NAME = "CSV"

MAX_ROW_CHARS = 25_000_000

_DELIMITERS = ",;\t|"
_MAX_ROWS_ABOVE = 30
_NOTHING = {"", "null", "none", "nan", "nat", "n/a", "#n/a", "\\n"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")
_SERIAL = re.compile(r"[2-7][0-9]{4}([.,][0-9]+)?")  # a spreadsheet's days: 1954 to 2119
_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001 - such times name no zone


class _Header(NamedTuple):
    known: int
    """How many of a message's fields it names."""
    delimiter: str
    line: int
    names: list[str]


def recognises(file: File) -> bool:
    header, is_table = _header(file), file.source.suffix in (".csv", ".tsv")
    if is_table and not header and not file.opening:
        raise NoConversation(
            'no row of it is a header with a column "text", "message" or "content". Add one.'
        )
    if header is None or is_table:
        return header is not None
    is_markdown = file.source.suffix == ".md" or (header.delimiter == "|" and not header.names[0])
    # A line of a note, such as "name, comment", has no rows under it.
    below = filter(str.strip, islice(io.StringIO(file.head), header.line, None))
    return header.known > 1 and not is_markdown and header.delimiter in next(below, "")


def read(file: File) -> Iterator[Found]:
    if (header := _header(file)) is None:
        return
    for line, row in _rows(file, header, quoting=_quoting(file, header)):
        cells = [cell.strip() for cell in row]
        if any(cells) and cells != header.names:  # joined files repeat their header
            with at_place(f"line {line}"):
                record = _record(header, cells)
            yield from placed(messages.turns(record), f"line {line}")


def _header(file: File) -> _Header | None:
    """The first row that names a text, split by the delimiter that makes it name the most."""
    found = []
    for delimiter in _DELIMITERS:
        for line, text in enumerate(islice(io.StringIO(file.head), _MAX_ROWS_ABOVE), 1):
            with suppress(csv.Error):  # then it is no header
                names = [name.strip() for name in next(_reader([text], delimiter), [])]
                fields = messages.fields_in(dict.fromkeys(names, "x")).keys() - {"metadata"}
                if fields & {"text", "content"} or fields >= messages.EXCHANGE:
                    found.append(_Header(len(fields), delimiter, line, names))
    return max(found, key=lambda each: (each.known, -each.line, len(each.names)), default=None)


def _quoting(file: File, header: _Header) -> bool:
    """Many programs write TSV with no quoting, and a message may well begin with a quote."""
    if header.delimiter != "\t":
        return True
    try:
        for _ in _rows(file, header, quoting=True):
            pass
    except InputError:
        return False
    return True


def _rows(file: File, header: _Header, *, quoting: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    line, characters, delimiters = header.line + 1, 0, 0

    def measured(text: str) -> str:
        nonlocal characters, delimiters
        characters, delimiters = characters + len(text), delimiters + text.count(header.delimiter)
        if characters > MAX_ROW_CHARS or delimiters > limits.MAX_VALUES:
            raise InputError(
                f"line {line}: this row is over {MAX_ROW_CHARS:,} characters or "
                f"{limits.MAX_VALUES:,} delimiters. Check that its quotes pair up, or split it."
            )
        return text

    lines = map(measured, islice(file.lines(), header.line, None))
    reader = _reader(lines, header.delimiter, quoting=quoting)
    try:
        for cells in reader:
            yield line, cells
            line, characters, delimiters = header.line + reader.line_num + 1, 0, 0
    except csv.Error as error:
        raise InputError(
            f"line {line}: this row's quotes do not pair up ({error}). "
            'Put the cell in quotes, and write each quote within it as "".'
        ) from error


def _reader(lines: Iterable[str], delimiter: str, *, quoting: bool = True) -> Any:
    return csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )


def _record(header: _Header, cells: list[str]) -> dict[str, object]:
    if any(cells[len(header.names) :]):
        raise InputError(
            f"this row has {len(cells)} cells, and the header {len(header.names)}. "
            f"Put a cell that holds {header.delimiter!r} in quotes."
        )
    record: dict[str, object] = {}
    for name, cell in zip(header.names, chain(cells, repeat("")), strict=False):
        if (field := messages.field_of(name)) in messages.TEXTS:
            record.setdefault(name, cell)
        elif name and cell.lower() not in _NOTHING:
            record.setdefault(name, _value(field, cell, header.delimiter))
    return record


def _value(field: str | None, cell: str, delimiter: str) -> object:
    if field == "at" and _SERIAL.fullmatch(cell):
        seconds = round(float(cell.replace(",", ".")) * 86400)
        return (_DAY_ZERO + timedelta(seconds=seconds)).isoformat()
    if field == "metadata":
        with suppress(ValueError, RecursionError):  # then it is kept as the text that it is
            limits.check_json("The cell", cell)
            if isinstance(given := json.loads(cell), dict):
                return given
        return {"metadata": cell}
    number = cell.replace(",", ".") if delimiter == ";" else cell  # for which it has semicolons
    return json.loads(number) if field in (None, "id") and _NUMBER.fullmatch(number) else cell
