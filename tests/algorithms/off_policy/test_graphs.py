"""The off-policy GPU path: real graphs on a GPU, and the replaying stand-in on a CPU. See `parity/` as well."""

import gc
import weakref

import numpy as np
import pytest
import torch
from off_policy_runs import ALGORITHMS, WARM_UP, assert_same_training, make, on_graphs, recorded, tensors_of
from replayed_graphs import DEVICES, OneDevice, bad_recorders, record_on_cpu
from rigs import OFF_POLICY
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.sac.policies import SACPolicy
from stopping import broken_run, with_mishap
from torch.utils.flop_counter import FlopCounterMode

from rl_zoo import api
from rl_zoo.algorithms.build import core_of
from rl_zoo.algorithms.off_policy import device_replay
from rl_zoo.algorithms.off_policy.batched_critics import batched_critic_forward
from rl_zoo.algorithms.off_policy.device_replay import DeviceSampler
from rl_zoo.algorithms.off_policy.recordable_update import RecordableUpdate
from rl_zoo.algorithms.off_policy.update import Batch
from rl_zoo.compute.distribution_checks import no_distribution_checks
from rl_zoo.errors import TrainingError

pytestmark = pytest.mark.filterwarnings("error:.*(eagerly|sampling on the host)")


def in_torch(name, **arguments):
    return make(name, **arguments).configure(kernels=False)


def assert_trains_as_in_sb3(name, record=None, **arguments):
    with on_graphs(record):
        ours = recorded(in_torch(name, **arguments), WARM_UP + 4)
    assert_same_training(ours, recorded(make(name, stock=True, **arguments), WARM_UP + 4), tolerance=2e-4)


@pytest.mark.parametrize(
    ("name", "arguments"), [*((name, {}) for name in ALGORITHMS), ("SAC", {"use_sde": True, "ent_coef": 0.1})]
)
def test_a_step_stays_on_its_device_without_waiting(name, arguments, monkeypatch):
    """A meta tensor has no data, so anything that would wait for a GPU raises. Fused Adam does not run on one."""
    monkeypatch.setattr("rl_zoo.compute.optimizers.PlainAdam.recordable_step", lambda optimizer, rate: None)
    monkeypatch.setattr("stable_baselines3.common.policies.get_device", lambda name: torch.device("meta"))
    with no_distribution_checks():
        with torch.device("meta"):
            model = make(name, device="meta", **arguments)
        model.replay_buffer.pos = 1
        batch = Batch.of(model.replay_buffer.sample(4), model.gamma)
        update = RecordableUpdate(model._make_update())
        with OneDevice():
            logged, optimizer_steps = update.run(update.phases(0), batch)
    assert {value.device.type for value in logged.values()} == {"meta"}
    assert len(optimizer_steps) == len(model._make_update().optimizers())


@pytest.mark.parametrize(("graphs", "phrase"), [(True, "CUDA graphs"), (False, "plain torch")])
def test_a_run_says_whether_it_replays_graphs(graphs, phrase):
    model = make("SAC").configure(cuda_graphs=graphs)
    model.device = torch.device("cuda")
    assert core_of(model).describe() == [phrase]


@pytest.mark.parametrize("name", ["SAC", "TQC"])
def test_plain_critics_take_only_batched_products(name):
    critic = make(name).critic
    with FlopCounterMode(display=False) as counter:
        batched_critic_forward(critic, torch.ones(4, 5), torch.ones(4, 2))
    assert list(counter.get_flop_counts()["Global"]) == [torch.ops.aten.baddbmm]


@pytest.mark.parametrize("arguments", [{}, {"use_sde": True}], ids=["gaussian", "gsde"])
def test_no_autograd_node_of_an_earlier_pass_enters_a_step(arguments):
    """Such a node belongs to another stream, which would break a real capture."""
    model = make("SAC", **arguments).learn(2)
    model.actor.action_log_prob(torch.ones(1, 5))
    old_nodes_used = []
    for weight in model.actor.parameters():
        node = torch.autograd.graph.get_gradient_edge(weight).node
        node.register_prehook(old_nodes_used.append)  # It lasts only for as long as the node does.
    del node

    update = RecordableUpdate(model._make_update())
    update.run(update.phases(0), Batch.of(model.replay_buffer.sample(4), model.gamma), steps_optimizers=False)
    assert model.actor.latent_pi[0].weight.grad is not None
    assert old_nodes_used == []


@bad_recorders
def test_a_bad_recording_leaves_only_warnings(record, reason):
    with pytest.warns(UserWarning, match=reason) as notices:
        assert_trains_as_in_sb3("TD3", record)
    assert {str(notice.message).partition(" runs eagerly")[0] for notice in notices} == {"acting", "the update"}


def test_another_optimizer_steps_eagerly_with_a_notice():
    with pytest.warns(UserWarning, match="the update runs eagerly.*only plain Adam or RMSprop"):
        assert_trains_as_in_sb3("TD3", policy_kwargs={"optimizer_class": torch.optim.AdamW})


def test_a_policy_with_its_own_predict_acts_eagerly_with_a_notice():
    class Timid(SACPolicy):
        def predict(self, *arguments, **keywords):
            actions, state = super().predict(*arguments, **keywords)
            return actions / 10, state

    with pytest.warns(UserWarning, match="acting runs eagerly.*its own way to predict"):
        assert_trains_as_in_sb3("SAC", policy=Timid)


