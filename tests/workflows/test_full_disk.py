"""A disk on which nothing more fits, not even `run.json`, and one on which only the replay buffer does not."""

import errno
import resource
import threading
from pathlib import Path

import pytest
import toys
from run_folders import assert_no_file_is_damaged
from stable_baselines3 import DQN
from stopping import SMALL_PPO, record_of

from rl_zoo import api
from rl_zoo.runs.folder import RunFolder

RUN = Path("logs/ppo/CartPole-v1_1")
OPTIONS = {"seed": 0, "eval_freq": -1, "verbose": 0, "kernels": False}


class FillsTheDisk(toys.BaseCallback):
    """From `steps` on, no file of this process can grow."""

    def __init__(self, steps):
        super().__init__()
        self.steps = steps

    def _on_step(self):
        if self.num_timesteps == self.steps and not Path("was full").exists():
            Path("was full").touch()
            _, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (0, hard_limit))
        return True


def error_on_a_disk_that_fills(**options):
    """Train until the disk is full, make room again, and return the error."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(api.TrainingError) as failure:
        try:
            api.train(**options)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    return failure.value


def filling_at(steps):
    return SMALL_PPO | {"callback": [{f"{__name__}.FillsTheDisk": {"steps": steps}}]}


class TestWhenTensorBoardIsFirstToFail:
    """The disk is full from step 128 on, which ends a rollout. There is a checkpoint of step 50."""

    @pytest.fixture(scope="class")
    @staticmethod
    def outcome(in_new_folder):
        with in_new_folder() as folder, pytest.MonkeyPatch.context() as monkeypatch:
            errors_of_threads = []
            monkeypatch.setattr(threading, "excepthook", errors_of_threads.append)
            options = OPTIONS | {"n_timesteps": 256, "save_freq": 50, "tensorboard_log": "boards"}
            error = error_on_a_disk_that_fills(hyperparams=filling_at(128), **options)
        return error, errors_of_threads, folder

    def test_the_error_is_the_first_cause(self, outcome):
        error, _, folder = outcome
        (events,) = folder.glob("boards/CartPole-v1/PPO_1/*")
        assert str(error) == f"cannot write {events}: File too large"

    def test_the_notes_say_what_is_lost_and_what_is_left(self, outcome):
        error, _, _ = outcome
        assert error.__notes__ == [
            f"No final model: cannot write {RUN}/CartPole-v1.zip: File too large",
            f"`rl_zoo runs` will list this run as died: cannot write {RUN}/run.json: File too large",
            f"The last good model is {RUN}/rl_model_100_steps.zip",
            f"To resume from step 64: python -m rl_zoo.train --resume {RUN}",
        ]

    def test_no_thread_ends_in_a_traceback(self, outcome):
        _, errors_of_threads, _ = outcome
        assert errors_of_threads == []

    def test_the_run_resumes_once_there_is_room(self, outcome, monkeypatch):
        _, _, folder = outcome
        monkeypatch.chdir(folder)
        assert_no_file_is_damaged(RUN)
        assert api.train(resume=RUN, tensorboard_log="more boards").timesteps == 256


def raise_full_disk(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_checkpoint_is_the_last_good_model_if_the_final_one_is_from_an_earlier_stop(zoo, monkeypatch):
    api.train(hyperparams=SMALL_PPO, n_timesteps=64, **OPTIONS)
    monkeypatch.setattr("rl_zoo.workflows.training.model_files.ModelFiles.save_final", raise_full_disk)
    errors = zoo("train --resume -n 128 --save-freq 100", status=1).err
    assert f"The last good model is {RUN}/rl_model_100_steps.zip" in errors


class TestWhenOnlyTheReplayBufferDoesNotFit:
    LINE = "train --algo dqn -n 32 --eval-freq -1 --save-replay-buffer -params train_freq:16 policy_kwargs:None"
    RUN = Path("logs/dqn/CartPole-v1_1")

    @pytest.fixture
    def no_room(self):
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(DQN, "save_replay_buffer", raise_full_disk)
            yield monkeypatch

    def test_the_state_is_written_first(self, no_room, zoo):
        assert zoo(self.LINE, status=1).err.splitlines() == [
            f"error: cannot write {self.RUN}/replay_buffer.pkl: No space left on device",
            f"The last good model is {self.RUN}/CartPole-v1.zip",
            f"To resume from step 32: python -m rl_zoo.train --resume {self.RUN}",
        ]

    def test_resuming_writes_the_buffer(self, no_room, zoo):
        zoo(self.LINE, status=1)
        no_room.undo()
        zoo(f"train --resume {self.RUN}")
        assert record_of(self.RUN)["status"] == "finished"
        assert RunFolder.at(self.RUN).replay_buffer.is_file()

    def test_a_stopped_run_does_not_take_that_for_a_missing_model(self, no_room, zoo):
        errors = zoo(self.LINE, "callback:[{'toys.Mishap': {'steps': [10]}}]", status=143).err
        assert f"No replay buffer: cannot write {self.RUN}/replay_buffer.pkl" in errors
        assert "No final model" not in errors
