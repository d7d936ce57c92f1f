"""Spaces, warm-ups and sizes that cannot work are refused before any work, with the way out."""

import mmap
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces

from rl_zoo import api
from rl_zoo.workflows.training import memory

BOX = spaces.Box(-1, 1, (2,))
FLATTEN = "gymnasium.wrappers.FlattenObservation"
QUICK = {"eval_freq": -1, "kernels": False, "verbose": 0, "seed": 0}


@pytest.fixture
def refusal(monkeypatch):
    """Return the message with which an env of the given spaces is refused."""

    def run(algo, policy, observations=BOX, actions=BOX):
        monkeypatch.setitem(toys.OBSERVATIONS, "box", observations)
        monkeypatch.setitem(toys.ACTIONS, "discrete", actions)
        with pytest.raises(api.InputError) as error:
            api.train(algo, "Noise-v0", n_timesteps=1, hyperparams={"policy": policy}, **QUICK)
        assert not Path("logs").exists()
        return str(error.value)

    return run


@pytest.mark.parametrize(
    ("algo", "policy", "space", "advice"),
    [
        ("ppo", "MlpPolicy", spaces.Dict(a=BOX), f"set policy: MultiInputPolicy, or add the env_wrapper {FLATTEN}"),
        ("ppo_lstm", "MlpLstmPolicy", spaces.Dict(a=BOX), "set policy: MultiInputLstmPolicy"),
        ("ars", "LinearPolicy", spaces.Dict(a=BOX), f"cannot take; add the env_wrapper {FLATTEN}"),
        ("sac", "MultiInputPolicy", BOX, "set policy: MlpPolicy"),
        ("ppo", "CnnPolicy", BOX, "set policy: MlpPolicy"),
        ("ppo", "MlpPolicy", spaces.Tuple([BOX, BOX]), FLATTEN),
        ("ppo", "MultiInputPolicy", spaces.Dict(a=spaces.Dict(b=BOX)), FLATTEN),
        ("ppo", "MlpPolicy", spaces.Text(3), FLATTEN),
        ("ppo", "MlpPolicy", spaces.Sequence(BOX), "TransformObservation"),
        ("ppo", "MultiInputPolicy", spaces.Dict(a=BOX, mission=spaces.Space()), "FilterObservation"),
        ("ppo", "MlpPolicy", spaces.Discrete(3, start=1), FLATTEN),
        ("ppo", "MlpPolicy", spaces.MultiDiscrete([[2, 2], [2, 2]]), FLATTEN),
    ],
)
def test_observations_that_do_not_fit_are_named_with_what_helps(algo, policy, space, advice, refusal):
    assert advice in refusal(algo, policy, observations=space)


@pytest.mark.parametrize(
    ("algo", "space", "advice"),
    [
        ("dqn", BOX, "add the env_wrapper gymnasium.wrappers.DiscretizeAction"),
        ("dqn", spaces.MultiDiscrete([2, 2]), "use one of a2c, maskable_ppo, ppo, ppo_lstm, trpo, or convert them"),
        ("sac", spaces.Box(-np.inf, 1, (2,)), "needs finite bounds; set them in the env, or with an env_wrapper"),
        ("ppo", spaces.MultiBinary([2, 2]), "flatten them with an env_wrapper"),
    ],
)
def test_actions_that_do_not_fit_are_named_with_what_helps(algo, space, advice, refusal):
    assert advice in refusal(algo, "MlpPolicy", actions=space)


def train_her(env="Goal-v1", n_timesteps=24, env_kwargs=None, **hyperparams):
    her = {"policy": "MultiInputPolicy", "replay_buffer_class": "HerReplayBuffer", "buffer_size": 100, "batch_size": 4}
    hyperparams = her | {"policy_kwargs": {"net_arch": [4]}, "train_freq": 1, "gradient_steps": 1} | hyperparams
    env_kwargs = env_kwargs or {"max_episode_steps": 10}
    return api.train("sac", env, n_timesteps=n_timesteps, hyperparams=hyperparams, env_kwargs=env_kwargs, **QUICK)


def test_hers_short_warm_up_is_refused_with_the_value_that_would_do():
    with pytest.raises(api.InputError, match="10 steps in each of 2 envs; set learning_starts to 20 or more"):
        train_her(n_envs=2, learning_starts=17)
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"n_envs": 2, "learning_starts": 18}, id="just long enough"),
        pytest.param({"learning_starts": 0, "train_freq": 12}, id="a long first round"),
        pytest.param({"learning_starts": 0, "train_freq": [1, "episode"]}, id="rounds of episodes"),
        pytest.param({"learning_starts": 5, "n_timesteps": 5}, id="no update at all"),
        pytest.param(
            {"env": "Bits-v0", "env_kwargs": {"max_episode_steps": 999}, "learning_starts": 20}, id="ends early"
        ),
    ],
)
def test_her_trains_whenever_an_episode_ends_in_time(settings):
    assert train_her(**settings).timesteps >= 5


