"""Add beliefs to a context, as leading lines and as marks on passages that no longer hold."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.knowledge.beliefs.knowledge import Knowledge, Subject
from bethink.knowledge.beliefs.timeline import ASSERTING, LAPSE, REPEAT, RETRACTED, BeliefStep
from bethink.nlp.dates import Days, format_days
from bethink.nlp.dates.tense import is_past_tense
from bethink.nlp.text.passages import split_passages, split_sentences
from bethink.nlp.text.terms import extract_terms, split_words
from bethink.retrieval.context.lines import Excerpt, cite, sanitize, sanitize_label
from bethink.retrieval.context.topics import Interest, QueryTime, QueryTopic, TopicValue
from bethink.retrieval.records import Citation, ContextLine
from bethink.storage.db.jobs import EXTRACTION
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import links, messages, records
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, ClaimKind
from bethink.storage.ledger.links import Link, LinkRelation
from bethink.storage.ledger.records import StoredMessage

FindUpdates = Callable[[Sequence[Excerpt]], Mapping[int, Excerpt]]
"""Takes the best passages, and returns the later passage that seems to update each, by message."""

_MAX_CHECKED_FOR_UPDATES = 3  # of the best passages
_YOU = re.compile(r"\byour?\b", re.IGNORECASE)
_DETAIL = re.compile(r"\d+|(?<= )[A-Z]\w+")
_MAX_CITATIONS = 3
_MAX_PROMOTED = 3
_MAX_BARE_STATEMENT_WORDS = 8  # A message this short says little beyond its claim.
_MAX_SHOWN_VALUE_CHARS = 300


@dataclass(frozen=True)
class LeadLine:
    """A line that goes before the quoted messages, with what the packer needs to know about it."""

    line: ContextLine
    is_asked: bool
    """Whether the query asks for it, so that it may displace even the best passage."""
    restated_by: set[tuple[str, int]] = field(default_factory=set)
    """The messages that would only repeat it, and so need not be quoted."""

    @property
    def is_procedure(self) -> bool:
        """Return whether it offers a procedure, which does not use up the beliefs' share."""
        return self.line.kind == "procedure"


@dataclass
class ContextDraft:
    """The candidates for a context before packing: its leading lines and its passages."""

    excerpts: list[Excerpt]
    home: str
    lines: list[LeadLine] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add_beliefs(
        self,
        knowledge: Knowledge,
        topics: Sequence[QueryTopic],
        time: QueryTime,
        find_updates: FindUpdates | None,
    ) -> None:
        """Add one scope's belief lines, promote their evidence, and mark its outdated passages."""
        scope = knowledge.tx.scope
        asked = [topic for topic in topics if topic.interest == Interest.ASKED]
        self._promote_evidence(knowledge.tx, asked, time)
        own = [each for each in self.excerpts if each.scope == scope]
        marks = self._find_marks(knowledge, {each.message.seq for each in own}, time)
        for seq, mark in _echo_marks(knowledge, own, topics, time, self.home):
            marks[seq].append(mark)
        unmarked = [each for each in own[:_MAX_CHECKED_FOR_UPDATES] if not marks[each.message.seq]]
        updates = find_updates(unmarked) if find_updates else {}
        for seq, later in updates.items():
            marks[seq].append(("", _perhaps_outdated_mark(later, self.home)))
        self._insert_after_best(updates.values())
        shown = (topic for topic in topics if topic.is_worth_a_line)
        self.lines += (belief_line(scope, each, own, self.home, updates) for each in shown)
        self.excerpts = [
            _apply_marks(e, marks[e.message.seq]) if e.scope == scope else e for e in self.excerpts
        ]
        self.notices = self.notices or backlog_notices(knowledge.tx)

    def _promote_evidence(
        self, tx: Transaction, asked: Sequence[QueryTopic], time: QueryTime
    ) -> None:
        """Put the latest evidence for each asked value right after the best passage."""
        open_values = (each for topic in asked for each in topic.values if each.is_open)
        latest = (each.steps[-1].source for each in open_values)
        visible = [each for each in latest if not time.hides_later or each.moment <= time.moment]
        last = visible[:_MAX_PROMOTED]
        stored = messages.load_required(tx, {each.seq for each in last})
        quoted = [
            _passage_with_quote(tx.scope, stored[each.seq], each.claim.quote) for each in last
        ]
        self._insert_after_best(filter(None, quoted))

    def _insert_after_best(self, excerpts: Iterable[Excerpt]) -> None:
        ordered = [*self.excerpts[:1], *excerpts, *self.excerpts[1:]]
        self.excerpts = list({each.place: each for each in ordered}.values())

    def _find_marks(
        self, knowledge: Knowledge, seqs: set[int], time: QueryTime
    ) -> dict[int, list[tuple[str, str]]]:
        """Return the quotes that no longer hold, each with its mark, by message.

        A mark with an empty quote applies to the whole message.
        """
        claims = [h for h in knowledge.claims_in(seqs) if h.claim.kind != ClaimKind.ENDING]
        marks = defaultdict(list)
        for link in self._revising_links(knowledge.tx):
            see = cite(knowledge.tx.scope, link.seq, self.home)
            verdict = "outdated" if link.relation == LinkRelation.REPLACES else "has a later result"
            marks[link.target].append(("", f"{verdict}, see {see}"))
        for pair, own in knowledge.group_by_subject(claims).items():
            subject = knowledge.subject_for_claims(*pair, own)
            for stored, verdict, by in _contradicted_claims(subject, seqs, time):
                if by.seq == stored.seq:
                    continue
                mark = f"{verdict}, see {cite(knowledge.tx.scope, by.seq, self.home)}"
                if sum(each.seq == stored.seq for each in claims) > 1:
                    # The message makes several claims, so the mark says which one it means.
                    mark = f"{sanitize(stored.claim.value[:_MAX_SHOWN_VALUE_CHARS])} {mark}"
                marks[stored.seq].append((stored.claim.quote, mark))
        return marks

    def _revising_links(self, tx: Transaction) -> list[Link]:
        """Return the links that replace a decision, or add a result to a finished action."""
        shown = [each.message for each in self.excerpts if each.scope == tx.scope]
        decided = {each.seq for each in shown if each.kind == records.DECISION}
        ended = {e.seq for e in shown if e.kind == records.ACTION and "outcome" in e.details}
        replacing = links.links_to(tx, decided, LinkRelation.REPLACES)
        return replacing + links.links_to(tx, ended, LinkRelation.RESULT)


