"""A message in its conversation."""

from dataclasses import dataclass

from bethink.ledger.findings import Findings
from bethink.ledger.records import StoredMessage


@dataclass(frozen=True)
class Turn:
    message: StoredMessage
    findings: Findings | None = None
