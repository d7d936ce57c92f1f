"""Numbers from an env's info, in the logs, the Monitor files, evaluations, plots, reports and studies."""

import csv
import json
import math
from pathlib import Path

import batched_toys  # noqa: F401  Registers the batched envs.
import gymnasium as gym
import numpy as np
import pytest
import toys
from hypothesis import given
from hypothesis import strategies as st
from stopping import broken_run, with_mishap
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rl_zoo import api
from rl_zoo.config.metrics import Metric, parse_metrics
from rl_zoo.envs.batched.metrics import BatchedMetrics
from rl_zoo.envs.metrics import EpisodeMetrics


class Meter(toys.Counter):
    """Its steps cost `price` times 1, 2, 3 and 4. It reports success from the episode `succeeds_from` on."""

    def __init__(self, price: float = 1.0, succeeds_from: int = 0, label: str = "text"):
        super().__init__()
        self.metadata = {}  # A vector env writes to it.
        self.price = price
        self.succeeds_from = succeeds_from
        self.label = label

    def reset(self, *, seed=None, options=None):
        observation, _ = super().reset(seed=seed)
        return observation, {"cost": 1000.0}  # A reset is no step.

    def step(self, action):
        observation, reward, _, _, _ = super().step(action)
        cost = self.price * self.count
        info = {"cost": cost, "peak": cost, "level": np.float32(cost), "parts": {"fuel": cost}, "label": self.label}
        if self.count == 2:
            info["rare"] = 7
        if self.count == 4 and self.total > 4 * self.succeeds_from:
            info["is_success"] = True
        return observation, reward, self.count == 4, False, info


class Tip(gym.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        return *result, {**info, "tip": 0.5}


def meters(num_envs, mode="NextStep"):
    return gym.vector.SyncVectorEnv([Meter] * num_envs, autoreset_mode=mode)


METRICS = ["cost", "peak:max", "level:mean", "parts.fuel:last", "rare:min"]
EXPECTED = {"cost": 10, "peak": 4, "level": 2.5, "parts.fuel": 4, "rare": 7}
SMALL = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1}
FLAGS = "--env Meter-v0 -n 64 --seed 0 --eval-episodes 2 hp.n_envs=2 hp.n_steps=16 hp.n_epochs=1"
RUN = Path("logs/ppo/Meter-v0_1")


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    spec = gym.envs.registration.EnvSpec("Meter-v0", Meter, vector_entry_point=meters)
    monkeypatch.setitem(gym.registry, "Meter-v0", spec)


def monitor_rows(run):
    return [row for path in run.glob("*.monitor.csv") for row in csv.DictReader(path.read_text().splitlines()[1:])]


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--vec-env workers",
        "--env-groups 2",
        "--core sb3",
        *(f"--vec-env native --env-kwargs mode:{mode}" for mode in ("NextStep", "SameStep", "Disabled")),
    ],
)
def test_metrics_reach_the_monitor_files_the_logs_and_the_evaluations(zoo, flags, monkeypatch):
    if "native" in flags:
        monkeypatch.setattr(gym.registry["Meter-v0"], "entry_point", None)
    outcome = zoo(f"train {FLAGS} -tb tb {flags} --metrics", *METRICS)
    assert "mean cost 10.00, mean peak 4.00" in outcome.out
    assert "warning" not in outcome.err

    rows = monitor_rows(RUN)
    assert len(rows) >= 12
    for row in rows:
        assert {key: float(row[key]) for key in EXPECTED} == EXPECTED
        assert row["is_success"] == "True"

    events = EventAccumulator("tb/Meter-v0/PPO_1").Reload()
    for key, value in EXPECTED.items():
        assert {event.value for event in events.Scalars(f"rollout/{key}")} == {value}
        assert {event.value for event in events.Scalars(f"eval/{key}")} == {value}
    scores = json.loads(zoo("evaluate --json --episodes 3", RUN).out)
    assert scores["metrics"] == {key: [value] * 3 for key, value in EXPECTED.items()}


def test_skipped_steps_count_and_so_do_a_wrappers_own_keys():
    wrappers = [{"rl_zoo.wrappers.FrameSkip": {"skip": 2}}, Tip]
    options = {"hyperparams": SMALL | {"env_wrapper": wrappers}, "n_timesteps": 32, "verbose": 0}
    run = api.train("ppo", "Meter-v0", metrics=["cost", "tip"], **options)
    assert run.evaluations[32].metrics == {"cost": (10,) * 5, "tip": (1,) * 5}


def test_an_off_policy_run_logs_them(zoo):
    output = zoo("train --algo dqn --env Meter-v0 -n 40 --metrics cost hp.buffer_size=50 --log-interval 2").out
    assert ["|", "cost", "|", "10", "|"] in [line.split() for line in output.splitlines()]


def test_atari_has_them_too(zoo):
    zoo("train --env Breakout-v5 -n 8 --eval-freq -1 hp.n_envs=1 hp.n_steps=8 hp.n_epochs=1 --no-kernels")
    flags = "--episodes 1 --metrics lives:max --env-kwargs max_num_frames_per_episode:200"
    assert json.loads(zoo(f"evaluate --json --env Breakout-v5 {flags}").out)["metrics"] == {"lives": [5]}


@pytest.mark.parametrize("flags", ["", "--vec-env native", "--env-groups 2"])
def test_a_key_that_never_appears_is_reported_once_and_not_logged(zoo, flags):
    outcome = zoo(f"train {FLAGS} {flags} --metrics cots")
    [warning] = outcome.err.splitlines()
    assert "has had cots. The numbers in them are: cost, is_success, level, parts.fuel, peak, rare." in warning
    assert "Did you mean cost?" in warning
    assert "cots" not in outcome.out
    played = zoo(f"evaluate {RUN} --json --episodes 1 --metrics cots:last")
    assert json.loads(played.out)["metrics"] == {"cots": [None]}
    assert "has had cots" in played.err


