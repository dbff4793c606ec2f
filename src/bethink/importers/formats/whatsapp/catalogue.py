"""The WhatsApp messages of a scope, by the time that the phone showed."""

from collections.abc import Iterator, KeysView
from datetime import datetime
from typing import NamedTuple

from bethink.language.redaction import has_marker
from bethink.ledger import messages
from bethink.ledger.intake import Draft
from bethink.ledger.records import StoredMessage
from bethink.storage import schema
from bethink.storage.scratch import Scratch
from bethink.storage.transaction import Transaction, batches

ID_PREFIX = "whatsapp/"
EDITED = "edited"
"""The key in the metadata of a message that was marked as edited when it was first imported."""

_LOADED_AT_ONCE = 256


class Record(NamedTuple):
    """A message that the scope has had. Of a forgotten one only the id and the number are left."""

    id: str
    seq: int | None
    """None if the running import adds it."""
    chat: str | None = None
    speaker: str | None = None
    text_hash: int | None = None
    is_reworded: bool = False
    """Whether an export may have it in earlier words than those that are stored."""
    file: int = 0
    """The number of the file of the running import that adds it."""


class Catalogue:
    """It lives in a scratch file, and takes in what an import adds, so a dry run sees that too."""

    def __init__(self, tx: Transaction, scratch: Scratch) -> None:
        self._scratch = scratch
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self.last_seq = tx.head.seq
        for each in _stored(tx):
            # Other rules for secrets also make other words of the same message.
            is_reworded = bool(each.earlier_texts) or has_marker(each.text)
            self._add(each, each.seq, is_reworded, file=0)

    @property
    def names(self) -> KeysView[str]:
        """The names of all its chats and senders."""
        return self._numbers.keys()

    def add(self, draft: Draft, file: int) -> None:
        self._add(draft, None, False, file)

    def at(self, clock: str) -> list[Record]:
        """Return the messages of every chat that have this time."""
        return [
            Record(id, seq, self._names[chat], self._names[speaker], *rest)
            for id, seq, chat, speaker, *rest in self._scratch.rows(("WhatsApp", clock))
        ]

    def _add(
        self, message: Draft | StoredMessage, seq: int | None, is_reworded: bool, file: int
    ) -> None:
        chat, speaker = self._number(str(message.metadata["chat"])), self._number(message.speaker)
        is_reworded = is_reworded or EDITED in message.metadata
        row = (message.id, seq, chat, speaker, hash(message.text), is_reworded, file)
        self._scratch.append(("WhatsApp", clock_of(message.at)), row)

    def _number(self, name: str) -> int:
        """Names stay in memory, as the scratch file is to hold nobody's words."""
        if name not in self._numbers:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers[name]


def clock_of(at: datetime | None) -> str:
    """Return the time as the phone showed it, which no choice of a time zone changes."""
    return at.replace(tzinfo=None).isoformat() if at else ""


def _stored(tx: Transaction) -> Iterator[StoredMessage]:
    """Stores of version 0.1 have these messages under a bare digest."""
    table = schema.messages
    statement = tx.select(table, "seq").where(
        table.c.metadata.like('{"chat": %'),
        table.c.id.like(f"{ID_PREFIX}%") | table.c.id.regexp_match("^[0-9a-f]{16}(-[0-9]+)?$"),
    )
    for rows in batches(tx.walk(statement, table), _LOADED_AT_ONCE):
        loaded = messages.load(tx, (row.seq for row in rows)).values()
        yield from (each for each in loaded if "chat" in each.metadata)
