"""The vector index, which lets a query find messages by their meaning.

Adding a message only queues a job. `Embedder` runs those jobs, and explains why a read has to fall
back to keywords when the vectors cannot be used.
"""

import logging
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Table

from bethink.errors import EncoderError, InputError
from bethink.nlp.embeddings.encoder import LazyEncoder, ReadyEncoder, is_outage
from bethink.nlp.text.passages import split_passages
from bethink.nlp.text.terms import WORD
from bethink.progress import Progress, silent
from bethink.retrieval.index import keywords
from bethink.storage.db.database import Database
from bethink.storage.db.jobs import EMBEDDING, JobQueue
from bethink.storage.db.schema import vectors
from bethink.storage.db.transaction import Condition, Head, Transaction, batches
from bethink.storage.ledger import messages, records
from bethink.storage.ledger.records import StoredMessage

BackgroundSteps = Iterator[object]
"""Work that can be paused after any step, and continued by another thread."""

VECTOR_DTYPE = np.dtype("<f2")

_BATCH_MESSAGES = 128  # per transaction, and so the most that an interruption loses
_MAX_PASSAGES = 64
_OPENING_WORDS = 30

logger = logging.getLogger("bethink")

_REEMBEDDED_PER_READ = 16  # messages


class VectorProjection:
    """Queues each added message for embedding, and deletes the vectors of removed ones."""

    tables = (vectors,)

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        """Queue the messages that should have vectors."""
        EMBEDDING.add(tx, (message.seq for message in stored if is_embedded(message)))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        """Delete the vectors and jobs of these messages, and return the number of vector rows."""
        EMBEDDING.remove(tx, seqs)
        return tx.delete_where_in(vectors, vectors.c.seq, seqs)

    def clear(self, tx: Transaction) -> int:
        """Delete all the scope's vectors and jobs, and return the number of vector rows."""
        EMBEDDING.clear(tx)
        tx.set_head(encoder=None, probe=None)
        return tx.delete(vectors)


class EncoderReadiness(NamedTuple):
    """The encoder that a read can use, if any, and a notice if its results will be degraded."""

    encoder: ReadyEncoder | None
    notice: str | None = None


class Embedder:
    """Keeps the vectors of a store's scopes up to date."""

    def __init__(self, database: Database, encoder: LazyEncoder | None, progress: Progress) -> None:
        self._database = database
        self._encoder = encoder
        self._progress = progress
        self._warning = FallbackWarning()
        # These stop several threads from embedding the same backlog. A few scopes share each lock.
        self._locks = [threading.RLock() for _ in range(64)]
        self.load_attempted = threading.Event()
        """Set once `load` has either loaded the encoder or found that it cannot."""

    @property
    def is_loaded(self) -> bool:
        """Return whether the encoder can be used without waiting for it to load."""
        return bool(self._encoder and self._encoder.loaded)

    def load(self) -> bool:
        """Load the encoder before it is needed, and return whether there is one."""
        try:
            return bool(self._encoder and self._encoder.load())
        except EncoderError as error:
            self._warning.log(error)
            return False
        finally:
            self.load_attempted.set()

    def prepare(self, scope: str, *, wait: bool) -> EncoderReadiness:
        """Return the encoder for a read. With `wait`, load it and run the scope's jobs first."""
        if self._encoder is None:
            return EncoderReadiness(None, "Using keywords only: no encoder was chosen.")
        with self._database.read(scope) as tx:
            head, has_jobs = tx.head, bool(EMBEDDING.next_seqs(tx, 1))
        if not has_jobs and head.encoder is None:
            return EncoderReadiness(None)  # Do not download a model for an empty scope.
        try:
            encoder = self._encoder.load() if wait else self._encoder.loaded
            if encoder is None:
                reason = self._encoder.failure or "The encoder is not loaded yet."
                return EncoderReadiness(None, f"Using keywords only. {reason}")
            require_same_encoder(head, encoder)
            if has_jobs and head.rebuilding:
                return self._prepare_during_rebuild(scope, encoder, wait=wait)
            if has_jobs and not wait:
                return EncoderReadiness(
                    encoder, "The newest messages are found by keywords only so far."
                )
            if has_jobs:
                self._embed(scope, encoder, sys.maxsize, EMBEDDING)
        except EncoderError as error:
            return EncoderReadiness(None, self._warning.log(error))
        return EncoderReadiness(encoder)

    def work(
        self,
        scope: str,
        limit: int = sys.maxsize,
        queue: JobQueue = EMBEDDING,
        *,
        retry: bool = False,
        alongside: BackgroundSteps | None = None,
    ) -> None:
        """Run up to `limit` jobs. If the encoder fails, they stay queued and a warning says why.

        `alongside` is other work, which runs in another thread while the encoder is busy.
        """
        if self._encoder is None:
            return
        with self._database.read(scope) as tx:
            if not queue.next_seqs(tx, 1) and tx.head.encoder is None:
                return
        try:
            self._embed(scope, self._encoder.load(retry=retry), limit, queue, alongside)
        except EncoderError as error:
            self._warning.log(error)

    def switch_encoder(self, scopes: Iterable[str]) -> int:
        """Queue these scopes for embedding by the current encoder, and return the job count."""
        if self._encoder is None:
            raise InputError(
                "There is no encoder to switch to. Choose one, for example with --encoder."
            )
        encoder, left = self._encoder.load(retry=True), 0
        for scope in scopes:
            with self._database.write(scope) as tx:
                left += _switch_scope_encoder(tx, encoder)
        return left

    def pending(self, tx: Transaction) -> int:
        """Return the number of pending jobs.

        Without an encoder it is 0. The jobs stay queued for a process that has one.
        """
        return EMBEDDING.count_pending(tx) if self._encoder else 0

    def matches_encoder(self, head: Head) -> bool:
        """Return whether this encoder made the scope's vectors. Raise if it cannot be loaded."""
        if self._encoder is None or head.encoder is None:
            return False
        return self._encoder.load(retry=True).is_compatible_with(head.encoder, head.probe)

    def _prepare_during_rebuild(
        self, scope: str, encoder: ReadyEncoder, *, wait: bool
    ) -> EncoderReadiness:
        """Run a few jobs of a rebuild, and use keywords only until it is finished.

        With half the vectors, the ranking would favour half the messages.
        """
        if wait:
            _embed_pending(self._database, scope, encoder, silent, _REEMBEDDED_PER_READ, EMBEDDING)
        with self._database.read(scope) as tx:
            if not EMBEDDING.next_seqs(tx, 1):
                return EncoderReadiness(encoder)
        reason = "the vectors are being rebuilt. A worker, a server or `settle` will finish that."
        return EncoderReadiness(None, f"Using keywords only: {reason}")

    def _embed(
        self,
        scope: str,
        encoder: ReadyEncoder,
        limit: int,
        queue: JobQueue,
        alongside: BackgroundSteps | None = None,
    ) -> None:
        with self._locks[hash(scope) % len(self._locks)]:
            _embed_pending(self._database, scope, encoder, self._progress, limit, queue, alongside)


