"""The interface that hides the differences between SQLite and PostgreSQL."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sqlalchemy import Connection, Engine, Table

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

LOCK_TIMEOUT_SECONDS = 60
"""How long to wait for another writer."""

DAMAGE_REMEDY = "It is damaged. Keep what is left of it, and restore it from a backup."
DEFAULT_REMEDY = "If it is damaged, restore it from a backup."


class Backend(Protocol):
    """What `Database` needs from a kind of database."""

    engine: Engine
    location: str
    """The store's path or URL, without any password."""

    def begin(self, connection: Connection, *, writing: bool) -> None:
        """Start a transaction. A read-only transaction sees a single snapshot."""

    def lock_schema(self, connection: Connection) -> None:
        """Keep other processes from migrating until this transaction ends."""

    def now(self, connection: Connection) -> int:
        """Return the microseconds since 1970, by a clock that all the store's users share."""

    def upsert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """Return an INSERT statement that supports `on_conflict_do_update`."""

    def after_write(self) -> None:
        """Do any maintenance that is needed after a commit. This never raises."""

    def request_scrub(self, connection: Connection) -> None:
        """Record, as part of this transaction, that it destroys data."""

    def scrub(self) -> None:
        """Remove what is left of destroyed data from the files that bethink owns."""

    def files(self) -> list[Path]:
        """Return the paths of the store's files, including any that do not exist yet."""

    def copy(self, target: Path) -> None:
        """Fill an empty file with a checked copy of one snapshot, while others go on writing."""

    def remedy(self, error: BaseException) -> str:
        """Return advice for the user about an error that the driver raised."""

    def close(self) -> None:
        """Close all connections."""


def side_files(path: Path) -> list[Path]:
    """Return the paths of the log, shared memory and journal that SQLite keeps beside a database.

    SQLite would apply these files to any other database that was put at the same path.
    """
    return [Path(f"{os.path.realpath(path)}-{suffix}") for suffix in ("wal", "shm", "journal")]
