"""What all the handles on one store share, and the verbs that span the ledger and the index."""

import os
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any

from bethink import settings
from bethink.errors import LLMError
from bethink.extraction import given_claims, jobs
from bethink.extraction.llm.jobs import Enrichment, Run, queue_unenriched
from bethink.extraction.projection import Facts, count_enriched, count_unread
from bethink.knowledge.procedures.versions import Versions
from bethink.llm import providers
from bethink.llm.protocol import LLM
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import EncoderChoice, LazyEncoder
from bethink.nlp.text import caches
from bethink.progress import Progress, silent
from bethink.retrieval.index.keywords import Keywords
from bethink.retrieval.index.vectors import Embedder, Vectors
from bethink.retrieval.records import Status
from bethink.retrieval.retriever import Request, Retriever
from bethink.storage.db.database import Database
from bethink.storage.db.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, QUEUES
from bethink.storage.ledger import catalogue
from bethink.storage.ledger.ledger import ExpirySchedule, Ledger
from bethink.storage.ledger.links import Links
from bethink.storage.ledger.projection import Projection, Tabular, replay
from bethink.storage.usage import Meter

TABULAR: tuple[Tabular, ...] = (catalogue.Catalogue(), Keywords(), Links(), Versions(), Facts())
_PROJECTIONS: tuple[Projection, ...] = (*TABULAR, Vectors())
_FEW = 32  # jobs of a kind that a read still does itself while a drainer runs
_WARM_UP = 1.5  # seconds from a drainer's start in which a read waits for the encoder


@dataclass(frozen=True)
class Options:
    """The arguments of `Memory`, checked."""

    encoder: EncoderChoice | LazyEncoder | None = "auto"
    count_tokens: tokens.CountTokens | None = None
    zone: tzinfo = UTC
    progress: Progress = silent
    create: bool = True
    llm: LLM | str | None = None
    llm_window: int = settings.DEFAULT_WINDOW
    token_cap: int | None = None


