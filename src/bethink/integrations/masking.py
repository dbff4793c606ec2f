"""Encode values so that they pass through redaction and the ledger bit for bit.

This is not encryption. The nonce is stored in a message's metadata, so anyone who can read that
message, or an export of it, can recover the value.

A value is written as JSON, compressed, XORed with a stream derived from the nonce, and encoded as
unpadded URL-safe base64. The last two steps each solve a problem:

- Redaction would sooner or later mistake part of an image for an API key. It finds no key in this
  alphabet, which has no character that can begin or end one.
- A large value is stored in separate messages from the text that it belongs to, and only the text's
  message holds the nonce. Forgetting the text therefore leaves the rest as unreadable noise.

Existing stores contain values in this format, so it must not change.
"""

import base64
import hashlib
import json
import zlib
from typing import Any


def mask(value: object, nonce: str) -> str:
    """Encode a JSON-compatible value as text that redaction leaves unchanged."""
    masked = _xor_with_stream(zlib.compress(json.dumps(value).encode(), 1), nonce)
    return base64.urlsafe_b64encode(masked).decode().rstrip("=")


def unmask(text: str, nonce: str) -> Any:
    """Return the value that `mask` encoded with the same nonce."""
    masked = base64.urlsafe_b64decode(text + "==")
    return json.loads(zlib.decompress(_xor_with_stream(masked, nonce)))


def _xor_with_stream(data: bytes, nonce: str) -> bytes:
    """XOR the data with SHAKE-256 of the nonce. Applying this twice restores the data."""
    stream = hashlib.shake_256(nonce.encode()).digest(len(data))
    return (int.from_bytes(data) ^ int.from_bytes(stream)).to_bytes(len(data))
