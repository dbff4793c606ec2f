"""One pass over a whole scope, to find the passages that are worth ranking in full.

All else in a recall takes the same time in a scope of any size, so this keeps to a few operations
on narrow arrays.
"""

from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink.language.encoder import Vectors
from bethink.working import threads
from bethink.working.arrays import Bools, Ints, Scores, greatest, spread
from bethink.working.index import NOBODY, Index
from bethink.working.matching import KeywordMatch
from bethink.working.query import Query
from bethink.working.space import Space

_DAY = timedelta(days=1) // timedelta(microseconds=1)
_FIRST_DAY = date(1970, 1, 1).toordinal()
_BEFORE, _AFTER = 2, 7  # days in which nearness to the named days fades by a factor of e
_FADED = 5


class Scan:
    def __init__(self, index: Index, query: Query, vector: Vectors | None) -> None:
        self.index, self.query, self.vector = index, query, vector
        self.keywords, self.space = KeywordMatch(index, query), Space(index)
        self.speakers = [index.speakers[name] for name in query.speakers]
        self.session_bm25 = self.keywords.session_bm25()
        self.nearness = _date_nearness(index.messages.values["at"], query)
        """By message."""
        self.closeness = np.zeros(len(index.passages), np.float32)
        if vector is not None:
            self.closeness[index.vector_passage.values] = self.space.closeness(vector)

    def has_vector(self, passages: Ints) -> Bools:
        has: Bools = self.index.passage_vector.values[passages] != NOBODY
        return has & (self.vector is not None)

    def best(self, allowed: Bools, limit: int) -> tuple[Ints, Scores]:
        """So many passages of the allowed messages, in their order, and the promise of each."""
        messages = self.index.messages.values
        own = _scaled(self.keywords.bm25)
        own += _scaled(self.closeness)
        around = np.zeros(len(messages) + 1, np.float32)  # the last is the one that NOBODY picks
        np.maximum.at(around, self.index.passage_message.values, own)
        setting = self._setting(around)
        bonus = messages["by_user"] / np.float32(4)
        chosen = greatest(np.where(allowed, around[:-1] + setting + bonus, -1), limit)
        chosen = chosen[allowed[chosen]]
        counts = messages["passages"][chosen]
        passages = spread(messages["first_passage"][chosen], counts)
        promise = own[passages] + np.repeat(setting[chosen], counts)
        is_possible = (promise > 0) | self.has_vector(passages)
        promise = (promise + np.repeat(bonus[chosen], counts))[is_possible]
        kept = greatest(promise, limit)
        return passages[is_possible][kept], promise[kept]

    def _setting(self, around: Scores) -> Scores:
        """What speaks for each message, beside its own words."""
        index, messages = self.index, self.index.messages.values
        sessions = messages["session"].astype(np.intp)
        setting: Scores = np.maximum(
            around.take(messages["previous"]), around.take(messages["next"])
        )
        setting += _scaled(self.session_bm25).take(sessions)
        setting *= (index.session_is_dialogue.values / np.float32(2)).take(sessions)
        setting += self.nearness
        for speaker in self.speakers:
            setting += messages["speaker"] == speaker
        if len(index.links):
            links = threads.among(messages["seq"], index.links.values)
            setting += threads.inherited(around[:-1].astype(float), links)
        return setting


def _scaled(scores: NDArray[Any]) -> Scores:
    return np.asarray(scores / max(scores.max(), 1e-9), np.float32)


def _date_nearness(at: Ints, query: Query) -> Scores:
    """1 within the named days. It fades slowly after them, as people tell of things later."""
    nearness = np.zeros(len(at), np.float32)
    if not query.days:
        return nearness
    offset = (query.now.utcoffset() or timedelta()) // timedelta(microseconds=1)
    day = (at + offset) // _DAY + _FIRST_DAY
    for first, last in ((a.toordinal(), b.toordinal()) for a, b in set(query.days)):
        near = np.flatnonzero((day > first - _FADED * _BEFORE) & (day < last + _FADED * _AFTER))
        distance = np.maximum((first - day[near]) / _BEFORE, (day[near] - last) / _AFTER).clip(0)
        nearness[near] = np.maximum(nearness[near], np.exp(-distance))
    return nearness
