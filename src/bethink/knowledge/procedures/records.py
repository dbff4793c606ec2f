"""What callers get back about procedures."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Literal

import numpy as np

from bethink.knowledge.procedures.definition import FALLBACK, Definition, Part, Step

# MERGED procedural/trust: How likely a version is to work, by its runs: a Beta distribution from a flat prior.

_TAIL = 0.025


@dataclass(frozen=True)
class Trust:
    successes: int
    failures: int
    mean: float
    """The chance that the next run works."""
    low: float
    high: float
    """The central 95% of the distribution."""
    last_worked: bool | None


def earned(runs: Sequence[bool]) -> Trust:
    """The runs come oldest first."""
    successes, failures = sum(runs), len(runs) - sum(runs)
    low, high = (_quantile(successes + 1, failures + 1, p) for p in (_TAIL, 1 - _TAIL))
    mean = (successes + 1) / (len(runs) + 2)
    return Trust(successes, failures, mean, low, high, runs[-1] if runs else None)


def is_enough(trust: Trust) -> bool:
    """A failure may mean that the world has changed, and no record from before speaks to that."""
    return bool(trust.last_worked) and trust.successes > 2 * trust.failures


@lru_cache(maxsize=1024)
def _quantile(a: int, b: int, share: float) -> float:
    """For whole a and b, the distribution function is a binomial tail. Bisect on that."""
    n = a + b - 1
    counts = np.arange(a, n + 1)
    ways = np.array(
        [math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) for k in counts]
    )
    low, high = 0.0, 1.0
    for _ in range(30):
        x = (low + high) / 2
        below = np.exp(ways + counts * math.log(x) + (n - counts) * math.log1p(-x)).sum()
        low, high = (x, high) if below < share else (low, x)
    return round((low + high) / 2, 6)


# MERGED procedural/records: What callers get back about procedures.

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


# MERGED procedural/parts: What the state of its parts means for a composition.

Pinned = Mapping[str, Procedure | None]
"""By hash. None is a version that is no longer there."""


def judged(whole: Procedure, pinned: Pinned) -> Procedure:
    caveat = whole.caveat or _of_parts(whole, pinned)
    return replace(whole, caveat=caveat, trusted=False) if caveat else whole


def _of_parts(whole: Procedure, pinned: Pinned) -> str | None:
    """A fallback passes over a retired part, so long as it has another."""
    usable = [p for p in whole.parts if not (found := pinned[p.hash]) or found.state != "retired"]
    parts = usable if usable and whole.combine == FALLBACK else whole.parts
    return next(filter(None, (_of_part(part, pinned) for part in parts)), None)


def _of_part(part: Part, pinned: Pinned) -> str | None:
    if (found := pinned[part.hash]) is None:
        return f"its part {part.name} is gone"
    if flaw := found.caveat or {"draft": "a draft", "retired": "retired"}.get(found.state):
        return f"its part {part.name} is {flaw}"
    return _of_parts(found, pinned)


# MERGED procedural/wording: Procedures and their runs in words, for the ledger and for contexts.


def in_full(procedure: Definition) -> str:
    """The first line is what a procedure is found by, so it reads as plain words."""
    return "\n".join(
        [f"{procedure.name.replace('-', ' ')}: {procedure.description}", *body(procedure)]
    )


def body(procedure: Definition) -> list[str]:
    how = "Try in turn until one works" if procedure.combine == FALLBACK else "Run in turn"
    lists = {
        "Parameters": [
            f"{{{name}}} {meaning}".strip() for name, meaning in procedure.parameters.items()
        ],
        "Needs": procedure.preconditions,
        how: [part.name for part in procedure.parts],
    }
    return [
        *(f"{title}: {'; '.join(items)}." for title, items in lists.items() if items),
        *(f"{number}. {_step(step)}" for number, step in enumerate(procedure.steps, 1)),
        *[f"May fail: {'; '.join(procedure.failure_modes)}"] * bool(procedure.failure_modes),
    ]


def ruling(verb: str, procedure: Procedure, reason: str) -> str:
    return f"{verb} the procedure {title(procedure)}{f': {reason}' if reason else '.'}"


def title(procedure: Procedure) -> str:
    return f"{procedure.name} v{procedure.version}"


def _step(step: Step) -> str:
    arguments = json.dumps(step.arguments, ensure_ascii=False) if step.arguments else None
    call = " ".join(filter(None, (step.tool, arguments)))
    return f"{step.text} ({call})" if call else step.text
