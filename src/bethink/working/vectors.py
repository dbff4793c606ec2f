"""The projection that finds messages by meaning. A write only queues its work."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from bethink.errors import EncoderError
from bethink.language.encoder import ReadyEncoder, is_outage
from bethink.language.passages import passages
from bethink.language.terms import WORD
from bethink.ledger import kinds, messages
from bethink.ledger.records import StoredMessage
from bethink.progress import Progress
from bethink.storage.database import Database
from bethink.storage.jobs import EMBEDDING, Queue
from bethink.storage.schema import vectors
from bethink.storage.transaction import Head, Transaction, batches
from bethink.working import keywords
from bethink.working.meanwhile import Steps, advancing

COMPONENT = np.dtype("<f2")

_BATCH = 128  # messages in one transaction: the most that an interruption loses
_MOST_PASSAGES = 64
_OPENING_WORDS = 30


class Vectors:
    def add(self, tx: Transaction, stored: Sequence[StoredMessage]) -> None:
        EMBEDDING.add(tx, (message.seq for message in stored if is_embedded(message)))

    def drop(self, tx: Transaction, seqs: Sequence[int]) -> int:
        EMBEDDING.remove(tx, seqs)
        return tx.delete_among(vectors, vectors.c.seq, seqs)

    def clear(self, tx: Transaction) -> int:
        EMBEDDING.clear(tx)
        tx.set_head(encoder=None, probe=None)
        return tx.delete(vectors)


def is_embedded(message: StoredMessage) -> bool:
    return message.state != "retracted" and message.role != "system"


def texts_to_embed(message: StoredMessage, spans: Sequence[Sequence[int]] = ()) -> list[str]:
    """One text for each of the message's first passages.

    Assistants and tools write most of a history's words, and their opening says what they are
    about. Keywords still reach the rest. The passages' `spans` save finding them again.
    """
    texts = [message.text[start:end] for start, end, *_ in spans or passages(message.text)]
    if message.kind == kinds.PROCEDURE:  # its steps would only blur what it is for
        return [message.text.partition("\n")[0]][: len(texts)]
    if kinds.is_first_hand(message.kind, message.role) or not texts:
        return texts[:_MOST_PASSAGES]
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
