"""Which earlier messages a message points at, and how."""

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
from bethink.storage.db.transaction import Select, Transaction, scoped
from bethink.storage.ledger import messages
from bethink.storage.ledger.projection import Rows, Tabular
from bethink.storage.ledger.records import Page, StoredMessage


class Relation(StrEnum):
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


MAX_NAMED = 10_000

_IN_ITS_OWN_WORDS = (Relation.GROUNDS, Relation.REPLACES)
_SETTLING = (Relation.RESULT, Relation.APPROVES, Relation.RETIRES)


class Link(NamedTuple):
    seq: int
    relation: str
    target: int


class Links(Tabular):
    tables = (links,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        found = ((link, each.state != "retracted") for each in stored for link in of(each))
        return {links: [{**link._asdict(), "stands": stands} for link, stands in found]}


def of(message: StoredMessage, *relations: str) -> Iterator[Link]:
    """Those of these relations, or all."""
    for relation, targets in message.details.get("links", {}).items():
        if relation in relations or not relations:
            yield from (Link(message.seq, relation, target) for target in targets)


def detail(**targets: Iterable[int]) -> dict[str, Any]:
    """As a message's details hold them."""
    found = {name: list(dict.fromkeys(seqs)) for name, seqs in targets.items()}
    return {"links": {Relation(name).value: seqs for name, seqs in found.items() if seqs}}


def leading_to(tx: Transaction, targets: Iterable[int], *relations: str) -> list[Link]:
    """Those that stand, oldest first."""
    return sorted(Link(*row) for row in tx.among(_standing(relations), links.c.target, targets))


@cache
def _standing(relations: tuple[str, ...]) -> Select:
    statement = scoped(links, *Link._fields).where(links.c.stands == true())
    return statement.where(links.c.relation.in_(relations))


def with_dependents(tx: Transaction, seqs: Collection[int]) -> set[int]:
    """These, and all that was made from them: an action's results, a procedure's runs."""
    statement = tx.select(links, "seq").where(links.c.relation.not_in(_IN_ITS_OWN_WORDS))
    found, new = set(seqs), set(seqs)
    while new := {row.seq for row in tx.among(statement, links.c.target, new)} - found:
        new -= _retiring_others(tx, new, found)
        found |= new
    return found


def in_use(tx: Transaction, seqs: Collection[int], since: int) -> set[int]:
    """Return those of the messages that something recorded at or after `since` still needs.

    A message needs what it was made from, as a run needs its procedure. It also needs the entries
    that settle its state: an action its results, and a procedure its approval or retirement.
    """
    standing = tx.select(links, *Link._fields).where(links.c.stands == true())
    made_from = standing.where(links.c.relation.not_in(_IN_ITS_OWN_WORDS))
    settling = standing.where(links.c.relation.in_(_SETTLING))
    needs = defaultdict[int, set[int]](set)
    seen, new = set(seqs), set(seqs)
    while new:
        pairs = [(row.seq, row.target) for row in tx.among(made_from, links.c.target, new)]
        pairs += [(row.target, row.seq) for row in tx.among(settling, links.c.seq, new)]
        for user, needed in pairs:
            needs[user].add(needed)
        new = {user for user, _ in pairs} - seen
        seen |= new
    used, new = set[int](), messages.written_since(tx, seen, since)
    while new:
        used |= new
        new = {needed for user in new for needed in needs[user]} - used
    return used.intersection(seqs)


def _retiring_others(tx: Transaction, seqs: set[int], going: set[int]) -> set[int]:
    """A retirement stays while one of its versions does, or that would be active again."""
    is_kept = links.c.target.in_(tx.select(schema.messages, "seq"))
    statement = tx.select(links, "seq", "target").where(
        links.c.relation == Relation.RETIRES, is_kept
    )
    return {row.seq for row in tx.among(statement, links.c.seq, seqs) if row.target not in going}


def resolve(tx: Transaction, given: object) -> list[int]:
    """The messages behind ids and numbers, and behind what `add` or a read gave back."""
    refs = limits.bounded("entries named", _refs(given, tx.scope, 0), MAX_NAMED)
    return [messages.fetch(tx, ref).seq for ref in [*refs] if ref is not None]


def _refs(given: object, scope: str, depth: int) -> Iterator[str | int | None]:
    if depth > limits.MAX_DEPTH:
        raise InputError(f"The entries are nested over {limits.MAX_DEPTH} deep. Give one list.")
    if given is None or isinstance(given, str | int):
        yield given
    elif isinstance(given, list | tuple | set | frozenset | Page | Iterator):
        for each in given:
            yield from _refs(each, scope, depth + 1)
    elif getattr(given, "scope", scope) != scope:
        raise InputError("An entry can rest only on entries of its own scope. Leave out the other.")
    else:
        yield from _refs(_behind(given), scope, depth + 1)


def _behind(given: object) -> object:
    for name in ("evidence", "citations", "message_id", "id", "seq"):
        if (inner := getattr(given, name, None)) is not None:
            return inner
    raise InputError(f"{given!r:.40} names no message. Give its id or its sequence number.")


def targets(tx: Transaction, relation: Relation) -> Select:
    """Return a subquery for the messages that a standing link of this relation points at."""
    return tx.select(links, "target").where(links.c.relation == relation, links.c.stands == true())


def added_after(tx: Transaction, seq: int, relations: Collection[str]) -> list[tuple[int, int]]:
    """Return the source and the target of each link from a later message, in order."""
    new = tx.select(links, "seq", "target").where(links.c.seq > seq)
    return sorted(map(tuple, tx.all(new.where(links.c.relation.in_(relations)))))
