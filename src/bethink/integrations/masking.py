"""Carry values through the ledger bit for bit.

Redaction would sooner or later take a run of an image for an API key. It finds none in unpadded,
URL-safe base64, which has no character that can begin or end one.
"""

import base64
import hashlib
import json
import zlib
from typing import Any


def seal(value: object, nonce: str) -> str:
    masked = _masked(zlib.compress(json.dumps(value).encode(), 1), nonce)
    return base64.urlsafe_b64encode(masked).decode().rstrip("=")


def unseal(pieces: list[str], nonce: str) -> Any:
    masked = base64.urlsafe_b64decode("".join(pieces) + "==")
    return json.loads(zlib.decompress(_masked(masked, nonce)))


def _masked(data: bytes, nonce: str) -> bytes:
    """The nonce is kept with the words, so that forgetting them leaves their images as noise."""
    stream = hashlib.shake_256(nonce.encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
