"""An open store, which provides transactions and turns the drivers' errors into `StoreError`.

Opening a store also migrates it, makes its files private, and protects its connections from forks.
"""

import logging
import os
import re
import sqlite3
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from sqlalchemy import Connection, Engine, inspect, select, union
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from bethink import settings
from bethink.errors import InputError, StoreError
from bethink.storage.db import migrations, schema
from bethink.storage.db.backend import DAMAGE_REMEDY, Backend
from bethink.storage.db.transaction import Head, Transaction, era_of, new_epoch

logger = logging.getLogger("bethink")

_MAX_WATCHED_SCOPES = 100_000
_SELECT_FORMAT = f"SELECT format FROM {schema.store.name}"
_MALFORMED_POSTGRES_URL = re.compile(
    r"\s*((jdbc:)?postgres(ql)?(\+\w+)?:|(host|dbname|user|service)=)"
)

_open_engines = WeakSet[Engine]()


class Database:
    """A SQLite file or a PostgreSQL database that holds any number of scopes."""

    def __init__(self, store: str | os.PathLike[str], *, create: bool = True) -> None:
        """Open the store at a path or a URL. With `create`, a missing store is created."""
        self._backend = _open_backend(store, create)
        self._closed = False
        self.location = self._backend.location
        self.watch = ErasureWatcher()
        # A cached statement keeps the values of its first use, which may be the erased data.
        self.watch.listeners.append(lambda _: self._backend.engine.clear_compiled_cache())
        _open_engines.add(self._backend.engine)
        self._lock_head = self._backend.upsert(schema.scopes).on_conflict_do_update(
            index_elements=["scope"], set_={"revision": schema.scopes.c.revision + 1}
        )
        try:
            self._migrate(create)
            _make_private(self.files())
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self, scope: str) -> Iterator[Transaction]:
        """Open a read-only transaction that sees one snapshot of a scope."""
        with self.begin(writing=False) as connection:
            tx = Transaction(connection, scope)
            self.watch.check(tx)
            yield tx

    @contextmanager
    def write(self, scope: str, *, dry_run: bool = False) -> Iterator[Transaction]:
        """Open a write transaction, which locks the scope's head until it ends.

        It commits when the block ends, unless the block raises or `dry_run` is set. A scope that
        is left with no entries is also left with no head.
        """
        with self.begin(writing=True) as connection:
            new_head = Head(epoch=new_epoch(), revision=1)
            connection.execute(self._lock_head, {"scope": scope, **vars(new_head)})
            tx = Transaction(connection, scope)
            self.watch.check(tx)
            yield tx
            if dry_run:
                connection.rollback()
                return
            if not tx.head.seq:
                tx.delete(schema.scopes)
            if tx.destroys_data:
                self.request_scrub(connection)

    @contextmanager
    def begin(self, *, writing: bool) -> Iterator[Connection]:
        """Open a transaction that is not confined to a scope. This is only for the storage code."""
        with self._begin(writing=writing) as connection:
            # A later version of bethink may have upgraded the store since it was opened.
            if connection.exec_driver_sql(_SELECT_FORMAT).scalar() != migrations.latest_format():
                raise StoreError(
                    f"The store {self.location} has changed to format "
                    f"{migrations.format_of(connection)} since it was opened. Open it again."
                )
            yield connection

    def now(self, connection: Connection) -> int:
        """Return the microseconds since 1970, by a clock that all the store's users share."""
        return self._backend.now(connection)

    def scopes(self, after: str, limit: int) -> list[str]:
        """Return up to `limit` names of scopes that sort after a name, in order."""
        name = schema.scopes.c.scope
        statement = select(name).where(name > after).order_by(name).limit(limit)
        with self.begin(writing=False) as connection:
            return list(connection.scalars(statement))

    def all_scopes(self) -> list[str]:
        """Return every scope that has a row in any table, even if its head or entries are lost."""
        tables = (table for table in schema.metadata.tables.values() if "scope" in table.c)
        with self.begin(writing=False) as connection:
            names = connection.scalars(union(*(select(table.c.scope) for table in tables)))
            return sorted(name for name in names if name != schema.NO_SCOPE)

    def request_scrub(self, connection: Connection) -> None:
        """Record, as part of a transaction, that it destroys data and so needs a `scrub`."""
        self._backend.request_scrub(connection)

    def scrub(self) -> None:
        """Wipe the data that any process has destroyed from the store's files.

        If no transaction has requested a scrub, this only reads.
        """
        with self._translate_errors():
            self._backend.scrub()

    def files(self) -> list[Path]:
        """Return the paths of the store's files, main file first. PostgreSQL has none."""
        return self._backend.files()

    def copy(self, target: Path) -> None:
        """Fill an empty file with a checked snapshot of a SQLite store."""
        self._require_open()
        with self._translate_errors():
            self._backend.copy(target)

    def close(self) -> None:
        """Close the store. Any later transaction raises `StoreError`."""
        self._closed = True
        self._backend.close()

    def _require_open(self) -> None:
        if self._closed:
            raise StoreError("This Memory is closed. Open another.")

    @contextmanager
    def _begin(self, *, writing: bool) -> Iterator[Connection]:
        self._require_open()
        with self._translate_errors(), self._backend.engine.connect() as connection:
            self._backend.begin(connection, writing=writing)
            yield connection
            try:
                connection.commit()
            except DBAPIError as error:
                if not (writing and error.connection_invalidated):
                    raise
                raise StoreError(
                    f"The connection to {self.location} was lost at the commit, so the write may "
                    "or may not be stored. Check the server. A message with an id can be added "
                    "again safely."
                ) from error
        if writing:
            self._backend.after_write()

    def _migrate(self, create: bool) -> None:
        with self._begin(writing=False) as connection:
            if schema.lacks_format_table(inspect(connection).get_table_names()):
                raise StoreError(
                    f"The store {self.location} has no table {schema.store.name}. {DAMAGE_REMEDY}"
                )
            stored_format = migrations.format_of(connection)
        if stored_format == migrations.latest_format():
            return
        if not stored_format and not create:
            raise StoreError(f"There is no store at {self.location}. Check its name.")
        with self._begin(writing=True) as connection:
            self._backend.lock_schema(connection)
            migrations.migrate(connection, schema.metadata)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = getattr(error, "orig", None) or error
            summary = str(cause).partition("\n")[0].rstrip(". ")
            raise StoreError(
                f"The store {self.location} failed: {summary}. {self._backend.remedy(cause)}"
            ) from error


