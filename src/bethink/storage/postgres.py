"""A store on a PostgreSQL server.

Nothing outlasts a transaction on a connection, neither a setting, a lock nor a prepared statement.
So a pooler may give each transaction another.
"""

import os
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import ArgumentError

from bethink.errors import StoreError
from bethink.storage import postgres_faults
from bethink.storage.backend import PATIENCE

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
        return postgres_faults.remedy(error)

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
