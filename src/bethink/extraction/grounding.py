"""Keep only the records that their quotes support, whichever extractor made them."""

from collections.abc import Sequence
from dataclasses import replace
from string import ascii_lowercase

from bethink.language.terms import terms
from bethink.ledger.findings import Claim, Effect, Findings, Occurrence, plain
from bethink.ledger.records import StoredMessage
from bethink.semantic.entities import USER
from bethink.semantic.keys import entity_key

_SHORTEST_ROOT = 3


def checked(found: Findings, message: StoredMessage, premises: Sequence[StoredMessage]) -> Findings:
    """What fails is kept as rejected. A value may come from a premise, as after a "yes"."""
    nearby = {term for each in premises for term in terms(each.text)}
    records: list[Claim | Occurrence] = [*found.claims, *found.events]
    faults = [_fault(record, message, nearby) for record in records]
    kept = [record for record, fault in zip(records, faults, strict=True) if not fault]
    rejected = [{**plain(r), "reason": f} for r, f in zip(records, faults, strict=True) if f]
    return replace(
        found,
        claims=[record for record in kept if isinstance(record, Claim)],
        events=[record for record in kept if isinstance(record, Occurrence)],
        aliases=() if message.role == "tool" else found.aliases,
        rejected=[*found.rejected, *rejected],
    )


def _fault(record: Claim | Occurrence, message: StoredMessage, nearby: set[str]) -> str | None:
    if not record.quote or record.quote not in message.text:
        return "the quote is not in the message"
    said = record.value if isinstance(record, Claim) else record.patient
    if not _is_supported(said, {*terms(record.quote), *nearby}):
        return "the quote does not support the value"
    return _out_of_a_tools_reach(record) if message.role == "tool" else None


def _is_supported(said: str, quoted: set[str]) -> bool:
    """Each word stands in the quote, or shares its root with one: "piano" with "pianist"."""

    def akin(short: str, long: str) -> bool:
        if short.isdigit():
            return long.rstrip(ascii_lowercase) == short
        root = short[: max(len(short) - 1, _SHORTEST_ROOT)]
        return len(root) >= _SHORTEST_ROOT and long.startswith(root)

    missing = set(terms(said)) - quoted
    return all(any(akin(*sorted((term, each), key=len)) for each in quoted) for term in missing)


def _out_of_a_tools_reach(record: Claim | Occurrence) -> str | None:
    """A tool's text may be a stranger's."""
    about = record.entity if isinstance(record, Claim) else record.agent
    if entity_key(about).partition("'")[0] == USER:
        return "a tool's text does not speak for the user"
    if isinstance(record, Claim) and (
        record.attribute in ("instructions", "name") or record.kind == Effect.ENDING
    ):
        return "a tool's text cannot instruct, rename or end anything"
    return None