def test_a_module_that_counts_its_calls_is_never_replayed_in_an_update():
    class Counting(FlattenExtractor):
        calls = 0

        def forward(self, observations):
            self.calls += 1
            return super().forward(observations)

    model = in_torch("DQN", gradient_steps=50, policy_kwargs={"features_extractor_class": Counting})
    with on_graphs(), pytest.warns(UserWarning, match="eagerly from here"):
        model.learn(WARM_UP + 1)
    assert model.q_net_target.features_extractor.calls >= 50


def test_a_buffer_whose_batches_vary_in_size_trains_as_in_sb3():
    class Growing(ReplayBuffer):
        def sample(self, batch_size, env=None):
            return super().sample(min(batch_size, self.size()), env)

    assert_trains_as_in_sb3("DQN", replay_buffer_class=Growing)


def test_a_callback_finds_the_newest_gradients():
    """The last step replays the graph that was recorded first."""

    def gradients(stock):
        model = make("TD3", stock, gradient_steps=3)
        if not stock:
            model.configure(kernels=False)
        return [weight.grad for weight in model.learn(WARM_UP + 1).critic.parameters()]

    with on_graphs():
        torch.testing.assert_close(gradients(stock=False), gradients(stock=True))


def test_graphs_are_freed_as_training_ends():
    """If the garbage collector had to do it, that might happen during a later capture, and break it."""
    recordings = weakref.WeakSet()

    def record(work):
        replay = record_on_cpu(work)
        recordings.add(replay)
        return replay

    model = in_torch("TD3")
    gc.disable()
    try:
        with on_graphs(record) as replays:
            model.learn(WARM_UP + 2)
        assert replays
        assert not recordings
    finally:
        gc.enable()


def test_weights_that_become_nan_end_training():
    model = in_torch("DQN", learning_rate=1e30, max_grad_norm=np.inf, gradient_steps=5)
    with on_graphs(), pytest.raises(TrainingError, match="NaN or infinite"):
        model.learn(WARM_UP + 8)


class TestTheCopyOfTheBuffer:
    @pytest.mark.parametrize("device", DEVICES)
    @pytest.mark.parametrize(
        "arguments",
        [
            {"n_envs": 3},
            {"n_steps": 3, "n_envs": 2},
            {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}},
            {"policy": "CnnPolicy", "observations": "image"},
        ],
        ids=["several envs", "n-step returns", "shared memory", "images"],
    )
    def test_its_batches_are_the_buffers_however_much_was_added(self, arguments, device, monkeypatch):
        monkeypatch.setattr(device_replay, "_BYTES_UPLOADED_AT_ONCE", 500)
        model = in_torch("DQN", buffer_size=24, learning_starts=1000, device=device, **arguments).learn(6)
        sampler = DeviceSampler(model)
        for n_steps in [0, 1, 7, 12, 24, 1, 55]:
            model.learn(n_steps, reset_num_timesteps=False)
            sampler.catch_up()
            np.random.seed(n_steps)
            batch = sampler.sample(200)
            np.random.seed(n_steps)
            expected = Batch.of(model.replay_buffer.sample(200), model.gamma)
            torch.testing.assert_close(batch, expected, rtol=0, atol=0)

    def test_observations_do_not_come_from_the_host(self):
        model = in_torch("DQN").learn(5)
        sampler = DeviceSampler(model)
        model.replay_buffer.observations[:] = np.nan
        assert sampler.sample(9).observations.isfinite().all()

    def test_one_that_does_not_fit_leaves_only_a_notice(self, monkeypatch):
        monkeypatch.setattr(device_replay, "_free_bytes", lambda device: 1000)
        with pytest.warns(UserWarning, match="sampling on the host, because the GPU cannot spare"):
            assert_trains_as_in_sb3("DQN")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["SAC", "DQN"])
def test_stock_sb3_on_a_cpu_continues_the_files_as_it_does_its_own(name, device, tmp_path):
    def continued(model):
        model.learn(WARM_UP + 3).save(tmp_path / "model")
        model.save_replay_buffer(tmp_path / "buffer")
        stock = make(name)._stock_class.load(tmp_path / "model", make(name).env, device="cpu")
        stock.load_replay_buffer(tmp_path / "buffer")
        return tensors_of(stock.learn(3, reset_num_timesteps=False))

    with on_graphs():
        ours = continued(in_torch(name, device=device))
    torch.testing.assert_close(ours, continued(make(name, stock=True, device=device)), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("algo", "env"), [("sac", "Pendulum-v1"), ("dqn", "CartPole-v1")])
def test_a_resumed_run_with_evaluations_ends_as_an_unbroken_one_without(algo, env, device):
    options = {"n_timesteps": 96, "seed": 3, "kernels": False, "eval_episodes": 1, "verbose": 0, "device": device}
    with on_graphs() as replays:
        unbroken = api.train(algo, env, hyperparams=OFF_POLICY, eval_freq=-1, **options)
        resumed = broken_run(algo, env, with_mishap(OFF_POLICY, [70]), eval_freq=60, **options)
    assert replays
    ours, expected = (tensors_of(api.load_agent(run, device="cpu").model) for run in (resumed, unbroken))
    # A GPU does not repeat its results to the last bit.
    torch.testing.assert_close(ours, expected, rtol=0, atol=1e-5 * (device == "cuda"))
