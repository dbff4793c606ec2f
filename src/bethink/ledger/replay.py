"""Recreate every projection from the entries alone."""

from collections.abc import Sequence

from bethink.ledger import chain, messages, tombstones
from bethink.ledger.chain import Kind
from bethink.ledger.projection import Projection
from bethink.progress import Progress
from bethink.storage import schema
from bethink.storage.schema import entries
from bethink.storage.transaction import Transaction, batches


def replay(tx: Transaction, projections: Sequence[Projection], progress: Progress) -> None:
    for projection in projections:
        projection.clear(tx)
    tx.delete(schema.tombstones)
    for row in tx.walk(tx.select(entries).where(entries.c.kind == Kind.FORGETTING), entries):
        tombstones.lay(tx, chain.decode(row).payload["tombstones"])
    for rows in batches(tx.walk(tx.select(entries, "seq"), entries), 500):
        stored = list(messages.load(tx, (row.seq for row in rows)).values())
        for projection in projections:
            projection.add(tx, stored)
        progress("Replaying", rows[-1].seq, tx.head.seq)
    tx.start_epoch()
