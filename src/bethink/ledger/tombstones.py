"""Opaque marks of forgotten ids, so that importing the same file again revives nothing."""

import hmac
from collections.abc import Iterable, Mapping

from bethink.storage.schema import entries, tombstones
from bethink.storage.transaction import Transaction


def marks(tx: Transaction, ids: Iterable[str]) -> dict[str, str]:
    """Keyed by the scope's first hash, so that one id has unrelated marks in two scopes."""
    first = tx.first(tx.select(entries, "hash").where(entries.c.seq == 1))
    key = first.hash if first else b""
    return {id: hmac.digest(key, id.encode(), "sha256")[:16].hex() for id in ids}


def lay(tx: Transaction, seqs_by_mark: Mapping[str, int]) -> None:
    tx.insert(tombstones, ({"mark": mark, "seq": seq} for mark, seq in seqs_by_mark.items()))


def find(tx: Transaction, ids: Iterable[str]) -> dict[str, int]:
    """Those of the ids that were forgotten, with the numbers that they had."""
    if tx.first(tx.select(tombstones)) is None:
        return {}
    by_mark = {mark: id for id, mark in marks(tx, ids).items()}
    rows = tx.among(tx.select(tombstones), tombstones.c.mark, by_mark)
    return {by_mark[row.mark]: row.seq for row in rows}
