"""The one exception to append-only: destroy what was said, and all that came of it."""

from collections.abc import Sequence

from bethink.ledger import chain, premises, tombstones
from bethink.ledger.chain import Entry, Kind
from bethink.ledger.projection import Projection, reproject
from bethink.ledger.records import Receipt
from bethink.storage import schema
from bethink.storage.schema import entries
from bethink.storage.transaction import Head, Transaction


def forget(tx: Transaction, seqs: Sequence[int], projections: Sequence[Projection]) -> Receipt:
    """Empty the entries, and append one that says so. Their digests stay, so the chain holds."""
    catalogue = tx.select(schema.messages, "id", "seq")
    found = {row.id: row.seq for row in tx.among(catalogue, schema.messages.c.seq, seqs)}
    kept = tx.select(entries, "seq").where(chain.KEPT)
    forgotten = [row.seq for row in tx.among(kept, entries.c.seq, seqs)]
    if not forgotten:
        return Receipt(0, 0, 0)
    about = (row.seq for row in tx.among(kept, entries.c.target, seqs))
    leaning = premises.leaning_on(tx, forgotten)
    destroyed = sorted({*forgotten, *about, *leaning})
    empty(tx, destroyed)
    marks = {mark: found[id] for id, mark in tombstones.marks(tx, found).items()}
    chain.append(tx, [Entry(Kind.FORGETTING, {"destroyed": destroyed, "tombstones": marks})])
    tombstones.lay(tx, marks)
    derived = sum(projection.drop(tx, forgotten) for projection in projections)
    reproject(tx, leaning.values(), projections)
    tx.start_epoch()
    return Receipt(len(forgotten), len(destroyed), derived)


def empty(tx: Transaction, seqs: Sequence[int]) -> None:
    for seq in seqs:
        tx.update(entries, entries.c.seq == seq, payload=None, salt=None)


def erase(tx: Transaction, projections: Sequence[Projection]) -> Receipt:
    """Leave an empty chain and no row at all: a scope's name is often a person's."""
    messages = tx.count(entries, entries.c.kind == Kind.MESSAGE, chain.KEPT)
    derived = sum(projection.clear(tx) for projection in projections)
    derived += tx.delete(schema.tombstones) + tx.delete(schema.usage)
    receipt = Receipt(messages, tx.delete(entries), derived)
    tx.set_head(**vars(Head()))
    return receipt
