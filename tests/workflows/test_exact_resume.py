"""A run that was stopped and resumed ends as an unbroken one does, or says why it cannot."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from rigs import OFF_POLICY, SMALL, outcome_of
from stopping import OPTIONS, SMALL_PPO, broken_run, record_of, with_mishap
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

from rl_zoo import api
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.state_file import newest_whole_state

RMSPROP_TF_LIKE = "stable_baselines3.common.sb2_compat.rmsprop_tf_like.RMSpropTFLike"
HER = {"policy": "MultiInputPolicy", "replay_buffer_class": "HerReplayBuffer", "learning_starts": 30}
FRAMES = OFF_POLICY | {"env_kwargs": {"observations": "channels_first"}, "gradient_steps": 1}
FRAMES |= {"policy_kwargs": {"net_arch": [4]}}
DICT = {"policy": "MultiInputPolicy", "n_envs": 2}

CASES = {
    **{algo: (algo, env, hyperparams, {}) for algo, (env, hyperparams) in SMALL.items()},
    "a2c in sb3": ("a2c", "Pendulum-v1", {}, {"core": "sb3"}),
    "a2c, tf-like": ("a2c", "Pendulum-v1", {"policy_kwargs": {"optimizer_class": RMSPROP_TF_LIKE}}, {}),
    "sebulba": ("ppo", "CartPole-v1", SMALL_PPO, {"loop": "sebulba"}),
    "sebulba in torch": ("ppo", "Pendulum-v1", SMALL_PPO, {"loop": "sebulba", "kernels": False, "env_groups": 2}),
    "ppo in torch": ("ppo", "CartPole-v1", SMALL_PPO, {"kernels": False}),
    "ppo in sb3": ("ppo", "Pendulum-v1", SMALL_PPO, {"core": "sb3"}),
    "mujoco": ("ppo", "HalfCheetah-v4", SMALL_PPO | {"env_kwargs": {"max_episode_steps": 90}}, {}),
    "lunar lander": ("ppo", "LunarLander-v3", SMALL_PPO | {"env_kwargs": {"max_episode_steps": 90}}, {}),
    "stacked in workers": (
        "ppo",
        "Pendulum-v1",
        SMALL_PPO | {"normalize": True, "frame_stack": 3},
        {"vec_env": "subproc"},
    ),
    "images": ("ppo", "Noise-v0", SMALL_PPO | {"policy": "CnnPolicy", "env_kwargs": {"observations": "image"}}, {}),
    "dqn on images": (
        "dqn",
        "Noise-v0",
        OFF_POLICY | {"policy": "CnnPolicy", "env_kwargs": {"observations": "image"}},
        {},
    ),
    "ars in workers": ("ars", "Pendulum-v1", SMALL["ars"][1] | {"n_envs": 2, "normalize": True}, {}),
    "dict actions": ("ppo", "Noise-v0", SMALL_PPO | {"env_kwargs": {"actions": "parts"}}, {"loop": "sebulba"}),
    "her": ("sac", "Bits-v0", OFF_POLICY | HER | {"replay_buffer_kwargs": {"copy_info_dict": True}}, {}),
    "gsde and n steps": ("sac", "Pendulum-v1", OFF_POLICY | {"use_sde": True, "n_steps": 3, "n_envs": 2}, {}),
    "shared frames": ("dqn", "Noise-v0", FRAMES | {"frame_stack": 2}, {}),
    "shared frames of a dict": ("dqn", "Noise-v0", FRAMES | {"env_kwargs": {"observations": "dict"}} | DICT, {}),
    "noise in two envs": ("ddpg", SMALL["ddpg"][0], SMALL["ddpg"][1] | {"n_envs": 2}, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_run_that_was_stopped_twice_ends_as_an_unbroken_one(case):
    algo, env, hyperparams, options = CASES[case]
    whole = api.train(algo, env, hyperparams=hyperparams, state_interval=-1, **OPTIONS | options)
    broken = broken_run(algo, env, with_mishap(hyperparams, [140, 270]), **OPTIONS | options)
    assert [entry["inexact_because"] for entry in record_of(broken.path)["resumes"]] == [[], []]
    assert broken.path != whole.path
    np.testing.assert_equal(outcome_of(broken.path), outcome_of(whole.path))


class TestAfterACrash:
    """The crash comes at step 300, and the last state is that of step 256."""

    @pytest.fixture(scope="class")
    @staticmethod
    def folder(tmp_path_factory):
        """Holds an unbroken run, number 1, and one that crashed and was resumed, number 2."""
        folder = tmp_path_factory.mktemp("crash")
        options = OPTIONS | {"save_freq": 100, "eval_freq": 140, "num_threads": 1}
        options |= {"log_folder": folder, "tensorboard_log": folder / "boards"}
        api.train("ppo", "CartPole-v1", hyperparams=SMALL_PPO, **options)
        broken_run("ppo", "CartPole-v1", with_mishap(SMALL_PPO, [300], "crash"), **options)
        return folder

    def test_the_work_after_the_last_state_is_redone(self, folder):
        resumed = folder / "ppo/CartPole-v1_2"
        assert record_of(resumed)["resumes"][0]["timesteps"] == 256
        np.testing.assert_equal(outcome_of(resumed), outcome_of(folder / "ppo/CartPole-v1_1"))

    def test_the_last_two_states_are_kept(self, folder):
        assert RunFolder.at(folder / "ppo/CartPole-v1_2").state_steps() == [320, 448]

    def test_tensorboard_goes_on_in_its_folder(self, folder):
        assert sorted(path.name for path in folder.glob("boards/CartPole-v1/*")) == ["PPO_1", "PPO_2"]

    @pytest.mark.parametrize("tag", ["eval/mean_reward", "rollout/ep_rew_mean", "train/value_loss"])
    def test_tensorboard_has_the_curve_of_the_unbroken_run(self, folder, tag):
        def curve(name):
            board = event_accumulator.EventAccumulator(str(folder / "boards/CartPole-v1" / name)).Reload()
            return [(event.step, event.value) for event in board.Scalars(tag)]

        assert curve("PPO_2") == curve("PPO_1")

    def test_tensorboards_page_shows_each_evaluation_once(self, folder):
        shown = plugin_event_accumulator.EventAccumulator(str(folder / "boards/CartPole-v1/PPO_2")).Reload()
        assert [event.step for event in shown.Tensors("eval/mean_reward")] == [140, 280, 420, 448]


def run_with_fresh_episodes(algo, env, hyperparams):
    return broken_run(algo, env, with_mishap(hyperparams, [70]), n_timesteps=192, eval_freq=-1, verbose=0)


@pytest.mark.parametrize(
    ("algo", "env", "hyperparams", "n_updates", "reason"),
    [
        ("ppo", "Breakout-v5", SMALL_PPO | {"n_epochs": 1}, 3, "an Atari game cannot be replayed"),
        ("dqn", "Drifting-v0", OFF_POLICY | {"normalize": True}, 33, "gave another outcome"),
    ],
)
def test_an_env_that_cannot_be_replayed_starts_afresh_with_a_warning(algo, env, hyperparams, n_updates, reason, capsys):
    run = run_with_fresh_episodes(algo, env, hyperparams)
    assert reason in capsys.readouterr().err
    assert reason in record_of(run.path)["resumes"][0]["inexact_because"][0]
    assert (run.timesteps, api.load_agent(run).model._n_updates) == (192, n_updates)


def test_the_replay_buffer_does_not_join_an_old_episode_to_a_fresh_one():
    run = run_with_fresh_episodes("dqn", "Drifting-v0", OFF_POLICY | {"normalize": True})
    columns = {name: np.zeros((192, 1), np.float32) for name in ("dones", "timeouts")}
    newest_whole_state(RunFolder.at(run.path), print).read_bulk(columns)
    # The run stopped after 80 steps, and this env's episodes have 7.
    assert columns["dones"][79] == columns["timeouts"][79] == 1
    assert columns["dones"][80:].nonzero()[0][0] == 6


def test_a_state_of_format_1_still_resumes():
    fixture = Path(__file__).parents[1] / "fixtures/format_1"
    run = api.train(resume=shutil.copytree(fixture / "Pendulum-v1_1", "run"), n_timesteps=256)
    expected = json.loads((fixture / "scores.json").read_text())["extended"]
    assert run.evaluations[256].mean_reward == pytest.approx(expected, rel=0.02)
    assert record_of(run.path)["resumes"][0]["timesteps"] == 128
