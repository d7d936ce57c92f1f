"""Our core against sb3-contrib's MaskablePPO, and its kernels and graphs against plain torch."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import sb3_contrib
import torch
import toys
from masked_toys import ACTIONS, Doors, DoorsInInfo
from replayed_graphs import DEVICES, OneDevice, record_on_cpu, recorder_for
from rigs import SETTINGS, assert_close, on_graphs, on_kernels, on_torch, shake, updated
from sb3_recorder import assert_same_training, recorded_training
from stable_baselines3.common.env_util import make_vec_env

import rl_zoo
from rl_zoo.algorithms.build import core_of
from rl_zoo.algorithms.on_policy.backends import BackendChooser

POLICIES = {"box": "MlpPolicy", "dict": "MultiInputPolicy", "image": "CnnPolicy"}
CASES = [*((actions, "box") for actions in ACTIONS), ("discrete", "dict"), ("multi_discrete", "image")]

pytestmark = pytest.mark.filterwarnings("error:.*eagerly")


def make(algorithm, actions="discrete", observations="box", device="cpu", **changes):
    env = make_vec_env(partial(Doors, actions, observations), n_envs=3)
    settings = {"n_steps": 8, "batch_size": 8, "n_epochs": 2, "ent_coef": 0.02, "clip_range": 0.02} | changes
    return algorithm(POLICIES[observations], env, seed=1, device=device, **settings)


@pytest.mark.parametrize(("actions", "observations"), CASES)
def test_rollouts_losses_and_gradients_are_sb3_contribs(actions, observations):
    theirs = recorded_training(make(sb3_contrib.MaskablePPO, actions, observations), 48)
    ours = recorded_training(make(rl_zoo.MaskablePPO, actions, observations).configure(kernels=False), 48)
    assert_same_training(ours, theirs)


@pytest.mark.parametrize("changes", [{"batch_size": None}, {"target_kl": 1e-5, "n_epochs": 6, "clip_range_vf": 0.01}])
def test_its_other_arguments_mean_the_same(changes):
    theirs = recorded_training(make(sb3_contrib.MaskablePPO, **changes), 48)
    ours = recorded_training(make(rl_zoo.MaskablePPO, **changes).configure(kernels=False), 48)
    assert_same_training(ours, theirs)


def trained_rollout(actions, observations, device="cpu"):
    """A policy, and a rollout that it has collected in the fastest way."""
    model = make(rl_zoo.MaskablePPO, actions, observations, device, learning_rate=0.0).learn(24)
    return model, model.rollout_buffer._rollout


@pytest.mark.parametrize(("actions", "observations"), CASES)
def test_the_kernels_act_and_learn_as_torch_does(actions, observations):
    model, rollout = trained_rollout(actions, observations)
    assert core_of(model).describe() == ["CPU kernels"]
    rows = torch.arange(24)
    _, log_probs, _ = model.policy.evaluate_actions(*rollout.gather(rows), *rollout.masks_of(rows))
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs, atol=1e-5, rtol=1e-4)
    assert not rollout.action_masks.all()

    shake(model.policy)
    one_step = replace(SETTINGS, n_epochs=1, batch_size=24)
    expected = updated(on_torch, model.policy, rollout, one_step)
    assert_close(updated(on_kernels(), model.policy, rollout, one_step), expected, 1e-4, ["losses", "gradient"])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("actions", ACTIONS)
def test_graphs_learn_as_torch_does(actions, device):
    model, rollout = trained_rollout(actions, "box", device)
    shake(model.policy)
    expected = updated(on_torch, model.policy, rollout, SETTINGS)
    assert_close(updated(on_graphs(recorder_for(device)), model.policy, rollout, SETTINGS), expected, 1e-3)


@pytest.mark.parametrize("actions", ACTIONS)
def test_a_run_on_graphs_follows_each_steps_mask(actions, monkeypatch):
    def weights(recorder):
        monkeypatch.setattr(BackendChooser, "_recorder", lambda chooser, device: recorder)
        return toys.weights(make(rl_zoo.MaskablePPO, actions).configure(kernels=False).learn(48))

    torch.testing.assert_close(weights(record_on_cpu), weights(None), atol=1e-5, rtol=0)


@pytest.mark.parametrize("actions", ACTIONS)
def test_masking_copies_nothing_from_the_host(actions, monkeypatch):
    """A real graph cannot record such a copy, and sb3-contrib's distributions make one with `torch.tensor`."""
    model, rollout = trained_rollout(actions, "box")
    rows = torch.arange(24)
    monkeypatch.delattr(torch, "tensor")
    with OneDevice():
        _, _, entropy = model.policy.evaluate_actions(*rollout.gather(rows), *rollout.masks_of(rows))
    assert entropy.isfinite().all()


def test_each_class_loads_the_others_file():
    ours = make(rl_zoo.MaskablePPO, "multi_binary").learn(24)
    ours.save("ours")
    theirs = sb3_contrib.MaskablePPO.load("ours")
    theirs.save("theirs")
    observation = np.zeros(3, np.float32)
    for model in (theirs, rl_zoo.MaskablePPO.load("theirs")):
        assert torch.equal(toys.weights(model), toys.weights(ours))
        assert model.predict(observation, action_masks=np.array([0, 1, 1, 0, 0, 1], bool))[0].tolist() == [1, 0, 1]


def test_a_script_may_have_masks_in_info_or_turn_them_off():
    model = rl_zoo.MaskablePPO("MlpPolicy", DoorsInInfo(), n_steps=32, seed=0)
    spy = toys.Spy(lambda spy: spy.locals["action_masks"][0, spy.locals["actions"][0]])
    model.learn(32, spy)
    assert spy.seen == [True] * 32
    with pytest.raises(RuntimeError, match="is locked"):
        model.learn(32, use_masking=False)
