"""The verbs that finish pending work, check a scope, and derive its records anew."""

from bethink.auditing.records import Audit
from bethink.ledger import verification
from bethink.ledger.records import Verification
from bethink.memory.handle import Handle
from bethink.tracing import traced
from bethink.working.records import Status


@traced("bethink")
class UpkeepVerbs(Handle):
    def settle(self, *, local: bool = False) -> Status:
        """Finish pending work. What cannot be done is kept.

        Args:
            local: Leave the LLM's work.
        """
        return self._engine.settle(self._scope, local=local)

    def retry(self) -> Status:
        """Give failed work its attempts again, and settle."""
        return self._engine.retry(self._scope)

    def status(self) -> Status:
        return self._engine.status(self._scope)

    def verify(self, head: str | None = None) -> Verification:
        """Check the hash chain, and that it still holds the `head` of an earlier check."""
        with self._engine.database.read(self._scope) as tx:
            return verification.verify(tx, head, self._engine.progress)

    def audit(self, *, repair: bool = False, all_scopes: bool = False) -> Audit:
        """Check nine invariants, and change nothing. With `repair`, restore what the ledger can."""
        from bethink.auditing import auditor  # late: no hook needs it

        return auditor.audit(self._engine, self._own_or_all(all_scopes), repair=repair)

    def rebuild(self) -> Status:
        """Recreate the index, events and beliefs from the ledger, with this Memory's encoder."""
        return self._engine.rebuild(self._scope)

    def reembed(self, *, all_scopes: bool = False) -> int:
        """Change to this Memory's encoder. Gives how many messages are now queued for it.

        It returns at once. Recall goes on by keywords until `settle` or a worker has done them.
        """
        return self._engine.embedder.change_over(self._own_or_all(all_scopes))

    def reextract(self) -> int:
        """Read every message again with this version's extractor. Gives how many now differ."""
        return self._engine.reextract(self._scope)

    def _own_or_all(self, all_scopes: bool) -> list[str]:
        return self._engine.database.every_scope() if all_scopes else [self._scope]
