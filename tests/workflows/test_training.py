import csv
import json
import pickle
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
import yaml
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rl_zoo import api
from rl_zoo.workflows.training.run_callback import Threshold

SMALL = {"n_envs": 3, "n_steps": 16, "batch_size": 48, "n_epochs": 2, "learning_rate": 0.01}
SMALL_FLAGS = "-params " + " ".join(f"{key}:{value}" for key, value in SMALL.items())


def train(env="CartPole-v1", n_timesteps=200, hyperparams=None, **options):
    options = {"seed": 0, "verbose": 0, "eval_episodes": 2, **options}
    return api.train("ppo", env, n_timesteps=n_timesteps, hyperparams=SMALL | (hyperparams or {}), **options)


def faulty_line(fault):
    return f"train --env toys:Counter-v0 -n 500 --env-kwargs fault:{fault} fault_at:40 {SMALL_FLAGS} normalize:true"


def record(path):
    return json.loads((Path(path) / "run.json").read_text())


class TestTheRunFolder:
    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        options = {"seed": 5, "eval_freq": 70, "eval_episodes": 5, "save_freq": 100, "num_threads": 1}
        logs = tmp_path_factory.mktemp("logs")
        return train("toys:Counter-v0", hyperparams={"normalize": True}, log_folder=logs, **options).path

    def test_it_has_rl_zoos_layout(self, folder):
        assert folder.parts[-2:] == ("ppo", "toys-Counter-v0_1")
        assert {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} == {
            *("progress.csv", "log.txt", "source/toys.py", "resume/record_lock"),
            *("resume/lock", "resume/state_144.zip", "resume/state_240.zip"),
            *["toys-Counter-v0.zip", "best_model.zip", "rl_model_100_steps.zip", "rl_model_200_steps.zip"],
            *["evaluations.npz", "run.json", "0.monitor.csv", "1.monitor.csv", "2.monitor.csv"],
            *[f"toys-Counter-v0/{name}" for name in ("config.yml", "args.yml", "command.txt", "vecnormalize.pkl")],
        }

    def test_the_evaluations_end_with_the_final_weights(self, folder):
        evaluations = np.load(folder / "evaluations.npz")
        assert evaluations["timesteps"].tolist() == [70, 140, 240]
        assert evaluations["results"].tolist() == evaluations["ep_lengths"].tolist() == [[5] * 5] * 3

    def test_a_monitor_file_has_each_raw_episode(self, folder):
        header, *rows = (folder / "1.monitor.csv").read_text().splitlines()
        assert json.loads(header.removeprefix("#")).keys() == {"t_start", "env_id"}
        assert [(row["r"], row["l"]) for row in csv.DictReader(rows)] == [("5.0", "5")] * 16

    def test_the_record_says_how_the_run_went(self, folder):
        expected = {"format": 1, "status": "finished", "algo": "ppo", "env": "toys:Counter-v0", "seed": 5}
        expected |= {"core": "fast", "timesteps": 240, "total_timesteps": 200, "best_mean_reward": 5.0}
        found = record(folder)
        assert expected.items() <= found.items()
        assert found["parent_run"] is None
        assert found["steps_per_second"] > 0
        assert found["end_time"] >= found["start_time"]
        assert found["versions"]["torch"] == torch.__version__

    def test_the_config_has_the_hyperparameters(self, folder):
        config = yaml.safe_load((folder / "toys-Counter-v0/config.yml").read_text())
        assert (SMALL | {"normalize": True}).items() <= config.items()


@pytest.mark.parametrize("words", ["entry default of", "with the fast PPO core", "Core: CPU kernels"])
def test_a_run_introduces_itself(words, zoo):
    assert words in zoo(f"train --env toys:Counter-v0 -n 48 --eval-freq -1 {SMALL_FLAGS}").out


@given(st.integers(1, 50), st.lists(st.integers(0, 120), max_size=20))
def test_thresholds_give_each_multiple_once_whatever_the_stride(every, strides):
    threshold = Threshold(every)
    due = [multiple for total in np.cumsum(strides, dtype=int) for multiple in threshold.due(total)]
    assert due == list(range(every, sum(strides) + 1, every))


