"""What beliefs add to a context: the lines that lead it, and marks on lines that no longer hold."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from bethink.errors import EncoderError
from bethink.knowledge.beliefs.attributes import Attribute
from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.knowledge.beliefs.entities import USER
from bethink.knowledge.beliefs.filter import State, Track
from bethink.knowledge.beliefs.records import Belief
from bethink.knowledge.beliefs.state import Knowledge, Subject
from bethink.knowledge.beliefs.timeline import (
    ASSERTING,
    CLOSING,
    COUPLED,
    LAPSE,
    REPEAT,
    RETRACTED,
    Step,
)
from bethink.nlp.dates import Days, spell
from bethink.nlp.embeddings.encoder import ReadyEncoder, Vectors
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.passages import passages
from bethink.nlp.text.terms import stem, terms
from bethink.retrieval.context.lines import Excerpt, cite, inert, label
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.records import Citation, ContextLine
from bethink.storage.db.jobs import EXTRACTION
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import links, messages, records
from bethink.storage.ledger.findings import CALLER, Effect
from bethink.storage.ledger.links import Link, Relation
from bethink.storage.ledger.records import StoredMessage

# MERGED working/topics: Which beliefs bear on a query: by the entity and attribute that it names, or by their words.

Likeness = Callable[[Collection[str]], Mapping[str, float]]

_ALIKE = 0.55  # cosine of a query and an attribute's question, from which it asks for that
_MAX_ALIKE = 6  # terms; a longer query is not that close to a question whose cues it lacks
_BEST_FEW = 3  # messages whose claims are relevant for having been ranked so high
_MAX_VALUES = 5
_MAX_KEYWORDS = 3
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
    is_keywords = len(query.words) == len(content) <= _MAX_KEYWORDS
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
    compared = [a for a in listed.values() if len(content) <= _MAX_ALIKE or content & _cues(a)]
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
        [each for _, values in found[:_MAX_VALUES] for each in values],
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


# MERGED working/briefing: What beliefs add to a context: the lines that lead it, and marks on lines that no longer hold.

Overtake = Callable[[Sequence[Excerpt]], Mapping[int, Excerpt]]
"""From statements, to the later words that seem to overtake some of them."""

_MAX_DOUBTED = 3
_MAX_CITATIONS = 3
_MAX_PROMOTED = 3
_BARE_STATEMENT = 8  # words; a message this short says little beyond its claim
_LONGEST_VALUE = 300  # characters


@dataclass(frozen=True)
class LeadLine:
    """A line that goes before the quoted messages, with what the packer needs to know of it."""

    line: ContextLine
    is_asked: bool
    says_all_of: set[tuple[str, int]] = field(default_factory=set)
    """The messages that would only repeat it."""

    @property
    def is_offer(self) -> bool:
        """Whether it offers a procedure, which takes nothing from the beliefs' share."""
        return self.line.kind == "procedure"


