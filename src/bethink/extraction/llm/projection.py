"""The queue of messages that a model is to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bethink.extraction.projection import EVIDENCE, is_evidence
from bethink.ledger import findings, messages
from bethink.ledger.findings import CALLER, MODEL
from bethink.ledger.records import StoredMessage
from bethink.storage import schema
from bethink.storage.jobs import ENRICHMENT, LLM_FAILED
from bethink.storage.transaction import Transaction, batches

UNTOLD = "The error was dropped, in case it quoted a revised or forgotten message."


@dataclass(frozen=True)
class Enrichment:
    """Only a `Memory` with an LLM queues anything, so that no old history is paid for unasked."""

    has_llm: bool

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        if self.has_llm:
            ENRICHMENT.add(tx, _still_to_read(tx, stored))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """A caller's own model may have quoted any message of a batch in its error."""
        ENRICHMENT.remove(tx, seqs)
        if seqs:
            ENRICHMENT.refund(tx)  # while the errors still tell which attempts count
            known = schema.jobs.c
            failed = (known.kind == ENRICHMENT.kind, known.error.is_not(None))
            tx.update(schema.jobs, *failed, error=LLM_FAILED + UNTOLD)
            if tx.head.paused:
                tx.set_head(paused=UNTOLD)
        return 0

    def clear(self, tx: Transaction) -> int:
        ENRICHMENT.clear(tx)
        return 0


def unenriched(tx: Transaction) -> Iterator[int]:
    """The messages that no model has read, whether they are queued or not."""
    known, done = schema.messages.c, tx.select(schema.enriched, "seq")
    open_ = tx.select(schema.messages, "seq").where(known.role.in_(EVIDENCE))
    for rows in batches(tx.walk(open_.where(known.seq.not_in(done)), schema.messages), 256):
        yield from _still_to_read(tx, list(messages.load(tx, (r.seq for r in rows)).values()))


def _still_to_read(tx: Transaction, stored: Sequence[StoredMessage]) -> list[int]:
    """A caller's observation needs no reading, even once its words are corrected."""
    done = {
        each.message.seq
        for each in findings.load(tx, stored)
        if each.findings.extractor == CALLER
        or (each.findings.extractor == MODEL and each.known_until is None)
    }
    return [each.seq for each in stored if is_evidence(each) and each.seq not in done]
