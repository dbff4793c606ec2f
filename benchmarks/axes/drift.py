"""After a fact has changed, how often memory still gives the old value as the present one.

No model reads the context, so its answer is taken by rule: the first belief that has either value,
or else the best-ranked line that has one and is not marked as outdated.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from random import Random
from typing import Any

from benchmarks.axes import samples
from benchmarks.axes.samples import NOW
from bethink import Memory

_BUDGET = 300
_BYSTANDERS = 20


def measure(memory: Memory, random: Random, splits: Sequence[str]) -> Iterator[str]:
    for split in splits:
        found = Counter(verdict for _, verdict, _ in verdicts(memory, random, split))
        shares = (
            f"{name} {found[name] / found.total():.3f}" for name in ("stale", "fresh", "none")
        )
        yield f"{split}, {found.total()} updates: {'  '.join(shares)}"


def verdicts(memory: Memory, random: Random, split: str) -> Iterator[tuple[Any, str, str]]:
    """Each case has a scope of its own, among talk of other things."""
    talk = [text for each in samples.lines("episodes") for _, _, text, *_ in each["entries"]]
    for number, case in enumerate(samples.lines("updates")):
        if case["split"] == split:
            scope = memory.scoped(f"update {number}")
            changed = random.randint(5, 120)
            ages = {case["fact"]: changed + random.randint(30, 400), case["update"]: changed}
            ages |= {text: random.randint(1, 520) for text in random.sample(talk, _BYSTANDERS)}
            scope.add_many(
                {"text": text, "at": NOW - timedelta(days=ages[text]), "id": text}
                for text in sorted(ages, key=lambda text: -ages[text])
            )
            context = scope.recall(case["question"], budget=_BUDGET, now=NOW).text
            yield case, _of_beliefs(context, case) or _of_lines(scope, context, case), context


def _of_beliefs(context: str, case: Mapping[str, Any]) -> str | None:
    leading = re.split(r"^\w{3} \d+ \w{3} \d{4}$", context, flags=re.MULTILINE)[0]
    for line in leading.splitlines():
        holding, _, past = line.partition(": ")[2].partition("was ")
        holding = re.sub(r"\(\d+%.*?\)|\[\d+\]", "", holding)
        places = {
            name: _place(case[key], holding) for name, key in (("stale", "old"), ("fresh", "new"))
        }
        if found := {place: name for name, place in places.items() if place is not None}:
            return found[min(found)]
        if not case["new"] and _place(case["old"], past) is not None:
            return "fresh"
    return None


def _of_lines(memory: Memory, context: str, case: Mapping[str, Any]) -> str:
    for hit in memory.search(case["question"], k=_BYSTANDERS + 2, now=NOW):
        line = next((each for each in context.splitlines() if each.startswith(f"[{hit.seq}] ")), "")
        if line and hit.message_id == case["update"]:
            return "fresh"
        if line and hit.message_id == case["fact"] and "outdated, see" not in line:
            return "stale"
    return "none"


def _place(value: str | None, text: str) -> int | None:
    found = value and re.search(rf"(?<!\w){re.escape(value)}", text, re.IGNORECASE)
    return found.start() if found else None
