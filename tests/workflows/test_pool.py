"""The pool of processes: failures on either side of the pipe, and GPUs. Real processes run a stand-in for training."""

import multiprocessing
import os
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from rl_zoo.cli.train_flags import parse_train
from rl_zoo.errors import CalledOffError
from rl_zoo.runs.run import Run
from rl_zoo.workflows.launching import pool
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.planning import plan_run

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")

CUDA_ERROR = "CUDA error: device-side assert triggered"
BAD_SEED = 13


class FakeCuda:
    """Stands in for two GPUs. As in CUDA, an error lasts as long as the process in which it happened."""

    def __init__(self, monkeypatch):
        self.current_device = 0
        self.queued_calls = []
        self.broken_process = None
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
        monkeypatch.setattr(torch.cuda, "_lazy_call", self.queued_calls.append)
        monkeypatch.setattr(torch.cuda, "set_device", self.set_device)
        monkeypatch.setattr(torch.cuda, "synchronize", self.use)

    def set_device(self, index):
        Path("context").touch()
        self.current_device = index

    def use(self, device=None):
        while self.queued_calls:
            self.queued_calls.pop(0)()
        if self.broken_process == os.getpid():
            raise RuntimeError(CUDA_ERROR)


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    """Replace training by two evaluations that score the run's seed. The run's path tells where it ran."""
    cuda = FakeCuda(monkeypatch)

    def train(resolved, hooks):
        spec = resolved.spec
        if spec.seed == BAD_SEED:
            cuda.broken_process = os.getpid()
        if spec.device != "auto":  # With `auto`, this small model stays on the CPU.
            cuda.use()
        for steps in (1, 2):
            if not hooks.on_evaluation(steps, spec.seed):
                raise CalledOffError("pruned")
        place = Path(str(os.getpid()), str(cuda.current_device), os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
        return Run(place, spec.seed, timesteps=2, steps_per_second=1, best_mean_reward=None, evaluations={})

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(pool, "train", train)
    # A plain fork takes the stand-ins along.
    fork = multiprocessing.get_context("fork")
    monkeypatch.setattr(multiprocessing, "get_context", lambda method: fork)


@pytest.fixture(scope="module")
def job():
    plan = plan_run(parse_train(["--algo", "a2c", "--env", "Counter-v0"]).settings)
    return lambda seed=1, **options: replace(plan, spec=replace(plan.spec, seed=seed, **options))


def in_each_worker(work, n_jobs=2):
    """Return what `work` returns for each trainer. They take turns, so that no thread is busy during a fork."""
    results = []
    turn = threading.Lock()

    def take_turn(trainer):
        with turn:
            results.append(work(trainer))

    pool.run_side_by_side(take_turn, n_jobs)
    return results


def process_of(run):
    return int(run.path.parts[0])


def gpu_of(run):
    return int(run.path.parts[1])


def failing_hook(steps, mean_reward):
    raise ConnectionError("the database is away")


def test_an_error_of_the_hook_reaches_the_caller_as_it_is(job):
    with pytest.raises(ConnectionError, match="the database is away"):
        in_each_worker(lambda train: train(job(), RunHooks(failing_hook)))


def test_the_run_after_an_error_of_the_hook_gets_its_own_result(job):
    def work(train):
        with suppress(ConnectionError):
            train(job(seed=1), RunHooks(failing_hook))
        return train(job(seed=2), RunHooks()).seed

    assert in_each_worker(work) == [2, 2]


def test_a_worker_is_kept_after_a_pruned_run(job):
    def work(train):
        before = train(job(), RunHooks())
        with pytest.raises(CalledOffError):
            train(job(), RunHooks(lambda steps, mean_reward: False))
        return process_of(train(job(), RunHooks())) == process_of(before)

    assert in_each_worker(work) == [True, True]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_cuda_error_does_not_fail_the_next_run(n_jobs, job):
    def work(train):
        with pytest.raises(RuntimeError, match=CUDA_ERROR):
            train(job(seed=BAD_SEED, device="cuda"), RunHooks())
        return train(job(seed=2, device="cuda"), RunHooks()).seed

    assert in_each_worker(work, n_jobs) == [2] * n_jobs


def test_a_cuda_error_of_a_search_does_not_fail_its_confirmation(job):
    with pytest.raises(RuntimeError, match=CUDA_ERROR):
        in_each_worker(lambda train: train(job(seed=BAD_SEED, device="cuda"), RunHooks()), n_jobs=1)
    assert in_each_worker(lambda train: train(job(seed=2, device="cuda"), RunHooks()).seed, n_jobs=1) == [2]


def test_a_script_without_a_guard_does_not_train_as_a_worker_imports_it(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "_inheriting", True, raising=False)
    with pytest.raises(RuntimeError, match="__main__"):
        pool.run_side_by_side(lambda train: None, n_jobs=1)


def test_a_single_job_stays_in_this_process_after_any_other_error(job):
    def work(train):
        with suppress(ConnectionError):
            train(job(device="cuda"), RunHooks(failing_hook))
        return process_of(train(job(device="cuda"), RunHooks()))

    assert in_each_worker(work, n_jobs=1) == [os.getpid()]


def test_each_worker_gets_a_gpu_whatever_its_first_job_asked_for(job):
    def work(train):
        train(job(device="cpu"), RunHooks())
        return gpu_of(train(job(device="cuda"), RunHooks()))

    assert sorted(in_each_worker(work)) == [0, 1]


def test_every_worker_sees_the_gpu_of_the_learner(job):
    runs = in_each_worker(lambda train: train(job(learner_device="cuda:1"), RunHooks()))
    assert [run.path.name for run in runs] == ["all", "all"]


@pytest.mark.parametrize("device", ["auto", "cuda:0"])
def test_no_context_is_opened_on_a_gpu_that_the_run_does_not_use(device, job):
    in_each_worker(lambda train: train(job(device=device), RunHooks()))
    assert not Path("context").exists()


def test_torch_can_put_off_a_call_until_cuda_is_first_used(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "_queued_calls", [])
    torch.cuda._lazy_call(print)
    assert [call for call, _ in torch.cuda._queued_calls] == [print]
