"""What users' callbacks and scripts do to an on-policy model has the effect that it has in SB3."""

import copy
import warnings

import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from rigs import noise_env
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import nn

import rl_zoo


class On(BaseCallback):
    """Calls `action(callback)` at one event, and keeps what it returns."""

    def __init__(self, event, action):
        super().__init__()
        self.event = event
        self.action = action
        self.seen = []

    def _fire(self, event):
        if event == self.event:
            self.seen.append(self.action(self))
        return True

    def _on_rollout_start(self):
        self._fire("rollout start")

    def _on_step(self):
        return self._fire("step")

    def _on_rollout_end(self):
        self._fire("rollout end")


def reset_the_envs(callback):
    callback.model._last_obs = callback.training_env.reset()
    callback.model._last_episode_starts = np.ones(3, bool)


def override_the_actions(callback):
    callback.locals["actions"][:] = 1


def override_the_values(callback):
    callback.locals["values"] *= 0.5


def replace_columns(callback):
    buffer = callback.model.rollout_buffer
    buffer.values = buffer.values + 1
    buffer.observations = buffer.observations * 0.5
    buffer.compute_returns_and_advantage(callback.locals["values"], callback.locals["dones"])


def anneal_gamma(callback):
    callback.model.gamma = callback.model.rollout_buffer.gamma = 0.5


def read_the_buffer(callback):
    buffer = copy.copy(callback.model.rollout_buffer) if type(callback.model) is stable_baselines3.A2C else None
    samples = next((buffer or callback.model.rollout_buffer).get(None))
    return callback.model.rollout_buffer.size(), [np.round(column.numpy(), 3).tolist() for column in samples]


def read_the_locals(callback):
    # SB3 has no `done` before its first step has ended.
    return callback.locals["iteration"], bool(callback.locals.get("done"))


def a2c(algorithm=rl_zoo.A2C, **kwargs):
    return algorithm("MlpPolicy", noise_env(), seed=0, device="cpu", **kwargs)


@pytest.mark.parametrize(
    ("event", "action"),
    [
        ("rollout start", reset_the_envs),
        ("rollout start", anneal_gamma),
        ("step", override_the_actions),
        ("step", override_the_values),
        ("rollout end", replace_columns),
        ("rollout end", read_the_buffer),
        ("rollout end", read_the_locals),
    ],
)
def test_a_callback_has_sb3s_effect(event, action):
    ours, theirs = On(event, action), On(event, action)
    our_weights = toys.weights(a2c().configure(kernels=False).learn(45, ours))
    their_weights = toys.weights(a2c(stable_baselines3.A2C).learn(45, theirs))
    torch.testing.assert_close(our_weights, their_weights, rtol=0, atol=1e-4)
    if action is read_the_locals:  # SB3 never updates its `iteration`.
        assert ours.seen == [(index, done) for index, (_, done) in enumerate(theirs.seen)]
    else:
        assert ours.seen == theirs.seen


def test_the_kernels_learn_from_overridden_actions():
    model = a2c().learn(15, On("step", override_the_actions))
    assert (model.rollout_buffer.actions == 1).all()


def test_a_hook_that_is_added_along_the_way_is_called():
    calls = []

    def add_a_hook(callback):
        if callback.model.num_timesteps == 15:
            callback.model.policy.value_net.register_forward_hook(lambda *_: calls.append("value"))

    with pytest.warns(UserWarning, match="without the CPU kernels"):
        a2c().learn(30, On("rollout start", add_a_hook))
    assert len(calls) >= 5 + 1 + 1  # The steps, the last values and the update.


def test_a_layer_that_is_replaced_along_the_way_is_used():
    def always_choose_2(callback):
        head = nn.Linear(64, callback.model.policy.action_net.out_features).requires_grad_(False)
        head.bias[2] = 100
        callback.model.policy.action_net = head

    model = a2c()
    with warnings.catch_warnings(action="ignore"):
        model.learn(30, On("rollout start", always_choose_2))
    assert (model.rollout_buffer.actions == 2).all()


def test_a_shallow_copy_trains_itself():
    original = a2c().configure(kernels=False).learn(15)
    duplicate = copy.copy(original).learn(30)
    assert (original.num_timesteps, duplicate.num_timesteps) == (15, 30)


@pytest.mark.filterwarnings("ignore:training with SB3's loop")
def test_sb3s_loop_is_reached_through_a_users_other_base_class():
    class Mixin(stable_baselines3.A2C):
        def train(self):
            pass

        def learn(self, *args):
            self.went_through_mixin = True
            return super().learn(*args)

    class Both(rl_zoo.A2C, Mixin):
        pass

    assert a2c(Both).learn(15).went_through_mixin


def test_a_policys_own_method_named_to_env_is_left_alone():
    class Policy(ActorCriticPolicy):
        def to_env(self):
            raise AssertionError

    assert rl_zoo.A2C(Policy, noise_env("box", "box")).learn(15).num_timesteps == 15


def test_a_subclass_that_sets_its_own_learning_rates_is_obeyed():
    class Frozen(rl_zoo.A2C):
        def _update_learning_rate(self, optimizer):
            optimizer.param_groups[0]["lr"] = 0.0

    model = a2c(Frozen)
    before = toys.weights(model)
    with pytest.warns(UserWarning, match="overrides _update_learning_rate"):
        model.learn(15)
    assert torch.equal(toys.weights(model), before)
