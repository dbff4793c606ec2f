"""The projection of findings into claims, events and entities. It queues what has not been read."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sqlalchemy import Table

from bethink.knowledge import events
from bethink.knowledge.beliefs import claims, half_life
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import terms
from bethink.storage.db import schema
from bethink.storage.db.jobs import EXTRACTION
from bethink.storage.db.transaction import Select, Transaction
from bethink.storage.ledger import findings, messages, records
from bethink.storage.ledger.findings import (
    AGENT,
    CALLER,
    ENGLISH,
    MODEL,
    Claim,
    Effect,
    Findings,
    Occurrence,
    Reading,
)
from bethink.storage.ledger.projection import Rows, Tabular
from bethink.storage.ledger.records import StoredMessage

# MERGED extraction/overlap: What two extractors both found in a message counts once.

_ADDING = (AGENT, MODEL)


def distinct(readings: Sequence[Reading]) -> list[Reading]:
    """An agent's report adds to the rules' findings, and a model to both. Neither takes one away.

    Where two have a record, the later is left out. It stays only if it knows a plain statement
    for a change or a correction: either starts the belief afresh, so the two do not add up.
    """
    by_message = defaultdict(list)
    for each in readings:
        by_message[each.message.seq].append(each)
    found = []
    for some in by_message.values():
        kept = [each for each in some if each.findings.extractor not in _ADDING]
        for adding in (e for name in _ADDING for e in some if e.findings.extractor == name):
            beside = [each.findings for each in kept if each.known_until == adding.known_until]
            kept.append(replace(adding, findings=_beyond(adding.findings, beside)))
        found += kept
    return sorted(found, key=lambda each: each.entry)


def _beyond(modelled: Findings, ruled: Sequence[Findings]) -> Findings:
    claims = [claim for each in ruled for claim in each.claims]
    events = [event for each in ruled for event in each.events]
    return replace(
        modelled,
        claims=[c for c in modelled.claims if not any(_has_claim(each, c) for each in claims)],
        events=[e for e in modelled.events if not any(_has_event(each, e) for each in events)],
    )


def _has_claim(ruled: Claim, modelled: Claim) -> bool:
    subjects = {(entity_key(each.entity), each.attribute) for each in (ruled, modelled)}
    if len(subjects) > 1 or not _alike(ruled.value, modelled.value):
        return False
    if not ruled.value:
        return modelled.kind == Effect.ENDING
    is_news = ruled.kind == Effect.STATEMENT and modelled.kind in (Effect.CHANGE, Effect.CORRECTION)
    return not (is_news and entity_key(ruled.value) == entity_key(modelled.value))


def _has_event(ruled: Occurrence, modelled: Occurrence) -> bool:
    return (
        entity_key(ruled.agent) == entity_key(modelled.agent)
        and _alike(ruled.action, modelled.action)
        and _alike(ruled.patient, modelled.patient)
    )


def _alike(first: str, second: str) -> bool:
    """One says no more than the other: "chemist" and "a research chemist"."""
    ours, theirs = (set(terms(each)) - word_set("function") for each in (first, second))
    return ours <= theirs or theirs <= ours


# MERGED extraction/projection: The projection of findings into claims, events and entities. It queues what has not been read.

EVIDENCE = ("user", "tool")
"""An assistant repeats, drafts and invents. Its words are recalled, and never believed."""


class Facts(Tabular):
    tables = (*claims.TABLES, *events.TABLES, *findings.TABLES, schema.unread, schema.enriched)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        return _rows(distinct(findings.load(tx, stored)))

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
        return super().clear(tx) + half_life.clear(tx)

    def _derive(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Sequence[Reading]:
        readings = distinct(findings.load(tx, stored))
        for table, rows in _rows(readings).items():
            tx.insert(table, rows)
        standing = (each for each in readings if each.known_until is None)
        half_life.account(tx, [heard for each in standing for heard in claims.heard_in(each)], 1)
        return readings

    def _discard(self, tx: Transaction, seqs: Sequence[int]) -> int:
        half_life.account(tx, claims.in_messages(tx, seqs), -1)
        return super().drop(tx, seqs)


def is_evidence(message: StoredMessage) -> bool:
    is_said = message.state != "retracted" and message.kind not in records.GENERATED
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
        **claims.table_rows(readings),
        **events.table_rows(readings),
        **findings.table_rows(readings),
        schema.unread: [{"seq": seq} for seq in sorted(unread)],
        schema.enriched: [{"seq": seq} for seq in sorted(enriched)],
    }


def count_unread(tx: Transaction) -> int:
    """Count the messages that no extractor could read, such as those in other languages."""
    return tx.count(schema.unread)


def count_enriched(tx: Transaction) -> int:
    """Count the messages that an LLM has read."""
    return tx.count(schema.enriched)


def enriched_seqs(tx: Transaction) -> Select:
    """Return a subquery for the messages that an LLM has read."""
    return tx.select(schema.enriched, "seq")
