"""Pools, submitit and torch.distributed, with real processes on loopback."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
import toys
from processes import ending, rank_environments, running, two_ranks, wait_for
from rigs import outcome_of

from rl_zoo import api

SMALL = "--verbose 0 --no-kernels --eval-episodes 1 -params n_envs:4 n_steps:16 batch_size:32 n_epochs:2"
LOCAL = "hydra/launcher=submitit_local"
GATE = Path("logs/ppo/toys-Gate-v0_1")


def record(run):
    return json.loads((run / "run.json").read_text())


def test_local_jobs_share_the_cores_and_give_the_runs_that_one_process_would(zoo):
    with running("train", f"--seeds 1 2 3 --n-jobs 2 -n 256 {SMALL}") as process:
        assert ending(process, 0) == ""
    runs = {record(run)["seed"]: run for run in Path("logs/ppo").iterdir()}
    assert sorted(runs) == [1, 2, 3] and len({record(run)["pid"] for run in runs.values()}) <= 2
    threads = record(runs[3])["num_threads"]
    assert 2 * threads <= max(os.cpu_count(), 2)
    zoo(f"train --seed 3 -n 256 --num-threads {threads} -f alone {SMALL}")
    np.testing.assert_equal(outcome_of(runs[3]), outcome_of(Path("alone/ppo/CartPole-v1_1")))


def test_a_pre_empted_job_saves_is_requeued_and_goes_on_in_its_folder():
    with running("train", f"--env toys:Gate-v0 -n 256 -m {LOCAL} {SMALL}") as process:
        wait_for(lambda: any(Path().glob("waiting.*")), process)
        os.kill(first := record(GATE)["pid"], signal.SIGUSR2)
        Path("open").touch()
        ending(process, 0)
    final = record(GATE)
    assert (final["status"], [entry["timesteps"] for entry in final["resumes"]]) == ("finished", [64])
    assert final["pid"] != first and [path.name for path in Path("logs/ppo").iterdir()] == [GATE.name]
    assert sorted(path.name for path in Path().iterdir() if path.is_dir()) == ["logs"]


def test_tuning_workers_launch_the_same_way():
    Path("space.yml").write_text("env_kwargs.pay: {float: [0, 4]}")
    line = "--algo a2c --env toys:Counter-v0 -n 80 --search-space space.yml --n-trials 4 --n-jobs 2 --confirm-seeds 1"
    with running("tune", f"{line} --storage hidden.log --no-optim-plots --verbose 0 {LOCAL}") as process:
        ending(process, 0)
    assert Path("logs/a2c/studies/toys-Counter-v0/trials.csv").read_text().count(",complete,") == 4
    saved = list(Path("logs/launches").rglob("*_submitted.pkl"))
    assert len(saved) == 2 and not any(b"hidden.log" in path.read_bytes() for path in saved)


@pytest.mark.parametrize("loop", ["sync", "sebulba"])
def test_ranks_agree_on_a_signal_and_resume_exactly(loop):
    line = f"--env toys:Gate-v0 --seed 1 -n 320 --loop {loop} {SMALL} normalize:true"
    with two_ranks(line) as ranks:
        wait_for(lambda: len(list(Path().glob("waiting.*"))) == 2, ranks[0])
        ranks[1].terminate()
        Path("open").touch()
        assert "torchrun" in ending(ranks[0], 143) and ending(ranks[1], 143)
    for again in (f"--resume {GATE}", line):
        with two_ranks(again) as ranks:
            assert [ending(rank, 0) for rank in ranks] == ["", ""]
    np.testing.assert_equal(outcome := outcome_of(GATE), outcome_of(GATE.with_name("toys-Gate-v0_2")))
    assert (record(GATE)["timesteps"], record(GATE)["resumes"][0]["timesteps"]) == (320, 64)
    assert [len(outcome[f"{index}.monitor.csv"]) for index in range(4)] == [1 + 320 // 4 // 5] * 4

    # This env shows the same whatever the agent does, so one process must get the same statistics.
    alone = api.train(
        env="Gate-v0", n_timesteps=320, hyperparams={"n_envs": 4, "n_steps": 16, "normalize": True}, verbose=0
    )
    ours, theirs = (api.load_agent(run).make_env().obs_rms for run in (GATE, alone))
    assert (ours.mean, ours.var) == (pytest.approx(theirs.mean, rel=0.01), pytest.approx(theirs.var, rel=0.01))
    assert ours.count == pytest.approx(theirs.count, abs=2)
    with pytest.raises(api.InputError, match="2 ranks"):
        api.train(resume=GATE, n_timesteps=999)


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_ends_the_other(victim):
    with two_ranks(f"-n 1e8 --save-freq 64 --eval-freq -1 {SMALL}") as ranks:
        wait_for(Path("logs/ppo/CartPole-v1_1/rl_model_192_steps.zip").exists, ranks[0])
        ranks[victim].kill()
        assert "lost contact with another rank" in ending(ranks[1 - victim], 1)
        ranks[victim].wait()
    assert toys.weights(api.load_agent().model).isfinite().all()


def test_torchrun_itself_with_a_callback_that_stops_one_rank(python):
    Path("stopper.py").write_text(
        "import os, toys\nclass Stop(toys.StopAt):\n"
        "    def _on_step(self): return os.environ['RANK'] == '0' or super()._on_step()"
    )
    line = "--local-addr 127.0.0.1 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --nproc-per-node 2"
    line += f" -m rl_zoo.train {SMALL}"
    environment = os.environ | {"GLOO_SOCKET_IFNAME": rank_environments()[0]["GLOO_SOCKET_IFNAME"]}
    python("-m", "torch.distributed.run", *line.split(), "callback:[{'stopper.Stop':{'steps':70}}]", env=environment)
    run = Path("logs/ppo/CartPole-v1_1")
    assert (record(run)["timesteps"], record(run)["ranks"], len(list(run.parent.iterdir()))) == (128, 2, 1)
    assert torch.isfinite(toys.weights(api.load_agent(run).model)).all()


def test_bad_input_is_told_once():
    with two_ranks(f"{SMALL} n_envs:3") as ranks:
        assert "multiple of the 2 ranks" in ending(ranks[0], 2) and ending(ranks[1], 0) == ""
    assert not Path("logs").exists()
