"""The audit's checks, each of which yields a `Fault` for every breach that it finds.

They come in three groups: the chain of entries, the content of messages, and the derived rows. Only
the last can be repaired, by comparing each table with the rows that the ledger says it should have.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Boolean, Table, type_coerce
from sqlalchemy.types import NullType

from bethink.errors import StoreError
from bethink.extraction.projection import is_evidence, needing_extraction
from bethink.knowledge.beliefs import claims, half_life
from bethink.knowledge.beliefs.attributes import Vocabulary
from bethink.knowledge.procedures import definition, replay
from bethink.knowledge.procedures.definition import COMBINATIONS
from bethink.memory.engine import TABULAR_PROJECTIONS
from bethink.memory.reports import Invariant
from bethink.retrieval.index import vectors
from bethink.storage.db import jobs
from bethink.storage.db.jobs import EMBEDDING, ENRICHMENT, EXTRACTION, JobQueue
from bethink.storage.db.transaction import Condition, Head, Row, Transaction
from bethink.storage.ledger import chain, entry_rows, findings, links, messages, records
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.findings import Extraction
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.projection import Rows
from bethink.storage.ledger.records import StoredMessage

_REVISIONS = (EntryKind.CORRECTION, EntryKind.RETRACTION)


class Fault(NamedTuple):
    """A breach of an invariant, with the means to repair it if there are any."""

    invariant: Invariant
    seq: int | None
    problem: str
    repair: Callable[[Transaction], int] | None = None
    """Repairs the fault, and returns the number of rows that it wrote or removed."""
    adds_a_row: bool = False
    """Whether the repair inserts a row, which must wait until no wrong row is in its way."""
    lost: range = range(0)
    """The entries whose kind or target can no longer be known."""


def walk_entries(tx: Transaction, *columns: str) -> Iterator[Row]:
    """Yield the entries in order, skipping any whose `seq` is not an integer, as SQLite allows."""
    return (r for r in entry_rows.walk(tx, *columns) if isinstance(r.seq, int))


def entry_faults(tx: Transaction) -> Iterator[Fault]:
    """Yield every altered, missing or misplaced entry, where `verify` stops at the first."""
    forgotten, messages = chain.destroyed_seqs(tx), set[int]()
    seq, hash = 0, Head().hash
    for row in walk_entries(tx):
        if row.seq != seq + 1:
            gap = range(seq + 1, row.seq)
            which = f"Entry {seq + 1} is" if len(gap) < 2 else f"Entries {gap[0]} to {gap[-1]} are"
            yield Fault(Invariant.APPEND_ONLY, seq + 1, f"{which} missing.", lost=gap)
            yield Fault(
                Invariant.ORDERING, row.seq, f"Entry {row.seq} does not follow entry {seq}."
            )
        if problem := chain.find_alteration(row, hash if row.seq == seq + 1 else None, forgotten):
            is_chained = _is_chained(row, hash)
            lost = range(0) if is_chained else range(row.seq, row.seq + 1)
            yield Fault(Invariant.APPEND_ONLY, row.seq, f"Entry {row.seq} {problem}.", lost=lost)
            if not is_chained:
                yield from _moved_entry_faults(tx, row)
        yield from _target_faults(row, messages)
        if row.kind == EntryKind.MESSAGE:
            messages.add(row.seq)
        seq, hash = row.seq, row.hash
    yield from _head_faults(tx.head, seq, hash)


def _head_faults(head: Head, seq: int, hash: bytes) -> Iterator[Fault]:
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


def _is_chained(row: Row, previous: object, **instead: int) -> bool:
    """Return whether an entry's number, kind and target are those that it was hashed with."""
    if not (isinstance(previous, bytes) and isinstance(row.digest, bytes)):
        return False
    return bool(chain.entry_hash(previous, {**row._mapping, **instead}) == row.hash)


