"""Measure how often a context holds all the evidence, and how well its sufficiency tells.

Cross-validation has five folds, split by history. AUROC is the probability that a question with an
answer gets a higher `sufficiency` than one without, at 4,000 tokens. The calibration error is the
mean gap between `sufficiency` and the share of complete contexts, over ten bins, both budgets and
all questions.
"""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, examples, workspace
from benchmarks.calibration import calibration_error
from benchmarks.datasets import History
from benchmarks.fit import fit
from bethink.evaluation.scores import quotes_evidence
from bethink.evaluation.suites import LabelledQuestion
from bethink.memory.engine import Engine
from bethink.retrieval.ranking import ranker
from bethink.retrieval.ranking.ranker import Weights
from bethink.retrieval.records import Context
from bethink.retrieval.retriever import Retriever

BUDGETS = (1000, 4000)


class Outcome(NamedTuple):
    budget: int
    is_answerable: bool
    is_complete: bool
    sufficiency: float


def is_complete(context: Context, history: History, question: LabelledQuestion) -> bool:
    needed = [each for each in history.messages if each.id in question.evidence]
    return bool(needed) and all(
        each.id in context.message_ids and quotes_evidence(context.text, each.text, question.answer)
        for each in needed
    )


def outcomes(engine: Engine, history: History, weights: Weights) -> Iterator[Outcome]:
    reader = Retriever(engine.database, engine.count_tokens, weights)
    for question in history.questions:
        for budget in BUDGETS:
            context = reader.recall(workspace.request(engine, history, question), budget)
            complete = is_complete(context, history, question)
            yield Outcome(budget, bool(question.evidence), complete, context.sufficiency)


def summary(found: list[Outcome]) -> str:
    complete = (
        fmean(each.is_complete for each in found if each.is_answerable and each.budget == budget)
        for budget in BUDGETS
    )
    largest = [each for each in found if each.budget == BUDGETS[-1]]
    answerable, not_so = (
        np.array([each.sufficiency for each in largest if each.is_answerable == kind])
        for kind in (True, False)
    )
    auroc = (np.sign(answerable[:, np.newaxis] - not_so).mean() + 1) / 2
    error = calibration_error([(each.sufficiency, each.is_complete) for each in found])
    return f"{' / '.join(f'{100 * each:.1f}' for each in complete)}, {100 * auroc:.0f}, {error:.2f}"


def main() -> None:
    arguments = workspace.parser(__doc__).parse_args()
    histories = datasets.load(arguments.data, datasets.SUITES)
    training = examples.varied(histories)
    print("complete@1000 / complete@4000, AUROC, calibration error", *datasets.SUITES, sep=" | ")
    for with_vectors, name in ranker.VARIANTS.items():
        engine = workspace.filled(arguments.store, training, with_vectors=with_vectors)
        given = examples.collect(engine, training)
        folds = range(datasets.FOLDS)
        rows = {
            "shipped weights": [ranker.load_weights(with_vectors)] * len(folds),
            "cross-validated": [fit([each for each in given if each.fold != k]) for k in folds],
        }
        for label, by_fold in rows.items():
            by_suite = defaultdict[str, list[Outcome]](list)
            for history in histories:
                by_suite[history.suite] += outcomes(engine, history, by_fold[history.fold])
            print(f"{name}, {label}", *map(summary, by_suite.values()), sep=" | ", flush=True)
        engine.close()


if __name__ == "__main__":
    main()
