"""Several runs from one command: seeds, sweeps and experiment files."""

import contextlib
import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from rl_zoo.__main__ import main
from rl_zoo.cli.train_flags import parse_train
from rl_zoo.config.settings import MergedSettings
from rl_zoo.workflows.experiments.jobs import plan_jobs

# Four runs, each of which is stopped once by a signal.
EXPERIMENT = """
algo: a2c
env: Counter-v0
seeds: [1, 2]
eval_episodes: 1
sweep:
  hp.env_kwargs.pay: [1, 2]
hp:
  n_timesteps: 200
  callback: [toys.Mishap: {steps: [50]}]
"""


class Printed(NamedTuple):
    out: str
    err: str


def train(flags, status=0):
    """Run `train` as the `zoo` fixture would, for a fixture that several tests share."""
    exit_status = 0
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        try:
            main(f"train --num-threads 1 {flags}".split())
        except SystemExit as stop:
            exit_status = stop.code
    assert exit_status == status, err.getvalue()
    return Printed(out.getvalue(), err.getvalue())


def records(root="."):
    return [json.loads(path.read_text()) for path in sorted(Path(root, "logs").glob("*/*/run.json"))]


def statuses(root="."):
    return [record["status"] for record in records(root)]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--seeds 1 2 algo=a2c", ["a2c None 1", "a2c None 2"]),
        ("-m algo=ppo,a2c --env A --seeds 3 4", ["ppo A 3", "ppo A 4", "a2c A 3", "a2c A 4"]),
        ("seed=range(2) env=ALE/Pong-v5,B -m", ["None ALE/Pong-v5 0", "None B 0", "None ALE/Pong-v5 1", "None B 1"]),
        ("experiment=classic_control --algo dqn --seed 7", ["dqn CartPole-v1 7", "dqn Acrobot-v1 7"]),
    ],
)
def test_a_command_line_gives_its_jobs_in_order(line, expected):
    jobs = [MergedSettings(job).values for job in parse_train(line.split()).settings_per_job]
    assert [" ".join(str(job.get(key)) for key in ("algo", "env", "seed")) for job in jobs] == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-m algo=a2c,dqn env=CartPole-v1,Pendulum-v1 hp.n_timesteps=10", "dqn needs Discrete actions"),
        ("-m hp.gamma=0.5,1.5", "at most 1"),
        ("seed=1,2", "or sweep with -m"),
        ("--seeds 1 1", "would be run twice"),
        ("--seeds 1 x", "--seeds: expected a whole number"),
        ("--seeds 1 2 --seed 3", "not both"),
        ("-m seed=range(100000)", "up to 10,000 jobs"),
        ("experiment=missing.yaml", "missing.yaml: No such file"),
        ("hydra/launcher=submitit_slrum", "submitit_slrum"),
        ("hydra/launcher=submitit_slurm hydra.launcher.partiton=a", "partiton"),
    ],
)
def test_every_job_is_checked_before_the_first_starts(line, message, refused):
    assert message in refused(f"train {line}")


class TestASweepWithFailures:
    @pytest.fixture(scope="class")
    @staticmethod
    def sweep(tmp_path_factory):
        """The folder of a sweep whose first two runs fail, and how its command ended."""
        root = tmp_path_factory.mktemp("sweep")
        with contextlib.chdir(root):
            faults = "hp.env_kwargs.fault=raise,none hp.env_kwargs.fault_at=2"
            return root, train(f"--algo a2c --env Counter-v0 -n 80 --seeds 1 2 -m {faults}", status=1)

    def test_a_failure_does_not_stop_the_rest(self, sweep):
        root, _ = sweep
        assert statuses(root) == ["failed", "failed", "finished", "finished"]

    def test_the_failures_are_counted(self, sweep):
        _, printed = sweep
        assert "2 of 4 runs failed" in printed.err

    def test_a_failure_is_named_with_its_reason(self, sweep):
        _, printed = sweep
        assert "fault=raise, seed=2: RuntimeError: the simulator" in printed.err

    def test_the_rest_are_summed_up(self, sweep):
        _, printed = sweep
        assert "a2c on Counter-v0: 5.00 +/- 0.00 over 2 runs" in printed.out


