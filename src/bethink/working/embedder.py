"""Keep a scope's vectors up to date, and say why when recall has to do without them."""

import logging
import sys
import threading
from collections.abc import Iterable
from typing import NamedTuple

from bethink.errors import EncoderError, InputError
from bethink.language.encoder import LazyEncoder, ReadyEncoder
from bethink.progress import Progress, silent
from bethink.storage.database import Database
from bethink.storage.jobs import EMBEDDING, Queue
from bethink.storage.transaction import Head, Transaction
from bethink.working import vectors
from bethink.working.meanwhile import Steps

logger = logging.getLogger("bethink")

_A_LITTLE = 16  # messages


class Readiness(NamedTuple):
    encoder: ReadyEncoder | None
    notice: str | None = None


class Embedder:
    def __init__(self, database: Database, encoder: LazyEncoder | None, progress: Progress) -> None:
        self._database = database
        self._encoder = encoder
        self._progress = progress
        self._last_warning = ""
        # So that threads do not all embed the same backlog. A few scopes share each lock.
        self._turns = [threading.RLock() for _ in range(64)]
        self.has_tried = threading.Event()
        """Set once `load` has an encoder, or knows that there is none to be had."""

    @property
    def is_loaded(self) -> bool:
        return bool(self._encoder and self._encoder.loaded)

    def load(self) -> bool:
        """Ahead of need. Says whether there is an encoder now."""
        try:
            return bool(self._encoder and self._encoder.load())
        except EncoderError as error:
            self.warn(error)
            return False
        finally:
            self.has_tried.set()

    def prepare(self, scope: str, *, wait: bool) -> Readiness:
        """For a read. With `wait`, load the encoder and do the scope's jobs."""
        if self._encoder is None:
            return Readiness(None, "Using keywords only: no encoder was chosen.")
        with self._database.read(scope) as tx:
            head, waiting = tx.head, bool(EMBEDDING.next(tx, 1))
        if not waiting and head.encoder is None:
            return Readiness(None)  # an empty scope is no reason to fetch a model
        try:
            encoder = self._encoder.load() if wait else self._encoder.loaded
            if encoder is None:
                why = self._encoder.failure or "The encoder is not loaded yet."
                return Readiness(None, f"Using keywords only. {why}")
            vectors.require_match(head, encoder)
            if waiting and head.rebuilding:
                return self._amid_a_change(scope, encoder, wait=wait)
            if waiting and not wait:
                return Readiness(encoder, "The newest messages are found by keywords only so far.")
            if waiting:
                self._embed(scope, encoder, sys.maxsize, EMBEDDING)
        except EncoderError as error:
            return Readiness(None, self.warn(error))
        return Readiness(encoder)

    def work(
        self,
        scope: str,
        limit: int = sys.maxsize,
        queue: Queue = EMBEDDING,
        *,
        retry: bool = False,
        meanwhile: Steps | None = None,
    ) -> None:
        """Do so many jobs. If the encoder cannot, they stay, and a warning says why.

        `meanwhile` is other work, which is advanced for as long as the encoder is busy.
        """
        if self._encoder is None:
            return
        with self._database.read(scope) as tx:
            if not queue.next(tx, 1) and tx.head.encoder is None:
                return
        try:
            self._embed(scope, self._encoder.load(retry=retry), limit, queue, meanwhile)
        except EncoderError as error:
            self.warn(error)

    def change_over(self, scopes: Iterable[str]) -> int:
        if self._encoder is None:
            raise InputError("There is no encoder to change to. Choose one, as with --encoder.")
        encoder, left = self._encoder.load(retry=True), 0
        for scope in scopes:
            with self._database.write(scope) as tx:
                left += vectors.change_over(tx, encoder)
        return left

    def warn(self, error: EncoderError) -> str:
        notice = f"Using keywords only. {error}"
        if notice != self._last_warning:
            logger.warning(notice)
            self._last_warning = notice
        return notice

    def pending(self, tx: Transaction) -> int:
        """Without an encoder the jobs are kept for whoever comes with one, but nothing waits."""
        return EMBEDDING.pending(tx) if self._encoder else 0

    def made(self, head: Head) -> bool:
        """Whether the scope's vectors are of this encoder. Raises if it cannot be loaded."""
        if self._encoder is None or head.encoder is None:
            return False
        return self._encoder.load(retry=True).made(head.encoder, head.probe)

    def _amid_a_change(self, scope: str, encoder: ReadyEncoder, *, wait: bool) -> Readiness:
        """A read does only a little of it. Half the vectors would favour half the messages."""
        if wait:
            vectors.embed_pending(self._database, scope, encoder, silent, _A_LITTLE, EMBEDDING)
        with self._database.read(scope) as tx:
            if not EMBEDDING.next(tx, 1):
                return Readiness(encoder)
        why = "the vectors are being made anew. A worker, a server or `settle` finishes that."
        return Readiness(None, f"Using keywords only: {why}")

    def _embed(
        self,
        scope: str,
        encoder: ReadyEncoder,
        limit: int,
        queue: Queue,
        meanwhile: Steps | None = None,
    ) -> None:
        with self._turns[hash(scope) % len(self._turns)]:
            vectors.embed_pending(
                self._database, scope, encoder, self._progress, limit, queue, meanwhile
            )
