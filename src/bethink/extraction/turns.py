"""A message in its conversation."""

from collections.abc import Sequence
from dataclasses import dataclass

from bethink.ledger.findings import Claim, Findings
from bethink.ledger.records import StoredMessage


@dataclass(frozen=True)
class Turn:
    message: StoredMessage
    findings: Findings | None = None
    observed: Sequence[Claim] = ()
    """What its caller said that it means, even if it has been corrected since."""
