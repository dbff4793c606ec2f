"""NumPy helpers: type aliases, an array that grows in place, and ways to select positions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Scores = NDArray[np.float32]
"""Single precision, for arrays that span a whole scope, where wider numbers cost time."""

Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]


class GrowingArray:
    """An array with spare capacity, so that adding one message does not copy a whole index."""

    def __init__(self, dtype: DTypeLike, *width: int) -> None:
        self._buffer: NDArray[Any] = np.empty((0, *width), dtype)
        self._size = 0

    def __len__(self) -> int:
        return self._size

    @property
    def values(self) -> NDArray[Any]:
        """Return a writable view of the values."""
        return self._buffer[: self._size]

    @property
    def nbytes(self) -> int:
        """Return the memory in use, including spare capacity."""
        return self._buffer.nbytes

    def reserve(self, size: int) -> None:
        """Make room for `size` values in all.

        Reserving ahead saves time, because allocating memory costs more than copying into it.
        """
        if size > len(self._buffer):
            grown = np.empty((size + size // 4, *self._buffer.shape[1:]), self._buffer.dtype)
            grown[: self._size] = self.values
            self._buffer = grown

    def extend(self, values: ArrayLike) -> None:
        """Append values, growing the buffer if necessary."""
        added = np.asarray(values)
        size = self._size + len(added)
        self.reserve(size)
        self._buffer[self._size : size] = added
        self._size = size


def top_positions(scores: NDArray[Any], count: int) -> Ints:
    """Return the positions of the `count` highest scores, ascending. Ties go to the later."""
    if len(scores) <= count:
        return np.arange(len(scores))
    threshold = np.partition(scores, -count)[-count]  # several times as fast as `argpartition`
    found = np.flatnonzero(scores >= threshold)
    return np.delete(found, np.flatnonzero(scores[found] == threshold)[: len(found) - count])


def expand_ranges(starts: Ints, counts: Ints) -> Ints:
    """Return `range(start, start + count)` for each start and count, concatenated."""
    shifts: Ints = np.repeat(starts - (counts.cumsum() - counts), counts)
    return shifts + np.arange(len(shifts))
