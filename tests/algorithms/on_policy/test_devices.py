"""The GPU path, as far as it can be run without a GPU. The `cuda` cases skip without one."""

import warnings
from dataclasses import replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
import toys
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, shake, updated
from stable_baselines3 import PPO as StockPPO
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy, MultiInputActorCriticPolicy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from rl_zoo.agents.composite import CompositePolicy
from rl_zoo.agents.impala import ImpalaPolicy
from rl_zoo.algorithms.on_policy.graphs import GraphActing, GraphLearner
from rl_zoo.algorithms.on_policy.learner import Learner
from rl_zoo.algorithms.on_policy.rollout import Rollout
from rl_zoo.compute.cuda_graphs import cuda_graph
from rl_zoo.compute.devices import is_better_on_cpu
from rl_zoo.compute.distribution_checks import no_argument_checks

IMAGES = toys.OBSERVATIONS["channels_first"]
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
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
    with no_argument_checks(), warnings.catch_warnings():
        warnings.filterwarnings("error", ".*eagerly")
        yield


def recorder(device):
    """On a CPU the "recording" is the work itself, which still has to find all its inputs in the static buffers."""
    return partial(cuda_graph, torch.device(device)) if device == "cuda" else lambda work: work


class OneDevice(TorchDispatchMode):
    """Refuses what CUDA would: operands on two devices, other than in a copy or as a scalar."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if isinstance(leaf, torch.Tensor) and leaf.dim()]
        if function is not torch.ops.aten.copy_.default and len({tensor.device for tensor in tensors}) > 1:
            raise RuntimeError(f"{function} mixes devices")
        return function(*arguments, **keywords or {})


def update_on_meta(kind, observations, actions, settings=SETTINGS, **kwargs):
    """A meta tensor has no data, so anything that would wait for a GPU raises."""
    policy = kind(observations, toys.ACTIONS[actions], lambda _: 1e-3, **kwargs).to("meta")
    policy.optimizer = torch.optim.Adam(policy.parameters())
    with OneDevice():
        return Learner(policy, Rollout(policy, n_steps=10, n_envs=2)).update(settings)


@pytest.mark.parametrize(
    ("kind", "observations", "actions", "kwargs"),
    [
        *[
            (ActorCriticPolicy, toys.OBSERVATIONS["box"], name, {})
            for name in ("discrete", "box", "multi_discrete", "multi_binary")
        ],
        (ActorCriticPolicy, toys.OBSERVATIONS["box"], "box", {"use_sde": True}),
        (ActorCriticCnnPolicy, IMAGES, "discrete", {}),
        (CompositePolicy, toys.OBSERVATIONS["box"], "parts", {}),
        (ImpalaPolicy, IMAGES, "discrete", {}),
        (MultiInputActorCriticPolicy, gym.spaces.Dict(image=IMAGES, kind=gym.spaces.Discrete(3)), "box", {}),
    ],
)
def test_an_update_never_waits_for_the_device_nor_mixes_devices(kind, observations, actions, kwargs):
    update = update_on_meta(kind, observations, actions, **kwargs)
    assert (update.losses.device.type, len(update.losses), update.epochs) == ("meta", 4, 2)


def test_those_two_checks_can_fail():
    with pytest.raises(RuntimeError, match="meta"):
        update_on_meta(ActorCriticPolicy, toys.OBSERVATIONS["box"], "box", replace(SETTINGS, target_kl=0.1))
    with OneDevice(), pytest.raises(RuntimeError, match="mixes devices"):
        torch.zeros(3, device="meta").index_select(0, torch.zeros(1, dtype=torch.int64))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("policy", "observations", "actions"), POLICIES)
def test_recorded_updates_follow_schedules_and_equal_eager_ones(device, policy, observations, actions):
    model = model_for(noise_env(observations, actions), policy, device=device)
    rollout = collect(model)
    shake(model.policy)
    first = replace(SETTINGS, learning_rate=1e-4)
    later = replace(first, learning_rate=3e-5, objective=replace(first.objective, clip_range=0.01, ent_coef=0.3))
    recorded = partial(GraphLearner, record=recorder(device), use_compile=False)
    assert_close(*(updated(kind, model.policy, rollout, first, later) for kind in (recorded, Learner)), 1e-2)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("policy", "observations", "actions"), POLICIES)
def test_recorded_acting_stores_what_the_policy_computes(device, policy, observations, actions):
    model = model_for(noise_env(observations, actions), policy, device=device)
    rollout = collect(model, partial(GraphActing, record=recorder(device)))
    values, log_probs, _ = model.policy.evaluate_actions(*rollout.gather(torch.arange(24, device=device)))
    torch.testing.assert_close(rollout.values.flatten(), values.flatten(), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(rollout.log_probs.flatten(), log_probs, atol=1e-4, rtol=1e-4)
    assert len(rollout.actions.unique(dim=0)) > 4


def crashing(work):
    work()
    raise RuntimeError("operation not permitted when stream is capturing")


def idle(work):
    work()
    return lambda: None


@pytest.mark.parametrize(("record", "reason"), [(crashing, "could not be recorded"), (idle, "gave other results")])
def test_a_bad_recording_warns_and_leaves_no_trace(record, reason):
    model = model_for(noise_env("box", "box"))
    torch.manual_seed(1)
    rollout = collect(model)
    with pytest.warns(UserWarning, match=reason):
        torch.manual_seed(1)
        model.env.seed(0)
        assert torch.equal(collect(model, partial(GraphActing, record=record)).actions, rollout.actions)
    with pytest.warns(UserWarning, match=reason):
        ours = updated(partial(GraphLearner, record=record, use_compile=False), model.policy, rollout, SETTINGS)
    assert_close(ours, updated(Learner, model.policy, rollout, SETTINGS), 1e-4)


def test_a_setting_that_a_recording_holds_fixed_ends_its_use():
    model = model_for(noise_env())
    rollout, schedule = collect(model), (SETTINGS, replace(SETTINGS, batch_size=6, max_grad_norm=0.1))
    with pytest.warns(UserWarning, match="a setting or the optimiser changed"):
        ours = updated(
            partial(GraphLearner, record=recorder("cpu"), use_compile=False), model.policy, rollout, *schedule
        )
    assert_close(ours, updated(Learner, model.policy, rollout, *schedule), 1e-4)


@pytest.mark.parametrize("device", DEVICES)
def test_the_loss_compiles_as_one_graph(device, monkeypatch):
    if device == "cpu":  # Inductor would need a C++ compiler.
        monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="aot_eager", fullgraph=True))
    model = model_for(noise_env("box", "box"), device=device)
    rollout, whole = collect(model), replace(SETTINGS, batch_size=12)
    compiled = partial(GraphLearner, record=recorder(device), use_compile=True)
    assert_close(*(updated(kind, model.policy, rollout, whole) for kind in (compiled, Learner)), 1e-2)


@pytest.mark.parametrize("device", DEVICES)
def test_bfloat16_is_for_the_extractor_and_for_training_only(device):
    model = model_for(noise_env("image"), "CnnPolicy", n_epochs=1, device=device).configure(bfloat16=True)
    seen = {"cnn": set(), "head": set()}
    for name, layer in (("cnn", model.policy.features_extractor.cnn), ("head", model.policy.action_net)):
        layer.register_forward_hook(lambda _, __, output, name=name: seen[name].add(output.dtype))
    model.learn(24)
    assert torch.bfloat16 in seen["cnn"] and seen["head"] == {torch.float32}
    seen["cnn"].clear()
    model.predict(model.env.reset())
    assert seen["cnn"] == {torch.float32}


@needs_cuda
@pytest.mark.parametrize(
    ("device", "options"),
    [("cuda", {}), ("cuda", {"loop": "sebulba"}), ("cpu", {"loop": "sebulba", "learner_device": "cuda"})],
)
def test_it_learns_on_a_gpu_and_stock_sb3_goes_on_from_there_on_a_cpu(device, options):
    model = model_for(noise_env(), n_steps=64, learning_rate=3e-3, gamma=0.1, device=device).configure(**options)
    model.learn(20 * 192).save("model")
    stock = StockPPO.load("model", noise_env(), device="cpu").learn(192)
    assert np.mean(stock.predict(np.zeros((100, 5)))[0] == 2) > 0.8  # The action that pays most.


def test_only_small_mlps_are_kept_on_the_cpu(zoo, monkeypatch):
    assert not is_better_on_cpu(model_for(noise_env("image"), "CnnPolicy").policy)
    assert not is_better_on_cpu(model_for(noise_env(), policy_kwargs={"net_arch": [1024, 1024]}).policy)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert "Staying on the CPU" in zoo("train -n 256 --eval-freq -1 --no-kernels").out
