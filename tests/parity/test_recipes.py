"""The settings that give CleanRL's PPO, against its formulas written out plainly."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import toys
from rigs import SETTINGS, assert_close, collect, model_for, noise_env, on_torch, shake, updated
from stable_baselines3.common.env_util import make_vec_env

from rl_zoo.algorithms.on_policy.objective import Predictions, Targets
from rl_zoo.algorithms.ppo.losses import PpoObjective


def test_the_recipes_loss_is_cleanrls(spec_of):
    hp = spec_of("experiment=cleanrl_atari").hp.arguments
    names = ("clip_range", "clip_range_vf", "ent_coef", "vf_coef", "pessimistic_value_clip")
    rows = np.random.default_rng(0).normal(scale=0.2, size=(200, 7))
    columns = torch.tensor(rows.T)
    objective = PpoObjective(**{name: hp[name] for name in names})
    ours = objective.losses(Predictions(*columns[:3]), Targets(*columns[3:])).loss
    assert hp["normalize_advantage"]  # The learner does that, as SB3 does.

    total = 0.0
    for value, log_prob, entropy, old_log_prob, old_value, advantage, target in rows:
        ratio = math.exp(log_prob - old_log_prob)
        policy_loss = max(-advantage * ratio, -advantage * min(max(ratio, 0.9), 1.1))
        clipped = old_value + min(max(value - old_value, -0.1), 0.1)
        value_loss = max((value - target) ** 2, (clipped - target) ** 2) / 2
        total += policy_loss - 0.01 * entropy + 0.5 * value_loss
    assert ours.item() == pytest.approx(total / len(rows))


@pytest.mark.parametrize(("lag", "rates"), [(False, [0.75, 0.5, 0.25, 0]), (True, [1, 0.75, 0.5, 0.25])])
def test_with_a_lag_the_first_update_is_at_the_full_rate(lag, rates):
    model = model_for(noise_env(), learning_rate=lambda remaining: remaining * 1e-3, schedules_lag=lag)
    spy = toys.Spy(lambda spy: spy.model.policy.optimizer.param_groups[0]["lr"])
    model.learn(4 * 24, spy)
    assert [*spy.seen[8::8], spy.watch(spy)] == pytest.approx(np.array(rates) * 1e-3)


def test_without_bootstrapping_a_time_limit_is_an_end():
    model = model_for(make_vec_env("Counter-v0"), n_steps=5, gamma=1.0, gae_lambda=1.0, bootstrap_time_limits=False)
    np.testing.assert_allclose(model.learn(5).rollout_buffer.returns.ravel(), [5, 4, 3, 2, 1], rtol=1e-6)


def test_target_kl_per_epoch_stops_after_the_first_epoch_that_ends_beyond_it():
    model = model_for(noise_env("box", "box"))
    rollout, endless = collect(model), replace(SETTINGS, n_epochs=30)
    ends = updated(on_torch, model.policy, rollout, endless)["losses"][0][2::3, 4]
    stopped = updated(on_torch, model.policy, rollout, replace(endless, max_epoch_kl=0.003))
    epochs = int((ends > 0.003).nonzero()[0]) + 1
    assert 1 < epochs < 30
    assert len(stopped["losses"][0]) == stopped["step"][0] == 3 * epochs


@pytest.mark.parametrize(("per_epoch", "limits"), [(False, (0.03, None)), (True, (None, 0.02))])
def test_target_kl_becomes_the_limit_that_was_asked_for(per_epoch, limits):
    model = model_for(noise_env(), target_kl=0.02, target_kl_per_epoch=per_epoch).learn(24)
    settings = model._update_settings(1.0)
    assert (settings.max_kl, settings.max_epoch_kl) == limits


def test_micro_batches_give_the_same_steps():
    model, sizes = model_for(noise_env("image"), "ImpalaPolicy"), []
    rollout, whole = collect(model), replace(SETTINGS, learning_rate=1e-5)
    shake(model.policy)
    expected = updated(on_torch, model.policy, rollout, whole)
    model.policy.action_net.register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    assert_close(updated(on_torch, model.policy, rollout, replace(whole, micro_batch_size=3)), expected, 1e-2)
    assert max(sizes) == 3


def test_the_sebulba_recipe_resolves_for_any_game(spec_of):
    spec = spec_of("experiment=sebulba_impala --env Pong-v5")
    assert spec.env == "Pong-v5"
    assert spec.hp.n_envs * spec.hp.arguments["n_steps"] == 4 * 1920
    assert spec.training_env.groups == 3


def test_sb3s_recipe_is_our_atari_entry(spec_of):
    assert spec_of("experiment=sb3_atari").hp == spec_of("--env Breakout-v5").hp


def test_cleanrls_recipe_is_refused_on_sb3s_loop(refused):
    assert "needs our core" in refused("train experiment=cleanrl_atari --core sb3")


def test_a_misspelt_argument_of_ours_gets_a_hint(refused):
    assert "did you mean schedules_lag?" in refused("train hp.schedule_lag=true")
