"""How often `search` has the one right entry among its first few, out of a thousand."""

from collections.abc import Iterator, Sequence
from random import Random
from statistics import fmean

from benchmarks.axes import samples
from benchmarks.axes.samples import NOW, Question
from bethink import Memory

_DEPTHS = (1, 5, 10)


def measure(memory: Memory, random: Random, splits: Sequence[str]) -> Iterator[str]:
    facts, episodes = memory.scoped("facts"), memory.scoped("episodes")
    asked = {
        "semantic": (facts, samples.add_facts(facts, random)),
        "episodic": (episodes, samples.add_episodes(episodes)),
    }
    for name, (scope, questions) in asked.items():
        for split in splits:
            ranks = {each: _rank(scope, each) for each in questions if each.split == split}
            yield _row(f"{name}, {split}", list(ranks.values()))
            for kind in sorted({each.kind for each in ranks} - {name}):
                yield _row(f"  {kind}", [rank for each, rank in ranks.items() if each.kind == kind])


def _rank(memory: Memory, question: Question) -> int:
    found = [hit.message_id for hit in memory.search(question.text, k=max(_DEPTHS), now=NOW)]
    return found.index(question.answer) + 1 if question.answer in found else max(_DEPTHS) + 1


def _row(label: str, ranks: Sequence[int]) -> str:
    shares = (f"@{k} {fmean(rank <= k for rank in ranks):.3f}" for k in _DEPTHS)
    return f"{label}, {len(ranks)} questions: {'  '.join(shares)}"
