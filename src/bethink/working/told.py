"""Note in an index which messages state a fact or a wish, and the days of their events."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bethink.ledger.chain import Kind
from bethink.storage.schema import claims, entries, events
from bethink.storage.transaction import Transaction
from bethink.working.arrays import Ints

_WISHES = ("instructions", "likes", "dislikes")


def read(tx: Transaction, messages: NDArray[Any], *, after: int) -> None:
    """For those of `Index.messages` that an extractor has read since the entry `after`."""
    claimed = tx.select(claims, "seq", "attribute").where(
        claims.c.known_until.is_(None), ~claims.c.closes
    )
    spans = tx.select(events, "seq", "first_day", "last_day")
    told = messages[["has_claim", "has_wish", "has_event", "first_day", "last_day"]]
    if after:
        new = tx.select(entries, "target").where(entries.c.seq > after)
        targets = {seq for (seq,) in tx.all(new.where(entries.c.kind == Kind.EXTRACTION))}
        told[_among(messages, list(targets))] = (False, False, False, 0, 0)
        stated = list(tx.among(claimed, claims.c.seq, targets))
        dated = list(tx.among(spans, events.c.seq, targets))
    else:
        stated, dated = list(tx.all(claimed)), list(tx.all(spans))
    told["has_claim"][_among(messages, [seq for seq, _ in stated])] = True
    told["has_wish"][_among(messages, [seq for seq, name in stated if name in _WISHES])] = True
    found = np.array(list(map(tuple, dated)), np.int64).reshape(-1, 3)
    found = found[np.argsort(found[:, 1], kind="stable")]
    seqs, earliest = np.unique(found[:, 0], return_index=True)
    at = _among(messages, seqs)
    told["has_event"][at] = True
    days = found[earliest[seqs.searchsorted(messages["seq"][at])], 1:]
    told["first_day"][at], told["last_day"][at] = days.T


def _among(messages: NDArray[Any], seqs: ArrayLike) -> Ints:
    """The positions of those that the index has, without a pass over all its messages."""
    wanted = np.asarray(seqs, np.int64)
    starts = messages["seq"].searchsorted(wanted)
    return starts[messages["seq"].searchsorted(wanted, "right") > starts]
