"""The records that callers get of procedures and runs, with their trust and their text form."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Literal

import numpy as np

from bethink.knowledge.procedures.definition import FALLBACK, Definition, Part, Step

_TAIL_PROBABILITY = 0.025

VersionState = Literal["draft", "active", "retired"]
FROM_A_TOOL = "from a tool"


@dataclass(frozen=True)
class Trust:
    """How likely a version is to work: a Beta distribution over its runs, from a flat prior."""

    successes: int
    failures: int
    mean: float
    """The probability that the next run works."""
    low: float
    high: float
    """`low` and `high` bound the central 95% of the distribution."""
    last_worked: bool | None


@dataclass(frozen=True, kw_only=True)
class Procedure(Definition):
    """One saved version of a procedure, with its state and the trust that it has earned."""

    version: int
    hash: str
    """The hash of the content. A run counts for every version that has the same hash."""
    state: VersionState
    trust: Trust
    trusted: bool
    """Whether the version is active, has no caveat, worked last time and mostly works."""
    caveat: str | None
    """Why no run can make it trusted, such as "from a tool" or "its part ship is retired"."""
    id: str
    seq: int
    actor: str
    at: datetime

    @property
    def standing(self) -> str:
        """Return a summary such as "trusted, 5 of 5 runs worked, trust 86% (54-100%)"."""
        trust = self.trust
        notes: list[str] = []
        if self.state != "active":
            notes.append(self.state)
        if self.caveat:
            notes.append(self.caveat)
        if not (runs := trust.successes + trust.failures):
            return ", ".join([*notes, "never run"])
        notes.append("trusted" if self.trusted else "not trusted")
        if not trust.last_worked:
            notes.append("failed last time")
        notes.append(f"{trust.successes} of {runs} runs worked")
        notes.append(f"trust {trust.mean:.0%} ({100 * trust.low:.0f}-{trust.high:.0%})")
        return ", ".join(notes)


@dataclass(frozen=True)
class Run:
    """One recorded run of a version of a procedure."""

    procedure: str
    version: int
    outcome: str
    as_expected: bool
    failed_part: str | None
    """For a composition, the innermost part that failed."""
    failed_step: int | None
    """The step that failed, counted from 1 within `failed_part`, or else within the procedure."""
    detail: str
    id: str
    seq: int
    actor: str
    at: datetime


PinnedVersions = Mapping[str, Procedure | None]
"""The versions that parts pin, by hash. A version that no longer exists maps to None."""


def compute_trust(runs: Sequence[bool]) -> Trust:
    """Return the trust that these runs earn. Each is true if it worked, and the oldest is first."""
    successes, failures = sum(runs), len(runs) - sum(runs)
    low, high = (
        _beta_quantile(successes + 1, failures + 1, p)
        for p in (_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY)
    )
    mean = (successes + 1) / (len(runs) + 2)
    return Trust(successes, failures, mean, low, high, runs[-1] if runs else None)


def has_good_record(trust: Trust) -> bool:
    """Return whether the last run worked, and more than two in three runs did.

    A failure may mean that the world has changed, and earlier successes say nothing about that.
    """
    return bool(trust.last_worked) and trust.successes > 2 * trust.failures


def apply_part_caveats(procedure: Procedure, pinned: PinnedVersions) -> Procedure:
    """Return the procedure, made untrusted if it or any of its parts has a caveat."""
    caveat = procedure.caveat or _caveat_from_parts(procedure, pinned)
    return replace(procedure, caveat=caveat, trusted=False) if caveat else procedure


def format_procedure(procedure: Definition) -> str:
    """Return the text under which a procedure is stored in the ledger.

    Searches match on the first line, so the name is written there as plain words.
    """
    return "\n".join(
        [f"{procedure.name.replace('-', ' ')}: {procedure.description}", *format_body(procedure)]
    )


def format_body(procedure: Definition) -> list[str]:
    """Return lines that list the parameters, preconditions, parts, steps and failure modes."""
    how = "Try in turn until one works" if procedure.combine == FALLBACK else "Run in turn"
    lists = {
        "Parameters": [
            f"{{{name}}} {meaning}".strip() for name, meaning in procedure.parameters.items()
        ],
        "Needs": procedure.preconditions,
        how: [part.name for part in procedure.parts],
    }
    lines = [f"{label}: {'; '.join(items)}." for label, items in lists.items() if items]
    lines += [f"{number}. {_format_step(step)}" for number, step in enumerate(procedure.steps, 1)]
    if procedure.failure_modes:
        lines.append(f"May fail: {'; '.join(procedure.failure_modes)}")
    return lines


def format_ruling(verb: str, procedure: Procedure, reason: str) -> str:
    """Return the text of a decision to approve or retire a version."""
    text = f"{verb} the procedure {format_title(procedure)}"
    return f"{text}: {reason}" if reason else f"{text}."


def format_title(procedure: Procedure) -> str:
    """Return the name and the version of a procedure, as in "deploy v2"."""
    return f"{procedure.name} v{procedure.version}"


@lru_cache(maxsize=1024)
def _beta_quantile(a: int, b: int, probability: float) -> float:
    """Return a quantile of the distribution Beta(a, b).

    For whole a and b, the distribution function is a binomial tail, which is inverted by bisection.
    """
    n = a + b - 1
    counts = np.arange(a, n + 1)
    log_binomials = np.array(
        [math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1) for k in counts]
    )
    low, high = 0.0, 1.0
    for _ in range(30):
        x = (low + high) / 2
        below = np.exp(log_binomials + counts * math.log(x) + (n - counts) * math.log1p(-x)).sum()
        low, high = (x, high) if below < probability else (low, x)
    return round((low + high) / 2, 6)


def _caveat_from_parts(procedure: Procedure, pinned: PinnedVersions) -> str | None:
    """Return the first reason, if any, why a composition's parts keep it from being trusted.

    A fallback skips a retired part, as long as it has another.
    """
    usable = [
        p for p in procedure.parts if not (found := pinned[p.hash]) or found.state != "retired"
    ]
    parts = usable if usable and procedure.combine == FALLBACK else procedure.parts
    return next(filter(None, (_caveat_from_part(part, pinned) for part in parts)), None)


def _caveat_from_part(part: Part, pinned: PinnedVersions) -> str | None:
    if (version := pinned[part.hash]) is None:
        return f"its part {part.name} is gone"
    if problem := version.caveat or {"draft": "a draft", "retired": "retired"}.get(version.state):
        return f"its part {part.name} is {problem}"
    return _caveat_from_parts(version, pinned)


def _format_step(step: Step) -> str:
    arguments = json.dumps(step.arguments, ensure_ascii=False) if step.arguments else None
    call = " ".join(filter(None, (step.tool, arguments)))
    return f"{step.text} ({call})" if call else step.text
