"""The versions in a ledger: finding them by name or hash, and what has become of each."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from sqlalchemy import Table

from bethink import limits
from bethink.errors import InputError, NotFoundError
from bethink.knowledge.events import journal
from bethink.knowledge.procedures import definition, drafts
from bethink.knowledge.procedures import records as procedures_records
from bethink.knowledge.procedures.definition import Definition, Part
from bethink.knowledge.procedures.records import FROM_A_TOOL, Procedure, State
from bethink.storage.db.schema import procedures
from bethink.storage.db.transaction import Condition, Transaction, batches
from bethink.storage.ledger import catalogue, links, messages, records, validation
from bethink.storage.ledger.findings import CALLER, Findings
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import Link, Relation
from bethink.storage.ledger.projection import Rows, Tabular
from bethink.storage.ledger.records import StoredMessage

# MERGED procedural/versions: The versions in a ledger: finding them by name or hash, and what has become of each.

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
        saved = (e for e in stored if e.kind == records.PROCEDURE and e.state != "retracted")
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


def resolve_version(tx: Transaction, given: object) -> list[int]:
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
        name = drafts.name(numbered[1])
        seqs = where(tx, _COLUMN.name == name, _COLUMN.version == int(numbered[2]))
    else:
        seqs = named(tx, drafts.name(str(given)))
        if not seqs and (cited := _CITED.fullmatch(f"[{given}]")):  # as a command line gives it
            seqs = where(tx, _COLUMN.seq == int(cited[1]))
    if not seqs:
        raise NotFoundError(
            f"The procedure {getattr(given, 'name', given)!r:.80} was not found in scope "
            f"{tx.scope!r}. List the procedures to see their names."
        )
    return seqs


def get(tx: Transaction, given: object) -> Procedure:
    return load(tx, [current(tx, resolve_version(tx, given))])[0]


def next_number(tx: Transaction, name: str) -> int:
    """A retracted version keeps its number, since the journal still tells of its runs."""
    retracted = catalogue.of_kind(tx, records.PROCEDURE, excluding=tx.select(procedures, "seq"))
    told = (each.details for each in messages.load(tx, retracted + named(tx, name)[-1:]).values())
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
    return [procedures_records.judged(each, pinned) for each in found]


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
    earned = procedures_records.earned(
        [e.relation == Relation.SUCCESS for e in about if e.relation in _RUNS]
    )
    state: State = "draft" if details.get("draft") else "active"
    for ruling in (e for e in about if e.relation in _RULINGS and e.target == message.seq):
        state = "active" if ruling.relation == Relation.APPROVES else "retired"
    return Procedure(
        **vars(definition.from_content(details["content"])),
        version=details["version"],
        hash=details["hash"],
        state=state,
        trust=earned,
        trusted=state == "active"
        and message.role != "tool"
        and procedures_records.is_enough(earned),
        caveat=FROM_A_TOOL if message.role == "tool" else None,
        id=message.id,
        seq=message.seq,
        actor=message.actor,
        at=message.at,
    )


# MERGED procedural/saving: Write a version, a composition, or a ruling on one, into the ledger.

_SESSION = "procedures"  # so that none is taken for a turn of some conversation
_MAX_PARTS = 200  # with those of its parts, as often as each would run


@dataclass(frozen=True)
class Saving:
    ledger: Ledger
    tx: Transaction
    source: Mapping[str, Any]

    def save(
        self, given: Definition, *, draft: bool = False, learned: Sequence[int] = ()
    ) -> Procedure:
        """Save a new version, unless the current or the newest one has this content.

        Counting the newest lets a program save its procedures whenever it starts, without undoing
        the approval of an older version. A tool's content is saved again by whoever vouches for it.
        """
        checked = drafts.checked(given)
        content = definition.content(checked)
        hash = definition.address(content)
        self._check_parts(checked)
        pinned = [with_hash(self.tx, part.hash)[-1] for part in checked.parts]
        existing = self._current_and_newest(checked.name)
        for each in existing:
            is_vouching = each.caveat == FROM_A_TOOL and not self._is_by_a_tool
            if each.hash == hash and not is_vouching:
                return each
        if self._is_by_a_tool and any(each.caveat != FROM_A_TOOL for each in existing):
            raise InputError(
                f"What a tool gives cannot take the place of {checked.name}. Give it another name."
            )
        version = next_number(self.tx, checked.name)
        details = {"content": content, "hash": hash, "version": version, "draft": draft or None}
        source = {"session": _SESSION, **self.source}
        entry = journal.draft(
            records.PROCEDURE,
            procedures_records.in_full(checked),
            source,
            self.ledger.zone,
            details,
        )
        added = self.ledger.append_in(
            self.tx, [journal.linked(entry, learned=learned, part=pinned)]
        )
        if not added.new:
            raise InputError(f"The id {entry.id!r} is taken. Give the version another, or none.")
        return get(self.tx, added.new[0].seq)

    def save_all(self, given: Sequence[Definition]) -> list[Procedure]:
        """A known version that comes only as a part, or as history, displaces no later one."""
        last = {each.name: each for each in given}
        pinned = {part.hash for each in given for part in each.parts}
        saved = []
        for each in given:
            hash = definition.address(definition.content(each))
            is_aside = hash in pinned or last[each.name] is not each
            known = with_hash(self.tx, hash)
            saved.append(get(self.tx, hash) if known and is_aside else self.save(each))
        return saved

    def compose(self, frame: Definition, given: object) -> Procedure:
        """It takes over every parameter of its parts that it does not fill itself.

        A default goes with it only if they agree, so that no part runs on another's.
        """
        if not isinstance(given, list | tuple) or not given:
            raise InputError("The parts must be a list of procedures, or of their names.")
        parts, parameters, defaults = [], dict[str, str](), dict[str, Any]()
        disputed = set[str]()
        for each in limits.bounded("parts", given, _MAX_PARTS):
            is_pair = isinstance(each, list | tuple) and len(each) == 2
            named, arguments = each if is_pair else (each, {})
            part = get(self.tx, named)
            if part.state == "retired":
                raise InputError(f"{part.name} is retired. Approve it again, or leave it out.")
            definition.complete(part, arguments, strictly=False)
            parts.append(Part(part.name, part.hash, arguments or {}))
            open_ = {
                name: m for name, m in part.parameters.items() if name not in parts[-1].arguments
            }
            disputed |= {
                name
                for name in open_.keys() & parameters.keys()
                if part.defaults.get(name, ...) != defaults.get(name, ...)
            }
            parameters = open_ | parameters
            defaults = {name: v for name, v in part.defaults.items() if name in open_} | defaults
        own = drafts.checked(replace(frame, parts=parts, defaults={}))
        parameters |= own.parameters
        agreed = {name: value for name, value in defaults.items() if name not in disputed}
        agreed |= validation.json_object("defaults", frame.defaults)
        return self.save(replace(own, parameters=parameters, defaults=agreed))

    def rule(self, given: object, relation: Relation, reason: str) -> Procedure:
        """A bare name retires all its versions, and approves the current one."""
        if self._is_by_a_tool:
            raise InputError(
                "A tool can neither approve nor retire a procedure. Use the role user or assistant."
            )
        version = get(self.tx, given)
        if relation == Relation.RETIRES:
            meant = load(self.tx, resolve_version(self.tx, given))
            if retiring := [each for each in meant if each.state != "retired"]:
                text = procedures_records.ruling("Retired", retiring[-1], reason)
                self._record_ruling(text, relation, retiring, has_reason=bool(reason))
        elif version.state != "active" or not is_current(self.tx, version):
            text = procedures_records.ruling("Approved", version, reason)
            self._record_ruling(text, relation, [version], has_reason=bool(reason))
        return get(self.tx, version.seq)

    def _record_ruling(
        self, text: str, relation: Relation, ruled: Sequence[Procedure], *, has_reason: bool
    ) -> None:
        entry = journal.draft(records.DECISION, text, self.source, self.ledger.zone, {})
        entry = journal.linked(entry, **{relation.value: [each.seq for each in ruled]})
        # Without a reason the words are ours. Read as a user's, they would make an entity of
        # whoever ruled, and an event in their life.
        meaning = Findings(CALLER) if entry.role == "user" and not has_reason else None
        self.ledger.append_in(self.tx, [entry], meaning)

    def _current_and_newest(self, name: str) -> list[Procedure]:
        if not (seqs := named(self.tx, name)):
            return []
        return load(self.tx, [current(self.tx, seqs), seqs[-1]])

    @property
    def _is_by_a_tool(self) -> bool:
        return validation.role(self.source.get("role") or "assistant") == "tool"

    def _check_parts(self, composition: Definition) -> None:
        """Each must be in the scope, and all together must be few enough to check and to run."""
        waiting, count = list(composition.parts), 0
        while waiting:
            part, count = waiting.pop(), count + 1
            if not (seqs := with_hash(self.tx, part.hash)):
                raise InputError(
                    f"{composition.name} pins a version of {part.name} that is not in this scope. "
                    "Add that version first."
                )
            if count > _MAX_PARTS:
                raise InputError(
                    f"{composition.name} has over {_MAX_PARTS} parts in all. Use fewer."
                )
            [pinned] = alone(self.tx, seqs[-1:])
            if pinned.name != part.name:
                raise InputError(
                    f"{composition.name} pins a version of {pinned.name} under the name "
                    f"{part.name}. Correct the name or the version."
                )
            definition.complete(pinned, part.arguments, strictly=False)
            waiting += pinned.parts
