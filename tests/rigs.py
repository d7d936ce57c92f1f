"""Help for tests: driving parts of the PPO core by hand, quick runs, and comparing runs."""

import copy
import json
import zipfile

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.save_util import load_from_zip_file

import rl_zoo
from rl_zoo.algorithms.on_policy.collector import Actor, ActorSettings
from rl_zoo.algorithms.on_policy.learner import UpdateSettings
from rl_zoo.algorithms.on_policy.loops import clone_policy
from rl_zoo.algorithms.on_policy.policy_runner import Acting
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.ppo.losses import Objective
from rl_zoo.saving.saved_agent import SavedAgent

SETTINGS = UpdateSettings(Objective(0.1, 0.05, 0.02, 0.5, True), 1e-3, 2, 10, max_grad_norm=0.5, target_kl=None)


def noise_env(observations="box", actions="discrete", n_envs=3):
    return make_vec_env(lambda: gym.make("Noise-v0", observations=observations, actions=actions), n_envs, seed=0)


def model_for(env, policy="MlpPolicy", n_steps=8, **kwargs):
    kwargs = {"batch_size": n_steps * env.num_envs, "seed": 0, "device": "cpu", **kwargs}
    return rl_zoo.PPO(policy, env, n_steps=n_steps, **kwargs)


def collect(model, acting=Acting):
    rollout = Rollout(model.policy, model.n_steps, model.n_envs)
    actor = Actor(acting(model.policy, rollout), model.env.step, model.env.reset(), np.ones(model.n_envs, bool))
    actor.collect(ActorSettings(0.9, 0.9, model.sde_sample_freq), lambda step: True)
    return rollout


def shake(policy, by=0.1):
    """Move the weights off those that acted, so that the clips bite and no bias is zero."""
    with torch.no_grad():
        for weight in policy.parameters():
            weight += by * torch.randn_like(weight) * max(float(weight.square().mean().sqrt()), 0.02)


def updated(learner_class, policy, rollout, *settings):
    """What a copy of `policy` has after an update with each of `settings`."""
    own = clone_policy(policy, rollout.device)
    learner = learner_class(own, rollout)
    learner.shuffle = np.random.default_rng(0).permutation
    updates = [learner.update(each) for each in settings]
    pairs = list(zip(own.parameters(), policy.parameters(), strict=True))
    states = [copy.copy(own.optimizer.state[weight]) for weight, _ in pairs]
    return {
        "losses": [torch.cat([update.losses.float() for update in updates])],
        "gradient": [weight.grad for weight, _ in pairs],
        "change": [(weight - before).detach() for weight, before in pairs],
        **{name: [state[name] for state in states if state] for name in ("exp_avg", "exp_avg_sq", "step")},
    }


def assert_close(actual, expected, tolerance, names=None):
    """Tensor by tensor, relative to its norm, so that a wrong small layer cannot hide behind a large one."""
    for name in names or expected:
        floor = 1e-2 * max((float(tensor.norm()) for tensor in expected[name]), default=0)
        for index, (mine, reference) in enumerate(zip(actual[name], expected[name], strict=True)):
            assert mine.shape == reference.shape, name
            assert (mine - reference).norm() <= tolerance * (reference.norm() + floor), (name, index)


# A quick run of each algorithm: its env, and what replaces the entry's values.
ON_POLICY = {"n_envs": 2, "n_steps": 32}
OFF_POLICY = {"learning_starts": 16, "batch_size": 8, "buffer_size": 200, "train_freq": 16, "gradient_steps": 3}
SMALL = {
    "a2c": ("CartPole-v1", {}),
    "ars": ("Pendulum-v1", {"n_delta": 2, "env_kwargs": {"max_episode_steps": 10}}),
    "crossq": ("Pendulum-v1", OFF_POLICY),
    "ddpg": ("MountainCarContinuous-v0", OFF_POLICY | {"env_kwargs": {"max_episode_steps": 50}}),
    "dqn": ("CartPole-v1", OFF_POLICY),
    "ppo": ("Acrobot-v1", ON_POLICY),
    "ppo_lstm": ("CartPoleNoVel-v1", ON_POLICY | {"n_epochs": 1, "batch_size": 64}),
    "qrdqn": ("CartPole-v1", OFF_POLICY),
    "sac": ("Pendulum-v1", OFF_POLICY),
    "td3": ("Pendulum-v1", OFF_POLICY),
    "tqc": ("Pendulum-v1", OFF_POLICY),
    "trpo": ("CartPole-v1", ON_POLICY | {"batch_size": 64}),
}


def outcome_of(run):
    """All that a run leaves behind, less times: the weights and statistics of each model, and the scores."""
    outcome = {path.name: dict(np.load(path)) for path in run.glob("*.npz")}
    for path in run.glob("*.zip"):
        weights = load_from_zip_file(path, load_data=False)[1]["policy"]
        outcome[path.name] = [
            {name: value.numpy() for name, value in weights.items()},
            SavedAgent.read(path).statistics,
        ]
    for path in run.glob("*.monitor.csv"):
        outcome[path.name] = [line.split(",")[:2] for line in path.read_text().splitlines()[1:]]
    return outcome | {"best": json.loads((run / "run.json").read_text())["best_mean_reward"]}


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
