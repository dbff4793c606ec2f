"""Notes: sentences that are worth keeping although they fit no attribute, and their table."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Table

from bethink.storage.db.schema import notes
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.findings import Extraction

TABLES = (notes,)


@dataclass(frozen=True)
class Note:
    """A sentence of a message, kept as it was said."""

    quote: str
    kind: str
    """One of "fact", "todo" for open work or a reminder, and "reason" for a reason or a cause."""
    confidence: float
    """The reader's own estimate that the sentence is worth keeping."""
    speaker: str
    message_id: str
    seq: int
    said_at: datetime


def find_notes(tx: Transaction, among: Iterable[int] | None) -> list[Note]:
    """Return the notes of the messages with these numbers, or of all, in the ledger's order."""
    statement = tx.select(notes, "seq", "number", "record")
    rows = tx.all(statement) if among is None else tx.where_in(statement, notes.c.seq, among)
    found = []
    for seq, _, record in sorted(map(tuple, rows)):
        quote, kind, confidence, speaker, message_id, said_at = json.loads(record)
        said_at = datetime.fromisoformat(said_at)
        found.append(Note(quote, kind, confidence, speaker, message_id, seq, said_at))
    return found


def table_rows(extractions: Sequence[Extraction]) -> dict[Table, Iterable[Mapping[str, object]]]:
    """Return the rows that these findings add to the table of notes."""
    rows = []
    for each in (each for each in extractions if each.known_until is None):
        source = (each.message.speaker, each.message.id, each.message.at.isoformat())
        for number, note in enumerate(each.findings.notes):
            record = json.dumps(
                [note.quote, note.kind, note.confidence, *source], ensure_ascii=False
            )
            rows.append(
                {"seq": each.message.seq, "entry": each.entry, "number": number, "record": record}
            )
    return {notes: rows}
