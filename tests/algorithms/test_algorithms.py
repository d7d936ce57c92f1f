import json
import math
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from rigs import OFF_POLICY, SMALL

import rl_zoo
from rl_zoo import api
from rl_zoo.algorithms import registry
from rl_zoo.algorithms.schedules import make_schedule
from rl_zoo.config.values import Decay


class KeepsFirstWeights(toys.Spy):
    def __init__(self):
        super().__init__(lambda spy: None)

    def _on_training_start(self):
        self.first_weights = toys.weights(self.model)


@pytest.fixture(scope="module", params=SMALL)
def trained(request, tmp_path_factory):
    """A short run of each algorithm, with the live model that it trained and that model's first weights."""
    algo = request.param
    env, hyperparams = SMALL[algo]
    spy = KeepsFirstWeights()
    logs = tmp_path_factory.mktemp("logs")
    options = {"n_timesteps": 128, "eval_episodes": 1, "seed": 0, "verbose": 0, "num_threads": 1, "log_folder": logs}
    run = api.train(algo, env, hyperparams=hyperparams | {"callback": spy}, **options)
    return SimpleNamespace(algo=algo, env=env, logs=logs, run=run, model=spy.model, first_weights=spy.first_weights)


def test_training_changes_the_weights(trained):
    assert not torch.equal(toys.weights(trained.model), trained.first_weights)


def test_our_core_is_the_default_where_there_is_one(trained):
    core = json.loads((trained.run.path / "run.json").read_text())["core"]
    assert core == ("sb3" if trained.algo in ("ars", "ppo_lstm", "trpo") else "fast")


def test_the_loaded_agent_is_the_trained_one(trained):
    agent = api.load_agent(algo=trained.algo, env=trained.env, folder=trained.logs)
    assert torch.equal(toys.weights(agent.model), toys.weights(trained.model))
    observations = agent.make_env(n_envs=2).reset()
    expected, _ = trained.model.predict(observations, deterministic=True)
    assert np.array_equal(agent.model.predict(observations, deterministic=True)[0], expected)


def test_the_best_model_can_be_scored(trained):
    assert math.isfinite(api.evaluate(trained.run, load_best=True, episodes=1).mean_reward)


def test_a_warm_start_begins_with_the_trained_weights(trained):
    spy = KeepsFirstWeights()
    api.train(trained_agent=trained.run.path, n_timesteps=1, hyperparams={"callback": spy}, eval_freq=-1, verbose=0)
    assert torch.equal(spy.first_weights, toys.weights(trained.model))


@pytest.mark.parametrize("algo", ["a2c", "ars", "dqn", "ppo", "ppo_lstm", "qrdqn", "trpo"])
def test_atari_is_native_for_every_algorithm_that_can_play_it(algo):
    small = {"a2c": {"n_envs": 2}, "ars": {"n_delta": 1}, "dqn": OFF_POLICY, "qrdqn": OFF_POLICY}
    hyperparams = small.get(algo, {"n_envs": 2, "n_steps": 16, "batch_size": 32})
    spy = toys.Spy(lambda spy: type(spy.training_env.unwrapped).__name__)
    run = api.train(
        algo,
        "ALE/Pong-v5",
        n_timesteps=32,
        hyperparams=hyperparams | {"callback": spy},
        env_kwargs={"max_episode_steps": 25},
        eval_episodes=1,
        verbose=0,
    )
    assert set(spy.seen) == {"_NativeAtariBackend"}
    assert run.path.name == "ALE-Pong-v5_1"
    record = json.loads((run.path / "run.json").read_text())
    assert (record["atari"]["frame_skip"], record["atari"]["sticky_actions"]) == (4, 0.25)
    assert api.evaluate(run, episodes=1).truncated == (True,)


@pytest.fixture(scope="module")
def her_run(tmp_path_factory):
    hyperparams = OFF_POLICY | {
        "policy": "MultiInputPolicy",
        "replay_buffer_class": "HerReplayBuffer",
        "replay_buffer_kwargs": "dict(goal_selection_strategy='future', n_sampled_goal=4)",
        "env_wrapper": "rl_zoo3.wrappers.TruncatedOnSuccessWrapper",
    }
    options = {"save_replay_buffer": True, "verbose": 0, "num_threads": 1}
    logs = tmp_path_factory.mktemp("logs")
    return api.train("sac", "toys:Bits-v0", n_timesteps=64, hyperparams=hyperparams, log_folder=logs, **options)


def test_a_goal_envs_successes_are_kept_wherever_it_is_played(her_run):
    assert (her_run.path / "0.monitor.csv").read_text().splitlines()[1] == "r,l,t,is_success"
    assert np.load(her_run.path / "evaluations.npz")["successes"].shape == (1, 5)
    assert len(api.evaluate(her_run, episodes=3).successes) == 3


