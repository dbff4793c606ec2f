"""What all the handles on one store share, and the verbs that span the ledger and the index."""

import os
from collections.abc import Iterable
from datetime import tzinfo

from bethink import settings
from bethink.extraction import jobs
from bethink.extraction.projection import Facts
from bethink.language.encoder import EncoderChoice, LazyEncoder
from bethink.language.tokens import CountTokens
from bethink.ledger.ledger import Ledger
from bethink.ledger.projection import Catalogue, Projection
from bethink.ledger.records import Receipt, Ref
from bethink.ledger.replay import replay
from bethink.progress import Progress
from bethink.storage import schema
from bethink.storage.database import Database
from bethink.storage.jobs import EMBEDDING, EXTRACTION
from bethink.working.embedder import Embedder
from bethink.working.keywords import Keywords
from bethink.working.reader import Reader
from bethink.working.records import Status
from bethink.working.vectors import Vectors

_IMMEDIATE: tuple[Projection, ...] = (Catalogue(), Keywords(), Facts())
_PROJECTIONS = (*_IMMEDIATE, Vectors())
_QUEUES = (EXTRACTION, EMBEDDING)


class Engine:
    def __init__(
        self,
        store: str | os.PathLike[str] | None,
        encoder: EncoderChoice | None,
        count_tokens: CountTokens | None,
        zone: tzinfo,
        progress: Progress,
        *,
        create: bool = True,
    ) -> None:
        chosen = _encoder(encoder)  # first, so that a wrong name creates no store
        self.zone = zone
        self.progress = progress
        self.database = Database(
            settings.default_store() if store is None else store, create=create
        )
        self.embedder = Embedder(self.database, chosen, progress)
        self.reader = Reader(self.database, self.embedder, count_tokens, self.extract)

    def ledger(self, scope: str) -> Ledger:
        return Ledger(self.database, scope, self.zone, _PROJECTIONS)

    def status(self, scope: str) -> Status:
        with self.database.read(scope) as tx:
            return Status(
                store=self.database.location,
                scope=scope,
                messages=tx.count(schema.messages),
                entries=tx.head.seq,
                pending=self.embedder.pending(tx) + EXTRACTION.pending(tx),
                failed=sum(queue.failed(tx) for queue in _QUEUES),
                error=next(filter(None, (queue.an_error(tx) for queue in _QUEUES)), None),
                unread=tx.count(schema.unread),
                encoder=tx.head.encoder,
            )

    def settle(self, scope: str) -> Status:
        status = self.status(scope)
        if not status.pending:
            return status
        self.extract(scope)
        self.embedder.prepare(scope, wait=True, retry=True)
        return self.status(scope)

    def extract(self, scope: str) -> int:
        return jobs.extract_pending(self.database, scope, self.progress)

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
            replay(tx, _IMMEDIATE if resuming else _PROJECTIONS, self.progress)
            tx.set_head(rebuilding=bool(self.embedder.pending(tx)))
        return self.settle(scope)

    def forget(self, scope: str, refs: Iterable[Ref]) -> Receipt:
        receipt = self.ledger(scope).forget(refs)
        self._scrub(scope)
        return receipt

    def erase(self, scope: str) -> Receipt:
        receipt = self.ledger(scope).erase()
        self._scrub(scope)
        return receipt

    def close(self) -> None:
        self.reader.indexes.clear()
        self.database.close()

    def _scrub(self, scope: str) -> None:
        self.reader.forget(scope)
        self.database.scrub()


def _encoder(choice: EncoderChoice | None) -> LazyEncoder | None:
    if isinstance(choice, str) and choice == "auto":
        choice = settings.default_encoder()
    if choice is None or (isinstance(choice, str) and choice.lower() == "none"):
        return None
    return LazyEncoder(choice)
