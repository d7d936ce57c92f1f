"""Against values worked out by hand, and against scipy."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.workflows.reporting import statistics

runs = st.lists(st.integers(-5, 5), min_size=1, max_size=6).map(np.array)


def test_an_interval_from_a_table_of_students_t():
    assert statistics.mean_and_margin([1, 2, 6]) == pytest.approx((3, 4.303 * (7 / 3) ** 0.5), rel=1e-4)
    assert statistics.describe_mean([5.0]) == "5.00"


def test_by_hand():
    scores = [np.array([0.0, 1, 2, 3]), np.array([10.0, 20])]
    # Weights of 1/8 and 1/4, so the middle half is 2 and 3 with an eighth each, and 10 with a quarter.
    assert statistics.interquartile_mean(scores) == pytest.approx(6.25)
    assert statistics.performance_profile(scores, np.array([-1, 2, 10, 20])).tolist() == [1, 0.625, 0.25, 0]
    assert statistics.probability_of_improvement(scores, [np.array([2.0]), np.array([0.0])]) == (3 / 8 + 1) / 2


@given(st.lists(runs, min_size=1, max_size=4))
def test_the_interquartile_mean_is_a_trimmed_mean_of_runs_repeated_to_equal_counts(scores):
    repeated = np.concatenate([own.repeat(240 // len(own)) for own in scores])
    assert statistics.interquartile_mean(scores) == pytest.approx(scipy.stats.trim_mean(repeated, 0.25))


@given(runs, runs)
def test_the_probability_of_improvement_is_mann_whitneys(one, other):
    expected = scipy.stats.mannwhitneyu(one, other).statistic / len(one) / len(other)
    assert statistics.probability_of_improvement([one], [other]) == pytest.approx(expected)


def test_the_bootstrap_is_stratified():
    scores = list(np.random.default_rng(1).normal([[0], [1], [9], [2]], 1, (4, 10)))
    expected = scipy.stats.bootstrap(
        scores,
        lambda *own, axis: scipy.stats.trim_mean(np.concatenate(own, axis), 0.25, axis),
        method="percentile",
        rng=1,
    ).confidence_interval
    assert statistics.with_interval(statistics.interquartile_mean, scores)[1:] == pytest.approx(expected, abs=0.03)
    constant = [np.zeros(3), np.ones(3)]
    assert statistics.with_interval(statistics.interquartile_mean, constant) == pytest.approx((0.5, 0.5, 0.5))
    assert statistics.with_interval(statistics.interquartile_mean, [np.zeros(3), np.ones(1)])[1:] == (None, None)
