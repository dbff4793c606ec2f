"""The keys that servers accept. They belong to the store, and to none of its scopes."""

import json
from collections.abc import Sequence

from sqlalchemy import select

from bethink.storage.database import Database
from bethink.storage.schema import keys
from bethink.storage.transaction import Row


def add(database: Database, scopes: Sequence[str] | None, **values: object) -> None:
    with database.begin(writing=True) as connection:
        listed = None if scopes is None else json.dumps(scopes, ensure_ascii=False)
        connection.execute(keys.insert().values(scopes=listed, **values))


def where(database: Database, **wanted: object) -> Sequence[Row]:
    """Oldest first."""
    statement = select(keys).filter_by(**wanted).order_by(keys.c.created_at, keys.c.id)
    with database.begin(writing=False) as connection:
        return connection.execute(statement).all()


def revoke(database: Database, id: str, now: int) -> None:
    standing = keys.update().where(keys.c.id == id, keys.c.revoked_at.is_(None))
    with database.begin(writing=True) as connection:
        connection.execute(standing.values(revoked_at=now))
