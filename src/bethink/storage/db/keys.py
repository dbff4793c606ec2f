"""The keys that servers accept, and the browser sessions that were opened with them.

Both belong to the store, and to none of its scopes.
"""

import json
from collections.abc import Iterable, Sequence

from sqlalchemy import select

from bethink.storage.db.database import Database
from bethink.storage.db.schema import keys, sessions
from bethink.storage.db.transaction import Row


def add(database: Database, scopes: Sequence[str] | None, **columns: object) -> None:
    """Store a new key for some scopes, or for all scopes if `scopes` is None."""
    encoded = None if scopes is None else json.dumps(scopes, ensure_ascii=False)
    with database.begin(writing=True) as connection:
        connection.execute(keys.insert().values(scopes=encoded, **columns))


def find(database: Database, **columns: object) -> Sequence[Row]:
    """Return the keys whose columns have the given values, oldest first."""
    statement = select(keys).filter_by(**columns).order_by(keys.c.created_at, keys.c.id)
    with database.begin(writing=False) as connection:
        return connection.execute(statement).all()


def revoke(database: Database, id: str, now: int) -> None:
    """Revoke a key, unless it is revoked already, and end its sessions."""
    unrevoked = keys.update().where(keys.c.id == id, keys.c.revoked_at.is_(None))
    with database.begin(writing=True) as connection:
        connection.execute(unrevoked.values(revoked_at=now))
        connection.execute(sessions.delete().where(sessions.c.key_id == id))


def merge(database: Database, rows: Iterable[Row]) -> None:
    """Add another store's keys. A key that either store has revoked ends up revoked in this one."""
    with database.begin(writing=True) as connection:
        existing = {row.digest: row for row in connection.execute(select(keys))}
        for key in rows:
            if key.digest not in existing:
                connection.execute(keys.insert(), key._asdict())
            elif key.revoked_at and not existing[key.digest].revoked_at:
                update = keys.update().where(keys.c.digest == key.digest)
                connection.execute(update.values(revoked_at=key.revoked_at))


def remove_scope(database: Database, scope: str) -> list[str]:
    """Remove an erased scope's name from the revoked keys, and return the active keys that have it.

    A revoked key with no other scope is deleted. An active key is left as it is, because losing a
    scope would change which scope it uses by default.
    """
    may_have_scope = keys.c.scopes.contains(json.dumps(scope, ensure_ascii=False), autoescape=True)
    candidates = select(keys).where(may_have_scope).order_by(keys.c.id)
    with database.begin(writing=True) as connection:
        rows = [row for row in connection.execute(candidates) if scope in json.loads(row.scopes)]
        for key in (row for row in rows if row.revoked_at is not None):
            database.request_scrub(connection)
            is_this_key = keys.c.id == key.id
            if others := [name for name in json.loads(key.scopes) if name != scope]:
                encoded = json.dumps(others, ensure_ascii=False)
                connection.execute(keys.update().where(is_this_key).values(scopes=encoded))
            else:
                connection.execute(keys.delete().where(is_this_key))
    return [row.id for row in rows if row.revoked_at is None]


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
