"""What `--resume` accepts, extends and refuses."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
import toys
from stopping import SMALL_PPO, record_of

from rl_zoo import api

LINE = "train --seed 1 -n 256 --eval-episodes 1 -params n_envs:2 n_steps:32 batch_size:64 n_epochs:1"
RUN = Path("logs/ppo/CartPole-v1_1")


CONSTANT_RATES = "learning_rate:0.001 clip_range:0.2"
STOPPING_LINE = f"{LINE} -conf mine.yml"


def files_of(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flags", ["", "-n 256", "-n 100"])
def test_a_finished_run_is_left_alone(flags, zoo):
    zoo(LINE)
    before = files_of(RUN)
    assert "has finished already, at 256 steps" in zoo(f"train --resume {flags}").out
    assert files_of(RUN) == before


def test_a_larger_budget_extends_a_finished_run(zoo):
    zoo(LINE)
    assert "from 50% of their course, not 100%" in zoo("train --resume hp.n_timesteps=512").out
    assert (record_of(RUN)["status"], record_of(RUN)["total_timesteps"]) == ("finished", 512)
    assert np.load(RUN / "evaluations.npz")["timesteps"].tolist() == [256, 512]


def test_without_schedules_an_extended_run_equals_a_longer_one(zoo):
    zoo(f"{LINE} {CONSTANT_RATES}")
    zoo("train --resume -n 512")
    zoo(f"{LINE} {CONSTANT_RATES} -n 512")
    assert torch.equal(toys.weights(api.load_agent(exp_id=1).model), toys.weights(api.load_agent(exp_id=2).model))


def test_schedules_stretch_over_a_larger_budget():
    run = api.train("ppo", "CartPole-v1", hyperparams=SMALL_PPO, n_timesteps=128, eval_freq=-1, verbose=0)
    api.train(resume=run.path, n_timesteps=512, save_freq=200)
    optimizer = stable_baselines3.PPO.load(run.path / "rl_model_200_steps.zip").policy.optimizer
    assert optimizer.param_groups[0]["lr"] == pytest.approx(0.001 * (1 - 192 / 512))


def test_there_has_to_be_a_run(refused):
    assert "no run of CartPole-v1 in logs/ppo" in refused("train --resume")


@pytest.fixture
def stopped(zoo):
    """A run that a signal has stopped at step 128, and that the next will stop at 192. Returns what it printed."""
    Path("mine.yml").write_text("default: {policy: MlpPolicy, callback: [toys.Mishap: {steps: [70, 140]}]}")
    return zoo(STOPPING_LINE, status=143)


def test_a_stopped_run_prints_the_command_that_resumes_it(stopped):
    assert f"To resume from step 128: python -m rl_zoo.train --resume {RUN}" in stopped.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"{RUN} -params gamma:0.5", "has gamma 0.99, not 0.5"),
        (f"{RUN} --seed 2", "has seed 1, not 2"),
        (f"{RUN} --algo a2c", "has algo ppo, not a2c"),
        (f"{RUN} --core sb3", "has core fast, not sb3"),
        (f"{RUN} -n 200", "can only extend the budget"),
        (f"{RUN} -i {RUN}", "one or the other"),
        ("logs", "is not a run folder"),
    ],
)
def test_what_would_make_it_another_run_is_refused(flags, message, stopped, refused):
    assert message in refused(f"train --resume {flags}")


def test_the_first_command_resumes_too(stopped, zoo):
    assert "To resume from step 192" in zoo(f"{STOPPING_LINE} --resume", status=143).err


def test_a_moved_run_goes_on_without_its_hyperparameter_file(stopped, zoo):
    Path("mine.yml").unlink()
    shutil.move(RUN, "moved")
    zoo("train --resume moved", status=143)
    zoo("train --resume moved")
    assert record_of(Path("moved"))["status"] == "finished"
    assert not any(RUN.parent.iterdir())


@pytest.mark.parametrize(("flags", "name"), [("--num-threads 2", "num_threads"), ("--no-kernels", "kernels")])
def test_a_change_that_touches_only_rounding_is_noted(flags, name, stopped, zoo):
    assert f"since {name} changed" in zoo(f"train --resume {flags}", status=143).err
    assert record_of(RUN)["resumes"][0]["inexact_because"] == [f"{name} changed"]


def test_a_run_that_is_alive_is_refused():
    def resume_it(spy):
        with pytest.raises(api.InputError, match=f"still running, as process {os.getpid()}"):
            api.train(resume=True, hyperparams={"callback": spy})
        return True

    spy = toys.Spy(lambda spy: spy.num_timesteps == 10 and resume_it(spy))
    api.train(hyperparams=SMALL_PPO | {"callback": spy}, n_timesteps=64, eval_freq=-1, verbose=0)
    assert sum(spy.seen) == 1
