"""Score the beliefs and dates that come of short, labelled conversations.

A case passes when all its checks do: what must be believed, hedged or doubted, at the end or on an
earlier day, and when an event happened. A wrong belief is one that the case names as a trap, such
as a value that has ended or is someone else's. The held-out cases in `cases.jsonl` must not be read
while the extractor is being changed.
"""

import argparse
import json
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from bethink import Memory

CASES = Path(__file__).with_suffix(".jsonl")

_MAX_VALUE_WORDS = 6
_WANTED = {"believes": (0.5, 1.0), "hedged": (0.25, 0.85)}


class Scores(NamedTuple):
    """Shares from 0 to 1: of the cases that pass, and of the two kinds of check."""

    by_kind: dict[str, float]
    passed: float
    facts_found: float
    wrong_beliefs: float


def is_met(memory: Memory, check: dict[str, Any], end: datetime) -> bool:
    [(kind, wanted)] = ((key, value) for key, value in check.items() if key != "as_of")
    if kind == "event":
        spans = (
            (str(each.first_day), str(each.last_day))
            for each in memory.events()
            if each.first_day and wanted["mentions"] in each.quote.casefold()
        )
        return any(wanted["from"] <= first and last <= wanted["to"] for first, last in spans)
    held = memory.beliefs(wanted["entity"], as_of=check.get("as_of", end), min_probability=0)
    fitting = [
        each
        for each in held
        if each.attribute in wanted["attribute"] and wanted["value"] in each.value.casefold()
    ]
    if kind == "doubts":
        return max((each.probability for each in fitting), default=0) < 0.5
    short = (each.probability for each in fitting if len(each.value.split()) <= _MAX_VALUE_WORDS)
    least, most = _WANTED[kind]
    return least <= max(short, default=0) <= most


def score(file: Path = CASES) -> Scores:
    """Add each case's messages to a scope of its own, and run its checks."""
    passed, checks = defaultdict(list), defaultdict(list)
    with Memory(":memory:", encoder=None) as store:
        for line in file.read_text(encoding="utf-8").splitlines():
            case = json.loads(line)
            memory = store.scoped(case["id"])
            said = memory.add_many(
                {**each, "session": each["at"][:10]} for each in case["messages"]
            )
            met = [
                is_met(memory, each, said[-1].at + timedelta(hours=1)) for each in case["checks"]
            ]
            passed[case["kind"]].append(all(met))
            for check, outcome in zip(case["checks"], met, strict=True):
                checks["doubts" in check].append(outcome)
    return Scores(
        by_kind={kind: fmean(outcomes) for kind, outcomes in passed.items()},
        passed=fmean(each for some in passed.values() for each in some),
        facts_found=fmean(checks[False]),
        wrong_beliefs=1 - fmean(checks[True]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=CASES)
    scores = score(parser.parse_args().file)
    for kind, share in scores.by_kind.items():
        print(f"{share:6.1%}  {kind}")
    print(f"{scores.passed:6.1%}  of all cases pass")
    print(f"{scores.facts_found:6.1%}  of facts are found")
    print(f"{scores.wrong_beliefs:6.1%}  of wrong beliefs are held")


if __name__ == "__main__":
    main()
