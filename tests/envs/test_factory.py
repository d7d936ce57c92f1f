"""The layers that `make_env` builds, and the episodes and scores that come out of them."""

import csv
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
import toys
from rigs import OFF_POLICY
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

import rl_zoo
from rl_zoo import api
from rl_zoo.envs import factory
from rl_zoo.envs.factory import make_env


@pytest.fixture
def fully_wrapped(spec_of):
    """An env of (36, 40, 3) images, with every kind of layer."""
    spec = spec_of(
        "--env Noise-v0 --env-kwargs observations:image -params frame_stack:2 normalize:dict(norm_obs=False) gamma:0.7 "
        "env_wrapper:rl_zoo3.wrappers.FrameSkip vec_env_wrapper:stable_baselines3.common.vec_env.VecCheckNan"
    )
    return make_env(spec.training_env, seed=0)


def test_the_order_of_the_vector_wrappers(fully_wrapped):
    outside_in = []
    layer = fully_wrapped
    while isinstance(layer, VecEnvWrapper):
        outside_in.append(type(layer).__name__)
        layer = layer.venv
    assert outside_in[:4] == ["VecTransposeImage", "VecLeanFrameStack", "VecNormalize", "VecCheckNan"]


def test_the_users_wrappers_lie_outside_the_monitor(fully_wrapped):
    assert "<FrameSkip<Monitor<TimeLimit" in str(fully_wrapped.unwrapped.envs[0])


def test_the_normaliser_discounts_with_the_algorithms_gamma(fully_wrapped):
    assert fully_wrapped.gamma == 0.7


def test_stacked_images_have_their_channels_first(fully_wrapped):
    assert fully_wrapped.observation_space.shape == (6, 36, 40)


@pytest.mark.parametrize("backend", ["dummy", "subproc"])
def test_a_time_limit_bootstraps_from_the_true_last_observation(backend, spec_of):
    # Counter-v0 observes its step count, pays 1 a step, and is cut off when the count is 5.
    env = make_env(spec_of(f"--env toys:Counter-v0 --vec-env {backend} -params n_envs:2").training_env, seed=0)
    gamma = 0.5
    model = rl_zoo.PPO(
        "MlpPolicy", env, n_steps=10, batch_size=20, learning_rate=0.0, gamma=gamma, gae_lambda=1.0, seed=0
    )
    buffer = model.learn(20).rollout_buffer
    env.close()
    assert buffer.observations[:, 1, 0].tolist() == [0, 1, 2, 3, 4] * 2

    last_value = model.policy.predict_values(torch.tensor([[5.0]], device=model.device)).item()
    assert abs(last_value) > 0.01  # Otherwise bootstrapping would not show.
    episode_returns = []
    for steps_left in (5, 4, 3, 2, 1):
        discounted_rewards = sum(gamma**step for step in range(steps_left))
        episode_returns.append(discounted_rewards + gamma**steps_left * last_value)
    np.testing.assert_allclose(buffer.returns[:, 1], episode_returns * 2, rtol=1e-5)


def final_scores(env_id="Counter-v0", **hyperparams):
    """Train for a moment, and return the scores of the two episodes of the last evaluation."""
    run = api.train("a2c", env_id, n_timesteps=20, hyperparams=hyperparams, eval_episodes=2, verbose=0)
    return run.evaluations[20]


def test_scores_are_raw():
    clip_reward = {"gymnasium.wrappers.ClipReward": {"max_reward": 0.1}}
    skip_frames = {"rl_zoo.wrappers.FrameSkip": {"skip": 2}}
    assert final_scores(env_wrapper=[skip_frames, clip_reward], normalize=True).returns == (5, 5)


def test_lengths_count_the_agents_steps():
    assert final_scores(env_wrapper={"rl_zoo.wrappers.FrameSkip": {"skip": 2}}).lengths == (3, 3)


def test_an_episode_that_a_wrapper_cuts_short_is_scored():
    scores = final_scores(env_wrapper={"gymnasium.wrappers.TimeLimit": {"max_episode_steps": 2}})
    assert scores.returns == (2, 2)
    assert scores.truncated == (True, True)


def test_scoring_ends_on_an_env_with_no_time_limit(monkeypatch):
    monkeypatch.setattr(factory, "MAX_SCORED_STEPS", 7)
    assert final_scores("Endless-v0").lengths == (7, 7)


def test_training_gets_no_time_limit_that_the_env_lacks(monkeypatch):
    monkeypatch.setattr(factory, "MAX_SCORED_STEPS", 2)
    spy = toys.Spy(lambda spy: spy.locals["dones"][0])
    final_scores("Endless-v0", callback=spy)
    assert len(spy.seen) > 2
    assert not any(spy.seen)


