"""What callers get back about procedures."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bethink.procedural.definition import Definition
from bethink.procedural.trust import Trust

State = Literal["draft", "active", "retired"]
FROM_A_TOOL = "from a tool"


@dataclass(frozen=True, kw_only=True)
class Procedure(Definition):
    """One version."""

    version: int
    hash: str
    """Of its content. Runs count for every version that has it."""
    state: State
    trust: Trust
    trusted: bool
    """It is active, has no caveat, worked last time, and mostly works."""
    caveat: str | None
    """Why no run can make it trusted, such as "from a tool" or "its part ship is retired"."""
    id: str
    seq: int
    actor: str
    at: datetime

    @property
    def standing(self) -> str:
        """Such as "trusted, 5 of 5 runs worked, trust 86% (54-100%)"."""
        trust, notes = self.trust, [str(self.state)] * (self.state != "active")
        notes += filter(None, [self.caveat])
        if not (runs := trust.successes + trust.failures):
            return ", ".join([*notes, "never run"])
        notes.append("trusted" if self.trusted else "not trusted")
        notes += ["failed last time"] * (not trust.last_worked)
        notes.append(f"{trust.successes} of {runs} runs worked")
        return ", ".join(
            [*notes, f"trust {trust.mean:.0%} ({100 * trust.low:.0f}-{trust.high:.0%})"]
        )


@dataclass(frozen=True)
class Run:
    procedure: str
    version: int
    outcome: str
    as_expected: bool
    failed_part: str | None
    """Of a composition, the innermost part that failed."""
    failed_step: int | None
    """Counted from 1, in that part or else in the procedure."""
    detail: str
    id: str
    seq: int
    actor: str
    at: datetime
