"""Which key a server's caller holds. It is for bethink's own doors, and is not public."""

import hashlib
import hmac
import re
from datetime import UTC, datetime, timedelta

from bethink.language.times import microseconds
from bethink.memory.handle import Handle
from bethink.memory.keys import Key, digest, key_of
from bethink.storage import keys
from bethink.storage.transaction import Row

_TICKET = re.compile(r"(?P<id>k-[0-9a-f]{12})\.(?P<until>[0-9]{1,18})\.(?P<veiled>([0-9a-f]{2})+)")


class Credentials:
    """A program sends a key's secret, and a browser a ticket: its cookies go to every port.

    A ticket is the secret, enciphered under its own digest and the ticket's end. So each server of
    the store can check one, it ends with the key, and a copy of the store cannot make one.
    """

    def __init__(self, memory: Handle) -> None:
        self._database = memory._engine.database

    def by_secret(self, secret: str) -> Key | None:
        row = self._in_force(digest=digest(secret))
        return key_of(row) if row else None

    def by_ticket(self, ticket: str) -> Key | None:
        parts = _TICKET.fullmatch(ticket)
        if parts is None or (until := int(parts["until"])) < microseconds(datetime.now(UTC)):
            return None
        if (row := self._in_force(id=parts["id"])) is None:
            return None
        secret = _veil(row, until, bytes.fromhex(parts["veiled"])).decode(errors="replace")
        return key_of(row) if hmac.compare_digest(digest(secret), row.digest) else None

    def ticket(self, secret: str, lasts: timedelta) -> str | None:
        until = microseconds(datetime.now(UTC) + lasts)
        row = self._in_force(digest=digest(secret))
        return f"{row.id}.{until}.{_veil(row, until, secret.encode()).hex()}" if row else None

    def _in_force(self, **columns: object) -> Row | None:
        return next(iter(keys.where(self._database, **columns, revoked_at=None)), None)


def _veil(row: Row, until: int, text: bytes) -> bytes:
    """Its own inverse."""
    pad = hashlib.shake_256(row.digest + str(until).encode()).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, pad, strict=True))
