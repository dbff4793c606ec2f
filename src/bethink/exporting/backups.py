"""A copy of a SQLite store that is in use."""

from pathlib import Path

from bethink.errors import InputError
from bethink.exporting import destinations
from bethink.storage.database import Database


def back_up(database: Database, to: object, *, overwrite: bool) -> Path:
    target = destinations.path_of(to)
    if destinations.is_compressed(target):
        raise InputError("A backup is a store, and is not compressed. Leave out the .gz.")
    with destinations.drafting(target, database, overwrite=overwrite) as draft:
        database.copy(draft)
    return target
