"""Write scopes to a file or a stream, and back up a SQLite store.

A scope is exported either as its whole ledger (see `archive`), or as CSV or Markdown tables of its
beliefs and events. Tables escape stored text, so that it cannot act as a formula or as markup.
Files are written atomically, and never over the store's own files.
"""

import codecs
import csv
import gzip
import html
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from bethink import settings
from bethink.errors import InputError, NotFoundError, StoreError, writing_to
from bethink.knowledge.beliefs.records import Belief, Evidence
from bethink.knowledge.events import Event
from bethink.progress import Progress
from bethink.storage import atomic
from bethink.storage.db.backend import side_files
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import entry_rows
from bethink.transfer.exporters import archive
from bethink.transfer.exporters.archive import EntryRow, InvalidLedgerError
from bethink.transfer.summaries import ExportSummary

JSONL, CSV, MARKDOWN = FORMATS = ("jsonl", "csv", "markdown")
_FORMAT_BY_SUFFIX = {".csv": CSV, ".md": MARKDOWN, ".markdown": MARKDOWN}

BELIEFS, EVENTS = "beliefs", "events"
_SOURCE_COLUMNS = ("citations", "message_ids", "quote", "said_at")
COLUMNS = {
    BELIEFS: ("entity", "attribute", "value", "probability", "since", "rivals", *_SOURCE_COLUMNS),
    EVENTS: ("agent", "action", "patient", "first_day", "last_day", "certainty", *_SOURCE_COLUMNS),
}

_NOT_A_FILE_NAME = re.compile(r"\A-?\Z|\x00|[/\\]\Z")

_CONTROL_CHARS = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MARKDOWN_SYNTAX = re.compile(
    r"""
    [\\`*\[\]{}\#|~$]
    | (?<![^\W_])_ | _(?![^\W_])  # Inside a word, an underscore is not emphasis.
    | :(?=[^\s\d])                # This could be a URL scheme or an emoji's name.
    | (?<=\w)\.(?=[^\W\d]) | (?<=www)\.
    """,
    re.VERBOSE | re.IGNORECASE,
)

_FORMULA_SIGNS = ("=", "+", "-", "@", "\u2212")
# A spreadsheet that expects semicolons or tabs ignores our quotes, and starts cells after these.
_CELL_SEPARATORS = re.compile("([;\t\r\n])")


class ExportTable(NamedTuple):
    """A scope's beliefs or events, as rows of text with the columns `COLUMNS[what]`."""

    scope: str
    what: str
    rows: list[list[str]]


@dataclass(frozen=True)
class Exporter:
    """Exports the scopes of one store."""

    database: Database
    progress: Progress
    tables: Mapping[str, Callable[[str], ExportTable]]
    """For `BELIEFS` and for `EVENTS`, a function that builds the table of a given scope."""

    def export(
        self, to: object, scope: str | None, format: object, what: object, *, overwrite: bool
    ) -> ExportSummary:
        """Write one scope, or all of them if `scope` is None, to a path or a binary stream.

        The other arguments are those of `Memory.export`, and are validated here.
        """
        path = None if _is_stream(to) else _destination_path(to)
        chosen = _choose_format(format, path)
        subjects = _choose_subjects(what, chosen)
        scopes = self._scopes(scope)
        counts: dict[str, int] = {}  # The generators below fill this in as they are consumed.
        if chosen == JSONL:
            text = archive.archive_lines(self._chains(scopes, counts))
        elif chosen == CSV:
            text = csv_lines(subjects[0], self._tables(scopes, subjects, counts))
        else:
            text = markdown_lines(self._tables(scopes, subjects, counts))
        if path is None:
            with writing_to("The export"):
                _write_text(text, cast(BinaryIO, to))
        else:
            with _open_destination(path, self.database, overwrite=overwrite) as file:
                if chosen == CSV:
                    file.write(codecs.BOM_UTF8)  # Without it, Excel guesses the encoding.
                _write_text(text, file)
        return ExportSummary(str(path) if path else None, chosen, counts)

    def _scopes(self, only: str | None) -> list[str]:
        if only is None:
            return self.database.all_scopes()
        with self.database.read(only) as tx:
            if _is_empty(tx):
                raise NotFoundError(
                    f"Scope {only!r} is empty, so nothing was exported. "
                    "Choose another with --scope, or pass --all-scopes."
                )
        return [only]

    def _chains(
        self, scopes: Iterable[str], counts: dict[str, int]
    ) -> Iterator[archive.ScopeChain]:
        for scope in scopes:
            with self.database.read(scope) as tx:
                if not _is_empty(tx):
                    counts[scope] = tx.head.seq
                    yield archive.ScopeChain(scope, tx.head.seq, tx.head.hash, self._rows(tx))

    def _rows(self, tx: Transaction) -> Iterator[EntryRow]:
        """Yield the scope's rows, with the checks that a restore will make.

        Otherwise an export could turn out to be useless only when it is needed.
        """
        try:
            for row in archive.checked_rows(archive.stored_rows(tx), tx.head.seq, tx.head.hash):
                yield row
                self.progress("Exporting", row.seq, tx.head.seq)
        except InvalidLedgerError as error:
            raise StoreError(
                f"Scope {tx.scope!r} is damaged, and cannot be exported. {error} "
                "Run `bethink audit`, and restore the store from a backup."
            ) from error

    def _tables(
        self, scopes: Iterable[str], subjects: Sequence[str], counts: dict[str, int]
    ) -> Iterator[ExportTable]:
        for scope in scopes:
            for what in subjects:
                table = self.tables[what](scope)
                counts[scope] = counts.get(scope, 0) + len(table.rows)
                yield table


