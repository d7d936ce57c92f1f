"""Users' callbacks and subclasses have the effect on our off-policy core that they have in SB3."""

import copy
import warnings

import numpy as np
import pytest
import torch
from off_policy_runs import WARM_UP, assert_same_training, make, on_graphs, recorded, with_threads
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.sac.policies import SACPolicy
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import rl_zoo
from rl_zoo.algorithms.build import core_of
from rl_zoo.errors import InputError, TrainingError


class EditOnce(BaseCallback):
    """Calls `edit(model)` between an update and the next action, once training is under way."""

    def __init__(self, edit):
        super().__init__()
        self.edit = edit

    def _on_rollout_start(self):
        if self.num_timesteps == WARM_UP + 3:
            self.edit(self.model)

    def _on_step(self):
        return True


def scale_in_place(model):
    with torch.no_grad():
        model.actor.mu.weight.mul_(3)
        model.critic_target.qf0[0].bias.add_(1)


def rebind_weights(model):
    vector_to_parameters(2 * parameters_to_vector(model.actor.parameters()).detach(), model.actor.parameters())


def rebind_target(model):
    model.critic_target.qf1[0].weight.data = torch.zeros_like(model.critic_target.qf1[0].weight)


def load_own_parameters(model):
    model.set_parameters(model.get_parameters())


def build_new_networks(model):
    model.policy._build(model.lr_schedule)
    model._create_aliases()


def replace_a_layer(model):
    model.critic_target.qf0[2] = torch.nn.Linear(19, 37)


def change_hyperparameters(model):
    model.batch_size = 9
    model.gamma = 0.5
    model.tau = 0.3
    model.target_entropy = 5.0
    model.actor.optimizer.param_groups[0]["betas"] = (0.5, 0.9)


def set_alpha(model):
    model.log_ent_coef.data = torch.tensor([-2.0])


def act_otherwise(model):
    model.predict = lambda observations, deterministic: (np.full((1, 2), 0.25, np.float32), None)


def add_a_hook(model):
    model.actor.mu.register_forward_hook(lambda module, inputs, means: means + 1)


def freeze_a_layer(model):
    model.critic.qf0[0].requires_grad_(False)


def decay_weights(model):
    model.critic.optimizer.param_groups[0]["weight_decay"] = 0.5


def forget_some_moments(model):
    del model.critic.optimizer.state[model.critic.qf0[0].weight]


EDITS_THAT_KEEP_THE_KERNELS = [
    scale_in_place,
    rebind_weights,
    rebind_target,
    load_own_parameters,
    replace_a_layer,
    change_hyperparameters,
    set_alpha,
    act_otherwise,
    build_new_networks,
    lambda model: model.critic.optimizer.state.clear(),
]


def edited_training(edit, stock):
    with with_threads(2):
        return recorded(make("SAC", stock), WARM_UP + 8, EditOnce(edit))


@pytest.mark.filterwarnings("error:.*without the CPU kernels")
@pytest.mark.parametrize("edit", EDITS_THAT_KEEP_THE_KERNELS)
def test_the_kernels_follow_a_callbacks_edit(edit):
    assert_same_training(edited_training(edit, stock=False), edited_training(edit, stock=True), tolerance=2e-4)


@pytest.mark.parametrize("edit", [add_a_hook, freeze_a_layer, decay_weights, forget_some_moments])
def test_torch_takes_over_with_a_notice_where_the_kernels_cannot_follow(edit):
    with pytest.warns(UserWarning, match="going on without the CPU kernels"):
        ours = edited_training(edit, stock=False)
    assert_same_training(ours, edited_training(edit, stock=True), tolerance=2e-4)


def setting(name, value):
    return pytest.param(lambda model: setattr(model, name, value), id=name)


def change_betas(model):
    model.actor.optimizer.param_groups[0]["betas"] = (0.5, 0.9)


def relabel_rewards(model):
    model.replay_buffer.rewards += 1


def rescale_observations(model):
    model.replay_buffer.next_observations *= 2


def drop_transitions(model):
    model.replay_buffer.pos = 10


def replace_the_buffer(model):
    model.replay_buffer = copy.deepcopy(model.replay_buffer)


def notices_on_graphs(edit):
    """Checks that training on graphs with this edit is SB3's, and returns how each warning begins."""
    with on_graphs(), warnings.catch_warnings(record=True, action="always") as notices:
        ours = recorded(make("SAC").configure(kernels=False), WARM_UP + 6, EditOnce(edit))
    assert_same_training(ours, recorded(make("SAC", stock=True), WARM_UP + 6, EditOnce(edit)), tolerance=2e-4)
    return [str(notice.message).partition(",")[0] for notice in notices]