def test_her_is_refused_for_an_env_without_goals():
    with pytest.raises(api.InputError, match="achieved_goal and desired_goal, but Pendulum-v1 has Box"):
        train_her("Pendulum-v1", policy="MlpPolicy")


def test_her_is_refused_for_an_env_that_cannot_compute_rewards(monkeypatch):
    monkeypatch.delattr(toys.Goal, "compute_reward")
    with pytest.raises(api.InputError, match="HER needs the method compute_reward"):
        train_her()


def test_her_is_refused_where_episodes_never_end(monkeypatch):
    monkeypatch.setitem(gym.registry, "EndlessGoal-v0", gym.envs.registration.EnvSpec("EndlessGoal-v0", toys.Goal))
    monkeypatch.setattr("rl_zoo.workflows.training.her_warm_up._MAX_EXTRA_STEPS", 20)
    with pytest.raises(api.InputError, match="ended none in 20 steps; give it a time limit"):
        train_her("EndlessGoal-v0", env_kwargs={"max_episode_steps": None}, learning_starts=5)


@pytest.fixture
def one_gigabyte(monkeypatch):
    monkeypatch.setattr(memory, "memory_limit", lambda: 10**9)


def test_a_replay_buffer_that_cannot_fit_is_refused(one_gigabyte, refused):
    # Two observations of 12 bytes, and 4 bytes for each of the action, the reward and two flags.
    message = refused("train --algo sac --env Pendulum-v1 -n 1e9 -params buffer_size:1e9")
    assert "the replay buffer would take at least 40.0 GB" in message
    assert "lower buffer_size (1,000,000,000)" in message


def test_a_replay_buffer_that_fits_only_since_it_is_never_filled_gets_a_warning(one_gigabyte, zoo):
    warning = zoo("train --algo sac --env Pendulum-v1 -n 4 --eval-freq -1 -params buffer_size:5e7").err
    assert "a full replay buffer would take 2.0 GB" in warning
    assert "buffer_size (50,000,000)" in warning


def test_a_replay_buffer_that_cannot_even_be_reserved_is_refused(refused):
    assert "lower buffer_size" in refused("train --algo sac --env Pendulum-v1 -n 4 -params buffer_size:1e15")


def test_a_rollout_that_cannot_fit_is_refused(one_gigabyte, refused):
    message = refused("train --env CartPole-v1 -params n_envs:2 n_steps:1e8")
    assert "a rollout would take at least 8.8 GB" in message
    assert "lower n_envs (2) or n_steps (100,000,000)" in message


class Heavy(toys.Counter):
    n_made = 0

    def __init__(self):
        super().__init__()
        Heavy.n_made += 1
        assert Heavy.n_made < 100
        self.terrain = mmap.mmap(-1, 10**6, flags=mmap.MAP_PRIVATE)  # Never memory that this process has freed.
        self.terrain.write(bytes(10**6))


def test_too_many_envs_are_refused_before_one_is_made(one_gigabyte, refused, monkeypatch):
    monkeypatch.setitem(gym.registry, "Heavy-v0", gym.envs.registration.EnvSpec("Heavy-v0", Heavy))
    message = refused("train --env Heavy-v0 -params n_envs:1e5 n_steps:2")
    assert "the envs would take at least" in message
    assert "lower n_envs (100,000)" in message
    assert Heavy.n_made == 0


def test_even_the_smallest_envs_are_counted(one_gigabyte, spec_of):
    with pytest.raises(api.InputError, match=r"the envs would take at least .* lower n_envs \(1,000,000\)"):
        memory.check_memory_before_envs(spec_of("--env CartPole-v1 -params n_envs:1e6 n_steps:2"))


@pytest.mark.parametrize(
    ("cgroup", "limit_file"),
    [("0::/jobs/mine", "jobs/memory.max"), ("4:memory:/jobs/mine", "memory/jobs/memory.limit_in_bytes")],
)
def test_the_limit_is_that_of_a_parent_cgroup_plus_swap(cgroup, limit_file, tmp_path):
    files = {"proc/self/cgroup": cgroup, f"sys/fs/cgroup/{limit_file}": "5000\n", "proc/meminfo": "SwapTotal: 1 kB"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory.memory_limit(tmp_path) == 6024
