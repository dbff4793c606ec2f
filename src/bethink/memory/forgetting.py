"""The verbs that destroy."""

from datetime import timedelta
from typing import Unpack

from bethink.errors import InputError
from bethink.forgetting import choosing, verbs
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
        engine, filter = self._engine, choosing.chosen(older_than, filters, self._engine.zone)
        if not isinstance(all_scopes, bool):  # "false" is true
            raise InputError(f"all_scopes must be True or False, not {all_scopes!r:.40}.")
        if id is not None:
            if filter or all_scopes:
                raise InputError("Ids take no filter, and belong to one scope. Give them alone.")
            refs = id if isinstance(id, list | tuple) else [id]
            return verbs.forget_named(engine, self._scope, refs, dry_run=dry_run)
        if not filter:
            raise InputError(
                "Nothing was named to forget. Give an id, or a filter such as an age or a session. "
                "For a whole scope, use `erase`."
            )
        if all_scopes:
            return verbs.forget_everywhere(engine, filter, dry_run=dry_run)
        return verbs.forget_matching(engine, self._scope, filter, dry_run=dry_run)

    def erase(self) -> Receipt:
        """Destroy the whole scope."""
        return verbs.erase(self._engine, self._scope)
