"""A loaded agent that plays for long goes over to the CPU kernels, which changes only rounding."""

from unittest.mock import Mock

import numpy as np
import pytest

import rl_zoo
from rl_zoo.algorithms import late_kernels
from rl_zoo.algorithms.build import core_of

OBSERVATIONS = np.random.default_rng(0).normal(size=(6, 2, 3)).astype(np.float32)  # (steps, envs, features)


class OwnPpo(rl_zoo.PPO):
    pass


def play(model, deterministic, monkeypatch):
    """Return the actions, and how many steps of them came from SB3's `predict`."""
    monkeypatch.setattr(late_kernels, "STEPS_BEFORE_KERNELS", 2)
    monkeypatch.setattr(model, "predict", Mock(wraps=model.predict))
    predict = core_of(model).predictor(2, deterministic)
    actions = [predict(batch, np.zeros(2, bool)) for batch in OBSERVATIONS]
    return np.array(actions), model.predict.call_count


@pytest.mark.parametrize("algorithm", [rl_zoo.PPO, rl_zoo.SAC])
def test_the_kernels_take_over_with_the_same_actions(algorithm, monkeypatch):
    algorithm("MlpPolicy", "Pendulum-v1", seed=0, device="cpu").save("model")
    model = algorithm.load("model", device="cpu")
    expected = [model.predict(batch, deterministic=True)[0] for batch in OBSERVATIONS]
    actions, n_plain_steps = play(model, True, monkeypatch)
    assert n_plain_steps == 2
    np.testing.assert_allclose(actions, expected, atol=1e-5)


@pytest.mark.parametrize(("algorithm", "deterministic"), [(rl_zoo.PPO, False), (OwnPpo, True)])
def test_sampled_actions_and_a_users_class_stay_with_sb3(algorithm, deterministic, monkeypatch):
    model = algorithm("MlpPolicy", "Pendulum-v1", seed=0, device="cpu")
    assert play(model, deterministic, monkeypatch)[1] == len(OBSERVATIONS)
