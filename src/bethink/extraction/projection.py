"""The projection of findings into claims, events and entities. It queues what has not been read."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import Table

from bethink.episodic import events
from bethink.extraction import overlap
from bethink.ledger import findings, kinds, messages, premises
from bethink.ledger.findings import CALLER, ENGLISH, MODEL, Reading
from bethink.ledger.projection import Rows, Tabular
from bethink.ledger.records import StoredMessage
from bethink.semantic import claims, naming, pace
from bethink.storage import schema
from bethink.storage.jobs import EXTRACTION
from bethink.storage.transaction import Transaction

EVIDENCE = ("user", "tool")
"""An assistant repeats, drafts and invents. Its words are recalled, and never believed."""


class Facts(Tabular):
    tables = (
        *(schema.claims, schema.events, schema.mentions),
        *(schema.aliases, schema.premises, schema.unread, schema.enriched),
    )

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        return _rows(overlap.distinct(findings.load(tx, stored)))

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        EXTRACTION.add(tx, still_to_read(stored, self._derive(tx, stored)))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        EXTRACTION.remove(tx, seqs)
        return self._discard(tx, seqs)

    def refresh(self, tx: Transaction, seqs: Iterable[int]) -> None:
        """For new findings. A job that another extractor still owes keeps its place and lease."""
        stored = messages.load(tx, set(seqs))
        self._discard(tx, list(stored))
        self._derive(tx, list(stored.values()))

    def clear(self, tx: Transaction) -> int:
        EXTRACTION.clear(tx)
        return super().clear(tx) + tx.delete(schema.paces)

    def _derive(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Sequence[Reading]:
        readings = overlap.distinct(findings.load(tx, stored))
        for table, rows in _rows(readings).items():
            tx.insert(table, rows)
        standing = (each for each in readings if each.known_until is None)
        pace.account(tx, [heard for each in standing for heard in claims.heard_in(each)], 1)
        return readings

    def _discard(self, tx: Transaction, seqs: Sequence[int]) -> int:
        pace.account(tx, claims.in_messages(tx, seqs), -1)
        return super().drop(tx, seqs)


def is_evidence(message: StoredMessage) -> bool:
    is_said = message.state != "retracted" and message.kind not in kinds.GENERATED
    return is_said and message.role in EVIDENCE


def still_to_read(stored: Sequence[StoredMessage], readings: Sequence[Reading]) -> list[int]:
    standing = (each for each in readings if each.known_until is None)
    done = {e.message.seq for e in standing if e.findings.extractor in (ENGLISH, CALLER)}
    return [each.seq for each in stored if is_evidence(each) and each.seq not in done]


def _rows(readings: Sequence[Reading]) -> dict[Table, Rows]:
    standing = [each for each in readings if each.known_until is None]
    enriched = {each.message.seq for each in standing if each.findings.extractor == MODEL}
    unread = {each.message.seq for each in standing if each.findings.unread} - enriched
    return {
        schema.claims: claims.rows(readings),
        schema.events: events.rows(readings),
        schema.mentions: naming.mention_rows(readings),
        schema.aliases: naming.alias_rows(readings),
        schema.premises: premises.rows(readings),
        schema.unread: [{"seq": seq} for seq in sorted(unread)],
        schema.enriched: [{"seq": seq} for seq in sorted(enriched)],
    }
