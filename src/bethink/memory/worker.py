"""The background threads that do pending work, in a server or in `bethink worker`.

Each thread goes round the scopes that have jobs and does one batch for each, so that a large import
holds up no other scope. A job takes effect once and survives an interruption, so a thread may stop
at any point.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bethink.errors import BethinkError, InputError
from bethink.extraction.jobs import extract_pending
from bethink.extraction.llm.jobs import EnrichmentRun
from bethink.llm import remote
from bethink.memory.engine import Engine
from bethink.progress import silent
from bethink.storage.db import jobs
from bethink.storage.db.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, REREADING, JobQueue

logger = logging.getLogger("bethink")

_BATCH_SIZE = 64  # The messages of one scope that are done before the next has its turn.
_SECONDS_AFTER_FAILURE = 5.0
_MAX_BACKOFF_SECONDS = 60.0  # The longest wait between two tries of an LLM that is down.
_MAX_RETRY_AFTER_SECONDS = 3600.0  # The longest wait that an LLM's provider may ask for.
_SHUTDOWN_SECONDS = 2.0  # Loading a model or a request to an LLM cannot be interrupted.


class _StoppedError(Exception):
    """Raised to end an LLM's run between two batches."""


@dataclass
class _LocalWorker:
    """Extracts and embeds. It polls the store for jobs, since other processes queue them too."""

    engine: Engine
    scopes: Sequence[str] | None
    stopping: threading.Event
    poll_seconds: float = 1.0
    pause_seconds: float = 30.0
    """How long a queue is left alone after a turn in which none of its jobs finished."""
    _paused_until: dict[tuple[str, str], float] = field(default_factory=dict)

    def run(self) -> None:
        """Work until `stopping` is set."""
        while not self.stopping.is_set():
            pause = _SECONDS_AFTER_FAILURE
            with self._logging_failures():
                pause = 0 if self._round() else self.poll_seconds
            self.stopping.wait(pause)

    def queues(self) -> Sequence[JobQueue]:
        """Return the queues that this worker can serve now."""
        return (EXTRACTION, REREADING, *((EMBEDDING,) if self.engine.embedder.load() else ()))

    def work(self, scope: str, queue: JobQueue) -> int | None:
        """Do one batch of jobs, and return how many finished, or None if none could be tried."""
        database = self.engine.database
        with jobs.lease_jobs(database, scope, queue, _BATCH_SIZE, isolate_expired=True) as seqs:
            if not seqs:
                return None
            leased = queue.restricted_to(seqs)
            if queue is not EMBEDDING:
                extract_pending(database, scope, silent, queue=leased)
            else:
                self.engine.embedder.work(scope, queue=leased)
            with database.read(scope) as tx:
                return len(seqs) - leased.count_pending(tx)

    def _round(self) -> bool:
        """Give each scope that has jobs a turn, and return whether any job finished."""
        queues, now, advanced = self.queues(), time.monotonic(), False
        self._paused_until = {key: end for key, end in self._paused_until.items() if end > now}
        for scope, queue in jobs.iter_waiting_queues(self.engine.database, queues, self.scopes):
            if self.stopping.is_set():
                break
            if (scope, queue.kind) not in self._paused_until:
                advanced |= self._turn(scope, queue)
        return advanced

    def _turn(self, scope: str, queue: JobQueue) -> bool:
        finished: int | None = 0
        with self._logging_failures():  # One scope's failure must not hold up the others.
            finished = self.work(scope, queue)
        if finished == 0:
            self._paused_until[scope, queue.kind] = time.monotonic() + self.pause_seconds
        self.engine.jobs_done[queue.kind] += finished or 0
        return bool(finished)

    @contextmanager
    def _logging_failures(self) -> Iterator[None]:
        try:
            yield
        except (BethinkError, _StoppedError) as error:
            if not self.stopping.is_set():  # On shutdown, the store may already be closed.
                logger.warning("Pending work is put off. %s", error)
        except Exception as error:  # Nothing would restart this thread.
            logger.exception("Pending work failed with %s, and is put off.", type(error).__name__)


@dataclass
class _LLMWorker(_LocalWorker):
    """Does the LLM's jobs, in a thread of its own so that they never hold up the local ones."""

    poll_seconds: float = 5.0  # Waiting lets one request cover several messages.
    pause_seconds: float = 300.0
    _backoff: float = 0.0

    def queues(self) -> Sequence[JobQueue]:
        return (ENRICHMENT,)

    def work(self, scope: str, queue: JobQueue) -> int | None:
        run = EnrichmentRun(self.engine.require_llm("background"), scope, self._raise_if_stopping)
        finished = run.run_one_batch()
        if run.paused_by and remote.is_outage(run.paused_by):
            self._back_off(run.paused_by.retry_after or 0)
            return None
        if finished:
            self._backoff = 0
        return finished

    def _back_off(self, retry_after: float) -> None:
        """Wait for twice as long as last time. All scopes wait, since they share the model."""
        self._backoff = min(2 * self._backoff or self.poll_seconds, _MAX_BACKOFF_SECONDS)
        self.stopping.wait(max(self._backoff, min(retry_after, _MAX_RETRY_AFTER_SECONDS)))

    def _raise_if_stopping(self, *progress: object) -> None:
        if self.stopping.is_set():
            raise _StoppedError


@contextmanager
def run_workers(engine: Engine, scopes: Sequence[str] | None) -> Iterator[None]:
    """Run workers for these scopes, or for all, until the block ends."""
    if engine.worker_started_at is not None:
        raise InputError(
            "This Memory is already working in the background. Use one block for all scopes."
        )
    stopping = threading.Event()
    threads = [
        threading.Thread(target=kind(engine, scopes, stopping).run, name="bethink", daemon=True)
        for kind in ((_LocalWorker, _LLMWorker) if engine.meter else (_LocalWorker,))
    ]
    engine.worker_started_at = time.monotonic()
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        engine.worker_started_at = None
        stopping.set()
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
