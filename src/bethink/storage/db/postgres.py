"""The PostgreSQL backend.

No setting, lock or prepared statement outlasts a transaction, so a connection pooler may run each
transaction on a different connection.
"""

import os
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import ArgumentError

from bethink.errors import StoreError
from bethink.storage.db.backend import DAMAGE_REMEDY, DEFAULT_REMEDY, LOCK_TIMEOUT_SECONDS

_SCHEMA_LOCK_KEY = int.from_bytes(b"bethink")
_POOL_SIZE = 16
# The keepalive settings let a client notice a vanished server within a minute.
_DEFAULT_PARAMETERS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "bethink",
}
# Only these parameters of a URL appear in messages, since any other may hold a password.
_PUBLIC_PARAMETERS = {"host", "hostaddr", "port", "dbname", "user", "service", "options"}
# These apply only where the server sets no timeout of its own. The second one makes the server roll
# back the write of a client that froze or lost its network, which frees the scope for others.
_WRITE_TIMEOUTS = {
    "lock_timeout": f"{LOCK_TIMEOUT_SECONDS}s",
    "idle_in_transaction_session_timeout": "5min",
}
_BEGIN_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_BEGIN_WRITE = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED" + "".join(
    f"; SELECT set_config('{name}', '{value}', true) WHERE current_setting('{name}') = '0'"
    for name, value in _WRITE_TIMEOUTS.items()
)

_UNREACHABLE_REMEDY = "Check that the server is up, and the URL's host and port. Then try again."
# A key is a SQLSTATE, or the two characters of its class.
_REMEDY_BY_SQLSTATE = {
    "08": _UNREACHABLE_REMEDY,
    "25006": "The server is read-only, as a standby is. Give the URL of the primary.",
    "25P03": "This process stalled in the middle of a write, which was rolled back. Try again.",
    "3F000": "Create the schema that the search_path names, and let this user use it.",
    "40": "It conflicted with another transaction, and was rolled back. Try again.",
    "42501": (
        "Grant this user SELECT, INSERT, UPDATE and DELETE on bethink's tables. To create or "
        "upgrade them, open the store once as their owner, who needs CREATE on the schema."
    ),
    "42703": DAMAGE_REMEDY,
    "42P01": DAMAGE_REMEDY,
    "53": "The server is short of memory or connections. Give it more, and try again.",
    "53100": "Free some disk space on the server and try again.",
    "54000": "A name or a value is too long for an index of PostgreSQL. Shorten it.",
    "55P03": "Another process has held the scope too long; try again when that is done.",
    "57": _UNREACHABLE_REMEDY,
    "57014": "The server stopped the statement. Raise this user's statement_timeout.",
    "58": "Check the server's disk and its log.",
    "XX001": DAMAGE_REMEDY,
    "XX002": DAMAGE_REMEDY,
}
# There is no SQLSTATE for libpq's own errors, or for a connection that the server refuses.
_REMEDY_BY_PHRASE = {
    "password": "Check the user and the password. In a URL, write @ as %40 and % as %25.",
    "pg_hba.conf": "Have the server's pg_hba.conf admit this user, or check the URL's sslmode.",
    "does not exist": "Check the URL, or create what it names: bethink makes only its tables.",
    "too many": "Raise the server's limit of connections, or put PgBouncer in front of it.",
    "connection slots": "Raise the server's limit of connections, or put PgBouncer in front of it.",
    "number of parameters": "Give fewer names in one filter.",
    "invalid": "Check the URL's parameters.",
}


