"""One user's long life, made of the suites' histories."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import count, islice
from pathlib import Path

import numpy as np

from benchmarks.datasets import History
from bethink import Memory, Message
from bethink.memory.engine import Engine
from bethink.nlp.embeddings.encoder import OnnxEncoder, Vectors
from bethink.retrieval.index.vectors import VECTOR_DTYPE, texts_to_embed
from bethink.settings import DEFAULT_ENCODER
from bethink.storage.db import schema
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import messages

_START = datetime(2020, 1, 1, tzinfo=UTC)
_PACE = timedelta(minutes=30)


def moment(number: int) -> datetime:
    return _START + _PACE * number


def life(histories: Sequence[History]) -> Iterator[Message]:
    """The histories one after another, and then again."""
    numbers = count()
    for lap in count():
        for history in histories:
            for each in history.messages:
                session = f"{lap}/{history.name}/{each.session}"
                yield replace(each, id=None, session=session, at=moment(next(numbers)))


class Embedded:
    """The real encoder, spared the texts that the benchmarks' store has vectors of."""

    name = DEFAULT_ENCODER

    def __init__(self, engine: Engine, histories: Sequence[History]) -> None:
        self._encoder = OnnxEncoder.from_hub(DEFAULT_ENCODER)
        self._known: dict[str, Vectors] = {}
        for history in histories:
            with engine.database.read(history.scope) as tx:
                rows = tx.all(tx.select(schema.vectors, "seq", "vectors"))
                stored = messages.load(tx, (row.seq for row in rows))
            for seq, vectors in rows:
                texts = texts_to_embed(stored[seq])
                matrix = np.frombuffer(vectors, VECTOR_DTYPE).reshape(len(texts), -1)
                self._known.update(zip(texts, matrix.astype(np.float32), strict=True))

    def encode(self, texts: list[str]) -> list[Vectors]:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._encoder.encode(new), strict=True))
        return [self._known[text] for text in texts]


def fill(path: Path, size: int, histories: Sequence[History], encoder: Embedded) -> None:
    """Goes on where it stopped."""
    with Memory(path, encoder=encoder) as memory:
        for lot in batches(islice(life(histories), memory.status().messages, size), 5000):
            memory.add_many(lot)
            print(f"{path.name}: {memory.settle().messages:,}", file=sys.stderr)
        memory.settle()
