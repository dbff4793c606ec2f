"""Stored messages in mem0's shapes."""

import hashlib
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from bethink import InputError, Memory, NotFoundError, StoredMessage
from bethink.memory.internal import walk
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY, expiration_date

# MERGED integrations/mem0/names: mem0's three ids, the scope that they stand for, and message ids that lead back to it.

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


# MERGED integrations/mem0/records: Stored messages in mem0's shapes.

_NOT_METADATA = (*IDS, MEM0_EXPIRY_KEY, MEM0_COLLECTION_KEY)


@dataclass(frozen=True)
class Record:
    """A message and its scope."""

    scope: str
    message: StoredMessage

    @property
    def place(self) -> tuple[str, int]:
        return self.scope, self.message.seq

    @property
    def is_memory(self) -> bool:
        """mem0 keeps no system message, and bethink's `search` gives no procedure."""
        return self.message.role != "system" and self.message.kind != "procedure"

    @property
    def is_deleted(self) -> bool:
        return self.message.state == "retracted" and not self.message.expired

    @property
    def is_expired(self) -> bool:
        day = expiration_date(self.message.metadata)
        return self.message.expired or (day is not None and day < datetime.now(UTC).date())

    @property
    def is_ours(self) -> bool:
        return scope_in(self.message.id) is not None

    def shown(self) -> dict[str, Any]:
        message = self.message
        metadata = {k: v for k, v in message.metadata.items() if k not in _NOT_METADATA}
        promoted = {
            USER: user_of(self.scope),
            **self._ids(),
            "actor_id": self._actor,
            "role": message.role,
            MEM0_EXPIRY_KEY: message.metadata.get(MEM0_EXPIRY_KEY),
        }
        return {
            "id": message.id,
            "memory": message.text,
            "hash": hashlib.md5(message.text.encode(), usedforsecurity=False).hexdigest(),
            "metadata": metadata or None,
            "created_at": self._created,
            "updated_at": None if message.earlier_texts else self._created,
            **{key: value for key, value in promoted.items() if value is not None},
        }

    def has(self, metadata: Mapping[str, Any]) -> bool:
        held = {**self.shown(), **self.message.metadata}
        return all(held.get(key) == value for key, value in metadata.items())

    def added(self) -> dict[str, Any]:
        return {"id": self.message.id, "memory": self.message.text, "event": "ADD", **self._source}

    def history(self) -> list[dict[str, Any]]:
        texts = [None, *self.message.earlier_texts, self.message.text, *[None] * self.is_deleted]
        return [
            {
                "id": f"{self.message.id}#{number}",
                "memory_id": self.message.id,
                "old_memory": old,
                "new_memory": new,
                "event": "ADD" if old is None else "DELETE" if new is None else "UPDATE",
                "created_at": self._created,
                "updated_at": self._created if old is None else None,
                "is_deleted": new is None,
                **self._source,
            }
            for number, (old, new) in enumerate(pairwise(texts), 1)
        ]

    def _ids(self) -> dict[str, Any]:
        """Another door's message has an agent and a run if it names an actor and a session."""
        message = self.message
        if self.is_ours:
            return {key: message.metadata.get(key) for key in (AGENT, RUN)}
        is_agent = message.actor != message.speaker or (message.role == "assistant" and self._actor)
        return {
            AGENT: message.actor if is_agent else None,
            RUN: None if re.fullmatch(r"~\d+", message.session) else message.session,
        }

    @property
    def _actor(self) -> str | None:
        return None if self.message.speaker == self.message.role else self.message.speaker

    @property
    def _source(self) -> dict[str, Any]:
        return {"actor_id": self._actor, "role": self.message.role}

    @property
    def _created(self) -> str:
        return self.message.at.astimezone(UTC).isoformat()


def fetched(memory: Memory, id: str | int) -> Record | None:
    try:
        message = memory.get(id)
    except NotFoundError:
        return None
    # Elsewhere "41" also names the forty-first entry, of whoever's scope this is.
    return Record(memory.scope, message) if id in (message.id, message.seq) else None


def listed(memory: Memory, cursor: str | None = None, **filters: Any) -> Iterator[Record]:
    """Every message that passes bethink's filters, however many pages that takes."""
    found = walk(memory, cursor, first_page=50, **filters)  # most callers stop early
    return (Record(memory.scope, message) for message in found)
