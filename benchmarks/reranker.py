# mypy: disable-error-code="import-not-found"
"""Measure what a cross-encoder would add to recall, and what it would cost.

It needs `pip install sentence-transformers`.

The cross-encoder ms-marco-MiniLM-L6-v2 reads the best 40 passages, for every second question of
LoCoMo.
"""

import time
from collections import defaultdict
from functools import partial
from statistics import fmean, median

import numpy as np
from sentence_transformers import CrossEncoder

from benchmarks import datasets, workspace
from benchmarks.recall import is_complete
from bethink.retrieval.context.lines import Excerpt

_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
_BUDGETS = (250, 1000, 4000)
_READ = 40  # passages
_DAMPING = 10  # of reciprocal rank fusion
_EVERY = 2  # questions


class Reranker:
    def __init__(self) -> None:
        self._model = CrossEncoder(_MODEL)
        self._scores: dict[tuple[str, str], float] = {}

    def arrange(self, query: str, excerpts: list[Excerpt]) -> list[Excerpt]:
        """Its order is fused with the ranker's, which knows of speakers, dates and neighbours."""
        pairs = [(query, f"{each.message.speaker}: {each.text}") for each in excerpts[:_READ]]
        if new := [pair for pair in pairs if pair not in self._scores]:
            self._scores.update(zip(new, self._model.predict(new, batch_size=8), strict=True))
        ranks = np.argsort(np.argsort([-self._scores[pair] for pair in pairs]))
        fused = 1 / (_DAMPING + ranks) + 1 / (_DAMPING + np.arange(len(ranks)))
        return [excerpts[at] for at in np.argsort(-fused, kind="stable")] + excerpts[_READ:]


def main() -> None:
    arguments = workspace.parser(__doc__).parse_args()
    histories = datasets.load(arguments.data, ["locomo"])
    engine, reranker = workspace.filled(arguments.store, histories, with_vectors=True), Reranker()
    complete = defaultdict[tuple[str, int], list[bool]](list)
    seconds = defaultdict[tuple[str, int], list[float]](list)
    for history in histories:
        for question in [each for each in history.questions if each.evidence][::_EVERY]:
            ways = {"alone": None, "reranked": partial(reranker.arrange, question.text)}
            for name, arrange in ways.items():
                for budget in _BUDGETS:
                    request, start = (
                        workspace.request(engine, history, question),
                        time.perf_counter(),
                    )
                    context = engine.retriever.compose(request, budget, arrange).context
                    seconds[name, budget].append(time.perf_counter() - start)
                    complete[name, budget].append(is_complete(context, history, question))
    for (name, budget), outcomes in complete.items():
        print(f"{name}, complete@{budget}: {100 * fmean(outcomes):.1f} of {len(outcomes)}")
    alone, reranked = (median(seconds[name, _BUDGETS[0]]) for name in ("alone", "reranked"))
    print(f"{reranked / alone:.0f} times as long")
    engine.close()


if __name__ == "__main__":
    main()
