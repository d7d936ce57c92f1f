"""Studies: searching, confirming, continuing, failing, and training a trial again."""

import contextlib
import csv
import io
import json
import shutil
import time
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import optuna
import pytest
import scipy.stats
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from studies import closed_port

from rl_zoo import api
from rl_zoo.__main__ import main
from rl_zoo.saving.importers.zoo3_trials import convert_trial_parameters
from rl_zoo.workflows.tuning.trial_queue import SILENT_SECONDS

# An episode of `Counter-v0` has 5 steps, so a trial's score is 5 times its pay. The entry's pay is 1.
PAY = "env_kwargs.pay: {float: [0, 4]}"
FOLDER = Path("logs/a2c/studies/Counter-v0")
QUICK_FLAGS = "--algo a2c --env Counter-v0 -n 160 --eval-episodes 1 --search-space space.yml"
QUICK_OPTIONS = {
    "n_timesteps": 160,
    "hyperparams": {"n_envs": 4, "n_steps": 5},
    "n_trials": 4,
    "pruner": "none",
    "confirm_seeds": 0,
    "eval_episodes": 1,
    "no_optim_plots": True,
    "num_threads": 1,
    "seed": 0,
    "verbose": 0,
}


class Finished(NamedTuple):
    """What a shared study left: its working directory, what it printed, and what it returned."""

    root: Path
    output: str
    result: object


def tune(space=PAY, env="Counter-v0", **options):
    Path("space.yml").write_text(space)
    return api.tune("a2c", env, search_space="space.yml", **QUICK_OPTIONS | options)


def run_once(tmp_path_factory, work):
    """Call `work` in a folder of its own, for a fixture that several tests share."""
    root = tmp_path_factory.mktemp("study")
    with contextlib.chdir(root), contextlib.redirect_stdout(io.StringIO()) as output:
        result = work()
    return Finished(root, output.getvalue(), result)


def trial_rows(folder=FOLDER):
    return list(csv.DictReader((folder / "trials.csv").read_text().splitlines()))


def states(folder=FOLDER):
    return [row["state"] for row in trial_rows(folder)]


class TestAStudyFromTheCommandLine:
    @pytest.fixture(scope="class")
    @staticmethod
    def study(tmp_path_factory):
        def work():
            Path("space.yml").write_text(f"{PAY}\ngamma: {{float: [0.5, 0.99], log: complement}}")
            main(f"train -optimize {QUICK_FLAGS} --n-trials 5 --confirm-seeds 2 --num-threads 1".split())

        return run_once(tmp_path_factory, work)

    @pytest.fixture
    def rows(self, study):
        return trial_rows(study.root / FOLDER)

    @pytest.fixture
    def train(self, study, zoo):
        """Run `train` beside a copy of the study, and return what it printed."""
        shutil.copytree(study.root / "logs", "logs")
        return lambda flags: zoo(f"train --algo a2c --env Counter-v0 {flags}").out

    def test_only_the_first_trial_is_the_entry(self, rows):
        assert [row["is_entry"] for row in rows] == ["True", "False", "False", "False", "False"]

    def test_the_entry_runs_as_it_is(self, rows):
        assert rows[0]["score"] == "5.0"

    def test_other_trials_run_with_what_they_drew(self, rows):
        for row in rows[1:]:
            assert float(row["score"]) == pytest.approx(5 * float(row["env_kwargs.pay"]))

    def test_four_finalists_are_confirmed(self, rows):
        assert len([row for row in rows if row["confirmed_score"]]) == 4

    def test_the_summary_points_out_the_entry(self, study):
        assert "trial 0 (the present entry)" in study.output

    def test_three_plots_are_saved(self, study):
        plots = {path.stem for path in (study.root / FOLDER).glob("*.png")}
        assert plots == {"history", "importances", "parallel_coordinates"}

    @pytest.mark.parametrize("flags", [f"-conf {FOLDER}/best.yml", "--trial-id best"])
    def test_the_winner_trains_to_the_best_score(self, flags, rows, train):
        best_score = max(float(row["score"]) for row in rows)
        assert f"mean reward {best_score:.2f}" in train(flags)

    def test_a_trial_is_trained_by_its_number(self, train):
        assert "mean reward 5.00" in train("--trial-id 0")

    def test_the_runs_of_trials_are_not_taken_for_the_latest_agent(self, train):
        train("--trial-id 0")
        assert api.load_agent(algo="a2c", env="Counter-v0").path.parent.name == "Counter-v0_1"


