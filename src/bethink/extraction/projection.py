"""The projection of findings into claims, events and entities. It queues what has not been read."""

from collections.abc import Sequence

from bethink.episodic import events
from bethink.extraction import english, overlap
from bethink.ledger import findings, premises
from bethink.ledger.findings import CALLER, MODEL, Reading
from bethink.ledger.records import StoredMessage
from bethink.semantic import claims, naming, pace
from bethink.storage import schema
from bethink.storage.jobs import EXTRACTION
from bethink.storage.transaction import Transaction

EVIDENCE = ("user", "tool")
"""An assistant repeats, drafts and invents. Its words are recalled, and never believed."""

_TABLES = (
    *(schema.claims, schema.events, schema.mentions),
    *(schema.aliases, schema.premises, schema.unread, schema.enriched),
)


class Facts:
    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        readings = overlap.distinct(findings.load(tx, stored))
        standing = [each for each in readings if each.known_until is None]
        done = {each.message.seq for each in standing if _settles(each)}
        EXTRACTION.add(tx, (m.seq for m in stored if is_evidence(m) and m.seq not in done))
        tx.insert(schema.claims, claims.rows(readings))
        pace.account(tx, [heard for each in standing for heard in claims.heard_in(each)], 1)
        tx.insert(schema.events, events.rows(readings))
        tx.insert(schema.mentions, naming.mention_rows(readings))
        tx.insert(schema.aliases, naming.alias_rows(readings))
        enriched = {each.message.seq for each in standing if each.findings.extractor == MODEL}
        unread = {each.message.seq for each in standing if each.findings.unread} - enriched
        tx.insert(schema.enriched, ({"seq": seq} for seq in sorted(enriched)))
        tx.insert(schema.unread, ({"seq": seq} for seq in sorted(unread)))
        premises.add(tx, readings)

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        EXTRACTION.remove(tx, seqs)
        pace.account(tx, claims.in_messages(tx, seqs), -1)
        return sum(tx.delete_among(table, table.c.seq, seqs) for table in _TABLES)

    def clear(self, tx: Transaction) -> int:
        EXTRACTION.clear(tx)
        return sum(tx.delete(table) for table in (*_TABLES, schema.paces))


def is_evidence(message: StoredMessage) -> bool:
    return message.state != "retracted" and message.role in EVIDENCE


def _settles(reading: Reading) -> bool:
    return reading.findings.extractor in (english.NAME, CALLER)
