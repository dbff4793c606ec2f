"""The versions of procedures in a ledger: looking them up, and saving, approving and retiring them.

A version is identified by its `seq`, the number of the ledger entry that saved it.
"""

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
from bethink.knowledge.procedures.definition import Definition, Part
from bethink.knowledge.procedures.records import (
    FROM_A_TOOL,
    Procedure,
    VersionState,
    apply_part_caveats,
    compute_trust,
    format_procedure,
    format_ruling,
    has_good_record,
)
from bethink.storage.db.schema import procedures
from bethink.storage.db.transaction import Condition, Transaction, batches
from bethink.storage.ledger import catalogue, links, messages, records, validation
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, Findings
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.links import Link, LinkRelation
from bethink.storage.ledger.projection import Rows, TableProjection
from bethink.storage.ledger.records import StoredMessage

ProcedureRef = str | int | Procedure
"""A reference to a version: a bare name, "name@2", a hash, an entry's number, or a `Procedure`."""

_COLUMN = procedures.c
_NAME_AT_VERSION = re.compile(r"(.+)@v?([0-9]{1,9})")
_CITATION = re.compile(r"\[([0-9]{1,18})\]")
_RUN_RELATIONS = (LinkRelation.SUCCESS, LinkRelation.FAILURE)
_RULING_RELATIONS = (LinkRelation.APPROVES, LinkRelation.RETIRES)

_SESSION = "procedures"  # This keeps a version from being taken for a turn of a conversation.
_MAX_PARTS = 200  # Nested parts count too, as often as each would run.


