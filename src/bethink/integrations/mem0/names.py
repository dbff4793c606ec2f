"""mem0's three ids, the scope that they stand for, and message ids that lead back to it."""

import re
import secrets
from collections.abc import Mapping

from bethink import InputError

USER, AGENT, RUN = IDS = ("user_id", "agent_id", "run_id")
ANY = "*"
RESERVED = "mem0:"
"""Begins the name of each scope of ours that is no user's."""

_OUR_ID = re.compile(r"m0-[0-9a-f]{16}@(\S{1,200})")
_LONGEST = 180  # with its prefix, it still names a scope


def checked(key: str, value: object) -> str:
    name = str(value).strip()
    is_fit = name.isprintable() and " " not in name and 0 < len(name) <= _LONGEST
    if not is_fit or isinstance(value, bool | dict | list | tuple | set):
        raise InputError(
            f"{value!r:.40} cannot be a {key}. Use 1 to {_LONGEST} characters and no whitespace."
        )
    if name == ANY or (key == USER and name.startswith(RESERVED)):
        raise InputError(f"The {key} {name!r} is reserved. Use another.")
    return name


def home(ids: Mapping[str, str]) -> str:
    """The scope that is written to: the user's, or else the agent's, or else the run's."""
    key = next((key for key in IDS if key in ids), None)
    if key is None:
        raise InputError("At least one of user_id, agent_id and run_id must be given.")
    return ids[USER] if key == USER else f"{RESERVED}{key.removesuffix('_id')}:{ids[key]}"


def user_of(scope: str) -> str | None:
    return None if scope.startswith(RESERVED) else scope


def new_id(scope: str) -> str:
    return f"m0-{secrets.token_hex(8)}@{scope}"


def scope_in(id: str) -> str | None:
    """None for an id that another door gave."""
    match = _OUR_ID.fullmatch(id)
    return match[1] if match and id.isprintable() else None
