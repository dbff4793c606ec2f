"""What the messages and their findings say. The ledger cannot mend a fault in itself."""

from collections.abc import Iterator, Sequence

from bethink.auditing.faults import Fault
from bethink.auditing.records import Invariant
from bethink.auditing.stretch import UNREADABLE
from bethink.ledger import findings, kinds, links
from bethink.ledger.links import Relation
from bethink.ledger.records import StoredMessage
from bethink.procedural import definition, preconditions, runs
from bethink.procedural.definition import COMBINATIONS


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
        check = {kinds.PROCEDURE: self._of_version, kinds.RUN: self._of_run}.get(message.kind)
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
        elif not all(map(preconditions.is_readable, saved.preconditions)):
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
        run, ran = runs.read(message), definition.from_content(version.details["content"])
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