class TestATrialWithTwoSeeds:
    @pytest.fixture(scope="class")
    @staticmethod
    def study(tmp_path_factory):
        space = "gamma: {float: [0.5, 0.9]}\nlearning_rate: {float: [1e-3, 1e-2]}"
        options = {"hyperparams": {"normalize": True, "n_envs": 2}, "n_trials": 2, "seeds_per_trial": 2}
        return run_once(tmp_path_factory, lambda: tune(space, "Pendulum-v1", **options))

    def test_it_gives_its_score_again(self, study):
        shutil.copytree(study.root / "logs", "logs")
        row = trial_rows(study.result.path)[1]
        runs = [api.train("a2c", "Pendulum-v1", trial_id=1, seed=seed, verbose=0) for seed in row["seeds"].split()]
        assert sum(run.evaluations[run.timesteps].mean_reward for run in runs) / 2 == float(row["score"])

    def test_its_gamma_reaches_the_normaliser(self, study):
        folder = study.root / study.result.path
        agent = api.load_agent(next(folder.glob("trials/1/*/*_1")))
        assert agent.make_env().gamma == float(trial_rows(folder)[1]["gamma"])


class TestConfirming:
    @pytest.fixture(scope="class")
    @staticmethod
    def study(tmp_path_factory):
        space = "learning_rate: {float: [1e-4, 1e-2]}"
        return run_once(tmp_path_factory, lambda: tune(space, "CartPole-v1", confirm_seeds=3, n_trials=5, verbose=1))

    @pytest.fixture
    def fresh_seeds(self, study):
        records = (study.root / study.result.path).glob("confirmations/**/run.json")
        return {json.loads(path.read_text())["seed"] for path in records}

    def test_the_finalists_share_their_seeds(self, fresh_seeds):
        assert len(fresh_seeds) == 3

    def test_no_seed_of_the_search_is_used_again(self, study, fresh_seeds):
        searched_seeds = {int(row["seeds"]) for row in trial_rows(study.root / study.result.path)}
        assert fresh_seeds.isdisjoint(searched_seeds)

    def test_the_entry_is_a_finalist(self, study):
        assert study.result.entry_trial in study.result.confirmed

    def test_the_winner_is_the_best_on_fresh_seeds(self, study):
        confirmed = study.result.confirmed
        assert sum(confirmed[study.result.best_trial]) == max(map(sum, confirmed.values()))

    def test_the_winner_is_shown_with_a_t_interval(self, study):
        scores = study.result.confirmed[study.result.best_trial]
        t_quantile = 4.302653  # Of 97.5%, with two degrees of freedom.
        assert f"{sum(scores) / 3:,.2f} +/- {t_quantile * scipy.stats.sem(scores):,.2f}" in study.output


class TestPruning:
    @pytest.fixture(scope="class", params=["median", "halving", "hyperband"])
    @staticmethod
    def folder(request, tmp_path_factory):
        options = {"n_trials": 10, "pruner": request.param, "n_startup_trials": 2, "sampler": "random"}
        return run_once(tmp_path_factory, lambda: tune(**options)).root / FOLDER

    @pytest.fixture
    def pruned_record(self, folder):
        number = states(folder).index("pruned")
        return json.loads(next(folder.glob(f"trials/{number}/*/*/run.json")).read_text())

    def test_the_entry_is_never_pruned(self, folder):
        assert states(folder)[0] == "complete"

    def test_the_best_trial_runs_to_its_end(self, folder):
        best = max(trial_rows(folder), key=lambda row: float(row["score"]))
        assert best["state"] == "complete"

    def test_the_run_of_a_bad_trial_says_that_it_was_pruned(self, pruned_record):
        assert pruned_record["error"] == "pruned"

    def test_it_ends_early_but_not_before_its_fourth_update(self, pruned_record):
        assert 80 <= pruned_record["timesteps"] < 160


