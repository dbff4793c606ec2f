"""The database's own indexes. Without one it still answers, so only the audit can tell."""

from sqlalchemy import inspect

from bethink.storage import schema
from bethink.storage.database import Database


def missing(database: Database) -> list[str]:
    with database.begin(writing=False) as connection:
        found = inspect(connection).get_multi_indexes(filter_names=list(schema.metadata.tables))
    return sorted(schema.INDEXES.keys() - {e["name"] for some in found.values() for e in some})


def create(database: Database, name: str) -> None:
    with database.begin(writing=True) as connection:
        schema.INDEXES[name].create(connection, checkfirst=True)
