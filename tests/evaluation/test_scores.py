from datetime import UTC, datetime
from functools import cache

import numpy as np
import pytest
from scipy import stats

from bethink.evaluation import scores
from bethink.evaluation.files import QuestionRecord
from bethink.evaluation.plan import BUILTIN_CLAIMS_PATH, read_claims_file
from bethink.evaluation.suites import LabelledQuestion


def paired(wins, losses, n):
    return [(True, False)] * wins + [(False, True)] * losses + [(True, True)] * (n - wins - losses)


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (88, 100), (500, 500), (3, 7)])
def test_a_share_has_wilsons_interval(hits, n):
    found = scores.estimate_proportion([True] * hits + [False] * (n - hits))
    assert (found.low, found.high) == pytest.approx(
        stats.binomtest(hits, n).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(("wins", "losses"), [(0, 1), (5, 5), (14, 3), (2, 9), (1100, 1000)])
def test_mcnemars_test_is_exact(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert scores.mcnemar_p_value(wins, losses) == pytest.approx(expected)


def test_two_systems_that_never_disagree_are_not_thereby_shown_to_be_equal():
    found = scores.estimate_difference(paired(0, 0, 100))
    assert (found.low, found.value, found.high) == pytest.approx((-0.037, 0, 0.037), abs=1e-3)
    assert scores.mcnemar_p_value(0, 0) == 1


def test_a_paired_interval_stays_within_what_is_possible():
    found = scores.estimate_difference(paired(5, 0, 5))
    assert 0 < found.low < found.value == found.high == 1


@pytest.mark.parametrize(("winning", "losing"), [(0.05, 0.05), (0.15, 0.04), (0.01, 0.3)])
def test_a_paired_interval_holds_the_truth_nineteen_times_in_twenty(winning, losing):
    chances = [winning, losing, 1 - winning - losing]
    draws = np.random.default_rng(1).multinomial(100, chances, size=4000).tolist()
    interval = cache(lambda wins, losses: scores.estimate_difference(paired(wins, losses, 100)))
    found = (interval(wins, losses) for wins, losses, _ in draws)
    assert 0.935 < np.mean([each.low <= winning - losing <= each.high for each in found]) < 0.975


def test_a_bootstrap_is_repeatable_and_near_the_textbook_interval():
    values = np.random.default_rng(2).normal(10, 2, 400).tolist()
    found = scores.estimate_mean(values)
    assert found == scores.estimate_mean(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=0.03)


def test_a_ratio_keeps_its_pairs_together():
    found = scores.estimate_ratio([(size, 20 * size) for size in range(1, 50)])
    assert (found.low, found.value, found.high) == pytest.approx([0.05] * 3)


def records(wrong, n, tokens):
    same = {"system": "s", "budget": 1, "history": "h", "category": "c", "answerable": True}
    same |= {"question": "?", "reference": "!", "tokens": tokens}
    return [QuestionRecord(question_id=str(k), judged_correct=k >= wrong, **same) for k in range(n)]


@pytest.mark.parametrize(
    ("behind", "n", "verdict", "settled"),
    [
        (2, 100, "CONFIRMED", False),
        (3, 100, "REFUTED", False),
        (0, 100, "CONFIRMED", False),
        (0, 500, "CONFIRMED", True),
        (20, 100, "REFUTED", True),
    ],
)
def test_a_verdict_follows_the_estimate_and_a_warning_its_interval(behind, n, verdict, settled):
    parity = read_claims_file(BUILTIN_CLAIMS_PATH).hypotheses[0]
    found = scores.check_hypothesis(
        parity, scores.compare_systems(records(behind, n, 1), records(0, n, 1))
    )
    assert (found.verdict, found.settled) == (verdict, settled)


@pytest.mark.parametrize(
    ("tokens", "n", "verdict", "settled"),
    [
        (50, 40, "CONFIRMED", True),
        (51, 40, "REFUTED", True),
        (10, 3, "CONFIRMED", False),
        (None, 40, "UNTESTED", False),
    ],
)
def test_tokens_are_claimed_as_a_share_of_the_other_systems(tokens, n, verdict, settled):
    cost = read_claims_file(BUILTIN_CLAIMS_PATH).hypotheses[1]
    found = scores.check_hypothesis(
        cost, scores.compare_systems(records(0, n, tokens), records(0, n, 1000))
    )
    assert (found.verdict, found.settled) == (verdict, settled)


@pytest.mark.parametrize(
    ("category", "reference", "answer", "expected"),
    [
        ("single-hop", "The adoption agencies", "an Adoption agency!", 1),
        ("single-hop", "running and painting", "runs", 2 / 3),
        ("single-hop", "red, blue", "red", 2 / 3),
        ("multi-hop", "red, blue", "red", 1 / 2),
        ("multi-hop", "red, blue", "green, blue, red", 1),
        ("open-domain", "Yes; she likes books", "yes", 1),
        ("temporal", "7 May 2023", "May 8, 2023", 2 / 3),
        ("temporal", "7 May 2023", None, 0),
        ("temporal", "the", "a", 0),
        ("adversarial", "", None, 1),
        ("adversarial", "", "Not mentioned.", 1),
        ("adversarial", "", "A cat", 0),
    ],
)
def test_token_f1_follows_locomos_rules(category, reference, answer, expected):
    kind = {"category": category, "answerable": category != "adversarial"}
    question = LabelledQuestion("?", datetime.now(UTC), frozenset(), reference, **kind)
    assert scores.token_f1(question, answer) == pytest.approx(expected)
