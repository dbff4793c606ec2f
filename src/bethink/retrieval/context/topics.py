"""Choose the beliefs that bear on a query.

A belief is relevant if the query refers to its attribute, by a cue word or by similarity to the
attribute's description, or if one of the best messages states it. So beliefs need no vectors.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bethink.errors import EncoderError
from bethink.knowledge.beliefs.attributes import Attribute
from bethink.knowledge.beliefs.bayes_filter import BeliefState, Track
from bethink.knowledge.beliefs.entities import USER, EntityGroup
from bethink.knowledge.beliefs.knowledge import Knowledge, Subject
from bethink.knowledge.beliefs.records import Belief
from bethink.knowledge.beliefs.timeline import CLOSING, COUPLED, LAPSE, BeliefStep
from bethink.nlp.embeddings.encoder import ReadyEncoder, Vectors
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import extract_terms, stem
from bethink.retrieval.ranking.query import Query

CompareWithQuery = Callable[[Collection[str]], Mapping[str, float]]
"""Takes descriptions of attributes, and returns the cosine of each with the query."""

_MIN_SIMILARITY = 0.55  # A query this close to an attribute's description asks for it.

# A longer query is compared only with attributes whose cues it has, as it is not close to others.
_MAX_COMPARED_TERMS = 6
_TOP_MESSAGES = 3  # Their claims are relevant just because they ranked so high.
_MAX_TRACKS = 5  # shown for an attribute that takes several values
_MAX_KEYWORDS = 3
_MIN_PROBABILITY = 0.1  # A less likely value is not worth showing.
_MIN_UNASKED_PROBABILITY = 0.8  # A less likely value is worth less than the room that it takes.
_UNRANKED = 1000  # the rank of a value that no ranked message states
_BROAD_CUES = {"favorit", "favourit"}  # A favourite film is no answer about a favourite food.

_MAX_CACHED_VECTORS = 1024


class Interest(IntEnum):
    """How strongly a query is about an attribute."""

    TOUCHED = 1
    """The query does not ask for it, but one of the best messages has a claim about it."""
    CUED = 2
    """The query mentions it among other things, so only values in matching messages matter."""
    ASKED = 3
    """The query asks for it directly."""


class QueryTime(NamedTuple):
    """The time at which a read evaluates beliefs."""

    moment: int
    hides_later: bool
    """Whether later claims are ignored, as with `as_of`. If not, the moment only ages beliefs."""

    def state_of(self, track: Track) -> BeliefState:
        """Return a track's state at this time."""
        if self.hides_later or track.last_claim_at is None:
            return track.at(self.moment)
        return track.at(max(self.moment, track.last_claim_at))


class TopicValue(NamedTuple):
    """A value to show.

    If it is open, `steps` are those that support it. If it is closed, they are the last step that
    supported it and the step that closed it.
    """

    state: BeliefState
    value: str
    steps: Sequence[BeliefStep]

    @property
    def is_open(self) -> bool:
        """Return whether the value has neither ended nor been superseded."""
        return self.value in self.state.support

    @property
    def probability(self) -> float:
        """Return the probability of the value."""
        return self.state.distribution[self.value]


@dataclass(frozen=True)
class QueryTopic:
    """An attribute of an entity that bears on a query, with the values to show."""

    subject: Subject
    values: list[TopicValue]
    interest: Interest
    rank: int
    """The rank of the best message that states one of its values, from 0."""
    is_named: bool
    """Whether the query has a word of one of its values."""

    @property
    def is_asked(self) -> bool:
        """Return whether the query itself refers to the attribute."""
        return self.interest != Interest.TOUCHED

    @property
    def is_worth_a_line(self) -> bool:
        """Return whether a context should show this belief.

        One that was not asked for is shown only if the best passage would mislead or say less.
        """
        is_unsettled = any(e.state.rivals or not e.is_open for e in self.values)
        likely = (each.probability >= _MIN_UNASKED_PROBABILITY for each in self.values)
        says_more = self.is_named and any(likely)
        is_wanted = self.is_asked or (self.rank == 0 and (is_unsettled or says_more))
        return is_wanted and bool(self.values)

    @property
    def beliefs(self) -> list[Belief]:
        """Return the belief in each open value."""
        open_values = (each for each in self.values if each.is_open)
        return [self.subject.belief(each.state, each.value) for each in open_values]


