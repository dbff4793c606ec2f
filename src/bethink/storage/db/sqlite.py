"""The SQLite backend: a store in one file, which any number of local processes can share."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, QueuePool, Table, create_engine
from sqlalchemy.dialects.sqlite import Insert, insert

from bethink import settings
from bethink.errors import StoreError
from bethink.storage.db import schema
from bethink.storage.db.backend import (
    DAMAGE_REMEDY,
    DEFAULT_REMEDY,
    LOCK_TIMEOUT_SECONDS,
    side_files,
)
from bethink.storage.db.sqlite_wal import MAX_LOG_BYTES, WriteAheadLog, scrub_request_statement

_MIN_PAGE_BYTES = 512
_REMEDY_BY_CODE = {
    sqlite3.SQLITE_BUSY: "Another process has held it for a minute; try again when that is done.",
    sqlite3.SQLITE_CANTOPEN: "See that the file is there, and you may write to it and its folder.",
    sqlite3.SQLITE_READONLY: "Check that you may write to the file and its folder.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space.",
    sqlite3.SQLITE_NOTADB: "If bethink made it, restore it from a backup. If not, use another.",
    sqlite3.SQLITE_CORRUPT: DAMAGE_REMEDY,
}


class SQLiteBackend:
    """A store in a SQLite file. `Backend` describes the methods in general."""

    def __init__(self, name: str, *, create: bool) -> None:
        path = settings.absolute_path(name)
        _refuse_orphaned_log(path)
        if not create and not os.path.exists(path):  # noqa: PTH110 - Path.exists can raise
            raise StoreError(f"There is no store at {path}. Check the path.")
        # Threads cannot share a private in-memory database, so ":memory:" is a temporary file.
        self._temporary_folder = (
            TemporaryDirectory(prefix="bethink-") if name == ":memory:" else None
        )
        self._path = _create_private_file(
            Path(self._temporary_folder.name, "memory.db") if self._temporary_folder else path
        )
        self.location = str(self._path)
        self._log = WriteAheadLog(self._path, self._connect)
        self.engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            hide_parameters=True,
        )

    def begin(self, connection: Connection, *, writing: bool) -> None:
        """Start a transaction. A write takes the write lock at once."""
        # A deferred transaction that later writes fails at once if another has written since.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def lock_schema(self, connection: Connection) -> None:
        """Do nothing, because a writer already has the whole file locked."""

    def now(self, connection: Connection) -> int:
        """Return the microseconds since 1970, by this machine's clock."""
        return time.time_ns() // 1000

    def upsert(self, table: Table) -> Insert:
        """Return an INSERT statement that supports `on_conflict_do_update`."""
        return insert(table)

    def after_write(self) -> None:
        """Checkpoint the write-ahead log if it has grown too long."""
        self._log.checkpoint_if_over(MAX_LOG_BYTES)

    def request_scrub(self, connection: Connection) -> None:
        """Record, as part of this transaction, that the files need a scrub."""
        connection.exec_driver_sql(scrub_request_statement())

    def scrub(self) -> None:
        """Wipe destroyed data from the main file and the log, if a scrub was requested."""
        try:
            self._log.scrub()
        except OSError as error:
            raise StoreError(
                f"The text is deleted, but could not be wiped from {self._path} ({error}). "
                "Check the disk and the file's permissions, and repeat this."
            ) from error

    def files(self) -> list[Path]:
        """Return the paths of the main file and its side files."""
        return [self._path, *side_files(self._path)]

    def copy(self, target: Path) -> None:
        """Write a snapshot to an empty file, and check its integrity."""
        # The backup API would also copy free pages, and with them rows that were deleted.
        with closing(self._connect()) as connection:
            connection.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(target),))
        with closing(sqlite3.connect(target)) as copied:
            (verdict,) = copied.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise StoreError(
                f"The copy of {self._path} is damaged ({' '.join(verdict.split())}), and was not "
                "kept. Run `bethink audit`, and check the disk."
            )

    def remedy(self, error: BaseException) -> str:
        """Return advice for the user about an error that the driver raised."""
        if str(error).startswith(("no such table", "no such column")):
            return DAMAGE_REMEDY
        return _REMEDY_BY_CODE.get(_result_code(error), DEFAULT_REMEDY)

    def close(self) -> None:
        """Checkpoint the log and close all connections. A temporary store is deleted."""
        self._log.checkpoint_if_over(0)  # SQLite's own final checkpoint would not wipe pages.
        self.engine.dispose()
        self._log.close()
        if self._temporary_folder:
            self._temporary_folder.cleanup()

    def _connect(self) -> sqlite3.Connection:
        _refuse_orphaned_log(self._path)
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",  # A file that has vanished is not recreated.
            uri=True,
            timeout=LOCK_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._refuse_foreign_database(connection)
            _refuse_truncated_file(self._path)
            _enable_wal(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            connection.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _refuse_foreign_database(self, connection: sqlite3.Connection) -> None:
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if names and names.isdisjoint(schema.metadata.tables):
            raise StoreError(
                f"{self._path} is another program's database. "
                "Name a file that bethink made, or a new one."
            )


def _refuse_orphaned_log(path: Path) -> None:
    """Raise `StoreError` if the main file is empty or missing but its log is not.

    SQLite would take it for a new store and delete the log, which is all that is left of the data.
    """
    if "\0" in str(path):  # This is reported when the file is created.
        return
    log, _, _ = side_files(path)
    if _file_size(log) and _file_size(path) <= 1:
        raise StoreError(
            f"The store {path} is empty or gone, but its log {log.name} is there. Move the log "
            "away, and restore the store from a backup or start a new one."
        )


def _refuse_truncated_file(path: Path) -> None:
    """Raise `StoreError` if the file ends in the middle of a page, and no log can complete it.

    SQLite would silently read the missing part as zeros.
    """
    log, _, journal = side_files(path)
    if not (_file_size(log) or _file_size(journal)) and _file_size(path) % _MIN_PAGE_BYTES:
        raise StoreError(f"The store {path} is cut short. {DAMAGE_REMEDY}")


def _file_size(path: Path) -> int:
    """Return a file's size, or 0 if it is missing or cannot be examined."""
    try:
        return path.stat().st_size
    except OSError:  # The cause is reported when the file is opened.
        return 0


def _create_private_file(path: Path) -> Path:
    """Create the file as private, if it is missing. SQLite gives the side files the same mode."""
    try:
        if path.is_dir():
            raise StoreError(f"{path} is a folder. Name a file, such as {path / 'memory.db'}.")
        # Closing any descriptor of a file would drop the locks that this process has on it.
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except (OSError, ValueError) as error:
        raise StoreError(
            f"The store {path} cannot be created ({error}). Choose a folder you may write to."
        ) from error
    return path


def _enable_wal(connection: sqlite3.Connection) -> None:
    """Switch to write-ahead logging, retrying while the file is busy.

    SQLite does not apply its own timeout when several processes switch a new file at once.
    """
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _result_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _result_code(error: BaseException) -> int:
    """Return an error's primary SQLite result code, or 0 if it has none."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
