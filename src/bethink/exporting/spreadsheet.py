"""Tables as CSV in which no cell can run as a formula."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from bethink.exporting.tables import COLUMNS, Table

_SIGNS = ("=", "+", "-", "@", "\u2212")
# A spreadsheet that expects semicolons or tabs ignores our quotes, and starts cells after these.
_SEPARATORS = re.compile("([;\t\r\n])")


def written(what: str, tables: Iterable[Table]) -> Iterator[str]:
    yield _line(["scope", *COLUMNS[what]])
    for table in tables:
        yield from (_line([table.scope, *row]) for row in table.rows)


def inert(cell: str) -> str:
    """With an apostrophe wherever a formula could begin."""
    guarded = "".join("'" * _is_formula(piece) + piece for piece in _SEPARATORS.split(cell))
    return "'" * guarded.startswith(("\t", "\r", "\n")) + guarded


def _is_formula(piece: str) -> bool:
    """Spreadsheets pass over spaces and quotes, and some take a full-width sign for a plain one."""
    seen = (c for c in piece if c != '"' and unicodedata.category(c)[0] not in "CZ")
    return unicodedata.normalize("NFKC", next(seen, "")).startswith(_SIGNS)


def _line(cells: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(inert, cells))
    return line.getvalue()
