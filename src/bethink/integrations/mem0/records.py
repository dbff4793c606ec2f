"""Map mem0's ids to scopes, and stored messages to the dicts that mem0 returns.

The id of a message that this adapter adds ends in the name of its scope, so that a memory can be
found from its id alone.
"""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from bethink import InputError, Memory, NotFoundError, StoredMessage
from bethink.memory.internal import iter_messages
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY, expiration_date

USER_ID = "user_id"
AGENT_ID = "agent_id"
RUN_ID = "run_id"
ID_KEYS = (USER_ID, AGENT_ID, RUN_ID)
WILDCARD = "*"

_RESERVED_PREFIX = "mem0:"  # This begins the name of each scope that does not belong to a user.
_MAX_ID_CHARS = 180  # With a prefix, an id of this length is still a valid scope name.
_MEMORY_ID = re.compile(r"m0-[0-9a-f]{16}@(\S{1,200})")
_INTERNAL_METADATA_KEYS = (*ID_KEYS, MEM0_EXPIRY_KEY, MEM0_COLLECTION_KEY)


@dataclass(frozen=True)
class Mem0Record:
    """A stored message and its scope, seen as one of mem0's memories."""

    scope: str
    message: StoredMessage

    @property
    def position(self) -> tuple[str, int]:
        """The scope and the entry number, which together identify the message in the store."""
        return self.scope, self.message.seq

    @property
    def is_memory(self) -> bool:
        """False for system messages, which mem0 skips, and procedures, which `search` skips."""
        return self.message.role != "system" and self.message.kind != "procedure"

    @property
    def is_deleted(self) -> bool:
        """Whether the message was retracted for a reason other than its expiry."""
        return self.message.state == "retracted" and not self.message.expired

    @property
    def is_expired(self) -> bool:
        """Whether the expiration date has passed, even if the message is not yet retracted."""
        day = expiration_date(self.message.metadata)
        return self.message.expired or (day is not None and day < datetime.now(UTC).date())

    @property
    def is_from_adapter(self) -> bool:
        """Whether the message was added through this adapter."""
        return scope_of_memory_id(self.message.id) is not None

    def to_result(self) -> dict[str, Any]:
        """Return the memory as mem0's `get`, `get_all` and `search` return it."""
        message = self.message
        metadata = {k: v for k, v in message.metadata.items() if k not in _INTERNAL_METADATA_KEYS}
        optional_fields = {
            USER_ID: user_of_scope(self.scope),
            **self._agent_and_run_ids(),
            **self._author,
            MEM0_EXPIRY_KEY: message.metadata.get(MEM0_EXPIRY_KEY),
        }
        return {
            "id": message.id,
            "memory": message.text,
            "hash": hashlib.md5(message.text.encode(), usedforsecurity=False).hexdigest(),
            "metadata": metadata or None,
            "created_at": self._created_at,
            "updated_at": None if message.earlier_texts else self._created_at,
            **{key: value for key, value in optional_fields.items() if value is not None},
        }

    def to_add_result(self) -> dict[str, Any]:
        """Return the memory as mem0's `add` returns it."""
        return {"id": self.message.id, "memory": self.message.text, "event": "ADD", **self._author}

    def to_history(self) -> list[dict[str, Any]]:
        """Return the memory's changes, oldest first, as mem0's `history` returns them."""
        texts = [None, *self.message.earlier_texts, self.message.text]
        if self.is_deleted:
            texts.append(None)
        return [
            {
                "id": f"{self.message.id}#{number}",
                "memory_id": self.message.id,
                "old_memory": old,
                "new_memory": new,
                "event": "ADD" if old is None else "DELETE" if new is None else "UPDATE",
                "created_at": self._created_at,
                "updated_at": self._created_at if old is None else None,
                "is_deleted": new is None,
                **self._author,
            }
            for number, (old, new) in enumerate(pairwise(texts), 1)
        ]

    def has_fields(self, fields: Mapping[str, Any]) -> bool:
        """Return whether the memory already has all these values, in its result or its metadata."""
        actual = {**self.to_result(), **self.message.metadata}
        return all(actual.get(key) == value for key, value in fields.items())

    def _agent_and_run_ids(self) -> dict[str, Any]:
        message = self.message
        if self.is_from_adapter:
            return {key: message.metadata.get(key) for key in (AGENT_ID, RUN_ID)}
        # Any other message has an agent and a run only if its actor and session are not defaults.
        is_named_assistant = message.role == "assistant" and bool(self._actor_id)
        has_agent = message.actor != message.speaker or is_named_assistant
        return {
            AGENT_ID: message.actor if has_agent else None,
            RUN_ID: None if re.fullmatch(r"~\d+", message.session) else message.session,
        }

    @property
    def _actor_id(self) -> str | None:
        return None if self.message.speaker == self.message.role else self.message.speaker

    @property
    def _author(self) -> dict[str, Any]:
        return {"actor_id": self._actor_id, "role": self.message.role}

    @property
    def _created_at(self) -> str:
        return self.message.at.astimezone(UTC).isoformat()


def fetch_record(memory: Memory, id: str | int) -> Mem0Record | None:
    """Return the message that has this id or, for an integer, this entry number, or else None."""
    try:
        message = memory.get(id)
    except NotFoundError:
        return None
    # `Memory.get` also reads "41" as entry 41, which would match a message in any user's scope.
    return Mem0Record(memory.scope, message) if id in (message.id, message.seq) else None


def list_records(memory: Memory, cursor: str | None = None, **filters: Any) -> Iterator[Mem0Record]:
    """Yield every message that passes bethink's filters, however many pages that takes."""
    messages = iter_messages(memory, cursor, first_page=50, **filters)  # Most callers stop early.
    return (Mem0Record(memory.scope, message) for message in messages)


def validate_mem0_id(key: str, value: object) -> str:
    """Return a user, agent or run id as a string. Raise `InputError` if it cannot be used."""
    name = str(value).strip()
    is_valid = name.isprintable() and " " not in name and 0 < len(name) <= _MAX_ID_CHARS
    if not is_valid or isinstance(value, bool | dict | list | tuple | set):
        raise InputError(
            f"{value!r:.40} is not a valid {key}. "
            f"Use 1 to {_MAX_ID_CHARS} characters and no whitespace."
        )
    if name == WILDCARD or (key == USER_ID and name.startswith(_RESERVED_PREFIX)):
        raise InputError(f"The {key} {name!r} is reserved. Use another.")
    return name


def scope_for_ids(ids: Mapping[str, str]) -> str:
    """Return the scope to write to: the user's, or else the agent's, or else the run's."""
    key = next((key for key in ID_KEYS if key in ids), None)
    if key is None:
        raise InputError("At least one of user_id, agent_id and run_id must be given.")
    if key == USER_ID:
        return ids[key]
    return f"{_RESERVED_PREFIX}{key.removesuffix('_id')}:{ids[key]}"


def user_of_scope(scope: str) -> str | None:
    """Return the id of the user who owns a scope, or None if the scope is not a user's."""
    return None if scope.startswith(_RESERVED_PREFIX) else scope


def new_memory_id(scope: str) -> str:
    """Return a random message id that ends in the scope's name."""
    return f"m0-{secrets.token_hex(8)}@{scope}"


def scope_of_memory_id(id: str) -> str | None:
    """Return the scope that a memory's id names, or None if this adapter did not make the id."""
    match = _MEMORY_ID.fullmatch(id)
    return match[1] if match and id.isprintable() else None
