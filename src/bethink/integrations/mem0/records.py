"""Stored messages in mem0's shapes."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from bethink import Memory, NotFoundError, StoredMessage
from bethink.integrations.mem0 import names
from bethink.integrations.mem0.names import AGENT, RUN, USER
from bethink.integrations.pages import walk
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY, expiration_date

_NOT_METADATA = (*names.IDS, MEM0_EXPIRY_KEY, MEM0_COLLECTION_KEY)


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
        return names.scope_in(self.message.id) is not None

    def shown(self) -> dict[str, Any]:
        message = self.message
        metadata = {k: v for k, v in message.metadata.items() if k not in _NOT_METADATA}
        promoted = {
            USER: names.user_of(self.scope),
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