@dataclass
class Briefing:
    excerpts: list[Excerpt]
    home: str
    lines: list[LeadLine] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add(
        self, knowledge: Knowledge, topics: Sequence[Topic], clock: Clock, overtake: Overtake | None
    ) -> None:
        """One scope's beliefs."""
        scope = knowledge.tx.scope
        self._promote(knowledge.tx, [t for t in topics if t.interest == Interest.ASKED], clock)
        own = [each for each in self.excerpts if each.scope == scope]
        marks = self._marks(knowledge, {each.message.seq for each in own}, clock)
        suspects = [each for each in own[:_MAX_DOUBTED] if not marks[each.message.seq]]
        overtaken = overtake(suspects) if overtake else {}
        for seq, later in overtaken.items():
            marks[seq].append(("", _doubt(later, self.home)))
        self._follow_best(overtaken.values())
        shown = (topic for topic in topics if topic.is_worth_a_line)
        self.lines += (belief_line(scope, each, own, self.home, overtaken) for each in shown)
        self.excerpts = [
            _marked(e, marks[e.message.seq]) if e.scope == scope else e for e in self.excerpts
        ]
        self.notices = self.notices or backlog(knowledge.tx)

    def _promote(self, tx: Transaction, asked: Sequence[Topic], clock: Clock) -> None:
        """The last words for what is asked follow the best passage, however they ranked."""
        held = (
            each for topic in asked for each in topic.values if each.value in each.state.support
        )
        told = (each.steps[-1].heard for each in held)
        last = [e for e in told if not clock.hides or e.moment <= clock.moment][:_MAX_PROMOTED]
        stored = messages.load_all(tx, {each.seq for each in last})
        quoted = [_passage(tx.scope, stored[each.seq], each.claim.quote) for each in last]
        self._follow_best(filter(None, quoted))

    def _follow_best(self, excerpts: Iterable[Excerpt]) -> None:
        ordered = [*self.excerpts[:1], *excerpts, *self.excerpts[1:]]
        self.excerpts = list({each.place: each for each in ordered}.values())

    def _marks(
        self, knowledge: Knowledge, seqs: set[int], clock: Clock
    ) -> dict[int, list[tuple[str, str]]]:
        """By message, each quote that no longer holds, with what to say of it."""
        told = [h for h in knowledge.told_in(seqs) if h.claim.kind != Effect.ENDING]
        marks = defaultdict(list)
        for link in self._revising(knowledge.tx, seqs):
            see = cite(knowledge.tx.scope, link.seq, self.home)
            verdict = "outdated" if link.relation == Relation.REPLACES else "has a later result"
            marks[link.target].append(("", f"{verdict}, see {see}"))
        for pair, these in knowledge.about(told).items():
            for heard, verdict, by in _verdicts(knowledge.part(*pair, these), seqs, clock):
                if by.seq != heard.seq:
                    is_all = sum(each.seq == heard.seq for each in told) == 1
                    which = "" if is_all else f"{inert(heard.claim.value[:_LONGEST_VALUE])} "
                    see = cite(knowledge.tx.scope, by.seq, self.home)
                    marks[heard.seq].append((heard.claim.quote, f"{which}{verdict}, see {see}"))
        return marks

    def _revising(self, tx: Transaction, seqs: set[int]) -> list[Link]:
        """What replaces a decision, and the results of an action that names its own outcome."""
        shown = [each.message for each in self.excerpts if each.message.seq in seqs]
        decided = {each.seq for each in shown if each.kind == records.DECISION}
        ended = {e.seq for e in shown if e.kind == records.ACTION and "outcome" in e.details}
        replacing = links.leading_to(tx, decided, Relation.REPLACES)
        return replacing + links.leading_to(tx, ended, Relation.RESULT)


def backlog(tx: Transaction) -> list[str]:
    return ["The beliefs do not reflect the newest messages yet."] * len(EXTRACTION.next(tx, 1))


def belief_line(
    scope: str,
    topic: Topic,
    excerpts: Sequence[Excerpt],
    home: str,
    overtaken: Mapping[int, Excerpt] = MappingProxyType({}),
) -> LeadLine:
    """Word a belief. A value whose last words are `overtaken` stays, and is marked as they are."""
    subject, cited = topic.subject, list[Citation]()

    def citing(steps: Sequence[Step]) -> str:
        heard = list({step.heard.seq: step.heard for step in steps}.values())
        shown = heard if len(heard) <= _MAX_CITATIONS else [heard[0], *heard[1 - _MAX_CITATIONS :]]
        cited.extend(Citation(scope, each.seq, each.message_id) for each in shown)
        return "".join(cite(scope, each.seq, home) for each in shown)

    def worded(held: Held) -> str:
        text = f"{_holding(subject, held)} {citing(held.steps)}"
        if later := overtaken.get(held.steps[-1].heard.seq):
            cited.append(Citation(scope, later.message.seq, later.message.id))
            return f"{text} ({_doubt(later, home)})"
        return text

    held = [each for each in topic.values if each.value in each.state.support]
    is_conflict = any(each.state.rivals for each in held) and len(held) > 1
    parts = [(" or " if is_conflict else ", ").join(map(worded, held))]
    for past in (each for each in topic.values if each not in held):
        was, by = past.steps
        ended = f", ended {_day(by)} {citing([by])}" if not past.state.support else ""
        parts.append(f"was {_value(subject, was)} {citing([was])}{ended}")
    name = label(f"{subject.entity} {subject.attribute.name.replace('_', ' ')}")
    text = f"{name}{' (conflict)' if is_conflict else ''}: {'; '.join(filter(None, parts))}"
    probability = max((each.state.distribution[each.value] for each in held), default=None)
    return LeadLine(
        ContextLine("belief", text, cited, probability),
        topic.is_asked,
        {(scope, seq) for each in held for seq in _restating(each, excerpts) - set(overtaken)},
    )


