import numpy as np
import pytest
import torch
import toys
from stable_baselines3.common.vec_env import VecEnvWrapper

import rl_zoo
from rl_zoo import api
from rl_zoo.envs import factory
from rl_zoo.envs.factory import make_env


def test_order_of_wrapping(spec_of):
    spec = spec_of(
        "--env Noise-v0 --env-kwargs observations:image -params frame_stack:2 normalize:dict(norm_obs=False) gamma:0.7 "
        "env_wrapper:rl_zoo3.wrappers.FrameSkip vec_env_wrapper:stable_baselines3.common.vec_env.VecCheckNan"
    )
    env = outer = make_env(spec.training_env, seed=0)
    layers = []
    while isinstance(env, VecEnvWrapper):
        layers.append(type(env).__name__)
        env = env.venv
    assert layers[:4] == ["VecTransposeImage", "VecLeanFrameStack", "VecNormalize", "VecCheckNan"]
    assert "<FrameSkip<Monitor<TimeLimit" in str(env.envs[0])
    assert (outer.gamma, outer.observation_space.shape) == (0.7, (6, 36, 40))


@pytest.mark.parametrize("backend", ["dummy", "subproc"])
def test_a_time_limit_bootstraps_from_the_true_last_observation(backend, spec_of):
    env = make_env(spec_of(f"--env toys:Counter-v0 --vec-env {backend} -params n_envs:2").training_env, seed=0)
    model = rl_zoo.PPO(
        "MlpPolicy", env, n_steps=10, batch_size=20, learning_rate=0.0, gamma=0.5, gae_lambda=1.0, seed=0
    )
    buffer = model.learn(20).rollout_buffer
    env.close()
    last_value = model.policy.predict_values(torch.tensor([[5.0]], device=model.device)).item()
    assert abs(last_value) > 0.01
    assert buffer.observations[:, 1, 0].tolist() == [0, 1, 2, 3, 4] * 2
    one_episode = [sum(0.5**lag for lag in range(left)) + 0.5**left * last_value for left in (5, 4, 3, 2, 1)]
    np.testing.assert_allclose(buffer.returns[:, 1], one_episode * 2, rtol=1e-5)


def train_counter(env="Counter-v0", **hyperparams):
    return api.train("a2c", env, n_timesteps=20, hyperparams=hyperparams, eval_episodes=2, verbose=0)


def test_scores_are_raw_and_lengths_are_the_agents_steps():
    wrappers = [{"rl_zoo.wrappers.FrameSkip": {"skip": 2}}, {"gymnasium.wrappers.ClipReward": {"max_reward": 0.1}}]
    scores = train_counter(env_wrapper=wrappers, normalize=True).evaluations[20]
    assert (scores.returns, scores.lengths) == ((5, 5), (3, 3))


def test_an_episode_that_a_wrapper_cuts_short_is_scored():
    scores = train_counter(env_wrapper={"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 2}}).evaluations[20]
    assert (scores.returns, scores.truncated) == ((2, 2), (True, True))


def test_scoring_ends_on_an_env_with_no_time_limit(monkeypatch):
    monkeypatch.setattr(factory, "MAX_SCORED_STEPS", 7)
    spy = toys.Spy(lambda spy: spy.locals["dones"][0])
    assert train_counter("Endless-v0", callback=spy).evaluations[20].lengths == (7, 7)
    assert not any(spy.seen)


def test_an_error_in_a_worker_is_reported(zoo):
    outcome = zoo("train --env toys:Counter-v0 --vec-env subproc --env-kwargs fault:init", status=2)
    assert "no licence for this simulator" in outcome.err
