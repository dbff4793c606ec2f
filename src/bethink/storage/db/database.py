"""An open store: hands out transactions, and turns the drivers' errors into ours."""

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
from bethink.storage.db.backend import DAMAGED, Backend
from bethink.storage.db.transaction import Head, Transaction, era, new_epoch

# MERGED storage/forking: No connection crosses a fork. Two processes would talk on one socket, or trust one file lock.

_engines = WeakSet[Engine]()


def guard(engine: Engine) -> None:
    _engines.add(engine)


def _close_idle() -> None:
    """In the parent, because SQLite does not let a child so much as close a connection."""
    for engine in list(_engines):
        engine.dispose()


def _abandon_the_rest() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle, after_in_child=_abandon_the_rest)


# MERGED storage/privacy: A store that was copied, unpacked or made with `touch` is often open to every user.

logger = logging.getLogger("bethink")


def restrict(files: Sequence[Path]) -> None:
    """Make such files private. Sharing that no umask gives was someone's choice, and stays."""
    if os.name != "posix":
        return
    for file in files:
        try:
            mode = stat.S_IMODE(file.stat().st_mode)
            if mode & stat.S_IROTH and not mode & stat.S_IWOTH:
                file.chmod(mode & stat.S_IRWXU)
                told = "Every user of this machine could read %s. It is now private to its owner."
            elif mode & stat.S_IWOTH:
                told = "Every user of this machine can change %s. Run `chmod o-rw` on it."
            else:
                continue
        except FileNotFoundError:  # side files come and go
            continue
        except OSError:
            told = "Every user of this machine may read %s. Have its owner run `chmod o-r` on it."
        if file == files[0]:
            logger.warning(told, file)


# MERGED storage/watch: Notice that something in a scope was destroyed, by any process, so that no cache outlives it.

_MAX_WATCHED = 100_000  # scopes


class Watch:
    def __init__(self) -> None:
        self.listeners: list[Callable[[str | None], None]] = []
        """Each is given the scope, or None where no one scope is meant."""
        self._eras: dict[int, str] = {}  # by the hash of a name, which may itself be erased

    def seeing(self, tx: Transaction) -> Transaction:
        if len(self._eras) >= _MAX_WATCHED:
            self._eras = {}
            self.announce(None)
        key, now = hash(tx.scope), era(tx.head.epoch)
        before, self._eras[key] = self._eras.get(key), now
        if before and before != now:
            self.announce(tx.scope)
        return tx

    def announce(self, scope: str | None) -> None:
        for listener in self.listeners:
            listener(scope)


# MERGED storage/database: An open store: hands out transactions, and turns the drivers' errors into ours.

_FORMAT = f"SELECT format FROM {schema.store.name}"
_NEARLY_A_URL = re.compile(r"\s*((jdbc:)?postgres(ql)?(\+\w+)?:|(host|dbname|user|service)=)")


