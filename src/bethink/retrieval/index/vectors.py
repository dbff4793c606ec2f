"""The projection that finds messages by meaning. A write only queues its work."""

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
from bethink.nlp.text.passages import passages
from bethink.nlp.text.terms import WORD
from bethink.progress import Progress, silent
from bethink.retrieval.index import keywords
from bethink.storage.db.database import Database
from bethink.storage.db.jobs import EMBEDDING, Queue
from bethink.storage.db.schema import vectors
from bethink.storage.db.transaction import Condition, Head, Transaction, batches
from bethink.storage.ledger import messages, records
from bethink.storage.ledger.records import StoredMessage

# MERGED working/meanwhile: Do other work while the encoder, which does not need the interpreter, is busy.

Steps = Iterator[object]
"""Work that can be left after any step, and taken up again by another thread."""


@contextmanager
def advancing(steps: Steps | None) -> Iterator[None]:
    """Take steps in another thread until the block ends.

    They must rest while the store is read or written: SQLite gives up the interpreter for every
    row, and beside a busy thread it takes milliseconds to get it back.
    """
    if steps is None:
        yield
        return
    is_over = threading.Event()

    def advance() -> None:
        for _ in steps:
            if is_over.is_set():
                return

    with ThreadPoolExecutor(1, "bethink meanwhile") as pool:
        try:
            advanced = pool.submit(advance)
            yield
        finally:
            is_over.set()
    advanced.result()


# MERGED working/vectors: The projection that finds messages by meaning. A write only queues its work.

COMPONENT = np.dtype("<f2")

_BATCH = 128  # messages in one transaction: the most that an interruption loses
_MAX_PASSAGES = 64
_OPENING_WORDS = 30


class Vectors:
    tables = (vectors,)

    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        EMBEDDING.add(tx, (message.seq for message in stored if is_embedded(message)))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        EMBEDDING.remove(tx, seqs)
        return tx.delete_among(vectors, vectors.c.seq, seqs)

    def clear(self, tx: Transaction) -> int:
        EMBEDDING.clear(tx)
        tx.set_head(encoder=None, probe=None)
        return tx.delete(vectors)


def stored(tx: Transaction, within: Callable[[Table], Sequence[Condition]]) -> dict[int, bytes]:
    """Return each message's vectors as they are stored, within a range of the table."""
    return {row.seq: row.vectors for row in tx.all(tx.select(vectors).where(*within(vectors)))}


def discard(tx: Transaction, seq: int) -> int:
    """Delete one message's damaged vectors, and return the number of rows."""
    dropped = tx.delete(vectors, vectors.c.seq == seq)
    if dropped and not tx.first(tx.select(vectors, "seq")):
        tx.set_head(encoder=None, probe=None)  # A damaged probe would match no encoder again.
    return dropped


def is_embedded(message: StoredMessage) -> bool:
    return message.state != "retracted" and message.role != "system"


def texts_to_embed(message: StoredMessage, spans: Sequence[Sequence[int]] = ()) -> list[str]:
    """One text for each of the message's first passages.

    Assistants and tools write most of a history's words, and their opening says what they are
    about. Keywords still reach the rest. The passages' `spans` save finding them again.
    """
    texts = [message.text[start:end] for start, end, *_ in spans or passages(message.text)]
    if message.kind == records.PROCEDURE:  # its steps would only blur what it is for
        return [message.text.partition("\n")[0]][: len(texts)]
    if records.is_first_hand(message.kind, message.role) or not texts:
        return texts[:_MAX_PASSAGES]
    cut = next(islice(WORD.finditer(texts[0]), _OPENING_WORDS, None), None)
    return [texts[0][: cut.start()] if cut else texts[0]]


def require_match(head: Head, encoder: ReadyEncoder) -> None:
    if head.encoder is not None and not encoder.made(head.encoder, head.probe):
        other = "another model of that name" if head.encoder == encoder.name else encoder.name
        raise EncoderError(
            f"Encoder mismatch: this scope's vectors come from {head.encoder}, and the encoder "
            f"is now {other}. Go back to the first, or run `reembed` to change over."
        )


def change_over(tx: Transaction, encoder: ReadyEncoder) -> int:
    """Drop another encoder's vectors, and queue their messages. Gives how many are left to do."""
    if tx.head.encoder is not None and not encoder.made(tx.head.encoder, tx.head.probe):
        for rows in batches(tx.walk(tx.select(vectors, "seq"), vectors, step=5000), 5000):
            EMBEDDING.add(tx, (row.seq for row in rows))
        EMBEDDING.revive(tx)
        tx.delete(vectors)
        is_left = bool(EMBEDDING.next(tx, 1))
        tx.set_head(encoder=encoder.name, probe=encoder.probe, rebuilding=is_left)
        tx.start_epoch()
    return EMBEDDING.pending(tx)


