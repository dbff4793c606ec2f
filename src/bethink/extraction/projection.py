"""Project the ledger's findings into the tables of claims, events and entities.

The projection also queues each message that the built-in extractor has yet to read. Where several
extractors have read a message, `reconcile` decides what is projected.
"""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import Table

from bethink.extraction.reconcile import reconcile
from bethink.knowledge import events, notes
from bethink.knowledge.beliefs import claims, half_life
from bethink.storage.db import schema
from bethink.storage.db.jobs import EXTRACTION, REREADING
from bethink.storage.db.transaction import Select, Transaction
from bethink.storage.ledger import findings, messages, records
from bethink.storage.ledger.findings import (
    CALLER_EXTRACTOR,
    ENGLISH_EXTRACTOR,
    ENGLISH_VERSION,
    LLM_EXTRACTOR,
    Extraction,
)
from bethink.storage.ledger.projection import Rows, TableProjection
from bethink.storage.ledger.records import StoredMessage

EVIDENCE_ROLES = ("user", "tool")
"""The roles whose messages are extracted.

An assistant repeats, drafts and invents, so its words can be recalled but are never believed.
"""


class FindingsProjection(TableProjection):
    """The projection of each message's findings, and of the queue for the built-in extractor."""

    tables = (
        *claims.TABLES,
        *events.TABLES,
        *notes.TABLES,
        *findings.TABLES,
        schema.unread,
        schema.enriched,
    )

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return the rows that each table should have for these messages."""
        return _table_rows(reconcile(findings.load_extractions(tx, stored)))

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        """Write the rows for these messages, and queue those that still need extraction."""
        extractions = self._insert_rows(tx, stored)
        EXTRACTION.add(tx, needing_extraction(stored, extractions))
        REREADING.add(tx, _needing_rereading(extractions))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Delete the rows and the jobs of these messages, and return the number of rows."""
        EXTRACTION.remove(tx, seqs)
        REREADING.remove(tx, seqs)
        return self._delete_rows(tx, seqs)

    def refresh(self, tx: Transaction, seqs: Iterable[int]) -> None:
        """Rewrite the rows of messages that have new findings.

        The queue is left alone, so a job that another extractor has yet to do keeps its lease.
        """
        stored = messages.load(tx, set(seqs))
        self._delete_rows(tx, list(stored))
        self._insert_rows(tx, list(stored.values()))

    def clear(self, tx: Transaction) -> int:
        """Delete all of the scope's rows and jobs, and return the number of rows."""
        EXTRACTION.clear(tx)
        REREADING.clear(tx)
        return super().clear(tx) + half_life.clear(tx)

    def _insert_rows(
        self, tx: Transaction, stored: Sequence[StoredMessage]
    ) -> Sequence[Extraction]:
        extractions = reconcile(findings.load_extractions(tx, stored))
        for table, rows in _table_rows(extractions).items():
            tx.insert(table, rows)
        new_claims = [
            claim
            for each in only_current(extractions)
            for claim in claims.extract_stored_claims(each)
        ]
        half_life.update_fits(tx, new_claims, 1)
        return extractions

    def _delete_rows(self, tx: Transaction, seqs: Sequence[int]) -> int:
        half_life.update_fits(tx, claims.load_message_claims(tx, seqs), -1)
        return super().drop(tx, seqs)


def is_evidence(message: StoredMessage) -> bool:
    """Return whether claims and events may be extracted from a message."""
    return (
        message.state != "retracted"
        and message.kind not in records.GENERATED_KINDS
        and message.role in EVIDENCE_ROLES
    )


def only_current(extractions: Iterable[Extraction]) -> list[Extraction]:
    """Return the extractions that have not been superseded."""
    return [extraction for extraction in extractions if extraction.known_until is None]


def needing_extraction(
    stored: Sequence[StoredMessage], extractions: Sequence[Extraction]
) -> list[int]:
    """Return the sequence numbers of the messages that the built-in extractor has yet to read."""
    done = {
        extraction.message.seq
        for extraction in only_current(extractions)
        if extraction.findings.extractor in (ENGLISH_EXTRACTOR, CALLER_EXTRACTOR)
    }
    return [message.seq for message in stored if is_evidence(message) and message.seq not in done]


def count_unread(tx: Transaction) -> int:
    """Count the messages that no extractor could read, such as those in other languages."""
    return tx.count(schema.unread)


def count_enriched(tx: Transaction) -> int:
    """Count the messages that an LLM has read."""
    return tx.count(schema.enriched)


def enriched_seqs(tx: Transaction) -> Select:
    """Return a subquery for the messages that an LLM has read."""
    return tx.select(schema.enriched, "seq")


def _needing_rereading(extractions: Sequence[Extraction]) -> list[int]:
    """Return the messages that an earlier version of the built-in extractor read."""
    return [
        each.message.seq
        for each in only_current(extractions)
        if each.findings.extractor == ENGLISH_EXTRACTOR and each.findings.version < ENGLISH_VERSION
    ]


def _table_rows(extractions: Sequence[Extraction]) -> dict[Table, Rows]:
    latest = only_current(extractions)
    enriched = {each.message.seq for each in latest if each.findings.extractor == LLM_EXTRACTOR}
    unread = {each.message.seq for each in latest if each.findings.unread} - enriched
    return {
        **claims.table_rows(extractions),
        **events.table_rows(extractions),
        **notes.table_rows(extractions),
        **findings.table_rows(extractions),
        schema.unread: [{"seq": seq} for seq in sorted(unread)],
        schema.enriched: [{"seq": seq} for seq in sorted(enriched)],
    }