def back_up(database: Database, to: object, *, overwrite: bool) -> Path:
    """Copy a SQLite store to the file `to`, even while it is in use, and return the copy's path."""
    target = _destination_path(to)
    if _is_compressed(target):
        raise InputError(
            "A backup is a working store, so it is not compressed. Remove .gz from the name."
        )
    with _atomic_destination(target, database, overwrite=overwrite) as draft:
        database.copy(draft)
    return target


def beliefs_table(scope: str, beliefs: Iterable[Belief]) -> ExportTable:
    """Return a table with a row for each belief, which cites the messages behind it."""
    rows = [
        [
            belief.entity,
            belief.attribute,
            belief.value,
            f"{belief.probability:.3f}",
            belief.since.date().isoformat(),
            ", ".join(belief.rivals),
            *_source_cells(belief.evidence),
        ]
        for belief in beliefs
    ]
    return ExportTable(scope, BELIEFS, rows)


def events_table(scope: str, events: Iterable[Event]) -> ExportTable:
    """Return a table with a row for each event, which cites the message behind it."""
    rows = [
        [
            event.agent,
            event.action,
            event.patient,
            event.first_day.isoformat() if event.first_day else "",
            event.last_day.isoformat() if event.last_day else "",
            f"{event.certainty:.3f}",
            *_source_cells([event]),
        ]
        for event in events
    ]
    return ExportTable(scope, EVENTS, rows)


def markdown_lines(tables: Iterable[ExportTable]) -> Iterator[str]:
    """Yield a Markdown document that has a heading and a table for each of the tables."""
    for number, table in enumerate(tables):
        gap = "\n" if number else ""
        yield f"{gap}# {table.what.title()} in {escape_markdown(table.scope)}\n\n"
        if not table.rows:
            yield "None.\n"
            continue
        yield _markdown_row(name.replace("_", " ").capitalize() for name in COLUMNS[table.what])
        yield _markdown_row("---" for _ in COLUMNS[table.what])
        yield from (_markdown_row(map(escape_markdown, row)) for row in table.rows)


def escape_markdown(text: str) -> str:
    """Return the text on one line, escaped so that it renders with no markup, HTML or link."""
    line = _CONTROL_CHARS.sub("\ufffd", " ".join(text.split()))
    escaped = html.escape(_MARKDOWN_SYNTAX.sub(r"\\\g<0>", line), quote=False)
    # GitHub turns an email address into a link even if it is escaped.
    return re.sub("@+", r"`\g<0>`", escaped)


def csv_lines(what: str, tables: Iterable[ExportTable]) -> Iterator[str]:
    """Yield one CSV header for beliefs or events, followed by the rows of all the tables."""
    yield _csv_row(["scope", *COLUMNS[what]])
    for table in tables:
        yield from (_csv_row([table.scope, *row]) for row in table.rows)


