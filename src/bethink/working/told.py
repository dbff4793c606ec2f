"""Note in an index which messages state a fact, and the days of the events that they tell of."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink.ledger.chain import Kind
from bethink.storage.schema import claims, entries, events
from bethink.storage.transaction import Transaction


def read(tx: Transaction, messages: NDArray[Any], *, after: int) -> None:
    """For those of `Index.messages` that an extractor has read since the entry `after`."""
    claimed = tx.select(claims, "seq").where(claims.c.known_until.is_(None), ~claims.c.closes)
    spans = tx.select(events, "seq", "first_day", "last_day")
    told = messages[["has_claim", "has_event", "first_day", "last_day"]]
    if after:
        new = tx.select(entries, "target").where(entries.c.seq > after)
        targets = {seq for (seq,) in tx.all(new.where(entries.c.kind == Kind.EXTRACTION))}
        told[np.isin(messages["seq"], list(targets))] = (False, False, 0, 0)
        stated = list(tx.among(claimed, claims.c.seq, targets))
        dated = list(tx.among(spans, events.c.seq, targets))
    else:
        stated, dated = list(tx.all(claimed)), list(tx.all(spans))
    told["has_claim"][np.isin(messages["seq"], [seq for (seq,) in stated])] = True
    found = np.array(list(map(tuple, dated)), np.int64).reshape(-1, 3)
    found = found[np.isin(found[:, 0], messages["seq"])]
    found = found[np.argsort(found[:, 1], kind="stable")]
    seqs, earliest = np.unique(found[:, 0], return_index=True)
    at = messages["seq"].searchsorted(seqs)
    told["has_event"][at] = True
    told["first_day"][at], told["last_day"][at] = found[earliest, 1:].T
