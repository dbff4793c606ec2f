"""The database's own indexes. Without one it still answers, so only the audit can tell."""

from sqlalchemy import inspect

from bethink.storage import schema
from bethink.storage.database import Database

_DUE = {str(i.name): i for table in schema.metadata.tables.values() for i in table.indexes}


def missing(database: Database) -> list[str]:
    with database.begin(writing=False) as connection:
        found = inspect(connection).get_multi_indexes(filter_names=list(schema.metadata.tables))
    return sorted(_DUE.keys() - {each["name"] for some in found.values() for each in some})


def create(database: Database, name: str) -> None:
    with database.begin(writing=True) as connection:
        _DUE[name].create(connection, checkfirst=True)