class FallbackWarning:
    """Logs that a read falls back to keywords, without repeating the same warning."""

    def __init__(self) -> None:
        self._last = ""

    def log(self, error: EncoderError) -> str:
        """Log the encoder's failure if it is new, and return it as a notice for the caller."""
        notice = f"Using keywords only. {error}"
        if notice != self._last:
            logger.warning(notice)
            self._last = notice
        return notice


def is_embedded(message: StoredMessage) -> bool:
    """Return whether a message should have vectors."""
    return message.state != "retracted" and message.role != "system"


def texts_to_embed(message: StoredMessage, spans: Sequence[Sequence[int]] = ()) -> list[str]:
    """Return the text to encode for each of a message's first passages.

    Assistants and tools write most of a history's words, and their opening says what a message is
    about, so only that is encoded. Keywords still find the rest. Passing the `spans` of the
    passages saves splitting the text again.
    """
    texts = [message.text[start:end] for start, end, *_ in spans or split_passages(message.text)]
    if message.kind == records.PROCEDURE:  # Its steps would only blur its purpose.
        return [message.text.partition("\n")[0]][: len(texts)]
    if records.is_first_hand(message.kind, message.role) or not texts:
        return texts[:_MAX_PASSAGES]
    cut = next(islice(WORD.finditer(texts[0]), _OPENING_WORDS, None), None)
    return [texts[0][: cut.start()] if cut else texts[0]]


def require_same_encoder(head: Head, encoder: ReadyEncoder) -> None:
    """Raise `EncoderError` if the scope's vectors were made by a different encoder."""
    if head.encoder is not None and not encoder.is_compatible_with(head.encoder, head.probe):
        other = "another model of that name" if head.encoder == encoder.name else encoder.name
        raise EncoderError(
            f"Encoder mismatch: this scope's vectors come from {head.encoder}, and the encoder "
            f"is now {other}. Use the original encoder, or run `reembed` to switch."
        )


def load_vectors(
    tx: Transaction, within: Callable[[Table], Sequence[Condition]]
) -> dict[int, bytes]:
    """Return each message's vectors as they are stored, within a range of the table."""
    return {row.seq: row.vectors for row in tx.all(tx.select(vectors).where(*within(vectors)))}


def discard_vectors(tx: Transaction, seq: int) -> int:
    """Delete one message's damaged vectors, and return the number of rows."""
    dropped = tx.delete(vectors, vectors.c.seq == seq)
    if dropped and not tx.first(tx.select(vectors, "seq")):
        tx.set_head(encoder=None, probe=None)  # A damaged probe would match no encoder again.
    return dropped


