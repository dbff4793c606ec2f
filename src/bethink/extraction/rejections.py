"""The records that extractors gave and their quotes did not support."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from bethink.ledger import chain, findings, messages
from bethink.ledger.chain import Kind
from bethink.ledger.records import Ref
from bethink.storage.schema import entries
from bethink.storage.transaction import Transaction


@dataclass(frozen=True)
class Rejection:
    message_id: str
    seq: int
    extractor: str
    """The model's name, "english" for the built-in extractor, or "agent" for a caller's report."""
    reason: str
    record: Mapping[str, Any]
    """The claim or the event, with the quote that was offered for it."""


def find(tx: Transaction, of: Ref | None) -> list[Rejection]:
    """Those of one message, or all in the order of their messages."""
    found = tx.select(entries).where(chain.KEPT, entries.c.kind == Kind.EXTRACTION)
    if of is not None:
        found = found.where(entries.c.target == messages.resolve(tx, of))
    seqs = {
        row.target for row in tx.walk(found, entries) if "rejected" in chain.decode(row).payload
    }
    return of_messages(tx, seqs)


def of_messages(
    tx: Transaction, seqs: Iterable[int], within: Container[int] | None = None
) -> list[Rejection]:
    """With `within`, only those that these entries tell of."""
    return [
        Rejection(
            message_id=reading.message.id,
            seq=reading.message.seq,
            extractor=reading.findings.model or reading.findings.extractor,
            reason=each["reason"],
            record={name: value for name, value in each.items() if name != "reason"},
        )
        for reading in findings.load(tx, list(messages.load(tx, seqs).values()))
        for each in reading.findings.rejected
        if reading.known_until is None and (within is None or reading.entry in within)
    ]
