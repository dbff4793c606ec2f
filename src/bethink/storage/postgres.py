"""A store on a PostgreSQL server."""

from pathlib import Path

from sqlalchemy import Connection, Table, create_engine, func, make_url, select
from sqlalchemy.dialects.postgresql import Insert, insert
from sqlalchemy.exc import ArgumentError

from bethink.errors import StoreError

_SCHEMA_LOCK = int.from_bytes(b"bethink")


class Postgres:
    def __init__(self, url: str) -> None:
        try:
            address = make_url(url)
            self.engine = create_engine(
                address.set(drivername="postgresql+psycopg"),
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
                "The store's URL cannot be read. Write it as postgresql://user@host:port/database."
            ) from None
        self.location = address.difference_update_query(["password"]).render_as_string()

    def begin(self, connection: Connection, *, writing: bool) -> None:
        level = "READ COMMITTED" if writing else "REPEATABLE READ, READ ONLY"
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL {level}")

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(select(func.pg_advisory_xact_lock(_SCHEMA_LOCK)))

    def upsert(self, table: Table) -> Insert:
        return insert(table)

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
        return "Check the URL, the server, and this user's rights on it."

    def close(self) -> None:
        self.engine.dispose()