class ErasureWatcher:
    """Notices when any process destroys data in a scope, so that no cache outlives the data."""

    def __init__(self) -> None:
        self.listeners: list[Callable[[str | None], None]] = []
        """Each is called with the scope's name, or with None if no one scope is meant."""
        # The key is the hash of a scope's name, since the name itself may have to be erased.
        self._eras: dict[int, str] = {}

    def check(self, tx: Transaction) -> None:
        """Call the listeners if data was destroyed since the last transaction on this scope."""
        if len(self._eras) >= _MAX_WATCHED_SCOPES:
            self._eras = {}
            self.notify(None)
        key, era = hash(tx.scope), era_of(tx.head.epoch)
        previous_era, self._eras[key] = self._eras.get(key), era
        if previous_era and previous_era != era:
            self.notify(tx.scope)

    def notify(self, scope: str | None) -> None:
        """Tell every listener that data was destroyed."""
        for listener in self.listeners:
            listener(scope)


def missing_indexes(database: Database) -> list[str]:
    """Return the names of the schema's indexes that the database lacks.

    Queries still work without an index, so only the audit would notice that one is gone.
    """
    with database.begin(writing=False) as connection:
        by_table = inspect(connection).get_multi_indexes(filter_names=list(schema.metadata.tables))
    present = {index["name"] for indexes in by_table.values() for index in indexes}
    return sorted(schema.INDEXES.keys() - present)


def create_index(database: Database, name: str) -> None:
    """Create one of the schema's indexes, unless it exists."""
    with database.begin(writing=True) as connection:
        schema.INDEXES[name].create(connection, checkfirst=True)


def _open_backend(store: str | os.PathLike[str], create: bool) -> Backend:
    name = os.fspath(store) if isinstance(store, str | os.PathLike) else None
    if not name:
        given = "bytes" if isinstance(store, bytes) else repr(store)  # Bytes may hold a password.
        raise InputError(f"The store must be a path or a postgresql:// URL, not {given}.")
    scheme = settings.url_scheme(name)
    if scheme is None and _MALFORMED_POSTGRES_URL.match(name):
        # Taken as a path, this would silently create a new, empty store.
        raise InputError(
            "The store looks like a PostgreSQL server, but is not a URL. "
            "Give a string such as postgresql://user@host:port/database."
        )
    if scheme is None:
        from bethink.storage.db.sqlite import SQLiteBackend

        return SQLiteBackend(name, create=create)
    if scheme in ("postgresql", "postgres"):
        from bethink.storage.db.postgres import PostgresBackend

        return PostgresBackend(name)
    raise InputError(
        f"A store cannot be a {scheme}:// URL. Give a file's plain path or a postgresql:// URL."
    )


def _make_private(files: Sequence[Path]) -> None:
    """Restrict world-readable files to their owner, and warn about the first, main file.

    A store that was copied, unpacked or made with `touch` is often readable by every user. Any
    sharing that no usual umask produces was someone's choice, and is left as it is.
    """
    if os.name != "posix":
        return
    for file in files:
        try:
            mode = stat.S_IMODE(file.stat().st_mode)
            if mode & stat.S_IROTH and not mode & stat.S_IWOTH:
                file.chmod(mode & stat.S_IRWXU)
                notice = "Every user of this machine could read %s. It is now private to its owner."
            elif mode & stat.S_IWOTH:
                notice = "Every user of this machine can change %s. Run `chmod o-rw` on it."
            else:
                continue
        except FileNotFoundError:  # SQLite's side files come and go.
            continue
        except OSError:
            notice = "Every user of this machine may read %s. Have its owner run `chmod o-r` on it."
        if file == files[0]:
            logger.warning(notice, file)


def _close_idle_connections() -> None:
    """Close pooled connections before a fork. SQLite does not let a child even close one."""
    for engine in list(_open_engines):
        engine.dispose()


def _abandon_inherited_connections() -> None:
    for engine in list(_open_engines):
        engine.dispose(close=False)


# No connection may cross a fork, or two processes would share one socket or trust one file lock.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_close_idle_connections, after_in_child=_abandon_inherited_connections
    )