def escape_formula(cell: str) -> str:
    """Return the cell with an apostrophe wherever a spreadsheet could see a formula begin."""
    pieces = _CELL_SEPARATORS.split(cell)
    escaped = "".join(f"'{piece}" if _is_formula(piece) else piece for piece in pieces)
    return f"'{escaped}" if escaped.startswith(("\t", "\r", "\n")) else escaped


def _source_cells(cited: Iterable[Evidence | Event]) -> list[str]:
    """Return the numbers and ids of all the messages, and the quote and time of the last one."""
    by_seq = {each.seq: each for each in cited}
    if not by_seq:
        return ["", "", "", ""]
    last = list(by_seq.values())[-1]
    said_at = last.at if isinstance(last, Evidence) else last.said_at
    return [
        "".join(f"[{seq}]" for seq in by_seq),
        ", ".join(each.message_id for each in by_seq.values()),
        last.quote,
        said_at.isoformat(timespec="seconds"),
    ]


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _csv_row(cells: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(escape_formula, cells))
    return line.getvalue()


def _is_formula(piece: str) -> bool:
    """Return whether a spreadsheet could read the text as a formula.

    Spreadsheets skip leading spaces and quotes, and some treat a full-width sign as a plain one.
    """
    visible = (c for c in piece if c != '"' and unicodedata.category(c)[0] not in "CZ")
    return unicodedata.normalize("NFKC", next(visible, "")).startswith(_FORMULA_SIGNS)


def _is_stream(to: object) -> bool:
    if isinstance(to, io.TextIOBase):
        raise InputError("An export is written as bytes. Pass a path, or a file opened with 'wb'.")
    return hasattr(to, "write")


def _choose_format(given: object, path: Path | None) -> str:
    if given is None:
        if path is None:
            return JSONL
        uncompressed = path.with_suffix("") if _is_compressed(path) else path
        return _FORMAT_BY_SUFFIX.get(uncompressed.suffix.lower(), JSONL)
    if given not in FORMATS:
        raise InputError(f"The format {given!r:.40} is unknown. Use jsonl, csv or markdown.")
    return str(given)


def _choose_subjects(what: object, format: str) -> list[str]:
    """Return which tables to write. Markdown has both by default, and CSV has the beliefs."""
    if what is None:
        return [BELIEFS, EVENTS] if format == MARKDOWN else [BELIEFS]
    if what not in (BELIEFS, EVENTS):
        raise InputError(f"{what!r:.40} cannot be exported as a table. Choose beliefs or events.")
    if format == JSONL:
        raise InputError(
            f"JSON Lines holds the whole ledger. For {what} alone, use the format csv or markdown."
        )
    return [str(what)]


def _is_empty(tx: Transaction) -> bool:
    return not tx.head.seq and not entry_rows.count(tx)


def _write_text(text: Iterable[str], file: BinaryIO) -> None:
    for piece in text:
        file.write(piece.encode())
    file.flush()


def _destination_path(given: object) -> Path:
    """Return the absolute path of the file to write, or raise if `given` does not name a file."""
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(name, str) or _NOT_A_FILE_NAME.search(name) or settings.url_scheme(name):
        raise InputError("Expected the path of a file to write, such as backups/memory.jsonl.")
    return settings.absolute_path(name)


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _atomic_destination(path: Path, database: Database, *, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block ends without an error."""
    with writing_to(path):
        _require_writable(path, database, overwrite)
        with atomic.replacing_file(path) as draft:
            yield draft
            # Check again, as writing can take minutes.
            _require_writable(path, database, overwrite)


@contextmanager
def _open_destination(path: Path, database: Database, *, overwrite: bool) -> Iterator[BinaryIO]:
    with (
        _atomic_destination(path, database, overwrite=overwrite) as draft,
        draft.open("wb") as file,
    ):
        if not _is_compressed(path):
            yield file
            return
        # Leave out the name and the time, so that the same content gives the same bytes.
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed:
            yield cast(BinaryIO, compressed)


def _require_writable(path: Path, database: Database, overwrite: bool) -> None:
    if any(_is_same_file(path, own) for own in database.files()):
        raise InputError(f"{path} is a file of the store itself. Choose another path.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Pass the path of a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another path, or pass --overwrite.")
    for side in filter(Path.exists, side_files(path)):
        raise InputError(
            f"{side} shows that {path.name} is a database in use, or one that was not closed. "
            "Choose another path."
        )


def _is_same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)
