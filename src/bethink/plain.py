"""The library's results as JSON, which is the same at every door."""

import dataclasses
import json
from datetime import date
from typing import Any

_COMPUTED = ("message_ids", "redacted", "standing")


def dumps(value: object, *, indent: int | None = None) -> str:
    """In ASCII, so that half of a surrogate pair cannot break it."""
    return json.dumps(value, default=plain, indent=indent)


def plain(value: Any) -> Any:
    """One level of a record, with the properties that callers use as fields."""
    if isinstance(value, date):
        return value.isoformat()
    names = [field.name for field in dataclasses.fields(value)]
    names += (name for name in _COMPUTED if hasattr(value, name))
    return {name: getattr(value, name) for name in names}