def _moved_entry_faults(tx: Transaction, row: Row) -> Iterator[Fault]:
    """Yield a fault if the entry was hashed under a neighbouring number."""
    previous_hashes = [Head().hash, *entry_rows.hashes_between(tx, row.seq - 9, row.seq + 9)]
    for seq in set(range(row.seq - 8, row.seq + 9)) - {row.seq}:
        if any(_is_chained(row, each, seq=seq) for each in previous_hashes):
            yield Fault(Invariant.ORDERING, row.seq, f"Entry {row.seq} was written as entry {seq}.")


def _target_faults(row: Row, messages: set[int]) -> Iterator[Fault]:
    if row.kind not in (*_REVISIONS, EntryKind.EXTRACTION) or row.target in messages:
        return
    if isinstance(row.target, int) and row.target >= row.seq:
        yield Fault(Invariant.ORDERING, row.seq, f"Entry {row.seq} is about a later entry.")
    else:
        broken = Invariant.REVISION_HISTORY if row.kind in _REVISIONS else Invariant.PROVENANCE
        yield Fault(broken, row.seq, f"Entry {row.seq}, a {row.kind}, is not about a message.")


def _move_head(seq: int, hash: bytes, tx: Transaction) -> int:
    tx.set_head(seq=seq, hash=hash)
    return 1


_READ_ERRORS = (StoreError, LookupError, TypeError, ValueError, AttributeError)
"""What reading an entry raises if it was altered, or was never of our making."""


