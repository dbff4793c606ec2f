"""Server keys. `Keys` manages them, and `Credentials` checks them for a server."""

import hashlib
import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bethink import limits
from bethink.errors import InputError, NotFoundError
from bethink.memory.base import MemoryBase
from bethink.nlp.dates.timestamps import from_microseconds, to_microseconds
from bethink.storage.db import keys
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Row
from bethink.storage.ledger import validation

SESSION_SECONDS = 12 * 60 * 60


@dataclass(frozen=True)
class Key:
    """A credential for bethink's servers, which reads some scopes and may also write to them."""

    id: str
    name: str
    scopes: list[str] | None
    """The scopes that the key reaches, or None for all of them."""
    write: bool
    created_at: datetime
    revoked_at: datetime | None
    secret: str | None = None
    """Set only on the key that `create` returns. The store keeps nothing but its hash."""

    def __repr__(self) -> str:
        return f"Key(id={self.id!r}, name={self.name!r}, scopes={self.scopes}, write={self.write})"


@dataclass(frozen=True)
class Keys:
    """The keys of a store. They belong to the whole store, and not to one scope."""

    _database: Database
    _scope: str

    def create(
        self,
        name: str,
        *,
        scopes: Iterable[str] | None = None,
        all_scopes: bool = False,
        write: bool = False,
    ) -> Key:
        """Create a key and return it. Its `secret` cannot be read again later.

        Args:
            name: Who or what will hold the key.
            scopes: The scopes that it reaches. The default is this `Memory`'s scope.
            all_scopes: Let it reach every scope, in place of `scopes`.
            write: Let it change those scopes, and not only read them.
        """
        label = validation.clean_label("name", name)
        if label is None:
            raise InputError("A key needs a name. Say who or what will hold it.")
        given = self._scope if scopes is None else scopes
        given = [given] if isinstance(given, str) else given
        named = list(
            dict.fromkeys(map(validation.check_scope, limits.limit_items("scopes", given)))
        )
        if not named or (all_scopes and scopes is not None):
            raise InputError(
                "A key is either for some scopes or for all. Name some, or ask for all."
            )
        id, secret = f"k-{secrets.token_hex(6)}", f"bethink_{secrets.token_hex(24)}"
        row = {"id": id, "name": label, "write": bool(write), "digest": _hash_secret(secret)}
        keys.add(self._database, None if all_scopes else named, **row, created_at=_now())
        return replace(self._get(id), secret=secret)

    def all(self) -> list[Key]:
        """Return all the store's keys, oldest first, including the revoked ones."""
        return list(map(_key_from_row, keys.find(self._database)))

    def revoke(self, id: str) -> Key:
        """Revoke a key by its id, and return it. Every server refuses it from its next request."""
        keys.revoke(self._database, self._get(id).id, _now())
        return self._get(id)

    def _get(self, id: str) -> Key:
        is_name = isinstance(id, str) and validation.is_printable(id)
        for row in keys.find(self._database, id=id) if is_name else ():
            return _key_from_row(row)
        raise NotFoundError("There is no key with that id. List the keys to see their ids.")


def _hash_secret(secret: str) -> bytes:
    """Return the hash under which a secret is stored.

    A secret has at least 192 random bits, so a slow hash would add nothing.
    """
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _now() -> int:
    return to_microseconds(datetime.now(UTC))


def _key_from_row(row: Row) -> Key:
    """Return the key that a row of the table describes."""
    return Key(
        id=row.id,
        name=row.name,
        scopes=row.scopes and json.loads(row.scopes),
        write=row.write,
        created_at=from_microseconds(row.created_at),
        revoked_at=row.revoked_at and from_microseconds(row.revoked_at),
    )


class Credentials:
    """Finds the key that a server's caller holds.

    A program sends the key's secret. A browser sends the token of a session instead, because its
    cookies go to every port of the host. The store keeps only the digests of both.
    """

    def __init__(self, memory: MemoryBase) -> None:
        self._database = memory._engine.database

    def by_secret(self, secret: str) -> Key | None:
        """Return the key that has this secret, or None if it is unknown or revoked."""
        rows = keys.find(self._database, digest=_hash_secret(secret), revoked_at=None)
        return _key_from_row(rows[0]) if rows else None

    def open_session(self, key: Key) -> str:
        """Start a session that lasts `SESSION_SECONDS`, and return its token."""
        token, now = secrets.token_urlsafe(32), _now()
        end = now + SESSION_SECONDS * 1_000_000
        keys.add_session(self._database, _hash_secret(token), key.id, now=now, expires_at=end)
        return token

    def by_session(self, token: str) -> Key | None:
        """Return a session's key, or None if the session has ended or the key is revoked."""
        row = keys.key_of_session(self._database, _hash_secret(token), now=_now())
        return _key_from_row(row) if row else None

    def close_session(self, token: str) -> None:
        """End a session on every server of the store."""
        if self.by_session(token):  # A caller with no session must not take the write lock.
            keys.delete_session(self._database, _hash_secret(token))
