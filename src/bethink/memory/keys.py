"""`Memory.keys`: who may use the store through a server."""

import hashlib
import hmac
import json
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from bethink import limits
from bethink.errors import InputError, NotFoundError
from bethink.language.times import from_microseconds, microseconds
from bethink.ledger import intake
from bethink.storage import keys
from bethink.storage.database import Database
from bethink.storage.transaction import Row

_TICKET = re.compile(r"(?P<id>k-[0-9a-f]{12})\.(?P<until>[0-9]{1,18})\.(?P<veiled>([0-9a-f]{2})+)")


@dataclass(frozen=True)
class Key:
    id: str
    name: str
    scopes: list[str] | None
    """None is every scope."""
    write: bool
    created_at: datetime
    revoked_at: datetime | None
    secret: str | None = None
    """Only `create` gives it. The store keeps its hash."""

    def __repr__(self) -> str:
        return f"Key(id={self.id!r}, name={self.name!r}, scopes={self.scopes}, write={self.write})"


@dataclass(frozen=True)
class Keys:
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
        """A key that reads these scopes, by default this one, and with `write` changes them."""
        label = intake.label("name", name)
        if label is None:
            raise InputError("A key needs a name. Say who or what will hold it.")
        given = [self._scope] if scopes is None else [scopes] if isinstance(scopes, str) else scopes
        named = list(dict.fromkeys(map(intake.scope, limits.bounded("scopes", given))))
        if not named or (all_scopes and scopes is not None):
            raise InputError("A key is for some scopes or for all. Name some, or ask for all.")
        id, secret = f"k-{secrets.token_hex(6)}", f"bethink_{secrets.token_hex(24)}"
        row = {"id": id, "name": label, "write": bool(write), "digest": _digest(secret)}
        keys.add(self._database, None if all_scopes else named, **row, created_at=_now())
        return replace(self._get(id), secret=secret)

    def all(self) -> list[Key]:
        """Those of the whole store, oldest first, revoked ones too."""
        return list(map(_key, keys.where(self._database)))

    def revoke(self, id: str) -> Key:
        """Every server refuses it from its next request on."""
        keys.revoke(self._database, self._get(id).id, _now())
        return self._get(id)

    def find(self, secret: str) -> Key | None:
        """The key that has this secret, unless it is revoked."""
        if not isinstance(secret, str):  # such as a header that was not sent
            return None
        found = keys.where(self._database, digest=_digest(secret), revoked_at=None)
        return next(map(_key, found), None)

    def _get(self, id: str) -> Key:
        is_name = isinstance(id, str) and intake.is_printable(id)
        for row in keys.where(self._database, id=id) if is_name else ():
            return _key(row)
        raise NotFoundError("There is no key with that id. List the keys to see their ids.")


@dataclass(frozen=True)
class Tickets:
    """What a browser holds in place of a key. It sends its cookies to every port of a host.

    A ticket is the secret, enciphered under its own digest and the ticket's end. So each server of
    the store can check one, it ends with the key, and a copy of the store cannot make one.
    """

    _database: Database

    def issue(self, secret: str, lasts: timedelta) -> str | None:
        until = microseconds(datetime.now(UTC) + lasts)
        found = keys.where(self._database, digest=_digest(secret), revoked_at=None)
        return next(
            (f"{r.id}.{until}.{_veil(r, until, secret.encode()).hex()}" for r in found), None
        )

    def key(self, ticket: str) -> Key | None:
        parts = _TICKET.fullmatch(ticket)
        if parts is None or (until := int(parts["until"])) < _now():
            return None
        for row in keys.where(self._database, id=parts["id"], revoked_at=None):
            secret = _veil(row, until, bytes.fromhex(parts["veiled"])).decode(errors="replace")
            if hmac.compare_digest(_digest(secret), row.digest):
                return _key(row)
        return None


def _veil(row: Row, until: int, text: bytes) -> bytes:
    """Its own inverse."""
    pad = hashlib.shake_256(row.digest + str(until).encode()).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, pad, strict=True))


def _digest(secret: str) -> bytes:
    """A secret is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def _now() -> int:
    return microseconds(datetime.now(UTC))


def _key(row: Row) -> Key:
    return Key(
        id=row.id,
        name=row.name,
        scopes=row.scopes and json.loads(row.scopes),
        write=row.write,
        created_at=from_microseconds(row.created_at),
        revoked_at=row.revoked_at and from_microseconds(row.revoked_at),
    )
