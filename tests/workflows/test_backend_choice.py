"""`--vec-env auto` takes workers where they are faster and go unnoticed, and a run or a study then keeps them."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from rigs import outcome_of
from stopping import OPTIONS, SMALL_PPO, record_of, with_mishap

from rl_zoo import api
from rl_zoo.envs.factory import make_env
from rl_zoo.workflows.training import backend_choice
from rl_zoo.workflows.training.backend_choice import choose_backend, hint_at_workers

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does auto take workers")

CARTPOLE = "--env CartPole-v1 --num-threads 2"
FIVE_ENVS = SMALL_PPO | {"n_envs": 5, "n_steps": 32, "normalize": True}
QUICK = OPTIONS | {"kernels": False, "eval_freq": -1}


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(backend_choice, "usable_cores", lambda: 2)


@pytest.fixture
def step_takes(monkeypatch):
    """Replace the measurement of a step by a number of seconds."""

    def set_seconds(seconds):
        monkeypatch.setattr(backend_choice, "_measure_step", lambda spec: seconds)

    return set_seconds


@pytest.fixture
def workers_always_pay(monkeypatch):
    monkeypatch.setattr(backend_choice, "_LEAST_TIMESTEPS", 0)
    monkeypatch.setattr(backend_choice, "_workers_pay_off", lambda spec, seconds: seconds > 0)


@pytest.mark.parametrize(
    ("microseconds", "flags", "expected"),
    [
        (45, "-n 65536 hp.n_envs=16", "workers"),
        (8, "-n 1e6 hp.n_envs=8", "dummy"),
        (8, "-n 1e6 hp.n_envs=1024", "workers"),
        (45, "-n 12000 hp.n_envs=16", "dummy"),
        (1000, "-n 1e6 hp.n_envs=1", "dummy"),
        (1000, "-n 1e6 --num-threads 1", "dummy"),
        (1000, "-n 1e6 --loop sebulba", "dummy"),
        (1000, "-n 1e6 --algo ars hp.n_envs=8", "dummy"),
        (1000, "-n 1e6 --env Pong-v5", "dummy"),
    ],
)
def test_workers_are_taken_where_they_save_time(microseconds, flags, expected, step_takes, spec_of):
    step_takes(microseconds / 1e6)
    assert choose_backend(spec_of(f"{CARTPOLE} {flags}")) == expected


USERS_CODE = ["--env toys:Counter-v0", "hp.env_wrapper=toy_wrappers.Jitter", "hp.callback=toy_wrappers.AnnealEntropy"]


@pytest.mark.parametrize("flags", USERS_CODE)
def test_a_users_code_stays_in_this_process(flags, step_takes, spec_of):
    step_takes(1)
    assert choose_backend(spec_of(f"{CARTPOLE} -n 1e6 hp.n_envs=8 {flags}")) == "dummy"


def test_a_script_that_trains_in_a_thread_is_not_forked(step_takes, spec_of):
    step_takes(1)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(choose_backend, spec_of(CARTPOLE)).result() == "dummy"


def test_a_short_run_is_not_measured(monkeypatch, spec_of):
    monkeypatch.setattr(backend_choice, "_measure_step", pytest.fail)
    assert choose_backend(spec_of(f"{CARTPOLE} -n 5000")) == "dummy"


@pytest.mark.parametrize(("seconds", "n_hints"), [(0.008, 1), (0.00001, 0)])
def test_a_hint_comes_once_and_only_if_workers_would_pay(seconds, n_hints, monkeypatch, spec_of):
    monkeypatch.setattr(backend_choice.statistics, "median", lambda durations: seconds)
    spec = spec_of("--env toys:Counter-v0 --num-threads 2 -n 1e6 hp.n_envs=8")
    hints = []
    with closing(make_env(spec.training_env, seed=0)) as env:
        hint_at_workers(spec, env, hints.append)
        env.reset()
        for _ in range(100):
            env.step(np.zeros(8, int))
        assert env.get_attr("total") == [100] * 8
    assert ["--vec-env workers" in hint for hint in hints] == [True] * n_hints


def test_a_run_prints_the_hint(workers_always_pay, zoo):
    outcome = zoo(
        "train --algo a2c --env toys:Counter-v0 --num-threads 2 -n 80 --eval-freq -1 --no-kernels hp.n_envs=2"
    )
    assert outcome.out.count("Hint: --vec-env workers") == 1
    assert record_of(Path("logs/a2c/toys-Counter-v0_1"))["vec_env"] == "dummy"


def test_measuring_and_taking_workers_changes_nothing_that_is_learned(workers_always_pay):
    options = QUICK | {"hyperparams": FIVE_ENVS, "num_threads": 2}
    automatic = api.train("ppo", "Pendulum-v1", **options)
    in_process = api.train("ppo", "Pendulum-v1", vec_env="dummy", **options)
    assert record_of(automatic.path)["vec_env"] == "workers"
    np.testing.assert_equal(outcome_of(automatic.path), outcome_of(in_process.path))


@pytest.mark.parametrize("flags", ["", "--vec-env auto"])
def test_a_resumed_run_keeps_its_backend(flags, workers_always_pay, monkeypatch, zoo):
    zoo(f"train --algo a2c {CARTPOLE} -n 80 --eval-freq -1 --no-kernels")
    monkeypatch.setattr(backend_choice, "_workers_pay_off", lambda spec, seconds: False)
    zoo(f"train --resume logs/a2c/CartPole-v1_1 -n 160 {flags}")
    record = record_of(Path("logs/a2c/CartPole-v1_1"))
    assert (record["timesteps"], record["vec_env"]) == (160, "workers")


def test_a_run_resumes_exactly_on_another_number_of_cores(monkeypatch):
    hyperparams = FIVE_ENVS | {"env_wrapper": "gymnasium.wrappers.NormalizeReward"}
    whole = api.train("ppo", "Pendulum-v1", hyperparams=hyperparams, vec_env="dummy", **QUICK)
    monkeypatch.setattr("rl_zoo.envs.factory.usable_cores", lambda: 2)
    with pytest.raises(KeyboardInterrupt):
        api.train("ppo", "Pendulum-v1", hyperparams=with_mishap(hyperparams, [140]), vec_env="workers", **QUICK)
    monkeypatch.setattr("rl_zoo.envs.factory.usable_cores", lambda: 3)
    resumed = api.train("ppo", "Pendulum-v1", resume=True)
    assert record_of(resumed.path)["vec_env"] == "workers"
    np.testing.assert_equal(outcome_of(resumed.path), outcome_of(whole.path))


def test_a_continued_study_keeps_its_backend(workers_always_pay, monkeypatch, zoo):
    Path("space.yml").write_text("gamma: {float: [0.5, 1]}")
    flags = "--n-trials 1 --confirm-seeds 0 --pruner none --no-optim-plots --no-kernels --eval-episodes 1"
    command = f"tune --algo a2c {CARTPOLE} -n 40 --search-space space.yml {flags}"
    zoo(command)
    monkeypatch.setattr(backend_choice, "_workers_pay_off", lambda spec, seconds: False)
    zoo(command)
    assert [record_of(path.parent)["vec_env"] for path in Path("logs").rglob("run.json")] == ["workers"] * 2
