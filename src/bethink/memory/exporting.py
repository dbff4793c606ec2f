"""The verbs that copy a memory out of its store. Each imports late, since no hook needs it."""

import os
from functools import partial
from pathlib import Path
from typing import BinaryIO

from bethink.believing import Believing
from bethink.exporting.summaries import ExportSummary, MoveSummary
from bethink.memory.handle import Handle
from bethink.tracing import traced


@traced("bethink")
class ExportVerbs(Handle):
    def export(
        self,
        path: str | os.PathLike[str] | BinaryIO,
        *,
        all_scopes: bool = False,
        format: str | None = None,
        what: str | None = None,
        overwrite: bool = False,
    ) -> ExportSummary:
        """Write the ledger as JSON Lines, which `import_files` restores, or a table for people.

        Args:
            path: A file, compressed if its name ends in ".gz", or a binary stream.
            format: "jsonl", "csv" or "markdown". By default the suffix's, or else "jsonl".
            what: "beliefs" or "events". By default CSV has the beliefs, and Markdown both.
        """
        from bethink.exporting import tables
        from bethink.exporting.exporter import Exporter

        of = partial(Believing, self._engine)
        found = {
            tables.BELIEFS: lambda s: tables.of_beliefs(s, of(s).beliefs(None, None, None)),
            tables.EVENTS: lambda s: tables.of_events(s, of(s).events(None, {})),
        }
        exporter = Exporter(self._engine.database, self._engine.progress, found)
        scope = None if all_scopes else self._scope
        return exporter.export(path, scope, format, what, overwrite=overwrite)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Copy a whole SQLite store, while others go on using it. The copy opens as a store."""
        from bethink.exporting.backups import back_up

        return back_up(self._engine.database, path, overwrite=overwrite)

    def move(self, to: str | os.PathLike[str]) -> MoveSummary:
        """Copy the whole store into another, a file or a postgresql:// URL, and check the copy.

        This store keeps all that it has. Run it again to finish, or to bring over what has been
        added, forgotten or erased since.
        """
        from bethink.exporting import moving

        return moving.move(self._engine.database, to, self._engine.progress)
