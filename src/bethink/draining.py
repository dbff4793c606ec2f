"""The threads that do a server's pending work, so that no request waits for much of it.

Jobs take effect once and survive an interruption, so the work may be left at any point.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from bethink.engine import Engine
from bethink.errors import BethinkError, InputError
from bethink.storage.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, Queue, waiting_scopes

logger = logging.getLogger("bethink")

_SLICE = 64  # messages of one scope, before the next has its turn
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
    _resting: dict[str, float] = field(default_factory=dict)

    def run(self) -> None:
        while not self.stopping.is_set():
            pause = self.rest
            with self._put_off():
                pause = 0 if self._round() else self.poll
            self.stopping.wait(pause)

    def queues(self) -> Sequence[Queue]:
        return (EXTRACTION, EMBEDDING) if self.engine.embedder.load() else (EXTRACTION,)

    def work(self, scope: str) -> None:
        self.engine.advance(scope, _SLICE)

    def _round(self) -> bool:
        """Gives each scope a turn, and says whether any work advanced."""
        queues, now, advanced = self.queues(), time.monotonic(), False
        self._resting = {scope: end for scope, end in self._resting.items() if end > now}
        for scope in waiting_scopes(self.engine.database, queues, self.scopes):
            if scope in self._resting or self.stopping.is_set():
                continue
            before = self._next(scope, queues)
            with self._put_off():  # so that one scope's failure holds up no other
                self.work(scope)
            if any(before) and self._next(scope, queues) == before:
                self._resting[scope] = time.monotonic() + self.rest
            else:
                advanced = True
        return advanced

    def _next(self, scope: str, queues: Sequence[Queue]) -> list[list[int]]:
        with self.engine.database.read(scope) as tx:
            return [queue.next(tx, 1) for queue in queues]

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

    def queues(self) -> Sequence[Queue]:
        return (ENRICHMENT,)

    def work(self, scope: str) -> None:
        self.engine.read_with_llm(scope, self._go_on)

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
