"""The engine: what all the `Memory` objects on one store share, and its pending work.

A write appends to the ledger and queues jobs. The engine runs those jobs, which extract claims
and embed passages, before a read or when it is asked to.
"""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from functools import cached_property
from typing import Any

from bethink import settings
from bethink.errors import LLMError
from bethink.extraction import given_claims, jobs
from bethink.extraction.llm.jobs import EnrichmentProjection, EnrichmentRun, queue_unenriched
from bethink.extraction.projection import FindingsProjection, count_enriched, count_unread
from bethink.knowledge.beliefs.knowledge import Knowledge
from bethink.knowledge.procedures.versions import VersionProjection
from bethink.llm import providers
from bethink.llm.protocol import LLM
from bethink.memory.reports import Status
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import EncoderChoice, LazyEncoder
from bethink.nlp.text import caches
from bethink.progress import Progress, silent
from bethink.retrieval.index.keywords import KeywordProjection
from bethink.retrieval.index.vectors import Embedder, VectorProjection
from bethink.retrieval.retriever import RetrievalRequest, Retriever
from bethink.storage.db.database import Database
from bethink.storage.db.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, QUEUES, REREADING
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import catalogue
from bethink.storage.ledger.expiry import ExpirySchedule
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import LinkProjection
from bethink.storage.ledger.projection import Projection, TableProjection, rebuild_projections
from bethink.storage.usage import MeteredLLM

TABULAR_PROJECTIONS: tuple[TableProjection, ...] = (
    catalogue.CatalogueProjection(),
    KeywordProjection(),
    LinkProjection(),
    VersionProjection(),
    FindingsProjection(),
)
_PROJECTIONS: tuple[Projection, ...] = (*TABULAR_PROJECTIONS, VectorProjection())
_MAX_INLINE_JOBS = 32
"""While a worker runs, a read still does the jobs of a kind itself if there are only this many."""
_REREAD_PER_READ = 64
"""How many messages a read reads again after an upgrade. That takes a fraction of a second."""
_WARM_UP_SECONDS = 1.5
"""For this long after a worker starts, a read waits for the encoder to load."""


@dataclass(frozen=True)
class EngineOptions:
    """The arguments of `Memory`, after they have been checked."""

    encoder: EncoderChoice | LazyEncoder | None = "auto"
    count_tokens: tokens.TokenCounter | None = None
    zone: tzinfo = UTC
    progress: Progress = silent
    create: bool = True
    llm: LLM | str | None = None
    llm_window: int = settings.DEFAULT_WINDOW
    token_cap: int | None = None


