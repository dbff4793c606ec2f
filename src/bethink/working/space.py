"""How near passages are in meaning, to a query and to each other.

What all of a scope's vectors have in common says nothing about any one of them, so that direction
is taken out. The scores are scaled so that scopes of any size can be compared.
"""

import numpy as np

from bethink.language.encoder import Vectors
from bethink.working.arrays import Floats, Ints, Scores
from bethink.working.index import NOBODY, Index

_FEW_VECTORS = 10  # so few say little about what is usual in their scope
_WORTH_THREADS = 80_000  # vectors


class Space:
    def __init__(self, index: Index) -> None:
        self._index = index
        count = len(index.vectors)
        mean = index.vector_sum / max(count, 1)
        common = max(float(mean @ mean), 1e-9)
        self._usual = (mean / np.sqrt(common)).astype(np.float32)
        self._trust = count / (count + _FEW_VECTORS)
        self._scale = max(1 - self._trust * common, 0.05)

    def closeness(self, query: Vectors, rows: Ints | slice = slice(None)) -> Scores:
        """How much closer each vector is to the query than is usual here."""
        distinct = (query - self._trust * (query @ self._usual) * self._usual) / self._scale
        vectors = self._index.vectors.values[rows]
        # `@` uses threads, and OpenBLAS's spin on afterwards, which slows the rest of a recall.
        multiply = np.matmul if len(vectors) > _WORTH_THREADS else np.vecdot
        cosines: Scores = multiply(vectors, distinct)
        return cosines.clip(0)

    def of(self, passages: Ints) -> Vectors:
        """A row for each. That of `NOBODY`, or of a passage with no vector, is all zeros."""
        rows = np.where(passages == NOBODY, NOBODY, self._index.passage_vector.values[passages])
        vectors = self._index.vectors.values.take(rows, axis=0)
        vectors[rows == NOBODY] = 0
        return vectors

    def cosines(self, these: Vectors, those: Vectors) -> Floats:
        """Of unit vectors, row by row. `those` may be one for all."""
        first, second = np.vecdot(these, self._usual), np.vecdot(those, self._usual)
        product = np.vecdot(these, those) - self._trust * first * second
        lengths = (1 - self._trust * first**2) * (1 - self._trust * second**2)
        return np.asarray(product / np.sqrt(np.maximum(lengths, 1e-9)), float)
