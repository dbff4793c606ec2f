"""All that differs between SQLite and PostgreSQL."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from sqlalchemy import Connection, Engine, Table

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

PATIENCE = 60  # seconds to wait for another writer
DAMAGED = "It is damaged. Keep what is left of it, and restore it from a backup."


class Backend(Protocol):
    engine: Engine
    location: str
    """Where the store is, without any password."""

    def begin(self, connection: Connection, *, writing: bool) -> None:
        """Start a transaction. One that only reads sees a single snapshot."""

    def lock_schema(self, connection: Connection) -> None:
        """Keep other processes from migrating until this transaction ends."""

    def now(self, connection: Connection) -> int:
        """In microseconds since 1970, by a clock that all the store's users share."""

    def upsert(self, table: Table) -> "sqlite.Insert | postgresql.Insert":
        """An insert that takes `on_conflict_do_update`."""

    def after_write(self) -> None:
        """Do any upkeep that is due after a commit. This never raises."""

    def request_scrub(self, connection: Connection) -> None:
        """Note, as part of this transaction, that it destroys data."""

    def scrub(self) -> None:
        """Remove what is left of destroyed data from the files that bethink owns."""

    def files(self) -> list[Path]:
        """Those that the store is in, or may come to be in."""

    def copy(self, target: Path) -> None:
        """Fill an empty file with a checked copy of one snapshot, while others go on writing."""

    def remedy(self, error: BaseException) -> str:
        """What a user can do about an error of the driver."""

    def close(self) -> None: ...


def side_files(path: Path) -> list[Path]:
    """What SQLite keeps beside a database. It would apply them to any file put in its place."""
    return [Path(f"{os.path.realpath(path)}-{name}") for name in ("wal", "shm", "journal")]
