"""Find later passages that seem to update a statement, although no claim says so.

The extractor knows a few dozen attributes, but anything can change. "Therapy has moved to
Thursdays" creates no belief, yet whoever reads "I have therapy on Tuesdays" needs to know of it.
`UpdateFinder` looks for a later passage that is close in meaning and worded as a change. That is
only a guess, so the statement is marked "perhaps outdated" and nothing is removed.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from enum import IntEnum
from functools import cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from bethink.knowledge.beliefs.attributes import built_in_attributes, default_attribute
from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.knowledge.beliefs.knowledge import Knowledge
from bethink.nlp.dates.tense import is_past_tense
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import relations_by_word, word_rows, word_set
from bethink.nlp.text.passages import split_sentences
from bethink.nlp.text.terms import extract_terms, split_words, stem
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.index.arrays import Floats, Ints, top_positions
from bethink.retrieval.index.scope_index import ScopeIndex
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.scan import VectorSpace
from bethink.storage.ledger import findings, records
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, ClaimKind
from bethink.storage.ledger.records import StoredMessage, is_unnamed_session

_MAX_CUE_WORDS = 3
_IDENTIFYING = re.compile(r"\b(?i:my|our) ((?:\w{1,30} ){1,3})is (?:an? |the )?[a-z]?[A-Z\d]")
_NAME = re.compile(r"(?<=[\w,] )[a-z]?[A-Z]\w+")
_SETTING = re.compile(
    r"\W*(?:[\w'’-]+ ){0,4}?(?i:in|for|at|within|across|under) (?:the |our )?([A-Z][\w.]++)"
    r"(?=(?: [A-Z]\w++)*+[,:]? \w++ \w)"  # the statement is still to come
    r"|\W*(?:(?i:the|our|all) )?([A-Z][A-Z.]+|[A-Z]\w+(?=[-:]))"
)
_AUXILIARY = re.compile(r"\b(?:am|is|are|was|were|has|have|had|I|[Ww]e)\b")
_FIRST_PERSON = {"i", "me", "my", "mine", "im", "ive"}

_MAX_CANDIDATES = 6  # the closest later passages, whose text is read
_MIN_CLOSENESS = 0.15  # of a candidate, as the mean of that to the statement and to the query
_SHORT_PASSAGE_WORDS = 12  # A longer passage is close to more, and has more cues, by chance.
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
"""The log odds that a later passage updates a statement, by feature.