def test_each_saved_model_is_that_of_its_own_step():
    spy = toys.Spy(lambda spy: (spy.num_timesteps, toys.weights(spy.model), spy.training_env.obs_rms.mean.copy()))
    run = train("Pendulum-v1", hyperparams={"normalize": True, "callback": spy}, save_freq=50, eval_freq=50)
    best = max(run.evaluations, key=lambda steps: run.evaluations[steps].mean_reward)
    assert run.best_mean_reward == run.evaluations[best].mean_reward
    moments = [*spy.seen[:-1], (240, toys.weights(spy.model), spy.seen[-1][2])]
    for steps, choice in [
        *[(n, {"load_checkpoint": n}) for n in (50, 100, 150, 200)],
        (best, {"load_best": True}),
        (240, {}),
    ]:
        _, weights, mean = next(moment for moment in moments if moment[0] >= steps)
        agent = api.load_agent(run, **choice)
        env = agent.make_env()
        env.reset()
        env.step(np.zeros((1, 1)))
        assert torch.equal(toys.weights(agent.model), weights)
        assert np.array_equal(env.obs_rms.mean, mean)
    with (run.path / "Pendulum-v1/vecnormalize.pkl").open("rb") as file:
        assert np.array_equal(pickle.load(file).obs_rms.mean, mean)


@pytest.mark.parametrize(
    ("algo", "env", "hyperparams"),
    [
        ("ppo", "Pendulum-v1", SMALL | {"normalize": True}),
        ("ppo", "MiniGrid-Empty-Random-5x5-v0", SMALL),
        ("dqn", "MiniGrid-Empty-Random-5x5-v0", {"learning_starts": 10, "exploration_final_eps": 0.5}),
    ],
)
def test_what_happens_around_training_does_not_change_it(algo, env, hyperparams):
    common = {"n_timesteps": 140, "hyperparams": hyperparams, "seed": 0, "verbose": 0}
    busy = api.train(algo, env, eval_freq=40, eval_episodes=1, save_freq=30, **common)
    quiet = api.train(algo, env, eval_freq=-1, **common)
    assert torch.equal(*(toys.weights(api.load_agent(run).model) for run in (busy, quiet)))
    assert len(busy.evaluations) == 4
    assert not quiet.evaluations


def test_the_recorded_random_seed_gives_the_run_again():
    first = train(seed=-1)
    again = train(seed=record(first.path)["seed"])
    assert torch.equal(*(toys.weights(api.load_agent(run).model) for run in (first, again)))
    assert first.evaluations == again.evaluations


def train_on_paying_counter(zoo, flags):
    """Each of an episode's 5 steps pays `pay + bonus`, which the entry sets to 2.5."""
    Path("mine.yml").write_text("default: {policy: MlpPolicy, n_timesteps: 5, env_kwargs: {pay: 2.0, bonus: 0.5}}")
    zoo(f"train --algo a2c --env toys:Counter-v0 -conf mine.yml {flags}")
    return Path("logs/a2c/toys-Counter-v0_1")


@pytest.mark.parametrize(
    ("flags", "in_training", "in_evaluation"),
    [("", 12.5, 12.5), ("--eval-env-kwargs pay:5.0", 12.5, 27.5), ("--env-kwargs bonus:1", 15.0, 15.0)],
)
def test_only_the_named_env_kwargs_change(flags, in_training, in_evaluation, zoo):
    folder = train_on_paying_counter(zoo, flags)
    assert (folder / "0.monitor.csv").read_text().splitlines()[2].startswith(f"{in_training},5,")
    assert record(folder)["best_mean_reward"] == in_evaluation
    assert f"reward {in_training:.2f}" in zoo("enjoy -n 5", folder).out


def test_env_kwargs_for_playing_go_on_top_of_the_runs(zoo):
    folder = train_on_paying_counter(zoo, "--env-kwargs bonus:1")
    assert api.evaluate(folder, env_kwargs={"pay": 0}).mean_reward == 5