def embed_pending(
    database: Database,
    scope: str,
    encoder: ReadyEncoder,
    progress: Progress,
    limit: int,
    queue: Queue,
    meanwhile: Steps | None = None,
) -> None:
    done, total = 0, 0
    while True:
        with database.read(scope) as tx:
            require_match(tx.head, encoder)
            epoch, seqs = tx.head.epoch, queue.next(tx, min(_BATCH, limit - done))
            batch, spans = messages.load(tx, seqs), keywords.spans(tx, seqs)
            if done + len(seqs) > total:
                total = done + queue.pending(tx)
        if not seqs:
            return
        progress("Embedding", done, total)
        texts = {seq: texts_to_embed(m, spans.get(seq, ())) for seq, m in batch.items()}
        with advancing(meanwhile):
            encoded, errors = _encode(encoder, texts)
        with database.write(scope) as tx:
            # In a new epoch these texts may have been corrected or forgotten.
            if tx.head.epoch == epoch:
                finished = [seq for seq in seqs if seq in encoded or not texts.get(seq)]
                _commit(tx, encoder, finished, encoded)
                for seq, error in errors.items():
                    EMBEDDING.fail(tx, seq, error)
                if tx.head.rebuilding and not EMBEDDING.next(tx, 1):
                    tx.set_head(rebuilding=False)
                done += len(finished)
        progress("Embedding", done, total)


def _encode(
    encoder: ReadyEncoder, texts: dict[int, list[str]]
) -> tuple[dict[int, bytes], dict[int, str]]:
    """Vectors and errors, by message. One bad text does not hold up the others."""
    texts = {seq: some for seq, some in texts.items() if some}
    if not texts:
        return {}, {}
    try:
        matrix = encoder.encode([text for some in texts.values() for text in some])
    except EncoderError as error:
        if len(texts) == 1 and is_outage(error):
            raise
        encoder.check()  # if it is the encoder that is down, all the work stays pending
        if len(texts) == 1:
            return {}, dict.fromkeys(texts, str(error))
        return _encode_each(encoder, texts)
    ends = np.cumsum([len(some) for some in texts.values()])
    parts = np.split(matrix.astype(COMPONENT), ends[:-1])
    return {seq: part.tobytes() for seq, part in zip(texts, parts, strict=True)}, {}


def _encode_each(
    encoder: ReadyEncoder, texts: dict[int, list[str]]
) -> tuple[dict[int, bytes], dict[int, str]]:
    """Encode one message at a time. An outage leaves the rest out, and what is done is kept."""
    encoded: dict[int, bytes] = {}
    errors: dict[int, str] = {}
    for seq, some in texts.items():
        try:
            good, bad = _encode(encoder, {seq: some})
        except EncoderError:
            if not encoded:
                raise
            break
        encoded |= good
        errors |= bad
    return encoded, errors


def _commit(
    tx: Transaction, encoder: ReadyEncoder, seqs: list[int], encoded: dict[int, bytes]
) -> None:
    require_match(tx.head, encoder)
    if tx.head.encoder is None:
        tx.set_head(encoder=encoder.name, probe=encoder.probe)
    rows: list[dict[str, Any]] = [
        {"seq": seq, "revision": tx.head.revision, "vectors": encoded[seq]}
        for seq in EMBEDDING.remove(tx, seqs)
        if seq in encoded
    ]
    tx.insert(vectors, rows)


# MERGED working/embedder: Keep a scope's vectors up to date, and say why when recall has to do without them.

logger = logging.getLogger("bethink")

_A_LITTLE = 16  # messages


class Readiness(NamedTuple):
    encoder: ReadyEncoder | None
    notice: str | None = None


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


class Embedder:
    def __init__(self, database: Database, encoder: LazyEncoder | None, progress: Progress) -> None:
        self._database = database
        self._encoder = encoder
        self._progress = progress
        self._warning = FallbackWarning()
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
            self._warning.log(error)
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
            require_match(head, encoder)
            if waiting and head.rebuilding:
                return self._amid_a_change(scope, encoder, wait=wait)
            if waiting and not wait:
                return Readiness(encoder, "The newest messages are found by keywords only so far.")
            if waiting:
                self._embed(scope, encoder, sys.maxsize, EMBEDDING)
        except EncoderError as error:
            return Readiness(None, self._warning.log(error))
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
            self._warning.log(error)

    def change_over(self, scopes: Iterable[str]) -> int:
        if self._encoder is None:
            raise InputError("There is no encoder to change to. Choose one, as with --encoder.")
        encoder, left = self._encoder.load(retry=True), 0
        for scope in scopes:
            with self._database.write(scope) as tx:
                left += change_over(tx, encoder)
        return left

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
            embed_pending(self._database, scope, encoder, silent, _A_LITTLE, EMBEDDING)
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
            embed_pending(self._database, scope, encoder, self._progress, limit, queue, meanwhile)
