"""SB3's callbacks for early stopping go by the run's own evaluations."""

from pathlib import Path

import pytest
from stable_baselines3.common.callbacks import CallbackList, StopTrainingOnRewardThreshold
from stopping import SMALL_PPO, record_of

from rl_zoo import api
from rl_zoo.workflows.training import evaluator

SB3 = "stable_baselines3.common.callbacks"
THRESHOLD = {f"{SB3}.StopTrainingOnRewardThreshold": {"reward_threshold": 30}}
NO_IMPROVEMENT = {f"{SB3}.StopTrainingOnNoModelImprovement": {"max_no_improvement_evals": 2}}

OPTIONS = {"n_timesteps": 512, "eval_freq": 40, "verbose": 0}
PPO_OPTIONS = OPTIONS | {"kernels": False}
SCORES = {40: 10, 80: 20, 120: 15, 160: 20, 200: 5, 240: 30}


@pytest.fixture(autouse=True)
def scripted_scores(monkeypatch):
    def score(self, timesteps, on_step):
        return evaluator.Scores(returns=(float(SCORES.get(timesteps, 0)),), lengths=(1,), truncated=(False,))

    monkeypatch.setattr(evaluator.Evaluator, "score", score)


@pytest.mark.parametrize(("callback", "timesteps"), [(THRESHOLD, 240), (NO_IMPROVEMENT, 200)])
@pytest.mark.parametrize(
    ("algo", "hyperparams", "options"),
    [
        ("ppo", SMALL_PPO, PPO_OPTIONS),
        ("ppo", SMALL_PPO, OPTIONS | {"core": "sb3"}),
        ("dqn", {"policy_kwargs": None}, OPTIONS),
    ],
    ids=["our core", "SB3's loop", "off-policy"],
)
def test_the_run_finishes_at_the_evaluation_that_decides(algo, hyperparams, options, callback, timesteps):
    run = api.train(algo, "CartPole-v1", hyperparams=hyperparams | {"callback": [callback]}, **options)
    assert (run.timesteps, record_of(run.path)["status"]) == (timesteps, "finished")


def test_a_callback_within_a_list_stops_each_run_that_it_is_given_to():
    hyperparams = SMALL_PPO | {"callback": CallbackList([StopTrainingOnRewardThreshold(20)])}
    assert [api.train(hyperparams=hyperparams, **PPO_OPTIONS).timesteps for _ in range(2)] == [80, 80]


@pytest.mark.parametrize(("kind", "error"), [("SIGTERM", KeyboardInterrupt), ("crash", RuntimeError)])
def test_a_resumed_run_stops_where_an_unbroken_one_does(kind, error):
    mishap = {"toys.Mishap": {"steps": [170], "kind": kind}}
    with pytest.raises(error):
        api.train(hyperparams=SMALL_PPO | {"callback": [NO_IMPROVEMENT, mishap]}, state_interval=0, **PPO_OPTIONS)
    run = api.train(resume=True)
    assert (run.timesteps, record_of(run.path)["resumes"][-1]["inexact_because"]) == (200, [])


@pytest.mark.parametrize(
    ("algo", "eval_freq", "message"), [("ppo", -1, "give a positive `eval_freq`"), ("ars", 40, "cannot stop ARS")]
)
def test_a_callback_that_could_never_stop_the_run_is_refused(algo, eval_freq, message):
    with pytest.raises(api.InputError, match=f"StopTrainingOnRewardThreshold .*{message}"):
        api.train(algo, "CartPole-v1", hyperparams={"callback": [THRESHOLD]}, eval_freq=eval_freq)
    assert not Path("logs").exists()
