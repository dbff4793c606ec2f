"""Which findings draw on the words of another message, and so must share its fate."""

from collections.abc import Iterable

from bethink.ledger.findings import Reading
from bethink.storage.schema import premises
from bethink.storage.transaction import Transaction


def rows(readings: Iterable[Reading]) -> list[dict[str, object]]:
    return [
        {"seq": reading.message.seq, "entry": reading.entry, "premise": premise}
        for reading in readings
        for premise in reading.findings.premises
    ]


def leaning_on(tx: Transaction, seqs: Iterable[int]) -> dict[int, int]:
    """The entries that draw on these messages, each with the message that it is about."""
    statement = tx.select(premises, "entry", "seq")
    return {row.entry: row.seq for row in tx.among(statement, premises.c.premise, seqs)}
