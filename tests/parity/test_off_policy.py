"""Our off-policy algorithms against SB3's and sb3-contrib's.

One seed gives both the same batches and the same noise. So whole runs can be compared: actions, logged losses,
gradients, stepped weights and targets.
"""

import numpy as np
import pytest
import torch
from off_policy_runs import (
    ALGORITHMS,
    WARM_UP,
    WITH_KERNELS,
    assert_same_training,
    make,
    on_graphs,
    recorded,
    with_threads,
)
from replayed_graphs import DEVICES
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import LinearSchedule

from rl_zoo.algorithms.build import core_of

pytestmark = pytest.mark.filterwarnings("error:.*(without the CPU kernels|SB3's loop|eagerly|sampling on the host)")

ZEROS = np.zeros(2)
SHARED_MEMORY = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
# The algorithm, and its arguments.
WITH_EITHER_BACKEND = {
    "bursts": ("SAC", {"train_freq": 4, "gradient_steps": 3, "target_update_interval": 2, "tau": 0.1}),
    "episodes": ("TD3", {"train_freq": (1, "episode"), "gradient_steps": -1, "policy_delay": 3}),
    "several envs": ("SAC", {"n_envs": 3, "gradient_steps": 2}),
    "several envs, discrete": ("DQN", {"n_envs": 3, "gradient_steps": 2}),
    "wrap-around": ("SAC", {"buffer_size": 25}),
    "n-step returns": ("TQC", {"n_steps": 3, "n_envs": 2}),
    "shared memory": ("DQN", {"buffer_size": 25, **SHARED_MEMORY}),
    "action noise": ("TD3", {"action_noise": NormalActionNoise(ZEROS, ZEROS + 0.5)}),
    "correlated noise": ("DDPG", {"action_noise": OrnsteinUhlenbeckActionNoise(ZEROS, ZEROS + 1), "n_envs": 2}),
    "clipped target noise": ("TD3", {"target_policy_noise": 2.0, "target_noise_clip": 1.5}),
    "fixed entropy": ("SAC", {"ent_coef": 0.3}),
    "entropy target": ("SAC", {"ent_coef": "auto_0.2", "target_entropy": 3.0}),
    "schedule": ("SAC", {"learning_rate": LinearSchedule(5e-3, 0, 1)}),
    "normalised": ("SAC", {"normalize": True, "n_envs": 2}),
    "one-hot observations": ("DQN", {"observations": "multi_discrete"}),
    "discrete observations": ("SAC", {"observations": "discrete"}),
    "tanh": ("SAC", {"policy_kwargs": {"activation_fn": torch.nn.Tanh}}),
    "no hidden layer": ("TD3", {"policy_kwargs": {"net_arch": []}}),
    "unlike networks": ("SAC", {"policy_kwargs": {"net_arch": {"pi": [9], "qf": [33, 7, 12]}}}),
    "three critics": ("SAC", {"policy_kwargs": {"n_critics": 3}}),
    "one sample": ("SAC", {"batch_size": 1}),
    "nothing dropped": ("TQC", {"top_quantiles_to_drop_per_net": 0, "policy_kwargs": {"n_critics": 3}}),
    "most dropped": ("TQC", {"top_quantiles_to_drop_per_net": 4}),
    "clipped gradient": ("DQN", {"max_grad_norm": 0.05, "tau": 0.5}),
    "clipped quantile gradient": ("QRDQN", {"max_grad_norm": 0.05}),
    "rmsprop": ("DQN", {"policy_kwargs": {"optimizer_class": torch.optim.RMSprop}, "learning_rate": 1e-4}),
    "tf-like rmsprop": ("DQN", {"policy_kwargs": {"optimizer_class": RMSpropTFLike}, "learning_rate": 0.1}),
}
WITH_IMAGES = {"policy": "MultiInputPolicy", "observations": "dict", "batch_size": 6, "learning_rate": 1e-4}
ONLY_IN_TORCH = {
    "gsde": ("SAC", {"use_sde": True, "sde_sample_freq": 2, "train_freq": 4, "use_sde_at_warmup": True}),
    "gsde with batch norms": ("CrossQ", {"use_sde": True, "policy_kwargs": {"renorm_warmup_steps": 3}}),
    "another activation": ("TQC", {"policy_kwargs": {"activation_fn": torch.nn.ELU}}),
    "weight decay": ("TD3", {"policy_kwargs": {"optimizer_class": torch.optim.AdamW}}),
    "a shared extractor": ("SAC", {**WITH_IMAGES, "policy_kwargs": {"share_features_extractor": True}}),
    "a shared extractor with a target": ("TD3", {**WITH_IMAGES, "policy_kwargs": {"share_features_extractor": True}}),
}
ON_GRAPHS = {
    **WITH_EITHER_BACKEND,
    **{case: ONLY_IN_TORCH[case] for case in ONLY_IN_TORCH if case != "weight decay"},
    "the end of the batch norms' warm-up": ("CrossQ", {"policy_kwargs": {"renorm_warmup_steps": 1}}),
    "images": ("DQN", {**WITH_IMAGES, "policy": "CnnPolicy", "observations": "image", "buffer_size": 25}),
}


