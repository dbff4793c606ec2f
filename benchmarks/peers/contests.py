"""Which systems meet on which histories.

LongMemEval_S is left out because each question has its own history, which takes a peer minutes to
embed, and because BM25 did worse there without the assistant's messages. Rerankers run only on the
shortest history, because one takes about two seconds a question on one core.
"""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchmarks import datasets
from bethink.evaluation.suites import LabelledHistory

BUDGETS = (250, 500, 1000, 2000, 4000)


@dataclass(frozen=True)
class Contest:
    title: str
    suite: str
    size: int
    """How many histories. The peers embed each for themselves, which takes most of the time."""
    systems: tuple[str, ...] = ("bethink", "mem0", "mempalace", "hindsight", "bm25", "chunk_rag")

    def histories(self, data: Path) -> list[LabelledHistory]:
        return _histories(data, self.suite)[: self.size]


LOCOMO = Contest("LoCoMo", "locomo", 5)
RERANKERS = Contest(
    "LoCoMo's shortest history",
    "locomo",
    1,  # a reranker takes seconds over each question
    ("bethink", "mem0", "mem0_reranking", "hindsight", "hindsight_reranking"),
)
CONTESTS = (LOCOMO, RERANKERS, Contest("BEAM 100K", "beam", 10))


@cache
def _histories(data: Path, suite: str) -> list[LabelledHistory]:
    """With only the questions that have evidence, and the shortest first."""
    histories = []
    for each in datasets.load(data, [suite]):
        asked = [question for question in each.questions if question.evidence]
        named = [replace(q, id=q.id or f"{each.name}/{n}") for n, q in enumerate(asked, 1)]
        if named:
            histories.append(LabelledHistory(suite, each.name, each.messages, named))
    return sorted(histories, key=lambda history: len(history.messages))