@pytest.mark.parametrize("edit", [scale_in_place, act_otherwise, relabel_rewards, setting("gamma", 0.5)])
def test_the_graphs_follow_a_callbacks_edit(edit):
    assert notices_on_graphs(edit) == []


@pytest.mark.parametrize("edit", [rebind_weights, replace_a_layer, add_a_hook, build_new_networks])
def test_an_edit_of_the_policy_ends_all_graphs_with_a_notice(edit):
    assert notices_on_graphs(edit) == ["acting runs eagerly from here", "the update runs eagerly from here"]


@pytest.mark.parametrize(
    "edit",
    [
        setting("tau", 0.3),
        setting("target_entropy", 5.0),
        setting("batch_size", 9),
        change_betas,
        set_alpha,
        freeze_a_layer,
        decay_weights,
        forget_some_moments,
    ],
)
def test_an_edit_of_what_the_updates_graph_holds_ends_it_with_a_notice(edit):
    assert notices_on_graphs(edit) == ["the update runs eagerly from here"]


@pytest.mark.parametrize("edit", [rescale_observations, drop_transitions, replace_the_buffer])
def test_an_edit_of_the_buffer_ends_its_copy_on_the_device_with_a_notice(edit):
    assert notices_on_graphs(edit) == ["sampling on the host from here"]


class KeepLocals(BaseCallback):
    def _on_step(self):
        self.seen = dict(self.locals)
        return self.num_timesteps < WARM_UP + 2


def test_callbacks_find_sb3s_local_variables():
    def locals_seen(stock):
        callback = KeepLocals()
        make("TD3", stock, n_envs=2, train_freq=4).learn(1000, callback)
        return callback.seen

    ours = locals_seen(stock=False)
    theirs = locals_seen(stock=True)
    assert theirs.keys() - ours.keys() <= {"kwargs"}
    for name in ("actions", "buffer_actions", "new_obs", "rewards", "dones", "done", "num_collected_steps", "idx"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-5, err_msg=name)


def test_a_callback_stops_training_at_once():
    assert make("DQN").learn(1000, KeepLocals()).num_timesteps == WARM_UP + 2


def test_a_subclass_with_its_own_train_runs_on_sb3s_loop():
    class Counting(rl_zoo.SAC):
        calls = 0

        def train(self, gradient_steps, batch_size=64):
            self.calls += 1
            super().train(gradient_steps, batch_size)

    model = Counting("MlpPolicy", "Pendulum-v1", learning_starts=5, batch_size=4, policy_kwargs={"net_arch": [4]})
    with pytest.warns(UserWarning, match="SB3's loop, because Counting overrides train"):
        model.learn(8)
    assert (model.calls, model._n_updates) == (3, 3)


def test_a_custom_policy_trains_in_torch_as_in_sb3():
    class Timid(SACPolicy):
        def _predict(self, observation, deterministic=False):
            return super()._predict(observation, deterministic) / 10

    ours = make("SAC", policy=Timid)
    assert core_of(ours).describe() == ["no CPU kernels, since they do not cover Timid"]
    assert_same_training(recorded(ours, WARM_UP + 4), recorded(make("SAC", True, policy=Timid), WARM_UP + 4), 2e-4)


@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize("name", ["SAC", "TD3", "DQN", "QRDQN"])
def test_weights_that_become_nan_end_training(name, kernels):
    def spoil_the_rewards(model):
        model.replay_buffer.rewards[:] = np.nan

    with pytest.raises(TrainingError, match=f"NaN or infinite in the update at step {WARM_UP + 4}"):
        make(name).configure(kernels=kernels).learn(WARM_UP + 8, EditOnce(spoil_the_rewards))


def test_an_action_that_the_network_does_not_have_is_refused():
    def spoil_the_actions(model):
        model.replay_buffer.actions[:] = 3

    with pytest.raises(IndexError, match="outside 0 to 2"):
        make("DQN").learn(WARM_UP + 8, EditOnce(spoil_the_actions))


def test_the_sebulba_loop_is_refused():
    with pytest.raises(InputError, match="sebulba loop is for ppo"):
        make("SAC").configure(loop="sebulba")


def test_groups_of_envs_are_refused(refused):
    assert "--env-groups is for ppo and a2c" in refused("train --algo dqn --env-groups 2 hp.n_envs=2")
