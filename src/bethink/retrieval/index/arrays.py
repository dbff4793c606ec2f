"""Arrays that grow in place, and ways to pick from them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Scores = NDArray[np.float32]
"""For a whole scope, where the width of a number costs time."""
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


class Growing:
    """So that one new message does not copy an index."""

    def __init__(self, dtype: DTypeLike, *width: int) -> None:
        self._buffer: NDArray[Any] = np.empty((0, *width), dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> NDArray[Any]:
        return self._buffer[: self._size]

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes

    def reserve(self, size: int) -> None:
        """Make room for so many values in all. Fresh memory costs more than the copy into it."""
        if size > len(self._buffer):
            grown = np.empty((size + size // 4, *self._buffer.shape[1:]), self._buffer.dtype)
            grown[: self._size] = self.values
            self._buffer = grown

    def extend(self, values: ArrayLike) -> None:
        added = np.asarray(values)
        size = self._size + len(added)
        self.reserve(size)
        self._buffer[self._size : size] = added
        self._size = size


def greatest(scores: NDArray[Any], count: int) -> Ints:
    """The positions of so many, in ascending order. Of equals, the later are taken."""
    if len(scores) <= count:
        return np.arange(len(scores))
    least = np.partition(scores, -count)[-count]  # several times as fast as `argpartition`
    found = np.flatnonzero(scores >= least)
    return np.delete(found, np.flatnonzero(scores[found] == least)[: len(found) - count])


def spread(starts: Ints, counts: Ints) -> Ints:
    """The runs of so many positions from each start, one after another."""
    shifts: Ints = np.repeat(starts - (counts.cumsum() - counts), counts)
    return shifts + np.arange(len(shifts))
