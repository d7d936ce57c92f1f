"""Our A2C against stock SB3's: the same rollouts, logs, gradients and stepped weights, with each backend."""

import copy
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from replayed_graphs import DEVICES, recorder_for
from rigs import assert_close, collect, noise_env, on_graphs, on_kernels, shake, updated
from sb3_recorder import assert_same_training, recorded_training
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import LinearSchedule

import rl_zoo
from rl_zoo import api
from rl_zoo.algorithms.on_policy.kernels.coverage import kernel_obstacle
from rl_zoo.compute.distribution_checks import no_distribution_checks

TF_LIKE = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}
# The observations, the actions, and arguments for the model.
CASES = {
    "discrete": ("box", "discrete", {}),
    "box": ("box", "box", {}),
    "multi-discrete": ("multi_discrete", "multi_discrete", {}),
    "gsde": ("box", "box", {"use_sde": True, "sde_sample_freq": 3}),
    "normalised advantages": ("box", "box", {"normalize_advantage": True, "gae_lambda": 0.9}),
    "schedule": ("box", "discrete", {"learning_rate": LinearSchedule(2e-3, 0, 1)}),
    "large eps": ("box", "box", {"rms_prop_eps": 0.1}),
    "tf-like": ("box", "box", {"policy_kwargs": TF_LIKE}),
    "tf-like with a large eps": ("box", "box", {"policy_kwargs": TF_LIKE | {"optimizer_kwargs": {"eps": 3.0}}}),
    "adam": ("box", "discrete", {"use_rms_prop": False}),
    "cnn": ("image", "discrete", {"policy": "CnnPolicy", "learning_rate": 1e-5}),
    "cnn, tf-like": ("image", "discrete", {"policy": "CnnPolicy", "policy_kwargs": TF_LIKE, "learning_rate": 0.01}),
}
ONLY_IN_TORCH = {
    "multi-binary": ("discrete", "multi_binary", {}),
    "dict": ("dict", "box", {"policy": "MultiInputPolicy", "learning_rate": 1e-5}),
    "squashed gsde": ("box", "box", {"use_sde": True, "policy_kwargs": {"squash_output": True, "log_std_init": -3}}),
    "momentum": ("box", "box", {"policy_kwargs": TF_LIKE | {"optimizer_kwargs": {"momentum": 0.9}}}),
}

pytestmark = pytest.mark.filterwarnings("ignore:You are trying to run", "error:.*eagerly")


@pytest.fixture(autouse=True)
def full_precision(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def make(algorithm, case, device="cpu"):
    observations, actions, arguments = (CASES | ONLY_IN_TORCH)[case]
    arguments = {"policy": "MlpPolicy", "n_steps": 8, "ent_coef": 0.02, **copy.deepcopy(arguments)}
    return algorithm(env=noise_env(observations, actions), seed=1, device=device, **arguments)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES | ONLY_IN_TORCH)
def test_in_plain_torch_one_seed_trains_as_in_sb3(case, device):
    ours = recorded_training(make(rl_zoo.A2C, case, device).configure(kernels=False, cuda_graphs=False), 4 * 24)
    assert_same_training(ours, recorded_training(make(stable_baselines3.A2C, case, device), 4 * 24))


def updated_by_sb3(stock, rollout, learning_rates):
    """The outcome of SB3's own `train` on `rollout`, once at each rate, in the form that `updated` gives."""
    weights = list(stock.policy.parameters())
    weights_before = [weight.detach().clone() for weight in weights]
    stock.set_logger(Logger(None, []))
    buffer = stock.rollout_buffer
    for learning_rate in learning_rates:
        buffer.reset()
        for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
            column = getattr(buffer, name)
            column[:] = np.reshape(torch.as_tensor(getattr(rollout, name)).cpu().numpy(), column.shape)
        buffer.full = True
        stock.lr_schedule = lambda _, rate=learning_rate: rate
        stock.train()
    outcome = {
        "gradient": [weight.grad for weight in weights],
        "change": [(weight - before).detach() for weight, before in zip(weights, weights_before, strict=True)],
    }
    for name in stock.policy.optimizer.state[weights[0]]:
        outcome[name] = [torch.as_tensor(stock.policy.optimizer.state[weight][name]).float() for weight in weights]
    return outcome, stock.logger.name_to_value


