"""Claims about a run's results, registered before it starts."""

import hashlib
import math
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bethink.errors import InputError, at_place
from bethink.evaluation.intervals import Estimate
from bethink.evaluation.scores import Comparison
from bethink.importers import decoding
from bethink.importers.sources import Source

OURS = Path(__file__).with_name("longmemeval_s.toml")

_MEASURES = ("accuracy", "token_f1", "tokens")
_BOUNDS = ("at_least", "at_most")
_KEYS = ("text", "measure", "system", "against")
_FEWEST_TO_RESAMPLE = 30  # below this, a bootstrap's interval is too narrow


@dataclass(frozen=True)
class Hypothesis:
    text: str
    measure: str
    system: str
    against: str
    at_least: float | None = None
    at_most: float | None = None
    """In points of difference. For tokens, as a percentage of the other system's."""

    def allows(self, share: float) -> bool:
        percent = round(100 * share, 9)  # so that 2 in 100 is exactly 2 points
        low = -math.inf if self.at_least is None else self.at_least
        return low <= percent <= (math.inf if self.at_most is None else self.at_most)


@dataclass(frozen=True)
class Registered:
    hypotheses: list[Hypothesis]
    sha256: str

    @property
    def systems(self) -> set[str]:
        return {name for each in self.hypotheses for name in (each.system, each.against)}


@dataclass(frozen=True)
class Verdict:
    claim: Hypothesis
    verdict: Literal["CONFIRMED", "REFUTED", "UNTESTED"]
    estimate: Estimate | None
    settled: bool
    """False where the sample is too small: its interval reaches to the other verdict."""


def verdict(claim: Hypothesis, comparison: Comparison) -> Verdict:
    found: Estimate | None = getattr(comparison, claim.measure)
    if found is None:
        return Verdict(claim, "UNTESTED", None, False)
    settled = claim.allows(found.low) == claim.allows(found.high) and (
        claim.measure == "accuracy" or found.n >= _FEWEST_TO_RESAMPLE
    )
    return Verdict(claim, "CONFIRMED" if claim.allows(found.value) else "REFUTED", found, settled)


def read(path: Path) -> Registered:
    """The hash is of the text, so that it is the same whatever a checkout does to line ends."""
    with Source(path).open() as stream, at_place(str(path)):
        with decoding.opened(stream) as decoded:
            text = decoded.read()
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"this is not valid TOML ({error}). Mend it.") from error
    tables = document.get("claim")
    if document.keys() != {"claim"} or not isinstance(tables, list) or not tables:
        raise InputError(f"{path} is not a file of claims. Put each under a line [[claim]].")
    hypotheses = []
    for number, table in enumerate(tables, 1):
        with at_place(f"{path}, claim {number}"):
            hypotheses.append(_hypothesis(table if isinstance(table, Mapping) else {}))
    return Registered(hypotheses, hashlib.sha256(text.encode()).hexdigest())


def require_testable(claims: Registered, systems: Collection[str], suite: str) -> None:
    if absent := sorted(claims.systems - set(systems)):
        raise InputError(
            f"The claims are about {absent[0]}, which this run leaves out. "
            "Add it with --arm or --system."
        )
    if suite != "locomo" and any(each.measure == "token_f1" for each in claims.hypotheses):
        raise InputError("A claim is about token_f1, which only LoCoMo has. Use accuracy.")


def _hypothesis(table: Mapping[str, Any]) -> Hypothesis:
    if unknown := sorted(table.keys() - {*_KEYS, *_BOUNDS}):
        raise InputError(f"{unknown[0]!r} is no key. Use {', '.join(_KEYS + _BOUNDS)}.")
    for key in _KEYS:
        if not isinstance(table.get(key), str):
            raise InputError(f"{key} is missing. Give it as text in quotes.")
    if table["measure"] not in _MEASURES:
        raise InputError(f"{table['measure']!r} is no measure. Use one of {', '.join(_MEASURES)}.")
    match [table[key] for key in _BOUNDS if key in table]:
        case [int() | float() as bound] if not isinstance(bound, bool) and abs(bound) < math.inf:
            return Hypothesis(**table)
    raise InputError("it has no single bound. Give at_least or at_most, as a bare number.")
