"""What came in by other doors, as the items of a namespace that can only be read."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from langgraph.store.base import SearchItem

from bethink import Memory, NotFoundError, StoredMessage
from bethink.integrations.documents import Key
from bethink.integrations.pages import walk

MESSAGES = ("bethink", "messages")
"""The namespace whose keys are message ids, and whose search is bethink's."""

DOOR = "langgraph-store"


@dataclass(frozen=True)
class Messages:
    memory: Memory
    namespace: Key

    def get(self, id: str, score: float | None = None) -> SearchItem | None:
        with suppress(NotFoundError):
            return self._item(self.memory.get(id), score)
        return None

    def listed(self) -> Iterator[SearchItem]:
        return filter(None, map(self._item, walk(self.memory)))

    def found(self, query: str, k: int) -> Iterator[SearchItem]:
        """Best first, and for as long as more are wanted: a filter may turn any number down."""
        seen: set[str] = set()
        while True:
            hits = self.memory.search(query, k=k)
            fresh = (hit for hit in hits if hit.message_id not in seen)
            yield from filter(None, (self.get(hit.message_id, hit.score) for hit in fresh))
            if len(hits) < k:
                return
            seen, k = seen | {hit.message_id for hit in hits}, k * 8

    def _item(self, message: StoredMessage, score: float | None = None) -> SearchItem | None:
        # The store's own items are left out, or this would be a way round their namespaces.
        if message.actor == DOOR or message.role == "system" or message.state == "retracted":
            return None
        names = ("text", "speaker", "role", "actor", "session", "kind", "metadata")
        value = {name: getattr(message, name) for name in names}
        return SearchItem(self.namespace, message.id, value, message.at, message.at, score)
