"""Project the ledger's findings into the tables of claims, events and entities.

The projection also queues each message that the built-in extractor has yet to read. A claim or an
event that several extractors found in one message is projected only once.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Table

from bethink.knowledge import events
from bethink.knowledge.beliefs import claims, half_life
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import extract_terms
from bethink.storage.db import schema
from bethink.storage.db.jobs import EXTRACTION
from bethink.storage.db.transaction import Select, Transaction
from bethink.storage.ledger import findings, messages, records
from bethink.storage.ledger.findings import (
    AGENT_EXTRACTOR,
    CALLER_EXTRACTOR,
    ENGLISH_EXTRACTOR,
    LLM_EXTRACTOR,
    Claim,
    ClaimKind,
    ExtractedEvent,
    Extraction,
    Findings,
)
from bethink.storage.ledger.projection import Rows, TableProjection
from bethink.storage.ledger.records import StoredMessage

EVIDENCE_ROLES = ("user", "tool")
"""The roles whose messages are extracted.

An assistant repeats, drafts and invents, so its words can be recalled but are never believed.
"""

# In this order, each of these only adds to what the other extractors found.
_SUPPLEMENTARY_EXTRACTORS = (AGENT_EXTRACTOR, LLM_EXTRACTOR)


class FindingsProjection(TableProjection):
    """The projection of each message's findings, and of the queue for the built-in extractor."""

    tables = (*claims.TABLES, *events.TABLES, *findings.TABLES, schema.unread, schema.enriched)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return the rows that each table should have for these messages."""
        return _table_rows(_deduplicate(findings.load_extractions(tx, stored)))

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        """Write the rows for these messages, and queue those that still need extraction."""
        extractions = self._insert_rows(tx, stored)
        EXTRACTION.add(tx, needing_extraction(stored, extractions))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Delete the rows and the jobs of these messages, and return the number of rows."""
        EXTRACTION.remove(tx, seqs)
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
        return super().clear(tx) + half_life.clear(tx)

    def _insert_rows(
        self, tx: Transaction, stored: Sequence[StoredMessage]
    ) -> Sequence[Extraction]:
        extractions = _deduplicate(findings.load_extractions(tx, stored))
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


def _table_rows(extractions: Sequence[Extraction]) -> dict[Table, Rows]:
    latest = only_current(extractions)
    enriched = {each.message.seq for each in latest if each.findings.extractor == LLM_EXTRACTOR}
    unread = {each.message.seq for each in latest if each.findings.unread} - enriched
    return {
        **claims.table_rows(extractions),
        **events.table_rows(extractions),
        **findings.table_rows(extractions),
        schema.unread: [{"seq": seq} for seq in sorted(unread)],
        schema.enriched: [{"seq": seq} for seq in sorted(enriched)],
    }


def _deduplicate(extractions: Sequence[Extraction]) -> list[Extraction]:
    """Remove the claims and events that another extractor also found in the same message.

    An agent's report adds to the findings of the rules, and an LLM adds to both. Neither can take a
    record away.
    """
    by_message = defaultdict(list)
    for extraction in extractions:
        by_message[extraction.message.seq].append(extraction)
    result = []
    for group in by_message.values():
        merged = [
            each for each in group if each.findings.extractor not in _SUPPLEMENTARY_EXTRACTORS
        ]
        for extractor in _SUPPLEMENTARY_EXTRACTORS:
            for extra in (each for each in group if each.findings.extractor == extractor):
                known = [each.findings for each in merged if each.known_until == extra.known_until]
                merged.append(replace(extra, findings=_without_known(extra.findings, known)))
        result += merged
    return sorted(result, key=lambda extraction: extraction.entry)


def _without_known(extra: Findings, known: Sequence[Findings]) -> Findings:
    known_claims = [claim for found in known for claim in found.claims]
    known_events = [event for found in known for event in found.events]
    return replace(
        extra,
        claims=[c for c in extra.claims if not any(_covers_claim(k, c) for k in known_claims)],
        events=[e for e in extra.events if not any(_covers_event(k, e) for k in known_events)],
    )


def _covers_claim(known: Claim, extra: Claim) -> bool:
    """Return whether a known claim makes an extra one redundant.

    A plain statement does not cover a change or a correction to the same value. Either of those
    starts the belief afresh, so the two claims are not counted as double evidence.
    """
    subjects = {(entity_key(claim.entity), claim.attribute) for claim in (known, extra)}
    if len(subjects) > 1 or not _one_contains_other(known.value, extra.value):
        return False
    if not known.value:
        return extra.kind == ClaimKind.ENDING
    says_more = known.kind == ClaimKind.STATEMENT and extra.kind in (
        ClaimKind.CHANGE,
        ClaimKind.CORRECTION,
    )
    return not (says_more and entity_key(known.value) == entity_key(extra.value))


def _covers_event(known: ExtractedEvent, extra: ExtractedEvent) -> bool:
    return (
        entity_key(known.agent) == entity_key(extra.agent)
        and _one_contains_other(known.action, extra.action)
        and _one_contains_other(known.patient, extra.patient)
    )


def _one_contains_other(first: str, second: str) -> bool:
    """Return whether one phrase includes the other, as "a research chemist" does "chemist"."""
    first_terms, second_terms = (
        set(extract_terms(each)) - word_set("function") for each in (first, second)
    )
    return first_terms <= second_terms or second_terms <= first_terms