class TestContinuing:
    @pytest.fixture(scope="class", params=[("tpe", "study.log"), ("auto", None), ("gp", "sqlite:///own.db")], ids=str)
    @staticmethod
    def study(request, tmp_path_factory):
        """Two commands of three trials each. Its `result` is the storage."""
        sampler, storage = request.param

        def work():
            for _ in range(2):
                tune(n_trials=3, sampler=sampler, storage=storage, n_startup_trials=5)
            return storage

        return run_once(tmp_path_factory, work)

    def test_the_same_command_repeats_no_draw(self, study):
        assert len({row["env_kwargs.pay"] for row in trial_rows(study.root / FOLDER)}) == 6

    def test_the_total_counts_earlier_commands(self, study):
        shutil.copytree(study.root, Path.cwd(), dirs_exist_ok=True)
        tune(n_trials=9, max_total_trials=7, storage=study.result)
        assert len(trial_rows()) == 7

    def test_only_the_default_storage_is_in_the_folder(self, study):
        assert (study.root / FOLDER / "study.db").exists() == (study.result is None)


class TestRefusals:
    SAME_COMMAND = f"tune {QUICK_FLAGS} -params n_envs:4 n_steps:5 --study-name Counter-v0"

    @pytest.fixture(scope="class")
    @staticmethod
    def study(tmp_path_factory):
        return run_once(tmp_path_factory, lambda: tune(n_trials=1))

    @pytest.fixture(autouse=True)
    def beside_the_study(self, study, tmp_path):
        shutil.copytree(study.root, tmp_path, dirs_exist_ok=True)

    @pytest.mark.parametrize(
        ("line", "message"),
        [
            (SAME_COMMAND.replace("--env ", "--env toys:"), "has env ['Counter-v0'], not ['toys:Counter-v0']"),
            (f"{SAME_COMMAND} -n 99", "has n_timesteps for Counter-v0 160, not 99"),
            ("train --algo a2c --env Counter-v0 --trial-id 1", "from 0 to 0"),
            ("train --trial-id 0", "there is no study at"),
            ("tune --n-trials many", "--n-trials: expected a whole number"),
            ("tune --algo dqn --env Pendulum-v1", "needs Discrete actions"),
        ],
    )
    def test_bad_input(self, line, message, refused):
        assert message in refused(line)

    def test_another_search_space(self, refused):
        Path("space.yml").write_text("env_kwargs.pay: {float: [0, 5]}")
        assert "another search space" in refused(self.SAME_COMMAND)

    def test_a_password_is_kept_out_of_the_message(self, refused):
        with closed_port() as port:
            assert "secret" not in refused(f"tune --storage postgresql://me:secret@127.0.0.1:{port}/db")


def test_several_envs_count_alike():
    gym.register("Rich-v0", gym.spec("Counter-v0").entry_point, max_episode_steps=500, reward_threshold=1500)
    study = tune(env=["Counter-v0", "Rich-v0"], n_trials=2, study_name="both")
    row = trial_rows(study.path)[1]
    gain_per_step = float(row["env_kwargs.pay"]) - 1  # Random play is paid 1.
    counter_score = 5 * gain_per_step / 1  # Its entry is no better than random play, so its unit is 1 point.
    rich_score = 500 * gain_per_step / (1500 - 500)
    assert float(row["score"]) == pytest.approx((counter_score + rich_score) / 2, abs=1e-5)


def test_a_failure_is_recorded_without_ending_the_study():
    space = "env_kwargs:\n  fault: {choice: [reward, raise, none]}\n  fault_at: {int: [2, 3]}"
    tune(space, n_trials=9, sampler="random")
    outcomes = {(row["env_kwargs.fault"], row["state"], row["error"][:30]) for row in trial_rows()[1:]}
    assert outcomes == {
        ("reward", "fail", "the training env returned NaN "),
        ("raise", "fail", "RuntimeError: the simulator cr"),
        ("none", "complete", ""),
    }


