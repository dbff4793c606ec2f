"""What a new conversation needs first, before there is any question."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from bethink.knowledge.beliefs.entities import PROJECT
from bethink.knowledge.beliefs.state import Knowledge, Subject
from bethink.knowledge.events import journal
from bethink.knowledge.events.journal import JournalEntry
from bethink.knowledge.procedures import records as procedures_records
from bethink.knowledge.procedures import versions
from bethink.knowledge.procedures.records import Procedure
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.nlp.text.code import has_code
from bethink.nlp.text.passages import passages
from bethink.retrieval.context import beliefs, lines
from bethink.retrieval.context.beliefs import Clock, Held, Interest, LeadLine, Topic
from bethink.retrieval.context.lines import Excerpt, block, cite, inert
from bethink.retrieval.ranking.signals import Signals
from bethink.retrieval.records import Citation, Context, ContextLine
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import records

# MERGED working/offers: The procedures that fit a query, and the line by which a context offers one.

FOUND = 0.25
OFFERED = 0.4
"""The least fit for `find`, where one was asked for, and for a context, where none was."""

_BY_MEANING = 0.75
_BY_WORDS_ALONE = 0.8
_BUDGET_SHARE = 3


def fits(signals: Signals) -> dict[int, float]:
    """By each procedure's entry, from 0 to 1. Unlike a rank, it can say that none fits."""
    mixed = _BY_MEANING * signals.closeness + (1 - _BY_MEANING) * signals.coverage
    scores = np.where(signals.has_vector, mixed, _BY_WORDS_ALONE * signals.coverage)
    seqs, own = signals.seq[signals.is_procedure].tolist(), scores[signals.is_procedure].tolist()
    return dict(sorted(zip(seqs, own, strict=True), key=lambda pair: pair[1]))


def fitting(tx: Transaction, fit: Mapping[int, float], least: float) -> list[Procedure]:
    """Current versions that are not retired. Of two that fit alike, the more trusted leads."""
    good = {seq for seq, score in fit.items() if score >= least}
    found = versions.load(tx, [seq for seq in versions.latest(tx) if seq in good]) if good else []
    usable = (each for each in found if each.state != "retired")
    return sorted(usable, key=lambda each: -(fit[each.seq] + each.trust.mean / 10))


def line(procedure: Procedure, scope: str, home: str, fits: Callable[[str], bool]) -> LeadLine:
    """With its steps, if those fit."""
    cited = cite(scope, procedure.seq, home)
    short = (
        f"Procedure {procedures_records.title(procedure)} {cited}, {procedure.standing}: "
        f"{inert(procedure.description)}"
    )
    body = procedures_records.body(procedure)
    if any("\n" in each and has_code(each) for each in body):
        full = "\n".join([short, block("\n".join(body))])
    else:
        full = f"{short} {inert(' '.join(body))}"
    citations = [Citation(scope, procedure.seq, procedure.id)]
    return LeadLine(
        ContextLine("procedure", full if fits(full) else short, citations), is_asked=True
    )


def within_share(budget: int, count: CountTokens) -> Callable[[str], bool]:
    return lambda text: len(text) < 8 * budget and count(text) <= budget // _BUDGET_SHARE


# MERGED working/resuming: What a new conversation needs first, before there is any question.

Sections = Mapping[str, Sequence[ContextLine]]

INSTRUCTIONS, OPEN, DECISIONS, BELIEFS, PROCEDURES = _TITLES = (
    "Standing instructions",
    "Open work",
    "Recent decisions",
    "Beliefs",
    "Trusted procedures",
)
_MOST = 100  # lines of a section that tells of the journal
_HELD = 0.5
_MAX_VALUES = 4
_LONGEST_ENTRY = 400  # characters


class Gathered(NamedTuple):
    sections: Sections
    """Each one's lines, the most needed first."""
    has_more: bool


