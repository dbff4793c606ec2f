"""Collections that each step of a belief extends without copying them.

A track keeps its state after every step. Copies would take the square of its length, so its states
share one growing record, and each sees only the part that was there when it was made. Only the
latest snapshot of a record may be extended.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import overload

from bethink.semantic.timeline import Step


class Support(Sequence[Step]):
    """The steps that speak for one value, oldest first."""

    __slots__ = ("_length", "_steps", "is_vouched", "reliability")

    def __init__(self, step: Step, earlier: "Support | None" = None) -> None:
        self._steps: list[Step] = earlier._steps if earlier else []
        self._steps.append(step)
        self._length = len(self._steps)
        self.is_vouched: bool = not step.heard.is_hearsay or bool(earlier and earlier.is_vouched)
        """Whether any step is more than a tool's text."""
        self.reliability: float = max(step.reliability, earlier.reliability if earlier else 0.0)
        """That of the most reliable step."""

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Step]:
        return islice(self._steps, self._length)

    @overload
    def __getitem__(self, index: int) -> Step: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[Step]: ...

    def __getitem__(self, index: int | slice) -> Step | Sequence[Step]:
        if isinstance(index, slice):
            return list(self)[index]
        return self._steps[range(self._length)[index]]


_Log = dict[str, list[tuple[int, Step | None]]]
"""By value, each version in which it was closed by a step, or opened again by None."""


class Closed(Mapping[str, Step]):
    """The values that have ended or been superseded, each with the step that did it."""

    __slots__ = ("_log", "_version")

    def __init__(self, log: _Log | None = None, version: int = 0) -> None:
        self._log = log or {}
        self._version = version

    def closing(self, values: Collection[str], step: Step) -> "Closed":
        """Return a snapshot in which the step has closed these values."""
        return self._next(values, step) if values else self

    def reopening(self, value: str) -> "Closed":
        """Return a snapshot in which the value is not closed."""
        return self._next([value], None) if value in self else self

    def __getitem__(self, value: str) -> Step:
        changes = self._log[value]
        count = bisect_right(changes, self._version, key=itemgetter(0))
        if not count or (step := changes[count - 1][1]) is None:
            raise KeyError(value)
        return step

    def __iter__(self) -> Iterator[str]:
        return (value for value in self._log if value in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _next(self, values: Collection[str], step: Step | None) -> "Closed":
        log = self._log or {}  # every track starts from the same empty snapshot
        for value in values:
            log.setdefault(value, []).append((self._version + 1, step))
        return Closed(log, self._version + 1)
