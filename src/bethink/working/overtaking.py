"""Find the later words that seem to overtake a statement, where no claim says so.

The extractor knows a few dozen attributes, and anything can change. "Therapy has moved to
Thursdays" makes no belief, yet whoever reads "I have therapy on Tuesdays" must be told of it.
It is only a guess, so it adds a mark and takes nothing away.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from bethink.language import changes
from bethink.language.changes import Bearing, Wording
from bethink.language.terms import stem
from bethink.ledger import findings, kinds
from bethink.ledger.findings import CALLER, Effect
from bethink.ledger.records import StoredMessage
from bethink.ledger.sessions import is_unnamed
from bethink.semantic.attributes import built_in
from bethink.semantic.knowledge import Knowledge
from bethink.working.arrays import Floats, Ints, greatest
from bethink.working.index import Index
from bethink.working.lines import Excerpt
from bethink.working.query import Query
from bethink.working.space import Space

_READ = 6  # of the closest later passages
_FAR = 0.15  # mean closeness to the statement and the query, under which none is read
_SHORT = 12  # words; a longer passage is near more, and has more cues, by chance
_WEIGHTS = {
    "constant": -8.0,
    "closeness": 11.8,
    "replaces": 3.7,
    "begins": 1.5,
    "coverage of the query": 2.9,
    "coverage of the old value": 4.4,
    "has another name": 1.2,
    "has another number": 1.0,
    "leaves out whom it is about": -1.0,
    "length of the later": -3.0,
    "length of the earlier": -1.5,
    "is not the best passage": -2.6,
}
"""Log odds. docs/benchmarks.md says how they were chosen, and how often they err."""


class Near(NamedTuple):
    """The shortlisted passages that have a vector. An update that answers is among them."""

    passages: Ints
    closeness: Floats


class _Rival(NamedTuple):
    excerpt: Excerpt
    closeness: float


class Overtaking:
    def __init__(self, knowledge: Knowledge, index: Index, query: Query, near: Near) -> None:
        self._knowledge, self._index, self._query, self._near = knowledge, index, query, near
        self._asked = {stem(word) for word, weight in query.weights.items() if weight == 1}

    def of(self, statements: Sequence[Excerpt]) -> dict[int, Excerpt]:
        """By each message that is overtaken, the latest passage that does it. Best come first."""
        found = {}
        for rank, old in enumerate(statements):
            was = changes.read(old.text)
            if old.message.kind == kinds.MESSAGE and old.message.role == "user" and was.is_present:
                likely = [
                    rival.excerpt
                    for rival in self._rivals(old, was)
                    if self._is_likely(old, was, rival, rank)
                ]
                if likely:
                    found[old.message.seq] = max(likely, key=lambda each: each.message.at)
        return found

    def _rivals(self, old: Excerpt, was: Wording) -> Iterator[_Rival]:
        index, (passages, to_query) = self._index, self._near
        spans = index.passages.values.take(passages)[["start", "end"]]
        known = index.messages.values.take(index.passage_message.values[passages])
        for at in np.flatnonzero((known["seq"] == old.message.seq) & (spans["start"] == old.start)):
            own, space = known[at], Space(index)
            is_later = known["at"] + (known["seq"] > own["seq"]) > own["at"]
            can_say = known["speaker"] == own["speaker"] if was.is_personal else known["by_user"]
            others, rows = np.flatnonzero(is_later & can_say), index.passage_vector.values[passages]
            to_old = space.closeness(index.vectors.values[rows[at]], rows[others])
            mean = (to_old + to_query[others]) / 2
            closest = [n for n in greatest(mean, _READ) if mean[n] > _FAR]
            seqs = known["seq"][others[closest]].tolist()
            stored = index.kept.messages(self._knowledge.tx, set(seqs))
            for seq, n in zip(seqs, closest, strict=True):
                excerpt = Excerpt(old.scope, stored[seq], *spans[others[n]].tolist())
                yield _Rival(excerpt, float(mean[n]))

    def _is_likely(self, old: Excerpt, was: Wording, rival: _Rival, rank: int) -> bool:
        new = changes.read(rival.excerpt.text)
        bearing = changes.bearing(was, new)
        if bearing == Bearing.AGREES:
            return False
        value, people = was.terms - self._asked, was.people | changes.people(self._query.words)
        signs = {
            "constant": 1,
            "closeness": rival.closeness,
            "replaces": bearing >= Bearing.CONTRASTS,
            "begins": bearing == Bearing.BEGINS,
            "coverage of the query": len(self._asked & new.terms) / max(len(self._asked), 1),
            "coverage of the old value": len(value & new.terms) / max(len(value), 1),
            "has another name": bool(value & was.names and new.names - was.terms),
            "has another number": bool(was.numbers and new.numbers - was.numbers),
            "leaves out whom it is about": bool(people) and people.isdisjoint(new.people),
            "length of the later": np.log(max(new.length / _SHORT, 1)),
            "length of the earlier": np.log(max(was.length / _SHORT, 1)),
            "is not the best passage": rank > 0,
        }
        odds = sum(_WEIGHTS[name] * sign for name, sign in signs.items())
        return (
            bool(odds > 0)
            and not changes.are_parallel(was, new)
            and not self._is_of_another_name(was, new)
            and self._is_said_later(old.message, rival.excerpt.message)
            and not self._is_settled(old, rival.excerpt, bearing)
        )

    def _is_of_another_name(self, was: Wording, new: Wording) -> bool:
        """Say whether the query asks about one name, and the later words are about another."""
        words = set(map(stem, self._query.words))
        runs = (set(run) for is_name, run in groupby(was.stems, was.names.__contains__) if is_name)
        asked = {word for name in runs if name <= words for word in name}
        has_a_value = bool((was.names | was.numbers) - asked - self._asked)
        is_left_out = bool(asked) and asked.isdisjoint(new.stems)
        return not was.is_personal and has_a_value and is_left_out and bool(new.names - was.names)

    def _is_said_later(self, old: StoredMessage, new: StoredMessage) -> bool:
        """Say whether somebody said the new message, on another occasion than the old.

        The parts of one document have one time and one session. An observation, a merge or a split
        is a record in our own words, and all that it means is in its findings.
        """
        is_one_document = (old.at, old.session) == (new.at, new.session)
        if new.kind != kinds.MESSAGE or (is_one_document and not is_unnamed(old.session)):
            return False
        readings = findings.load(self._knowledge.tx, [new])
        return all(each.findings.extractor != CALLER for each in readings)

    def _is_settled(self, old: Excerpt, new: Excerpt, bearing: Bearing) -> bool:
        """Claims of one attribute leave no doubt, unless the words say that one gave way.

        The later may be of someone else, or say the same, or add a second pet to the first.
        An allergy or the like is never doubted on a guess: a wrong one would do harm.
        """
        heard = self._knowledge.told_in([old.message.seq, new.message.seq])
        earlier = [each for each in heard if each.seq == old.message.seq]
        later = [each for each in heard if each not in earlier and each.claim.kind != Effect.ENDING]
        known = (built_in().get(each.claim.attribute) for each in earlier)
        return any(each and each.several and each.constrains for each in known) or any(
            bearing != Bearing.REPLACES or first.entity != last.entity or first.value == last.value
            for first, last in product(earlier, later)
            if first.claim.attribute == last.claim.attribute
        )
