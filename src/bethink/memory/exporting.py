"""The verbs that copy a memory out of its store."""

import os
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from bethink.believing import Believing
from bethink.errors import InputError
from bethink.exporting import destinations, moving, tables
from bethink.exporting.exporter import Exporter, ExportSummary
from bethink.exporting.moving import MoveSummary
from bethink.exporting.tables import BELIEFS, EVENTS, Table
from bethink.memory.handle import Handle
from bethink.storage.database import Database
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
        found = {BELIEFS: self._belief_table, EVENTS: self._event_table}
        exporter = Exporter(self._engine.database, self._engine.progress, found)
        scope = None if all_scopes else self._scope
        return exporter.export(path, scope, format, what, overwrite=overwrite)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Copy a whole SQLite store, while others go on using it. The copy opens as a store."""
        target, database = destinations.path_of(path), self._engine.database
        if destinations.is_compressed(target):
            raise InputError("A backup is a store, and is not compressed. Leave out the .gz.")
        with destinations.drafting(target, database, overwrite=overwrite) as draft:
            database.copy(draft)
        return target

    def move(self, to: str | os.PathLike[str]) -> MoveSummary:
        """Copy the whole store into another, a file or a postgresql:// URL, and check the copy.

        This store stays as it is. Run it again to finish, or to bring over what has changed.
        """
        source = self._engine.database
        with closing(Database(to)) as target:
            if to == ":memory:" or target.location == source.location:
                raise InputError("The store cannot be moved there. Name another file or database.")
            return moving.move(source, target, self._engine.progress)

    def _belief_table(self, scope: str) -> Table:
        return tables.of_beliefs(scope, Believing(self._engine, scope).beliefs(None, None, None))

    def _event_table(self, scope: str) -> Table:
        return tables.of_events(scope, Believing(self._engine, scope).events(None, {}))
