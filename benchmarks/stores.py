"""Create and inspect throwaway stores on either backend, empty or in an earlier format."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sqlalchemy import URL, Connection, MetaData, NullPool, create_engine, inspect, make_url

from bethink.settings import url_scheme
from bethink.storage.db import schema

TESTS = Path(__file__).parents[1] / "tests"


@contextmanager
def fresh(server: str | None) -> Iterator[str]:
    """Yield a place for a new store: a temporary SQLite file, or a new schema on the server."""
    if server is None:
        with TemporaryDirectory() as folder:
            yield str(Path(folder, "memory.db"))
        return
    name = f"benchmark_{secrets.token_hex(8)}"
    with connected(server) as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {name}")
    try:
        url = make_url(server).update_query_dict({"options": f"-csearch_path={name}"})
        yield url.render_as_string(hide_password=False)
    finally:
        with connected(server) as connection:
            connection.exec_driver_sql(f"DROP SCHEMA {name} CASCADE")


def load(format: int, store: str) -> None:
    """Fill an empty store with the tables, indexes and rows of that format's fixture."""
    fixture = TESTS / "fixtures" / f"format-{format}.db"
    if url_scheme(store) is None:
        Path(store).parent.mkdir(parents=True, exist_ok=True)
        Path(shutil.copy(fixture, store)).chmod(0o600)
        return
    with (
        TemporaryDirectory() as folder,
        connected(shutil.copy(fixture, Path(folder, "old.db"))) as old,
        connected(store) as new,
    ):
        tables = MetaData()
        tables.reflect(old)
        for table in tables.tables.values():
            rows = [row._asdict() for row in old.execute(table.select())]
            for column in table.c:  # SQLite does not record PostgreSQL's collations
                column.type = schema.metadata.tables[table.name].c[column.name].type
            for index in table.indexes:
                index.dialect_kwargs["postgresql_where"] = index.dialect_kwargs["sqlite_where"]
            table.create(new)
            if rows:
                new.execute(table.insert(), rows)


def layout(store: str) -> dict[str, object]:
    """Return each table's columns, keys and indexes, as the database reports them."""
    with connected(store) as connection:
        inspector = inspect(connection)
        return {
            name: (
                {each["name"]: repr(each) for each in inspector.get_columns(name)},
                inspector.get_pk_constraint(name)["constrained_columns"],
                sorted(each["column_names"] for each in inspector.get_unique_constraints(name)),
                {i["name"]: (i["column_names"], i["unique"]) for i in inspector.get_indexes(name)},
            )
            for name in inspector.get_table_names()
        }


def entries(store: str) -> set[tuple[Any, ...]]:
    """Return the ledger's rows without opening the store, which would migrate it."""
    with connected(store) as connection:
        return set(map(tuple, connection.execute(schema.entries.select())))


@contextmanager
def connected(store: str | Path) -> Iterator[Connection]:
    """Yield a plain connection to a store, in a transaction that commits when the block ends."""
    if url_scheme(str(store)) is None:
        url = URL.create("sqlite", database=str(store))
    else:
        url = make_url(str(store)).set(drivername="postgresql+psycopg")
    with create_engine(url, poolclass=NullPool).begin() as connection:
        yield connection