def select_topics(
    knowledge: Knowledge,
    query: Query,
    time: QueryTime,
    seqs: Sequence[int],
    compare: CompareWithQuery | None,
) -> list[QueryTopic]:
    """Return the topics that bear on a query, best first.

    `seqs` are the messages that match the query, best first. `compare` is None without an encoder.
    """
    named = knowledge.entities.named_in(query.words)
    people = [group for group in named if knowledge.attributes_of(group)]
    is_own = not word_set("first_person").isdisjoint(query.words) or USER in query.words
    content = {stem(word) for word, weight in query.weights.items() if weight == 1}
    is_keywords = len(query.words) == len(content) <= _MAX_KEYWORDS
    content -= {term for group in people for term in extract_terms(group.id.partition("'")[0])}

    stated = knowledge.group_by_subject(knowledge.claims_in(seqs))
    best = knowledge.group_by_subject(knowledge.claims_in(seqs[:_TOP_MESSAGES]))
    interests = {
        pair: Interest.TOUCHED for pair in best if pair[0] in named or is_own or not people
    }
    groups = _entities_in_question(knowledge, people, is_own=is_own)
    is_personal = bool(people) or is_own or is_keywords
    interests |= _asked_attributes(knowledge, groups, content, compare, is_personal=is_personal)

    topics, ranks = [], {seq: rank for rank, seq in enumerate(seqs)}
    for pair, interest in interests.items():
        if interest == Interest.ASKED:
            topics.append(_build_topic(knowledge.subject(*pair), time, ranks, content, interest))
        elif pair in stated:  # Only the values that the matching messages state can matter.
            subject = knowledge.subject_for_claims(*pair, stated[pair])
            topics.append(_build_topic(subject, time, ranks, content, interest))
    return sorted((t for t in topics if t.values), key=lambda t: (not t.is_asked, t.rank))


class AttributeVectors:
    """Compares queries with the descriptions of attributes, encoding each description once."""

    def __init__(self) -> None:
        self._cache: dict[str, Vectors] = {}

    def similarities(
        self, encoder: ReadyEncoder, query: Vectors, descriptions: Collection[str]
    ) -> dict[str, float]:
        """Return the cosine of the query with each description."""
        cache = self._cache if len(self._cache) < _MAX_CACHED_VECTORS else {}
        if new := [text for text in descriptions if text not in cache]:
            vectors = _encode_descriptions(encoder, new)
            self._cache = cache = cache | dict(zip(new, vectors, strict=True))
        return {text: float(query @ cache[text]) for text in descriptions}


def _entities_in_question(
    knowledge: Knowledge, people: list[EntityGroup], *, is_own: bool
) -> list[EntityGroup]:
    """Return whom a query is about: those it names and "I", or every speaker if it has neither."""
    if is_own:
        return list(dict.fromkeys([*people, *knowledge.entities.first_person_entities()]))
    return people or knowledge.entities.speakers()


def _asked_attributes(
    knowledge: Knowledge,
    groups: Sequence[EntityGroup],
    content: set[str],
    compare: CompareWithQuery | None,
    *,
    is_personal: bool,
) -> dict[tuple[EntityGroup, str], Interest]:
    """Return the entities' attributes that a query refers to, by a cue word or by its meaning."""
    attributes = {
        (group, name): knowledge.vocabulary[name]
        for group in groups
        for name in knowledge.attributes_of(group)
    }
    is_short = len(content) <= _MAX_COMPARED_TERMS
    compared = [each for each in attributes.values() if is_short or content & _cue_terms(each)]
    cosines = compare(dict.fromkeys(map(_description, compared))) if compare else {}
    interests = {}
    for pair, attribute in attributes.items():
        cosine = cosines.get(_description(attribute), 0.0)
        if interest := _rate_interest(attribute, content, cosine, is_personal=is_personal):
            interests[pair] = interest
    return interests


