"""Find the later words that seem to overtake a statement, where no claim says so.

The extractor knows a few dozen attributes, and anything can change. "Therapy has moved to
Thursdays" makes no belief, yet whoever reads "I have therapy on Tuesdays" must be told of it.
It is only a guess, so it adds a mark and takes nothing away.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from functools import cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from bethink.knowledge.beliefs.attributes import built_in
from bethink.knowledge.beliefs.state import Knowledge
from bethink.nlp.dates.tense import is_past
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import relations, rows, word_set
from bethink.nlp.text.passages import sentences
from bethink.nlp.text.terms import stem, terms, words
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.index.arrays import Floats, Ints, greatest
from bethink.retrieval.index.scope_index import Index
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.scan import Space
from bethink.storage.ledger import findings, records
from bethink.storage.ledger.findings import CALLER, Effect
from bethink.storage.ledger.projection import is_unnamed
from bethink.storage.ledger.records import StoredMessage

# MERGED language/changes: Whether a text speaks of a change, going by its words alone.

_LONGEST_CUE = 3  # words
_IDENTIFYING = re.compile(r"\b(?i:my|our) ((?:\w{1,30} ){1,3})is (?:an? |the )?[a-z]?[A-Z\d]")
_NAME = re.compile(r"(?<=[\w,] )[a-z]?[A-Z]\w+")
_SETTING = re.compile(
    r"\W*(?:[\w'’-]+ ){0,4}?(?i:in|for|at|within|across|under) (?:the |our )?([A-Z][\w.]++)"
    r"(?=(?: [A-Z]\w++)*+[,:]? \w++ \w)"  # the statement is still to come
    r"|\W*(?:(?i:the|our|all) )?([A-Z][A-Z.]+|[A-Z]\w+(?=[-:]))"
)
_AUXILIARY = re.compile(r"\b(?:am|is|are|was|were|has|have|had|I|[Ww]e)\b")
_SELF = {"i", "me", "my", "mine", "im", "ive"}


class Bearing(IntEnum):
    """How strongly later words suggest a change, if they are about the same thing at all."""

    AGREES = 0
    DIFFERS = 1
    BEGINS = 2
    CONTRASTS = 3
    REPLACES = 4


class Wording(NamedTuple):
    """Clauses that ask or suppose are left out of the terms, the people and the cues."""

    terms: set[str]
    names: set[str]
    numbers: set[str]
    people: set[str]
    """By their relation, such as "sister"."""
    identified: set[str]
    """The "phone" of "my phone is a Pixel", which implies that there is only one."""
    length: int
    is_present: bool
    """It says how something is, and not only what happened."""
    is_personal: bool
    cues: set[str]
    """The kinds of `words/changes.txt`."""
    stems: Sequence[str]
    """All its words, in order."""
    setting: str
    """The place or group to which its opening confines it: the "eu" of "In the EU, …"."""


@cached(1 << 10)
def read(text: str) -> Wording:
    stated = [
        found
        for span in sentences(text)
        for clause in text[span.start : span.end].split(", ")
        if not clause.endswith("?") and (found := words(clause)) and "supposing" not in _cues(found)
    ]
    said = [word for clause in stated for word in clause]
    cues = {cue for clause in stated for cue in _cues(clause)}
    return Wording(
        terms={stem(w) for w in said if w not in word_set("function") and w not in _kinds()},
        names=set(terms(" ".join(_NAME.findall(text)))),
        numbers={word for word in said if word[0].isdigit()},
        people=people_in(said),
        identified={match[1].lower() for match in _IDENTIFYING.finditer(text)},
        length=len(words(text)),
        is_present=not all(map(is_past, stated)),
        is_personal=not _SELF.isdisjoint(said),
        cues=cues,
        stems=terms(text),
        setting=_setting(text),
    )


def people_in(found: Iterable[str]) -> set[str]:
    return {relations()[word].name for word in found if word in relations()}


def classify_bearing(old: Wording, new: Wording) -> Bearing:
    if "replacing" in new.cues:
        return Bearing.REPLACES
    if "adding" in new.cues or new.terms <= old.terms or old.terms <= new.terms:
        return Bearing.AGREES
    if old.identified & new.identified:
        return Bearing.REPLACES
    if "contrasting" in new.cues:
        return Bearing.CONTRASTS
    return Bearing.BEGINS if "beginning" in new.cues else Bearing.DIFFERS


def are_parallel(old: Wording, new: Wording) -> bool:
    """Say whether two statements give the rules of two cases, so that both can hold.

    A change keeps its subject and swaps one value. "In the EU, staff get 25 days" and "In the US,
    staff get 15 days" swap the case as well. What people say of themselves is no rule.
    """
    if old.is_personal:
        return False
    if old.setting and new.setting and old.setting not in new.stems:
        return not old.terms - {old.setting} <= new.terms
    if classify_bearing(old, new) >= Bearing.CONTRASTS:
        return False
    pairs = ((old.names, new.names), (old.numbers, new.numbers))
    has_others = all(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in pairs)
    return has_others or _count_swaps(old, new) > 1


def _count_swaps(old: Wording, new: Wording) -> int:
    """Count the separate places in which one statement has other terms than the other."""
    dropped = (old.terms | old.names) - set(new.stems)
    added = (new.terms | new.names) - set(old.stems)
    edits = SequenceMatcher(None, old.stems, new.stems, autojunk=False).get_opcodes()
    return sum(
        not dropped.isdisjoint(old.stems[start:end]) and not added.isdisjoint(new.stems[at:until])
        for _, start, end, at, until in edits
    )


def _setting(text: str) -> str:
    """After a verb such as "is", a name is the statement's value and no setting."""
    found = _SETTING.match(text)
    if found and not _AUXILIARY.search(found[0]):
        return " ".join(terms((found[1] or found[2]).replace(".", "")))
    opening = words(text)[:1]
    return stem(opening[0]) if opening and opening[0] in word_set("places") else ""


def _cues(found: Sequence[str]) -> set[str]:
    phrases = (
        "_".join(found[start : start + length])
        for start, word in enumerate(found)
        if word in _openers()
        for length in range(1, _LONGEST_CUE + 1)
    )
    return {_kinds()[each] for each in phrases if each in _kinds()}


@cache
def _openers() -> set[str]:
    return {phrase.partition("_")[0] for phrase in _kinds()}


@cache
def _kinds() -> dict[str, str]:
    return {phrase: kind for kind, *phrases in rows("changes") for phrase in phrases}


# MERGED working/overtaking: Find the later words that seem to overtake a statement, where no claim says so.
#
# The extractor knows a few dozen attributes, and anything can change. "Therapy has moved to
# Thursdays" makes no belief, yet whoever reads "I have therapy on Tuesdays" must be told of it.
# It is only a guess, so it adds a mark and takes nothing away.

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
            was = read(old.text)
            if (
                old.message.kind == records.MESSAGE
                and old.message.role == "user"
                and was.is_present
            ):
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
        new = read(rival.excerpt.text)
        bearing = classify_bearing(was, new)
        if bearing == Bearing.AGREES:
            return False
        value, people = was.terms - self._asked, was.people | people_in(self._query.words)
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
            and not are_parallel(was, new)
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
        if new.kind != records.MESSAGE or (is_one_document and not is_unnamed(old.session)):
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
