"""Import CSV and TSV: one row for each message, under a header that names the columns."""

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
from bethink.errors import InputError, prefix_errors
from bethink.transfer.importers.files import File, NoConversationError, with_place
from bethink.transfer.importers.formats import messages
from bethink.transfer.importers.turns import Found

NAME = "CSV"

MAX_ROW_CHARS = 25_000_000

_DELIMITERS = ",;\t|"
_MAX_ROWS_ABOVE = 30
_NULL_CELLS = {"", "null", "none", "nan", "nat", "n/a", "#n/a", "\\n"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")
# A spreadsheet's day number, from 1954 to 2119.
_SERIAL_DATE = re.compile(r"[2-7][0-9]{4}([.,][0-9]+)?")
_DAY_ZERO = datetime(1899, 12, 30)  # noqa: DTZ001 - a spreadsheet's times have no zone


class _Header(NamedTuple):
    """A table's header row, with its line number and the delimiter that splits it."""

    field_count: int
    """How many of a message's fields the header names."""
    delimiter: str
    line: int
    names: list[str]


def recognises(file: File) -> bool:
    """Return whether the file has a header that names a column of text."""
    header, is_table = _find_header(file), file.source.suffix in (".csv", ".tsv")
    if is_table and not header and not file.first_records:
        raise NoConversationError(
            'it has no header row with a column "text", "message" or "content". Add one.'
        )
    if header is None or is_table:
        return header is not None
    is_markdown = file.source.suffix == ".md" or (header.delimiter == "|" and not header.names[0])
    # A line in a note, such as "name, comment", looks like a header but has no rows below it.
    below = filter(str.strip, islice(io.StringIO(file.head), header.line, None))
    return header.field_count > 1 and not is_markdown and header.delimiter in next(below, "")


def read(file: File) -> Iterator[Found]:
    """Yield the messages in the rows below the header."""
    if (header := _find_header(file)) is None:
        return
    for line, row in _read_rows(file, header, quoting=_uses_quoting(file, header)):
        cells = [cell.strip() for cell in row]
        if any(cells) and cells != header.names:  # Concatenated files repeat their header.
            with prefix_errors(f"line {line}"):
                record = _to_record(header, cells)
            yield from with_place(messages.parse_turns(record), f"line {line}")


def _find_header(file: File) -> _Header | None:
    """Return the early row and the delimiter that name the most fields, including a text."""
    found = []
    for delimiter in _DELIMITERS:
        for line, text in enumerate(islice(io.StringIO(file.head), _MAX_ROWS_ABOVE), 1):
            with suppress(csv.Error):  # A line that cannot be parsed is not the header.
                names = [name.strip() for name in next(_csv_reader([text], delimiter), [])]
                fields = messages.extract_fields(dict.fromkeys(names, "x")).keys() - {"metadata"}
                if fields & {"text", "content"} or fields >= messages.EXCHANGE_FIELDS:
                    found.append(_Header(len(fields), delimiter, line, names))
    return max(
        found, key=lambda each: (each.field_count, -each.line, len(each.names)), default=None
    )


def _uses_quoting(file: File, header: _Header) -> bool:
    """Return whether quotes in the file are CSV quoting, rather than part of the text.

    Many programs write TSV with no quoting, and a message may well begin with a quotation mark.
    """
    if header.delimiter != "\t":
        return True
    try:
        for _ in _read_rows(file, header, quoting=True):
            pass
    except InputError:
        return False
    return True


def _read_rows(file: File, header: _Header, *, quoting: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each row below the header, with the number of the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    line, characters, delimiters = header.line + 1, 0, 0

    def check_size(text: str) -> str:
        nonlocal characters, delimiters
        characters, delimiters = characters + len(text), delimiters + text.count(header.delimiter)
        if characters > MAX_ROW_CHARS or delimiters > limits.MAX_VALUES:
            raise InputError(
                f"line {line}: this row is over {MAX_ROW_CHARS:,} characters or "
                f"{limits.MAX_VALUES:,} delimiters. Check that its quotes pair up, or split it."
            )
        return text

    lines = map(check_size, islice(file.lines(), header.line, None))
    reader = _csv_reader(lines, header.delimiter, quoting=quoting)
    try:
        for cells in reader:
            yield line, cells
            line, characters, delimiters = header.line + reader.line_num + 1, 0, 0
    except csv.Error as error:
        raise InputError(
            f"line {line}: this row's quotes do not pair up ({error}). "
            'Put the cell in quotes, and write each quote within it as "".'
        ) from error


def _csv_reader(lines: Iterable[str], delimiter: str, *, quoting: bool = True) -> Any:
    return csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )


def _to_record(header: _Header, cells: list[str]) -> dict[str, object]:
    if any(cells[len(header.names) :]):
        raise InputError(
            f"this row has {len(cells)} cells, but the header has {len(header.names)}. "
            f"Put a cell that holds {header.delimiter!r} in quotes."
        )
    record: dict[str, object] = {}
    for name, cell in zip(header.names, chain(cells, repeat("")), strict=False):
        if (field := messages.field_for_key(name)) in messages.TEXT_FIELDS:
            record.setdefault(name, cell)
        elif name and cell.lower() not in _NULL_CELLS:
            record.setdefault(name, _parse_cell(field, cell, header.delimiter))
    return record


def _parse_cell(field: str | None, cell: str, delimiter: str) -> object:
    if field == "at" and _SERIAL_DATE.fullmatch(cell):
        seconds = round(float(cell.replace(",", ".")) * 86400)
        return (_DAY_ZERO + timedelta(seconds=seconds)).isoformat()
    if field == "metadata":
        # A cell that is not a JSON object is stored as text.
        with suppress(ValueError, RecursionError):
            limits.check_json("The cell", cell)
            if isinstance(given := json.loads(cell), dict):
                return given
        return {"metadata": cell}
    # Semicolons are the delimiter where the comma is the decimal mark.
    number = cell.replace(",", ".") if delimiter == ";" else cell
    return json.loads(number) if field in (None, "id") and _NUMBER.fullmatch(number) else cell
