"""Turn drafts into entries. An id is stored once, and a forgotten one never again."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from bethink.errors import ConflictError
from bethink.language.redaction import is_same_text
from bethink.ledger import chain, messages, tombstones
from bethink.ledger.chain import Entry, Kind
from bethink.ledger.intake import Draft
from bethink.ledger.records import StoredMessage
from bethink.ledger.sessions import UnnamedSessions
from bethink.storage.transaction import Transaction


class Added(NamedTuple):
    messages: list[StoredMessage]
    """One for each draft."""
    new: list[StoredMessage]


class Known:
    """What the scope already has under some ids."""

    def __init__(self, tx: Transaction, ids: set[str]) -> None:
        kept = messages.load(tx, messages.seqs_by_id(tx, ids).values()).values()
        self.kept = {message.id: message for message in kept}
        self.forgotten = tombstones.find(tx, ids - self.kept.keys())

    def has(self, draft: Draft) -> bool:
        """Raises if the id is taken by other text. Text that a correction replaced is not other."""
        message = self.kept.get(draft.id or "")
        if message and not has_had(message, draft.text):
            raise conflict(message.id)
        return message is not None or draft.id in self.forgotten


def has_had(message: StoredMessage, text: str) -> bool:
    """Return whether the message has or had this text, whichever words redaction took out."""
    return any(is_same_text(text, each) for each in (message.text, *message.earlier_texts))


def conflict(id: str) -> ConflictError:
    return ConflictError(
        f"The id {id!r} already belongs to other text. "
        "Use another id or scope, or correct the stored message."
    )


def append(tx: Transaction, drafts: Sequence[Draft], now: datetime) -> Added:
    known = Known(tx, {draft.id for draft in drafts if draft.id})
    sessions = UnnamedSessions(tx)
    ids = [draft.id or f"m-{secrets.token_hex(8)}" for draft in drafts]
    fresh: dict[str, Entry] = {}
    for id, draft in zip(ids, drafts, strict=True):
        if id in fresh and fresh[id].payload["text"] != draft.text:
            raise conflict(id)
        if id not in fresh and not known.has(draft):
            at = draft.at or now
            session = draft.session or sessions.place(tx.head.seq + len(fresh) + 1, at)
            settled = {"id": id, "at": at.isoformat(), "session": session}
            fresh[id] = Entry(Kind.MESSAGE, draft.payload | settled)
    new = [messages.from_entry(entry) for entry in chain.append(tx, fresh.values())]
    stored = known.kept | {message.id: message for message in new}
    stored |= {id: _forgotten(id, seq, now) for id, seq in known.forgotten.items()}
    return Added([stored[id] for id in ids], new)


def _forgotten(id: str, seq: int, now: datetime) -> StoredMessage:
    return StoredMessage(
        "",
        id=id,
        speaker="",
        role="",
        actor="",
        session="",
        at=now,
        metadata={},
        seq=seq,
        recorded_at=now,
        state="forgotten",
    )
