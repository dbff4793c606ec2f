"""Work through a scope's queue for the model, and stop when going on would only waste requests."""

import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from bethink.errors import LLMError
from bethink.extraction.jobs import commit
from bethink.extraction.llm import prompt, replies
from bethink.extraction.llm.prompt import Batch, first_batch
from bethink.extraction.projection import EVIDENCE, enriched_seqs, is_evidence
from bethink.knowledge.beliefs.attributes import Vocabulary
from bethink.llm import remote, requests
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.nlp.redaction import redact
from bethink.progress import Progress
from bethink.storage.db import jobs
from bethink.storage.db.jobs import ENRICHMENT, LLM_FAILED
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, findings, messages
from bethink.storage.ledger.findings import CALLER, MODEL
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.usage import Meter

# MERGED extraction/llm/projection: The queue of messages that a model is to read.

UNTOLD = "The error was dropped, in case it quoted a revised or forgotten message."


@dataclass(frozen=True)
class Enrichment:
    """Only a `Memory` with an LLM queues anything, so that no old history is paid for unasked."""

    has_llm: bool

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        if self.has_llm:
            ENRICHMENT.add(tx, _still_to_read(tx, stored))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """A caller's own model may have quoted any message of a batch in its error."""
        ENRICHMENT.remove(tx, seqs)
        if seqs:
            ENRICHMENT.refund(tx)  # while the errors still tell which attempts count
            ENRICHMENT.replace_errors(tx, LLM_FAILED + UNTOLD)
            if tx.head.paused:
                tx.set_head(paused=UNTOLD)
        return 0

    def clear(self, tx: Transaction) -> int:
        ENRICHMENT.clear(tx)
        return 0


def unenriched(tx: Transaction) -> Iterator[int]:
    """The messages that no model has read, whether they are queued or not."""
    for seqs in batches(catalogue.walk(tx, roles=EVIDENCE, excluding=enriched_seqs(tx)), 256):
        yield from _still_to_read(tx, list(messages.load(tx, seqs).values()))


def _still_to_read(tx: Transaction, stored: Sequence[StoredMessage]) -> list[int]:
    """A caller's observation needs no reading, even once its words are corrected."""
    done = {
        each.message.seq
        for each in findings.load(tx, stored)
        if each.findings.extractor == CALLER
        or (each.findings.extractor == MODEL and each.known_until is None)
    }
    return [each.seq for each in stored if is_evidence(each) and each.seq not in done]


# MERGED extraction/llm/jobs: Work through a scope's queue for the model, and stop when going on would only waste requests.

logger = logging.getLogger("bethink")

_LOOKAHEAD = 100  # jobs; more than any batch takes
_WAITS = (2.0, 6.0)  # seconds between the requests that meet an outage, before work pauses
_MAX_IMMEDIATE_RETRIES = 5  # where the server wants no wait, as after it has refused a parameter
_HOPELESS = 8  # different batches that fail, with none that succeeds
_POLL = 0.2  # seconds
_LONGEST_REASON = 500  # characters


@dataclass(frozen=True)
class Estimate:
    """What it would take for a model to read the messages that none has read."""

    messages: int
    requests: int
    input_tokens: int
    """Counted from the very prompts."""
    output_tokens: int
    """A guess: as many as the messages have. Reasoning comes on top."""


def estimate(tx: Transaction, count: CountTokens) -> Estimate:
    seqs, vocabulary = list(unenriched(tx)), Vocabulary.of(tx)
    done = sent = read = written = 0
    while done < len(seqs):
        batch = first_batch(tx, seqs[done : done + _LOOKAHEAD])
        done, sent = done + len(batch.seqs), sent + 1
        read += requests.size(prompt.for_batch(batch, vocabulary), count)
        written += sum(count(line.text) for line in batch.lines if line.is_read)
    return Estimate(len(seqs), sent, read, written)


def queue_unenriched(tx: Transaction) -> None:
    seqs = list(unenriched(tx))
    ENRICHMENT.remove(tx, seqs)
    ENRICHMENT.add(tx, seqs)


@dataclass
class Run:
    """Fresh work goes first, so that a batch that fails holds up no other.

    An outage uses up no attempt. But a message can look like one, as when it crashes the server.
    So a failure of that kind does count, once the model has answered a probe on each side of it.
    """

    meter: Meter
    scope: str
    progress: Progress
    paused_by: LLMError | None = None
    _done: int = 0
    _failing: set[int] = field(default_factory=set)
    """The first message of each batch that has used up an attempt since the last success."""
    _unanswered: int = 0
    """How many requests in a row have met an outage."""
    _suspects: set[int] = field(default_factory=set)
    """Messages that seemed to meet an outage, after which the model answered a probe."""

    def finish(self) -> None:
        """All of it, in turn with whoever else is at it."""
        for is_ours in self._steps():
            if not is_ours:
                time.sleep(_POLL)
        if self._done:
            self.progress("Enriching", self._done, self._done)

    def take_a_turn(self) -> int | None:
        """Until one batch succeeds. Gives its size, or None if another worker is at it."""
        for is_ours in self._steps():
            if self._done or not is_ours:
                return self._done or None
        return 0

    def _steps(self) -> Iterator[bool]:
        """True after each request, and False each time that another has the scope's turn."""
        database = self.meter.database
        self._refund()
        for failures in range(ENRICHMENT.most_attempts):
            after = 0
            while not self.paused_by:
                with database.read(self.scope) as tx:
                    if not (seqs := ENRICHMENT.tried(tx, failures, after, _LOOKAHEAD)):
                        break
                    batch = first_batch(tx, seqs, failures)
                    vocabulary, pending = Vocabulary.of(tx), ENRICHMENT.pending(tx)
                self.progress("Enriching", self._done, self._done + pending)
                wanted = ENRICHMENT.only(batch.seqs)
                with jobs.held(database, self.scope, wanted, len(batch.seqs)) as held:
                    is_ours = held == list(batch.seqs)
                    if is_ours and self._attempt(batch, vocabulary):
                        after = batch.seqs[-1]
                yield is_ours

    def _refund(self) -> None:
        with self.meter.database.read(self.scope) as tx:
            is_owed = ENRICHMENT.is_owed_a_refund(tx)
        if is_owed:
            with self.meter.database.write(self.scope) as tx:
                ENRICHMENT.refund(tx)

    def _attempt(self, batch: Batch, vocabulary: Vocabulary) -> bool:
        """Return True to move on to the next batch, and False to come back to this one."""
        try:
            self._read(batch, vocabulary)
        except LLMError as error:
            if remote.is_outage(error):
                return self._handle_outage(batch, vocabulary, error)
            if error.kind == "cap":
                self._pause(batch, error)
            elif error.kind != "deferred":
                self._count_failure(batch, error)
        self._unanswered = 0
        return True

    def _read(self, batch: Batch, vocabulary: Vocabulary) -> None:
        completion = self.meter.complete(self.scope, prompt.for_batch(batch, vocabulary))
        found = replies.findings_in(completion, batch, self.meter.name)
        with self.meter.database.write(self.scope) as tx:
            if batch.stands(tx):
                ours = ENRICHMENT.remove(tx, batch.seqs)
                self._done += commit(tx, {seq: found[seq] for seq in sorted(ours)})
            tx.set_head(paused=None)
        self._failing.clear()

    def _handle_outage(self, batch: Batch, vocabulary: Vocabulary, error: LLMError) -> bool:
        """Wait, probe or pause. Return whether the failure turned out to be the batch's own."""
        self._unanswered += 1
        is_suspect = self._suspects.issuperset(batch.seqs)
        may_be_its_own = remote.may_be_due_to_prompt(error)
        if may_be_its_own and is_suspect:
            if is_its_own := self._answers_probe(batch, vocabulary, error):
                self._count_failure(batch, error)
            return is_its_own
        if error.kind == "setup":  # waiting cannot help, so it is probed when the next run meets it
            with self.meter.database.read(self.scope) as tx:
                is_repeated = bool(tx.head.paused)
            goes_on = may_be_its_own and is_repeated
        else:
            is_repeated = self._unanswered >= len(_WAITS)
            goes_on = self._wait(error)
        if not goes_on:
            self._pause(batch, error)
        elif may_be_its_own and is_repeated and self._answers_probe(batch, vocabulary, error):
            self._suspects.update(batch.seqs)
        return False

    def _wait(self, error: LLMError) -> bool:
        """Wait before the next request, and return whether to make one."""
        if error.retry_after == 0:
            return self._unanswered < _MAX_IMMEDIATE_RETRIES
        waits = _WAITS[self._unanswered - 1 :]
        return bool(waits) and requests.wait_out(error, waits[0])

    def _answers_probe(self, batch: Batch, vocabulary: Vocabulary, error: LLMError) -> bool:
        """Send the same request without its messages, and pause unless the model answers."""
        try:
            self.meter.complete(self.scope, prompt.for_probe(vocabulary))
        except LLMError as latest:
            is_news = remote.is_outage(latest) or latest.kind == "cap"
            self._pause(batch, latest if is_news else error)
            return False
        self._unanswered = 0
        return True

    def _count_failure(self, batch: Batch, error: LLMError) -> None:
        with self.meter.database.write(self.scope) as tx:
            reason = LLM_FAILED + _reason(tx, batch, error)
            for seq in batch.seqs:
                ENRICHMENT.fail(tx, seq, reason)
        self._failing.add(batch.seqs[0])
        if len(self._failing) >= _HOPELESS and not self._done:
            self._pause(batch, error)

    def _pause(self, batch: Batch, error: LLMError) -> None:
        self.paused_by = error
        with self.meter.database.write(self.scope) as tx:
            tx.set_head(paused=_reason(tx, batch, error))
        logger.warning("Extraction by the LLM is paused. %s", error)


def _reason(tx: Transaction, batch: Batch, error: LLMError) -> str:
    """As it may be stored. A caller's own model may repeat its key or the prompt."""
    return redact(str(error))[:_LONGEST_REASON] if batch.stands(tx) else UNTOLD
