"""Keep the memories of different mem0 configs apart within a user's scope.

A memory names its collection in its metadata. Version 0.1 stored no such name, so its memories are
unclaimed: every collection shows them, and none may destroy them, until one adopts them. The ledger
cannot change a message, so a system message records that a collection hides or adopts some.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bethink import Memory, Message
from bethink.integrations.mem0.records import Record, listed
from bethink.settings import MEM0_COLLECTION_KEY

_HIDES, _ADOPTS = "hides", "adopts"
_NOTE_SESSION = "mem0:collections"
_SEQS_PER_NOTE = 4000  # to fit in a message's metadata


@dataclass
class _Notes:
    hidden: set[int] = field(default_factory=set)
    owners: dict[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Collection:
    """One config's view of a store. It caches what it reads, so make one for each call."""

    store: Memory
    name: str
    _notes: dict[str, _Notes] = field(default_factory=dict)

    @property
    def filters(self) -> dict[str, Any]:
        """bethink's filters that leave out what other collections have added."""
        return {"metadata": {MEM0_COLLECTION_KEY: {"in": [self.name, None]}}}

    def owner(self, record: Record) -> str | None:
        """Return a memory's collection. It is None if unclaimed, or added by another adapter."""
        owner: str | None = record.message.metadata.get(MEM0_COLLECTION_KEY)
        if owner is None and record.is_ours:
            return self._notes_in(record.scope).owners.get(record.message.seq)
        return owner

    def is_foreign(self, record: Record) -> bool:
        return self.owner(record) not in (None, self.name)

    def is_unclaimed(self, record: Record) -> bool:
        return record.is_ours and self.owner(record) is None

    def is_hidden(self, record: Record) -> bool:
        may_be = record.is_ours and MEM0_COLLECTION_KEY not in record.message.metadata
        return may_be and record.message.seq in self._notes_in(record.scope).hidden

    def shows(self, record: Record) -> bool:
        return not self.is_foreign(record) and not self.is_hidden(record)

    def hide(self, scope: str, seqs: Sequence[int]) -> None:
        self._write_notes(scope, _HIDES, seqs)

    def adopt(self, scope: str, seqs: Sequence[int]) -> None:
        self._write_notes(scope, _ADOPTS, seqs)

    def _write_notes(self, scope: str, action: str, seqs: Sequence[int]) -> None:
        notes = [
            Message(
                f"[the mem0 collection {self.name} {action} earlier memories]",
                role="system",
                session=_NOTE_SESSION,
                metadata={MEM0_COLLECTION_KEY: self.name, action: seqs[at : at + _SEQS_PER_NOTE]},
            )
            for at in range(0, len(seqs), _SEQS_PER_NOTE)
        ]
        if notes:
            self.store.scoped(scope).add_many(notes)
            self._notes.pop(scope, None)

    def _notes_in(self, scope: str) -> _Notes:
        if scope not in self._notes:
            self._notes[scope] = notes = _Notes()
            for record in listed(self.store.scoped(scope), session=_NOTE_SESSION, role="system"):
                metadata = record.message.metadata
                for seq in metadata.get(_ADOPTS, ()):
                    notes.owners.setdefault(seq, metadata[MEM0_COLLECTION_KEY])
                if metadata.get(MEM0_COLLECTION_KEY) == self.name:
                    notes.hidden.update(metadata.get(_HIDES, ()))
        return self._notes[scope]


def is_note(record: Record) -> bool:
    return record.message.role == "system" and record.message.session == _NOTE_SESSION