class Database:
    def __init__(self, store: str | os.PathLike[str], *, create: bool = True) -> None:
        self._backend = _backend(store, create)
        self._closed = False
        self.watch = Watch()
        # A statement that is kept compiled keeps the values of its first use.
        self.watch.listeners.append(lambda _: self._backend.engine.clear_compiled_cache())
        guard(self._backend.engine)
        self.location = self._backend.location
        self._lock_head = self._backend.upsert(schema.scopes).on_conflict_do_update(
            index_elements=["scope"], set_={"revision": schema.scopes.c.revision + 1}
        )
        try:
            self._migrate(create)
            restrict(self.files())
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self, scope: str) -> Iterator[Transaction]:
        with self.begin(writing=False) as connection:
            yield self.watch.seeing(Transaction(connection, scope))

    @contextmanager
    def write(self, scope: str, *, dry_run: bool = False) -> Iterator[Transaction]:
        """Holds the scope's head until it commits. A scope with no entries leaves no head."""
        with self.begin(writing=True) as connection:
            head = Head(epoch=new_epoch(), revision=1)
            connection.execute(self._lock_head, {"scope": scope, **vars(head)})
            transaction = self.watch.seeing(Transaction(connection, scope))
            yield transaction
            if dry_run:
                connection.rollback()
                return
            if not transaction.head.seq:
                transaction.delete(schema.scopes)
            if transaction.destroys_data:
                self.request_scrub(connection)

    @contextmanager
    def begin(self, *, writing: bool) -> Iterator[Connection]:
        """For storage's own statements, which span the scopes."""
        with self._begin(writing=writing) as connection:
            # A later bethink may have upgraded the store since it was opened.
            if connection.exec_driver_sql(_FORMAT).scalar() != migrations.latest():
                raise StoreError(
                    f"The store {self.location} now has format {migrations.format_of(connection)}, "
                    "which it had not when it was opened. Open it again."
                )
            yield connection

    def now(self, connection: Connection) -> int:
        return self._backend.now(connection)

    def scopes(self, after: str, limit: int) -> list[str]:
        name = schema.scopes.c.scope
        with self.begin(writing=False) as connection:
            return list(
                connection.scalars(select(name).where(name > after).order_by(name).limit(limit))
            )

    def every_scope(self) -> list[str]:
        """Also those whose head or whose entries are lost."""
        named = (table for table in schema.metadata.tables.values() if "scope" in table.c)
        with self.begin(writing=False) as connection:
            names = connection.scalars(union(*(select(table.c.scope) for table in named)))
            return sorted(name for name in names if name != schema.NO_SCOPE)

    def request_scrub(self, connection: Connection) -> None:
        self._backend.request_scrub(connection)

    def scrub(self) -> None:
        """Finish every destruction so far, in any process. With none to finish it only reads."""
        with self._translating():
            self._backend.scrub()

    def files(self) -> list[Path]:
        return self._backend.files()

    def copy(self, target: Path) -> None:
        self._require_open()
        with self._translating():
            self._backend.copy(target)

    def close(self) -> None:
        self._closed = True
        self._backend.close()

    def _require_open(self) -> None:
        if self._closed:
            raise StoreError("This Memory is closed. Open another.")

    @contextmanager
    def _begin(self, *, writing: bool) -> Iterator[Connection]:
        self._require_open()
        with self._translating(), self._backend.engine.connect() as connection:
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
            names = inspect(connection).get_table_names()
            if schema.entries.name in names and schema.store.name not in names:
                raise StoreError(
                    f"The store {self.location} has no table {schema.store.name}. {DAMAGED}"
                )
            found = migrations.format_of(connection)
        if found == migrations.latest():
            return
        if not found and not create:
            raise StoreError(f"There is no store at {self.location}. Check its name.")
        with self._begin(writing=True) as connection:
            self._backend.lock_schema(connection)
            migrations.migrate(connection, schema.metadata)

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            cause = getattr(error, "orig", None) or error
            summary = str(cause).partition("\n")[0].rstrip(". ")
            raise StoreError(
                f"The store {self.location} failed: {summary}. {self._backend.remedy(cause)}"
            ) from error


def _backend(store: str | os.PathLike[str], create: bool) -> Backend:
    name = os.fspath(store) if isinstance(store, str | os.PathLike) else None
    if not name:
        given = "bytes" if isinstance(store, bytes) else repr(store)  # which may hold a password
        raise InputError(f"The store must be a path or a postgresql:// URL, not {given}.")
    scheme = settings.url_scheme(name)
    if scheme is None and _NEARLY_A_URL.match(name):  # as a path, it would be a new, empty store
        raise InputError(
            "The store looks like a PostgreSQL server, but is no URL. "
            "Give a string such as postgresql://user@host:port/database."
        )
    if scheme is None:
        from bethink.storage.db.sqlite import SQLite

        return SQLite(name, create=create)
    if scheme in ("postgresql", "postgres"):
        from bethink.storage.db.postgres import Postgres

        return Postgres(name)
    raise InputError(
        f"A store cannot be a {scheme}:// URL. Give a file's plain path or a postgresql:// URL."
    )


# MERGED storage/indexes: The database's own indexes. Without one it still answers, so only the audit can tell.


def missing(database: Database) -> list[str]:
    with database.begin(writing=False) as connection:
        found = inspect(connection).get_multi_indexes(filter_names=list(schema.metadata.tables))
    return sorted(schema.INDEXES.keys() - {e["name"] for some in found.values() for e in some})


def create(database: Database, name: str) -> None:
    with database.begin(writing=True) as connection:
        schema.INDEXES[name].create(connection, checkfirst=True)
