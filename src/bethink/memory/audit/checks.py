"""The ledger itself: nothing altered, nothing lost, and everything after what it points at."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Boolean, Table, type_coerce
from sqlalchemy.types import NullType

from bethink.errors import StoreError
from bethink.extraction.projection import is_evidence, still_to_read
from bethink.knowledge.beliefs import claims, half_life
from bethink.knowledge.beliefs.attributes import Vocabulary
from bethink.knowledge.procedures import definition, replay
from bethink.knowledge.procedures.definition import COMBINATIONS
from bethink.memory.audit.report import Fault, Invariant
from bethink.memory.engine import TABULAR
from bethink.retrieval.index import vectors
from bethink.storage.db import jobs
from bethink.storage.db.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, Queue
from bethink.storage.db.transaction import Condition, Head, Row, Transaction
from bethink.storage.ledger import chain, entry_rows, findings, links, messages, records
from bethink.storage.ledger.chain import Kind
from bethink.storage.ledger.findings import Reading
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.projection import Rows
from bethink.storage.ledger.records import StoredMessage

# MERGED auditing/entries: The ledger itself: nothing altered, nothing lost, and everything after what it points at.

_REVISIONS = (Kind.CORRECTION, Kind.RETRACTION)


def numbered(tx: Transaction, *columns: str) -> Iterator[Row]:
    """In order. SQLite lets a number be anything, and such an entry counts as missing."""
    return (r for r in entry_rows.walk(tx, *columns) if isinstance(r.seq, int))


def entry_faults(tx: Transaction) -> Iterator[Fault]:
    """Unlike `verify`, it goes on past the first."""
    forgotten, messages = chain.forgotten(tx), set[int]()
    seq, hash = 0, Head().hash
    for row in numbered(tx):
        if row.seq != seq + 1:
            gap = range(seq + 1, row.seq)
            which = f"Entry {seq + 1} is" if len(gap) < 2 else f"Entries {gap[0]} to {gap[-1]} are"
            yield Fault(Invariant.APPEND_ONLY, seq + 1, f"{which} missing.", lost=gap)
            yield Fault(
                Invariant.ORDERING, row.seq, f"Entry {row.seq} does not follow entry {seq}."
            )
        if problem := chain.alteration(row, hash if row.seq == seq + 1 else None, forgotten):
            is_bound = _is_bound(row, hash)
            lost = range(0) if is_bound else range(row.seq, row.seq + 1)
            yield Fault(Invariant.APPEND_ONLY, row.seq, f"Entry {row.seq} {problem}.", lost=lost)
            yield from () if is_bound else _displaced(tx, row)
        yield from _misdirected(row, messages)
        messages |= {row.seq} if row.kind == Kind.MESSAGE else set()
        seq, hash = row.seq, row.hash
    yield from _of_head(tx.head, seq, hash)


def _of_head(head: Head, seq: int, hash: bytes) -> Iterator[Fault]:
    if head.seq == seq:
        if hash != head.hash:
            problem = f"Entry {seq} is not the head that the scope recorded."
            yield Fault(Invariant.APPEND_ONLY, seq, problem)
    elif isinstance(head.seq, int) and seq < head.seq and hash != head.hash:
        problem = f"The entries after {seq} are missing: the end was cut off."
        yield Fault(Invariant.APPEND_ONLY, seq + 1, problem, lost=range(seq + 1, head.seq + 1))
    else:
        problem = f"The scope's head stands at entry {head.seq}, and its ledger ends at {seq}."
        yield Fault(Invariant.ORDERING, None, problem, partial(_move_head, seq, hash))


def _is_bound(row: Row, previous: object, **instead: int) -> bool:
    """Whether its number, kind and target are those that it was written with."""
    if not (isinstance(previous, bytes) and isinstance(row.digest, bytes)):
        return False
    return bool(chain.link(previous, {**row._mapping, **instead}) == row.hash)


def _displaced(tx: Transaction, row: Row) -> Iterator[Fault]:
    """An entry that was written under a neighbouring number has been moved."""
    befores = [Head().hash, *entry_rows.hashes_between(tx, row.seq - 9, row.seq + 9)]
    for seq in set(range(row.seq - 8, row.seq + 9)) - {row.seq}:
        if any(_is_bound(row, each, seq=seq) for each in befores):
            yield Fault(Invariant.ORDERING, row.seq, f"Entry {row.seq} was written as entry {seq}.")


def _misdirected(row: Row, messages: set[int]) -> Iterator[Fault]:
    if row.kind not in (*_REVISIONS, Kind.EXTRACTION) or row.target in messages:
        return
    if isinstance(row.target, int) and row.target >= row.seq:
        yield Fault(Invariant.ORDERING, row.seq, f"Entry {row.seq} is about a later entry.")
    else:
        broken = Invariant.REVISION_HISTORY if row.kind in _REVISIONS else Invariant.PROVENANCE
        yield Fault(broken, row.seq, f"Entry {row.seq}, a {row.kind}, is about no message.")


def _move_head(seq: int, hash: bytes, tx: Transaction) -> int:
    tx.set_head(seq=seq, hash=hash)
    return 1


# MERGED auditing/stretch: A run of a ledger's entries, and all that they ought to have given.

UNREADABLE = (StoreError, LookupError, TypeError, ValueError, AttributeError)
"""What reading an entry raises if it was altered, or was never of our making."""


@dataclass
class Stretch:
    first: int | None
    last: int | None
    messages: list[StoredMessage] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)
    rows: dict[Table, list[Mapping[str, object]]] = field(default_factory=lambda: defaultdict(list))
    unreadable: list[int] = field(default_factory=list)
    """Nothing can be said of what should come of these, so their rows are left alone."""

    @classmethod
    def read(
        cls, tx: Transaction, seqs: Sequence[int], suspect: set[int], first: int | None
    ) -> "Stretch":
        """It reaches from `first` to the last of the entries, or without end if there are none."""
        stretch = cls(first, max(seqs, default=None), unreadable=[s for s in seqs if s in suspect])
        stretch._take(tx, [])  # so that every table is there
        stretch._take(tx, [seq for seq in seqs if seq not in suspect])
        return stretch

    def of(self, table: Table) -> list[Condition]:
        bounds = [] if self.first is None else [table.c.seq >= self.first]
        bounds += [] if self.last is None else [table.c.seq <= self.last]
        return [*bounds, table.c.seq.not_in(self.unreadable)]

    def _take(self, tx: Transaction, seqs: Sequence[int]) -> None:
        try:
            stored = list(messages.load(tx, seqs).values())
            readings = findings.load(tx, stored)
            due = {t: list(rows) for each in TABULAR for t, rows in each.rows(tx, stored).items()}
        except UNREADABLE:
            if len(seqs) <= 1:
                self.unreadable += seqs
            else:
                self._take(tx, seqs[: len(seqs) // 2])
                self._take(tx, seqs[len(seqs) // 2 :])
            return
        self.messages += stored
        self.readings += readings
        for table, rows in due.items():
            self.rows[table] += rows


# MERGED auditing/contents: What the messages and their findings say. The ledger cannot mend a fault in itself.


class Contents:
    """Messages must come in order, since each is held against the versions before it."""

    def __init__(self, gone: set[int]) -> None:
        """What points at an entry that is forgotten or damaged cannot be held against it."""
        self._gone = gone
        self._versions: dict[int, StoredMessage] = {}
        self._numbers: dict[str, int] = {}

    def faults(self, message: StoredMessage) -> Iterator[Fault]:
        seq = message.seq
        if not (message.actor and message.speaker and message.role):
            yield Fault(Invariant.PROVENANCE, seq, f"Entry {seq} names no source.")
        if any(not 0 < link.target < seq for link in links.of(message)):
            yield Fault(Invariant.ORDERING, seq, f"Entry {seq} rests on no earlier entry.")
        check = {records.PROCEDURE: self._of_version, records.RUN: self._of_run}.get(message.kind)
        try:
            found = list(check(message)) if check else []
        except UNREADABLE:
            found = [(Invariant.REPLAY_INTEGRITY, "cannot be read")]
        for invariant, problem in found:
            yield Fault(invariant, seq, f"The {message.kind} in entry {seq} {problem}.")

    def _of_version(self, message: StoredMessage) -> Iterator[tuple[Invariant, str]]:
        details = message.details
        content = details["content"]
        saved = definition.from_content(content)
        if definition.address(content) != details["hash"]:
            yield Invariant.CONTENT_ADDRESSING, "is not what its hash addresses"
            yield Invariant.REPLAY_INTEGRITY, "was altered, and cannot be replayed"
        if message.state != "retracted":
            if details["version"] <= self._numbers.get(saved.name, 0):
                yield Invariant.REVISION_HISTORY, "does not follow the version before it"
            self._numbers[saved.name] = details["version"]
        if not isinstance(content.get("preconditions"), list):
            yield Invariant.STATED_PRECONDITIONS, "does not state its preconditions"
        elif not all(map(definition.is_readable, saved.preconditions)):
            yield Invariant.STATED_PRECONDITIONS, "has a precondition that cannot be checked"
        if saved.parts and saved.combine not in COMBINATIONS:
            yield Invariant.COMPOSITION_TRACKING, "does not say how its parts combine"
        targets = [link.target for link in links.of(message, Relation.PART)]
        linked = (self._versions[seq].details for seq in targets if seq in self._versions)
        pins = {(part.name, part.hash) for part in saved.parts}
        loose = pins - {(each["content"]["name"], each["hash"]) for each in linked}
        if len(loose) > len(self._gone.intersection(targets)):
            yield Invariant.COMPOSITION_TRACKING, f"pins no saved version of {min(loose)[0]}"
        self._versions[message.seq] = message

    def _of_run(self, message: StoredMessage) -> Iterator[tuple[Invariant, str]]:
        targets = [link.target for link in links.of(message, Relation.SUCCESS, Relation.FAILURE)]
        if self._gone.intersection(targets):
            return
        version = self._versions.get(targets[0]) if len(targets) == 1 else None
        if version is None or version.details["hash"] != message.details["hash"]:
            yield Invariant.REPLAY_INTEGRITY, "is of no saved version"
            return
        run, ran = replay.read(message), definition.from_content(version.details["content"])
        if run.as_expected != (run.outcome == ran.outcome):
            yield Invariant.REPLAY_INTEGRITY, "is counted against its own class of outcome"
        checks = message.details.get("checks", {})
        is_checked = all(checks.get(each) in ("met", "unknown") for each in ran.preconditions)
        if message.details.get("replayed") and not is_checked:
            yield (
                Invariant.STATED_PRECONDITIONS,
                "went ahead with a precondition unmet or unchecked",
            )
        if ran.parts and not run.as_expected and not run.failed_part:
            yield Invariant.COMPOSITION_TRACKING, "failed, and names no part"


def unquoted(readings: Sequence[findings.Reading]) -> Iterator[Fault]:
    for each in (reading for reading in readings if reading.known_until is None):
        quotes = [
            record.quote for some in (each.findings.claims, each.findings.events) for record in some
        ]
        if not all(quote and quote in each.message.text for quote in quotes):
            problem = f"Entry {each.entry} has a quote that is not in message {each.message.seq}."
            yield Fault(Invariant.PROVENANCE, each.entry, problem)


# MERGED auditing/rows: Compare the rows of a derived table with those that the ledger gives.

Values = Mapping[str, Any]

_ADDRESSES = {"entity", "attribute", "value", "other", "hash"}
_SPANS = {"known_from", "known_until"}


class Difference(NamedTuple):
    table: Table
    due: Values | None
    found: Values | None

    @property
    def table_name(self) -> str:
        return self.table.name.removeprefix("bethink_")

    @property
    def row(self) -> Values:
        return self.due or self.found or {}

    @property
    def columns(self) -> set[str]:
        """Those that are wrong, where the row itself is there."""
        return (
            {n for n, v in self.due.items() if self.found[n] != v}
            if self.due and self.found
            else set()
        )


def differences(
    tx: Transaction, table: Table, due: Rows, *within: Condition
) -> Iterator[Difference]:
    keys = [column.name for column in table.primary_key if column.name != "scope"]
    wanted = {tuple(row[key] for key in keys): row for row in due}
    # As they are stored: SQLAlchemy would read any junk in a flag as true, and SQL does not.
    raw = [
        type_coerce(c, NullType()).label(c.name) if isinstance(c.type, Boolean) else c
        for c in table.c
    ]
    for row in tx.all(tx.select(table).with_only_columns(*raw).where(*within)):
        found = row._asdict()
        difference = Difference(table, wanted.pop(tuple(found[key] for key in keys), None), found)
        if "id" in difference.columns:  # it is unique, and another wrong row may hold it
            yield from (difference._replace(due=None), difference._replace(found=None))
        elif difference.due is None or difference.columns:
            yield difference
    yield from (Difference(table, row, None) for row in wanted.values())


def row_faults(tx: Transaction, difference: Difference) -> Iterator[Fault]:
    _, due, found = difference
    name, seq = difference.table_name, difference.row.get("seq")
    state = (
        "is missing"
        if not found
        else "has no source in the ledger"
        if not due
        else (f"has the wrong {', '.join(sorted(difference.columns))}")
    )
    problem = f"A row of {name}{f' for entry {seq}' if seq else ''} {state}."
    yield Fault(_broken(difference), seq, problem, partial(_restore, difference), adds=not found)
    if name == "claims" and due and _hides_a_rival(tx, difference):
        problem = f"Entry {seq} contradicts another claim of {due['attribute']}, unrecorded."
        yield Fault(Invariant.NO_UNRECORDED_CONTRADICTION, seq, problem, lambda tx: 0)


def _broken(difference: Difference) -> Invariant:
    table, row, columns = difference.table_name, difference.row, difference.columns
    if columns & _ADDRESSES or (table == "procedures" and "name" in columns):
        return Invariant.CONTENT_ADDRESSING
    is_past = row.get("known_until") is not None or row.get("relation") == Relation.REPLACES
    if is_past or columns & {*_SPANS, "version"} or table == "paces":
        return Invariant.REVISION_HISTORY
    if table == "procedures" or row.get("relation") in (Relation.SUCCESS, Relation.FAILURE):
        return Invariant.REPLAY_INTEGRITY
    return Invariant.PROVENANCE


def _hides_a_rival(tx: Transaction, difference: Difference) -> bool:
    """Conflicts are worked out from claims on reading, so one goes unrecorded only with a claim."""
    row = difference.row
    if row["known_until"] is not None or difference.columns == {"known_from"}:
        return False
    return claims.is_contradicted(tx, row, several=Vocabulary.of(tx)[row["attribute"]].several)


def _restore(difference: Difference, tx: Transaction) -> int:
    table, due, found = difference
    if found is None:
        tx.insert(table, [difference.row])
        return 1
    this = [column == found[column.name] for column in table.primary_key]
    if due is None:
        return tx.delete(table, *this)
    return tx.update(table, *this, **{name: due[name] for name in difference.columns})


# MERGED auditing/derived: All that is derived: it must be just what the ledger gives, or be queued to become so.

_NORM_ERROR = 0.005  # of a unit vector in half precision


def derived_faults(tx: Transaction, stretch: Stretch) -> Iterator[Fault]:
    for table, due in stretch.rows.items():
        for difference in differences(tx, table, due, *stretch.of(table)):
            yield from row_faults(tx, difference)
    queued = jobs.queued(tx, stretch.of)
    yield from _unread(stretch, queued)
    yield from _unembedded(tx, stretch, queued)


def scope_wide(
    tx: Transaction, *, ledger_is_whole: bool, claims_are_sound: bool
) -> Iterator[Fault]:
    """Half-lives are learned from the claims, so they can be checked only once those are right."""
    found = list(differences(tx, *messages.expected_tombstones(tx)))
    if not ledger_is_whole:  # the tombstones of a lost or altered entry must stay
        found = [each for each in found if each.due]
    if claims_are_sound:
        found += differences(tx, *half_life.expected_rows(tx))
    for difference in found:
        yield from row_faults(tx, difference)


def _unread(stretch: Stretch, queued: set[tuple[str, int]]) -> Iterator[Fault]:
    for seq in still_to_read(stretch.messages, stretch.readings):
        if (EXTRACTION.kind, seq) not in queued:
            problem = f"Entry {seq} is neither read nor queued for extraction."
            yield Fault(Invariant.PROVENANCE, seq, problem, partial(_queue, EXTRACTION, seq))
    evidence = {each.seq for each in stretch.messages if is_evidence(each)}
    for kind, seq in sorted(queued):
        if kind == ENRICHMENT.kind and seq not in evidence:
            problem = f"An LLM is to read entry {seq}, which is no message for it."
            yield Fault(Invariant.PROVENANCE, seq, problem, partial(_unqueue, ENRICHMENT, seq))


def _unembedded(tx: Transaction, stretch: Stretch, queued: set[tuple[str, int]]) -> Iterator[Fault]:
    """No encoder is loaded, so a vector is checked by its size and its length."""
    probe = tx.head.probe
    width = len(probe) // 4 if isinstance(probe, bytes) else 0
    found = vectors.stored(tx, stretch.of)
    wanted = {
        m.seq: len(vectors.texts_to_embed(m)) for m in stretch.messages if vectors.is_embedded(m)
    }
    for seq in sorted(found.keys() | wanted.keys()):
        count, is_queued = wanted.get(seq, 0), (EMBEDDING.kind, seq) in queued
        if seq not in found and (is_queued or not count):
            continue
        if is_queued or not _are_vectors(found.get(seq), count, width):
            state = "damaged" if count and seq in found else "missing" if count else "of no message"
            mend = partial(_embed_again, seq, is_wanted=bool(count) and not is_queued)
            yield Fault(
                Invariant.PROVENANCE, seq, f"The vectors for entry {seq} are {state}.", mend
            )


def _are_vectors(stored: object, count: int, width: int) -> bool:
    size = count * width * vectors.COMPONENT.itemsize
    if not (size and isinstance(stored, bytes) and len(stored) == size):
        return False
    matrix = np.frombuffer(stored, vectors.COMPONENT).reshape(count, width)
    if not np.isfinite(matrix).all():
        return False
    return bool((abs(np.linalg.norm(matrix.astype(np.float32), axis=1) - 1) < _NORM_ERROR).all())


def _queue(queue: Queue, seq: int, tx: Transaction) -> int:
    queue.add(tx, [seq])
    return 1


def _unqueue(queue: Queue, seq: int, tx: Transaction) -> int:
    return len(queue.remove(tx, [seq]))


def _embed_again(seq: int, tx: Transaction, *, is_wanted: bool) -> int:
    """The job stands for the row that it will write."""
    return vectors.discard(tx, seq) + (_queue(EMBEDDING, seq, tx) if is_wanted else 0)