def compare(name, arguments, timesteps, tolerance, kernels):
    ours = make(name, **arguments).configure(kernels=kernels)
    assert (core_of(ours).describe() == ["CPU kernels"]) == kernels
    ours = recorded(ours, timesteps)
    assert_same_training(ours, recorded(make(name, stock=True, **arguments), timesteps), tolerance)


def compare_on_graphs(name, arguments, timesteps, tolerance, device):
    """A GPU adds up a batched product in another order than a single one, and so is allowed more."""
    with on_graphs() as replays:
        ours = recorded(make(name, device=device, **arguments).configure(kernels=False), timesteps)
        theirs = recorded(make(name, stock=True, device=device, **arguments), timesteps)
    assert len(replays) > theirs.logs[-1]["train/n_updates"]
    assert_same_training(ours, theirs, tolerance * (5 if device == "cuda" else 1))


@pytest.mark.parametrize("name", ALGORITHMS)
def test_in_plain_torch_two_steps_are_sb3s(name):
    """Two, since that is when TD3's actor takes its first."""
    compare(name, {"gradient_steps": 3 if name == "CrossQ" else 2}, WARM_UP + 1, tolerance=2e-5, kernels=False)


@pytest.mark.parametrize("n_threads", [1, 2, 3])
@pytest.mark.parametrize("name", WITH_KERNELS)
def test_in_the_kernels_two_steps_are_sb3s(name, n_threads):
    with with_threads(n_threads):
        compare(name, {"gradient_steps": 2}, WARM_UP + 1, tolerance=2e-5, kernels=True)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_in_plain_torch_one_seed_trains_as_in_sb3(name):
    compare(name, {}, WARM_UP + 12, tolerance=2e-4, kernels=False)


@pytest.mark.parametrize("name", WITH_KERNELS)
def test_in_the_kernels_one_seed_trains_as_in_sb3(name):
    with with_threads(2):
        compare(name, {}, WARM_UP + 12, tolerance=2e-4, kernels=True)


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "torch"])
@pytest.mark.parametrize("case", WITH_EITHER_BACKEND)
def test_an_option_means_what_it_does_in_sb3(case, kernels):
    with with_threads(2):
        compare(*WITH_EITHER_BACKEND[case], WARM_UP + 8, tolerance=2e-4, kernels=kernels)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ALGORITHMS)
def test_on_graphs_two_steps_are_sb3s(name, device):
    compare_on_graphs(name, {"gradient_steps": 3 if name == "CrossQ" else 2}, WARM_UP + 1, 2e-5, device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", ON_GRAPHS)
def test_on_graphs_an_option_means_what_it_does_in_sb3(case, device):
    tolerance = 2e-4 if case in WITH_EITHER_BACKEND else 1e-3
    compare_on_graphs(*ON_GRAPHS[case], WARM_UP + 8, tolerance, device)


@pytest.mark.parametrize("case", ONLY_IN_TORCH)
def test_what_the_kernels_do_not_cover_trains_as_in_sb3(case):
    name, arguments = ONLY_IN_TORCH[case]
    ours = make(name, **arguments)
    assert core_of(ours).describe()[0].startswith("no CPU kernels, since")
    ours = recorded(ours, WARM_UP + 6)
    assert_same_training(ours, recorded(make(name, stock=True, **arguments), WARM_UP + 6), tolerance=1e-3)


@pytest.mark.parametrize("name", ["SAC", "TD3"])
def test_a_burst_that_takes_several_calls_of_the_kernel_is_sb3s(name, monkeypatch):
    monkeypatch.setattr("rl_zoo.algorithms.off_policy.kernels.batches._MAX_STEPS", 3)
    arguments = {"gradient_steps": 8, "tau": 0.2} | ({"target_update_interval": 2} if name == "SAC" else {})
    compare(name, arguments, WARM_UP + 1, tolerance=2e-4, kernels=True)


def her(stock, device="cpu"):
    env = make_vec_env("Bits-v0", 2, seed=0)
    return make("TQC", stock, env=env, policy="MultiInputPolicy", replay_buffer_class=HerReplayBuffer, device=device)


@pytest.mark.parametrize("device", DEVICES)
def test_on_graphs_her_trains_as_in_sb3(device):
    with on_graphs():
        ours = recorded(her(stock=False, device=device).configure(kernels=False), WARM_UP + 12)
    assert_same_training(ours, recorded(her(stock=True, device=device), WARM_UP + 12), tolerance=1e-3)


@pytest.mark.parametrize("kernels", [True, False], ids=["kernels", "torch"])
def test_her_trains_as_in_sb3(kernels):
    ours = recorded(her(stock=False).configure(kernels=kernels), WARM_UP + 12)
    assert_same_training(ours, recorded(her(stock=True), WARM_UP + 12), tolerance=2e-4)


def test_a_clipped_standard_deviation_gets_sb3s_gradient():
    """One log(std) is above its limit, so many actions are at their bounds, where rounding weighs heavily."""

    def trained(stock):
        model = make("SAC", stock)
        with torch.no_grad():
            model.actor.log_std.bias[0] = 4
        return recorded(model, WARM_UP + 1)

    assert_same_training(trained(stock=False), trained(stock=True), tolerance=5e-3)
