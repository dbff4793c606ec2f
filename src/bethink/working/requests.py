"""What a read asks for, and which messages it may see."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from bethink.errors import InputError
from bethink.language.date_order import Order
from bethink.language.times import microseconds
from bethink.ledger.filters import Filter
from bethink.semantic.knowledge import Knowledge
from bethink.storage.transaction import Transaction
from bethink.working.arrays import Bools
from bethink.working.index import Index
from bethink.working.topics import Clock


@dataclass(frozen=True)
class Request:
    text: str
    scopes: Sequence[str]
    """The reader's own scope comes first."""
    filter: Filter
    now: datetime
    wait: bool
    as_of: datetime | None = None
    without: frozenset[str] = frozenset()
    """Any of "beliefs", "decay" and "coupling", for measuring what each is worth."""
    date_order: Order | None = None
    """The order of day and month, where the text does not show one."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")

    @property
    def clock(self) -> Clock:
        return Clock(microseconds(self.as_of or self.now), hides=self.as_of is not None)

    def allowed(self, tx: Transaction, index: Index) -> Bools:
        """System messages are never evidence, unless a filter asks for them by role."""
        known = index.messages.values
        allowed: Bools = ~known["by_system"] | self.filter.names_roles
        if self.filter:
            allowed &= np.isin(known["seq"], list(self.filter.seqs(tx)))
        if self.as_of:
            allowed &= known["at"] <= microseconds(self.as_of)
        return allowed

    def knowledge(self, tx: Transaction, index: Index) -> AbstractContextManager[Knowledge]:
        """From the messages that it may see."""
        if not self.filter and not self.without:
            return index.kept.knowledge(tx)
        among = set(self.filter.seqs(tx)) if self.filter else None
        return nullcontext(Knowledge(tx, among=among, without=self.without))
