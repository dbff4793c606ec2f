"""The threads in which a server or a worker does pending work.

Each goes round the scopes that have any, and does one slice for each, so that a large import holds
up no other. Jobs take effect once and survive an interruption, so they may be left at any point.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bethink.errors import BethinkError, InputError
from bethink.extraction.jobs import extract_pending
from bethink.extraction.llm.jobs import Run
from bethink.llm import remote
from bethink.memory.engine import Engine
from bethink.progress import silent
from bethink.storage.db import jobs
from bethink.storage.db.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, Queue

logger = logging.getLogger("bethink")

_SLICE = 64  # messages of one scope, before the next has its turn
_AFTER_A_FAILURE = 5.0  # seconds
_MAX_BACKOFF = 60.0  # seconds between two tries of an LLM that is down
_MAX_RETRY_AFTER = 3600.0  # seconds for which an LLM's own request to wait is heeded
_LAST_WAIT = 2.0  # seconds; a model that is loading, or a request to an LLM, cannot be cut short


class _StoppedError(Exception):
    """Ends a run between two batches."""


@dataclass
class _Local:
    """Extraction and embedding. It asks the store for work, since other processes queue it too."""

    engine: Engine
    scopes: Sequence[str] | None
    stopping: threading.Event
    poll: float = 1.0
    rest: float = 30.0
    """Seconds for which work that did not advance is left alone."""
    _resting: dict[tuple[str, str], float] = field(default_factory=dict)

    def run(self) -> None:
        while not self.stopping.is_set():
            pause = _AFTER_A_FAILURE
            with self._put_off():
                pause = 0 if self._round() else self.poll
            self.stopping.wait(pause)

    def queues(self) -> Sequence[Queue]:
        return (EXTRACTION, EMBEDDING) if self.engine.embedder.load() else (EXTRACTION,)

    def work(self, scope: str, queue: Queue) -> int | None:
        """Gives the number of jobs that it finished, or None if they could not be tried now."""
        database = self.engine.database
        with jobs.held(database, scope, queue, _SLICE, wary=True) as seqs:
            if not seqs:
                return None
            ours = queue.only(seqs)
            if queue is EXTRACTION:
                extract_pending(database, scope, silent, queue=ours)
            else:
                self.engine.embedder.work(scope, queue=ours)
            with database.read(scope) as tx:
                return len(seqs) - ours.pending(tx)

    def _round(self) -> bool:
        """Gives each scope a turn, and says whether any work advanced."""
        queues, now, advanced = self.queues(), time.monotonic(), False
        self._resting = {key: end for key, end in self._resting.items() if end > now}
        for scope, queue in jobs.waiting(self.engine.database, queues, self.scopes):
            if self.stopping.is_set():
                break
            if (scope, queue.kind) not in self._resting:
                advanced |= self._turn(scope, queue)
        return advanced

    def _turn(self, scope: str, queue: Queue) -> bool:
        finished: int | None = 0
        with self._put_off():  # so that one scope's failure holds up no other
            finished = self.work(scope, queue)
        if finished == 0:
            self._resting[scope, queue.kind] = time.monotonic() + self.rest
        self.engine.drained[queue.kind] += finished or 0
        return bool(finished)

    @contextmanager
    def _put_off(self) -> Iterator[None]:
        try:
            yield
        except (BethinkError, _StoppedError) as error:
            if not self.stopping.is_set():  # else the store may have been closed under it
                logger.warning("Pending work is put off. %s", error)
        except Exception as error:  # nobody else would start this again
            logger.exception("Pending work failed with %s, and is put off.", type(error).__name__)


@dataclass
class _Modelled(_Local):
    """The LLM's work has a thread of its own, so that it never holds up the rest."""

    poll: float = 5.0  # so that a request has several messages to read
    rest: float = 300.0
    _backoff: float = 0.0

    def queues(self) -> Sequence[Queue]:
        return (ENRICHMENT,)

    def work(self, scope: str, queue: Queue) -> int | None:
        run = Run(self.engine.model("background"), scope, self._go_on)
        finished = run.take_a_turn()
        if run.paused_by and remote.is_outage(run.paused_by):
            self._back_off(run.paused_by.retry_after or 0)
            return None
        if finished:
            self._backoff = 0
        return finished

    def _back_off(self, retry_after: float) -> None:
        """All scopes wait together, since they share the model. Each wait is twice the last."""
        self._backoff = min(2 * self._backoff or self.poll, _MAX_BACKOFF)
        self.stopping.wait(max(self._backoff, min(retry_after, _MAX_RETRY_AFTER)))

    def _go_on(self, *progress: object) -> None:
        if self.stopping.is_set():
            raise _StoppedError


@contextmanager
def running(engine: Engine, scopes: Sequence[str] | None) -> Iterator[None]:
    if engine.draining_since is not None:
        raise InputError("This Memory works in the background already. Use one block for all.")
    stopping = threading.Event()
    threads = [
        threading.Thread(target=kind(engine, scopes, stopping).run, name="bethink", daemon=True)
        for kind in ((_Local, _Modelled) if engine.meter else (_Local,))
    ]
    engine.draining_since = time.monotonic()
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        engine.draining_since = None
        stopping.set()
        deadline = time.monotonic() + _LAST_WAIT
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
