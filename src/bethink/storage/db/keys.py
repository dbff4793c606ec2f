"""The keys that servers accept, and the browser sessions that were opened with them.

Both belong to the store, and to none of its scopes.
"""

import json
from collections.abc import Sequence

from sqlalchemy import select

from bethink.storage.db.database import Database
from bethink.storage.db.schema import keys, sessions
from bethink.storage.db.transaction import Row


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
        connection.execute(sessions.delete().where(sessions.c.key_id == id))


def release(database: Database, scope: str) -> list[str]:
    """Take an erased scope's name off the revoked keys. Gives the others that have it.

    Those are left as they are, since a key that lost a scope would have another by default.
    """
    name = json.dumps(scope, ensure_ascii=False)
    alike = select(keys).where(keys.c.scopes.contains(name, autoescape=True)).order_by(keys.c.id)
    with database.begin(writing=True) as connection:
        naming = [row for row in connection.execute(alike) if scope in json.loads(row.scopes)]
        for row in (each for each in naming if each.revoked_at is not None):
            database.request_scrub(connection)
            this = keys.c.id == row.id
            if others := [each for each in json.loads(row.scopes) if each != scope]:
                listed = json.dumps(others, ensure_ascii=False)
                connection.execute(keys.update().where(this).values(scopes=listed))
            else:
                connection.execute(keys.delete().where(this))
    return [row.id for row in naming if row.revoked_at is None]


def add_session(
    database: Database, digest: bytes, key_id: str, *, now: int, expires_at: int
) -> None:
    """Store a new session, and delete those that have expired. Times are in microseconds."""
    with database.begin(writing=True) as connection:
        connection.execute(sessions.delete().where(sessions.c.expires_at <= now))
        connection.execute(
            sessions.insert().values(digest=digest, key_id=key_id, expires_at=expires_at)
        )


def key_of_session(database: Database, digest: bytes, *, now: int) -> Row | None:
    """Return a session's key, or None if the session is unknown or over, or its key is revoked."""
    statement = (
        select(keys)
        .join(sessions, sessions.c.key_id == keys.c.id)
        .where(
            sessions.c.digest == digest, sessions.c.expires_at > now, keys.c.revoked_at.is_(None)
        )
    )
    with database.begin(writing=False) as connection:
        return connection.execute(statement).first()


def delete_session(database: Database, digest: bytes) -> None:
    """Delete a session, if it exists."""
    with database.begin(writing=True) as connection:
        connection.execute(sessions.delete().where(sessions.c.digest == digest))
