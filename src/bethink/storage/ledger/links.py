"""Links from a message to earlier ones, such as from a result to its action.

A message's `details` hold its links. The links table is a projection that finds them in reverse.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Table, true

from bethink import limits
from bethink.errors import InputError
from bethink.storage.db import schema
from bethink.storage.db.schema import links
from bethink.storage.db.transaction import Select, Transaction, scoped_select
from bethink.storage.ledger import messages
from bethink.storage.ledger.projection import Rows, TableProjection
from bethink.storage.ledger.records import Page, StoredMessage

MAX_REFS = 10_000


class LinkRelation(StrEnum):
    """How a message relates to the earlier message that it links to."""

    GROUNDS = "grounds"
    REPLACES = "replaces"
    PART = "part"
    RESULT = "result"
    LEARNED = "learned"
    REPEATS = "repeats"
    SUCCESS = "success"
    FAILURE = "failure"
    APPROVES = "approves"
    RETIRES = "retires"


# A message with such a link is written in its own words, so it can outlive its target.
_INDEPENDENT_RELATIONS = (LinkRelation.GROUNDS, LinkRelation.REPLACES)
# A message with such a link determines the state of its target.
_STATE_RELATIONS = (LinkRelation.RESULT, LinkRelation.APPROVES, LinkRelation.RETIRES)
# A link is active unless the message that it comes from has been retracted.
_IS_ACTIVE = links.c.stands == true()


class Link(NamedTuple):
    """A link from the message `seq` to the earlier message `target`."""

    seq: int
    relation: str
    target: int


class LinkProjection(TableProjection):
    """The projection of messages into the links table."""

    tables = (links,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return one row for each link of these messages."""
        return {
            links: [
                {**link._asdict(), "stands": message.state != "retracted"}
                for message in stored
                for link in links_from(message)
            ]
        }


def links_from(message: StoredMessage, *relations: str) -> Iterator[Link]:
    """Yield a message's links with the given relations, or all of its links if none is given."""
    for relation, seqs in message.details.get("links", {}).items():
        if relation in relations or not relations:
            yield from (Link(message.seq, relation, target) for target in seqs)


def as_details(**targets_by_relation: Iterable[int]) -> dict[str, Any]:
    """Return links in the form that a message's `details` hold them, without duplicates."""
    unique = {name: list(dict.fromkeys(seqs)) for name, seqs in targets_by_relation.items()}
    return {"links": {LinkRelation(name).value: seqs for name, seqs in unique.items() if seqs}}


def links_to(tx: Transaction, seqs: Iterable[int], *relations: str) -> list[Link]:
    """Return the active links with the given relations that point at messages, oldest first."""
    rows = tx.where_in(_select_active_links(relations), links.c.target, seqs)
    return sorted(Link(*row) for row in rows)


def select_targets(tx: Transaction, relation: LinkRelation) -> Select:
    """Return a subquery for the messages that an active link with this relation points at."""
    return tx.select(links, "target").where(links.c.relation == relation, _IS_ACTIVE)


def added_after(tx: Transaction, seq: int, relations: Collection[str]) -> list[tuple[int, int]]:
    """Return the source and the target of each link from a message later than `seq`, in order."""
    later = tx.select(links, "seq", "target").where(links.c.seq > seq)
    return sorted(map(tuple, tx.all(later.where(links.c.relation.in_(relations)))))


def with_dependents(tx: Transaction, seqs: Collection[int]) -> set[int]:
    """Return the messages together with all that were derived from them, directly or not.

    For example, an action's results depend on the action, and a procedure's runs on the procedure.
    """
    statement = tx.select(links, "seq").where(links.c.relation.not_in(_INDEPENDENT_RELATIONS))
    found, frontier = set(seqs), set(seqs)
    while frontier := {row.seq for row in tx.where_in(statement, links.c.target, frontier)} - found:
        frontier -= _retirements_still_needed(tx, frontier, found)
        found |= frontier
    return found


def still_needed(tx: Transaction, seqs: Collection[int], since: int) -> set[int]:
    """Return those of the messages that something recorded at or after `since` still needs.

    A message needs what it was derived from, as a run needs its procedure. It also needs the
    messages that determine its state: an action its results, and a procedure its approval or
    retirement.
    """
    active = tx.select(links, *Link._fields).where(_IS_ACTIVE)
    derivations = active.where(links.c.relation.not_in(_INDEPENDENT_RELATIONS))
    state_changes = active.where(links.c.relation.in_(_STATE_RELATIONS))

    # First find every message that needs one of these, directly or not.
    needs = defaultdict[int, set[int]](set)
    seen, frontier = set(seqs), set(seqs)
    while frontier:
        pairs = [
            (row.seq, row.target) for row in tx.where_in(derivations, links.c.target, frontier)
        ]
        pairs += [
            (row.target, row.seq) for row in tx.where_in(state_changes, links.c.seq, frontier)
        ]
        for dependent, needed in pairs:
            needs[dependent].add(needed)
        frontier = {dependent for dependent, _ in pairs} - seen
        seen |= frontier

    # Then follow the needs back from those that are recent.
    used, frontier = set[int](), messages.written_since(tx, seen, since)
    while frontier:
        used |= frontier
        frontier = {needed for dependent in frontier for needed in needs[dependent]} - used
    return used.intersection(seqs)


def resolve_refs(tx: Transaction, given: object) -> list[int]:
    """Return the sequence numbers of the messages that a caller refers to.

    `given` may be an id, a sequence number, anything that `add` or a read returned, or a collection
    of these.
    """
    refs = list(limits.limit_items("entries named", _iter_refs(given, tx.scope, 0), MAX_REFS))
    return [messages.fetch(tx, ref).seq for ref in refs if ref is not None]


@cache
def _select_active_links(relations: tuple[str, ...]) -> Select:
    return (
        scoped_select(links, *Link._fields).where(_IS_ACTIVE).where(links.c.relation.in_(relations))
    )


def _retirements_still_needed(tx: Transaction, seqs: set[int], leaving: set[int]) -> set[int]:
    """Return those of the messages that retire a procedure version which is not `leaving`.

    Without its retirement, that version would become active again.
    """
    target_exists = links.c.target.in_(tx.select(schema.messages, "seq"))
    statement = tx.select(links, "seq", "target").where(
        links.c.relation == LinkRelation.RETIRES, target_exists
    )
    return {
        row.seq for row in tx.where_in(statement, links.c.seq, seqs) if row.target not in leaving
    }


def _iter_refs(given: object, scope: str, depth: int) -> Iterator[str | int | None]:
    """Flatten a caller's value into ids and sequence numbers."""
    if depth > limits.MAX_DEPTH:
        raise InputError(
            f"The entries are nested more than {limits.MAX_DEPTH} deep. Give them in one flat list."
        )
    if given is None or isinstance(given, str | int):
        yield given
    elif isinstance(given, list | tuple | set | frozenset | Page | Iterator):
        for item in given:
            yield from _iter_refs(item, scope, depth + 1)
    elif getattr(given, "scope", scope) != scope:
        raise InputError(
            "An entry can refer only to entries of its own scope. Leave out those of other scopes."
        )
    else:
        yield from _iter_refs(_source_of(given), scope, depth + 1)


def _source_of(result: object) -> object:
    """Return the attribute by which a result, such as a belief or a hit, refers to messages."""
    for name in ("evidence", "citations", "message_id", "id", "seq"):
        if (source := getattr(result, name, None)) is not None:
            return source
    raise messages.invalid_ref_error(result)