def _switch_scope_encoder(tx: Transaction, encoder: ReadyEncoder) -> int:
    """Replace another encoder's vectors with jobs, and return the number of pending jobs."""
    if tx.head.encoder is not None and not encoder.is_compatible_with(
        tx.head.encoder, tx.head.probe
    ):
        for rows in batches(tx.walk(tx.select(vectors, "seq"), vectors, step=5000), 5000):
            EMBEDDING.add(tx, (row.seq for row in rows))
        EMBEDDING.reset_attempts(tx)
        tx.delete(vectors)
        has_jobs = bool(EMBEDDING.next_seqs(tx, 1))
        tx.set_head(encoder=encoder.name, probe=encoder.probe, rebuilding=has_jobs)
        tx.start_epoch()
    return EMBEDDING.count_pending(tx)


def _embed_pending(
    database: Database,
    scope: str,
    encoder: ReadyEncoder,
    progress: Progress,
    limit: int,
    queue: JobQueue,
    alongside: BackgroundSteps | None = None,
) -> None:
    """Run up to `limit` of a scope's jobs in batches, holding no transaction while encoding."""
    done, total = 0, 0
    while True:
        with database.read(scope) as tx:
            require_same_encoder(tx.head, encoder)
            epoch, seqs = tx.head.epoch, queue.next_seqs(tx, min(_BATCH_MESSAGES, limit - done))
            batch, spans = messages.load(tx, seqs), keywords.load_passage_spans(tx, seqs)
            if done + len(seqs) > total:
                total = done + queue.count_pending(tx)
        if not seqs:
            return
        progress("Embedding", done, total)
        texts = {seq: texts_to_embed(m, spans.get(seq, ())) for seq, m in batch.items()}
        with _run_in_background(alongside):
            encoded, errors = _encode(encoder, texts)
        with database.write(scope) as tx:
            # In a new epoch these texts may have been corrected or forgotten.
            if tx.head.epoch == epoch:
                finished = [seq for seq in seqs if seq in encoded or not texts.get(seq)]
                _store_vectors(tx, encoder, finished, encoded)
                for seq, error in errors.items():
                    EMBEDDING.record_failure(tx, seq, error)
                if tx.head.rebuilding and not EMBEDDING.next_seqs(tx, 1):
                    tx.set_head(rebuilding=False)
                done += len(finished)
        progress("Embedding", done, total)


def _encode(
    encoder: ReadyEncoder, texts: dict[int, list[str]]
) -> tuple[dict[int, bytes], dict[int, str]]:
    """Return the vectors and the errors by message. One bad text does not block the others."""
    texts = {seq: own for seq, own in texts.items() if own}
    if not texts:
        return {}, {}
    try:
        matrix = encoder.encode([text for own in texts.values() for text in own])
    except EncoderError as error:
        if len(texts) == 1 and is_outage(error):
            raise
        encoder.check()  # This raises if the encoder itself is down, so that all jobs stay pending.
        if len(texts) == 1:
            return {}, dict.fromkeys(texts, str(error))
        return _encode_each(encoder, texts)
    ends = np.cumsum([len(own) for own in texts.values()])
    parts = np.split(matrix.astype(VECTOR_DTYPE), ends[:-1])
    return {seq: part.tobytes() for seq, part in zip(texts, parts, strict=True)}, {}


def _encode_each(
    encoder: ReadyEncoder, texts: dict[int, list[str]]
) -> tuple[dict[int, bytes], dict[int, str]]:
    """Encode one message at a time. If the encoder goes down, return what was done so far."""
    encoded: dict[int, bytes] = {}
    errors: dict[int, str] = {}
    for seq, own in texts.items():
        try:
            good, bad = _encode(encoder, {seq: own})
        except EncoderError:
            if not encoded:
                raise
            break
        encoded |= good
        errors |= bad
    return encoded, errors


def _store_vectors(
    tx: Transaction, encoder: ReadyEncoder, seqs: list[int], encoded: dict[int, bytes]
) -> None:
    require_same_encoder(tx.head, encoder)
    if tx.head.encoder is None:
        tx.set_head(encoder=encoder.name, probe=encoder.probe)
    rows: list[dict[str, Any]] = [
        {"seq": seq, "revision": tx.head.revision, "vectors": encoded[seq]}
        for seq in EMBEDDING.remove(tx, seqs)
        if seq in encoded
    ]
    tx.insert(vectors, rows)


@contextmanager
def _run_in_background(steps: BackgroundSteps | None) -> Iterator[None]:
    """Run steps in another thread until the block ends.

    This is for work beside the encoder, which does not hold the GIL. The steps must pause while the
    store is read or written, because SQLite releases the GIL for every row, and beside a busy
    thread it takes milliseconds to get it back.
    """
    if steps is None:
        yield
        return
    should_stop = threading.Event()

    def advance() -> None:
        for _ in steps:
            if should_stop.is_set():
                return

    with ThreadPoolExecutor(1, "bethink background") as pool:
        try:
            future = pool.submit(advance)
            yield
        finally:
            should_stop.set()
    future.result()