def test_hers_buffer_comes_along_on_a_warm_start(her_run):
    spy = toys.Spy(lambda spy: (type(spy.model.replay_buffer), spy.model.replay_buffer.size()))
    api.train(trained_agent=her_run.path, n_timesteps=1, hyperparams={"callback": spy}, verbose=0)
    assert spy.seen[0] == (stable_baselines3.HerReplayBuffer, 64)


def td3_with(**hyperparams):
    spy = KeepsFirstWeights()
    hyperparams = OFF_POLICY | hyperparams | {"callback": spy}
    api.train("td3", "Pendulum-v1", n_timesteps=1, hyperparams=hyperparams, eval_freq=-1, verbose=0)
    return spy.model


def test_action_noise_reaches_the_model():
    model = td3_with(noise_type="ornstein-uhlenbeck", noise_std=0.3)
    assert repr(model.action_noise) == "OrnsteinUhlenbeckActionNoise(mu=[0.], sigma=[0.3])"


def test_train_freq_may_count_episodes():
    assert td3_with(train_freq=[1, "episode"]).num_timesteps == 200


def test_ars_takes_n_envs_as_worker_processes():
    env, hyperparams = SMALL["ars"]
    run = api.train("ars", env, n_timesteps=80, hyperparams=hyperparams | {"n_envs": 2}, eval_episodes=1, verbose=0)
    assert run.timesteps == 80
    assert api.load_agent(run).make_env().obs_rms.count > 80


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_ALGORITHMS", dict(registry._ALGORITHMS))


class Flavoured(stable_baselines3.A2C):
    def __init__(self, policy, env, flavour: float = 0.0, **kwargs):
        super().__init__(policy, env, **kwargs)
        self.flavour = flavour


def test_a_registered_algorithm_has_no_table(own_registry):
    api.register_algorithm("mine", Flavoured)
    with pytest.raises(api.InputError, match="mine has no table"):
        api.train("mine")


def test_a_registered_algorithm_keeps_its_own_arguments(own_registry):
    api.register_algorithm("mine", Flavoured)
    hyperparams = {"policy": "MlpPolicy", "flavour": 2, "gamma": "0.5"}
    model = api.load_agent(api.train("mine", n_timesteps=10, hyperparams=hyperparams, verbose=0)).model
    assert (type(model), model.flavour, model.gamma) == (Flavoured, 2, 0.5)


class Counting(rl_zoo.A2C):
    """Overriding `train` takes it off our core."""

    def train(self):
        self.n_trained = getattr(self, "n_trained", 0) + 1
        super().train()


@pytest.mark.filterwarnings("ignore:training with SB3's loop, because Counting overrides train")
def test_a_subclass_of_ours_on_sb3s_loop_resumes_with_its_own_state(own_registry):
    api.register_algorithm("mine", Counting)
    spy = KeepsFirstWeights()
    options = {"hyperparams": {"policy": "MlpPolicy", "callback": spy}, "eval_freq": -1, "verbose": 0}
    run = api.train("mine", n_timesteps=10, **options)
    api.train(resume=run.path, n_timesteps=25, **options)
    assert json.loads((run.path / "run.json").read_text())["core"] == "sb3"
    assert spy.model.n_trained == 5


def test_a_model_on_sb3s_loop_saves_nothing_of_ours():
    run = api.train("a2c", core="sb3", n_timesteps=40, eval_freq=-1, verbose=0)
    with zipfile.ZipFile(run.path / "CartPole-v1.zip") as archive:
        assert "_adapter" not in json.loads(archive.read("data"))


WITH_OWN_BUFFER = "train -n 1 --eval-freq -1 -params n_epochs:1 rollout_buffer_class:toys.OwnBuffer"


def test_auto_says_when_it_takes_sb3(zoo, tmp_path):
    assert "Using SB3's loop, because the core keeps its own rollouts" in zoo(WITH_OWN_BUFFER).out
    assert json.loads((tmp_path / "logs/ppo/CartPole-v1_1/run.json").read_text())["core"] == "sb3"


def test_our_core_is_refused_where_it_would_ignore_a_setting(refused):
    assert "rollout_buffer_class" in refused(f"{WITH_OWN_BUFFER} --core fast")


def test_schedules_never_fall_below_zero():
    remaining = (1, 0.75, 0.5, 0, -0.1)
    assert list(map(make_schedule(Decay("lin", 2.0)), remaining)) == pytest.approx([2, 1.5, 1, 0, 0])
    assert list(map(make_schedule(Decay("cos", 2.0)), remaining)) == pytest.approx([2, 1 + 0.5**0.5, 1, 0, 0])