def assert_updates_as_sb3_does(make_backends, case, device="cpu"):
    ours = make(rl_zoo.A2C, case, device)
    rollout = collect(ours)
    shake(ours.policy)
    stock = make(stable_baselines3.A2C, case, device)
    stock.policy.load_state_dict(ours.policy.state_dict())
    schedule = [ours._update_settings(progress_remaining) for progress_remaining in (1.0, 0.6, 0.3)]

    with no_distribution_checks():
        outcome = updated(make_backends, ours.policy, rollout, *schedule)
    expected, logged = updated_by_sb3(stock, rollout, [settings.learning_rate for settings in schedule])
    # Among a CNN's units, one within rounding of zero may fall on either side of its ReLU.
    assert_close(outcome, expected, 1e-2 if "cnn" in case else 1e-3)
    logged_losses = [logged[f"train/{name}_loss"] for name in ("policy", "value", "entropy")]
    assert outcome["losses"][0][-1, 1:4].tolist() == pytest.approx(logged_losses, rel=1e-3)


@pytest.mark.parametrize("case", CASES)
def test_the_kernels_update_as_sb3_does(case):
    assert kernel_obstacle(make(rl_zoo.A2C, case).policy) is None
    assert_updates_as_sb3_does(on_kernels(n_threads=2), case)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("case", CASES)
def test_graphs_update_as_sb3_does(case, device):
    assert_updates_as_sb3_does(on_graphs(recorder_for(device)), case, device)


@pytest.mark.parametrize("case", ["box", "tf-like", "cnn, tf-like"])
def test_sb3_continues_a_file_of_the_kernels_as_we_do(case):
    make(rl_zoo.A2C, case).learn(48).save("ours")
    changes = []
    for algorithm in (stable_baselines3.A2C, rl_zoo.A2C):
        model = algorithm.load("ours", make(algorithm, case).env)
        if algorithm is rl_zoo.A2C:
            model.configure(kernels=False)  # So that it draws the same actions.
        assert [int(state["step"]) for state in model.policy.optimizer.state.values()][:2] == [2, 2]
        start = toys.weights(model)
        changes.append(toys.weights(model.learn(48, reset_num_timesteps=False)) - start)
    assert (changes[0] - changes[1]).norm() < 1e-3 * changes[0].norm()


def test_weights_that_a_callback_moves_to_other_memory_go_on_learning():
    def move_weights(spy):
        for weight in spy.model.policy.parameters():
            weight.data = weight.data.clone()

    undisturbed = toys.weights(make(rl_zoo.A2C, "box").learn(72))
    assert torch.equal(toys.weights(make(rl_zoo.A2C, "box").learn(72, toys.Spy(move_weights))), undisturbed)


def test_it_learns_an_action_of_several_parts():
    # Only the first choice is paid for, and 1 pays more than 0.
    env = gym.wrappers.TransformAction(gym.make("Noise-v0"), lambda action: action[0], toys.ACTIONS["choices"])
    model = rl_zoo.A2C("MlpPolicy", env, n_steps=20, gamma=0.1, learning_rate=3e-3, seed=0).learn(1500)
    actions, _ = model.predict(np.zeros((100, 5)))
    assert np.mean([first for first, _ in actions]) > 0.8


@pytest.mark.parametrize(("core", "recorded"), [("auto", "fast"), ("fast", "fast"), ("sb3", "sb3")])
def test_the_run_records_its_core(core, recorded):
    run = api.train("a2c", "CartPole-v1", n_timesteps=40, core=core, eval_freq=-1, verbose=0)
    record = json.loads(Path(run.path, "run.json").read_text())
    assert (record["core"], record["settings"]["core"]) == (recorded, recorded)


def test_the_sebulba_loop_is_refused(refused):
    assert "A2C cannot correct for" in refused("train --algo a2c --loop sebulba")
