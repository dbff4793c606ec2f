"""A store in one SQLite file, shared by any number of local processes."""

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
from bethink.storage.db.backend import DAMAGED, PATIENCE, side_files
from bethink.storage.db.sqlite_wal import MAX_LOG_BYTES, WriteAheadLog, scrub_request

_MIN_PAGE = 512  # bytes
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another process has held it for a minute; try again when that is done.",
    sqlite3.SQLITE_CANTOPEN: "See that the file is there, and you may write to it and its folder.",
    sqlite3.SQLITE_READONLY: "Check that you may write to the file and its folder.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space.",
    sqlite3.SQLITE_NOTADB: "If bethink made it, restore it from a backup. If not, name another.",
    sqlite3.SQLITE_CORRUPT: DAMAGED,
}


class SQLite:
    def __init__(self, name: str, *, create: bool) -> None:
        path = settings.absolute(name)
        _refuse_emptied(path)
        if not create and not os.path.exists(path):  # noqa: PTH110 - which never raises
            raise StoreError(f"There is no store at {path}. Check the path.")
        # A private in-memory database cannot be shared between threads; a passing file can.
        self._folder = TemporaryDirectory(prefix="bethink-") if name == ":memory:" else None
        self._path = _create(Path(self._folder.name, "memory.db") if self._folder else path)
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
        # A deferred transaction that later writes fails at once if another has written since.
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")

    def lock_schema(self, connection: Connection) -> None:
        """A writer already holds the whole file."""

    def now(self, connection: Connection) -> int:
        return time.time_ns() // 1000

    def upsert(self, table: Table) -> Insert:
        return insert(table)

    def after_write(self) -> None:
        self._log.checkpoint_if_over(MAX_LOG_BYTES)

    def request_scrub(self, connection: Connection) -> None:
        connection.exec_driver_sql(scrub_request())

    def scrub(self) -> None:
        try:
            self._log.scrub()
        except OSError as error:
            raise StoreError(
                f"The text is deleted, but could not be wiped from {self._path} ({error}). "
                "Check the disk and the file's permissions, and repeat this."
            ) from error

    def files(self) -> list[Path]:
        return [self._path, *side_files(self._path)]

    def copy(self, target: Path) -> None:
        # The backup API would also copy free pages, and with them rows that were deleted.
        with closing(self._connect()) as connection:
            connection.execute("VACUUM INTO CAST(? AS TEXT)", (os.fsencode(target),))
        with closing(sqlite3.connect(target)) as copied:
            (finding,) = copied.execute("PRAGMA integrity_check(1)").fetchone()
        if finding != "ok":
            raise StoreError(
                f"The copy of {self._path} is damaged ({' '.join(finding.split())}), and was not "
                "kept. Run `bethink audit`, and check the disk."
            )

    def remedy(self, error: BaseException) -> str:
        if str(error).startswith(("no such table", "no such column")):
            return DAMAGED
        return _REMEDIES.get(_code(error), "If it is damaged, restore it from a backup.")

    def close(self) -> None:
        self._log.checkpoint_if_over(0)  # Otherwise SQLite would, and wipe nothing.
        self.engine.dispose()
        self._log.close()
        if self._folder:
            self._folder.cleanup()

    def _connect(self) -> sqlite3.Connection:
        _refuse_emptied(self._path)
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw",  # so that a file that has gone is not made anew
            uri=True,
            timeout=PATIENCE,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._refuse_foreign(connection)
            _refuse_cut(self._path)
            _enter_wal(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA wal_autocheckpoint = 0")
            connection.execute(f"PRAGMA journal_size_limit = {MAX_LOG_BYTES}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _refuse_foreign(self, connection: sqlite3.Connection) -> None:
        names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        if names and names.isdisjoint(schema.metadata.tables):
            raise StoreError(
                f"{self._path} is another program's database. "
                "Name a file that bethink made, or a new one."
            )


def _refuse_emptied(path: Path) -> None:
    """SQLite would take it for a new store, and delete the log, which is all that is left."""
    if "\0" in str(path):  # which is told when the file is made
        return
    log, _, _ = side_files(path)
    if _size(log) and _size(path) <= 1:
        raise StoreError(
            f"The store {path} is empty or gone, but its log {log.name} is there. Move the log "
            "away, and restore the store from a backup or start afresh."
        )


def _refuse_cut(path: Path) -> None:
    """SQLite reads the missing part of a last page as zeros. A log may yet complete that page."""
    log, _, journal = side_files(path)
    if not (_size(log) or _size(journal)) and _size(path) % _MIN_PAGE:
        raise StoreError(f"The store {path} is cut short. {DAMAGED}")


def _size(path: Path) -> int:
    """Why a file cannot be seen is told when it is opened."""
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _create(path: Path) -> Path:
    """Make the file private before SQLite opens it: its side files take the same mode."""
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


def _enter_wal(connection: sqlite3.Connection) -> None:
    """SQLite does not apply its timeout when several processes switch a new file at once."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _code(error: BaseException) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF
