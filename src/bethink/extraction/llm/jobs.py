"""Work through a scope's queue for the model, and stop when going on would only waste requests."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from bethink.errors import LLMError
from bethink.extraction.jobs import commit
from bethink.extraction.llm import prompt, reading
from bethink.extraction.llm.batches import Batch, first_batch
from bethink.extraction.llm.projection import UNTOLD, unenriched
from bethink.language.redaction import redact
from bethink.language.tokens import CountTokens
from bethink.llm import requests
from bethink.llm.meter import Meter
from bethink.progress import Progress
from bethink.semantic.attributes import Vocabulary
from bethink.storage import leases
from bethink.storage.jobs import ENRICHMENT
from bethink.storage.transaction import Transaction

logger = logging.getLogger("bethink")

_LOOKAHEAD = 100  # jobs; more than any batch takes
_OUTAGE = 3  # different batches in a row that find the model busy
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
    """Fresh work goes first, so that a batch that fails holds up no other."""

    meter: Meter
    scope: str
    progress: Progress
    _done: int = 0
    _failing: list[int] = field(default_factory=list)
    """The first message of each batch that has failed since the last success."""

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
        for failures in range(ENRICHMENT.most_attempts):
            after = 0
            while True:
                with database.read(self.scope) as tx:
                    if not (seqs := ENRICHMENT.tried(tx, failures, after, _LOOKAHEAD)):
                        break
                    batch = first_batch(tx, seqs, failures)
                    vocabulary, pending = Vocabulary.of(tx), ENRICHMENT.pending(tx)
                self.progress("Enriching", self._done, self._done + pending)
                wanted = ENRICHMENT.only(batch.seqs)
                with leases.held(database, self.scope, wanted, len(batch.seqs)) as held:
                    if is_ours := held == list(batch.seqs):
                        after = batch.seqs[-1]
                        if not self._attempt(batch, vocabulary):
                            return
                yield is_ours

    def _attempt(self, batch: Batch, vocabulary: Vocabulary) -> bool:
        """Says whether to go on."""
        try:
            self._read(batch, vocabulary)
        except LLMError as error:
            if error.kind != "deferred" and not self._goes_on_after(batch, error):
                logger.warning("Extraction by the LLM is paused. %s", error)
                return False
        return True

    def _read(self, batch: Batch, vocabulary: Vocabulary) -> None:
        completion = self.meter.complete(self.scope, prompt.for_batch(batch, vocabulary))
        found = reading.findings_in(completion, batch, self.meter.name)
        with self.meter.database.write(self.scope) as tx:
            if batch.stands(tx):
                ours = ENRICHMENT.remove(tx, batch.seqs)
                self._done += commit(tx, {seq: found[seq] for seq in sorted(ours)})
            tx.set_head(paused=None)
        self._failing.clear()

    def _goes_on_after(self, batch: Batch, error: LLMError) -> bool:
        self._failing.append(batch.seqs[0])
        is_busy, batches = error.kind == "busy", len(set(self._failing))
        goes_on = error.kind not in ("cap", "setup") and (
            batches < _OUTAGE if is_busy else batches < _HOPELESS or self._done > 0
        )
        with self.meter.database.write(self.scope) as tx:
            reason = _reason(tx, batch, error)
            for seq in () if error.kind == "cap" else batch.seqs:
                ENRICHMENT.fail(tx, seq, reason)
            is_over = not ENRICHMENT.next(tx, 1)
        if goes_on and is_busy and not is_over:
            goes_on = requests.wait_out(error, len(self._failing))
        if not goes_on:
            with self.meter.database.write(self.scope) as tx:
                tx.set_head(paused=_reason(tx, batch, error))
        return goes_on


def _reason(tx: Transaction, batch: Batch, error: LLMError) -> str:
    """As it may be stored. A caller's own model may repeat its key or the prompt."""
    return redact(str(error))[:_LONGEST_REASON] if batch.stands(tx) else UNTOLD
