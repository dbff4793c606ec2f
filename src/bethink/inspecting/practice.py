"""One version of a procedure, with its runs and the other versions."""

from dataclasses import dataclass

from bethink.inspecting import paging
from bethink.ledger import messages
from bethink.ledger.records import Page
from bethink.procedural import runs, versions
from bethink.procedural.records import Procedure, Run
from bethink.storage.transaction import Transaction


@dataclass(frozen=True)
class Record:
    procedure: Procedure
    current: Procedure
    """The version that the name stands for, and the only one that is offered."""
    parts: dict[str, Procedure]
    """By hash."""
    versions: Page[Procedure]
    runs: Page[Run]
    """Both are latest first."""


def record(tx: Transaction, named: str, of_versions: str | None, of_runs: str | None) -> Record:
    procedure = versions.get(tx, named)
    pinned = [seq for part in procedure.parts for seq in versions.with_hash(tx, part.hash)[-1:]]
    others = paging.cut(versions.named(tx, procedure.name)[::-1], of_versions)
    ran = paging.cut(versions.runs_of(tx, [procedure.seq])[::-1], of_runs)
    told = messages.load_all(tx, set(ran))
    return Record(
        procedure=procedure,
        current=versions.get(tx, versions.current(tx, versions.named(tx, procedure.name))),
        parts={part.hash: part for part in versions.load(tx, pinned)},
        versions=Page(versions.load(tx, others.items), others.cursor),
        runs=Page([runs.read(told[seq]) for seq in ran], ran.cursor),
    )
