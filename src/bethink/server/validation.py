"""What REST and MCP share in validating arguments: a base model, and readable error messages."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel, model_validator
from pydantic_core import PydanticCustomError

from bethink.server.access import MAX_ARGUMENT_ITEMS

_MAX_REPORTED_FIELDS = 3
_UNION_MEMBER = re.compile(r"str|int|float|bool|[\w-]+\[.*\]")


class Arguments(BaseModel):
    """The base of every model that a caller's arguments are validated against."""

    @model_validator(mode="before")
    @classmethod
    def _limit_items(cls, data: object) -> object:
        """Refuse long collections early, since pydantic spends a kilobyte on each wrong item."""
        if isinstance(data, dict):
            for name, value in [("It", data), *data.items()]:
                if isinstance(value, list | dict) and len(value) > MAX_ARGUMENT_ITEMS:
                    details = {"name": name[:40], "limit": f"{MAX_ARGUMENT_ITEMS:,}"}
                    raise PydanticCustomError("too_long", "{name} has over {limit} items", details)
        return data


def describe_errors(errors: Iterable[Mapping[str, Any]]) -> str:
    """Summarise pydantic's errors in a few sentences, without repeating the caller's values."""
    messages_by_field: dict[str, list[str]] = {}
    for error in errors:
        if error["type"] != "none_required":  # A union's null member is never the remedy.
            messages_by_field.setdefault(_field_path(error), []).append(error["msg"])
    sentences = [
        f"{field}: {_join_alternatives(messages)}." for field, messages in messages_by_field.items()
    ]
    return " ".join(sentences[:_MAX_REPORTED_FIELDS])


def _field_path(error: Mapping[str, Any]) -> str:
    """Return the dotted path of an error, without pydantic's labels for the members of a union."""
    parts = [str(part) for part in error["loc"]]
    if error["type"] != "extra_forbidden":  # An unknown argument may really be called "str".
        parts = [part for part in parts if not _UNION_MEMBER.fullmatch(part)]
    return ".".join(parts)[:100]


def _join_alternatives(messages: Iterable[str]) -> str:
    first, *others = dict.fromkeys(messages)
    return " or ".join([first, *(other.removeprefix("Input should be ") for other in others)])