def test_a_study_gives_up_when_its_first_ten_trials_fail(zoo):
    Path("space.yml").write_text(PAY)
    outcome = zoo(f"tune {QUICK_FLAGS} --env-kwargs fault:raise fault_at:2", status=1)
    assert "10 of 10 failures were: RuntimeError: the simulator crashed" in outcome.err


def test_a_timeout_ends_a_trial_that_is_tried_again_later():
    start_time = time.monotonic()
    with pytest.raises(api.TrainingError, match="out of time"):
        tune(n_timesteps=1e9, timeout=6)
    assert time.monotonic() - start_time < 60
    assert states() == ["fail", "waiting"]


def test_a_trial_of_a_silent_machine_is_retried():
    tune(n_trials=1, storage="study.log")
    study = optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend("study.log")))
    for seconds_silent in (SILENT_SECONDS + 1, 0):
        trial = study.ask()
        trial.suggest_float("env_kwargs.pay", 0, 4)
        trial.set_user_attr("heartbeat", {"host": "elsewhere", "pid": 1, "time": time.time() - seconds_silent})
    tune(n_trials=1, storage="study.log")
    assert states() == ["complete", "fail", "running", "complete"]
    assert study.trials[3].params == study.trials[1].params


@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "qrdqn", "sac", "ars"])
def test_rl_zoos_trials_convert_as_rl_zoo_converts_them(algo):
    from rl_zoo3 import hyperparams_opt

    for seed in range(5):
        trial = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed)).ask()
        hyperparams = hyperparams_opt.HYPERPARAMS_SAMPLER[algo](trial, 1, 1, {"using_her_replay_buffer": False})
        policy_kwargs = hyperparams.pop("policy_kwargs", {})
        expected = {(key,): value for key, value in hyperparams.items()}
        for key, value in policy_kwargs.items():
            expected["policy_kwargs", key] = f"torch.nn.{value.__name__}" if callable(value) else value
        assert convert_trial_parameters(trial.params, algo) == expected


@pytest.fixture
def rl_zoos_storage():
    """The URL of a study named `old`, with one trial in RL Zoo's encoding."""
    url = "sqlite:///old.db"
    study = optuna.create_study(storage=url, study_name="old", direction="maximize")
    trial = study.ask()
    trial.suggest_float("one_minus_gamma", 0.25, 0.25)
    trial.suggest_int("batch_size_pow", 5, 5)
    study.tell(trial, 1.0)
    return url


def test_a_trial_of_rl_zoo_is_trained_with_its_decoded_values(rl_zoos_storage, zoo):
    shown = zoo(f"train --storage {rl_zoos_storage} --trial-id 0 --print-config").out
    assert "gamma: 0.75" in shown
    assert "batch_size: 32" in shown


def test_a_study_of_rl_zoo_takes_no_trials(rl_zoos_storage, refused):
    assert "was made by RL Zoo" in refused(f"tune --storage {rl_zoos_storage} --study-name old")


@pytest.fixture
def format_1_options():
    """The options that reach a stored journal, which holds two trials of A2C on CartPole-v1."""
    shutil.copy(Path(__file__).parents[1] / "fixtures/format_1/study.log", "study.log")
    return {"storage": "study.log", "eval_episodes": 1, "verbose": 0}


def test_a_journal_of_format_1_still_continues(format_1_options):
    options = {"n_timesteps": 400, "n_trials": 1, "confirm_seeds": 0, "no_optim_plots": True}
    study = api.tune("a2c", "CartPole-v1", **options, **format_1_options)
    assert states(study.path) == ["complete"] * 3


def test_a_trial_of_format_1_still_trains(format_1_options):
    assert api.train("a2c", "CartPole-v1", trial_id=1, **format_1_options).timesteps >= 400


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