def test_pendulums_gravity_is_kept():
    run = train("Pendulum-v1", 1, env_kwargs={"g": 2.0}, eval_freq=-1)
    assert api.load_agent(run).make_env().get_attr("g") == [2.0]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("reward", "the training env returned NaN in a reward at step 120"),
        ("observation", "the training env returned NaN in an observation at step 120"),
        ("raise", "RuntimeError: the simulator crashed (at toys.py:"),
    ],
)
def test_a_faulty_env_stops_the_run_with_its_last_good_model(fault, message, zoo):
    errors = zoo(faulty_line(fault), status=1).err
    folder = "logs/ppo/toys-Counter-v0_1"
    assert message in errors
    assert "Traceback" not in errors
    assert f"The last good model is {folder}/toys-Counter-v0.zip" in errors
    assert (record(folder)["status"], record(folder)["timesteps"]) == ("failed", 117)
    agent = api.load_agent(env="toys:Counter-v0", env_kwargs={"fault": ""})
    assert toys.weights(agent.model).isfinite().all()
    assert np.isfinite(agent.make_env().reset()).all()


@pytest.mark.parametrize("fault", ["reward", "observation", "raise"])
def test_debug_shows_the_traceback_of_a_fault(fault, zoo):
    assert "Traceback" in zoo(f"{faulty_line(fault)} --debug", status=1).err


def test_diverged_weights_are_never_saved():
    spoil = toys.Spy(lambda spy: spy.num_timesteps == 96 and spy.model.policy.log_std.data.fill_(np.nan))
    with pytest.raises(api.TrainingError, match="step 96"):
        train("Pendulum-v1", hyperparams={"callback": spoil}, save_freq=60)
    assert [path.name for path in Path("logs").glob("*/*/*.zip")] == ["rl_model_60_steps.zip"]


def test_a_signal_reaches_the_caller_after_saving():
    before = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        train(
            hyperparams={
                "callback": toys.Spy(lambda spy: spy.num_timesteps == 60 and signal.raise_signal(signal.SIGINT))
            }
        )
    assert api.load_agent().timesteps == 96  # The end of that rollout.
    assert signal.getsignal(signal.SIGINT) is before


@pytest.fixture
def parent():
    return train("Pendulum-v1", hyperparams={"normalize": True, "gamma": 0.8}, env_kwargs={"g": 3.0}, eval_freq=-1)


def test_a_warm_start_takes_the_old_settings_unless_overridden(parent, zoo):
    zoo("train -n 48 -params n_epochs:1 -i", parent.path / "Pendulum-v1.zip")
    child = Path("logs/ppo/Pendulum-v1_2")
    agent = api.load_agent(child)
    env = agent.make_env()
    assert (agent.model.gamma, agent.model.n_epochs, env.get_attr("g"), agent.timesteps) == (0.8, 1, [3.0], 48)
    assert env.obs_rms.count == pytest.approx(243 + 51, abs=0.1)
    assert Path(record(child)["parent_run"]) == parent.path.absolute()


@pytest.mark.parametrize(
    ("flags", "message"),
    [("--algo a2c", "trained with ppo, not a2c"), ("hp.policy_kwargs.net_arch=[5]", "does not fit this run")],
)
def test_a_warm_start_that_does_not_fit_is_refused(flags, message, parent, refused):
    assert message in refused(f"train {flags} -i", parent.path)


def test_tensorboard_gets_the_logged_values():
    run = train(tensorboard_log="boards", eval_freq=100)
    events = EventAccumulator("boards/CartPole-v1/PPO_1")
    events.Reload()
    logged = {event.step: event.value for event in events.Scalars("eval/mean_reward")}
    assert logged == {steps: scores.mean_reward for steps, scores in run.evaluations.items()}
    assert {"rollout/ep_rew_mean", "train/value_loss", "time/fps"} <= set(events.Tags()["scalars"])


def test_verbose_0_prints_nothing(zoo):
    quiet = zoo(f"train -n 96 {SMALL_FLAGS} --verbose 0")
    assert quiet.out == quiet.err == ""


@pytest.mark.parametrize(("flags", "n_tables"), [("", 2), ("--log-interval 2", 1), ("--log-interval -2", 0)])
def test_the_log_interval_sets_the_number_of_tables(flags, n_tables, zoo):
    assert zoo(f"train -n 96 {SMALL_FLAGS} {flags}").out.count("iterations") == n_tables