def test_an_error_in_a_worker_is_reported(zoo):
    outcome = zoo("train --env toys:Counter-v0 --vec-env subproc --env-kwargs fault:init", status=2)
    assert "no licence for this simulator" in outcome.err


def test_no_wrapper_sees_the_cap_on_scored_episodes(spec_of):
    spec = spec_of("--env Endless-v0 -params env_wrapper:rl_zoo.wrappers.TimeFeatureWrapper")
    time_features = []
    for env_spec in (spec.training_env, spec.evaluation_env):
        env = make_env(env_spec, seed=0)
        env.reset()
        time_features.append(env.step(np.zeros(env.num_envs, int))[0][0, -1])
    assert time_features == pytest.approx([0.999, 0.999])


def test_the_users_time_limit_replaces_the_cap(monkeypatch):
    monkeypatch.setattr(factory, "MAX_SCORED_STEPS", 2)
    assert final_scores("Endless-v0", env_kwargs={"max_episode_steps": 4}).lengths == (4, 4)


@pytest.mark.parametrize(("backend", "observations"), [("dummy", "box"), ("dummy", "vectors"), ("subproc", "vectors")])
def test_an_env_may_reuse_the_arrays_of_its_observations(backend, observations, spec_of):
    line = f"--env toys:Noise-v0 --env-kwargs observations:{observations} -params n_envs:1"
    histories = []
    for more in ("", f"env_wrapper:toy_wrappers.Recycle --vec-env {backend}"):
        with closing(make_env(spec_of(f"{line} {more}").training_env, seed=0)) as env:
            env.reset()
            histories.append([env.step(np.zeros(1, int)) for _ in range(14)])
    fresh, recycled = (
        [(observation, infos[0].get("terminal_observation")) for observation, _, _, infos in history]
        for history in histories
    )
    np.testing.assert_equal(recycled, fresh)


def test_a_worker_can_be_asked_for_an_attribute_in_the_middle_of_a_step(spec_of):
    spec = spec_of("--env toys:Counter-v0 --vec-env subproc -params n_envs:1")
    with closing(make_env(spec.training_env, seed=0)) as env:
        env.reset()
        env.step_async(np.zeros(1, int))
        assert env.get_attr("pay") == [1.0]
        assert env.step_wait()[0].tolist() == [[1]]


@pytest.mark.parametrize(("env_id", "expected"), [("Counter-v0", "True"), ("CartPole-v1", "False")])
def test_truncation_can_be_a_monitor_column(env_id, expected):
    hyperparams = {"n_envs": 1, "monitor_kwargs": {"info_keywords": ("TimeLimit.truncated",)}}
    run = api.train("a2c", env_id, n_timesteps=100, hyperparams=hyperparams, eval_episodes=1, seed=0, verbose=0)
    rows = csv.DictReader((run.path / "0.monitor.csv").read_text().splitlines()[1:])
    assert {row["TimeLimit.truncated"] for row in rows} == {expected}


@pytest.mark.filterwarnings("error:Training and eval env")
def test_sb3s_eval_callback_syncs_its_own_normalised_env():
    evaluation_env = VecNormalize(make_vec_env(lambda: gym.make("Counter-v0")), training=False)
    callback = EvalCallback(evaluation_env, eval_freq=20, n_eval_episodes=1, verbose=0)
    final_scores(n_envs=1, normalize=True, callback=callback)
    assert callback.last_mean_reward == 5
    assert evaluation_env.obs_rms.count == pytest.approx(21, abs=1e-3)
    assert callback.locals["iteration"] == 4


IMAGES = {"policy": "CnnPolicy", "normalize": {"norm_obs": False}, "env_kwargs": {"observations": "image"}}


@pytest.mark.parametrize(
    ("algo", "env_id", "hyperparams", "shape"),
    [
        ("sac", "Pendulum-v1", {"normalize": True, "frame_stack": 2, "env_kwargs": {"max_episode_steps": 9}}, (6,)),
        ("dqn", "Noise-v0", IMAGES, (3, 36, 40)),
        ("dqn", "Noise-v0", IMAGES | {"frame_stack": 2}, (6, 36, 40)),
    ],
)
def test_a_replay_buffer_goes_with_normalisation_of_stacked_or_transposed_frames(algo, env_id, hyperparams, shape):
    run = api.train(algo, env_id, n_timesteps=32, hyperparams=OFF_POLICY | hyperparams, eval_episodes=1, verbose=0)
    assert api.load_agent(run).make_env().reset().shape == (1, *shape)