They come from a logistic regression on the development half of the drift benchmark and 80 further
updates, with that benchmark's controls and the three suites' questions as negative examples. The
length penalties were not fitted, and the constant was chosen so that about one control in twenty is
marked.
"""


class ChangeSignal(IntEnum):
    """How strongly a later statement suggests a change, if it is about the same thing."""

    AGREES = 0
    DIFFERS = 1
    BEGINS = 2
    CONTRASTS = 3
    REPLACES = 4


class StatementWording(NamedTuple):
    """What the words of a statement reveal, without parsing it.

    Questions and hypothetical clauses are left out of the terms, the people and the cues.
    """

    terms: set[str]
    names: set[str]
    numbers: set[str]
    people: set[str]
    """The relations that it mentions, such as "sister"."""
    identified: set[str]
    """The nouns that it implies are unique, such as "phone" in "my phone is a Pixel"."""
    length: int
    is_present: bool
    """Whether it says how something is, and not only what happened."""
    is_personal: bool
    cues: set[str]
    """The kinds of cue that it contains, from `words/changes.txt`."""
    stems: Sequence[str]
    """All its words, in order."""
    setting: str
    """The place or group that its opening restricts it to, such as "eu" for "In the EU, …"."""


class EmbeddedPassages(NamedTuple):
    """The shortlisted passages that have a vector, with their closeness to the query.

    Only these are searched, because an update that answers the query is among them.
    """

    passages: Ints
    closeness: Floats


class _Candidate(NamedTuple):
    """A later passage that may update a statement."""

    excerpt: Excerpt
    closeness: float


class UpdateFinder:
    """Finds the passages of one scope that probably update the best matches for a query."""

    def __init__(
        self, knowledge: Knowledge, index: ScopeIndex, query: Query, embedded: EmbeddedPassages
    ) -> None:
        self._knowledge, self._index = knowledge, index
        self._query, self._embedded = query, embedded
        self._query_terms = {stem(word) for word, weight in query.weights.items() if weight == 1}

    def find(self, statements: Sequence[Excerpt]) -> dict[int, Excerpt]:
        """Return the latest passage that updates each statement, by the statement's message.

        The statements come best first. Only a user's statement about the present can be updated.
        """
        found = {}
        for rank, old in enumerate(statements):
            wording = _parse_wording(old.text)
            is_users = old.message.kind == records.MESSAGE and old.message.role == "user"
            if not (is_users and wording.is_present):
                continue
            updates = [
                candidate.excerpt
                for candidate in self._candidates(old, wording)
                if self._is_update(old, wording, candidate, rank)
            ]
            if updates:
                found[old.message.seq] = max(updates, key=lambda each: each.message.at)
        return found

    def _candidates(self, old: Excerpt, old_wording: StatementWording) -> Iterator[_Candidate]:
        """Yield the later passages that are closest to the statement and the query.

        What someone says about themselves can be updated only by that speaker.
        """
        index, (passages, to_query) = self._index, self._embedded
        spans = index.passages.values.take(passages)[["start", "end"]]
        messages = index.messages.values.take(index.passage_message.values[passages])
        is_old = (messages["seq"] == old.message.seq) & (spans["start"] == old.start)
        for at in np.flatnonzero(is_old):
            own, space = messages[at], VectorSpace(index)
            is_later = messages["at"] + (messages["seq"] > own["seq"]) > own["at"]
            if old_wording.is_personal:
                has_authority = messages["speaker"] == own["speaker"]
            else:
                has_authority = messages["by_user"]
            others = np.flatnonzero(is_later & has_authority)
            rows = index.passage_vector.values[passages]
            to_old = space.closeness(index.vectors.values[rows[at]], rows[others])
            mean = (to_old + to_query[others]) / 2
            closest = [n for n in top_positions(mean, _MAX_CANDIDATES) if mean[n] > _MIN_CLOSENESS]
            seqs = messages["seq"][others[closest]].tolist()
            stored = index.records.messages(self._knowledge.tx, set(seqs))
            for seq, n in zip(seqs, closest, strict=True):
                excerpt = Excerpt(old.scope, stored[seq], *spans[others[n]].tolist())
                yield _Candidate(excerpt, float(mean[n]))

    def _is_update(
        self, old: Excerpt, old_wording: StatementWording, candidate: _Candidate, rank: int
    ) -> bool:
        """Return whether a candidate probably updates the statement, and no rule excludes it."""
        new = _parse_wording(candidate.excerpt.text)
        signal = _classify_change(old_wording, new)
        if signal == ChangeSignal.AGREES:
            return False
        asked = self._query_terms
        value = old_wording.terms - asked
        people = old_wording.people | _find_relations(self._query.words)
        features = {
            "constant": 1,
            "closeness": candidate.closeness,
            "replaces": signal >= ChangeSignal.CONTRASTS,
            "begins": signal == ChangeSignal.BEGINS,
            "coverage of the query": len(asked & new.terms) / max(len(asked), 1),
            "coverage of the old value": len(value & new.terms) / max(len(value), 1),
            "has another name": bool(value & old_wording.names and new.names - old_wording.terms),
            "has another number": bool(old_wording.numbers and new.numbers - old_wording.numbers),
            "leaves out whom it is about": bool(people) and people.isdisjoint(new.people),
            "length of the later": np.log(max(new.length / _SHORT_PASSAGE_WORDS, 1)),
            "length of the earlier": np.log(max(old_wording.length / _SHORT_PASSAGE_WORDS, 1)),
            "is not the best passage": rank > 0,
        }
        log_odds = sum(_WEIGHTS[name] * feature for name, feature in features.items())
        return (
            bool(log_odds > 0)
            and not _are_parallel_rules(old_wording, new)
            and not self._is_about_another_name(old_wording, new)
            and self._is_said_later(old.message, candidate.excerpt.message)
            and not self._is_ruled_out_by_claims(old, candidate.excerpt, signal)
        )

    def _is_about_another_name(self, old: StatementWording, new: StatementWording) -> bool:
        """Return whether the query asks about one name, and the later passage is about another."""
        words = set(map(stem, self._query.words))
        runs = (set(run) for is_name, run in groupby(old.stems, old.names.__contains__) if is_name)
        asked = {word for name in runs if name <= words for word in name}
        has_a_value = bool((old.names | old.numbers) - asked - self._query_terms)
        is_left_out = bool(asked) and asked.isdisjoint(new.stems)
        return not old.is_personal and has_a_value and is_left_out and bool(new.names - old.names)

    def _is_said_later(self, old: StoredMessage, new: StoredMessage) -> bool:
        """Return whether somebody said the new message, on another occasion than the old one.

        The parts of one document share a time and a session. An observation, a merge or a split is
        worded by this library, and all that it means is already in its findings.
        """
        is_one_document = (old.at, old.session) == (new.at, new.session)
        if new.kind != records.MESSAGE or (is_one_document and not is_unnamed_session(old.session)):
            return False
        readings = findings.load_extractions(self._knowledge.tx, [new])
        return all(each.findings.extractor != CALLER_EXTRACTOR for each in readings)

    def _is_ruled_out_by_claims(self, old: Excerpt, new: Excerpt, signal: ChangeSignal) -> bool:
        """Return whether the two messages' claims show that the old statement still holds.

        Claims about the same attribute are trusted, unless the words say that one value replaced
        the other. The later claim may be about someone else, be a doubtful reading, repeat the
        value, or add a second pet to the first. An allergy or the like is never doubted on a guess,
        which could do harm.
        """
        claims = self._knowledge.claims_in([old.message.seq, new.message.seq])
        earlier = [each for each in claims if each.seq == old.message.seq]
        later = [
            each for each in claims if each not in earlier and each.claim.kind != ClaimKind.ENDING
        ]
        attributes = (built_in_attributes().get(each.claim.attribute) for each in earlier)
        if any(each and each.several and each.constrains for each in attributes):
            return True
        pairs = (pair for pair in product(earlier, later) if _are_about_one_thing(*pair))
        return any(
            signal
            < (ChangeSignal.CONTRASTS if last.claim.attribute == "uses" else ChangeSignal.REPLACES)
            or last.is_doubtful
            or first.entity != last.entity
            or first.value == last.value
            for first, last in pairs
        )


def _are_about_one_thing(first: StoredClaim, last: StoredClaim) -> bool:
    """Return whether two claims bear on each other's sentences.

    That both mention one hobby says nothing of whether its day or its place has changed.
    """
    name = first.claim.attribute
    is_mention = default_attribute(name).several and first.value == last.value
    return name == last.claim.attribute and not is_mention


@cached(1 << 10)
def _parse_wording(text: str) -> StatementWording:
    stated = [
        found
        for span in split_sentences(text)
        for clause in text[span.start : span.end].split(", ")
        if not clause.endswith("?")
        and (found := split_words(clause))
        and "supposing" not in _find_cues(found)
    ]
    said = [word for clause in stated for word in clause]
    cues = {cue for clause in stated for cue in _find_cues(clause)}
    return StatementWording(
        terms={stem(w) for w in said if w not in word_set("function") and w not in _cue_kinds()},
        names=set(extract_terms(" ".join(_NAME.findall(text)))),
        numbers={word for word in said if word[0].isdigit()},
        people=_find_relations(said),
        identified={match[1].lower() for match in _IDENTIFYING.finditer(text)},
        length=len(split_words(text)),
        is_present=not all(map(is_past_tense, stated)),
        is_personal=not _FIRST_PERSON.isdisjoint(said),
        cues=cues,
        stems=extract_terms(text),
        setting=_find_setting(text),
    )


def _classify_change(old: StatementWording, new: StatementWording) -> ChangeSignal:
    """Return how strongly the new statement's words suggest that it replaces the old one."""
    if "replacing" in new.cues:
        return ChangeSignal.REPLACES
    if "adding" in new.cues or new.terms <= old.terms or old.terms <= new.terms:
        return ChangeSignal.AGREES
    if old.identified & new.identified:
        return ChangeSignal.REPLACES
    if "contrasting" in new.cues:
        return ChangeSignal.CONTRASTS
    return ChangeSignal.BEGINS if "beginning" in new.cues else ChangeSignal.DIFFERS


