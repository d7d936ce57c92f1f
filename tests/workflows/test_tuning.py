import csv
import json
import shutil
import time
from pathlib import Path

import optuna
import pytest
import scipy.stats
import toys
from optuna.storages.journal import JournalFileBackend

from rl_zoo import api
from rl_zoo.workflows.tuning import trial_queue as ledger
from rl_zoo.workflows.tuning.reusing import convert

# A score of `Counter-v0` is 5 times its pay.
PAY = "env_kwargs.pay: {float: [0, 4]}"
FOLDER = Path("logs/a2c/studies/Counter-v0")
QUICK = "tune --algo a2c --env Counter-v0 -n 160 --eval-episodes 1 --search-space space.yml --no-optim-plots"


def tune(space=PAY, env="Counter-v0", **options):
    Path("space.yml").write_text(space)
    defaults = {"n_timesteps": 160, "n_trials": 4, "confirm_seeds": 0, "eval_episodes": 1, "seed": 0, "verbose": 0}
    defaults |= {"hyperparams": {"n_envs": 4, "n_steps": 5}, "no_optim_plots": True, "pruner": "none"}
    return api.tune("a2c", env, search_space="space.yml", **defaults | options)


def rows(folder=FOLDER):
    return list(csv.DictReader((folder / "trials.csv").read_text().splitlines()))


def load(folder=FOLDER):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/study.db")


def test_a_study_from_the_entry_to_a_file_that_trains(zoo):
    Path("space.yml").write_text(f"{PAY}\ngamma: {{float: [0.5, 0.99], log: complement}}")
    out = zoo(
        QUICK.replace("tune", "train -optimize").replace("--no-optim-plots", "--n-trials 5 --confirm-seeds 2")
    ).out
    table = rows()
    assert [row["is_entry"] for row in table] == ["True", *["False"] * 4] and table[0]["score"] == "5.0"
    assert all(float(row["score"]) == pytest.approx(5 * float(row["env_kwargs.pay"])) for row in table[1:])
    assert sum(bool(row["confirmed_score"]) for row in table) == 4 and "trial 0 (the present entry)" in out
    assert {path.stem for path in FOLDER.glob("*.png")} == {"history", "importances", "parallel_coordinates"}

    best = max(float(row["score"]) for row in table)
    for how in (f"-conf {FOLDER}/best.yml", "--trial-id best"):
        assert f"mean reward {best:.2f}" in zoo(f"train --algo a2c --env Counter-v0 {how}").out
    assert "mean reward 5.00" in zoo("train --algo a2c --env Counter-v0 --trial-id 0").out
    assert api.load_agent(algo="a2c", env="Counter-v0").path.parent.name == "Counter-v0_3"


def test_a_trial_gives_its_score_again_and_its_gamma_reaches_the_normaliser():
    options = {"env": "Pendulum-v1", "hyperparams": {"normalize": True, "n_envs": 2}, "n_trials": 2}
    study = tune("gamma: {float: [0.5, 0.9]}\nlearning_rate: {float: [1e-3, 1e-2]}", seeds_per_trial=2, **options)
    row = rows(study.path)[1]
    runs = [api.train("a2c", "Pendulum-v1", trial_id=1, seed=seed, verbose=0) for seed in row["seeds"].split()]
    assert sum(run.evaluations[run.timesteps].mean_reward for run in runs) / 2 == float(row["score"])
    assert api.load_agent(next(study.path.glob("trials/1/*/*_1"))).make_env().gamma == float(row["gamma"])


def test_the_winner_is_chosen_on_fresh_seeds(capsys):
    study = tune("learning_rate: {float: [1e-4, 1e-2]}", "CartPole-v1", confirm_seeds=3, n_trials=5, verbose=1)
    searched = {int(row["seeds"]) for row in rows(study.path)}
    fresh = {json.loads(path.read_text())["seed"] for path in study.path.glob("confirmations/**/run.json")}
    assert len(fresh) == 3 and not fresh & searched and study.entry_trial in study.confirmed
    scores = study.confirmed[study.best_trial]
    assert sum(scores) == max(map(sum, study.confirmed.values()))
    assert f"{sum(scores) / 3:,.2f} +/- {4.302653 * scipy.stats.sem(scores):,.2f}" in capsys.readouterr().out


@pytest.mark.parametrize("pruner", ["median", "halving", "hyperband"])
def test_bad_trials_are_pruned_but_never_the_entry(pruner):
    tune(n_trials=10, pruner=pruner, n_startup_trials=2, sampler="random")
    pruned = [row for row in rows() if row["state"] == "pruned"]
    assert pruned and rows()[0]["state"] == max(rows(), key=lambda row: float(row["score"]))["state"] == "complete"
    record = json.loads(next(FOLDER.glob(f"trials/{pruned[0]['number']}/*/*/run.json")).read_text())
    assert record["error"] == "pruned" and 80 <= record["timesteps"] < 160


@pytest.mark.parametrize(("sampler", "storage"), [("tpe", "study.log"), ("auto", None), ("gp", "sqlite:///own.db")])
def test_the_same_command_continues_without_repeating_a_draw(sampler, storage):
    for _ in range(2):
        tune(n_trials=3, sampler=sampler, storage=storage, n_startup_trials=5)
    assert len({row["env_kwargs.pay"] for row in rows()}) == 6
    tune(n_trials=9, max_total_trials=7, storage=storage)
    assert len(rows()) == 7 and (FOLDER / "study.db").exists() == (storage is None)