def gather(knowledge: Knowledge, clock: Clock, actor: str | None, home: str) -> Gathered:
    tx, scope = knowledge.tx, knowledge.tx.scope
    entities = knowledge.entities
    own = {*map(entities.name, entities.selves()), PROJECT}
    others = set(map(entities.name, entities.speakers())) - own  # who set the agent no tasks
    held = [
        (subject, values) for subject in knowledge.subjects() if (values := _held(subject, clock))
    ]

    def told(subject: Subject, values: list[Held]) -> ContextLine:
        return beliefs.belief_line(
            scope, Topic(subject, values, Interest.ASKED, 0, False), [], home
        ).line

    def singly(attribute: str) -> list[ContextLine]:
        ours = (p for p in held if p[0].attribute.name == attribute and p[0].entity not in others)
        each = [(subject, value) for subject, values in ours for value in values]
        return [told(s, [value]) for s, value in sorted(each, key=lambda p: -p[1].steps[-1].at)]

    def firmness(pair: tuple[Subject, list[Held]]) -> tuple[bool, bool, float]:
        subject, (best, *_) = pair
        return subject.entity in own, subject.attribute.constrains, _probability(best)

    general = (pair for pair in held if pair[0].attribute.name not in ("instructions", "plans"))
    trusted = (each for each in versions.each_latest(tx) if each.trusted)
    unfinished = list(islice(journal.open_work(tx, actor), _MOST + 1))
    decided = list(islice(journal.decisions(tx, actor), _MOST + 1))
    sections = {
        INSTRUCTIONS: singly("instructions"),
        OPEN: [*(_entry(scope, each, home) for each in unfinished[:_MOST]), *singly("plans")],
        DECISIONS: [_entry(scope, each, home) for each in decided[:_MOST]],
        BELIEFS: [told(s, v[:_MAX_VALUES]) for s, v in sorted(general, key=firmness, reverse=True)],
        PROCEDURES: [
            line(each, scope, home, lambda text: False).line
            for each in sorted(trusted, key=lambda each: -each.trust.low)
        ],
    }
    return Gathered(sections, max(len(unfinished), len(decided)) > _MOST)


def pack(
    by_scope: Sequence[Gathered], budget: int, count: CountTokens, notices: list[str]
) -> Context:
    """Instructions may take half the budget. Then the sections take a line each in turn."""
    waiting = {
        title: [line for each in by_scope for line in each.sections[title]] for title in _TITLES
    }
    chosen: list[tuple[str, ContextLine]] = []
    room = budget - count(lines.render([], truncated=True))
    for title, line in _by_need(waiting, room // 2, count):
        heading = "" if any(title == each for each, _ in chosen) else f"{title}:\n"
        if len(line.text) < 8 * room and (cost := count(f"{heading}{line.text}\n")) <= room:
            chosen.append((title, line))
            room -= cost
    total = sum(map(len, waiting.values())) + sum(each.has_more for each in by_scope)
    while count(text := _render(chosen, truncated=len(chosen) < total)) > budget and chosen:
        chosen.pop()
    shown = _under_headings(chosen)
    return Context(
        text=text,
        tokens=count(text) if text else 0,
        citations=list(dict.fromkeys(each for line in shown for each in line.citations)),
        sufficiency=len(chosen) / total if total else 0.0,
        truncated=len(chosen) < total,
        notices=notices,
        lines=shown,
    )


def _by_need(
    waiting: Sections, share: int, count: CountTokens
) -> Iterator[tuple[str, ContextLine]]:
    queues = {title: iter(each) for title, each in waiting.items()}
    while share > 0 and (line := next(queues[INSTRUCTIONS], None)):
        share -= count(line.text)
        yield INSTRUCTIONS, line
    while turn := [(title, line) for title, queue in queues.items() for line in islice(queue, 1)]:
        yield from turn


def _under_headings(chosen: Sequence[tuple[str, ContextLine]]) -> list[ContextLine]:
    found = []
    for title in _TITLES:
        if section := [line for each, line in chosen if each == title]:
            found += [ContextLine("heading", f"{title}:"), *section]
    return found


def _render(chosen: Sequence[tuple[str, ContextLine]], *, truncated: bool) -> str:
    return lines.render(_under_headings(chosen), truncated=truncated) if chosen else ""


def _held(subject: Subject, clock: Clock) -> list[Held]:
    """Likeliest first, with any rivals. What only a tool's text says is left out."""
    found: list[Held] = []
    for state in map(clock.state, subject.tracks):
        leader = state.leader
        if (
            leader
            and state.is_vouched(leader)
            and state.distribution[leader] >= _HELD / (1 + len(state.rivals))
        ):
            found += (Held(state, value, state.support[value]) for value in (leader, *state.rivals))
    return sorted(found, key=_probability, reverse=True)


def _probability(held: Held) -> float:
    return held.state.distribution[held.value]


def _entry(scope: str, entry: JournalEntry, home: str) -> ContextLine:
    spans = passages(entry.text[:_LONGEST_ENTRY])
    is_open = entry.kind == records.ACTION and entry.outcome is None
    marks = (*["no result yet"] * is_open, lines.heading(entry.at.date()))
    as_it_ended = replace(entry, details={**entry.details, "outcome": entry.outcome})
    excerpt = Excerpt(scope, as_it_ended, 0, spans[0].end if spans else 0, marks)
    return lines.message_line([excerpt], home)
