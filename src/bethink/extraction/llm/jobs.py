"""Enrichment: queue a scope's messages for an LLM, estimate the cost, and work through the queue.

The work pauses whenever going on would only waste requests, and the next run resumes it.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bethink.errors import LLMError
from bethink.extraction.jobs import record_findings
from bethink.extraction.llm.prompt import PromptBatch, build_batch, build_probe, build_prompt
from bethink.extraction.llm.replies import parse_reply
from bethink.extraction.projection import EVIDENCE_ROLES, enriched_seqs, is_evidence
from bethink.knowledge.beliefs.attributes import Vocabulary
from bethink.llm import remote, requests
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.redaction import redact
from bethink.progress import Progress
from bethink.storage.db import jobs
from bethink.storage.db.jobs import ENRICHMENT, LLM_ERROR_PREFIX
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, findings, messages
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, LLM_EXTRACTOR
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.usage import MeteredLLM

logger = logging.getLogger("bethink")

_LOOKAHEAD_JOBS = 100  # This is more than any batch takes.
_OUTAGE_WAIT_SECONDS = (2.0, 6.0)  # The waits between requests in an outage, before work pauses.
_MAX_IMMEDIATE_RETRIES = 5  # For errors that need no wait, as after a parameter was refused.
_MAX_FAILED_BATCHES = 8  # Work pauses if this many different batches fail and none has succeeded.
_POLL_SECONDS = 0.2
_MAX_ERROR_CHARS = 500
_DROPPED_ERROR = "The error was dropped, in case it quoted a revised or forgotten message."


@dataclass(frozen=True)
class Estimate:
    """What it would cost for an LLM to read the messages that no LLM has read yet."""

    messages: int
    requests: int
    input_tokens: int
    """Counted from the actual prompts."""
    output_tokens: int
    """A guess, equal to the tokens in the messages. Any reasoning tokens are extra."""


@dataclass(frozen=True)
class EnrichmentProjection:
    """The projection that keeps the LLM's queue in step with the ledger.

    Only a `Memory` that has an LLM queues anything, so nobody pays for old history without asking.
    """

    has_llm: bool

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        """Queue those of the messages that an LLM should read."""
        if self.has_llm:
            ENRICHMENT.add(tx, _needing_enrichment(tx, stored))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Remove the jobs of these messages, and drop the stored errors of all other jobs.

        A caller's own LLM may have quoted any message of a batch in its error.
        """
        ENRICHMENT.remove(tx, seqs)
        if seqs:
            ENRICHMENT.refund_attempts(tx)  # First, while the errors show which attempts count.
            ENRICHMENT.replace_errors(tx, LLM_ERROR_PREFIX + _DROPPED_ERROR)
            if tx.head.paused:
                tx.set_head(paused=_DROPPED_ERROR)
        return 0

    def clear(self, tx: Transaction) -> int:
        """Empty the queue. Jobs do not count as derived rows, so this returns 0."""
        ENRICHMENT.clear(tx)
        return 0


def estimate_enrichment(tx: Transaction, count_tokens: TokenCounter) -> Estimate:
    """Return the cost of enriching the scope, by building every prompt without sending it."""
    seqs, vocabulary = list(_iter_unenriched(tx)), Vocabulary.load(tx)
    done = request_count = input_tokens = output_tokens = 0
    while done < len(seqs):
        batch = build_batch(tx, seqs[done : done + _LOOKAHEAD_JOBS])
        done += len(batch.seqs)
        request_count += 1
        input_tokens += requests.count_prompt_tokens(build_prompt(batch, vocabulary), count_tokens)
        output_tokens += sum(count_tokens(line.text) for line in batch.lines if line.is_target)
    return Estimate(len(seqs), request_count, input_tokens, output_tokens)


def queue_unenriched(tx: Transaction) -> None:
    """Queue every message that no LLM has read, with a full set of attempts."""
    seqs = list(_iter_unenriched(tx))
    ENRICHMENT.remove(tx, seqs)
    ENRICHMENT.add(tx, seqs)


