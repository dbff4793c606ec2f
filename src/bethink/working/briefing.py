"""What beliefs add to a context: the lines that lead it, and marks on lines that no longer hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from bethink.language.dates import Days, spell
from bethink.language.passages import passages
from bethink.ledger import kinds, links, messages
from bethink.ledger.findings import CALLER, Effect
from bethink.ledger.links import Link, Relation
from bethink.ledger.records import StoredMessage
from bethink.semantic.claims import Heard
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.subject import Subject
from bethink.semantic.timeline import ASSERTING, LAPSE, REPEAT, RETRACTED, Step
from bethink.storage.jobs import EXTRACTION
from bethink.storage.transaction import Transaction
from bethink.working.lines import Excerpt, cite, inert, label
from bethink.working.records import Citation
from bethink.working.topics import Clock, Held, Interest, Topic

Overtake = Callable[[Sequence[Excerpt]], Mapping[int, Excerpt]]
"""From statements, to the later words that seem to overtake some of them."""

_MOST_DOUBTED = 3
_MOST_CITATIONS = 3
_MOST_PROMOTED = 3
_BARE_STATEMENT = 8  # words; a message this short says little beyond its claim
_LONGEST_VALUE = 300  # characters


@dataclass(frozen=True)
class LeadLine:
    text: str
    citations: list[Citation]
    is_asked: bool
    says_all_of: set[tuple[str, int]] = field(default_factory=set)
    """The messages that would only repeat it."""
    is_offer: bool = False
    """It offers a procedure, and takes nothing from the beliefs' share of the budget."""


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
        suspects = [each for each in own[:_MOST_DOUBTED] if not marks[each.message.seq]]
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
        last = [e for e in told if not clock.hides or e.moment <= clock.moment][:_MOST_PROMOTED]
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
        decided = {each.seq for each in shown if each.kind == kinds.DECISION}
        ended = {e.seq for e in shown if e.kind == kinds.ACTION and "outcome" in e.details}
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
        shown = (
            heard if len(heard) <= _MOST_CITATIONS else [heard[0], *heard[1 - _MOST_CITATIONS :]]
        )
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
    return LeadLine(
        f"{name}{' (conflict)' * is_conflict}: {'; '.join(filter(None, parts))}",
        cited,
        topic.is_asked,
        {(scope, seq) for each in held for seq in _restating(each, excerpts) - set(overtaken)},
    )


def _doubt(later: Excerpt, home: str) -> str:
    return f"perhaps outdated, see {cite(later.scope, later.message.seq, home)}"


def _passage(scope: str, message: StoredMessage, quote: str) -> Excerpt | None:
    end = message.text.find(quote) + len(quote)
    span = next((each for each in passages(message.text) if each.end >= end), None)
    return span and Excerpt(scope, message, span.start, span.end)


def _verdicts(subject: Subject, seqs: set[int], clock: Clock) -> Iterator[tuple[Heard, str, Heard]]:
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
