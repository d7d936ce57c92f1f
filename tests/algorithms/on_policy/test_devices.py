"""The GPU path, as far as it can be run without a GPU. The `cuda` cases skip without one."""

import warnings
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
import toys
from replayed_graphs import DEVICES, OneDevice, bad_recorders, needs_cuda, record_on_cpu, recorder_for
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, on_graphs, on_torch, shake, updated
from stable_baselines3 import PPO as StockPPO
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy

from rl_zoo.agents.composite import CompositePolicy
from rl_zoo.agents.impala import ImpalaPolicy
from rl_zoo.algorithms.on_policy.learner import Learner
from rl_zoo.algorithms.on_policy.policy_runner import GraphPolicyRunner
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.cuda_graphs import no_recording
from rl_zoo.compute.devices import is_better_on_cpu
from rl_zoo.compute.distribution_checks import no_distribution_checks

IMAGES = toys.OBSERVATIONS["channels_first"]
VECTORS = toys.OBSERVATIONS["box"]
POLICIES = [
    ("MlpPolicy", "box", "box"),
    ("MlpPolicy", "discrete", "multi_discrete"),
    ("CnnPolicy", "image", "discrete"),
    ("MultiInputPolicy", "dict", "multi_binary"),
    ("MlpPolicy", "box", "parts"),
]


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    """A fall back to eager work fails a test, and a GPU computes in full precision."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    with no_distribution_checks(), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*eagerly")
        yield


def update_on_meta(policy_class, observations, actions, settings=SETTINGS, **kwargs):
    """A meta tensor has no data, so anything that would wait for a GPU raises."""
    policy = policy_class(observations, toys.ACTIONS[actions], lambda _: 1e-3, **kwargs).to("meta")
    policy.optimizer = torch.optim.Adam(policy.parameters())
    with OneDevice():
        rollout = Rollout(policy, n_steps=10, n_envs=2)
        return Learner(policy, rollout, on_torch(policy, rollout)).update(settings)


@pytest.mark.parametrize(
    ("policy_class", "observations", "actions", "kwargs"),
    [
        (ActorCriticPolicy, VECTORS, "discrete", {}),
        (ActorCriticPolicy, VECTORS, "box", {}),
        (ActorCriticPolicy, VECTORS, "multi_discrete", {}),
        (ActorCriticPolicy, VECTORS, "multi_binary", {}),
        (ActorCriticPolicy, VECTORS, "box", {"use_sde": True}),
        (ActorCriticCnnPolicy, IMAGES, "discrete", {}),
        (CompositePolicy, VECTORS, "parts", {}),
        (ImpalaPolicy, IMAGES, "discrete", {}),
        (MultiInputActorCriticPolicy, gym.spaces.Dict(image=IMAGES, kind=gym.spaces.Discrete(3)), "box", {}),
    ],
)
def test_an_update_stays_on_its_device_without_waiting(policy_class, observations, actions, kwargs):
    result = update_on_meta(policy_class, observations, actions, **kwargs)
    assert result.losses.device.type == "meta"
    assert (len(result.losses), result.epochs) == (4, 2)


def test_the_meta_device_catches_a_wait():
    with pytest.raises(RuntimeError, match="meta"):
        update_on_meta(ActorCriticPolicy, VECTORS, "box", replace(SETTINGS, max_kl=0.1))


def test_the_guard_catches_mixed_devices():
    with OneDevice(), pytest.raises(RuntimeError, match="mixes devices"):
        torch.zeros(3, device="meta").index_select(0, torch.zeros(1, dtype=torch.int64))


def test_the_stand_in_replays_the_scalars_that_it_recorded():
    settings = {"factor": 2}
    source, target = torch.ones(1), torch.zeros(1)
    replay = record_on_cpu(lambda: target.copy_(source * settings["factor"]))
    settings["factor"] = 5
    source.fill_(10)
    replay()
    assert target.item() == 20


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("policy", "observations", "actions"), POLICIES)
def test_recorded_updates_equal_eager_ones_under_schedules(device, policy, observations, actions):
    model = model_for(noise_env(observations, actions), policy, device=device)
    rollout = collect(model)
    shake(model.policy)
    first = replace(SETTINGS, learning_rate=1e-4)
    later = replace(first, learning_rate=3e-5, objective=replace(first.objective, clip_range=0.01, ent_coef=0.3))
    recorded = updated(on_graphs(recorder_for(device)), model.policy, rollout, first, later)
    assert_close(recorded, updated(on_torch, model.policy, rollout, first, later), 1e-2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("policy", "observations", "actions"), POLICIES)
def test_recorded_acting_stores_what_the_policy_computes(device, policy, observations, actions):
    model = model_for(noise_env(observations, actions), policy, device=device)
    rollout = collect(model, partial(GraphPolicyRunner, record=recorder_for(device)))
    values, log_probs, _ = model.policy.evaluate_actions(*rollout.gather(torch.arange(24, device=device)))
    torch.testing.assert_close(rollout.values.flatten(), values.flatten(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs, atol=1e-4, rtol=1e-4)
    assert len(rollout.actions.unique(dim=0)) > 4  # Each replay draws new random numbers.


@bad_recorders
def test_a_bad_recording_of_acting_leaves_only_a_warning(record, reason):
    model = model_for(noise_env("box", "box"))
    torch.manual_seed(1)
    expected = collect(model).actions
    torch.manual_seed(1)
    model.env.seed(0)
    with pytest.warns(UserWarning, match=reason):
        rollout = collect(model, partial(GraphPolicyRunner, record=record))
    assert torch.equal(rollout.actions, expected)


@bad_recorders
def test_a_bad_recording_of_an_update_leaves_only_a_warning(record, reason):
    model = model_for(noise_env("box", "box"))
    rollout = collect(model)
    with pytest.warns(UserWarning, match=reason):
        recorded = updated(on_graphs(record), model.policy, rollout, SETTINGS)
    assert_close(recorded, updated(on_torch, model.policy, rollout, SETTINGS), 1e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 6},
        {"max_grad_norm": 0.1},
        {"normalize_advantage": False},
        {"objective": replace(SETTINGS.objective, clip_range_vf=None)},
        {"objective": replace(SETTINGS.objective, pessimistic_value_clip=True)},
    ],
)
def test_a_change_to_what_a_recording_holds_fixed_ends_its_use(change):
    model = model_for(noise_env())
    rollout = collect(model)
    schedule = [SETTINGS, replace(SETTINGS, **change)]
    with pytest.warns(UserWarning, match="a setting or the optimiser changed"):
        recorded = updated(on_graphs(record_on_cpu), model.policy, rollout, *schedule)
    assert_close(recorded, updated(on_torch, model.policy, rollout, *schedule), 1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_compiles_as_one_graph(device, monkeypatch):
    record = recorder_for(device)
    if device == "cpu":  # Inductor would need a C++ compiler, and nothing compiles under the stand-in.
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager", fullgraph=True))
        record = no_recording
    model = model_for(noise_env("box", "box"), device=device)
    rollout = collect(model)
    settings = replace(SETTINGS, batch_size=12)
    compiled = updated(on_graphs(record, use_compile=True), model.policy, rollout, settings)
    assert_close(compiled, updated(on_torch, model.policy, rollout, settings), 1e-2)


def output_dtypes(module):
    """A set that fills with the dtypes of the module's outputs."""
    dtypes = set()
    module.register_forward_hook(lambda module, inputs, output: dtypes.add(output.dtype))
    return dtypes


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_for_the_extractor_only(device):
    model = model_for(noise_env("image"), "CnnPolicy", n_epochs=1, device=device)
    model.configure(bfloat16=True, cuda_graphs=False)  # A graph would not call the hooks.
    cnn_dtypes = output_dtypes(model.policy.features_extractor.cnn)
    head_dtypes = output_dtypes(model.policy.action_net)
    model.learn(24)
    assert torch.bfloat16 in cnn_dtypes
    assert head_dtypes == {torch.float32}


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_ends_with_training(device):
    model = model_for(noise_env("image"), "CnnPolicy", n_epochs=1, device=device).configure(bfloat16=True).learn(24)
    cnn_dtypes = output_dtypes(model.policy.features_extractor.cnn)
    model.predict(model.env.reset())
    assert cnn_dtypes == {torch.float32}


@needs_cuda
@pytest.mark.parametrize(
    ("device", "options"),
    [("cuda", {}), ("cuda", {"loop": "sebulba"}), ("cpu", {"loop": "sebulba", "learner_device": "cuda"})],
)
def test_stock_sb3_on_a_cpu_goes_on_from_what_a_gpu_learned(device, options):
    model = model_for(noise_env(), n_steps=64, learning_rate=3e-3, gamma=0.1, device=device).configure(**options)
    model.learn(20 * 192).save("model")
    stock = StockPPO.load("model", noise_env(), device="cpu").learn(192)
    assert np.mean(stock.predict(np.zeros((100, 5)))[0] == 2) > 0.8  # The action that pays most.


def test_a_cnn_is_not_kept_on_the_cpu():
    assert not is_better_on_cpu(model_for(noise_env("image"), "CnnPolicy").policy)


def test_a_large_mlp_is_not_kept_on_the_cpu():
    assert not is_better_on_cpu(model_for(noise_env(), policy_kwargs={"net_arch": [1024, 1024]}).policy)


def test_a_small_mlp_stays_on_the_cpu_with_a_notice(zoo, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "Staying on the CPU" in zoo("train -n 256 --eval-freq -1 --no-kernels").out
