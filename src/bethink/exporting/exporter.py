"""Write scopes to a file or a stream, in one of the formats."""

import codecs
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from bethink.errors import InputError, NotFoundError, StoreError, writing_to
from bethink.exporting import archive, destinations, markdown, rows, spreadsheet
from bethink.exporting.rows import EntryRow, UnsoundError
from bethink.exporting.summaries import ExportSummary
from bethink.exporting.tables import BELIEFS, EVENTS, Table
from bethink.progress import Progress
from bethink.storage import schema
from bethink.storage.database import Database
from bethink.storage.transaction import Transaction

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
        path = None if _is_stream(to) else destinations.path_of(to)
        chosen = _format(format, path)
        subjects, scopes, counts = _subjects(what, chosen), self._scopes(scope), dict[str, int]()
        if chosen == JSONL:
            text = archive.written(self._chains(scopes, counts))
        elif chosen == CSV:
            text = spreadsheet.written(subjects[0], self._tables(scopes, subjects, counts))
        else:
            text = markdown.written(self._tables(scopes, subjects, counts))
        if path is None:
            with writing_to("The export"):
                _write(text, cast(BinaryIO, to))
        else:
            with destinations.opened(path, self.database, overwrite=overwrite) as file:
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
        inner = path and (path.with_suffix("") if destinations.is_compressed(path) else path)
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
    return not tx.head.seq and tx.first(tx.select(schema.entries, "seq")) is None


def _write(text: Iterable[str], file: BinaryIO) -> None:
    for piece in text:
        file.write(piece.encode())
    file.flush()
