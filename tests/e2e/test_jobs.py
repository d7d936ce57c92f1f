"""Several runs at once: side by side on one machine, and through submitit's local executor."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from processes import ending, running, wait_for
from rigs import outcome_of
from run_folders import read_record
from toys import pids_at_the_gate

SMALL = "--verbose 0 --no-kernels --eval-episodes 1 -params n_envs:4 n_steps:16 batch_size:32 n_epochs:2"
SUBMITIT = "hydra/launcher=submitit_local"


@pytest.fixture(scope="module")
def runs_by_seed(in_new_folder):
    """The folders of three seeds that were trained in two jobs."""
    with in_new_folder() as folder, running("train", f"--seeds 1 2 3 --n-jobs 2 -n 256 {SMALL}") as process:
        assert ending(process, 0) == ""
    return {read_record(run)["seed"]: run for run in (folder / "logs/ppo").iterdir()}


def test_each_seed_gets_a_run(runs_by_seed):
    assert sorted(runs_by_seed) == [1, 2, 3]


def test_a_job_trains_its_runs_in_one_process(runs_by_seed):
    pids = {read_record(run)["pid"] for run in runs_by_seed.values()}
    assert len(pids) <= 2


def test_jobs_share_the_cores(runs_by_seed):
    half_of_the_cores = max(os.cpu_count() // 2, 1)
    assert read_record(runs_by_seed[3])["num_threads"] <= half_of_the_cores


def test_a_job_gives_the_run_that_a_lone_process_would(runs_by_seed, zoo):
    threads = read_record(runs_by_seed[3])["num_threads"]
    zoo(f"train --seed 3 -n 256 --num-threads {threads} {SMALL}")
    np.testing.assert_equal(outcome_of(runs_by_seed[3]), outcome_of(Path("logs/ppo/CartPole-v1_1")))


# Starting takes far longer than claiming a folder, so the runs wait for each other just before they claim one.
EIGHT_AT_ONCE = """
import multiprocessing, sys
from rl_zoo import api
from rl_zoo.runs.folder import RunFolder

context = multiprocessing.get_context("fork")
barrier = context.Barrier(8)
claim = RunFolder.claim

def claim_together(spec):
    barrier.wait()
    return claim(spec)

def train(seed):
    api.train("a2c", seed=seed, n_timesteps=80, eval_freq=-1, verbose=0, tensorboard_log="boards")

RunFolder.claim = claim_together
processes = [context.Process(target=train, args=[seed]) for seed in range(8)]
for process in processes:
    process.start()
for process in processes:
    process.join()
sys.exit(any(process.exitcode for process in processes))
"""


@pytest.fixture(scope="module")
def simultaneous_records(in_new_folder, python):
    """The records in folders 1 to 8, after eight runs have started at the same moment."""
    with in_new_folder():
        python("-c", EIGHT_AT_ONCE, forked=True)
        return [read_record(Path(f"logs/a2c/CartPole-v1_{number}")) for number in range(1, 9)]


def test_simultaneous_runs_finish_in_a_folder_each(simultaneous_records):
    statuses = {record["seed"]: record["status"] for record in simultaneous_records}
    assert statuses == dict.fromkeys(range(8), "finished")


def test_simultaneous_runs_get_a_tensorboard_folder_each(simultaneous_records):
    assert len({record["tensorboard"] for record in simultaneous_records}) == 8


GATE_RUN = Path("logs/ppo/toys-Gate-v0_1")


@pytest.fixture(scope="module")
def pre_empted(in_new_folder):
    """The working directory of a job that was warned during its first rollout, and the id of its first process."""
    with in_new_folder() as folder, running("train", f"--env toys:Gate-v0 -n 256 -m {SUBMITIT} {SMALL}") as process:
        wait_for(pids_at_the_gate, process)
        first_pid = read_record(GATE_RUN)["pid"]
        os.kill(first_pid, signal.SIGUSR2)  # As Slurm does before it pre-empts a job.
        Path("open").touch()
        ending(process, 0)
    return folder, first_pid


def test_a_pre_empted_job_is_finished_by_another_process(pre_empted):
    folder, first_pid = pre_empted
    record = read_record(folder / GATE_RUN)
    assert record["status"] == "finished"
    assert record["pid"] != first_pid


def test_a_pre_empted_job_resumes_from_the_end_of_its_rollout(pre_empted):
    folder, _ = pre_empted
    resumes = read_record(folder / GATE_RUN)["resumes"]
    assert [resume["timesteps"] for resume in resumes] == [64]


def test_a_pre_empted_job_keeps_its_folder(pre_empted):
    folder, _ = pre_empted
    assert list((folder / "logs/ppo").iterdir()) == [folder / GATE_RUN]


def test_a_launcher_makes_no_folder_beside_logs(pre_empted):
    folder, _ = pre_empted
    assert [path.name for path in folder.iterdir() if path.is_dir()] == ["logs"]


@pytest.fixture(scope="module")
def launched_study_logs(in_new_folder):
    """The log folder of a study of four trials, whose two workers were launched by submitit."""
    line = (
        "--algo a2c --env toys:Counter-v0 -n 80 --search-space space.yml --n-trials 4 --n-jobs 2 --confirm-seeds 1 "
        f"--storage hidden.log --no-optim-plots --verbose 0 {SUBMITIT}"
    )
    with in_new_folder() as folder:
        Path("space.yml").write_text("env_kwargs.pay: {float: [0, 4]}")
        with running("tune", line) as process:
            ending(process, 0)
    return folder / "logs"


def test_launched_workers_complete_a_study(launched_study_logs):
    trials = (launched_study_logs / "a2c/studies/toys-Counter-v0/trials.csv").read_text()
    assert trials.count(",complete,") == 4


def test_the_files_of_launched_workers_do_not_name_the_storage(launched_study_logs):
    """A storage's URL may hold a password."""
    job_files = list((launched_study_logs / "launches").rglob("*_submitted.pkl"))
    assert len(job_files) == 2
    for path in job_files:
        assert b"hidden.log" not in path.read_bytes()
