"""Checks the report's statistics against values worked out by hand, and against scipy."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rl_zoo.workflows.reporting import statistics

env_scores = st.lists(st.integers(-5, 5), min_size=1, max_size=6).map(np.array)

TWO_ENVS = [np.array([0.0, 1, 2, 3]), np.array([10.0, 20])]


def test_the_margin_agrees_with_a_table_of_students_t():
    t_for_three_values = 4.303
    standard_error = (7 / 3) ** 0.5
    assert statistics.mean_and_margin([1, 2, 6]) == pytest.approx((3, t_for_three_values * standard_error), rel=1e-4)


def test_a_single_value_is_described_without_a_margin():
    assert statistics.describe_mean([5.0]) == "5.00"


def test_the_interquartile_mean_drops_whole_runs():
    scores = [np.array([0, 0.1, 0.2]), np.array([0.3, 0.9, 1])]
    assert statistics.interquartile_mean(scores) == pytest.approx(0.375)


def test_the_interquartile_mean_weighs_envs_with_unequal_counts_the_same():
    # The weights are 3/24 and 6/24, and of six runs, 4/24 go at each end. That leaves 2/24 of the 1 and of the 20.
    weighted_sum = 2 * 1 + 3 * 2 + 3 * 3 + 6 * 10 + 2 * 20
    assert statistics.interquartile_mean(TWO_ENVS) == pytest.approx(weighted_sum / 16)


def test_the_performance_profile_by_hand():
    thresholds = np.array([-1, 2, 10, 20])
    assert statistics.performance_profile(TWO_ENVS, thresholds).tolist() == [1, 0.625, 0.25, 0]


def test_the_probability_of_improvement_by_hand():
    # On the first env, there is one win and one tie among four runs. On the second, both runs win.
    other_method = [np.array([2.0]), np.array([0.0])]
    assert statistics.probability_of_improvement(TWO_ENVS, other_method) == (1.5 / 4 + 1) / 2


@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(-5, 5)))
def test_the_interquartile_mean_is_rliables_trimmed_mean(scores):
    expected = scipy.stats.trim_mean(scores, 0.25, axis=None)
    assert statistics.interquartile_mean(list(scores)) == pytest.approx(expected)


@given(env_scores, env_scores)
def test_the_probability_of_improvement_is_mann_whitneys(x, y):
    expected = scipy.stats.mannwhitneyu(x, y).statistic / len(x) / len(y)
    assert statistics.probability_of_improvement([x], [y]) == pytest.approx(expected)


def test_the_bootstrap_agrees_with_scipys():
    def trimmed_mean(*scores, axis):
        return scipy.stats.trim_mean(np.concatenate(scores, axis), 0.25, axis)

    env_means = [[0], [1], [9], [2]]
    scores = list(np.random.default_rng(1).normal(env_means, scale=1, size=(4, 10)))
    expected = scipy.stats.bootstrap(scores, trimmed_mean, method="percentile", rng=1).confidence_interval
    estimate = statistics.bootstrap(statistics.interquartile_mean, scores)
    assert (estimate.low, estimate.high) == pytest.approx(expected, abs=0.03)


def test_the_bootstrap_resamples_within_each_env():
    constant_on_each_env = [np.zeros(3), np.ones(3)]
    assert statistics.bootstrap(statistics.interquartile_mean, constant_on_each_env) == pytest.approx((0.5, 0.5, 0.5))


def test_an_env_with_a_single_run_leaves_no_interval():
    estimate = statistics.bootstrap(statistics.interquartile_mean, [np.zeros(3), np.ones(1)])
    assert (estimate.low, estimate.high) == (None, None)
