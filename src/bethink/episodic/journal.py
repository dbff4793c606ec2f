"""What was done and decided, by whom, and on what grounds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any, TypedDict

from bethink.errors import InputError
from bethink.language.times import Moment
from bethink.ledger import intake, kinds, links, messages
from bethink.ledger.intake import Draft
from bethink.ledger.links import Relation
from bethink.ledger.records import StoredMessage
from bethink.storage import schema
from bethink.storage.transaction import Transaction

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
    role = intake.role(source.get("role") or "assistant")
    if role == "system":
        raise InputError("The role system never acts. Use user, assistant or tool.")
    given = {**source, "text": text, "role": role, "speaker": source.get("actor")}
    return replace(intake.draft(given, zone), kind=kind, details=_filled(details))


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
    told = tx.select(schema.messages, "seq", "outcome")
    rows = tx.among(told, schema.messages.c.seq, (link.seq for link in results))
    outcomes = {row.seq: row.outcome for row in rows}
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
    if entry.kind == kinds.RUN:
        return any(links.of(entry, Relation.FAILURE))
    return entry.outcome not in (None, SUCCESS)


def _filled(details: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in details.items() if value not in (None, {})}
