"""All that is derived: it must be just what the ledger gives, or be queued to become so."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bethink.auditing import rows
from bethink.auditing.faults import Fault
from bethink.auditing.records import Invariant
from bethink.auditing.stretch import Stretch
from bethink.extraction.projection import is_evidence, still_to_read
from bethink.ledger import verification
from bethink.semantic import pace
from bethink.storage import schema
from bethink.storage.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, Queue
from bethink.storage.transaction import Transaction
from bethink.working import vectors

_NORM_ERROR = 0.005  # of a unit vector in half precision


def faults(tx: Transaction, stretch: Stretch) -> Iterator[Fault]:
    for table, due in stretch.rows.items():
        for difference in rows.differences(tx, table, due, *stretch.of(table)):
            yield from rows.faults(tx, difference)
    jobs = tx.all(tx.select(schema.jobs).where(*stretch.of(schema.jobs)))
    queued = {(row.kind, row.seq) for row in jobs}
    yield from _unread(stretch, queued)
    yield from _unembedded(tx, stretch, queued)


def scope_wide(
    tx: Transaction, *, ledger_is_whole: bool, claims_are_sound: bool
) -> Iterator[Fault]:
    """Half-lives are learned from the claims, so they can be checked only once those are right."""
    marks = (entry.payload.get("tombstones", {}) for entry in verification.forgettings(tx))
    laid = [{"mark": mark, "seq": seq} for each in marks for mark, seq in each.items()]
    found = list(rows.differences(tx, schema.tombstones, laid))
    if not ledger_is_whole:  # the tombstones of a lost or altered entry must stay
        found = [each for each in found if each.due]
    if claims_are_sound:
        found += rows.differences(tx, schema.paces, pace.rows(tx))
    for difference in found:
        yield from rows.faults(tx, difference)


def _unread(stretch: Stretch, queued: set[tuple[str, int]]) -> Iterator[Fault]:
    for seq in still_to_read(stretch.messages, stretch.readings):
        if (EXTRACTION.kind, seq) not in queued:
            problem = f"Entry {seq} is neither read nor queued for extraction."
            yield Fault(Invariant.PROVENANCE, seq, problem, partial(_queue, EXTRACTION, seq))
    evidence = {each.seq for each in stretch.messages if is_evidence(each)}
    for kind, seq in sorted(queued):
        if kind == ENRICHMENT.kind and seq not in evidence:
            problem = f"An LLM is to read entry {seq}, which is no message for it."
            yield Fault(Invariant.PROVENANCE, seq, problem, partial(_unqueue, ENRICHMENT, seq))


def _unembedded(tx: Transaction, stretch: Stretch, queued: set[tuple[str, int]]) -> Iterator[Fault]:
    """No encoder is loaded, so a vector is checked by its size and its length."""
    table, probe = schema.vectors, tx.head.probe
    width = len(probe) // 4 if isinstance(probe, bytes) else 0
    found = {row.seq: row.vectors for row in tx.all(tx.select(table).where(*stretch.of(table)))}
    wanted = {
        m.seq: len(vectors.texts_to_embed(m)) for m in stretch.messages if vectors.is_embedded(m)
    }
    for seq in sorted(found.keys() | wanted.keys()):
        count, is_queued = wanted.get(seq, 0), (EMBEDDING.kind, seq) in queued
        if seq not in found and (is_queued or not count):
            continue
        if is_queued or not _are_vectors(found.get(seq), count, width):
            state = "damaged" if count and seq in found else "missing" if count else "of no message"
            mend = partial(_embed_again, seq, is_wanted=bool(count) and not is_queued)
            yield Fault(
                Invariant.PROVENANCE, seq, f"The vectors for entry {seq} are {state}.", mend
            )


def _are_vectors(stored: object, count: int, width: int) -> bool:
    size = count * width * vectors.COMPONENT.itemsize
    if not (size and isinstance(stored, bytes) and len(stored) == size):
        return False
    matrix = np.frombuffer(stored, vectors.COMPONENT).reshape(count, width)
    if not np.isfinite(matrix).all():
        return False
    return bool((abs(np.linalg.norm(matrix.astype(np.float32), axis=1) - 1) < _NORM_ERROR).all())


def _queue(queue: Queue, seq: int, tx: Transaction) -> int:
    queue.add(tx, [seq])
    return 1


def _unqueue(queue: Queue, seq: int, tx: Transaction) -> int:
    return len(queue.remove(tx, [seq]))


def _embed_again(seq: int, tx: Transaction, *, is_wanted: bool) -> int:
    """The job stands for the row that it will write."""
    dropped = tx.delete(schema.vectors, schema.vectors.c.seq == seq)
    if dropped and not tx.first(tx.select(schema.vectors, "seq")):
        tx.set_head(encoder=None, probe=None)  # a damaged probe would match no encoder again
    return dropped + (_queue(EMBEDDING, seq, tx) if is_wanted else 0)