class History(NamedTuple):
    """An experiment that was stopped several times: what each stop printed and left, and what the last try printed."""

    root: Path
    errors: list[str]
    statuses: list[list[str]]
    last_output: str


class TestAUsersExperiment:
    @pytest.fixture(scope="class")
    @staticmethod
    def history(tmp_path_factory):
        root = tmp_path_factory.mktemp("experiment")
        errors = []
        statuses_at_stops = []
        with contextlib.chdir(root):
            Path("mine.yaml").write_text(EXPERIMENT, encoding="utf-16")  # As PowerShell saves it.
            for _ in range(4):
                errors.append(train("experiment=mine.yaml", status=143).err)
                statuses_at_stops.append(statuses())
            return History(root, errors, statuses_at_stops, last_output=train("experiment=mine.yaml").out)

    def test_each_stop_says_how_to_go_on(self, history):
        assert all("The same command continues" in error for error in history.errors)

    def test_it_goes_on_where_it_stopped(self, history):
        assert history.statuses == [["finished"] * n_finished + ["interrupted"] for n_finished in range(4)]

    def test_finished_runs_are_not_trained_again(self, history):
        assert history.last_output.count("has finished already") == 3

    def test_the_summary_names_the_swept_value(self, history):
        assert "(pay=2) on Counter-v0: 10.00" in history.last_output

    def test_its_runs_are_named_after_the_file(self, history):
        assert [record["name"] for record in records(history.root)] == ["mine"] * 4

    def test_each_run_was_resumed_once(self, history):
        assert [len(record["resumes"]) for record in records(history.root)] == [1] * 4

    def test_other_settings_start_new_runs(self, history, zoo):
        shutil.copytree(history.root, Path.cwd(), dirs_exist_ok=True)
        zoo("train experiment=mine.yaml ~hp.callback hp.gamma=0.5 hp.env_kwargs.pay=1 --seeds 1 2")
        assert len(records()) == 6


def test_a_named_run_with_a_random_seed_is_found_again(zoo):
    line = "train --algo a2c -n 40 --eval-freq -1 --name"
    outputs = [zoo(line, name).out for name in ("one", "one", "two")]
    assert ["finished already" in out for out in outputs] == [False, True, False]


def test_jobs_of_several_experiments_go_by_their_names():
    request = parse_train(["-m", "experiment=cleanrl_atari,sb3_atari", "seed=1,2"])
    assert [job.title for job in plan_jobs(request.settings_per_job)] == [
        f"ppo on Breakout-v5, {name}, seed={seed}" for name in ("cleanrl_atari", "sb3_atari") for seed in (1, 2)
    ]


def test_auto_and_the_core_that_it_stands_for_are_two_jobs():
    request = parse_train(["-m", "algo=trpo", "core=auto,sb3", "seed=1"])
    assert [job.resolved.spec.core for job in plan_jobs(request.settings_per_job)] == ["sb3", "sb3"]


def test_a_named_job_on_auto_does_not_take_the_run_of_the_job_beside_it(zoo):
    zoo("train --env Counter-v0 -n 16 --name cores --seed 1 -m core=sb3,auto kernels=false hp.n_steps=16")
    assert [record["core"] for record in records()] == ["sb3", "fast"]


ODD_PATHS = ["runs [old]/a.yaml", "été.yaml", "MINE.YAML", "a (1).yml", "a,b=c.yaml", "it's.yaml", "${x}.yml", "a.json"]


@pytest.mark.parametrize("path", ODD_PATHS)
def test_an_experiment_file_may_have_any_path(path, spec_of):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text('{"eval_freq": 7}')
    assert spec_of("", f"experiment={path}").eval_freq == 7