def test_a_value_that_is_no_number_is_named(zoo):
    assert (
        "label has to be one number for each env, but is 'text'" in zoo(f"train {FLAGS} --metrics label", status=1).err
    )


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ("cost:lats", "did you mean last?"),
        ("cost cost:max", "cost is given twice"),
        ("r", "r means something else"),
        (":max", "no usable key"),
    ],
)
def test_bad_metrics_are_refused(refused, metrics, message):
    assert message in refused(f"train {FLAGS} --metrics {metrics}")


def test_commas_spaces_and_success_are_taken_as_meant():
    assert parse_metrics(["a, b:last", "a:sum", "is_success", ""]) == (Metric("a"), Metric("b", "last"))


def test_success_gets_its_column_when_it_first_appears_and_resuming_keeps_all():
    def train(function, hyperparams, folder):
        hyperparams = hyperparams | {"n_steps": 15, "env_kwargs": {"succeeds_from": 5}}
        options = {"n_timesteps": 120, "seed": 0, "verbose": 0, "state_interval": 0}
        run = function("ppo", "Meter-v0", hyperparams=hyperparams, log_folder=folder, metrics=["cost"], **options)
        return monitor_rows(run.path)

    unbroken = train(api.train, SMALL, "unbroken")
    assert [row["cost"] for row in unbroken] == ["10.0"] * 30
    assert sum(row["is_success"] == "True" for row in unbroken) == 20
    # The state from step 30 is from before the column, and the crash comes after it.
    broken = train(broken_run, with_mishap(SMALL, [56], "crash"), "broken")
    assert [row["cost"] for row in broken] == ["10.0"] * 30
    assert sum(row["is_success"] == "True" for row in broken) >= 14  # The env's count of episodes starts again.


def test_a_run_resumes_only_with_its_own_metrics(zoo, refused):
    zoo(f"train {FLAGS} --metrics cost")
    assert "has metrics ['cost'], not ['cost:max']" in refused("train --metrics cost:max --resume", RUN)


def test_plots_and_reports_take_a_metric(zoo, refused):
    for price in (1, 3):
        zoo(f"train {FLAGS} --env-kwargs price:{price} --metrics cost")
    zoo("report -k cost")
    report = json.loads(Path("logs/report/report.json").read_text())
    assert (report["key"], sorted(group["mean"] for group in report["groups"])) == ("cost", [10, 30])
    zoo("report -k success")
    assert [group["mean"] for group in json.loads(Path("logs/report/report.json").read_text())["groups"]] == [1, 1]
    for y_axis in ("cost", "success"):
        assert "Saved" in zoo(f"plot_train -y {y_axis} -o {y_axis}.png").out
    assert "did you mean cost?" in refused("report -k cots")
    assert "did you mean cost?" in refused("plot_train -y cots")


TUNE = f"tune {FLAGS} --search-space space.yml --n-trials 4 --confirm-seeds 1 --no-optim-plots --sampler random"


@pytest.mark.parametrize(("direction", "choose"), [("min", min), ("max", max)])
def test_a_study_follows_its_objective(zoo, refused, direction, choose):
    Path("space.yml").write_text("env_kwargs:\n  price: {float: [0.1, 5]}")
    zoo(f"{TUNE} --metrics cost --objective cost --direction {direction}")
    [table] = Path("logs").rglob("trials.csv")
    trials = list(csv.DictReader(table.read_text().splitlines()))
    prices = [float(trial["env_kwargs.price"] or 1) for trial in trials]
    assert [float(trial["score"]) for trial in trials] == pytest.approx([10 * price for price in prices])
    assert (table.parent / "best.yml").read_text().startswith(f"# Trial {prices.index(choose(prices))}.")
    assert "has objective cost, not reward" in zoo(f"{TUNE} --metrics cost --direction {direction}", status=2).err


def test_a_study_stops_at_once_without_its_objective_and_can_begin_again(zoo, refused):
    Path("space.yml").write_text("gamma: {float: [0.9, 0.99]}")
    assert "cost is no key of --metrics" in refused(f"{TUNE} --objective cost")
    assert "the env's info has had no cots" in zoo(f"{TUNE} --metrics cots --objective cots", status=2).err
    assert len(list(Path("logs").rglob("run.json"))) == 1
    assert "complete: 1.00" in zoo(f"{TUNE} --objective success").out


REFERENCE = {"sum": sum, "mean": np.mean, "max": max, "min": min, "last": lambda values: values[-1]}


@given(
    reduction=st.sampled_from(list(REFERENCE)),
    episodes=st.lists(st.lists(st.none() | st.integers(-9, 9), min_size=1, max_size=5), min_size=1, max_size=3),
)
def test_both_ways_of_counting_equal_the_plain_reduction(reduction, episodes):
    metrics = [Metric("x", reduction)]
    single = EpisodeMetrics(metrics)
    batched = BatchedMetrics(metrics, n_envs=1)
    for values in episodes:
        given_values = [value for value in values if value is not None]
        if_missing = 0 if reduction == "sum" else None
        expected = REFERENCE[reduction](given_values) if given_values else if_missing
        for step, value in enumerate(values, start=1):
            single.add({} if value is None else {"x": value})
            info = {"x": np.array([math.nan if value is None else value]), "_x": np.array([value is not None])}
            finished = batched.add(batched.read(info), np.array([step == len(values)]), None)
        last_info = {"episode": {}}
        single.write_to(last_info)
        single.clear()
        assert [last_info["episode"]["x"]] == finished["x"] == [expected]
