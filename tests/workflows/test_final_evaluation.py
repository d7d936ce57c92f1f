"""The last evaluation of a run is that of its final weights, whatever was evaluated just before."""

import pytest
import torch
import toys
from stopping import SMALL_PPO, with_mishap

from rl_zoo import api
from rl_zoo.workflows.training import evaluator

QUIET = {"seed": 0, "eval_episodes": 1, "verbose": 0}
PPO_OPTIONS = QUIET | {"kernels": False}
SIXTEEN_ENVS = {"n_envs": 16, "n_steps": 32, "batch_size": 256, "n_epochs": 1, "learning_rate": 0.001}
SMALL_DQN = {"n_envs": 4, "learning_starts": 16, "train_freq": 4, "gradient_steps": 1, "policy_kwargs": None}


@pytest.fixture
def scored_weights(monkeypatch):
    """The weights that each evaluation has played with. They get their place in that order as their score."""
    weights = []

    def score_episodes(model, *arguments):
        weights.append(toys.weights(model))
        return evaluator.Scores(returns=(float(len(weights)),), lengths=(1,), truncated=(False,))

    monkeypatch.setattr(evaluator, "score_episodes", score_episodes)
    return weights


def saved_weights(run, **choice):
    return toys.weights(api.load_agent(run, **choice).model)


@pytest.mark.parametrize(
    ("algo", "hyperparams", "options", "steps"),
    [
        ("ppo", SIXTEEN_ENVS, PPO_OPTIONS | {"n_timesteps": 1024, "eval_freq": 341}, [341, 682, 1023, 1024]),
        ("dqn", SMALL_DQN, QUIET | {"n_timesteps": 64, "eval_freq": 21}, [21, 42, 63, 64]),
    ],
)
def test_an_evaluation_just_before_the_last_update_is_not_the_final_one(
    algo, hyperparams, options, steps, scored_weights
):
    run = api.train(algo, "CartPole-v1", hyperparams=hyperparams, **options)
    assert list(run.evaluations) == steps
    assert torch.equal(scored_weights[-1], saved_weights(run))
    assert not torch.equal(scored_weights[-2], saved_weights(run))


def test_the_final_weights_can_then_be_the_best_model(scored_weights):
    run = api.train(hyperparams=SMALL_PPO, n_timesteps=64, eval_freq=63, **PPO_OPTIONS)
    assert torch.equal(saved_weights(run, load_best=True), saved_weights(run))


def test_a_resumed_run_evaluates_its_final_weights(scored_weights):
    with pytest.raises(KeyboardInterrupt):
        api.train(hyperparams=with_mishap(SMALL_PPO, [40]), n_timesteps=128, eval_freq=127, **PPO_OPTIONS)
    run = api.train(resume=True)
    assert list(run.evaluations) == [127, 128]
    assert torch.equal(scored_weights[-1], saved_weights(run))


def stopped_by_a_callback_at_an_evaluation(**options):
    hyperparams = SMALL_PPO | {"callback": toys.StopAt(100)}
    return api.train(hyperparams=hyperparams, n_timesteps=256, eval_freq=100, **PPO_OPTIONS, **options)


def test_the_update_that_sebulba_had_under_way_is_in_the_final_evaluation(scored_weights):
    run = stopped_by_a_callback_at_an_evaluation(loop="sebulba")
    assert run.evaluations[100].mean_reward == 2
    assert torch.equal(scored_weights[1], saved_weights(run))


def test_the_same_weights_are_not_evaluated_twice_at_one_step(scored_weights):
    stopped_by_a_callback_at_an_evaluation()
    assert len(scored_weights) == 1
