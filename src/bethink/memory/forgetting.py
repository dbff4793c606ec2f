"""The verbs that destroy."""

from datetime import timedelta
from typing import Unpack

from bethink.forgetting.receipts import Receipt
from bethink.ledger.filters import Filters
from bethink.ledger.records import Ref
from bethink.memory.handle import Handle
from bethink.tracing import traced


@traced("bethink")
class ErasureVerbs(Handle):
    def forget(
        self,
        id: Ref | list[str] | list[int] | tuple[Ref, ...] | None = None,
        *,
        older_than: timedelta | str | None = None,
        all_scopes: bool = False,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> Receipt:
        """Destroy messages, by id or by filters, and all that came of them.

        Adding their ids again revives nothing.

        Args:
            id: One message or several. If any is not found, none is forgotten.
            older_than: Those said longer ago than this, such as "36h", "90d", "6w" or "2y".
            all_scopes: Apply the filters to every scope of the store.
            dry_run: Give the receipt, and change nothing.
            filters: Those of `recall`. All that are given must hold.
        """
        from bethink.forgetting import choosing, verbs  # late: no hook needs them

        choice = choosing.chosen(id, older_than, filters, self._engine.zone, all_scopes=all_scopes)
        return verbs.forget(self._engine, self._scope, choice, dry_run=dry_run)

    def erase(self) -> Receipt:
        """Destroy the whole scope."""
        from bethink.forgetting import verbs

        return verbs.erase(self._engine, self._scope)
