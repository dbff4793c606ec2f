from functools import cache

import numpy as np
import pytest
from scipy import stats

from bethink.evaluation import scores


def paired(wins, losses, n):
    return [(True, False)] * wins + [(False, True)] * losses + [(True, True)] * (n - wins - losses)


@pytest.mark.parametrize(("hits", "n"), [(0, 1), (88, 100), (500, 500), (3, 7)])
def test_a_share_has_wilsons_interval(hits, n):
    found = scores.share([True] * hits + [False] * (n - hits))
    assert (found.low, found.high) == pytest.approx(
        stats.binomtest(hits, n).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(("wins", "losses"), [(0, 1), (5, 5), (14, 3), (2, 9), (1100, 1000)])
def test_mcnemars_test_is_exact(wins, losses):
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert scores.mcnemar(wins, losses) == pytest.approx(expected)


def test_two_systems_that_never_disagree_are_not_thereby_shown_to_be_equal():
    found = scores.difference(paired(0, 0, 100))
    assert (found.low, found.value, found.high) == pytest.approx((-0.037, 0, 0.037), abs=1e-3)
    assert scores.mcnemar(0, 0) == 1


def test_a_paired_interval_stays_within_what_is_possible():
    found = scores.difference(paired(5, 0, 5))
    assert 0 < found.low < found.value == found.high == 1


@pytest.mark.parametrize(("winning", "losing"), [(0.05, 0.05), (0.15, 0.04), (0.01, 0.3)])
def test_a_paired_interval_holds_the_truth_nineteen_times_in_twenty(winning, losing):
    chances = [winning, losing, 1 - winning - losing]
    draws = np.random.default_rng(1).multinomial(100, chances, size=4000).tolist()
    interval = cache(lambda wins, losses: scores.difference(paired(wins, losses, 100)))
    found = (interval(wins, losses) for wins, losses, _ in draws)
    assert 0.935 < np.mean([each.low <= winning - losing <= each.high for each in found]) < 0.975


def test_a_bootstrap_is_repeatable_and_near_the_textbook_interval():
    values = np.random.default_rng(2).normal(10, 2, 400).tolist()
    found = scores.mean(values)
    assert found == scores.mean(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, abs=0.03)


def test_a_ratio_keeps_its_pairs_together():
    found = scores.ratio([(size, 20 * size) for size in range(1, 50)])
    assert (found.low, found.value, found.high) == pytest.approx([0.05] * 3)