@pytest.mark.parametrize("listed", ["é[1].yaml,quickstart", "'é[1].yaml',quickstart", "choice('é[1].yaml',quickstart)"])
def test_a_sweep_may_list_experiment_files_with_odd_paths(listed):
    Path("é[1].yaml").write_text("env: Acrobot-v1")
    jobs = parse_train(["-m", f"experiment={listed}"]).settings_per_job
    assert [MergedSettings(job).values["env"] for job in jobs] == ["Acrobot-v1", "Alien-v5"]


def test_a_missing_experiment_file_with_an_odd_path_is_named(refused):
    assert "é[1].YAML: No such file" in refused("train experiment=é[1].YAML")


def test_an_override_can_interpolate_a_value_of_the_experiment(spec_of):
    Path("mine.yaml").write_text("hp: {n_steps: 16}")
    assert spec_of("hp.batch_size=${hp.n_steps} experiment=mine.yaml").hp.arguments["batch_size"] == 16


TINY = "train --algo a2c --env Counter-v0 -n 4 --eval-freq -1 --seed 1 hp.n_envs=1 hp.n_steps=4"


@pytest.mark.parametrize(
    "sweep",
    [
        "kernels=true,false",
        "core=auto,fast",
        "algo=dqn core=sb3,auto ~hp.n_steps",
        "save_freq=2,4",
        "num_threads=-1,1",
        "seed=1,-1",
    ],
)
def test_each_job_of_a_named_sweep_gets_a_run_and_finds_it_again(sweep, zoo):
    zoo(f"{TINY} --name x -m {sweep}")
    finished = [line for line in zoo(f"{TINY} --name x -m {sweep}").out.splitlines() if "finished already" in line]
    assert [line.split()[0][-2:] for line in finished] == ["_1", "_2"]


def test_the_summary_of_a_sweep_keeps_its_values_apart(zoo):
    summary = zoo(f"{TINY} --seed 1 -m cuda_graphs=true,false").out
    assert "(cuda_graphs=True)" in summary
    assert "(cuda_graphs=False)" in summary


def test_a_named_run_is_still_found_with_other_rounding(zoo):
    zoo(f"{TINY} --name x")
    assert "finished already" in zoo(f"{TINY} --name x --no-kernels").out


def test_a_named_run_counts_for_a_later_sweep_that_includes_it(zoo):
    zoo(f"{TINY} --name x")
    zoo(f"{TINY} --name x -m core=fast,sb3")
    assert [record["core"] for record in records()] == ["fast", "sb3"]


def test_one_job_of_a_named_sweep_finds_its_own_run_when_it_is_given_alone(zoo):
    zoo(f"{TINY} --name x -m kernels=true,false")
    assert "Counter-v0_1 has finished already" in zoo(f"{TINY} --name x").out


class TestNamedRunsFromSavedAgents:
    FIRST = "parents/a2c/Counter-v0_1/Counter-v0.zip"
    SECOND = "parents/a2c/Counter-v0_2/Counter-v0.zip"

    @pytest.fixture(autouse=True)
    def parents(self, zoo):
        zoo(f"{TINY} -f parents -m seed=1,2")

    def test_each_start_gets_a_run(self, zoo):
        for flags in (f"-i {self.FIRST}", f"-i {self.SECOND}", ""):
            zoo(f"{TINY} --name x {flags}")
        assert len(records()) == 3

    def test_another_model_at_the_same_path_gets_a_run(self, zoo):
        zoo(f"{TINY} --name x -i {self.FIRST}")
        shutil.copy(self.SECOND, self.FIRST)
        zoo(f"{TINY} --name x -i {self.FIRST}")
        assert len(records()) == 2

    def test_the_same_model_finds_its_run_after_it_was_moved(self, zoo):
        zoo(f"{TINY} --name x -i {self.FIRST}")
        shutil.move(self.FIRST, "moved.zip")
        assert "finished already" in zoo(f"{TINY} --name x -i moved.zip").out