def _doubt(later: Excerpt, home: str) -> str:
    return f"perhaps outdated, see {cite(later.scope, later.message.seq, home)}"


def _passage(scope: str, message: StoredMessage, quote: str) -> Excerpt | None:
    end = message.text.find(quote) + len(quote)
    span = next((each for each in passages(message.text) if each.end >= end), None)
    return span and Excerpt(scope, message, span.start, span.end)


def _verdicts(
    subject: Subject, seqs: set[int], clock: Clock
) -> Iterator[tuple[StoredClaim, str, StoredClaim]]:
    for track, steps in subject.told_in(seqs).items():
        state = clock.state(track)
        for step in steps:
            closer = state.closed.get(step.value)
            if step.kind == RETRACTED and step.corrected_by:
                yield step.heard, "retracted", step.corrected_by
            elif step.kind not in (*ASSERTING, REPEAT) or step.heard.claim.kind == Effect.ENDING:
                continue
            elif closer and closer.kind != LAPSE:
                yield step.heard, "outdated", closer.heard
            elif state.leader and not closer and step.value != state.leader:
                yield step.heard, "disputed", state.support[state.leader][-1].heard
            elif state.rivals and step.value == state.leader:
                yield step.heard, "disputed", state.support[state.rivals[0]][-1].heard


def _marked(excerpt: Excerpt, marks: Sequence[tuple[str, str]]) -> Excerpt:
    def overlaps(quote: str) -> bool:
        start = excerpt.message.text.find(quote, max(excerpt.start - len(quote) + 1, 0))
        return not quote or 0 <= start < excerpt.end

    found = tuple(mark for quote, mark in marks if overlaps(quote))
    return replace(excerpt, marks=found) if found else excerpt


def _holding(subject: Subject, held: Held) -> str:
    first, last = held.steps[0], held.steps[-1]
    percent = min(round(100 * held.state.distribution[held.value]), 99)
    has_start = first.kind == Effect.CHANGE or first.heard.claim.days
    notes = [f"{percent}%", f"since {_day(first)}" if has_start else _day(last)]
    roles = {step.heard.role for step in held.steps}
    notes += [f"per {min(roles)}"] * ("user" not in roles)
    return f"{_value(subject, first)} ({', '.join(notes)})"


def _value(subject: Subject, step: Step) -> str:
    return inert(subject.label(step)[:_LONGEST_VALUE])


def _day(step: Step) -> str:
    said = (step.stands_for or step.heard).said.date()
    return spell(step.heard.claim.days or Days(said, said))


def _restating(held: Held, excerpts: Sequence[Excerpt]) -> set[int]:
    """Observations, which are their claim and no more, and bare statements that pile up."""
    observed = {step.heard.seq for step in held.steps if step.heard.extractor == CALLER}
    telling = {step.heard.seq for step in held.steps}
    bare = {
        each.message.seq
        for each in excerpts
        if each.message.seq in telling and len(each.message.text[:200].split()) <= _BARE_STATEMENT
    }
    return observed | (bare if len(bare) > 1 else set())


# MERGED working/meanings: Compare a query with what attributes are about. Each of those is encoded once.

_MAX_KEPT = 1024


class Meanings:
    def __init__(self) -> None:
        self._kept: dict[str, Vectors] = {}

    def likeness(
        self, encoder: ReadyEncoder, query: Vectors, abouts: Collection[str]
    ) -> dict[str, float]:
        kept = self._kept if len(self._kept) < _MAX_KEPT else {}
        if new := [about for about in abouts if about not in kept]:
            self._kept = kept = kept | dict(zip(new, _encoded(encoder, new), strict=True))
        return {about: float(query @ kept[about]) for about in abouts}


def _encoded(encoder: ReadyEncoder, texts: Sequence[str]) -> Vectors:
    """In one call, which uses every core."""
    try:
        return encoder.encode(texts)
    except EncoderError:
        encoder.check()
    if len(texts) > 1:
        return np.concatenate([_encoded(encoder, [text]) for text in texts])
    return np.zeros((1, encoder.dimensions), np.float32)  # it is then found by its words
