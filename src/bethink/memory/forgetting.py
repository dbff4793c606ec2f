"""The verbs that destroy."""

from typing import Unpack

from bethink.forgetting import choosing
from bethink.forgetting.receipts import Receipt
from bethink.ledger.records import Ref
from bethink.memory.handle import Handle
from bethink.tracing import traced


@traced("bethink")
class ErasureVerbs(Handle):
    def forget(
        self,
        id: Ref | list[str] | list[int] | tuple[Ref, ...] | None = None,
        *,
        all_scopes: bool = False,
        dry_run: bool = False,
        **filters: Unpack[choosing.ForgetFilters],
    ) -> Receipt:
        """Destroy messages, by id or by filters, and all that came of them.

        A direct reply that repeats their words is retracted. Adding their ids again revives
        nothing.

        Args:
            id: One message or several. If any is not found, none is forgotten.
            all_scopes: Apply the filters to every scope of the store.
            dry_run: Give the receipt, and change nothing.
            filters: Those of `recall`, and `older_than`. All that are given must hold. Names must
                match exactly, and a filter that is None is refused.
            older_than: Those said longer ago than this, such as "36h", "90d", "6w" or "2y", and
                not used since.
        """
        from bethink.forgetting import verbs  # late: no hook needs it

        choice = choosing.chosen(id, filters, self._engine.zone, all_scopes=all_scopes)
        return verbs.forget(self._engine, self._scope, choice, dry_run=dry_run)

    def erase(self) -> Receipt:
        """Destroy the whole scope."""
        from bethink.forgetting import verbs

        return verbs.erase(self._engine, self._scope)
