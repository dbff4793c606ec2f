"""The versions in a ledger: finding them by name or hash, and what has become of each."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from sqlalchemy import Table

from bethink.errors import InputError, NotFoundError
from bethink.ledger import kinds, links, messages
from bethink.ledger.links import Link, Relation
from bethink.ledger.projection import Rows, Tabular
from bethink.ledger.records import StoredMessage
from bethink.procedural import definition, drafting, parts, trust
from bethink.procedural.records import FROM_A_TOOL, Procedure, State
from bethink.storage import schema
from bethink.storage.schema import procedures
from bethink.storage.transaction import Condition, Transaction, batches

Named = str | int | Procedure
"""A name for its current version, "name@2", a hash, a cited number, or a version that was read."""

_COLUMN = procedures.c
_NUMBERED = re.compile(r"(.+)@v?([0-9]{1,9})")
_CITED = re.compile(r"\[([0-9]{1,18})\]")
_RUNS = (Relation.SUCCESS, Relation.FAILURE)
_RULINGS = (Relation.APPROVES, Relation.RETIRES)


class Versions(Tabular):
    tables = (procedures,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        saved = (e for e in stored if e.kind == kinds.PROCEDURE and e.state != "retracted")
        return {procedures: [_row(each) for each in saved]}


def _row(message: StoredMessage) -> dict[str, object]:
    details = message.details
    place = {"seq": message.seq, "name": details["content"]["name"]}
    return {**place, "version": details["version"], "hash": details["hash"]}


def where(tx: Transaction, *conditions: Condition) -> list[int]:
    statement = tx.select(procedures, "seq").where(*conditions).order_by(_COLUMN.seq)
    return [row.seq for row in tx.all(statement)]


def named(tx: Transaction, name: str) -> list[int]:
    return where(tx, _COLUMN.name == name)


def with_hash(tx: Transaction, hash: str) -> list[int]:
    return where(tx, _COLUMN.hash == hash)


def latest(tx: Transaction, after: str = "") -> list[int]:
    """Return the current version of each name, in the order of the names."""
    statement = tx.select(procedures, "name", "seq").where(_COLUMN.name > after)
    rows = tx.all(statement.order_by(_COLUMN.name))
    chosen_at = _chosen_at(tx, [row.seq for row in rows])
    by_name = groupby(rows, key=lambda row: row.name)
    return [max((row.seq for row in same), key=chosen_at.__getitem__) for _, same in by_name]


def current(tx: Transaction, seqs: Sequence[int]) -> int:
    """Return the one of these versions that was saved or approved last, even if it is retired.

    Retiring a version must not bring back another one that was given up for it.
    """
    return max(seqs, key=_chosen_at(tx, seqs).__getitem__)


def is_current(tx: Transaction, version: Procedure) -> bool:
    """Return whether this is the version that its name stands for."""
    return current(tx, named(tx, version.name)) == version.seq


def _chosen_at(tx: Transaction, seqs: Sequence[int]) -> dict[int, int]:
    """Map each version to the entry that last approved it, or else to the one that saved it."""
    approvals = links.leading_to(tx, seqs, Relation.APPROVES)
    return {seq: seq for seq in seqs} | {link.target: link.seq for link in approvals}


def each_latest(tx: Transaction, after: str = "") -> Iterator[Procedure]:
    for seqs in batches(latest(tx, after), 100):
        yield from load(tx, seqs)


def meant(tx: Transaction, given: object) -> list[int]:
    """Oldest first. A bare name means all its versions."""
    if isinstance(given, Procedure):
        seqs = with_hash(tx, str(given.hash))
        seqs = [given.seq] if given.seq in seqs else seqs
    elif isinstance(given, bool) or not isinstance(given, str | int):
        raise InputError(f"{given!r:.40} names no procedure. Give its name, as in deploy@2.")
    elif cited := _CITED.fullmatch(given if isinstance(given, str) else f"[{given}]"):
        seqs = where(tx, _COLUMN.seq == int(cited[1]))
    elif isinstance(given, int):
        seqs = []
    elif definition.HASH.fullmatch(str(given)):
        seqs = with_hash(tx, str(given))
    elif numbered := _NUMBERED.fullmatch(str(given)):
        name = drafting.name(numbered[1])
        seqs = where(tx, _COLUMN.name == name, _COLUMN.version == int(numbered[2]))
    else:
        seqs = named(tx, drafting.name(str(given)))
        if not seqs and (cited := _CITED.fullmatch(f"[{given}]")):  # as a command line gives it
            seqs = where(tx, _COLUMN.seq == int(cited[1]))
    if not seqs:
        raise NotFoundError(
            f"The procedure {getattr(given, 'name', given)!r:.80} was not found in scope "
            f"{tx.scope!r}. List the procedures to see their names."
        )
    return seqs


def get(tx: Transaction, given: object) -> Procedure:
    return load(tx, [current(tx, meant(tx, given))])[0]


def next_number(tx: Transaction, name: str) -> int:
    """A retracted version keeps its number, since the journal still tells of its runs."""
    known = schema.messages.c
    is_retracted = (known.kind == kinds.PROCEDURE) & known.seq.not_in(tx.select(procedures, "seq"))
    seqs = [row.seq for row in tx.all(tx.select(schema.messages, "seq").where(is_retracted))]
    told = (each.details for each in messages.load(tx, seqs + named(tx, name)[-1:]).values())
    return 1 + max(
        (int(each["version"]) for each in told if each["content"]["name"] == name), default=0
    )


def load(tx: Transaction, seqs: Sequence[int]) -> list[Procedure]:
    """A composition is trusted no further than its parts may be."""
    found = level = alone(tx, seqs)
    pinned: dict[str, Procedure | None] = {}
    while hashes := {part.hash for each in level for part in each.parts} - pinned.keys():
        level = alone(tx, [seq for hash in hashes for seq in with_hash(tx, hash)[-1:]])
        pinned |= dict.fromkeys(hashes) | {each.hash: each for each in level}
    return [parts.judged(each, pinned) for each in found]


def alone(tx: Transaction, seqs: Sequence[int]) -> list[Procedure]:
    """Without regard to what has become of their parts."""
    stored = messages.load_all(tx, set(seqs))
    hashes = {each.details["hash"] for each in stored.values()}
    twins = tx.among(tx.select(procedures, "seq", "hash"), _COLUMN.hash, hashes)
    hash_of = {row.seq: row.hash for row in twins}
    about: dict[str, list[Link]] = {hash: [] for hash in hashes}
    for link in links.leading_to(tx, hash_of, *_RUNS, *_RULINGS):
        about[hash_of[link.target]].append(link)
    return [_procedure(stored[seq], about[stored[seq].details["hash"]]) for seq in seqs]


def runs_of(tx: Transaction, seqs: Iterable[int]) -> list[int]:
    hashes = {row.hash for row in tx.among(tx.select(procedures, "hash"), _COLUMN.seq, seqs)}
    twins = [seq for hash in hashes for seq in with_hash(tx, hash)]
    return [link.seq for link in links.leading_to(tx, twins, *_RUNS)]


def _procedure(message: StoredMessage, about: Sequence[Link]) -> Procedure:
    details = message.details
    earned = trust.earned([e.relation == Relation.SUCCESS for e in about if e.relation in _RUNS])
    state: State = "draft" if details.get("draft") else "active"
    for ruling in (e for e in about if e.relation in _RULINGS and e.target == message.seq):
        state = "active" if ruling.relation == Relation.APPROVES else "retired"
    return Procedure(
        **vars(definition.from_content(details["content"])),
        version=details["version"],
        hash=details["hash"],
        state=state,
        trust=earned,
        trusted=state == "active" and message.role != "tool" and trust.is_enough(earned),
        caveat=FROM_A_TOOL if message.role == "tool" else None,
        id=message.id,
        seq=message.seq,
        actor=message.actor,
        at=message.at,
    )
