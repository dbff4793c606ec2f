"""Which beliefs bear on a query: by the entity and attribute that it names, or by their words."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from bethink.language.lexicon import word_set
from bethink.language.terms import stem, terms
from bethink.semantic.attributes import Attribute
from bethink.semantic.entities import USER
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.records import Belief
from bethink.semantic.subject import Subject
from bethink.semantic.timeline import CLOSING, COUPLED, LAPSE, Step
from bethink.semantic.track import State, Track
from bethink.working.query import Query

Likeness = Callable[[Collection[str]], Mapping[str, float]]

_ALIKE = 0.55  # cosine of a query and an attribute's question, from which it asks for that
_MOST_ALIKE = 6  # terms; a longer query is not that close to a question whose cues it lacks
_BEST_FEW = 3  # messages whose claims are relevant for having been ranked so high
_MOST_VALUES = 5
_MOST_KEYWORDS = 3
_FAINT = 0.1  # probability under which a value is not worth a line
_FAR = 1000
_TOO_BROAD = {"favorit", "favourit"}  # a favourite film is no answer about a favourite food


class Interest(IntEnum):
    """How far a query is about an attribute."""

    TOUCHED = 1
    """One of the best messages has a claim of it."""
    CUED = 2
    """It is named among other things, so only the values that something else leads to matter."""
    ASKED = 3


class Clock(NamedTuple):
    moment: int
    hides: bool
    """Whether what came later is left out, or the moment only ages what came before."""

    def state(self, track: Track) -> State:
        if self.hides or track.last_told is None:
            return track.at(self.moment)
        return track.at(max(self.moment, track.last_told))


class Held(NamedTuple):
    """A value that is open, with the steps for it, or closed, with the step that closed it."""

    state: State
    value: str
    steps: Sequence[Step]


@dataclass(frozen=True)
class Topic:
    subject: Subject
    values: list[Held]
    interest: Interest
    rank: int
    """That of its best message."""
    is_named: bool
    """The query has a word of one of its values."""

    @property
    def is_asked(self) -> bool:
        return self.interest != Interest.TOUCHED

    @property
    def is_worth_a_line(self) -> bool:
        """If not asked for, only where the best lines alone would mislead, or say less."""
        is_unsettled = any(e.state.rivals or e.value not in e.state.support for e in self.values)
        is_due = self.is_asked or (self.rank == 0 and (is_unsettled or self.is_named))
        return is_due and bool(self.values)

    @property
    def beliefs(self) -> list[Belief]:
        held = (each for each in self.values if each.value in each.state.support)
        return [self.subject.belief(each.state, each.value) for each in held]


def relevant(
    knowledge: Knowledge, query: Query, clock: Clock, seqs: Sequence[int], likeness: Likeness | None
) -> list[Topic]:
    """Best first. `seqs` are the messages that best match the query, in order."""
    entities, ranks = knowledge.entities, {seq: rank for rank, seq in enumerate(seqs)}
    named = entities.named_in(query.words)
    people = [group for group in named if knowledge.attributes_of(group)]
    is_own = not word_set("first_person").isdisjoint(query.words) or USER in query.words
    content = {stem(word) for word, weight in query.weights.items() if weight == 1}
    is_keywords = len(query.words) == len(content) <= _MOST_KEYWORDS
    content -= {term for group in people for term in terms(group.id.partition("'")[0])}
    told = knowledge.about(knowledge.told_in(seqs))
    best = knowledge.about(knowledge.told_in(seqs[:_BEST_FEW]))
    interests = {
        pair: Interest.TOUCHED for pair in best if pair[0] in named or is_own or not people
    }
    unnamed = entities.selves() if is_own else () if people else entities.speakers()
    groups = dict.fromkeys([*people, *unnamed])
    listed = {
        (group, name): knowledge.vocabulary[name]
        for group in groups
        for name in knowledge.attributes_of(group)
    }
    compared = [a for a in listed.values() if len(content) <= _MOST_ALIKE or content & _cues(a)]
    alike = likeness(dict.fromkeys(map(_about, compared))) if likeness else {}
    is_personal = bool(people) or is_own or is_keywords
    for pair, attribute in listed.items():
        cosine = alike.get(_about(attribute), 0.0)
        if interest := _interest(attribute, content, cosine, is_personal=is_personal):
            interests[pair] = interest
    topics = []
    for pair, interest in interests.items():
        if interest == Interest.ASKED:
            topics.append(_topic(knowledge.subject(*pair), clock, ranks, content, interest))
        elif pair in told:  # only what a message leads to can matter
            subject = knowledge.part(*pair, told[pair])
            topics.append(_topic(subject, clock, ranks, content, interest))
    return sorted((t for t in topics if t.values), key=lambda t: (not t.is_asked, t.rank))


def _interest(
    attribute: Attribute, content: set[str], cosine: float, *, is_personal: bool
) -> Interest | None:
    """Of a query with these terms. "How does the pump work?" is about nobody's employer."""
    cued = content & _cues(attribute)
    is_cued = (is_personal or cued == content) and bool(
        cued - _TOO_BROAD if not attribute.cues else cued
    )
    if is_cued and (len(content - cued) <= 1 or attribute.constrains):
        return Interest.ASKED
    if cosine >= _ALIKE:
        return Interest.CUED if attribute.several and len(content - cued) > 2 else Interest.ASKED
    return Interest.CUED if is_cued else None


def _about(attribute: Attribute) -> str:
    return attribute.about or f"What is my {attribute.name.replace('_', ' ')}?"


def _cues(attribute: Attribute) -> set[str]:
    cues = terms(attribute.cues or attribute.name.replace("favorite", "favorite favourite"))
    return set(cues) - word_set("function") | ({"colour"} if "color" in cues else set())


class _Lead(NamedTuple):
    """What points to one track. The better lead sorts first."""

    is_unnamed: bool
    rank: int
    doubt: float


def _topic(
    subject: Subject, clock: Clock, ranks: dict[int, int], content: set[str], interest: Interest
) -> Topic:
    found, told = [], subject.told_in(ranks)
    for track in subject.tracks if interest == Interest.ASKED else told:
        values = _values(track, clock.state(track))
        stated = (step for step in told.get(track, ()) if step.kind not in (*CLOSING, COUPLED))
        rank = min((ranks[step.heard.seq] for step in stated), default=_FAR)
        is_named = any(not content.isdisjoint(terms(each.value)) for each in values)
        is_led_to = rank < _BEST_FEW or (interest == Interest.CUED and is_named and rank < _FAR)
        if values and (interest == Interest.ASKED or is_led_to):
            doubt = 1 - values[0].state.distribution[values[0].value]
            found.append((_Lead(not is_named, rank, doubt), values))
    found.sort(key=lambda pair: pair[0])
    return Topic(
        subject,
        [each for _, values in found[:_MOST_VALUES] for each in values],
        interest=interest,
        rank=min((lead.rank for lead, _ in found), default=_FAR),
        is_named=not all(lead.is_unnamed for lead, _ in found),
    )


def _values(track: Track, state: State) -> list[Held]:
    """What holds, its rivals, and the last that held before."""
    open_ = [v for v in (state.leader, *state.rivals) if v and state.distribution[v] >= _FAINT]
    held = [Held(state, value, state.support[value]) for value in open_]
    over = [(by, value) for value, by in state.closed.items() if by.kind != LAPSE]
    for by, value in sorted(over, key=lambda pair: pair[0].order, reverse=True):
        if before := track.support_before(by, value):
            return [*held, Held(state, value, [before[-1], by])]
    return held
