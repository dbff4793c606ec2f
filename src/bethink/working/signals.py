"""A shortlist of one scope's passages, with all that is known about each."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink.language.encoder import Vectors
from bethink.working import threads
from bethink.working.arrays import Bools, Floats, Ints
from bethink.working.index import NOBODY, Index
from bethink.working.matching import KeywordMatch, closeness
from bethink.working.query import Query

_DAY = timedelta(days=1) // timedelta(microseconds=1)
_FIRST_DAY = date(1970, 1, 1).toordinal()


@dataclass(frozen=True)
class Signals:
    """Arrays with a row for each passage. "Asked" is the question that its message answers."""

    scope: NDArray[np.object_]
    seq: Ints
    passage: NDArray[Any]
    """Records of `keywords.PASSAGE`."""
    bm25: Floats
    coverage: Floats
    added_coverage: Floats
    """Of the terms that the other speaker had not just used."""
    phrases: Floats
    window_coverage: Floats
    wide_coverage: Floats
    asked_bm25: Floats
    session_bm25: Floats
    has_vector: Bools
    closeness: Floats
    message_closeness: Floats
    asked_closeness: Floats
    reply_closeness: Floats
    session_closeness: Floats
    speaker_named: Bools
    speaker_named_first: Bools
    date_nearness: Floats
    date_rarity: Floats
    """In nats: how few of the messages were said on the named days, if it is one of them."""
    tells_of_the_days: Bools
    has_claim: Bools
    has_event: Bools
    by_user: Bools
    in_dialogue: Bools
    opens_message: Bools
    message_passages: Ints
    is_procedure: Bools

    def __len__(self) -> int:
        return len(self.seq)

    def where(self, chosen: Bools) -> "Signals":
        return self if chosen.all() else Signals(*(each[chosen] for each in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence["Signals"]) -> "Signals":
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))


def gather(
    scope: str, index: Index, query: Query, vector: Vectors | None, allowed: Bools, limit: int
) -> Signals | None:
    """`allowed` has a value for each message. Without any candidate, the result is None."""
    if not allowed.any():
        return None
    messages, owner = index.messages.values, index.passage_message.values
    keywords = KeywordMatch(index, query)
    close = closeness(index, vector)
    has_vector, close = ~np.isnan(close), np.nan_to_num(close)

    message_bm25 = _best_of_each_message(index, keywords.bm25)
    message_close = _best_of_each_message(index, close)
    session_bm25 = keywords.session_bm25()[messages["session"]]
    in_dialogue = index.session_is_dialogue.values[messages["session"]]
    speakers = [index.speakers[name] for name in query.speakers]
    named = np.isin(messages["speaker"], speakers)
    nearness = _date_nearness(messages["at"], query)

    own = _scaled(keywords.bm25) + _scaled(close)
    around = _best_of_each_message(index, own)
    beside = np.maximum(around[messages["previous"]], around[messages["next"]])
    setting = (beside + _scaled(session_bm25)) * in_dialogue / 2 + named + nearness
    setting += threads.inherited(around[:-1], threads.among(messages["seq"], index.links.values))
    promise = own + setting[owner]
    possible = np.flatnonzero(allowed[owner] & ((promise > 0) | has_vector))
    if not len(possible):
        return None
    if len(possible) > limit:
        promise += messages["by_user"][owner] / 4
        possible = np.sort(possible[np.argpartition(-promise[possible], limit)[:limit]])

    at = owner[possible]
    found = messages[at]
    before, after = _chain(index, at, "previous", 4), _chain(index, at, "next", 3)
    asked, reply = _other_speaker(index, at, before), _other_speaker(index, at, after)
    asks = _best_of_each_message(index, index.passages.values["has_question"])[asked]
    own_terms, held = keywords.in_passages(possible), keywords.in_messages()
    window = held[at] | held[before[0]] | held[before[1]] | held[after[0]]
    wide = window | held[before[2:]].any(axis=0) | held[after[1:]].any(axis=0)
    session_close = np.zeros(len(index.session_terms))
    np.maximum.at(session_close, messages["session"], message_close[:-1])
    return Signals(
        scope=np.full(len(at), scope, dtype=object),
        seq=found["seq"],
        passage=index.passages.values[possible],
        bm25=keywords.bm25[possible],
        coverage=own_terms @ keywords.shares,
        added_coverage=(own_terms & ~held[asked]) @ keywords.shares,
        phrases=keywords.phrases[possible],
        window_coverage=window @ keywords.shares,
        wide_coverage=wide @ keywords.shares,
        asked_bm25=message_bm25[asked] * asks,
        session_bm25=session_bm25[at],
        has_vector=has_vector[possible],
        closeness=close[possible],
        message_closeness=message_close[at],
        asked_closeness=message_close[asked] * asks,
        reply_closeness=message_close[reply],
        session_closeness=session_close[found["session"]],
        speaker_named=named[at],
        speaker_named_first=np.isin(found["speaker"], speakers[:1]),
        date_nearness=nearness[at],
        date_rarity=(nearness[at] == 1) * np.log(len(nearness) / max((nearness == 1).sum(), 1)),
        tells_of_the_days=_tells_of_the_days(found, query),
        has_claim=found["has_claim"],
        has_event=found["has_event"],
        by_user=found["by_user"],
        in_dialogue=in_dialogue[at],
        opens_message=found["first_passage"] == possible,
        message_passages=found["passages"],
        is_procedure=found["is_procedure"],
    )


def _scaled(scores: Floats) -> Floats:
    return np.asarray(scores / max(scores.max(), 1e-9))


def _best_of_each_message(index: Index, scores: NDArray[Any]) -> Floats:
    """With a last value of 0, which is the one that `NOBODY` picks."""
    return np.append(np.maximum.reduceat(scores, index.messages.values["first_passage"]), 0.0)


def _chain(index: Index, start: Ints, direction: str, length: int) -> Ints:
    """Row n holds the messages that are n + 1 steps away in the same session."""
    links, steps = index.messages.values[direction], [start]
    for _ in range(length):
        steps.append(np.where(steps[-1] == NOBODY, NOBODY, links[steps[-1]]))
    return np.stack(steps[1:])


def _other_speaker(index: Index, start: Ints, chain: Ints) -> Ints:
    """The nearest message along the chain by someone else. People often send several in a row."""
    speaker = index.messages.values["speaker"]
    other = (chain != NOBODY) & (speaker[chain] != speaker[start])
    return np.where(other.any(axis=0), chain[other.argmax(axis=0), np.arange(len(start))], NOBODY)


def _date_nearness(at: Ints, query: Query) -> Floats:
    """1 within the named days. It fades slowly after them, as people tell of things later."""
    offset = (query.now.utcoffset() or timedelta()) // timedelta(microseconds=1)
    day, nearness = (at + offset) // _DAY + _FIRST_DAY, np.zeros(len(at))
    for first, last in set(query.days):
        distance = np.maximum((first.toordinal() - day) / 2, (day - last.toordinal()) / 7).clip(0)
        nearness = np.maximum(nearness, np.exp(-distance) * (distance < 5))
    return nearness


def _tells_of_the_days(messages: NDArray[Any], query: Query) -> Bools:
    """Whether its earliest event falls in the named days, whenever it was told."""
    found = np.zeros(len(messages), bool)
    for first, last in query.days:
        found |= (messages["first_day"] <= last.toordinal()) & (
            messages["last_day"] >= first.toordinal()
        )
    return found
