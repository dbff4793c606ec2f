"""Write scopes to a file or a stream, in one of the formats."""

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
from dataclasses import dataclass, field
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
from bethink.transfer.exporters import archive, rows
from bethink.transfer.exporters.rows import EntryRow, UnsoundError

# MERGED exporting/destinations: Where an export or a backup goes: never over the store, and never in part.

_NO_FILE = re.compile(r"\A-?\Z|\x00|[/\\]\Z")


def path_of(given: object) -> Path:
    name = os.fspath(given) if isinstance(given, str | os.PathLike) else None
    if not isinstance(name, str) or _NO_FILE.search(name) or settings.url_scheme(name):
        raise InputError("That is no path of a file. Give a file's name, perhaps with its folder.")
    return settings.absolute(name)


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def drafting(path: Path, database: Database, *, overwrite: bool) -> Iterator[Path]:
    with writing_to(path):
        _require_free(path, database, overwrite)
        with atomic.drafting(path) as draft:
            yield draft
            _require_free(path, database, overwrite)  # writing may have taken minutes


@contextmanager
def opened(path: Path, database: Database, *, overwrite: bool) -> Iterator[BinaryIO]:
    with drafting(path, database, overwrite=overwrite) as draft, draft.open("wb") as file:
        if not is_compressed(path):
            yield file
            return
        # With no name and no time, the same content gives the same bytes.
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
            yield cast(BinaryIO, packed)


def _require_free(path: Path, database: Database, overwrite: bool) -> None:
    if any(_is_same(path, own) for own in database.files()):
        raise InputError(f"{path} is a file of the store itself. Name another.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Name another file, or pass --overwrite.")
    for side in filter(Path.exists, side_files(path)):
        raise InputError(
            f"{side} shows that {path.name} is a database in use, or one that was not closed. "
            "Name another file."
        )