@dataclass
class Batch:
    """A range of the ledger's entries, and the rows that should be derived from them."""

    first: int | None
    last: int | None
    messages: list[StoredMessage] = field(default_factory=list)
    readings: list[Extraction] = field(default_factory=list)
    rows: dict[Table, list[Mapping[str, object]]] = field(default_factory=lambda: defaultdict(list))
    unreadable: list[int] = field(default_factory=list)
    """Entries whose derived rows cannot be worked out, and so are left alone."""

    @classmethod
    def read(
        cls, tx: Transaction, seqs: Sequence[int], suspect: set[int], first: int | None
    ) -> "Batch":
        """Read the range from `first` to the last of `seqs`, or to no end if `seqs` is empty."""
        batch = cls(first, max(seqs, default=None), unreadable=[s for s in seqs if s in suspect])
        batch._load(tx, [])  # This gives every table a key in `rows`.
        batch._load(tx, [seq for seq in seqs if seq not in suspect])
        return batch

    def bounds(self, table: Table) -> list[Condition]:
        """Return the conditions that select this range's rows of a table."""
        bounds = [] if self.first is None else [table.c.seq >= self.first]
        bounds += [] if self.last is None else [table.c.seq <= self.last]
        return [*bounds, table.c.seq.not_in(self.unreadable)]

    def _load(self, tx: Transaction, seqs: Sequence[int]) -> None:
        """Load the messages and derive their rows, halving the list to find any that fail."""
        try:
            stored = list(messages.load(tx, seqs).values())
            readings = findings.load_extractions(tx, stored)
            expected = {
                t: list(rows)
                for each in TABULAR_PROJECTIONS
                for t, rows in each.rows(tx, stored).items()
            }
        except _READ_ERRORS:
            if len(seqs) <= 1:
                self.unreadable += seqs
            else:
                self._load(tx, seqs[: len(seqs) // 2])
                self._load(tx, seqs[len(seqs) // 2 :])
            return
        self.messages += stored
        self.readings += readings
        for table, rows in expected.items():
            self.rows[table] += rows


class MessageChecker:
    """Checks the content of messages. Pass them in order, as versions build on earlier ones."""

    def __init__(self, gone: set[int]) -> None:
        """`gone` has the forgotten and damaged entries. A link to one of those is no fault."""
        self._gone = gone
        self._versions: dict[int, StoredMessage] = {}
        self._numbers: dict[str, int] = {}

    def faults(self, message: StoredMessage) -> Iterator[Fault]:
        """Yield the faults in one message."""
        seq = message.seq
        if not (message.actor and message.speaker and message.role):
            yield Fault(Invariant.PROVENANCE, seq, f"Entry {seq} names no source.")
        if any(not 0 < link.target < seq for link in links.links_from(message)):
            yield Fault(
                Invariant.ORDERING, seq, f"Entry {seq} links to an entry that is not earlier."
            )
        check = {records.PROCEDURE: self._version_faults, records.RUN: self._run_faults}.get(
            message.kind
        )
        try:
            found = list(check(message)) if check else []
        except _READ_ERRORS:
            found = [(Invariant.REPLAY_INTEGRITY, "cannot be read")]
        for invariant, problem in found:
            yield Fault(invariant, seq, f"The {message.kind} in entry {seq} {problem}.")

    def _version_faults(self, message: StoredMessage) -> Iterator[tuple[Invariant, str]]:
        details = message.details
        content = details["content"]
        saved = definition.from_content(content)
        if definition.hash_content(content) != details["hash"]:
            yield Invariant.CONTENT_ADDRESSING, "does not match its hash"
            yield Invariant.REPLAY_INTEGRITY, "was altered, and cannot be replayed"
        if message.state != "retracted":
            if details["version"] <= self._numbers.get(saved.name, 0):
                yield Invariant.REVISION_HISTORY, "does not follow the version before it"
            self._numbers[saved.name] = details["version"]
        if not isinstance(content.get("preconditions"), list):
            yield Invariant.STATED_PRECONDITIONS, "does not state its preconditions"
        elif not all(map(definition.is_valid_precondition, saved.preconditions)):
            yield Invariant.STATED_PRECONDITIONS, "has a precondition that cannot be checked"
        if saved.parts and saved.combine not in COMBINATIONS:
            yield Invariant.COMPOSITION_TRACKING, "does not say how its parts combine"
        targets = [link.target for link in links.links_from(message, LinkRelation.PART)]
        linked = (self._versions[seq].details for seq in targets if seq in self._versions)
        pins = {(part.name, part.hash) for part in saved.parts}
        loose = pins - {(each["content"]["name"], each["hash"]) for each in linked}
        if len(loose) > len(self._gone.intersection(targets)):
            yield Invariant.COMPOSITION_TRACKING, f"pins no saved version of {min(loose)[0]}"
        self._versions[message.seq] = message

    def _run_faults(self, message: StoredMessage) -> Iterator[tuple[Invariant, str]]:
        targets = [
            link.target
            for link in links.links_from(message, LinkRelation.SUCCESS, LinkRelation.FAILURE)
        ]
        if self._gone.intersection(targets):
            return
        version = self._versions.get(targets[0]) if len(targets) == 1 else None
        if version is None or version.details["hash"] != message.details["hash"]:
            yield Invariant.REPLAY_INTEGRITY, "does not belong to a saved version"
            return
        run, ran = replay.decode_run(message), definition.from_content(version.details["content"])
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


def quote_faults(readings: Sequence[findings.Extraction]) -> Iterator[Fault]:
    """Yield a fault for each extraction with a quote that is not in its message."""
    for each in (reading for reading in readings if reading.known_until is None):
        quotes = [
            record.quote
            for some in (each.findings.claims, each.findings.events, each.findings.notes)
            for record in some
        ]
        if not all(quote and quote in each.message.text for quote in quotes):
            problem = f"Entry {each.entry} has a quote that is not in message {each.message.seq}."
            yield Fault(Invariant.PROVENANCE, each.entry, problem)


Values = Mapping[str, Any]

_KEY_COLUMNS = {"entity", "attribute", "value", "other", "hash"}
_VALIDITY_COLUMNS = {"known_from", "known_until"}


class Difference(NamedTuple):
    """A row that is missing from a table, is surplus, or has wrong values."""

    table: Table
    expected: Values | None
    found: Values | None

    @property
    def table_name(self) -> str:
        """The table's name, without its prefix."""
        return self.table.name.removeprefix("bethink_")

    @property
    def row(self) -> Values:
        """The expected row, or else the stored one."""
        return self.expected or self.found or {}

    @property
    def columns(self) -> set[str]:
        """The columns that are wrong, if the row is both expected and stored."""
        return (
            {n for n, v in self.expected.items() if self.found[n] != v}
            if self.expected and self.found
            else set()
        )


def _differences(
    tx: Transaction, table: Table, expected: Rows, *within: Condition
) -> Iterator[Difference]:
    """Compare the rows of a table that meet the conditions with the expected rows."""
    keys = [column.name for column in table.primary_key if column.name != "scope"]
    wanted = {tuple(row[key] for key in keys): row for row in expected}
    # Read flags as they are stored. SQLAlchemy would read any junk as true, which SQL does not.
    raw = [
        type_coerce(c, NullType()).label(c.name) if isinstance(c.type, Boolean) else c
        for c in table.c
    ]
    for row in tx.all(tx.select(table).with_only_columns(*raw).where(*within)):
        found = row._asdict()
        difference = Difference(table, wanted.pop(tuple(found[key] for key in keys), None), found)
        if "id" in difference.columns:  # Ids are unique, and another wrong row may hold this one.
            yield from (difference._replace(expected=None), difference._replace(found=None))
        elif difference.expected is None or difference.columns:
            yield difference
    yield from (Difference(table, row, None) for row in wanted.values())


def _row_faults(tx: Transaction, difference: Difference) -> Iterator[Fault]:
    _, expected, found = difference
    name, seq = difference.table_name, difference.row.get("seq")
    if not found:
        state = "is missing"
    elif not expected:
        state = "has no source in the ledger"
    else:
        state = f"has the wrong {', '.join(sorted(difference.columns))}"
    problem = f"A row of {name}{f' for entry {seq}' if seq else ''} {state}."
    yield Fault(
        _broken_invariant(difference),
        seq,
        problem,
        partial(_restore, difference),
        adds_a_row=not found,
    )
    if name == "claims" and expected and _hides_a_rival(tx, difference):
        problem = f"Entry {seq} contradicts another claim of {expected['attribute']}, unrecorded."
        yield Fault(Invariant.NO_UNRECORDED_CONTRADICTION, seq, problem, lambda tx: 0)


def _broken_invariant(difference: Difference) -> Invariant:
    table, row, columns = difference.table_name, difference.row, difference.columns
    if columns & _KEY_COLUMNS or (table == "procedures" and "name" in columns):
        return Invariant.CONTENT_ADDRESSING
    is_past = row.get("known_until") is not None or row.get("relation") == LinkRelation.REPLACES
    if is_past or columns & {*_VALIDITY_COLUMNS, "version"} or table == "paces":
        return Invariant.REVISION_HISTORY
    if table == "procedures" or row.get("relation") in (LinkRelation.SUCCESS, LinkRelation.FAILURE):
        return Invariant.REPLAY_INTEGRITY
    return Invariant.PROVENANCE


def _hides_a_rival(tx: Transaction, difference: Difference) -> bool:
    """Return whether a missing or wrong claim hides a conflict, which is computed from claims."""
    row = difference.row
    if row["known_until"] is not None or difference.columns == {"known_from"}:
        return False
    return claims.is_contradicted(tx, row, several=Vocabulary.load(tx)[row["attribute"]].several)


def _restore(difference: Difference, tx: Transaction) -> int:
    table, expected, found = difference
    if found is None:
        tx.insert(table, [difference.row])
        return 1
    this = [column == found[column.name] for column in table.primary_key]
    if expected is None:
        return tx.delete(table, *this)
    return tx.update(table, *this, **{name: expected[name] for name in difference.columns})


_NORM_TOLERANCE = 0.005  # The error in the length of a unit vector at half precision.


def derived_faults(tx: Transaction, batch: Batch) -> Iterator[Fault]:
    """Yield a fault for each derived row that is neither right nor queued to be made.

    Rows whose message is missing from the ledger are removed by the repair, so that reads work.
    """
    for table, expected in batch.rows.items():
        for difference in _differences(tx, table, expected, *batch.bounds(table)):
            yield from _row_faults(tx, difference)
    queued = jobs.list_jobs(tx, batch.bounds)
    yield from _extraction_faults(batch, queued)
    yield from _vector_faults(tx, batch, queued)


def scope_faults(
    tx: Transaction, *, ledger_is_whole: bool, claims_are_sound: bool
) -> Iterator[Fault]:
    """Yield the faults in the tombstones and the half-lives, which belong to no one message.

    Half-lives are learned from the claims, so they are checked only if the claims are sound.
    """
    found = list(_differences(tx, *messages.expected_tombstones(tx)))
    if not ledger_is_whole:  # The tombstones of a lost or altered entry must stay.
        found = [each for each in found if each.expected]
    if claims_are_sound:
        found += _differences(tx, *half_life.expected_rows(tx))
    for difference in found:
        yield from _row_faults(tx, difference)


def _extraction_faults(batch: Batch, queued: set[tuple[str, int]]) -> Iterator[Fault]:
    for seq in needing_extraction(batch.messages, batch.readings):
        if (EXTRACTION.kind, seq) not in queued:
            problem = f"Entry {seq} is neither read nor queued for extraction."
            yield Fault(Invariant.PROVENANCE, seq, problem, partial(_queue, EXTRACTION, seq))
    evidence = {each.seq for each in batch.messages if is_evidence(each)}
    for kind, seq in sorted(queued):
        if kind == ENRICHMENT.kind and seq not in evidence:
            problem = f"An LLM is to read entry {seq}, which is not a message that it should read."
            yield Fault(Invariant.PROVENANCE, seq, problem, partial(_unqueue, ENRICHMENT, seq))


def _vector_faults(tx: Transaction, batch: Batch, queued: set[tuple[str, int]]) -> Iterator[Fault]:
    """Yield the missing and damaged vectors. With no encoder loaded, size and length must tell."""
    probe = tx.head.probe
    width = len(probe) // 4 if isinstance(probe, bytes) else 0
    found = vectors.load_vectors(tx, batch.bounds)
    wanted = {
        m.seq: len(vectors.texts_to_embed(m)) for m in batch.messages if vectors.is_embedded(m)
    }
    for seq in sorted(found.keys() | wanted.keys()):
        count, is_queued = wanted.get(seq, 0), (EMBEDDING.kind, seq) in queued
        if seq not in found and (is_queued or not count):
            continue
        if is_queued or not _are_vectors(found.get(seq), count, width):
            state = "damaged" if seq in found else "missing"
            state = state if count else "not those of any message"
            repair = partial(_embed_again, seq, is_wanted=bool(count) and not is_queued)
            yield Fault(
                Invariant.PROVENANCE, seq, f"The vectors for entry {seq} are {state}.", repair
            )


def _are_vectors(stored: object, count: int, width: int) -> bool:
    size = count * width * vectors.VECTOR_DTYPE.itemsize
    if not (size and isinstance(stored, bytes) and len(stored) == size):
        return False
    matrix = np.frombuffer(stored, vectors.VECTOR_DTYPE).reshape(count, width)
    if not np.isfinite(matrix).all():
        return False
    return bool(
        (abs(np.linalg.norm(matrix.astype(np.float32), axis=1) - 1) < _NORM_TOLERANCE).all()
    )


def _queue(queue: JobQueue, seq: int, tx: Transaction) -> int:
    queue.add(tx, [seq])
    return 1


def _unqueue(queue: JobQueue, seq: int, tx: Transaction) -> int:
    return len(queue.remove(tx, [seq]))


def _embed_again(seq: int, tx: Transaction, *, is_wanted: bool) -> int:
    """Discard a message's vectors and queue it again. The job counts as the row it will write."""
    return vectors.discard_vectors(tx, seq) + (_queue(EMBEDDING, seq, tx) if is_wanted else 0)
