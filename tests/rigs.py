"""Help for tests: driving parts of the on-policy core by hand, quick runs, and comparing runs."""

import json
import zipfile

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.save_util import load_from_zip_file

import rl_zoo
from rl_zoo.algorithms.on_policy.collector import CollectSettings, RolloutCollector
from rl_zoo.algorithms.on_policy.graph_backend import GraphBackend
from rl_zoo.algorithms.on_policy.learner import Learner, UpdateSettings
from rl_zoo.algorithms.on_policy.loops import clone_policy
from rl_zoo.algorithms.on_policy.policy_runner import PolicyRunner
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.algorithms.on_policy.torch_backend import TorchBackend
from rl_zoo.algorithms.ppo.losses import PpoObjective
from rl_zoo.compute.process_group import SINGLE_PROCESS
from rl_zoo.saving.saved_agent import SavedAgent

# With the 24 samples of `collect(model_for(noise_env()))`, an epoch has minibatches of 10, 10 and 4.
SETTINGS = UpdateSettings(
    objective=PpoObjective(ent_coef=0.02, vf_coef=0.5, clip_range=0.1, clip_range_vf=0.05),
    learning_rate=1e-3,
    max_grad_norm=0.5,
    normalize_advantage=True,
    n_epochs=2,
    batch_size=10,
)


def noise_env(observations="box", actions="discrete", n_envs=3):
    """`toys.Noise` with the spaces of those names."""
    return make_vec_env(lambda: gym.make("Noise-v0", observations=observations, actions=actions), n_envs, seed=0)


def model_for(env, policy="MlpPolicy", n_steps=8, **kwargs):
    """A small seeded PPO, whose one minibatch is the whole rollout."""
    kwargs = {"batch_size": n_steps * env.num_envs, "seed": 0, "device": "cpu", **kwargs}
    return rl_zoo.PPO(policy, env, n_steps=n_steps, **kwargs)


def collect(model, make_runner=PolicyRunner):
    """One rollout of `model` in its env, from a reset."""
    rollout = Rollout(model.policy, model.n_steps, model.n_envs)
    runner = make_runner(model.policy, rollout)
    collector = RolloutCollector(runner, model.env.step)
    episode_starts = np.ones(model.n_envs, bool)
    collector.collect(
        CollectSettings(model.env.reset(), episode_starts, 0.9, 0.9, model.sde_sample_freq), lambda step: True
    )
    return rollout


def on_kernels(n_threads=1):
    """For `updated`: the CPU kernels."""
    from rl_zoo.algorithms.on_policy.kernels.backend import KernelBackend
    from rl_zoo.compute.kernels.thread_pool import ThreadPool

    return lambda policy, rollout: [KernelBackend(policy, rollout, ThreadPool(n_threads))]


def on_graphs(record, use_compile=False):
    """For `updated`: graphs made by `record`, with plain torch to fall back on."""

    def make_backends(policy, rollout):
        eager = TorchBackend(policy, rollout)
        return [GraphBackend(eager, record, use_compile), eager]

    return make_backends


def on_torch(policy, rollout):
    """For `updated`: plain torch, which is the reference."""
    return [TorchBackend(policy, rollout)]


def shake(policy, by=0.1):
    """Move the weights off those that acted, so that the clips bite and no bias is zero."""
    with torch.no_grad():
        for weight in policy.parameters():
            weight += by * torch.randn_like(weight) * max(float(weight.square().mean().sqrt()), 0.02)


def updated(make_backends, policy, rollout, *schedule, ranks=SINGLE_PROCESS):
    """What a copy of `policy` has after an update with each of the settings in `schedule`, as lists of tensors."""
    clone = clone_policy(policy, rollout.device)
    learner = Learner(clone, rollout, make_backends(clone, rollout), ranks)
    learner.shuffle = np.random.default_rng(0).permutation
    results = [learner.update(settings) for settings in schedule]

    weights = list(clone.parameters())
    outcome = {
        "losses": [torch.cat([result.losses.float() for result in results])],
        "gradient": [weight.grad for weight in weights],
        "change": [(after - before).detach() for after, before in zip(weights, policy.parameters(), strict=True)],
    }
    # The optimiser's step count and its moments.
    for weight in weights:
        for name, value in clone.optimizer.state[weight].items():
            outcome.setdefault(name, []).append(torch.as_tensor(value).float())
    return outcome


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
    "maskable_ppo": ("Taxi-v4", ON_POLICY | {"batch_size": 64}),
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
    """Let `change` edit the members of a zip, as a dict from names to bytes."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