class Engine:
    """One open store, with its connections, encoder, LLM and cached indexes."""

    def __init__(self, store: str | os.PathLike[str] | None, options: EngineOptions) -> None:
        # These come first, so that a wrong model name does not leave a new store behind.
        given = options.encoder
        self._encoder = given if isinstance(given, LazyEncoder) else LazyEncoder.from_choice(given)
        llm = None if options.llm is None else providers.resolve_llm(options.llm)
        self._options = options
        self.zone = options.zone
        self.progress = options.progress
        self.database = Database(
            settings.default_store() if store is None else store, create=options.create
        )
        self._expiry = ExpirySchedule()
        self.embedder = Embedder(self.database, self._encoder, self.progress)
        self.retriever = Retriever(self.database, self.count_tokens)
        self.database.watch.listeners.append(self._drop_caches)
        llm_limits = (options.llm_window, options.token_cap)
        self.meter = (
            None if llm is None else MeteredLLM(self.database, llm, self.count_tokens, *llm_limits)
        )
        self.worker_started_at: float | None = None
        self.jobs_done = Counter[str]()

    def count_tokens(self, text: str) -> int:
        """Return the number of tokens in a text."""
        return self._counter(text)

    def ledger(self, scope: str) -> Ledger:
        """Return a scope's ledger, with the projections that each write must update."""
        projections = (*_PROJECTIONS, EnrichmentProjection(has_llm=self.meter is not None))
        return Ledger(self.database, scope, self.zone, projections, given_claims.carry_over_claims)

    def require_llm(self, method: str) -> MeteredLLM:
        """Return the metered LLM, or raise an `LLMError` that says that `method` needs one."""
        if self.meter is None:
            raise LLMError(
                f"`{method}` needs an LLM, and none is set. {providers.LLM_SETUP_HINT}", "setup"
            )
        return self.meter

    def status(self, scope: str) -> Status:
        """Return a scope's counts of messages and jobs."""
        with self.database.read(scope) as tx:
            local = self.embedder.pending(tx) + EXTRACTION.count_pending(tx)
            local += REREADING.count_pending(tx)
            awaiting, failed = (
                ENRICHMENT.count_pending(tx),
                sum(queue.count_failed(tx) for queue in QUEUES),
            )
            paused = tx.head.paused if awaiting else None
            return Status(
                store=self.database.location,
                scope=scope,
                messages=catalogue.count(tx),
                entries=tx.head.seq,
                pending=local + (awaiting if self.meter else 0),
                failed=failed,
                error=next(filter(None, (queue.any_error(tx) for queue in QUEUES)), None),
                unread=count_unread(tx),
                encoder=tx.head.encoder,
                enriched=count_enriched(tx),
                awaiting_llm=awaiting,
                paused=paused,
                degraded=bool(failed or paused),
            )

    def settle(self, scope: str, *, local: bool = False) -> Status:
        """Do all of a scope's pending jobs, or with `local` those that need no LLM."""
        self.expire(scope)
        status = self.status(scope)
        if not status.pending:
            return status
        extraction = jobs.extraction_steps(self.database, scope)
        self.embedder.work(scope, retry=True, alongside=extraction)
        jobs.finish_extraction(extraction, self.progress)
        jobs.extract_pending(self.database, scope, self.progress, queue=REREADING)
        if self.meter and not local:
            EnrichmentRun(self.meter, scope, self.progress).finish()
        return self.status(scope)

    def advance(self, scope: str, limit: int) -> None:
        """Extract up to `limit` pending messages, and embed as many."""
        self.extract(scope, limit)
        self.embedder.work(scope, limit)

    def prepare(
        self, request: RetrievalRequest, *, wait: bool = True, embed: bool = True
    ) -> RetrievalRequest:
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
        wait = wait and self._may_wait(request.scopes)
        encoders = {}
        for scope in request.scopes:
            if wait:
                self.extract(scope)
            if embed:
                encoders[scope] = self.embedder.prepare(scope, wait=wait)
        return replace(request, encoders=encoders)

    @contextmanager
    def knowledge(self, scope: str, known_at: int | None = None) -> Iterator[Knowledge]:
        """Finish pending extraction, and open a scope's beliefs for reading."""
        self.extract(scope)
        with self.database.read(scope) as tx:
            yield Knowledge(tx, known_at)

    @contextmanager
    def read_extracted(self, scope: str) -> Iterator[Transaction]:
        """Open a read after pending extraction, unless a worker is busy with a backlog."""
        if self._may_wait([scope]):
            self.extract(scope)
        with self.database.read(scope) as tx:
            yield tx

    def _may_wait(self, scopes: Sequence[str]) -> bool:
        """Return whether a read should finish all the pending work of these scopes.

        While a worker runs it should not, and this method does the work only if there is little.
        """
        if self.worker_started_at is None:
            return True
        self.embedder.load_attempted.wait(
            max(self.worker_started_at + _WARM_UP_SECONDS - time.monotonic(), 0)
        )
        for scope in scopes:
            self.expire(scope)
            with self.database.read(scope) as tx:
                unextracted, unembedded = (
                    len(q.next_seqs(tx, _MAX_INLINE_JOBS + 1)) for q in (EXTRACTION, EMBEDDING)
                )
            if 0 < unextracted <= _MAX_INLINE_JOBS:
                self.extract(scope, _MAX_INLINE_JOBS)
            if 0 < unembedded <= _MAX_INLINE_JOBS and self.embedder.is_loaded:
                self.embedder.work(scope, _MAX_INLINE_JOBS)
        return False

    def retry(self, scope: str) -> Status:
        """Give a scope's failed jobs all their attempts again, and settle it."""
        with self.database.write(scope) as tx:
            for queue in QUEUES:
                queue.reset_attempts(tx)
        return self.settle(scope)

    def enrich(self, scope: str) -> Status:
        """Queue the messages that no LLM has read, and settle the scope."""
        self.require_llm("enrich")
        with self.database.write(scope) as tx:
            queue_unenriched(tx)
        return self.settle(scope)

    def expire(self, scope: str) -> None:
        """Retract expired messages. Every read does this, even one that does not wait."""
        self._expiry.retract_expired(self.ledger(scope))

    def extract(self, scope: str, limit: int = sys.maxsize) -> int:
        """Run the built-in extractor on pending messages, and return how many results changed.

        Unless a worker does so, it also reads again a few messages that an earlier version read.
        """
        self.expire(scope)
        with self.database.read(scope) as tx:
            has_new, has_old = (bool(each.next_seqs(tx, 1)) for each in (EXTRACTION, REREADING))
        if has_old and self.worker_started_at is None:
            jobs.extract_pending(self.database, scope, silent, _REREAD_PER_READ, REREADING)
        return jobs.extract_pending(self.database, scope, self.progress, limit) if has_new else 0

    def reextract(self, scope: str) -> int:
        """Run the built-in extractor on every message, and return how many results changed."""
        self.extract(scope)
        with self.database.write(scope) as tx:
            jobs.queue_all_messages(tx)
        return self.extract(scope)

    def rebuild(self, scope: str) -> Status:
        """Recreate a scope's projections from its ledger.

        Vectors are slow to make. So those of an interrupted rebuild are kept, and none is dropped
        if the encoder does not load.
        """
        with self.database.read(scope) as tx:
            head = tx.head
        resuming = self.embedder.matches_encoder(head) and head.rebuilding
        with self.database.write(scope) as tx:
            rebuild_projections(
                tx, TABULAR_PROJECTIONS if resuming else _PROJECTIONS, self.progress
            )
            tx.set_head(rebuilding=bool(self.embedder.pending(tx)))
        return self.settle(scope, local=True)

    def scratch_options(self) -> dict[str, Any]:
        """Return the arguments for a `Memory` that shares this engine's encoder."""
        return {"encoder": self._encoder, "timezone": self.zone}

    def close(self) -> None:
        """Drop the cached indexes, and close the store and any LLM client that the engine made."""
        self.retriever.indexes.clear()
        self.database.close()
        if self.meter and isinstance(self._options.llm, str):  # A caller closes its own.
            providers.close_llm(self.meter.llm)

    @cached_property
    def _counter(self) -> tokens.TokenCounter:
        """The token counter, chosen late since the default is downloaded with the encoder."""
        return self._options.count_tokens or tokens.default_counter()

    def _drop_caches(self, scope: str | None) -> None:
        """Drop every cached copy of a scope's text, after something in it was destroyed."""
        caches.clear()
        if scope is not None:
            self.retriever.drop_caches(scope)
            self._expiry.drop_cache(scope)