def _rate_interest(
    attribute: Attribute, content: set[str], cosine: float, *, is_personal: bool
) -> Interest | None:
    """Return how strongly a query with these terms is about an attribute, if at all.

    In a query about nobody, a cue counts only if the query has no other terms. "How does the pump
    work?" is not about anyone's employer.
    """
    cued = content & _cue_terms(attribute)
    specific = cued if attribute.cues else cued - _BROAD_CUES
    is_cued = (is_personal or cued == content) and bool(specific)
    if is_cued and (len(content - cued) <= 1 or attribute.constrains):
        return Interest.ASKED
    if cosine >= _MIN_SIMILARITY:
        return Interest.CUED if attribute.several and len(content - cued) > 2 else Interest.ASKED
    return Interest.CUED if is_cued else None


def _description(attribute: Attribute) -> str:
    return attribute.about or f"What is my {attribute.name.replace('_', ' ')}?"


def _cue_terms(attribute: Attribute) -> set[str]:
    """Return the terms that ask for an attribute: its cues, or else the words of its name."""
    cues = extract_terms(attribute.cues or attribute.name.replace("favorite", "favorite favourite"))
    return set(cues) - word_set("function") | ({"colour"} if "color" in cues else set())


class _TrackRelevance(NamedTuple):
    """How strongly a query points to one track. The more relevant sorts first."""

    is_unnamed: bool
    rank: int
    doubt: float


def _build_topic(
    subject: Subject, time: QueryTime, ranks: dict[int, int], content: set[str], interest: Interest
) -> QueryTopic:
    """Choose which of a subject's values to show, most relevant first."""
    found, ranked_steps = [], subject.steps_from(ranks)
    for track in subject.tracks if interest == Interest.ASKED else ranked_steps:
        values = _values_to_show(track, time.state_of(track))
        stated = (
            step for step in ranked_steps.get(track, ()) if step.kind not in (*CLOSING, COUPLED)
        )
        rank = min((ranks[step.source.seq] for step in stated), default=_UNRANKED)
        is_named = any(not content.isdisjoint(extract_terms(each.value)) for each in values)
        is_matched = rank < _TOP_MESSAGES or (
            interest == Interest.CUED and is_named and rank < _UNRANKED
        )
        if values and (interest == Interest.ASKED or is_matched):
            doubt = 1 - values[0].probability
            found.append((_TrackRelevance(not is_named, rank, doubt), values))
    found.sort(key=lambda pair: pair[0])
    return QueryTopic(
        subject,
        [each for _, values in found[:_MAX_TRACKS] for each in values],
        interest=interest,
        rank=min((relevance.rank for relevance, _ in found), default=_UNRANKED),
        is_named=not all(relevance.is_unnamed for relevance, _ in found),
    )


def _values_to_show(track: Track, state: BeliefState) -> list[TopicValue]:
    """Return the leading value, its rivals, and the last value that held before them."""
    likely = [
        v for v in (state.leader, *state.rivals) if v and state.distribution[v] >= _MIN_PROBABILITY
    ]
    shown = [TopicValue(state, value, state.support[value]) for value in likely]
    closed = [(closer, value) for value, closer in state.closed.items() if closer.kind != LAPSE]
    for closer, value in sorted(closed, key=lambda pair: pair[0].order, reverse=True):
        if before := track.support_before(closer, value):
            return [*shown, TopicValue(state, value, [before[-1], closer])]
    return shown


def _encode_descriptions(encoder: ReadyEncoder, texts: Sequence[str]) -> Vectors:
    """Encode the texts in one call, which uses every core, or one by one if that fails."""
    try:
        return encoder.encode(texts)
    except EncoderError:
        encoder.check()
    if len(texts) > 1:
        return np.concatenate([_encode_descriptions(encoder, [text]) for text in texts])
    return np.zeros((1, encoder.dimensions), np.float32)  # Its cue words can still find it.
