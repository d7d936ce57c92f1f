"""One run on two ranks of torch.distributed, with real processes on loopback."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import toys
from processes import ending, loopback_interface, two_ranks, wait_for
from rigs import outcome_of
from run_folders import read_record

from rl_zoo import api

SMALL = "--verbose 0 --no-kernels --eval-episodes 1 -params n_envs:4 n_steps:16 batch_size:32 n_epochs:2"


def train_to_the_end(line):
    with two_ranks(line) as ranks:
        assert [ending(rank, 0) for rank in ranks] == ["", ""]


@dataclass
class RunsOnTwoRanks:
    """Two runs of 320 steps with the same seed. The first was resumed after rank 1 alone had been sent SIGTERM."""

    resumed: Path
    unbroken: Path
    errors_at_the_signal: list[str]
    """The stderr of each rank."""


@pytest.fixture(scope="module", params=["sync", "sebulba"])
def runs(request, in_new_folder):
    line = f"--env toys:Gate-v0 --seed 1 -n 320 --loop {request.param} {SMALL} normalize:true"
    line += " env_wrapper:gymnasium.wrappers.NormalizeReward"  # Each env of each rank then has state to be restored.
    with in_new_folder() as folder:
        with two_ranks(line) as ranks:
            wait_for(lambda: len(toys.pids_at_the_gate()) == 2, ranks[0])
            ranks[1].terminate()
            Path("open").touch()
            errors = [ending(rank, 128 + signal.SIGTERM) for rank in ranks]
        train_to_the_end("--resume logs/ppo/toys-Gate-v0_1")
        train_to_the_end(line)
    return RunsOnTwoRanks(folder / "logs/ppo/toys-Gate-v0_1", folder / "logs/ppo/toys-Gate-v0_2", errors)


def test_a_signal_to_one_rank_stops_both_after_the_same_rollout(runs):
    assert read_record(runs.resumed)["resumes"][0]["timesteps"] == 64


def test_each_rank_says_that_it_was_stopped(runs):
    assert all(runs.errors_at_the_signal)


def test_rank_0_says_to_resume_with_torchrun(runs):
    assert "torchrun" in runs.errors_at_the_signal[0]


def test_two_ranks_resume_exactly(runs):
    assert read_record(runs.resumed)["timesteps"] == 320
    np.testing.assert_equal(outcome_of(runs.resumed), outcome_of(runs.unbroken))


def test_the_episodes_of_both_ranks_are_recorded(runs):
    outcome = outcome_of(runs.resumed)
    episodes_per_env = 320 // 4 // 5  # There are four envs, and an episode has five steps.
    for env_index in range(4):
        _header, *episodes = outcome[f"{env_index}.monitor.csv"]
        assert len(episodes) == episodes_per_env


def test_two_ranks_normalize_as_one_process_does(runs):
    """This env shows the same observations whatever the agent does, so the statistics must agree."""
    hyperparams = {"n_envs": 4, "n_steps": 16, "normalize": True}
    Path("open").touch()
    lone_run = api.train(env="Gate-v0", n_timesteps=320, hyperparams=hyperparams, verbose=0)
    expected = api.load_agent(lone_run).make_env().obs_rms
    actual = api.load_agent(runs.resumed).make_env().obs_rms
    assert actual.mean == pytest.approx(expected.mean, rel=0.01)
    assert actual.var == pytest.approx(expected.var, rel=0.01)
    assert actual.count == pytest.approx(expected.count, abs=2)


def test_one_process_cannot_resume_a_run_of_two_ranks(runs):
    Path("open").touch()
    with pytest.raises(api.InputError, match="2 ranks"):
        api.train(resume=runs.resumed, n_timesteps=999)


@pytest.mark.parametrize(("victim", "survivor"), [(0, 1), (1, 0)])
def test_a_killed_rank_ends_the_other(victim, survivor):
    with two_ranks(f"-n 1e8 --save-freq 64 --eval-freq -1 {SMALL}") as ranks:
        wait_for(Path("logs/ppo/CartPole-v1_1/rl_model_192_steps.zip").exists, ranks[0])
        ranks[victim].kill()
        assert "lost contact with another rank" in ending(ranks[survivor], 1)
        ranks[victim].wait()
    assert toys.weights(api.load_agent().model).isfinite().all()


STOP_ON_RANK_1 = """
import os, toys

class Stop(toys.StopAt):
    def _on_step(self):
        return os.environ["RANK"] == "0" or super()._on_step()
"""


@pytest.fixture(scope="module")
def torchrun_run(in_new_folder, python):
    """The folder of a run under torchrun itself, in which a callback stops rank 1 during the second rollout."""
    torchrun = "-m torch.distributed.run --nproc-per-node 2"
    on_loopback = "--local-addr 127.0.0.1 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0"
    train = f"-m rl_zoo.train {SMALL} callback:[{{'stopper.Stop':{{'steps':70}}}}]"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback_interface()}
    with in_new_folder() as folder:
        Path("stopper.py").write_text(STOP_ON_RANK_1)
        python(*f"{torchrun} {on_loopback} {train}".split(), env=environment, forked=True)
    return folder / "logs/ppo/CartPole-v1_1"


def test_torchrun_makes_one_run_of_its_ranks(torchrun_run):
    assert list(torchrun_run.parent.iterdir()) == [torchrun_run]
    assert read_record(torchrun_run)["ranks"] == 2


def test_a_callback_that_stops_one_rank_stops_both_after_that_rollout(torchrun_run):
    assert read_record(torchrun_run)["timesteps"] == 128


def test_torchrun_leaves_a_usable_model(torchrun_run, monkeypatch):
    monkeypatch.chdir(torchrun_run.parents[2])
    assert toys.weights(api.load_agent(torchrun_run).model).isfinite().all()


def test_bad_input_is_refused_by_rank_0_alone():
    with two_ranks(f"{SMALL} n_envs:3") as ranks:
        assert "multiple of the 2 ranks" in ending(ranks[0], 2)
        assert ending(ranks[1], 0) == ""
    assert not Path("logs").exists()