def belief_line(
    scope: str,
    topic: QueryTopic,
    excerpts: Sequence[Excerpt],
    home: str,
    updates: Mapping[int, Excerpt] = MappingProxyType({}),
) -> LeadLine:
    """Write the line for a belief, such as "Ada lives in: York (97%, 5 Jan 2025) [2]".

    A value whose latest evidence has an entry in `updates` stays, marked as perhaps outdated.
    """
    subject, cited = topic.subject, list[Citation]()

    def cite_steps(steps: Sequence[BeliefStep]) -> str:
        stored = list({step.source.seq: step.source for step in steps}.values())
        shown = (
            stored if len(stored) <= _MAX_CITATIONS else [stored[0], *stored[1 - _MAX_CITATIONS :]]
        )
        cited.extend(Citation(scope, each.seq, each.message_id) for each in shown)
        return "".join(cite(scope, each.seq, home) for each in shown)

    def describe(value: TopicValue) -> str:
        text = f"{_describe_value(subject, value)} {cite_steps(value.steps)}"
        if later := updates.get(value.steps[-1].source.seq):
            cited.append(Citation(scope, later.message.seq, later.message.id))
            return f"{text} ({_perhaps_outdated_mark(later, home)})"
        return text

    current = [each for each in topic.values if each.is_open]
    is_conflict = any(each.state.rivals for each in current) and len(current) > 1
    parts = [(" or " if is_conflict else ", ").join(map(describe, current))]
    for past in (each for each in topic.values if each not in current):
        was, by = past.steps
        ended = f", ended {_date_text(by)} {cite_steps([by])}" if not past.state.support else ""
        parts.append(f"was {_value_text(subject, was)} {cite_steps([was])}{ended}")
    name = sanitize_label(f"{subject.entity} {subject.attribute.name.replace('_', ' ')}")
    text = f"{name}{' (conflict)' if is_conflict else ''}: {'; '.join(filter(None, parts))}"
    probability = max((each.probability for each in current), default=None)
    restating = {seq for each in current for seq in _restating_messages(subject, each, excerpts)}
    restated_by = {(scope, seq) for seq in restating - set(updates)}
    return LeadLine(ContextLine("belief", text, cited, probability), topic.is_asked, restated_by)


def backlog_notices(tx: Transaction) -> list[str]:
    """Return a notice if some of the scope's messages are still waiting for extraction."""
    return (
        ["The beliefs do not reflect the newest messages yet."]
        if EXTRACTION.next_seqs(tx, 1)
        else []
    )


def _describe_value(subject: Subject, value: TopicValue) -> str:
    """Return an open value with its probability and date, and its source if that is no user."""
    first, last = value.steps[0], value.steps[-1]
    percent = min(round(100 * value.probability), 99)
    has_start = first.kind == ClaimKind.CHANGE or first.source.claim.days
    notes = [f"{percent}%", f"since {_date_text(first)}" if has_start else _date_text(last)]
    roles = {step.source.role for step in value.steps}
    if "user" not in roles:
        notes.append(f"per {min(roles)}")
    return f"{_value_text(subject, first)} ({', '.join(notes)})"


def _value_text(subject: Subject, step: BeliefStep) -> str:
    return sanitize(subject.label(step)[:_MAX_SHOWN_VALUE_CHARS])


def _date_text(step: BeliefStep) -> str:
    said = (step.corrects or step.source).said.date()
    return format_days(step.source.claim.days or Days(said, said))


