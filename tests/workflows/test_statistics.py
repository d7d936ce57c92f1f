"""Checks the report's statistics against values worked out by hand, and against scipy."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.workflows.reporting import statistics

env_scores = st.lists(st.integers(-5, 5), min_size=1, max_size=6).map(np.array)

TWO_ENVS = [np.array([0.0, 1, 2, 3]), np.array([10.0, 20])]


def test_the_margin_agrees_with_a_table_of_students_t():
    t_for_three_values = 4.303
    standard_error = (7 / 3) ** 0.5
    assert statistics.mean_and_margin([1, 2, 6]) == pytest.approx((3, t_for_three_values * standard_error), rel=1e-4)


def test_a_single_value_is_described_without_a_margin():
    assert statistics.describe_mean([5.0]) == "5.00"


def test_the_interquartile_mean_by_hand():
    # The weights are 1/8 and 1/4, so the middle half is 2 and 3 with an eighth each, and 10 with a quarter.
    assert statistics.interquartile_mean(TWO_ENVS) == pytest.approx(6.25)


def test_the_performance_profile_by_hand():
    thresholds = np.array([-1, 2, 10, 20])
    assert statistics.performance_profile(TWO_ENVS, thresholds).tolist() == [1, 0.625, 0.25, 0]


def test_the_probability_of_improvement_by_hand():
    # On the first env, there is one win and one tie among four runs. On the second, both runs win.
    other_method = [np.array([2.0]), np.array([0.0])]
    assert statistics.probability_of_improvement(TWO_ENVS, other_method) == (1.5 / 4 + 1) / 2


@given(st.lists(env_scores, min_size=1, max_size=4))
def test_the_interquartile_mean_is_a_trimmed_mean_of_runs_repeated_to_equal_counts(scores):
    repeated = np.concatenate([runs.repeat(240 // len(runs)) for runs in scores])
    assert statistics.interquartile_mean(scores) == pytest.approx(scipy.stats.trim_mean(repeated, 0.25))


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