def test_several_envs_count_alike():
    gym_spec = toys.gym.spec("Counter-v0")
    toys.gym.register("Rich-v0", gym_spec.entry_point, max_episode_steps=500, reward_threshold=1500)
    tune(env=["Counter-v0", "Rich-v0"], n_trials=2, study_name="both")
    row = rows(FOLDER.with_name("both"))[1]
    gain = float(row["env_kwargs.pay"]) - 1  # Random play is paid 1. The units are 1 point, and 1500 - 500.
    assert float(row["score"]) == pytest.approx((5 * gain + gain / 2) / 2, abs=1e-5)


def test_failures_are_recorded_and_the_study_goes_on(zoo):
    tune(
        "env_kwargs:\n  fault: {choice: [reward, raise, none]}\n  fault_at: {int: [2, 3]}", n_trials=9, sampler="random"
    )
    outcomes = {(row["env_kwargs.fault"], row["state"], row["error"][:30]) for row in rows()[1:]}
    assert outcomes == {
        ("reward", "fail", "the training env returned NaN "),
        ("raise", "fail", "RuntimeError: the simulator cr"),
        ("none", "complete", ""),
    }
    Path("space.yml").write_text(PAY)
    errors = zoo(f"{QUICK} --study-name bad --env-kwargs fault:raise fault_at:2", status=1).err
    assert "10 of 10 failures were: RuntimeError: the simulator crashed" in errors


def test_what_cannot_continue_a_study_is_refused(refused):
    tune(n_trials=1)
    line = f"{QUICK} -params n_envs:4 n_steps:5 --study-name Counter-v0"
    assert "has env ['Counter-v0'], not ['toys:Counter-v0']" in refused(
        line.replace("--env Counter-v0", "--env toys:Counter-v0")
    )
    assert "has n_timesteps for Counter-v0 160, not 99" in refused(f"{line} -n 99")
    Path("space.yml").write_text(PAY.replace("4", "5"))
    assert "another search space" in refused(line)
    assert "from 0 to 0" in refused("train --algo a2c --env Counter-v0 --trial-id 1")
    assert "there is no study at" in refused("train --trial-id 0")
    assert "--n-trials: expected a whole number" in refused("tune --n-trials many")
    assert "needs Discrete actions" in refused("tune --algo dqn --env Pendulum-v1")
    assert "secret" not in refused("tune --storage postgresql://me:secret@127.0.0.1:1/db")


def test_a_timeout_ends_a_trial_that_is_tried_again_later():
    started = time.monotonic()
    with pytest.raises(api.TrainingError, match="out of time"):
        tune(n_timesteps=1e9, timeout=3)
    assert time.monotonic() - started < 60
    assert [trial.state.name for trial in load().trials] == ["FAIL", "WAITING"]


def test_a_trial_of_a_silent_machine_is_retried():
    tune(n_trials=1, storage="study.log")
    study = optuna.load_study(study_name=None, storage=optuna.storages.JournalStorage(JournalFileBackend("study.log")))
    for age in (ledger.SILENT_SECONDS + 1, 0):
        trial = study.ask()
        trial.suggest_float("env_kwargs.pay", 0, 4)
        trial.set_user_attr("heartbeat", {"host": "elsewhere", "pid": 1, "time": time.time() - age})
    tune(n_trials=1, storage="study.log")
    assert [row["state"] for row in rows()] == ["complete", "fail", "running", "complete"]
    assert study.trials[3].params == study.trials[1].params


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "qrdqn", "sac", "ars"])
def test_rl_zoos_trials_convert_as_rl_zoo_converts_them(algo):
    from rl_zoo3 import hyperparams_opt

    for seed in range(5):
        trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).ask()
        expected = hyperparams_opt.HYPERPARAMS_SAMPLER[algo](trial, 1, 1, {"using_her_replay_buffer": False})
        nested = {("policy_kwargs", key): value for key, value in expected.pop("policy_kwargs", {}).items()}
        nested = {key: f"torch.nn.{value.__name__}" if callable(value) else value for key, value in nested.items()}
        assert convert(trial.params, algo) == {(key,): value for key, value in expected.items()} | nested


def test_a_study_of_rl_zoo_trains_but_takes_no_trials(zoo, refused):
    study = optuna.create_study(storage="sqlite:///old.db", study_name="old", direction="maximize")
    study.optimize(lambda t: t.suggest_float("one_minus_gamma", 0.25, 0.25) + t.suggest_int("batch_size_pow", 5, 5), 1)
    shown = zoo("train --storage sqlite:///old.db --trial-id 0 --print-config").out
    assert "gamma: 0.75" in shown and "batch_size: 32" in shown
    assert "was made by RL Zoo" in refused("tune --storage sqlite:///old.db --study-name old")


def test_a_study_of_format_1_still_continues():
    fixture = Path(__file__).parents[1] / "fixtures/format_1/study.log"
    options = {"storage": str(shutil.copy(fixture, "study.log")), "eval_episodes": 1, "verbose": 0}
    api.tune("a2c", "CartPole-v1", n_timesteps=400, n_trials=1, confirm_seeds=0, no_optim_plots=True, **options)
    assert [row["state"] for row in rows(FOLDER.with_name("CartPole-v1"))] == ["complete"] * 3
    assert api.train("a2c", "CartPole-v1", trial_id=1, **options).timesteps >= 400


@pytest.mark.slow
def test_memory_is_flat_over_200_trials(python):
    program = """
import resource
from rl_zoo import api
for trials in (20, 180):
    api.tune("ppo", n_timesteps=2000, n_trials=trials, confirm_seeds=0, no_optim_plots=True, verbose=0, seed=0)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
"""
    early, late = map(int, python("-c", program).stdout.split())
    print(f"Peak memory: {early} MB after 20 trials, {late} MB after 200")
    assert late < 1.1 * early
