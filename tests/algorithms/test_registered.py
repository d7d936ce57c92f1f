"""Classes that a user registers, through `rl_zoo.ALGOS` as in RL Zoo."""

import json
import sys
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import toys
from sb3_contrib import MaskablePPO

import rl_zoo
import rl_zoo.train
from rl_zoo import api
from rl_zoo.algorithms import registry
from rl_zoo.cli.train_flags import parse_train
from rl_zoo.workflows.experiments import dispatch


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_ALGORITHMS", dict(registry._ALGORITHMS))


class PicklingSAC(stable_baselines3.SAC):
    """Saves as SBX does: torch knows of no weights, and the whole policy is a pickle."""

    def _get_torch_save_params(self):
        return [], []

    def _excluded_save_params(self):
        return [name for name in super()._excluded_save_params() if name != "policy"]

    def _setup_model(self):
        if hasattr(self, "policy"):  # It has been loaded.
            del self.policy.actor
            self.policy.actor = "not a torch module"
        else:
            super()._setup_model()

    def learn(self, *args, **kwargs):
        self.policy.has_learned = True
        return super().learn(*args, **kwargs)


@pytest.fixture
def sbx_run(monkeypatch):
    """The folder of a run that was started as SBX's manual says for RL Zoo."""
    line = "train_sbx.py --algo sac --env Pendulum-v1 -n 4 --eval-freq -1"
    monkeypatch.setattr(sys, "argv", line.split())
    rl_zoo.ALGOS["sac"] = PicklingSAC
    monkeypatch.setattr(rl_zoo.train, "ALGOS", rl_zoo.ALGOS, raising=False)
    rl_zoo.exp_manager.ALGOS = rl_zoo.ALGOS
    rl_zoo.train.train()
    return Path("logs/sac/Pendulum-v1_1")


def test_rl_zoos_script_trains_the_class_that_it_assigns(sbx_run):
    assert api.load_agent(sbx_run, trust_code=True).model.policy.has_learned


def test_a_pickled_policy_is_played_only_if_trusted(sbx_run, refused):
    assert "--trust-code" in refused("enjoy --no-render", sbx_run)


def test_a_pickled_policy_is_not_played_by_the_built_in_class(sbx_run, refused):
    rl_zoo.ALGOS["sac"] = rl_zoo.SAC
    assert "assigns its class to rl_zoo.ALGOS['sac']" in refused("enjoy --no-render --trust-code", sbx_run)


def test_a_run_whose_weights_torch_cannot_see_is_not_resumed_without_them(sbx_run, refused):
    assert "has no resume state" in refused("train -n 8 --resume", sbx_run)


def test_algos_has_our_classes():
    assert rl_zoo.ALGOS["ppo"] is rl_zoo.PPO
    assert "trpo" in rl_zoo.ALGOS
    assert "nothing" not in rl_zoo.ALGOS


def test_assigning_our_class_back_restores_its_core():
    ours = rl_zoo.ALGOS["ppo"]
    rl_zoo.ALGOS["ppo"] = stable_baselines3.PPO
    assert "ppo" not in registry.names_with_a_core()
    rl_zoo.ALGOS["ppo"] = ours
    assert "ppo" in registry.names_with_a_core()


def test_the_rest_of_exp_manager_names_its_successor():
    with pytest.raises(AttributeError, match=r"use rl_zoo\.api"):
        rl_zoo.exp_manager.ExperimentManager  # noqa: B018


class MySAC(stable_baselines3.SAC):
    pass


FEW_STEPS = "--algo sac --env Pendulum-v1 -n 4 --eval-freq -1 -params buffer_size:10"


def recorded_classes():
    return [json.loads(path.read_bytes())["registered_class"] for path in Path("logs").rglob("run.json")]


def test_a_pools_workers_train_the_registered_class(zoo):
    rl_zoo.ALGOS["sac"] = type("ScriptSAC", (stable_baselines3.SAC,), {"__module__": "__main__"})
    zoo(f"train {FEW_STEPS} --seeds 1 2 --n-jobs 2")
    assert recorded_classes() == ["__main__.ScriptSAC"] * 2


def test_a_launchers_jobs_train_the_registered_class():
    def launch_without_the_script(tasks, log_folder):
        pickled_tasks = cloudpickle.dumps(tasks)
        rl_zoo.ALGOS["sac"] = rl_zoo.SAC
        return [task() for task in cloudpickle.loads(pickled_tasks)]

    rl_zoo.ALGOS["sac"] = MySAC
    request = parse_train(FEW_STEPS.split())
    dispatch.train(request.settings_per_job, request.tuning, launch_without_the_script, print_config=False)
    assert recorded_classes() == [f"{__name__}.MySAC"]


def test_a_run_is_not_resumed_without_its_registered_class(zoo, refused):
    rl_zoo.ALGOS["sac"] = MySAC
    zoo(f"train {FEW_STEPS}")
    rl_zoo.ALGOS["sac"] = rl_zoo.SAC
    assert "MySAC as sac; pass --resume to the script" in refused("train -n 8 --resume logs/sac/Pendulum-v1_1")


class OneDoor(toys.Lamp):
    """Takes only the one action that its mask allows, which cannot be told from the observation."""

    action_space = gym.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.door = self.np_random.integers(8)
        return result

    def step(self, action):
        if action != self.door:
            raise ValueError("that door is locked")
        self.door = self.np_random.integers(8)
        return super().step(action)

    def action_masks(self):
        return np.arange(8) == self.door


def train_masked(env):
    rl_zoo.ALGOS["masked"] = MaskablePPO
    hyperparams = {"policy": "MlpPolicy", "n_steps": 8, "batch_size": 8, "n_epochs": 1}
    return api.train("masked", env, n_timesteps=8, hyperparams=hyperparams, verbose=0)


@pytest.fixture
def masked_run(monkeypatch):
    spec = gym.envs.registration.EnvSpec("OneDoor-v0", OneDoor, max_episode_steps=5)
    monkeypatch.setitem(gym.registry, "OneDoor-v0", spec)
    return train_masked("OneDoor-v0")


def test_a_masked_agent_is_evaluated_with_its_masks_in_training(masked_run):
    assert masked_run.evaluations[8].returns == (5,) * 5


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("evaluate --episodes 4 --n-envs 2", "mean reward 5.00"),
        ("enjoy --no-render -n 10", "mean reward 5.00"),
        ("record_video -n 10", "Saved"),
    ],
)
def test_a_masked_agent_plays_with_its_masks(command, output, masked_run, zoo):
    assert output in zoo(command, masked_run.path).out


def test_maskable_ppo_is_refused_for_an_env_without_masks():
    with pytest.raises(api.InputError, match=r"Counter-v0: the env has no method action_masks.*ActionMasker"):
        train_masked("Counter-v0")
