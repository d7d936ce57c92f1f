"""Small off-policy models, and records of their training, so that ours can be compared with SB3's."""

import copy
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
import torch
from replayed_graphs import recorder_for
from rigs import noise_env
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

import rl_zoo

ALGORITHMS = ["SAC", "TQC", "CrossQ", "TD3", "DDPG", "DQN", "QRDQN"]
WITH_KERNELS = [name for name in ALGORITHMS if name != "CrossQ"]
WARM_UP = 60


def make(name, stock=False, observations="box", n_envs=1, normalize=False, env=None, **arguments):
    """Ours, or SB3's. No size is a multiple of a tile, and the batch fills two and a bit."""
    algorithm = getattr(rl_zoo, name)
    arguments = copy.deepcopy(arguments)
    policy_kwargs = {"net_arch": [19, 37], **arguments.pop("policy_kwargs", {})}
    if name in ("TQC", "QRDQN"):
        policy_kwargs.setdefault("n_quantiles", 5)
    defaults = {"learning_starts": WARM_UP, "batch_size": 70, "buffer_size": 200, "train_freq": 1, "device": "cpu"}
    if "DQN" in name:
        defaults |= {"target_update_interval": 5, "exploration_final_eps": 0.3}
    if env is None:
        env = noise_env(observations, "discrete" if "DQN" in name else "box", n_envs)
    if normalize:
        env = VecNormalize(env)
    arguments = {"policy": "MlpPolicy", "learning_rate": 1e-3, "seed": 1, **defaults, **arguments}
    return (algorithm._stock_class if stock else algorithm)(env=env, policy_kwargs=policy_kwargs, **arguments)


def with_threads(count):
    """Inside, the kernels cut even a small batch into `count` parts."""
    return mock.patch.multiple(
        "rl_zoo.algorithms.off_policy.kernels.backend", usable_threads=lambda: count, _WORK_WORTH_A_THREAD=1
    )


@contextmanager
def on_graphs(record=None):
    """Inside, a model without kernels replays graphs on a CPU too. Yields a list that grows with each replay."""
    replays = []

    def graph_recorder(model, options):
        def record_and_count(work):
            replay = (record or recorder_for(model.device.type))(work)
            return lambda: replays.append(replay())

        return record_and_count

    with (
        mock.patch("rl_zoo.algorithms.off_policy.backends.graph_recorder", graph_recorder),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
    ):
        yield replays


def tensors_of(model):
    """Each network, target and optimiser moment of `model`, as a flat copy. Adam's first moment holds the gradient."""
    groups = {}
    for name, state in model.get_parameters().items():
        if name == "policy":
            for key, tensor in state.items():
                groups.setdefault(key.split(".")[0], []).append(tensor)
            continue
        for _, weights_state in sorted(state["state"].items()):
            for key, tensor in weights_state.items():
                groups.setdefault(f"{name}.{key}", []).append(torch.as_tensor(tensor))
    if getattr(model, "log_ent_coef", None) is not None:
        groups["log_ent_coef"] = [model.log_ent_coef]
    return {name: torch.cat([t.detach().cpu().double().flatten() for t in group]) for name, group in groups.items()}


class Recorder(BaseCallback):
    """Keeps the actions and the logs of each step, and the tensors at the start and at the end."""

    def _on_training_start(self):
        self.actions = []
        self.logs = []
        self.before = tensors_of(self.model)

    def _on_step(self):
        self.actions.append(self.locals["actions"].copy())
        self._keep_logs()
        return True

    def _on_training_end(self):
        self._keep_logs()
        self.after = tensors_of(self.model)

    def _keep_logs(self):
        self.logs.append(dict(self.logger.name_to_value))


def recorded(model, timesteps, *callbacks):
    recorder = Recorder()
    model.learn(timesteps, [recorder, *callbacks], log_interval=None)
    return recorder


def assert_same_training(ours, theirs, tolerance):
    """Weights are judged by how far they have moved, which is a far harder test than their values would be."""
    np.testing.assert_allclose(ours.actions, theirs.actions, atol=10 * tolerance)
    assert ours.actions[-1].dtype == theirs.actions[-1].dtype
    for log, expected in zip(ours.logs, theirs.logs, strict=True):
        assert log == pytest.approx(expected, rel=10 * tolerance, abs=tolerance)
    assert theirs.logs[-1]["train/n_updates"] > 0
    for name, expected in theirs.after.items():
        is_optimizer = "optimizer" in name
        change = expected if is_optimizer else expected - theirs.before[name]
        rounding = 0 if is_optimizer else 2e-7 * expected.norm()
        # Adam divides by the gradient's size, so where that is tiny, its rounding shows in the weights.
        allowed = tolerance * change.norm() * (1 if is_optimizer else 10) + rounding
        assert (ours.after[name] - expected).norm() <= allowed, name
