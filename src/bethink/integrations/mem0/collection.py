"""Keep the memories of different mem0 configs apart within a user's scope.

A memory names its collection in its metadata. Version 0.1 stored no such name, so its memories are
unclaimed, and every collection shows them. The ledger cannot change a message, so a system message
records that a collection has been reset and hides them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bethink import Memory, Message
from bethink.integrations.mem0.records import Record, listed
from bethink.settings import MEM0_COLLECTION_KEY

_NOTE_SESSION = "mem0:collections"
_SEQS_PER_NOTE = 4000  # to fit in a message's metadata


@dataclass(frozen=True)
class Collection:
    """One config's view of a store. It caches what it reads, so make one for each call."""

    store: Memory
    name: str
    _hidden: dict[str, set[int]] = field(default_factory=dict)

    @property
    def filters(self) -> dict[str, Any]:
        """bethink's filters that leave out what other collections have added."""
        return {"metadata": {MEM0_COLLECTION_KEY: {"in": [self.name, None]}}}

    def is_foreign(self, record: Record) -> bool:
        return record.message.metadata.get(MEM0_COLLECTION_KEY) not in (None, self.name)

    def shows(self, record: Record) -> bool:
        if is_unclaimed(record):
            return record.message.seq not in self._hidden_in(record.scope)
        return not self.is_foreign(record)

    def hide(self, scope: str, seqs: Sequence[int]) -> None:
        notes = [
            Message(
                f"[the mem0 collection {self.name} hides earlier memories]",
                role="system",
                session=_NOTE_SESSION,
                metadata={MEM0_COLLECTION_KEY: self.name, "hides": seqs[at : at + _SEQS_PER_NOTE]},
            )
            for at in range(0, len(seqs), _SEQS_PER_NOTE)
        ]
        if notes:
            self.store.scoped(scope).add_many(notes)
            self._hidden.pop(scope, None)

    def _hidden_in(self, scope: str) -> set[int]:
        if scope not in self._hidden:
            own = (each for each in _notes(self.store.scoped(scope)) if not self.is_foreign(each))
            self._hidden[scope] = {seq for each in own for seq in each.message.metadata["hides"]}
        return self._hidden[scope]


def is_unclaimed(record: Record) -> bool:
    return record.is_ours and MEM0_COLLECTION_KEY not in record.message.metadata


def is_note(record: Record) -> bool:
    return record.message.role == "system" and record.message.session == _NOTE_SESSION


def count_notes(memory: Memory) -> int:
    return sum(1 for _ in _notes(memory))


def _notes(memory: Memory) -> Iterator[Record]:
    return listed(memory, session=_NOTE_SESSION, role="system")
