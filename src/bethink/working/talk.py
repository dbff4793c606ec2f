"""The turns around some messages: what each answers, and what answers it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink.working.arrays import Bools, Floats, Ints, spread
from bethink.working.index import NOBODY, Index


class Talk:
    def __init__(self, index: Index, own: Ints) -> None:
        self._messages, self._own = index.messages.values, own
        self._before, self._after = self._chain("previous", 4), self._chain("next", 3)
        self.asked = self._by_another(self._before)
        self.reply = self._by_another(self._after)

    def beside(self) -> tuple[Ints, Ints]:
        """The first passages of the messages just before, and of those just after."""
        messages = np.stack([self._before[0], self._after[0]])
        before, after = np.where(
            messages == NOBODY, NOBODY, self._messages["first_passage"][messages]
        )
        return before, after

    def within(self, held: Bools, *, before: int, after: int) -> Bools:
        """What is held by any message of a window, given a row for each and one for `NOBODY`."""
        window = np.vstack([self._own, self._before[:before], self._after[:after]])
        return np.asarray(held.take(window, axis=0).any(axis=0))

    def best(self, messages: Ints, of_passages: NDArray[Any]) -> Floats:
        """The greatest value among each message's passages, and 0 for `NOBODY`."""
        distinct, inverse = np.unique(messages, return_inverse=True)  # one may have thousands
        counts = self._messages["passages"][distinct]
        values = of_passages[spread(self._messages["first_passage"][distinct], counts)]
        best = np.maximum.reduceat(values, counts.cumsum() - counts)
        return np.where(distinct == NOBODY, 0.0, best)[inverse]

    def _chain(self, direction: str, length: int) -> Ints:
        """Row n holds the messages that are n + 1 steps away in the same session."""
        links, steps = self._messages[direction], [self._own]
        for _ in range(length):
            steps.append(np.where(steps[-1] == NOBODY, NOBODY, links[steps[-1]]))
        return np.stack(steps[1:])

    def _by_another(self, chain: Ints) -> Ints:
        """The nearest message along the chain by someone else. People often send several."""
        speaker = self._messages["speaker"]
        other = (chain != NOBODY) & (speaker[chain] != speaker[self._own])
        nearest = chain[other.argmax(axis=0), np.arange(len(self._own))]
        return np.where(other.any(axis=0), nearest, NOBODY)
