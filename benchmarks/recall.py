"""Measure how often a context holds all the evidence that a question needs."""

from collections import defaultdict
from statistics import fmean

from benchmarks import datasets, examples, workspace
from benchmarks.datasets import History
from benchmarks.fit import fit
from bethink.engine import Engine
from bethink.evaluation.evidence import holds
from bethink.working import ranker
from bethink.working.ranker import Weights
from bethink.working.reader import Reader

_BUDGETS = (1000, 4000)


def measure(engine: Engine, histories: list[History], by_fold: list[Weights]) -> list[str]:
    """A cell for each suite: the percentages of complete contexts, by budget."""
    complete: dict[str, dict[int, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for history in histories:
        reader = Reader(
            engine.database, engine.embedder, engine.count, engine.extract, by_fold[history.fold]
        )
        texts = {message.id: message.text for message in history.messages}
        for question in (each for each in history.questions if each.evidence):
            for budget in _BUDGETS:
                context = reader.recall(workspace.request(history, question), budget)
                complete[history.suite][budget].append(
                    question.evidence <= set(context.message_ids)
                    and all(
                        holds(context.text, texts[id], question.answer) for id in question.evidence
                    )
                )
    return [
        " / ".join(f"{100 * fmean(outcomes):.1f}" for outcomes in by_budget.values())
        for by_budget in complete.values()
    ]


def main() -> None:
    arguments = workspace.parser(__doc__).parse_args()
    histories = datasets.load(arguments.data, datasets.SUITES)
    training = examples.with_notes(histories)
    print("complete@1000 / complete@4000", *datasets.SUITES, sep=" | ")
    for with_vectors, name in ranker.VARIANTS.items():
        engine = workspace.filled(arguments.store, training, with_vectors=with_vectors)
        given = examples.collect(engine, training)
        folds = range(datasets.FOLDS)
        rows = {
            "shipped weights": [ranker.shipped(with_vectors)] * len(folds),
            "cross-validated": [fit([each for each in given if each.fold != k]) for k in folds],
        }
        for label, weights in rows.items():
            print(f"{name}, {label}", *measure(engine, histories, weights), sep=" | ", flush=True)
        engine.close()


if __name__ == "__main__":
    main()
