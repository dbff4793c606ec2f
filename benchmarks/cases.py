"""Score the beliefs and dates that come of short, labelled conversations."""

import argparse
import json
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

from bethink import Memory

_LONGEST_VALUE = 6  # words
_WANTED = {"believes": (0.5, 1.0), "hedged": (0.25, 0.85)}


def is_met(memory: Memory, check: dict[str, Any], end: datetime) -> bool:
    [(verb, wanted)] = ((key, value) for key, value in check.items() if key != "as_of")
    if verb == "event":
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
    if verb == "doubts":
        return max((each.probability for each in fitting), default=0) < 0.5
    short = (each.probability for each in fitting if len(each.value.split()) <= _LONGEST_VALUE)
    least, most = _WANTED[verb]
    return least <= max(short, default=0) <= most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=Path(__file__).with_suffix(".jsonl"))
    passed, checks = defaultdict(list), defaultdict(list)
    with Memory(":memory:", encoder=None) as store:
        for line in parser.parse_args().file.read_text(encoding="utf-8").splitlines():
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
    for kind, outcomes in passed.items():
        print(f"{fmean(outcomes):6.1%}  {kind}")
    print(f"{fmean(each for some in passed.values() for each in some):6.1%}  of all cases pass")
    print(f"{fmean(checks[False]):6.1%}  of facts are found")
    print(f"{1 - fmean(checks[True]):6.1%}  of wrong beliefs are held")


if __name__ == "__main__":
    main()
