"""Knowledge that outlives its transaction, and gives up only what later entries touch."""

from collections.abc import Collection

from sqlalchemy import bindparam

from bethink.ledger.chain import Kind
from bethink.semantic.entities import Entities
from bethink.semantic.knowledge import Knowledge
from bethink.storage.schema import claims, entries
from bethink.storage.transaction import Transaction, scoped

_MOST_FOLLOWED = 256  # entries; after more, little would be left

_SINCE = (
    scoped(entries, "kind", "target")
    .where(entries.c.seq > bindparam("after"), entries.c.kind != Kind.MESSAGE)
    .limit(_MOST_FOLLOWED)
)
_READINGS = scoped(entries, "target").where(entries.c.kind == Kind.EXTRACTION)


class Following(Knowledge):
    def follow(self, tx: Transaction) -> bool:
        """Go on in a later transaction of the same epoch. If false, this is of no more use."""
        after = self.tx.head.seq
        self.tx = self.entities.tx = tx
        new = tx.all(_SINCE, after=after) if tx.head.seq != after else []
        if not new:
            return True
        if len(new) == _MOST_FOLLOWED or any(row.kind != Kind.EXTRACTION for row in new):
            return False
        seqs = {row.target for row in new}
        is_first = len(list(tx.among(_READINGS, entries.c.target, seqs))) == len(seqs)
        if not is_first or not self.entities.agrees(Entities(tx), seqs):
            return False
        told = tx.among(scoped(claims, "attribute"), claims.c.seq, seqs)
        self._drop(seqs, {row.attribute for row in told})
        return True

    def _drop(self, seqs: Collection[int], names: set[str]) -> None:
        def depends(name: str) -> bool:
            opposite, coupled = self.vocabulary[name].opposite, self.vocabulary.coupled_to(name)
            return not names.isdisjoint((name, opposite, *coupled))

        for seq in seqs:
            self._told.pop(seq, None)
        self._half_lives = {n: days for n, days in self._half_lives.items() if n not in names}
        self._listed = {g: listed for g, listed in self._listed.items() if names <= set(listed)}
        self._heard = {key: heard for key, heard in self._heard.items() if key[1] not in names}
        self._closing = {key: heard for key, heard in self._closing.items() if key[1] not in names}
        self._subjects = {key: each for key, each in self._subjects.items() if not depends(key[1])}
        self._parts = {key: each for key, each in self._parts.items() if not depends(key[1])}