def _are_parallel_rules(old: StatementWording, new: StatementWording) -> bool:
    """Return whether two statements give the rules for two cases, so that both can hold.

    A change keeps its subject and swaps one value. "In the EU, staff get 25 days" and "In the US,
    staff get 15 days" swap the case as well. What people say about themselves is never a rule.
    """
    if old.is_personal:
        return False
    if old.setting and new.setting and old.setting not in new.stems:
        return not old.terms - {old.setting} <= new.terms
    if _classify_change(old, new) >= ChangeSignal.CONTRASTS:
        return False
    pairs = ((old.names, new.names), (old.numbers, new.numbers))
    has_others = all(ours and theirs and ours.isdisjoint(theirs) for ours, theirs in pairs)
    return has_others or _count_swaps(old, new) > 1


def _count_swaps(old: StatementWording, new: StatementWording) -> int:
    """Count the separate places in which one statement has other terms than the other."""
    dropped = (old.terms | old.names) - set(new.stems)
    added = (new.terms | new.names) - set(old.stems)
    edits = SequenceMatcher(None, old.stems, new.stems, autojunk=False).get_opcodes()
    return sum(
        not dropped.isdisjoint(old.stems[start:end]) and not added.isdisjoint(new.stems[at:until])
        for _, start, end, at, until in edits
    )


def _find_relations(found: Iterable[str]) -> set[str]:
    return {relations_by_word()[word].name for word in found if word in relations_by_word()}


def _find_setting(text: str) -> str:
    """Return the place or group that a statement's opening restricts it to, or "".

    After a verb such as "is", a name is the statement's value and not its setting.
    """
    found = _SETTING.match(text)
    if found and not _AUXILIARY.search(found[0]):
        return " ".join(extract_terms((found[1] or found[2]).replace(".", "")))
    opening = split_words(text)[:1]
    return stem(opening[0]) if opening and opening[0] in word_set("places") else ""


def _find_cues(found: Sequence[str]) -> set[str]:
    phrases = (
        "_".join(found[start : start + length])
        for start, word in enumerate(found)
        if word in _cue_first_words()
        for length in range(1, _MAX_CUE_WORDS + 1)
    )
    return {_cue_kinds()[each] for each in phrases if each in _cue_kinds()}


@cache
def _cue_first_words() -> set[str]:
    return {phrase.partition("_")[0] for phrase in _cue_kinds()}


@cache
def _cue_kinds() -> dict[str, str]:
    return {phrase: kind for kind, *phrases in word_rows("changes") for phrase in phrases}