def _restating_messages(
    subject: Subject, value: TopicValue, excerpts: Sequence[Excerpt]
) -> set[int]:
    """Return the messages that add nothing to a belief's line.

    An observation is only its claim. Bare statements are included if there are several of them. A
    statement is not bare if it has a number or a name besides its value, as "on Tuesdays" is.
    """
    observed = {
        step.source.seq for step in value.steps if step.source.extractor == CALLER_EXTRACTOR
    }
    supporting = {step.source.seq for step in value.steps}
    shown = set(extract_terms(f"{subject.entity} {subject.label(value.steps[0])}"))
    bare = {
        each.message.seq
        for each in excerpts
        if each.message.seq in supporting
        and len(each.message.text[:200].split()) <= _MAX_BARE_STATEMENT_WORDS
        and shown.issuperset(extract_terms(" ".join(_DETAIL.findall(each.message.text[:200]))))
    }
    return observed | (bare if len(bare) > 1 else set())


def _passage_with_quote(scope: str, message: StoredMessage, quote: str) -> Excerpt | None:
    end = message.text.find(quote) + len(quote)
    span = next((each for each in split_passages(message.text) if each.end >= end), None)
    return Excerpt(scope, message, span.start, span.end) if span else None


def _contradicted_claims(
    subject: Subject, seqs: set[int], time: QueryTime
) -> Iterator[tuple[StoredClaim, str, StoredClaim]]:
    """Yield each claim of these messages that no longer holds, a verdict, and what says so."""
    for track, steps in subject.steps_from(seqs).items():
        state = time.state_of(track)
        for step in steps:
            closer = state.closed.get(step.value)
            if step.kind == RETRACTED and step.corrected_by:
                yield step.source, "retracted", step.corrected_by
            elif (
                step.kind not in (*ASSERTING, REPEAT) or step.source.claim.kind == ClaimKind.ENDING
            ):
                continue
            elif closer and closer.kind != LAPSE:
                yield step.source, "outdated", closer.source
            elif state.leader and not closer and step.value != state.leader:
                yield step.source, "disputed", state.support[state.leader][-1].source
            elif state.rivals and step.value == state.leader:
                yield step.source, "disputed", state.support[state.rivals[0]][-1].source


def _echo_marks(
    knowledge: Knowledge,
    excerpts: Sequence[Excerpt],
    topics: Sequence[QueryTopic],
    time: QueryTime,
    home: str,
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yield a mark for each sentence in which an assistant tells a user of a replaced value.

    An assistant's words make no claims, so they are searched for the values of the query's topics
    and of the speakers' attributes that hold one value. A sentence that also has the new value, or
    that speaks of the past, is no echo.
    """
    replies = [e for e in excerpts if e.message.role == "assistant" and _YOU.search(e.text)]
    if not replies:
        return
    own = (
        knowledge.subject(speaker, name)
        for speaker in knowledge.entities.speakers()
        for name in knowledge.attributes_of(speaker)
        if not knowledge.vocabulary[name].several
    )
    for subject in dict.fromkeys([*(each.subject for each in topics), *own]):
        for state in map(time.state_of, subject.tracks):
            held = [subject.label(steps[0]) for steps in state.support.values()]
            for value, closer in (e for e in state.closed.items() if e[1].kind != LAPSE):
                old = subject.wording(value)
                see = cite(knowledge.tx.scope, closer.source.seq, home)
                mark = f"{sanitize(old[:_MAX_SHOWN_VALUE_CHARS])} outdated, see {see}"
                for reply in replies if old else ():
                    if quote := _echo(reply.text, old, held):
                        yield reply.message.seq, (quote, mark)


def _echo(text: str, old: str, held: Sequence[str]) -> str:
    """Return the sentence that tells "you" of an old value as if it held, or "" if none does."""
    if old.lower() not in text.lower():
        return ""
    for sentence in (text[each.start : each.end] for each in split_sentences(text)):
        words = split_words(sentence)
        spaced = f" {' '.join(words)} "
        has_old, *has_held = (f" {' '.join(split_words(e))} " in spaced for e in (old, *held))
        if has_old and not any(has_held) and _YOU.search(sentence) and not is_past_tense(words):
            return sentence
    return ""


def _apply_marks(excerpt: Excerpt, marks: Sequence[tuple[str, str]]) -> Excerpt:
    """Return the excerpt with the marks whose quotes overlap it."""

    def overlaps(quote: str) -> bool:
        start = excerpt.message.text.find(quote, max(excerpt.start - len(quote) + 1, 0))
        return not quote or 0 <= start < excerpt.end

    found = tuple(mark for quote, mark in marks if overlaps(quote))
    return replace(excerpt, marks=found) if found else excerpt


def _perhaps_outdated_mark(later: Excerpt, home: str) -> str:
    return f"perhaps outdated, see {cite(later.scope, later.message.seq, home)}"
