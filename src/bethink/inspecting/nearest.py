"""Beliefs from a bounded number of claims, so that an often-told fact costs a page no more."""

from collections.abc import Collection, Iterable

from bethink.semantic import claims
from bethink.semantic.claims import Heard
from bethink.semantic.entities import Group
from bethink.semantic.knowledge import Knowledge
from bethink.storage import schema
from bethink.storage.transaction import Row, Select, Transaction

MOST_CLAIMS = 100
_LATER = 20  # of them may be said after the moment, since people tell of a change afterwards

_CLAIM = schema.claims.c


class Nearest(Knowledge):
    """Of an attribute with over `MOST_CLAIMS`, it reads those said nearest to a moment."""

    def __init__(self, tx: Transaction, moment: int) -> None:
        super().__init__(tx)
        self._moment = moment
        self.abridged: set[tuple[Group, str]] = set()

    def _claims(self, group: Group, names: Collection[str]) -> Iterable[Heard]:
        if not names:
            return ()
        own = claims.standing_rows(self.tx).where(_CLAIM.entity.in_(group.keys))
        rows = self._if_few(own.where(_CLAIM.attribute.in_(names)))
        if rows is None:
            rows = [row for name in names for row in self._of(own, group, name)]
        return map(claims.heard, rows)

    def _of(self, own: Select, group: Group, name: str) -> list[Row]:
        these = own.where(_CLAIM.attribute == name)
        if (rows := self._if_few(these)) is not None:
            return rows
        self.abridged.add((group, name))
        later = these.where(_CLAIM.said > self._moment).order_by(_CLAIM.said, _CLAIM.seq)
        rows = list(self.tx.all(later.limit(_LATER)))
        earlier = these.where(_CLAIM.said <= self._moment)
        latest = earlier.order_by(_CLAIM.said.desc(), _CLAIM.seq.desc())
        return [*rows, *self.tx.all(latest.limit(MOST_CLAIMS - len(rows)))]

    def _if_few(self, statement: Select) -> list[Row] | None:
        rows = self.tx.all(statement.limit(MOST_CLAIMS + 1))
        return list(rows) if len(rows) <= MOST_CLAIMS else None
