"""Measure the date resolver on the English cases of Microsoft's Recognizers-Text.

Every date and date-range result counts. One that its authors leave unresolved counts as wrong.
A mention answers a result when their spans overlap, and either of its readings may match any of
the result's values. Odd-numbered inputs, counting from 0, are held out: never develop on them.

Strict: the same days, their range's end read as exclusive. An open range needs the same kind of
bound, and the same day at its one end.
Lenient: also our span, if it holds their single day and is no wider than the vaguest unit in their
words; their end read as inclusive; and ends that each differ by one day at most.

The data is `dates-english.json`. Most misses are forms that the resolver leaves out because they
are rare in chat or easily mistaken, such as week numbers, business days and a bare "11/20", or
other conventions for "early" and "late".
"""

import argparse
import json
import time
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from bethink.nlp.dates import DateMention, Days, find_dates

_KINDS = ("datetimeV2.date", "datetimeV2.daterange")
_DAY = timedelta(1)
_ANY_DAY = "2016-11-07"  # for the few inputs that give no reference time, and need none
_WIDTHS = {"year": 366, "month": 31, "week": 7, "fortnight": 7}

Record = dict[str, Any]


def _day(value: Record, key: str) -> date | None:
    """Theirs may be missing, or "not resolved"."""
    spelling = value.get(key, "")
    return date.fromisoformat(spelling[:10]) if spelling[:1].isdigit() else None


def _grade(ours: Days, bound: str | None, value: Record, words: str) -> tuple[bool, bool]:
    """Strictly, and leniently."""
    single, start, end = (_day(value, key) for key in ("value", "start", "end"))
    after = ours.last + _DAY
    if single:
        widest = max((days for unit, days in _WIDTHS.items() if unit in words), default=1)
        holds = ours.first <= single <= ours.last and (after - ours.first).days <= widest
        return ours == (single, single), holds
    if start and end:
        near = abs(ours.first - start) <= _DAY and abs(after - end) <= _DAY
        return (ours.first, after) == (start, end), near or _is_inclusive(ours, start, end)
    if start:
        edge = {"since": ours.first, "after": after}.get(bound or "")
    else:
        edge = {"before": ours.first, "until": after}.get(bound or "")
    theirs = start or end
    if edge is None or theirs is None:
        return False, False
    return edge == theirs, abs(edge - theirs) <= _DAY


def _is_inclusive(ours: Days, start: date, end: date) -> bool:
    """They end "2014 to 2018" as 2018 begins, and "May to July" as July does."""
    last_month = ours.last.replace(day=1)
    ends = [last_month] if (ours.last + _DAY).day == 1 else []
    if (ours.last.month, ours.last.day) == (12, 31):
        ends.append(last_month.replace(month=1))
    return ours.first == start and end in ends


def grades(result: Record, found: list[DateMention]) -> Iterator[tuple[bool, bool]]:
    for mention in found:
        if mention.start <= result["End"] and result["Start"] < mention.end:
            for value in (result["Resolution"] or {}).get("values", []):
                for days in (mention.past, mention.future):
                    yield _grade(days, mention.bound, value, result["Text"])


def resolve(case: Record) -> list[DateMention]:
    today = case.get("Context", {}).get("ReferenceDateTime", _ANY_DAY)
    return find_dates(
        case["Input"], date.fromisoformat(today[:10]), "mdy"
    )  # the cases are American


def measure(cases: list[Record]) -> list[str]:
    """A cell for each kind, and one for false alarms."""
    outcomes: dict[str, list[tuple[bool, bool]]] = {kind: [] for kind in _KINDS}
    for case in cases:
        found = resolve(case)
        for result in case["Results"]:
            if (kind := result.get("TypeName", result.get("Typename"))) in outcomes:
                given = list(grades(result, found))
                outcomes[kind].append((any(each[0] for each in given), any(map(any, given))))
    cells = []
    for rows in outcomes.values():
        strict, lenient = (100 * sum(column) / len(rows) for column in zip(*rows, strict=True))
        cells.append(f"{strict:.1f} / {lenient:.1f} of {len(rows)}")
    empty = [case for case in cases if not case["Results"]]
    return [*cells, f"{sum(bool(resolve(case)) for case in empty)} of {len(empty)}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with dates-english.json")
    path = parser.parse_args().data / "dates-english.json"
    if not path.exists():
        raise SystemExit(f"{path} is missing. See docs/benchmarks.md.")
    cases = json.loads(path.read_text(encoding="utf-8-sig"))
    print("strict / lenient", *_KINDS, "false alarms", sep=" | ")
    for label, part in {"development": cases[::2], "held out": cases[1::2], "all": cases}.items():
        print(label, *measure(part), sep=" | ")
    start = time.perf_counter()
    for case in cases:
        resolve(case)
    print(f"{1e6 * (time.perf_counter() - start) / len(cases):.0f} microseconds an input")


if __name__ == "__main__":
    main()