def _is_same(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


# MERGED exporting/summaries: What an export and a move did.


@dataclass(frozen=True)
class ExportSummary:
    path: str | None
    """None for a stream."""
    format: str
    scopes: dict[str, int]
    """Each scope, with the number of its entries, or of its beliefs and events."""


@dataclass(frozen=True)
class MoveSummary:
    """It is true if the target holds all that the source does."""

    target: str
    """Without any password."""
    copied: dict[str, int] = field(default_factory=dict)
    """Each scope, with the number of its entries."""
    kept: list[str] = field(default_factory=list)
    """The scopes that were there already, and may have gone further."""
    refused: dict[str, str] = field(default_factory=dict)
    """Each scope that the target was left without, or with its own, and why."""
    changed: list[str] = field(default_factory=list)
    """The scopes that were written to in the source meanwhile."""
    erased: list[str] = field(default_factory=list)
    """The scopes that were erased in the source since an earlier move, and so in the target."""

    def __bool__(self) -> bool:
        return not (self.refused or self.changed)


# MERGED exporting/tables: Beliefs and events as rows of text, each with the messages that it comes from.

BELIEFS, EVENTS = "beliefs", "events"
_SOURCES = ("citations", "message_ids", "quote", "said_at")
COLUMNS = {
    BELIEFS: ("entity", "attribute", "value", "probability", "since", "rivals", *_SOURCES),
    EVENTS: ("agent", "action", "patient", "first_day", "last_day", "certainty", *_SOURCES),
}


class Table(NamedTuple):
    scope: str
    what: str
    rows: list[list[str]]


def of_beliefs(scope: str, beliefs: Iterable[Belief]) -> Table:
    rows = [
        [
            *(each.entity, each.attribute, each.value, f"{each.probability:.3f}"),
            *(each.since.date().isoformat(), ", ".join(each.rivals), *_sources(each.evidence)),
        ]
        for each in beliefs
    ]
    return Table(scope, BELIEFS, rows)


def of_events(scope: str, events: Iterable[Event]) -> Table:
    rows = [
        [
            *(each.agent, each.action, each.patient),
            *(day.isoformat() if day else "" for day in (each.first_day, each.last_day)),
            *(f"{each.certainty:.3f}", *_sources([each])),
        ]
        for each in events
    ]
    return Table(scope, EVENTS, rows)


def _sources(cited: Iterable[Evidence | Event]) -> list[str]:
    """Every message, and the words and the time of the last."""
    by_seq = {each.seq: each for each in cited}
    told = ["", ""]
    for last in list(by_seq.values())[-1:]:
        at = last.at if isinstance(last, Evidence) else last.said_at
        told = [last.quote, at.isoformat(timespec="seconds")]
    ids = ", ".join(each.message_id for each in by_seq.values())
    return ["".join(f"[{seq}]" for seq in by_seq), ids, *told]


# MERGED exporting/markdown: Tables as Markdown in which stored text stays text.

_UNSEEN = re.compile("[\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_ACTIVE = re.compile(
    r"""
    [\\`*\[\]{}\#|~$]
    | (?<![^\W_])_ | _(?![^\W_])  # within a word it stresses nothing
    | :(?=[^\s\d])                # a scheme, or an emoji's name
    | (?<=\w)\.(?=[^\W\d]) | (?<=www)\.
    """,
    re.VERBOSE | re.IGNORECASE,
)


def markdown_lines(tables: Iterable[Table]) -> Iterator[str]:
    for number, table in enumerate(tables):
        yield "\n" * bool(number) + f"# {table.what.title()} in {escape_markdown(table.scope)}\n\n"
        if not table.rows:
            yield "None.\n"
            continue
        yield _markdown_row(name.replace("_", " ").capitalize() for name in COLUMNS[table.what])
        yield _markdown_row("---" for _ in COLUMNS[table.what])
        yield from (_markdown_row(map(escape_markdown, row)) for row in table.rows)


def escape_markdown(text: str) -> str:
    """On one line, and with no markup, HTML or link."""
    line = _UNSEEN.sub("\ufffd", " ".join(text.split()))
    escaped = html.escape(_ACTIVE.sub(r"\\\g<0>", line), quote=False)
    return re.sub("@+", r"`\g<0>`", escaped)  # GitHub links an address even if it is escaped


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


# MERGED exporting/spreadsheet: Tables as CSV in which no cell can run as a formula.

_SIGNS = ("=", "+", "-", "@", "\u2212")
# A spreadsheet that expects semicolons or tabs ignores our quotes, and starts cells after these.
_SEPARATORS = re.compile("([;\t\r\n])")


def csv_lines(what: str, tables: Iterable[Table]) -> Iterator[str]:
    yield _csv_row(["scope", *COLUMNS[what]])
    for table in tables:
        yield from (_csv_row([table.scope, *row]) for row in table.rows)


def escape_formula(cell: str) -> str:
    """With an apostrophe wherever a formula could begin."""
    guarded = "".join("'" * _is_formula(piece) + piece for piece in _SEPARATORS.split(cell))
    return "'" * guarded.startswith(("\t", "\r", "\n")) + guarded


def _is_formula(piece: str) -> bool:
    """Spreadsheets pass over spaces and quotes, and some take a full-width sign for a plain one."""
    seen = (c for c in piece if c != '"' and unicodedata.category(c)[0] not in "CZ")
    return unicodedata.normalize("NFKC", next(seen, "")).startswith(_SIGNS)


def _csv_row(cells: Sequence[str]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(map(escape_formula, cells))
    return line.getvalue()


# MERGED exporting/exporter: Write scopes to a file or a stream, in one of the formats.

JSONL, CSV, MARKDOWN = FORMATS = ("jsonl", "csv", "markdown")
_BY_SUFFIX = {".csv": CSV, ".md": MARKDOWN, ".markdown": MARKDOWN}


@dataclass(frozen=True)
class Exporter:
    database: Database
    progress: Progress
    tables: Mapping[str, Callable[[str], Table]]
    """What gives a scope's beliefs, and what its events."""

    def export(
        self, to: object, scope: str | None, format: object, what: object, *, overwrite: bool
    ) -> ExportSummary:
        """With no scope, all of them."""
        path = None if _is_stream(to) else path_of(to)
        chosen = _format(format, path)
        subjects, scopes, counts = _subjects(what, chosen), self._scopes(scope), dict[str, int]()
        if chosen == JSONL:
            text = archive.written(self._chains(scopes, counts))
        elif chosen == CSV:
            text = csv_lines(subjects[0], self._tables(scopes, subjects, counts))
        else:
            text = markdown_lines(self._tables(scopes, subjects, counts))
        if path is None:
            with writing_to("The export"):
                _write(text, cast(BinaryIO, to))
        else:
            with opened(path, self.database, overwrite=overwrite) as file:
                file.write(codecs.BOM_UTF8 * (chosen == CSV))  # or Excel guesses the encoding
                _write(text, file)
        return ExportSummary(str(path) if path else None, chosen, counts)

    def _scopes(self, only: str | None) -> list[str]:
        if only is None:
            return self.database.every_scope()
        with self.database.read(only) as tx:
            if _is_empty(tx):
                raise NotFoundError(
                    f"Scope {only!r} is empty, so nothing was exported. "
                    "Name another with --scope, or pass --all-scopes."
                )
        return [only]

    def _chains(self, scopes: Iterable[str], counts: dict[str, int]) -> Iterator[archive.Chain]:
        for scope in scopes:
            with self.database.read(scope) as tx:
                if not _is_empty(tx):
                    counts[scope] = tx.head.seq
                    yield archive.Chain(scope, tx.head.seq, tx.head.hash, self._rows(tx))

    def _rows(self, tx: Transaction) -> Iterator[EntryRow]:
        """Through the check that a restore makes, so that no export is found useless only then."""
        try:
            for row in rows.checked(rows.stored(tx), tx.head.seq, tx.head.hash):
                yield row
                self.progress("Exporting", row.seq, tx.head.seq)
        except UnsoundError as error:
            raise StoreError(
                f"Scope {tx.scope!r} is damaged, and cannot be exported. {error} "
                "Run `bethink audit`, and restore the store from a backup."
            ) from error

    def _tables(
        self, scopes: Iterable[str], subjects: Sequence[str], counts: dict[str, int]
    ) -> Iterator[Table]:
        for scope in scopes:
            for what in subjects:
                table = self.tables[what](scope)
                counts[scope] = counts.get(scope, 0) + len(table.rows)
                yield table


def _is_stream(to: object) -> bool:
    if isinstance(to, io.TextIOBase):
        raise InputError("An export is written as bytes. Give a path, or a file opened with 'wb'.")
    return hasattr(to, "write")


def _format(given: object, path: Path | None) -> str:
    if given is None:
        inner = path and (path.with_suffix("") if is_compressed(path) else path)
        return _BY_SUFFIX.get(inner.suffix.lower() if inner else "", JSONL)
    if given not in FORMATS:
        raise InputError(f"The format {given!r:.40} is unknown. Use jsonl, csv or markdown.")
    return str(given)


def _subjects(what: object, format: str) -> list[str]:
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


def _write(text: Iterable[str], file: BinaryIO) -> None:
    for piece in text:
        file.write(piece.encode())
    file.flush()


# MERGED exporting/backups: A copy of a SQLite store that is in use.


def back_up(database: Database, to: object, *, overwrite: bool) -> Path:
    target = path_of(to)
    if is_compressed(target):
        raise InputError("A backup is a store, and is not compressed. Leave out the .gz.")
    with drafting(target, database, overwrite=overwrite) as draft:
        database.copy(draft)
    return target
