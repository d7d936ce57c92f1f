"""Studies whose workers are real processes, one of which is killed in the middle of a trial."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path

import optuna
import pytest
from optuna.trial import FrozenTrial, TrialState
from processes import ending, free_port, running, wait_for
from toys import pids_at_the_gate

TUNE = (
    "--algo a2c --env toys:Gate-v0 -n 80 --eval-episodes 1 --search-space space.yml --seed 1 --pruner none "
    "--no-optim-plots --verbose 0 --confirm-seeds 1"
)
SEARCH_SPACE = "env_kwargs.pay: {float: [0, 4]}"
STUDY_FOLDER = Path("logs/a2c/studies/toys-Gate-v0")
PASSWORD = "s3cr3t-w0rd"


def find_postgres_programs():
    """Return the folder of PostgreSQL's server programs, which Debian keeps off the PATH, or skip the test."""
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debians[-1] if debians else shutil.which("initdb")
    if initdb is None:
        pytest.skip("needs PostgreSQL")
    return Path(initdb).parent


@pytest.fixture(scope="module")
def postgres_url():
    """Start a PostgreSQL server on loopback, for these tests alone."""
    programs = find_postgres_programs()
    port = free_port()
    with tempfile.TemporaryDirectory() as home:
        Path(home, "password").write_text(PASSWORD)
        user = None
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody").pw_uid
            os.chown(home, user, -1)

        def run(program, *arguments):
            subprocess.run([programs / program, *arguments], cwd=home, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "data", "--username=me", "--pwfile=password", "--auth=md5", "--no-sync")
        run("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options=-h 127.0.0.1 -p {port} -k {home} -F")
        yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")


@dataclass
class FinishedStudy:
    """A study that reached its number of trials although one worker was killed."""

    folder: Path
    """The working directory of its commands."""
    trials: list[FrozenTrial]
    trials_wanted: int

    @property
    def completed(self):
        return [trial for trial in self.trials if trial.state == TrialState.COMPLETE]

    @property
    def retry(self):
        """The one trial that took the place of the killed one."""
        (retry,) = [trial for trial in self.completed if "retry_of" in trial.user_attrs]
        return retry

    @property
    def killed(self):
        return self.trials[self.retry.user_attrs["retry_of"]]


def load_trials(storage):
    return optuna.load_study(study_name=None, storage=storage).trials


@pytest.fixture(scope="module")
def shared_study(postgres_url, in_new_folder):
    """Three commands share a study on PostgreSQL. Each has its own log folder, as on three machines."""
    line = f"{TUNE} --storage {postgres_url} --max-total-trials 8"
    with in_new_folder() as folder, ExitStack() as stack:
        Path("space.yml").write_text(SEARCH_SPACE)
        victim, *survivors = [stack.enter_context(running("tune", f"{line} -f logs/{index}")) for index in range(3)]
        wait_for(lambda: len(pids_at_the_gate()) == 3, victim)
        victim.kill()
        victim.wait()
        Path("open").touch()
        assert [ending(process, 0) for process in survivors] == ["", ""]
    return FinishedStudy(folder, load_trials(postgres_url), trials_wanted=8)


@pytest.fixture(scope="module")
def local_study(in_new_folder):
    """One command runs a study in two jobs, on SQLite."""
    with in_new_folder() as folder:
        Path("space.yml").write_text(SEARCH_SPACE)
        with running("tune", f"{TUNE} --n-jobs 2 --n-trials 5") as process:
            wait_for(lambda: len(pids_at_the_gate()) == 2, process)
            os.kill(pids_at_the_gate()[0], signal.SIGKILL)
            Path("open").touch()
            assert ending(process, 0) == ""
    return FinishedStudy(folder, load_trials(f"sqlite:///{folder / STUDY_FOLDER}/study.db"), trials_wanted=5)


class StudyWithAKilledWorker:
    """The tests that hold for both kinds of study. A subclass provides the fixture `study`."""

    def test_the_killed_trial_counts_as_failed(self, study):
        assert study.killed.state == TrialState.FAIL

    def test_the_killed_trial_is_retried_with_its_values(self, study):
        assert study.retry.params == study.killed.params

    def test_the_wanted_number_of_trials_is_completed(self, study):
        assert len(study.completed) == study.trials_wanted

    def test_no_value_is_completed_twice(self, study):
        values = [trial.params.get("env_kwargs.pay") for trial in study.completed]  # The entry sets none.
        assert len(set(values)) == len(values)

    def test_the_tables_entry_is_tried_once(self, study):
        entries = [trial for trial in study.completed if trial.user_attrs.get("is_entry")]
        assert len(entries) == 1


class TestSharedStudy(StudyWithAKilledWorker):
    @pytest.fixture
    def study(self, shared_study):
        return shared_study

    def test_the_killed_trial_says_why_it_failed(self, study):
        assert study.killed.user_attrs["error"] == "its process died"

    def test_no_file_holds_the_password(self, study):
        for path in (study.folder / "logs").rglob("*"):
            if path.is_file():
                assert PASSWORD.encode() not in path.read_bytes(), path

    def test_the_recorded_command_masks_the_password(self, study):
        command_file = next((study.folder / "logs").rglob("command.txt"))
        assert "me:***@127.0.0.1" in command_file.read_text()


class TestLocalStudy(StudyWithAKilledWorker):
    @pytest.fixture
    def study(self, local_study):
        return local_study

    def test_the_killed_trial_says_why_it_failed(self, study):
        assert study.killed.user_attrs["error"] == "its process was killed by SIGKILL"

    def test_at_most_one_process_replaces_the_killed_one(self, study):
        with chdir(study.folder):
            assert len(pids_at_the_gate()) <= 3

    def test_a_signal_stops_it_with_no_trial_left_running(self, study):
        shutil.copytree(study.folder, ".", dirs_exist_ok=True)
        with running("tune", f"{TUNE} --n-jobs 2") as process:
            wait_for((STUDY_FOLDER / "trials/7").exists, process)
            os.killpg(process.pid, signal.SIGINT)
            errors = ending(process, 128 + signal.SIGINT)
        assert "The same command continues the study" in errors
        assert ",running," not in (STUDY_FOLDER / "trials.csv").read_text()
