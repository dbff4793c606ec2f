"""The one exception to append-only: destroy what was said, and all that came of it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bethink.storage import usage
from bethink.storage.db import schema
from bethink.storage.db.schema import entries
from bethink.storage.db.transaction import MAX_PARAMETERS, Head, Transaction, batches
from bethink.storage.ledger import chain, findings, links, messages
from bethink.storage.ledger.chain import Entry, Kind
from bethink.storage.ledger.projection import Projection, reproject


class Doomed(NamedTuple):
    messages: list[int]
    entries: list[int]
    """Those of the messages, those about them, and the findings that draw on them."""
    to_read_again: list[int]
    """The messages whose findings those were."""


def doomed(tx: Transaction, chosen: Collection[int]) -> Doomed:
    """What goes with these messages. It only reads."""
    seqs = sorted(links.with_dependents(tx, chosen))
    kept = tx.select(entries, "seq").where(chain.KEPT)
    forgotten = [row.seq for row in tx.among(kept, entries.c.seq, seqs)]
    about = (row.seq for row in tx.among(kept, entries.c.target, forgotten))
    leaning = findings.leaning_on(tx, forgotten)
    return Doomed(forgotten, sorted({*forgotten, *about, *leaning}), list(leaning.values()))


def forget(tx: Transaction, going: Doomed, projections: Sequence[Projection]) -> int:
    """Empty the entries, and append one that says so. Their digests stay, so the chain holds.

    Gives the number of derived rows that went.
    """
    if not going.messages:
        return 0
    catalogue = tx.select(schema.messages, "id", "seq")
    found = {row.id: row.seq for row in tx.among(catalogue, schema.messages.c.seq, going.messages)}
    empty(tx, going.entries)
    marks = {mark: found[id] for id, mark in messages.marks(tx, found).items()}
    chain.append(tx, [Entry(Kind.FORGETTING, {"destroyed": going.entries, "tombstones": marks})])
    messages.lay(tx, marks)
    derived = sum(projection.drop(tx, going.messages) for projection in projections)
    reproject(tx, going.to_read_again, projections)
    return derived


def empty(tx: Transaction, seqs: Sequence[int]) -> None:
    for some in batches(seqs, MAX_PARAMETERS):
        tx.update(entries, entries.c.seq.in_(some), payload=None, salt=None)
    tx.start_epoch(destroying=True)


def erase(tx: Transaction, projections: Sequence[Projection]) -> tuple[int, int, int]:
    """Leave an empty chain and no row at all: a scope's name is often a person's.

    Gives the numbers of messages, of entries and of derived rows.
    """
    messages = tx.count(entries, entries.c.kind == Kind.MESSAGE, chain.KEPT)
    derived = sum(projection.clear(tx) for projection in projections)
    derived += tx.delete(schema.tombstones) + usage.clear(tx)
    counts = messages, tx.delete(entries), derived
    tx.destroys_data |= any(counts)
    tx.set_head(**vars(Head()))
    return counts