class VersionProjection(TableProjection):
    """The projection that indexes versions by name, version number and hash."""

    tables = (procedures,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return a row for each version among the messages, unless it was retracted."""
        saved = (e for e in stored if e.kind == records.PROCEDURE and e.state != "retracted")
        return {procedures: [_version_row(each) for each in saved]}


def get_version(tx: Transaction, reference: object) -> Procedure:
    """Return the version that a reference means. A bare name means its current version."""
    return load_versions(tx, [current_seq(tx, resolve_version(tx, reference))])[0]


def resolve_version(tx: Transaction, reference: object) -> list[int]:
    """Return the seqs of the versions that a reference means, oldest first.

    A bare name means all of its versions. If there is none, `NotFoundError` is raised.
    """
    if isinstance(reference, Procedure):
        seqs = seqs_with_hash(tx, str(reference.hash))
        seqs = [reference.seq] if reference.seq in seqs else seqs
    elif isinstance(reference, bool) or not isinstance(reference, str | int):
        raise InputError(
            f"Expected a procedure's name, such as deploy@2, but got {reference!r:.40}."
        )
    elif cited := _CITATION.fullmatch(
        reference if isinstance(reference, str) else f"[{reference}]"
    ):
        seqs = _seqs_where(tx, _COLUMN.seq == int(cited[1]))
    elif isinstance(reference, int):
        seqs = []
    elif definition.HASH.fullmatch(str(reference)):
        seqs = seqs_with_hash(tx, str(reference))
    elif numbered := _NAME_AT_VERSION.fullmatch(str(reference)):
        name = drafts.normalise_name(numbered[1])
        seqs = _seqs_where(tx, _COLUMN.name == name, _COLUMN.version == int(numbered[2]))
    else:
        seqs = seqs_with_name(tx, drafts.normalise_name(str(reference)))
        # The command line passes an entry's number as text.
        if not seqs and (cited := _CITATION.fullmatch(f"[{reference}]")):
            seqs = _seqs_where(tx, _COLUMN.seq == int(cited[1]))
    if not seqs:
        raise NotFoundError(
            f"The procedure {getattr(reference, 'name', reference)!r:.80} was not found in scope "
            f"{tx.scope!r}. List the procedures to see their names."
        )
    return seqs


def seqs_with_name(tx: Transaction, name: str) -> list[int]:
    """Return the seqs of the versions that have this name, oldest first."""
    return _seqs_where(tx, _COLUMN.name == name)


def seqs_with_hash(tx: Transaction, hash: str) -> list[int]:
    """Return the seqs of the versions that have this content hash, oldest first."""
    return _seqs_where(tx, _COLUMN.hash == hash)


def current_seqs(tx: Transaction, after: str = "") -> list[int]:
    """Return the seq of the current version of each name after `after`, ordered by name."""
    statement = tx.select(procedures, "name", "seq").where(_COLUMN.name > after)
    rows = tx.all(statement.order_by(_COLUMN.name))
    chosen_at = _chosen_at(tx, [row.seq for row in rows])
    by_name = groupby(rows, key=lambda row: row.name)
    return [max((row.seq for row in same), key=chosen_at.__getitem__) for _, same in by_name]


def current_seq(tx: Transaction, seqs: Sequence[int]) -> int:
    """Return whichever of these versions was saved or approved last, even if it is retired.

    Retiring a version must not bring back the version that it replaced.
    """
    return max(seqs, key=_chosen_at(tx, seqs).__getitem__)


def iter_current_versions(tx: Transaction, after: str = "") -> Iterator[Procedure]:
    """Yield the current version of each name after `after`, ordered by name."""
    for seqs in batches(current_seqs(tx, after), 100):
        yield from load_versions(tx, seqs)


def load_versions(tx: Transaction, seqs: Sequence[int]) -> list[Procedure]:
    """Load versions in the given order, each with any caveat that comes from its parts."""
    found = level = load_without_parts(tx, seqs)
    pinned: dict[str, Procedure | None] = {}
    while hashes := {part.hash for each in level for part in each.parts} - pinned.keys():
        level = load_without_parts(
            tx, [seq for hash in hashes for seq in seqs_with_hash(tx, hash)[-1:]]
        )
        pinned |= dict.fromkeys(hashes) | {each.hash: each for each in level}
    return [apply_part_caveats(each, pinned) for each in found]


def load_without_parts(tx: Transaction, seqs: Sequence[int]) -> list[Procedure]:
    """Load versions in the given order, without considering the state of their parts."""
    stored = messages.load_required(tx, set(seqs))
    hashes = {each.details["hash"] for each in stored.values()}
    same_content = tx.where_in(tx.select(procedures, "seq", "hash"), _COLUMN.hash, hashes)
    hash_of = {row.seq: row.hash for row in same_content}
    links_by_hash: dict[str, list[Link]] = {hash: [] for hash in hashes}
    for link in links.links_to(tx, hash_of, *_RUN_RELATIONS, *_RULING_RELATIONS):
        links_by_hash[hash_of[link.target]].append(link)
    return [
        _decode_version(stored[seq], links_by_hash[stored[seq].details["hash"]]) for seq in seqs
    ]


def run_seqs(tx: Transaction, seqs: Iterable[int]) -> list[int]:
    """Return the seqs of the runs of these versions, and of any others with the same content."""
    hashes = {row.hash for row in tx.where_in(tx.select(procedures, "hash"), _COLUMN.seq, seqs)}
    same_content = [seq for hash in hashes for seq in seqs_with_hash(tx, hash)]
    return [link.seq for link in links.links_to(tx, same_content, *_RUN_RELATIONS)]


@dataclass(frozen=True)
class VersionWriter:
    """Writes versions and rulings on them to the ledger, in one transaction and from one source."""

    ledger: Ledger
    tx: Transaction
    source: Mapping[str, Any]

    def save(
        self, given: Definition, *, draft: bool = False, learned: Sequence[int] = ()
    ) -> Procedure:
        """Save a new version, unless the current or the newest one has the same content.

        Counting the newest lets a program save its procedures whenever it starts, without undoing
        the approval of an older version. Content that came from a tool is saved again when someone
        else vouches for it.

        Args:
            draft: Whether the version needs approval before it can be trusted.
            learned: The seqs of the actions that the version was learned from.
        """
        validated = drafts.validate_definition(given)
        content = definition.to_content(validated)
        hash = definition.hash_content(content)
        self._check_parts(validated)
        pinned = [seqs_with_hash(self.tx, part.hash)[-1] for part in validated.parts]
        existing = self._current_and_newest(validated.name)
        for each in existing:
            is_vouching = each.caveat == FROM_A_TOOL and not self._is_by_a_tool
            if each.hash == hash and not is_vouching:
                return each
        if self._is_by_a_tool and any(each.caveat != FROM_A_TOOL for each in existing):
            raise InputError(
                f"A procedure from a tool cannot replace {validated.name}. Give it another name."
            )
        version = _next_version_number(self.tx, validated.name)
        details = {"content": content, "hash": hash, "version": version, "draft": draft or None}
        source = {"session": _SESSION, **self.source}
        entry = journal.draft_entry(
            records.PROCEDURE,
            format_procedure(validated),
            source,
            self.ledger.zone,
            details,
        )
        added = self.ledger.append_in(
            self.tx, [journal.with_links(entry, learned=learned, part=pinned)]
        )
        if not added.new:
            raise InputError(f"The id {entry.id!r} is taken. Use another id, or leave it out.")
        return get_version(self.tx, added.new[0].seq)

    def save_all(self, definitions: Sequence[Definition]) -> list[Procedure]:
        """Save the definitions in order, and return the version of each.

        A definition that is stored already, and is given only as a part or as an older version, is
        not saved again, so that it displaces no later version.
        """
        last = {each.name: each for each in definitions}
        pinned = {part.hash for each in definitions for part in each.parts}
        saved = []
        for each in definitions:
            hash = definition.hash_content(definition.to_content(each))
            is_secondary = hash in pinned or last[each.name] is not each
            known = seqs_with_hash(self.tx, hash)
            saved.append(get_version(self.tx, hash) if known and is_secondary else self.save(each))
        return saved

    def compose(self, composition: Definition, references: object) -> Procedure:
        """Save a composition that pins the given parts, each alone or paired with its arguments.

        The composition inherits every parameter of its parts for which it gives no argument. It
        inherits a default only if the parts agree on it, so that no part runs with another's
        default.
        """
        if not isinstance(references, list | tuple) or not references:
            raise InputError("The parts must be a list of procedures, or of their names.")
        parts, parameters, defaults = [], dict[str, str](), dict[str, Any]()
        disputed = set[str]()
        for each in limits.limit_items("parts", references, _MAX_PARTS):
            is_pair = isinstance(each, list | tuple) and len(each) == 2
            reference, arguments = each if is_pair else (each, {})
            part = get_version(self.tx, reference)
            if part.state == "retired":
                raise InputError(f"{part.name} is retired. Approve it again, or leave it out.")
            definition.resolve_arguments(part, arguments, require_all=False)
            parts.append(Part(part.name, part.hash, arguments or {}))
            unfilled = {
                name: m for name, m in part.parameters.items() if name not in parts[-1].arguments
            }
            disputed |= {
                name
                for name in unfilled.keys() & parameters.keys()
                if part.defaults.get(name, ...) != defaults.get(name, ...)
            }
            parameters = unfilled | parameters
            defaults = {name: v for name, v in part.defaults.items() if name in unfilled} | defaults
        validated = drafts.validate_definition(replace(composition, parts=parts, defaults={}))
        parameters |= validated.parameters
        agreed = {name: value for name, value in defaults.items() if name not in disputed}
        agreed |= validation.clean_json_object("defaults", composition.defaults)
        return self.save(replace(validated, parameters=parameters, defaults=agreed))

    def approve_or_retire(
        self, reference: object, relation: LinkRelation, reason: str
    ) -> Procedure:
        """Approve or retire a version, and return it.

        A bare name retires all of its versions, but approves only the current one.
        """
        if self._is_by_a_tool:
            raise InputError(
                "A tool can neither approve nor retire a procedure. Use the role user or assistant."
            )
        version = get_version(self.tx, reference)
        if relation == LinkRelation.RETIRES:
            referenced = load_versions(self.tx, resolve_version(self.tx, reference))
            if retiring := [each for each in referenced if each.state != "retired"]:
                text = format_ruling("Retired", retiring[-1], reason)
                self._record_ruling(text, relation, retiring, has_reason=bool(reason))
        elif version.state != "active" or not _is_current(self.tx, version):
            text = format_ruling("Approved", version, reason)
            self._record_ruling(text, relation, [version], has_reason=bool(reason))
        return get_version(self.tx, version.seq)

    def _record_ruling(
        self, text: str, relation: LinkRelation, ruled: Sequence[Procedure], *, has_reason: bool
    ) -> None:
        entry = journal.draft_entry(records.DECISION, text, self.source, self.ledger.zone, {})
        entry = journal.with_links(entry, **{relation.value: [each.seq for each in ruled]})
        # Without a reason, bethink wrote the whole text. Extracting from it as from a user's words
        # would create an entity for whoever ruled, and an event in their life.
        findings = Findings(CALLER_EXTRACTOR) if entry.role == "user" and not has_reason else None
        self.ledger.append_in(self.tx, [entry], findings)

    def _current_and_newest(self, name: str) -> list[Procedure]:
        if not (seqs := seqs_with_name(self.tx, name)):
            return []
        return load_versions(self.tx, [current_seq(self.tx, seqs), seqs[-1]])

    @property
    def _is_by_a_tool(self) -> bool:
        return validation.parse_role(self.source.get("role") or "assistant") == "tool"

    def _check_parts(self, composition: Definition) -> None:
        """Check that every part is in the scope, and that there are few enough to check and run."""
        pending, count = list(composition.parts), 0
        while pending:
            part, count = pending.pop(), count + 1
            if not (seqs := seqs_with_hash(self.tx, part.hash)):
                raise InputError(
                    f"{composition.name} pins a version of {part.name} that is not in this scope. "
                    "Add that version first."
                )
            if count > _MAX_PARTS:
                raise InputError(
                    f"{composition.name} has over {_MAX_PARTS} parts in all. Use fewer."
                )
            [pinned] = load_without_parts(self.tx, seqs[-1:])
            if pinned.name != part.name:
                raise InputError(
                    f"{composition.name} pins a version of {pinned.name} under the name "
                    f"{part.name}. Correct the name or the version."
                )
            definition.resolve_arguments(pinned, part.arguments, require_all=False)
            pending += pinned.parts


def _version_row(message: StoredMessage) -> dict[str, object]:
    details = message.details
    return {
        "seq": message.seq,
        "name": details["content"]["name"],
        "version": details["version"],
        "hash": details["hash"],
    }


def _seqs_where(tx: Transaction, *conditions: Condition) -> list[int]:
    statement = tx.select(procedures, "seq").where(*conditions).order_by(_COLUMN.seq)
    return [row.seq for row in tx.all(statement)]


def _is_current(tx: Transaction, version: Procedure) -> bool:
    """Return whether this is the version that its bare name refers to."""
    return current_seq(tx, seqs_with_name(tx, version.name)) == version.seq


def _chosen_at(tx: Transaction, seqs: Sequence[int]) -> dict[int, int]:
    """Map each version to the entry that last approved it, or else to the one that saved it."""
    approvals = links.links_to(tx, seqs, LinkRelation.APPROVES)
    return {seq: seq for seq in seqs} | {link.target: link.seq for link in approvals}


def _next_version_number(tx: Transaction, name: str) -> int:
    """Return the number for a new version of a name.

    A retracted version keeps its number, because the journal still mentions it in its runs.
    """
    retracted = catalogue.seqs_of_kind(
        tx, records.PROCEDURE, excluding=tx.select(procedures, "seq")
    )
    stored = messages.load(tx, retracted + seqs_with_name(tx, name)[-1:]).values()
    same_name = (each.details for each in stored if each.details["content"]["name"] == name)
    return 1 + max((int(details["version"]) for details in same_name), default=0)


def _decode_version(message: StoredMessage, related: Sequence[Link]) -> Procedure:
    """Build a version from its message and the links from the runs and rulings on its content."""
    details = message.details
    trust = compute_trust(
        [e.relation == LinkRelation.SUCCESS for e in related if e.relation in _RUN_RELATIONS]
    )
    state: VersionState = "draft" if details.get("draft") else "active"
    for ruling in (
        e for e in related if e.relation in _RULING_RELATIONS and e.target == message.seq
    ):
        state = "active" if ruling.relation == LinkRelation.APPROVES else "retired"
    caveat = FROM_A_TOOL if message.role == "tool" else None
    return Procedure(
        **vars(definition.from_content(details["content"])),
        version=details["version"],
        hash=details["hash"],
        state=state,
        trust=trust,
        trusted=state == "active" and not caveat and has_good_record(trust),
        caveat=caveat,
        id=message.id,
        seq=message.seq,
        actor=message.actor,
        at=message.at,
    )
