"""Merging the normalisation statistics of several ranks."""

import numpy as np
import pytest

from rl_zoo.envs.normalization import combine_statistics


def statistics_of(*batches):
    samples = np.concatenate(batches)
    return {
        "observations.mean": samples.mean(axis=0),
        "observations.var": samples.var(axis=0),
        "observations.count": np.array(float(len(samples))),
    }


@pytest.mark.parametrize("n_ranks", [1, 2, 5])
@pytest.mark.parametrize("n_shared", [1, 10_000])
def test_combined_statistics_count_every_sample_once(n_ranks, n_shared):
    rng = np.random.default_rng(0)
    shared = rng.normal(1000, 2, size=(n_shared, 3))
    batches = [rng.normal(1000 + rank, 1 + rank, size=(20 + rank, 3)) for rank in range(n_ranks)]

    combined = combine_statistics(statistics_of(shared), [statistics_of(shared, batch) for batch in batches])

    expected = statistics_of(shared, *batches)
    assert combined.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(combined[key], expected[key], rtol=1e-9)