class Engine:
    def __init__(self, store: str | os.PathLike[str] | None, options: Options) -> None:
        # These come first, so that a wrong name creates no store.
        given = options.encoder
        self._encoder = given if isinstance(given, LazyEncoder) else LazyEncoder.chosen(given)
        llm = None if options.llm is None else providers.chosen(options.llm)
        self._options = options
        self.zone = options.zone
        self.progress = options.progress
        self.database = Database(
            settings.default_store() if store is None else store, create=options.create
        )
        self._expiry = ExpirySchedule()
        self.embedder = Embedder(self.database, self._encoder, self.progress)
        self.retriever = Retriever(self.database, self.count)
        self.database.watch.listeners.append(self._drop_caches)
        limits = (options.llm_window, options.token_cap)
        self.meter = None if llm is None else Meter(self.database, llm, self.count, *limits)
        self.draining_since: float | None = None
        self.drained = Counter[str]()

    def count(self, text: str) -> int:
        return self._counter(text)

    def ledger(self, scope: str) -> Ledger:
        projections = (*_PROJECTIONS, Enrichment(has_llm=self.meter is not None))
        return Ledger(self.database, scope, self.zone, projections, given_claims.carry_over)

    def model(self, verb: str) -> Meter:
        if self.meter is None:
            raise LLMError(
                f"`{verb}` needs an LLM, and none is set. {providers.HOW_TO_CHOOSE}", "setup"
            )
        return self.meter

    def status(self, scope: str) -> Status:
        with self.database.read(scope) as tx:
            local = self.embedder.pending(tx) + EXTRACTION.pending(tx)
            awaiting, failed = ENRICHMENT.pending(tx), sum(queue.failed(tx) for queue in QUEUES)
            paused = tx.head.paused if awaiting else None
            return Status(
                store=self.database.location,
                scope=scope,
                messages=catalogue.count(tx),
                entries=tx.head.seq,
                pending=local + (awaiting if self.meter else 0),
                failed=failed,
                error=next(filter(None, (queue.an_error(tx) for queue in QUEUES)), None),
                unread=count_unread(tx),
                encoder=tx.head.encoder,
                enriched=count_enriched(tx),
                awaiting_llm=awaiting,
                paused=paused,
                degraded=bool(failed or paused),
            )

    def settle(self, scope: str, *, local: bool = False) -> Status:
        self.expire(scope)
        status = self.status(scope)
        if not status.pending:
            return status
        extraction = jobs.steps(self.database, scope)
        self.embedder.work(scope, retry=True, meanwhile=extraction)
        jobs.finish(extraction, self.progress)
        if self.meter and not local:
            Run(self.meter, scope, self.progress).finish()
        return self.status(scope)

    def advance(self, scope: str, limit: int) -> None:
        """A slice of the local work: so many messages of each kind."""
        self.extract(scope, limit)
        self.embedder.work(scope, limit)

    def prepare(self, request: Request, *, wait: bool = True, embed: bool = True) -> Request:
        """Finish the pending work that a read depends on, so that retrieval only has to read.

        Args:
            wait: If false, only expired messages are retracted, and no encoder is loaded.
            embed: If false, the read needs no vectors, so they are left pending.

        Returns:
            The request, with the encoder that each of its scopes can be searched with.
        """
        if not wait:
            for scope in request.scopes:
                self.expire(scope)
        wait = wait and self.may_wait(request.scopes)
        encoders = {}
        for scope in request.scopes:
            if wait:
                self.extract(scope)
            if embed:
                encoders[scope] = self.embedder.prepare(scope, wait=wait)
        return replace(request, encoders=encoders)

    def may_wait(self, scopes: Sequence[str]) -> bool:
        """Whether a read is to finish pending work. Beside a drainer, this does a little."""
        if self.draining_since is None:
            return True
        self.embedder.has_tried.wait(max(self.draining_since + _WARM_UP - time.monotonic(), 0))
        for scope in scopes:
            self.expire(scope)
            with self.database.read(scope) as tx:
                unread, unembedded = (len(q.next(tx, _FEW + 1)) for q in (EXTRACTION, EMBEDDING))
            if 0 < unread <= _FEW:
                self.extract(scope, _FEW)
            if 0 < unembedded <= _FEW and self.embedder.is_loaded:
                self.embedder.work(scope, _FEW)
        return False

    def retry(self, scope: str) -> Status:
        with self.database.write(scope) as tx:
            for queue in QUEUES:
                queue.revive(tx)
        return self.settle(scope)

    def enrich(self, scope: str) -> Status:
        self.model("enrich")
        with self.database.write(scope) as tx:
            queue_unenriched(tx)
        return self.settle(scope)

    def expire(self, scope: str) -> None:
        """Retract what has expired. Every read does this first, even one that does not wait."""
        self._expiry.retract_expired(self.ledger(scope))

    def extract(self, scope: str, limit: int = sys.maxsize) -> int:
        self.expire(scope)
        return jobs.extract_pending(self.database, scope, self.progress, limit)

    def reextract(self, scope: str) -> int:
        self.extract(scope)
        with self.database.write(scope) as tx:
            jobs.queue_all(tx)
        return self.extract(scope)

    def rebuild(self, scope: str) -> Status:
        """Vectors take long to make.

        So those of an interrupted rebuild are kept, and none is dropped for an encoder that does
        not load.
        """
        with self.database.read(scope) as tx:
            head = tx.head
        resuming = self.embedder.made(head) and head.rebuilding
        with self.database.write(scope) as tx:
            replay(tx, TABULAR if resuming else _PROJECTIONS, self.progress)
            tx.set_head(rebuilding=bool(self.embedder.pending(tx)))
        return self.settle(scope, local=True)

    def scratch_options(self) -> dict[str, Any]:
        """Return the arguments for a `Memory` that shares this engine's encoder."""
        return {"encoder": self._encoder, "timezone": self.zone}

    def close(self) -> None:
        self.retriever.indexes.clear()
        self.database.close()
        if self.meter and isinstance(self._options.llm, str):  # else it is the caller's to close
            providers.close(self.meter.llm)

    @cached_property
    def _counter(self) -> tokens.CountTokens:
        """Chosen late, since the default one is downloaded with the encoder."""
        return self._options.count_tokens or tokens.default_counter()

    def _drop_caches(self, scope: str | None) -> None:
        caches.clear()
        if scope is not None:
            self.retriever.forget(scope)
            self._expiry.forget(scope)
