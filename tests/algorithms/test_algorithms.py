import json
import math

import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from rigs import OFF_POLICY, SMALL

from rl_zoo import api
from rl_zoo.algorithms import registry
from rl_zoo.algorithms.schedules import make_schedule
from rl_zoo.config.values import Decay


class KeepsFirstWeights(toys.Spy):
    def __init__(self):
        super().__init__(lambda spy: None)

    def _on_training_start(self):
        self.start = toys.weights(self.model)


@pytest.mark.parametrize("algo", SMALL)
def test_trains_saves_loads_and_warm_starts(algo):
    env, hyperparams = SMALL[algo]
    keeper, options = KeepsFirstWeights(), {"eval_episodes": 1, "seed": 0, "verbose": 0}
    run = api.train(algo, env, n_timesteps=128, hyperparams=hyperparams | {"callback": keeper}, **options)
    trained = toys.weights(keeper.model)
    assert not torch.equal(trained, keeper.start)
    assert json.loads((run.path / "run.json").read_text())["core"] == ("fast" if algo in ("a2c", "ppo") else "sb3")

    agent = api.load_agent(algo=algo, env=env)
    assert torch.equal(toys.weights(agent.model), trained)
    observations = agent.make_env(n_envs=2).reset()
    actions = [model.predict(observations, deterministic=True)[0] for model in (agent.model, keeper.model)]
    assert np.array_equal(*actions)
    assert math.isfinite(api.evaluate(run, load_best=True, episodes=1).mean_reward)

    heir = KeepsFirstWeights()
    api.train(trained_agent=run.path, n_timesteps=1, hyperparams={"callback": heir}, eval_freq=-1, verbose=0)
    assert torch.equal(heir.start, trained)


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
    assert set(spy.seen) == {"NativeAtariEnv"}
    assert run.path.name == "ALE-Pong-v5_1"
    record = json.loads((run.path / "run.json").read_text())
    assert (record["atari"]["frame_skip"], record["atari"]["sticky_actions"]) == (4, 0.25)
    assert api.evaluate(run, episodes=1).truncated == (True,)


def test_her_logs_successes_and_its_buffer_comes_along():
    hyperparams = OFF_POLICY | {
        "policy": "MultiInputPolicy",
        "replay_buffer_class": "HerReplayBuffer",
        "replay_buffer_kwargs": "dict(goal_selection_strategy='future', n_sampled_goal=4)",
        "env_wrapper": "rl_zoo3.wrappers.TruncatedOnSuccessWrapper",
    }
    run = api.train("sac", "toys:Bits-v0", n_timesteps=64, hyperparams=hyperparams, save_replay_buffer=True, verbose=0)
    assert (run.path / "0.monitor.csv").read_text().splitlines()[1] == "r,l,t,is_success"
    assert np.load(run.path / "evaluations.npz")["successes"].shape == (1, 5)
    assert len(api.evaluate(run, episodes=3).successes) == 3
    spy = toys.Spy(lambda spy: (type(spy.model.replay_buffer), spy.model.replay_buffer.size()))
    api.train(trained_agent=run.path, n_timesteps=1, hyperparams={"callback": spy}, verbose=0)
    assert spy.seen[0] == (stable_baselines3.HerReplayBuffer, 64)


def test_action_noise_and_train_freq_reach_the_model():
    keeper = KeepsFirstWeights()
    extra = {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.3, "train_freq": [1, "episode"], "callback": keeper}
    api.train("td3", "Pendulum-v1", n_timesteps=1, hyperparams=OFF_POLICY | extra, eval_freq=-1, verbose=0)
    assert repr(keeper.model.action_noise) == "OrnsteinUhlenbeckActionNoise(mu=[0.], sigma=[0.3])"
    assert keeper.model.num_timesteps == 200


def test_ars_takes_n_envs_as_worker_processes():
    env, hyperparams = SMALL["ars"]
    run = api.train("ars", env, n_timesteps=80, hyperparams=hyperparams | {"n_envs": 2}, eval_episodes=1, verbose=0)
    assert run.timesteps == 80
    assert api.load_agent(run).make_env().obs_rms.count > 80


def test_a_registered_algorithm(monkeypatch):
    class Mine(stable_baselines3.A2C):
        def __init__(self, policy, env, flavour: float = 0.0, **kwargs):
            super().__init__(policy, env, **kwargs)
            self.flavour = flavour

    monkeypatch.setattr(registry, "_ALGORITHMS", dict(registry._ALGORITHMS))
    api.register_algorithm("mine", Mine)
    with pytest.raises(api.InputError, match="mine has no table"):
        api.train("mine")
    run = api.train(
        "mine", n_timesteps=10, hyperparams={"policy": "MlpPolicy", "flavour": 2, "gamma": "0.5"}, verbose=0
    )
    model = api.load_agent(run).model
    assert (type(model), model.flavour, model.gamma) == (Mine, 2, 0.5)


def test_auto_says_when_it_takes_sb3(zoo, refused, tmp_path):
    line = "train -n 1 --eval-freq -1 -params n_epochs:1 rollout_buffer_class:toys.OwnBuffer"
    assert "Using SB3's loop, because the core keeps its own rollouts" in zoo(line).out
    assert json.loads((tmp_path / "logs/ppo/CartPole-v1_1/run.json").read_text())["core"] == "sb3"
    assert "rollout_buffer_class" in refused(f"{line} --core fast")


def test_schedules_fall_to_zero_and_stay_there():
    remaining = (1, 0.75, 0.5, 0, -0.1)
    assert list(map(make_schedule(Decay("lin", 2.0)), remaining)) == pytest.approx([2, 1.5, 1, 0, 0])
    assert list(map(make_schedule(Decay("cos", 2.0)), remaining)) == pytest.approx([2, 1 + 0.5**0.5, 1, 0, 0])