class PostgresBackend:
    """A store in a PostgreSQL database. `Backend` describes the methods in general."""

    def __init__(self, url: str) -> None:
        try:
            address = _parse_url(url)
            self.engine = create_engine(
                _with_defaults(address),
                connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
                pool_size=_POOL_SIZE,
                max_overflow=0,
                pool_timeout=2 * LOCK_TIMEOUT_SECONDS,  # Their holders may be waiting for a lock.
                pool_pre_ping=True,
                hide_parameters=True,
            )
        except ImportError as error:
            raise StoreError(
                "PostgreSQL needs a driver. Install bethink with its extra `postgres`."
            ) from error
        except (ArgumentError, ValueError):
            # The cause is left out, because it may repeat a password.
            raise StoreError(
                "The store's URL cannot be read. Write it as postgresql://user@host:port/database, "
                "with any @ in a password as %40."
            ) from None
        shown = address.difference_update_query(set(address.query) - _PUBLIC_PARAMETERS)
        self.location = shown.render_as_string()
        event.listen(self.engine, "connect", _require_unicode)

    def begin(self, connection: Connection, *, writing: bool) -> None:
        """Start a transaction. A read gets a snapshot, and a write gets timeouts."""
        connection.exec_driver_sql(_BEGIN_WRITE if writing else _BEGIN_READ)

    def lock_schema(self, connection: Connection) -> None:
        """Take an advisory lock that lasts until the transaction ends."""
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK_KEY)))

    def now(self, connection: Connection) -> int:
        """Return the microseconds since 1970, by the server's clock."""
        seconds = select(func.extract("epoch", func.clock_timestamp()))
        return int(connection.execute(seconds).scalar_one() * 10**6)

    def upsert(self, table: Table) -> Insert:
        """Return an INSERT statement that supports `on_conflict_do_update`."""
        return insert(table)

    def after_write(self) -> None:
        """Do nothing, because the server does its own maintenance."""

    def request_scrub(self, connection: Connection) -> None:
        """Do nothing, because this backend does not scrub."""

    def scrub(self) -> None:
        """Do nothing, because the server's files, logs and backups are up to its operator."""

    def files(self) -> list[Path]:
        """Return an empty list, because the store has no local files."""
        return []

    def copy(self, target: Path) -> None:
        """Raise `StoreError`, because there is no file to copy."""
        raise StoreError(
            "Only a SQLite store is a file that can be copied. For PostgreSQL use pg_dump, "
            "or `bethink export --all-scopes`."
        )

    def remedy(self, error: BaseException) -> str:
        """Return advice for the user about an error that the driver or the pool raised."""
        if isinstance(error, exc.TimeoutError):
            return "All of this process's connections stayed busy. Use fewer threads, or try again."
        if not hasattr(error, "sqlstate"):
            return DEFAULT_REMEDY
        if state := error.sqlstate:
            for_class = _REMEDY_BY_SQLSTATE.get(state[:2], "See the server's log.")
            return _REMEDY_BY_SQLSTATE.get(state, for_class)
        matching = (remedy for phrase, remedy in _REMEDY_BY_PHRASE.items() if phrase in str(error))
        return next(matching, _UNREACHABLE_REMEDY)

    def close(self) -> None:
        """Close all connections."""
        self.engine.dispose()


def _parse_url(url: str) -> URL:
    """Parse a URL, and raise `ValueError` if its password seems to have been split.

    An unescaped @ ends a password early, and errors would then show the rest of it as the host.
    """
    address = make_url(url)
    after_password = "".join([address.host or "", address.database or "", *address.query])
    password = address.password
    if password is not None and ("@" in after_password or "password=" in password):
        raise ValueError
    return address


def _with_defaults(address: URL) -> URL:
    """Return the URL with the driver, and with defaults for the parameters that it leaves out."""
    given = set(address.query)
    if "PGCONNECT_TIMEOUT" in os.environ:
        given.add("connect_timeout")
    missing = {name: value for name, value in _DEFAULT_PARAMETERS.items() if name not in given}
    return address.set(drivername="postgresql+psycopg").update_query_dict(missing)


def _require_unicode(connection: Any, _: object) -> None:
    """Refuse a database whose encoding would work until someone used a character that it lacks."""
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII", None):  # SQL_ASCII stores any bytes unchanged.
        connection.close()
        raise StoreError(
            f"The database has the encoding {encoding}, which cannot hold every language. "
            "Make another, with `createdb --encoding UTF8 --template template0`."
        )
