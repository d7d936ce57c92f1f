"""Devices and memory are checked on the machine that trains, which may not be the one that runs the command."""

from pathlib import Path

import pytest

from rl_zoo.workflows.training import memory

# No machine has this GPU.
DEVICE_FLAGS = ["--device cuda:99", "--loop sebulba --learner-device cuda:99"]
COMMANDS = ["train", "train --seeds 1 2", "tune --storage study.log"]
SMALL = "--env Counter-v0 -n 64"
SLURM = "hydra/launcher=submitit_slurm"


@pytest.fixture
def submitted_tasks(monkeypatch):
    """The tasks that would have gone to Slurm. The command is interrupted once it has handed them over.

    This replaces our own function, and not submitit's, since Hydra imports its plugins afresh and would miss that.
    """
    submitted = []

    def launch(_overrides, tasks, _log_folder):
        submitted.extend(tasks)
        raise KeyboardInterrupt

    monkeypatch.setattr("rl_zoo.cli.launchers._launch", launch)
    return submitted


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("flags", DEVICE_FLAGS)
def test_without_a_launcher_a_missing_gpu_is_refused_before_any_work(refused, command, flags):
    assert "device cuda:99: torch sees" in refused(f"{command} {SMALL} {flags}")


@pytest.mark.parametrize("command", ["train", "tune --storage study.log"])
@pytest.mark.parametrize("flags", DEVICE_FLAGS)
def test_a_login_node_submits_a_job_for_a_gpu_that_it_lacks(submitted_tasks, zoo, command, flags):
    zoo(f"{command} {SMALL} {flags} {SLURM}", status=130)
    assert len(submitted_tasks) == 1


@pytest.mark.parametrize("flags", DEVICE_FLAGS)
def test_a_job_fails_before_it_has_a_folder_if_its_node_lacks_the_gpu(submitted_tasks, zoo, flags):
    zoo(f"train {SMALL} {flags} {SLURM}", status=130)
    (task,) = submitted_tasks
    assert "device cuda:99: torch sees" in task()
    assert not Path("logs/ppo").exists()


@pytest.mark.parametrize("flags", ["--device gpu", "--loop sebulba --learner-device gpu"])
def test_a_login_node_refuses_a_name_that_is_no_device(submitted_tasks, refused, flags):
    assert "unknown device gpu" in refused(f"train {SMALL} {flags} {SLURM}")


@pytest.mark.parametrize("command", ["train", "tune --storage study.log"])
def test_a_login_node_submits_a_job_that_needs_more_memory_than_it_has(submitted_tasks, zoo, monkeypatch, command):
    monkeypatch.setattr(memory, "memory_limit", lambda: 1)
    zoo(f"{command} {SMALL} {SLURM}", status=130)
    assert len(submitted_tasks) == 1
