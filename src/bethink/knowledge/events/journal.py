"""The journal: what agents did and decided, what came of it, and on what grounds.

Actions, results and decisions are stored in the ledger as messages that link to one another. This
module drafts such entries, loads them with their outcomes, and finds the work that is still open.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import islice
from typing import Any, TypedDict

from bethink.errors import InputError
from bethink.nlp.dates.timestamps import Moment
from bethink.nlp.text.terms import fold
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, links, messages, records, validation
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import MessageDraft

SUCCESS = "success"

_MAX_RECENT_ACTIONS = 200  # A failure that is older than these counts as resolved.


class Source(TypedDict, total=False):
    """Who made an entry and when. The keys are as in `add`, but the default role is assistant."""

    actor: str | None
    role: str | None
    session: str | None
    at: Moment | None
    id: str | None
    metadata: Mapping[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class JournalEntry(StoredMessage):
    """An action, a result, a decision or a run, with its grounds and its outcome."""

    based_on: list[int]
    """The numbers of the entries that this one rests on. A result rests on its action."""
    outcome: str | None
    """For an action, this is the outcome of its latest result, or None while it is open."""


def draft_entry(
    kind: str, text: str, source: Mapping[str, Any], zone: tzinfo, details: Mapping[str, Any]
) -> MessageDraft:
    """Validate a journal entry and return its draft. Details that are empty are left out."""
    if unknown := [name for name in source if name not in Source.__annotations__]:
        known = ", ".join(Source.__annotations__)
        raise InputError(
            f"There is no argument {unknown[0]!r}. The entry's source may have: {known}."
        )
    role = validation.parse_role(source.get("role") or "assistant")
    if role == "system":
        raise InputError(
            "A journal entry cannot have the role system. Use user, assistant or tool."
        )
    fields = {**source, "text": text, "role": role, "speaker": source.get("actor")}
    return replace(validation.make_draft(fields, zone), kind=kind, details=_without_empty(details))


def with_links(draft: MessageDraft, **targets: Iterable[int]) -> MessageDraft:
    """Return the draft with links to other entries, whose numbers are given by relation."""
    return replace(draft, details=_without_empty({**draft.details, **links.as_details(**targets)}))


def load_entry(tx: Transaction, reference: object, kind: str) -> StoredMessage:
    """Return the one entry that `reference` names, which must be of the given kind."""
    found = list(messages.load(tx, links.resolve_refs(tx, reference)).values())
    if [each.kind for each in found] != [kind]:
        raise InputError(f"That entry is not one {kind}. Pass the {kind}, its id or its number.")
    return found[0]


def attach_result(action: StoredMessage, result: MessageDraft, *, has_actor: bool) -> MessageDraft:
    """Return the result with its action's actor and session, unless it has its own.

    If the result has the role tool, its speaker is the tool that the action used.
    """
    return replace(
        result,
        actor=result.actor if has_actor else action.actor,
        speaker=action.details.get("tool", "tool") if result.role == "tool" else result.speaker,
        session=result.session or action.session,
    )


def build_entries(tx: Transaction, stored: Sequence[StoredMessage]) -> list[JournalEntry]:
    """Return the messages as journal entries, with their grounds and latest outcomes."""
    results = links.links_to(tx, (each.seq for each in stored), LinkRelation.RESULT)
    outcomes = catalogue.column_values(tx, "outcome", (link.seq for link in results))
    latest = {link.target: outcomes.get(link.seq) for link in results}
    return [
        JournalEntry(
            **vars(each),
            based_on=list(
                dict.fromkeys(
                    e.target for e in links.links_from(each) if e.relation != LinkRelation.REPLACES
                )
            ),
            outcome=latest.get(each.seq, each.details.get("outcome")),
        )
        for each in stored
    ]


def load_grounds(tx: Transaction, reference: object) -> list[JournalEntry]:
    """Return the entries that an entry rests on, directly or indirectly, nearest first.

    Each is returned once, and forgotten entries are left out.
    """
    seen = set(links.resolve_refs(tx, reference))
    found, level = [], build_entries(tx, list(messages.load(tx, seen).values()))
    while wanted := {seq for each in level for seq in each.based_on} - seen:
        seen |= wanted
        level = build_entries(tx, list(messages.load(tx, wanted).values()))
        found += level
    return found


def is_failure(entry: JournalEntry) -> bool:
    """Return whether a run went other than expected, or another entry's outcome is a failure."""
    if entry.kind == records.RUN:
        return any(links.links_from(entry, LinkRelation.FAILURE))
    return entry.outcome not in (None, SUCCESS)


def unfinished_actions(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Yield the actions that have no result yet, then the recent failures that are unresolved."""
    yield from _load_entries(tx, catalogue.actions_without_result(tx, actor))
    yield from _unresolved_failures(tx, actor)


def current_decisions(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Yield the decisions that no later one replaces or undoes, newest first.

    The user's decisions apply to every actor.
    """
    for each in _load_entries(tx, catalogue.unreplaced_decisions(tx, actor)):
        if not any(links.links_from(each, LinkRelation.APPROVES)) and not _is_undone(tx, each):
            yield each


def _without_empty(details: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in details.items() if value not in (None, {})}


def _is_undone(tx: Transaction, decision: JournalEntry) -> bool:
    """Return whether the decision retired a procedure that was later approved again."""
    retired = [link.target for link in links.links_from(decision, LinkRelation.RETIRES)]
    return any(e.seq > decision.seq for e in links.links_to(tx, retired, LinkRelation.APPROVES))


def _unresolved_failures(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Yield the recent actions that failed and were not resolved, newest first.

    A later attempt at the same action resolves a failure, and so does a later success that rests on
    it.
    """
    recent = list(islice(_load_entries(tx, catalogue.actions(tx)), _MAX_RECENT_ACTIONS))
    results = links.links_to(tx, (each.seq for each in recent), LinkRelation.RESULT)
    action_of = {link.seq: link.target for link in results}
    later_attempts, followed_up = set[str](), set[int]()
    for each in recent:
        attempt = repr((each.text, each.details.get("tool"), each.details.get("arguments")))
        is_by_actor = actor is None or fold(each.actor) == fold(actor)
        is_resolved = attempt in later_attempts or each.seq in followed_up
        if is_by_actor and is_failure(each) and not is_resolved:
            yield each
        later_attempts.add(attempt)
        if each.outcome == SUCCESS or is_resolved:
            followed_up |= {action_of.get(seq, seq) for seq in each.based_on}


def _load_entries(tx: Transaction, ordered: Sequence[int]) -> Iterator[JournalEntry]:
    """Yield the entries in the given order, a batch at a time, without the retracted ones."""
    for seqs in batches(ordered, 100):
        stored = messages.load_required(tx, set(seqs))
        yield from build_entries(tx, [stored[n] for n in seqs if stored[n].state != "retracted"])
