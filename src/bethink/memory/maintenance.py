"""The methods of `Memory` that look after a store: pending work, checks and rebuilds."""

from datetime import UTC

from bethink.extraction import grounding
from bethink.extraction.grounding import Rejection
from bethink.extraction.llm import jobs
from bethink.extraction.llm.jobs import Estimate
from bethink.memory.base import MemoryBase
from bethink.memory.reports import Audit, Status
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import Moment
from bethink.storage import usage
from bethink.storage.ledger import chain
from bethink.storage.ledger.records import Ref, Verification
from bethink.storage.usage import Usage
from bethink.tracing import traced


@traced("bethink")
class MaintenanceMethods(MemoryBase):
    """Finishes pending work, accounts for the LLM's, and checks and rebuilds a scope."""

    def settle(self, *, local: bool = False) -> Status:
        """Run all the scope's pending jobs, and return its status.

        If an LLM is configured, this includes its extraction, which spends tokens. Jobs
        that cannot be done now stay queued.

        Args:
            local: Skip the jobs that need the LLM.
        """
        return self._engine.settle(self._scope, local=local)

    def retry(self) -> Status:
        """Queue the failed jobs again, finish the pending work, and return the scope's status."""
        return self._engine.retry(self._scope)

    def status(self) -> Status:
        """Return the scope's counts of messages, and of pending and failed jobs."""
        return self._engine.status(self._scope)

    def verify(self, head: str | None = None) -> Verification:
        """Check the ledger's hash chain. The result is true if no entry was altered or lost.

        Args:
            head: The `head` of an earlier verification. Passing it also detects a ledger that was
                cut short or completely rewritten since.
        """
        with self._engine.database.read(self._scope) as tx:
            return chain.verify_chain(tx, head, self._engine.progress)

    def audit(self, *, repair: bool = False, all_scopes: bool = False) -> Audit:
        """Check the ledger, and all that is derived from it, against nine invariants.

        The result is true if they all hold.

        Args:
            repair: Restore whatever can be derived from the ledger again.
            all_scopes: Check every scope of the store.
        """
        from bethink.memory import audit  # Late, as no hook needs it.

        return audit.audit(self._engine, self._chosen_scopes(all_scopes), repair=repair)

    def rebuild(self) -> Status:
        """Recreate the index, events and beliefs from the ledger, and return the scope's status.

        The vectors are made again with this `Memory`'s encoder.
        """
        return self._engine.rebuild(self._scope)

    def reembed(self, *, all_scopes: bool = False) -> int:
        """Switch the scope, or all, to this encoder, and return how many messages are queued.

        It returns at once. Recall uses keywords until `settle` or a worker has embedded them. The
        switch is never automatic, as two processes with different encoders would undo each other.
        """
        return self._engine.embedder.switch_encoder(self._chosen_scopes(all_scopes))

    def reextract(self) -> int:
        """Run the built-in extractor on every message, and return how many results changed."""
        return self._engine.reextract(self._scope)

    def estimate(self) -> Estimate:
        """Return the requests and tokens that `enrich` would take. This needs no LLM."""
        with self._engine.database.read(self._scope) as tx:
            return jobs.estimate_enrichment(tx, self._engine.count_tokens)

    def enrich(self) -> Status:
        """Have the LLM extract from every message that no LLM has read, and return the status.

        Use it for messages that were added without an LLM. `estimate` says what it will cost.
        """
        return self._engine.enrich(self._scope)

    def usage(self, *, since: Moment | None = None) -> list[Usage]:
        """Return the scope's LLM requests and tokens, for each purpose and model.

        Args:
            since: Count from this day on. Usage is recorded by the day, in UTC.
        """
        moment = None if since is None else timestamps.to_aware_datetime(since, self._engine.zone)
        first = moment.astimezone(UTC).date() if moment else None
        with self._engine.database.read(self._scope) as tx:
            return usage.totals(tx, first)

    def rejections(self, id: Ref | None = None) -> list[Rejection]:
        """Return the claims and events that were rejected because the text did not support them.

        Args:
            id: Return only those of this message.
        """
        with self._engine.read_extracted(self._scope) as tx:
            return grounding.find_rejections(tx, id)

    def _chosen_scopes(self, all_scopes: bool) -> list[str]:
        return self._engine.database.all_scopes() if all_scopes else [self._scope]
