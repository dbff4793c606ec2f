"""Runs as the ledger keeps them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bethink.episodic import journal
from bethink.errors import InputError
from bethink.language.redaction import redact
from bethink.ledger import intake, kinds, links, messages
from bethink.ledger.ledger import Ledger
from bethink.ledger.links import Relation
from bethink.ledger.records import StoredMessage
from bethink.procedural import versions, wording
from bethink.procedural.preconditions import Check
from bethink.procedural.records import Procedure, Run
from bethink.storage.transaction import Transaction

_LONGEST_DETAIL = 2000  # characters


@dataclass(frozen=True)
class Ending:
    outcome: str
    failed_part: str | None = None
    failed_step: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class Replayed:
    """What is known of a run that went through `replay`, and not of one that was reported."""

    checks: Sequence[Check]
    parts: Sequence[Run]


def record(
    ledger: Ledger,
    procedure: Procedure,
    ending: Ending,
    source: Mapping[str, Any],
    replayed: Replayed | None = None,
) -> Run:
    as_expected = ending.outcome == procedure.outcome
    detail = redact(ending.detail[: 2 * _LONGEST_DETAIL])[:_LONGEST_DETAIL]
    details = {
        "procedure": procedure.name,
        "version": procedure.version,
        "hash": procedure.hash,
        **vars(ending),
        "detail": detail or None,
        "checks": replayed and {each.precondition: each.state for each in replayed.checks},
        "replayed": bool(replayed) or None,
    }
    entry = journal.draft(kinds.RUN, _told(procedure, ending, detail), source, ledger.zone, details)
    if entry.role == "tool":
        raise InputError(
            "A tool's word earns a procedure no trust. Use the role user or assistant."
        )
    with ledger.writing() as tx:
        seq = versions.meant(tx, procedure)[-1]  # it may have been forgotten while it ran
        verdict = {"success" if as_expected else "failure": [seq]}
        parts = replayed.parts if replayed else ()
        failed = [each.seq for each in parts[-1:] if not each.as_expected]
        entry = journal.linked(entry, grounds=[p.seq for p in parts], repeats=failed, **verdict)
        [message] = ledger.append_in(tx, [entry]).messages
    if message.kind != kinds.RUN:
        raise InputError(f"The id {message.id!r} was used before. Give the run another, or none.")
    return read(message)


def reported(
    procedure: Procedure, outcome: object, part: object, step: object, detail: object
) -> Ending:
    """What a caller says of a run that it carried out itself. "success" is the expected class."""
    names = [each.name for each in procedure.parts]
    told = intake.outcome(outcome)
    told = procedure.outcome if told == journal.SUCCESS else told
    if told == procedure.outcome and (part, step) != (None, None):
        raise InputError("A run that went as expected has no failed part or step. Leave them out.")
    if (part not in names) if names and told != procedure.outcome else part is not None:
        raise InputError(
            f"Name the part that failed. {procedure.name} has: {', '.join(names) or 'none'}."
        )
    number = None if step is None else intake.whole_number("failed_step", step, 1)
    if number and not names and number > len(procedure.steps):
        raise InputError(f"{procedure.name} has no step {number}. Count them from 1.")
    return Ending(told, None if part is None else str(part), number, str(detail or ""))


def of(tx: Transaction, seqs: Sequence[int]) -> list[Run]:
    """Those that count for these versions, and so those of any other with the same content."""
    return [read(each) for each in messages.load_all(tx, set(versions.runs_of(tx, seqs))).values()]


def read(message: StoredMessage) -> Run:
    details = message.details
    return Run(
        procedure=details["procedure"],
        version=details["version"],
        outcome=details["outcome"],
        as_expected=any(links.of(message, Relation.SUCCESS)),
        failed_part=details.get("failed_part"),
        failed_step=details.get("failed_step"),
        detail=details.get("detail", ""),
        id=message.id,
        seq=message.seq,
        actor=message.actor,
        at=message.at,
    )


def _told(procedure: Procedure, ending: Ending, detail: str) -> str:
    text = f"Ran the procedure {wording.title(procedure)}: {ending.outcome}"
    if ending.outcome != procedure.outcome:
        text += f", where {procedure.outcome} was expected"
    text += f", in its part {ending.failed_part}" if ending.failed_part else ""
    text += f", at step {ending.failed_step}" if ending.failed_step else ""
    return f"{text}. {detail}".strip()
