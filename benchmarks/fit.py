"""Fit the ranker, and write its weights into the package.

The ranking weights minimise a softmax loss in which each evidence message competes with all the
passages that are not evidence, and a weight on a match may not be negative. One logistic regression
then estimates whether a scope holds an answer at all, which scales `score`; another estimates
whether a context holds all of it, and their product is `sufficiency`.
"""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks import datasets, examples, workspace
from benchmarks.datasets import History
from benchmarks.examples import Example
from bethink.evaluation import suites
from bethink.retrieval.index.arrays import Bools, Floats
from bethink.retrieval.ranking import ranker
from bethink.retrieval.ranking.ranker import Ranking, Weights

_PENALTY = 3e-4  # on the squares of the weights
_ROOM = 12  # a context has room for many rivals, so it costs little to rank under a few
_ANSWERED = 0.8  # the share of queries that are taken to have an answer
_BUDGETS = (250, 1000, 4000)


def fit(given: list[Example]) -> Weights:
    ranking = _ranking([each for each in given if any(map(len, each.evidence))])
    unfinished = Weights(ranking, {}, {})
    answer_signs, whole_signs, is_whole, weights = [], [], [], []
    for each in given:
        ranked = Ranking(each.signals, each.query, unfinished)
        answer_signs.append(ranked.answer_features())
        for budget in _BUDGETS if each.evidence else ():
            if len(shown := ranked.select_by_odds_per_token(budget)[0]) < len(each.signals):
                whole_signs.append(ranker.completeness_features(ranked.scores, shown))
                is_whole.append(all(np.isin(group, shown).any() for group in each.evidence))
                weights.append(each.weight)
    is_answered = np.array([bool(each.evidence) for each in given])
    shares = np.array([each.weight for each in given])
    for kind, share in ((is_answered, _ANSWERED), (~is_answered, 1 - _ANSWERED)):
        shares[kind] *= share / shares[kind].sum()
    return Weights(
        ranking,
        answerable=_logistic(answer_signs, is_answered, shares),
        whole=_logistic(whole_signs, np.array(is_whole), np.array(weights) / sum(weights)),
    )


def _ranking(given: list[Example]) -> dict[str, float]:
    """A softmax, in which each message of the evidence competes with all that is not evidence."""
    matches = list(ranker.match_features(given[0].signals))
    names = matches + list(ranker.trait_features(given[0].signals, given[0].query))
    tables = [ranker.all_features(each.signals, each.query) for each in given]
    x = np.concatenate([np.array(list(table.values()), np.float32).T for table in tables])
    sizes = np.array([len(each.signals) for each in given])
    question_of = np.repeat(np.arange(len(given)), sizes)
    starts = sizes.cumsum() - sizes
    groups = [
        (starts[number] + group, number, each.weight / len(each.evidence) ** 0.25)
        for number, each in enumerate(given)
        for group in each.evidence
        if len(group)
    ]
    rows, asked, importance = zip(*groups, strict=True)
    members, questions = np.concatenate(rows), np.array(asked)
    group_of = np.repeat(np.arange(len(rows)), [len(group) for group in rows])
    shares = np.array(importance) / sum(importance)

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = np.exp((x @ weights.astype(np.float32)).astype(float))
        own = odds[members]
        odds[members] = 0
        odds /= _ROOM
        good = np.bincount(group_of, own)
        total = good + np.bincount(question_of, odds)[questions]
        slope = odds * np.bincount(questions, shares / total, len(given))[question_of]
        slope[members] = own * (shares / total - shares / good)[group_of]
        value = shares @ np.log(total / good) + _PENALTY * (weights @ weights)
        return float(value), slope.astype(np.float32) @ x + 2 * _PENALTY * weights

    bounds = [(0 if name in matches else -10, 10) for name in names]
    best = minimize(loss, np.zeros(len(names)), jac=True, method="L-BFGS-B", bounds=bounds)
    return dict(zip(names, best.x.round(3).tolist(), strict=True))


def _logistic(signs: list[dict[str, float]], y: Bools, shares: Floats) -> dict[str, float]:
    x = np.array([list(row.values()) for row in signs])

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = x @ weights
        value = shares @ (np.logaddexp(0, odds) - y * odds) + _PENALTY * (weights @ weights)
        return float(value), (shares * (expit(odds) - y)) @ x + 2 * _PENALTY * weights

    best = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B")
    return dict(zip(signs[0], best.x.round(3).tolist(), strict=True))


def name_histories(histories: list[History]) -> None:
    """So that an evaluation can leave out what the weights were fitted on."""
    names = {
        suite: sorted(h.name for h in histories if h.suite == suite)
        for suite in suites.SUITE_PARSERS
    }
    suites.FITTED_HISTORIES_PATH.write_text(json.dumps(names, indent=2) + "\n", encoding="utf-8")


def main() -> None:
    arguments = workspace.parser(__doc__).parse_args()
    histories = examples.varied(datasets.load(arguments.data, datasets.SUITES))
    fitted = {}
    for with_vectors, name in ranker.VARIANTS.items():
        engine = workspace.filled(arguments.store, histories, with_vectors=with_vectors)
        fitted[name] = asdict(fit(examples.collect(engine, histories)))
        engine.close()
    path = Path(ranker.__file__).with_name("weights.json")
    path.write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")
    name_histories(histories)
    print(f"Wrote {path} and {suites.FITTED_HISTORIES_PATH}")


if __name__ == "__main__":
    main()
