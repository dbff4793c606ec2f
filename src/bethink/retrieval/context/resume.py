"""Build the context that starts a conversation, before there is any query.

`gather_sections` lists what each scope has to say, and `pack_sections` fits it into the budget.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from bethink.knowledge.beliefs.entities import PROJECT
from bethink.knowledge.beliefs.knowledge import Knowledge, Subject
from bethink.knowledge.events import journal
from bethink.knowledge.events.journal import JournalEntry
from bethink.knowledge.procedures import versions
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.passages import split_passages
from bethink.retrieval.context import beliefs, lines
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.context.procedures import procedure_line
from bethink.retrieval.context.topics import Interest, QueryTime, QueryTopic, TopicValue
from bethink.retrieval.records import Context, ContextLine
from bethink.storage.ledger import records

Sections = Mapping[str, Sequence[ContextLine]]
"""Lines by the title of their section."""

_INSTRUCTIONS, _OPEN_WORK, _DECISIONS, _BELIEFS, _PROCEDURES = _TITLES = (
    "Standing instructions",
    "Open work",
    "Recent decisions",
    "Beliefs",
    "Trusted procedures",
)
_MAX_JOURNAL_LINES = 100  # in each section that comes from the journal
_MIN_PROBABILITY = 0.5  # of a leading value, divided among it and its rivals
_MAX_VALUES = 4
_MAX_ENTRY_CHARS = 400


class ScopeSections(NamedTuple):
    """What one scope contributes to the context."""

    sections: Sections
    """The lines of each section, most important first."""
    has_more: bool
    """Whether the journal has more entries than were listed."""


def gather_sections(
    knowledge: Knowledge, time: QueryTime, actor: str | None, home: str
) -> ScopeSections:
    """List one scope's instructions, open work, decisions, beliefs and trusted procedures.

    Instructions are listed newest first. Beliefs about the user and the project come before others,
    then constraints such as allergies, and then the most probable. Procedures are ordered by the
    lower bound of their trust, and are listed without their steps.
    """
    tx, scope = knowledge.tx, knowledge.tx.scope
    entities = knowledge.entities
    own = {*map(entities.name, entities.first_person_entities()), PROJECT}
    others = set(map(entities.name, entities.speakers())) - own  # They cannot instruct the agent.
    believed = [
        (subject, values)
        for subject in knowledge.subjects()
        if (values := _believed_values(subject, time))
    ]

    def write_line(subject: Subject, values: list[TopicValue]) -> ContextLine:
        topic = QueryTopic(subject, values, Interest.ASKED, rank=0, is_named=False)
        return beliefs.belief_line(scope, topic, [], home).line

    def line_per_value(attribute: str) -> list[ContextLine]:
        pairs = [
            (subject, value)
            for subject, values in believed
            if subject.attribute.name == attribute and subject.entity not in others
            for value in values
        ]
        pairs.sort(key=lambda pair: -pair[1].steps[-1].at)
        return [write_line(subject, [value]) for subject, value in pairs]

    def priority(pair: tuple[Subject, list[TopicValue]]) -> tuple[bool, bool, float]:
        subject, (best, *_) = pair
        return subject.entity in own, subject.attribute.constrains, best.probability

    general = (pair for pair in believed if pair[0].attribute.name not in ("instructions", "plans"))
    trusted = (each for each in versions.iter_current_versions(tx) if each.trusted)
    unfinished = list(islice(journal.unfinished_actions(tx, actor), _MAX_JOURNAL_LINES + 1))
    decided = list(islice(journal.current_decisions(tx, actor), _MAX_JOURNAL_LINES + 1))
    sections = {
        _INSTRUCTIONS: line_per_value("instructions"),
        _OPEN_WORK: [
            *(_journal_line(scope, each, home) for each in unfinished[:_MAX_JOURNAL_LINES]),
            *line_per_value("plans"),
        ],
        _DECISIONS: [_journal_line(scope, each, home) for each in decided[:_MAX_JOURNAL_LINES]],
        _BELIEFS: [
            write_line(s, v[:_MAX_VALUES]) for s, v in sorted(general, key=priority, reverse=True)
        ],
        _PROCEDURES: [
            procedure_line(each, scope, home, lambda text: False).line
            for each in sorted(trusted, key=lambda each: -each.trust.low)
        ],
    }
    return ScopeSections(sections, max(len(unfinished), len(decided)) > _MAX_JOURNAL_LINES)


def pack_sections(
    by_scope: Sequence[ScopeSections], budget: int, count: TokenCounter, notices: list[str]
) -> Context:
    """Fit the sections of all scopes into a budget of tokens, and return the context."""
    sections = {
        title: [line for each in by_scope for line in each.sections[title]] for title in _TITLES
    }
    chosen: list[tuple[str, ContextLine]] = []
    room = budget - count(lines.render_context([], truncated=True))
    for title, line in _in_priority_order(sections, room // 2, count):
        heading = "" if any(title == each for each, _ in chosen) else f"{title}:\n"
        if len(line.text) < 8 * room and (cost := count(f"{heading}{line.text}\n")) <= room:
            chosen.append((title, line))
            room -= cost
    total = sum(map(len, sections.values())) + sum(each.has_more for each in by_scope)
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


def _in_priority_order(
    sections: Sections, share: int, count: TokenCounter
) -> Iterator[tuple[str, ContextLine]]:
    """Yield instructions until they have used their share, then a line of each section in turn."""
    queues = {title: iter(each) for title, each in sections.items()}
    while share > 0 and (line := next(queues[_INSTRUCTIONS], None)):
        share -= count(line.text)
        yield _INSTRUCTIONS, line
    while turn := [(title, line) for title, queue in queues.items() for line in islice(queue, 1)]:
        yield from turn


def _under_headings(chosen: Sequence[tuple[str, ContextLine]]) -> list[ContextLine]:
    found = []
    for title in _TITLES:
        if section := [line for each, line in chosen if each == title]:
            found += [ContextLine("heading", f"{title}:"), *section]
    return found


def _render(chosen: Sequence[tuple[str, ContextLine]], *, truncated: bool) -> str:
    return lines.render_context(_under_headings(chosen), truncated=truncated) if chosen else ""


def _believed_values(subject: Subject, time: QueryTime) -> list[TopicValue]:
    """Return the probable values and their rivals, likeliest first.

    A value that only a tool's text supports is left out, unless it is a rival.
    """
    found: list[TopicValue] = []
    for state in map(time.state_of, subject.tracks):
        leader = state.leader
        if (
            leader
            and state.is_vouched(leader)
            and state.distribution[leader] >= _MIN_PROBABILITY / (1 + len(state.rivals))
        ):
            found += (
                TopicValue(state, value, state.support[value]) for value in (leader, *state.rivals)
            )
    return sorted(found, key=lambda value: value.probability, reverse=True)


def _journal_line(scope: str, entry: JournalEntry, home: str) -> ContextLine:
    """Quote the start of a journal entry, with its latest outcome and its date."""
    spans = split_passages(entry.text[:_MAX_ENTRY_CHARS])
    day = lines.day_heading(entry.at.date())
    is_open = entry.kind == records.ACTION and entry.outcome is None
    marks = ("no result yet", day) if is_open else (day,)
    with_outcome = replace(entry, details={**entry.details, "outcome": entry.outcome})
    excerpt = Excerpt(scope, with_outcome, 0, spans[0].end if spans else 0, marks)
    return lines.message_line([excerpt], home)
