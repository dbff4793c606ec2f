"""The methods of `Memory` that move data in and out of a store.

Each imports its part of `bethink.transfer` when it is called, because no hook needs any of it.
"""

import os
from pathlib import Path
from typing import BinaryIO

from bethink.memory.beliefs import BeliefMethods
from bethink.tracing import traced
from bethink.transfer.summaries import ExportSummary, ImportSummary, MoveSummary


@traced("bethink")
class TransferMethods(BeliefMethods):
    """Imports, exports and copies a store. It extends `BeliefMethods` to export their tables."""

    def import_files(
        self,
        *paths: str | os.PathLike[str],
        user: str | None = None,
        date_order: str | None = None,
        encoding: str | None = None,
        dry_run: bool = False,
    ) -> ImportSummary:
        """Import the new messages in files, folders and zips, and return a summary.

        Each file's format is recognised from its content. If any file is broken, nothing changes.

        Args:
            paths: Chat exports, transcripts, notes, tables, or bethink's own exports.
            user: The speaker who is the user, in a chat between people.
            date_order: "dmy", "mdy" or "ymd", for a file whose own dates do not settle it.
            encoding: The encoding of files that have no byte order mark. The default is UTF-8.
            dry_run: Return the summary, but change nothing.
        """
        from bethink.transfer.importers.importer import Importer

        importer = Importer(self._ledger, self._engine.progress, user, date_order, encoding)
        return importer.run(paths, dry_run=dry_run)

    def export(
        self,
        path: str | os.PathLike[str] | BinaryIO,
        *,
        all_scopes: bool = False,
        format: str | None = None,
        what: str | None = None,
        overwrite: bool = False,
    ) -> ExportSummary:
        """Write the ledger as JSON Lines, or the beliefs and events as a table.

        `import_files` restores the JSON Lines. The tables are for people to read.

        Args:
            path: A file, which is compressed if its name ends in ".gz", or a binary stream.
            all_scopes: Export every scope of the store.
            format: "jsonl", "csv" or "markdown". The default follows the suffix, or is "jsonl".
            what: "beliefs" or "events". By default CSV has the beliefs, and Markdown has both.
            overwrite: Replace the file if it exists.
        """
        from bethink.transfer.exporters.exporter import (
            BELIEFS,
            EVENTS,
            Exporter,
            beliefs_table,
            events_table,
        )

        tables = {
            BELIEFS: lambda name: beliefs_table(name, self._in_scope(name)._all_beliefs()),
            EVENTS: lambda name: events_table(name, self._in_scope(name)._events(None, {})),
        }
        exporter = Exporter(self._engine.database, self._engine.progress, tables)
        scope = None if all_scopes else self._scope
        return exporter.export(path, scope, format, what, overwrite=overwrite)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Copy a whole SQLite store while it is in use, and return the path of the copy.

        The copy opens as a store. An existing file is replaced only with `overwrite`.
        """
        from bethink.transfer.exporters.exporter import back_up

        return back_up(self._engine.database, path, overwrite=overwrite)

    def move(self, to: str | os.PathLike[str]) -> MoveSummary:
        """Copy the whole store into another, a file or a postgresql:// URL, and verify the copy.

        This store keeps its data. Run it again to finish an interrupted move, or to carry over
        what has been added, forgotten or erased since.
        """
        from bethink.transfer.exporters import move

        return move.move_store(self._engine.database, to, self._engine.progress)
