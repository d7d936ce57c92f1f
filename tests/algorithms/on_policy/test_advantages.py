import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.algorithms.on_policy.advantages import generalized_advantages


def by_definition(rewards, values, dones, last_value, gamma, gae_lambda):
    """One env: the discounted sum of TD errors up to the end of the episode."""
    after = [*values[1:], last_value]
    errors = [
        r + gamma * v_next * (not done) - v for r, v, v_next, done in zip(rewards, values, after, dones, strict=True)
    ]
    for start in range(len(rewards)):
        end = next((step + 1 for step in range(start, len(rewards)) if dones[step]), len(rewards))
        yield sum((gamma * gae_lambda) ** lag * error for lag, error in enumerate(errors[start:end]))


@given(st.integers(0, 2**32), st.integers(1, 20), st.integers(1, 4), st.floats(0, 1), st.floats(0, 1))
def test_equals_the_definition(seed, steps, envs, gamma, gae_lambda):
    random = np.random.default_rng(seed)
    rewards, values = random.normal(size=(2, steps, envs)).astype(np.float32)
    dones, last = random.random((steps, envs)) < 0.2, random.normal(size=envs).astype(np.float32)
    advantages = generalized_advantages(rewards, values, dones, last, gamma, gae_lambda)
    for env in range(envs):
        expected = list(by_definition(rewards[:, env], values[:, env], dones[:, env], last[env], gamma, gae_lambda))
        np.testing.assert_allclose(advantages[:, env], expected, atol=1e-4)
