"""What was done and decided, by whom, and on what grounds."""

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
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import Draft

# MERGED episodic/journal: What was done and decided, by whom, and on what grounds.

SUCCESS = "success"


class Source(TypedDict, total=False):
    """Who did it and when. They mean what they do in `add`, but the role is the assistant's."""

    actor: str | None
    role: str | None
    session: str | None
    at: Moment | None
    id: str | None
    metadata: Mapping[str, Any] | None


@dataclass(frozen=True, kw_only=True)
class JournalEntry(StoredMessage):
    based_on: list[int]
    """The numbers of the entries that it rests on. A result rests on its action."""
    outcome: str | None
    """An action's is that of its latest result, and None while it is open."""


def draft(
    kind: str, text: str, source: Mapping[str, Any], zone: tzinfo, details: Mapping[str, Any]
) -> Draft:
    if unknown := [name for name in source if name not in Source.__annotations__]:
        known = ", ".join(Source.__annotations__)
        raise InputError(f"There is no argument {unknown[0]!r}. A source has: {known}.")
    role = validation.role(source.get("role") or "assistant")
    if role == "system":
        raise InputError("The role system never acts. Use user, assistant or tool.")
    given = {**source, "text": text, "role": role, "speaker": source.get("actor")}
    return replace(validation.draft(given, zone), kind=kind, details=_filled(details))


def linked(draft: Draft, **targets: Iterable[int]) -> Draft:
    return replace(draft, details=_filled({**draft.details, **links.detail(**targets)}))


def one(tx: Transaction, given: object, kind: str) -> StoredMessage:
    found = list(messages.load(tx, links.resolve(tx, given)).values())
    if [each.kind for each in found] != [kind]:
        raise InputError(f"That entry is no {kind}. Give the {kind}, its id or its number.")
    return found[0]


def result_of(action: StoredMessage, result: Draft, *, has_actor: bool) -> Draft:
    """It belongs to the action's actor and session, and is in the words of the action's tool."""
    return replace(
        result,
        actor=result.actor if has_actor else action.actor,
        speaker=action.details.get("tool", "tool") if result.role == "tool" else result.speaker,
        session=result.session or action.session,
    )


def entries(tx: Transaction, stored: Sequence[StoredMessage]) -> list[JournalEntry]:
    results = links.leading_to(tx, (each.seq for each in stored), Relation.RESULT)
    outcomes = catalogue.values(tx, "outcome", (link.seq for link in results))
    latest = {link.target: outcomes.get(link.seq) for link in results}
    return [
        JournalEntry(
            **vars(each),
            based_on=list(
                dict.fromkeys(e.target for e in links.of(each) if e.relation != Relation.REPLACES)
            ),
            outcome=latest.get(each.seq, each.details.get("outcome")),
        )
        for each in stored
    ]


def grounds(tx: Transaction, given: object) -> list[JournalEntry]:
    """Nearest first, each once. Those that were forgotten are left out."""
    seen = set(links.resolve(tx, given))
    found, level = [], entries(tx, list(messages.load(tx, seen).values()))
    while wanted := {seq for each in level for seq in each.based_on} - seen:
        seen |= wanted
        level = entries(tx, list(messages.load(tx, wanted).values()))
        found += level
    return found


def is_failure(entry: JournalEntry) -> bool:
    if entry.kind == records.RUN:
        return any(links.of(entry, Relation.FAILURE))
    return entry.outcome not in (None, SUCCESS)


def _filled(details: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in details.items() if value not in (None, {})}


# MERGED episodic/agenda: What an agent left unfinished, and what it has decided, newest first.

_RECENT = 200  # actions, beyond which a failure is taken as got over


def open_work(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Actions with no result yet, then recent failures that nothing has made good."""
    yield from _load(tx, catalogue.actions_without_result(tx, actor))
    yield from _failed(tx, actor)


def decisions(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Those that no later one replaces or undoes. The user's bind every actor."""
    for each in _load(tx, catalogue.unreplaced_decisions(tx, actor)):
        if not any(links.of(each, Relation.APPROVES)) and not _is_undone(tx, each):
            yield each


def _is_undone(tx: Transaction, decision: JournalEntry) -> bool:
    """It retired a procedure that was approved again."""
    retired = [link.target for link in links.of(decision, Relation.RETIRES)]
    return any(e.seq > decision.seq for e in links.leading_to(tx, retired, Relation.APPROVES))


def _failed(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """A failure is made good by a later success of the same action, or of one that rests on it."""
    recent = list(islice(_load(tx, catalogue.actions(tx)), _RECENT))
    results = links.leading_to(tx, (each.seq for each in recent), Relation.RESULT)
    action_of = {link.seq: link.target for link in results}
    tried_again, followed_up = set[str](), set[int]()
    for each in recent:
        deed = repr((each.text, each.details.get("tool"), each.details.get("arguments")))
        is_ours = actor is None or fold(each.actor) == fold(actor)
        is_over = deed in tried_again or each.seq in followed_up
        if is_ours and is_failure(each) and not is_over:
            yield each
        tried_again.add(deed)
        if each.outcome == SUCCESS or is_over:
            followed_up |= {action_of.get(seq, seq) for seq in each.based_on}


def _load(tx: Transaction, ordered: Sequence[int]) -> Iterator[JournalEntry]:
    """Yield the entries in the given order, a batch at a time, without the retracted ones."""
    for seqs in batches(ordered, 100):
        stored = messages.load_all(tx, set(seqs))
        yield from entries(tx, [stored[n] for n in seqs if stored[n].state != "retracted"])
