"""A copy of a run folder leaves the original's logs alone, and a run that was only moved keeps its own."""

import json
import shutil
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pytest
from stopping import SMALL_PPO, record_of
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from rl_zoo import api

RUN = Path("logs/ppo/CartPole-v1_1")
BOARDS = Path("boards/CartPole-v1")


@pytest.fixture
def wandb(monkeypatch):
    """Stands in for the module. A new run's id is "run N", where N counts the calls of `init`."""
    module = MagicMock()
    module.init.side_effect = lambda id, **options: MagicMock(id=id or f"run {module.init.call_count}", resumed=False)
    monkeypatch.setitem(sys.modules, "wandb", module)
    return module


@pytest.fixture(autouse=True)
def original(wandb):
    """A finished run of 64 steps, with logs in TensorBoard and W&B."""
    options = {"eval_episodes": 1, "verbose": 0, "kernels": False, "tensorboard_log": "boards", "track": True}
    api.train(hyperparams=SMALL_PPO, n_timesteps=64, **options)


def evaluated_steps(name):
    """The steps of the evaluations that TensorBoard shows for the folder `name`."""
    return [event.step for event in EventAccumulator(str(BOARDS / name)).Reload().Tensors("eval/mean_reward")]


def logs_after_resuming(run):
    api.train(resume=run, n_timesteps=128)
    record = record_of(Path(run))
    return Path(record["tensorboard"]).name, record["wandb_id"]


def as_the_release_wrote_it():
    record = record_of(RUN)
    del record["folder"], record["folder_inode"]
    (RUN / "run.json").write_text(json.dumps(record))


def test_a_resumed_copy_branches_off_from_the_originals_curve():
    shutil.copytree(RUN, "copy")
    api.train(resume=RUN, n_timesteps=192)
    api.train(resume="copy", n_timesteps=128)
    assert evaluated_steps("PPO_1") == [64, 192]
    assert evaluated_steps("PPO_2") == [64, 128]


def test_a_copy_is_told_once_that_it_gets_new_logs(zoo):
    shutil.copytree(RUN, "copy")
    assert "copy may be a copy of another run, so it gets new logs" in zoo("train --resume copy -n 128").err
    assert zoo("train --resume copy -n 192").err == ""


def test_a_copy_gets_new_logs_even_if_the_original_has_moved():
    shutil.copytree(RUN, "copy")
    RUN.rename("moved")
    assert logs_after_resuming("copy") == ("PPO_2", "run 2")


def test_a_moved_run_keeps_its_logs():
    RUN.rename("moved")
    assert logs_after_resuming("moved") == ("PPO_1", "run 1")


def test_a_run_that_is_back_from_a_backup_keeps_its_logs():
    RUN.rename("backup")
    shutil.copytree("backup", RUN)
    assert logs_after_resuming(RUN) == ("PPO_1", "run 1")


def test_a_run_of_the_release_keeps_its_logs_and_its_copy_gets_new_ones():
    as_the_release_wrote_it()
    copy = shutil.copytree(RUN, RUN.with_name("CartPole-v1_2"))
    assert logs_after_resuming(RUN) == ("PPO_1", "run 1")
    assert logs_after_resuming(copy) == ("PPO_2", "run 3")
