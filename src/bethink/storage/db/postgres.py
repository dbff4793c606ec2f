"""A store on a PostgreSQL server.

Nothing outlasts a transaction on a connection, neither a setting, a lock nor a prepared statement.
So a pooler may give each transaction another.
"""

import os
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, exc, func, make_url, select
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import ArgumentError

from bethink.errors import StoreError
from bethink.storage.db.backend import DAMAGED, PATIENCE

# MERGED storage/postgres_faults: What a user can do about each way in which PostgreSQL fails.

_UNREACHED = "Check that the server is up, and the URL's host and port. Then try again."
_BY_STATE = {  # a SQLSTATE, or the two characters of its class
    "08": _UNREACHED,
    "25006": "The server is read-only, as a standby is. Give the URL of the primary.",
    "25P03": "This process stood still in the middle of a write, which was undone. Try again.",
    "3F000": "Create the schema that the search_path names, and let this user use it.",
    "40": "It clashed with another transaction, and was undone. Try again.",
    "42501": (
        "Grant this user SELECT, INSERT, UPDATE and DELETE on bethink's tables. To create or "
        "upgrade them, open the store once as their owner, who needs CREATE on the schema."
    ),
    "42703": DAMAGED,
    "42P01": DAMAGED,
    "53": "The server is short of memory or connections. Give it more, and try again.",
    "53100": "Free some disk space on the server and try again.",
    "54000": "A name or a value is too long for an index of PostgreSQL. Shorten it.",
    "55P03": "Another process has held the scope too long; try again when that is done.",
    "57": _UNREACHED,
    "57014": "The server stopped the statement. Raise this user's statement_timeout.",
    "58": "Check the server's disk and its log.",
    "XX001": DAMAGED,
    "XX002": DAMAGED,
}
_BY_WORDS = {  # libpq gives no SQLSTATE of its own, nor one for a connection turned away
    "password": "Check the user and the password. In a URL, write @ as %40 and % as %25.",
    "pg_hba.conf": "Have the server's pg_hba.conf admit this user, or check the URL's sslmode.",
    "does not exist": "Check the URL, or create what it names: bethink makes only its tables.",
    "too many": "Raise the server's limit of connections, or put PgBouncer before it.",
    "connection slots": "Raise the server's limit of connections, or put PgBouncer before it.",
    "number of parameters": "Give fewer names in one filter.",
    "invalid": "Check the URL's parameters.",
}


def remedy(error: BaseException) -> str:
    if isinstance(error, exc.TimeoutError):
        return "All of this process's connections stayed busy. Use fewer threads, or try again."
    if not hasattr(error, "sqlstate"):
        return "If it is damaged, restore it from a backup."
    if state := error.sqlstate:
        return _BY_STATE.get(state) or _BY_STATE.get(state[:2], "See the server's log.")
    return next((each for words, each in _BY_WORDS.items() if words in str(error)), _UNREACHED)


# MERGED storage/postgres: A store on a PostgreSQL server.
#
# Nothing outlasts a transaction on a connection, neither a setting, a lock nor a prepared statement.
# So a pooler may give each transaction another.

_SCHEMA_LOCK = int.from_bytes(b"bethink")
_CONNECTIONS = 16
_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
    "tcp_user_timeout": "60000",
    "fallback_application_name": "bethink",
}
_SHOWN = {"host", "hostaddr", "port", "dbname", "user", "service", "options"}  # of the parameters
_TIMEOUTS = {"lock_timeout": f"{PATIENCE}s", "idle_in_transaction_session_timeout": "5min"}
_READ = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
_WRITE = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED" + "".join(
    f"; SELECT set_config('{name}', '{value}', true) WHERE current_setting('{name}') = '0'"
    for name, value in _TIMEOUTS.items()
)


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            address = _parsed(url)
            self.engine = create_engine(
                _completed(address),
                connect_args={"prepare_threshold": None, "client_encoding": "utf8"},
                pool_size=_CONNECTIONS,
                max_overflow=0,
                pool_timeout=2 * PATIENCE,  # those who have them may be waiting for a scope
                pool_pre_ping=True,
                hide_parameters=True,
            )
        except ImportError as error:
            raise StoreError(
                "PostgreSQL needs a driver. Install bethink with its extra `postgres`."
            ) from error
        except (ArgumentError, ValueError):
            # Without the cause, which may repeat a password.
            raise StoreError(
                "The store's URL cannot be read. Write it as postgresql://user@host:port/database, "
                "with any @ in a password as %40."
            ) from None
        shown = address.difference_update_query(set(address.query) - _SHOWN)
        self.location = shown.render_as_string()
        event.listen(self.engine, "connect", _require_unicode)

    def begin(self, connection: Connection, *, writing: bool) -> None:
        connection.exec_driver_sql(_WRITE if writing else _READ)

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    def now(self, connection: Connection) -> int:
        seconds = select(func.extract("epoch", func.clock_timestamp()))
        return int(connection.execute(seconds).scalar_one() * 10**6)

    def upsert(self, table: Table) -> Insert:
        return insert(table)

    def after_write(self) -> None:
        """The server does its own upkeep."""

    def request_scrub(self, connection: Connection) -> None:
        """There is no scrub to ask for."""

    def scrub(self) -> None:
        """The server's files, logs and backups are its operator's."""

    def files(self) -> list[Path]:
        return []

    def copy(self, target: Path) -> None:
        raise StoreError(
            "Only a SQLite store is a file that can be copied. For PostgreSQL use pg_dump, "
            "or `bethink export --all-scopes`."
        )

    def remedy(self, error: BaseException) -> str:
        return remedy(error)

    def close(self) -> None:
        self.engine.dispose()


def _parsed(url: str) -> URL:
    """A bare @ ends a password early, and errors would show the rest of it as the host."""
    address = make_url(url)
    after = "".join([address.host or "", address.database or "", *address.query])
    password = address.password
    if password is not None and ("@" in after or "password=" in password):
        raise ValueError
    return address


def _completed(address: URL) -> URL:
    given = {*address.query, *(["connect_timeout"] if "PGCONNECT_TIMEOUT" in os.environ else [])}
    missing = {name: value for name, value in _DEFAULTS.items() if name not in given}
    return address.set(drivername="postgresql+psycopg").update_query_dict(missing)


def _require_unicode(connection: Any, _: object) -> None:
    """Any other encoding would work until the day that someone says a word which it lacks."""
    encoding = connection.info.parameter_status("server_encoding")
    if encoding not in ("UTF8", "SQL_ASCII", None):  # SQL_ASCII keeps whatever bytes it is given
        connection.close()
        raise StoreError(
            f"The database has the encoding {encoding}, which cannot hold every language. "
            "Make another, with `createdb --encoding UTF8 --template template0`."
        )