@dataclass
class EnrichmentRun:
    """One run through a scope's LLM queue.

    Messages that have failed least go first, so a batch that fails holds up no other.

    An outage uses up no attempts. But a message can look like an outage, as when it crashes the
    server. So such a failure does count, if the model answers a probe both before and after it.
    """

    meter: MeteredLLM
    scope: str
    progress: Progress
    paused_by: LLMError | None = None
    """The error that paused the run, if one did."""
    _done: int = 0
    _failed_batches: set[int] = field(default_factory=set)
    """The first message of each batch that has used up an attempt since the last success."""
    _outage_streak: int = 0
    """How many requests in a row have met an outage."""
    _suspects: set[int] = field(default_factory=set)
    """Messages that seemed to meet an outage, after which the model answered a probe."""

    def finish(self) -> None:
        """Work until the queue is done or the run pauses, taking turns with any other worker."""
        for had_lease in self._iter_attempts():
            if not had_lease:
                time.sleep(_POLL_SECONDS)
        if self._done:
            self.progress("Enriching", self._done, self._done)

    def run_one_batch(self) -> int | None:
        """Work until one batch succeeds, and return its number of messages.

        Returns 0 if none succeeds, and None if another worker holds the scope's queue.
        """
        for had_lease in self._iter_attempts():
            if self._done or not had_lease:
                return self._done or None
        return 0

    def _iter_attempts(self) -> Iterator[bool]:
        """Yield True after each attempt, and False each time another worker holds the queue."""
        database = self.meter.database
        self._refund_attempts()
        for failures in range(ENRICHMENT.max_attempts):
            after = 0
            while not self.paused_by:
                with database.read(self.scope) as tx:
                    seqs = ENRICHMENT.next_with_attempts(tx, failures, after, _LOOKAHEAD_JOBS)
                    if not seqs:
                        break
                    batch = build_batch(tx, seqs, failures)
                    vocabulary, pending = Vocabulary.load(tx), ENRICHMENT.count_pending(tx)
                self.progress("Enriching", self._done, self._done + pending)
                wanted = ENRICHMENT.restricted_to(batch.seqs)
                with jobs.lease_jobs(database, self.scope, wanted, len(batch.seqs)) as leased:
                    has_lease = leased == list(batch.seqs)
                    if has_lease and self._attempt(batch, vocabulary):
                        after = batch.seqs[-1]
                yield has_lease

    def _refund_attempts(self) -> None:
        with self.meter.database.read(self.scope) as tx:
            is_needed = ENRICHMENT.has_refundable_attempts(tx)
        if is_needed:
            with self.meter.database.write(self.scope) as tx:
                ENRICHMENT.refund_attempts(tx)

    def _attempt(self, batch: PromptBatch, vocabulary: Vocabulary) -> bool:
        """Try a batch once. Return True to move on to the next, or False to try this one again."""
        try:
            self._enrich(batch, vocabulary)
        except LLMError as error:
            if remote.is_outage(error):
                return self._handle_outage(batch, vocabulary, error)
            if error.kind == "cap":
                self._pause(batch, error)
            elif error.kind != "deferred":
                self._count_failure(batch, error)
        self._outage_streak = 0
        return True

    def _enrich(self, batch: PromptBatch, vocabulary: Vocabulary) -> None:
        completion = self.meter.complete(self.scope, build_prompt(batch, vocabulary))
        found = parse_reply(completion, batch, self.meter.name)
        with self.meter.database.write(self.scope) as tx:
            if batch.is_unchanged(tx):
                still_queued = ENRICHMENT.remove(tx, batch.seqs)
                self._done += record_findings(tx, {seq: found[seq] for seq in still_queued})
            tx.set_head(paused=None)
        self._failed_batches.clear()

    def _handle_outage(self, batch: PromptBatch, vocabulary: Vocabulary, error: LLMError) -> bool:
        """Wait, probe or pause. Return whether the failure turned out to be the batch's fault."""
        self._outage_streak += 1
        may_be_at_fault = remote.may_be_caused_by_prompt(error)
        if may_be_at_fault and self._suspects.issuperset(batch.seqs):
            is_at_fault = self._probe(batch, vocabulary, error)
            if is_at_fault:
                self._count_failure(batch, error)
            return is_at_fault
        if error.kind == "setup":
            # Waiting cannot help, so the run pauses, and probes only if the next run meets it too.
            with self.meter.database.read(self.scope) as tx:
                is_repeated = bool(tx.head.paused)
            should_retry = may_be_at_fault and is_repeated
        else:
            is_repeated = self._outage_streak >= len(_OUTAGE_WAIT_SECONDS)
            should_retry = self._wait_to_retry(error)
        if not should_retry:
            self._pause(batch, error)
        elif may_be_at_fault and is_repeated and self._probe(batch, vocabulary, error):
            self._suspects.update(batch.seqs)
        return False

    def _wait_to_retry(self, error: LLMError) -> bool:
        """Wait before the next request, and return whether to make one."""
        if error.retry_after == 0:
            return self._outage_streak < _MAX_IMMEDIATE_RETRIES
        waits = _OUTAGE_WAIT_SECONDS[self._outage_streak - 1 :]
        return bool(waits) and requests.wait_before_retry(error, waits[0])

    def _probe(self, batch: PromptBatch, vocabulary: Vocabulary, error: LLMError) -> bool:
        """Return whether the model answers a request with no messages. If not, pause the run."""
        try:
            self.meter.complete(self.scope, build_probe(vocabulary))
        except LLMError as probe_error:
            explains_pause = remote.is_outage(probe_error) or probe_error.kind == "cap"
            self._pause(batch, probe_error if explains_pause else error)
            return False
        self._outage_streak = 0
        return True

    def _count_failure(self, batch: PromptBatch, error: LLMError) -> None:
        with self.meter.database.write(self.scope) as tx:
            reason = LLM_ERROR_PREFIX + _storable_error(tx, batch, error)
            for seq in batch.seqs:
                ENRICHMENT.record_failure(tx, seq, reason)
        self._failed_batches.add(batch.seqs[0])
        if len(self._failed_batches) >= _MAX_FAILED_BATCHES and not self._done:
            self._pause(batch, error)

    def _pause(self, batch: PromptBatch, error: LLMError) -> None:
        self.paused_by = error
        with self.meter.database.write(self.scope) as tx:
            tx.set_head(paused=_storable_error(tx, batch, error))
        logger.warning("Extraction by the LLM is paused. %s", error)


def _iter_unenriched(tx: Transaction) -> Iterator[int]:
    """Yield the messages that no LLM has read, whether or not they are queued."""
    candidates = catalogue.iter_seqs(tx, roles=EVIDENCE_ROLES, excluding=enriched_seqs(tx))
    for seqs in batches(candidates, 256):
        yield from _needing_enrichment(tx, list(messages.load(tx, seqs).values()))


def _needing_enrichment(tx: Transaction, stored: Sequence[StoredMessage]) -> list[int]:
    """Return the messages for an LLM to read. Observations are skipped, even once corrected."""
    done = {
        extraction.message.seq
        for extraction in findings.load_extractions(tx, stored)
        if extraction.findings.extractor == CALLER_EXTRACTOR
        or (extraction.findings.extractor == LLM_EXTRACTOR and extraction.known_until is None)
    }
    return [message.seq for message in stored if is_evidence(message) and message.seq not in done]


def _storable_error(tx: Transaction, batch: PromptBatch, error: LLMError) -> str:
    """Return an error's text as it is safe to store. A caller's LLM may quote its key or prompt."""
    return redact(str(error))[:_MAX_ERROR_CHARS] if batch.is_unchanged(tx) else _DROPPED_ERROR
