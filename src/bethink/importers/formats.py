"""What an importer is: a module with these names."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from bethink.errors import InputError


class Turn(NamedTuple):
    """One message as the file has it."""

    fields: Mapping[str, Any]
    """Those of `Message`. The id is the file's own, if it has one."""
    place: str = ""
    """Where it is within its record."""
    history: str | None = None
    """Set where a file holds the separate histories of several people."""


class Format(Protocol):
    def recognises(self, record: Mapping[str, Any]) -> bool:
        """Whether a file that begins with this record is of this format."""

    def turns(self, record: Mapping[str, Any]) -> Iterator[Turn]: ...


def field(record: object, key: str, kind: type[Any]) -> Any:
    """A value that the format requires."""
    value = record.get(key) if isinstance(record, Mapping) else None
    if not isinstance(value, kind):
        raise InputError(f"{key!r} is missing or of the wrong type. Export the file again.")
    return value


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:16]
