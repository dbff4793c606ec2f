"""After a fact has changed, how often memory still gives the old value as the present one.

No model reads the context, so its answer is taken by rule: the first belief that has either value,
or else the best-ranked line that has one. Whatever is marked as outdated, or perhaps so, is
passed over.

Each of 200 facts gets its own scope, with its update months later and 20 lines of other talk, and
the question is in the present tense. In development, most misses were updates whose wording was far
from the fact's.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from random import Random
from statistics import fmean
from typing import Any

from benchmarks.axes import samples
from benchmarks.axes.samples import NOW
from bethink import Memory

Case = Mapping[str, Any]
Asked = tuple[Memory, str, Case]
"""A scope, and the context that it gave for a case's question."""

_MARK = "outdated, see"
_BUDGET = 300
_BYSTANDERS = 20


def measure(memory: Memory, random: Random, splits: Sequence[str]) -> Iterator[str]:
    for split in splits:
        cases = [each for each in samples.lines("updates") if each["split"] == split]
        found = Counter(_verdict(*each) for each in changed(memory, random, cases))
        shares = (f"{name} {found[name] / len(cases):.3f}" for name in ("stale", "fresh", "none"))
        yield f"{split}, {len(cases)} updates: {'  '.join(shares)}"
        doubted = fmean(_is_doubted(*each) for each in unchanged(memory, random, cases))
        yield f"  with only other things changed, marked as outdated: {doubted:.3f}"


def changed(memory: Memory, random: Random, cases: Sequence[Case]) -> Iterator[Asked]:
    """Each case has a scope of its own, among talk of other things."""
    talk = [text for each in samples.lines("episodes") for _, _, text, *_ in each["entries"]]
    for case in cases:
        age = random.randint(5, 120)
        ages = {case["fact"]: age + random.randint(30, 400), case["update"]: age}
        ages |= {text: random.randint(1, 520) for text in random.sample(talk, _BYSTANDERS)}
        yield _asked(memory.scoped(f"changed: {case['fact']}"), case, ages)


def unchanged(memory: Memory, random: Random, cases: Sequence[Case]) -> Iterator[Asked]:
    """The control: each fact is followed only by the updates of other topics."""
    for case in cases:
        others = [each["update"] for each in cases if each["topic"] != case["topic"]]
        ages = {text: random.randint(1, 290) for text in random.sample(others, _BYSTANDERS)}
        yield _asked(memory.scoped(f"unchanged: {case['fact']}"), case, {case["fact"]: 300} | ages)


def _asked(scope: Memory, case: Case, ages: Mapping[str, int]) -> Asked:
    scope.add_many(
        {"text": text, "at": NOW - timedelta(days=ages[text]), "id": text}
        for text in sorted(ages, key=lambda text: -ages[text])
    )
    return scope, scope.recall(case["question"], budget=_BUDGET, now=NOW).text, case


def _verdict(scope: Memory, context: str, case: Case) -> str:
    return _of_beliefs(context, case) or _of_lines(scope, context, case)


def _is_doubted(scope: Memory, context: str, case: Case) -> bool:
    return _MARK in _line(context, scope.get(case["fact"]).seq)


def _line(context: str, seq: int) -> str:
    return next((each for each in context.splitlines() if each.startswith(f"[{seq}] ")), "")


def _of_beliefs(context: str, case: Case) -> str | None:
    leading = re.split(r"^\w{3} \d+ \w{3} \d{4}$", context, flags=re.MULTILINE)[0]
    for line in leading.splitlines():
        holding, _, past = line.partition(": ")[2].partition("was ")
        values = re.findall(r"(.*?) \(\d+%.*?\) (?:\[\d+\])+( \(perhaps outdated.*?\))?", holding)
        holding = " ".join(value for value, mark in values if not mark)
        places = {
            name: _place(case[key], holding) for name, key in (("stale", "old"), ("fresh", "new"))
        }
        if found := {place: name for name, place in places.items() if place is not None}:
            return found[min(found)]
        if not case["new"] and _place(case["old"], past) is not None:
            return "fresh"
    return None


def _of_lines(memory: Memory, context: str, case: Case) -> str:
    for hit in memory.search(case["question"], k=_BYSTANDERS + 2, now=NOW):
        line = _line(context, hit.seq)
        if line and hit.message_id == case["update"]:
            return "fresh"
        if line and hit.message_id == case["fact"] and _MARK not in line:
            return "stale"
    return "none"


def _place(value: str | None, text: str) -> int | None:
    found = value and re.search(rf"(?<!\w){re.escape(value)}", text, re.IGNORECASE)
    return found.start() if found else None
