"""The Python functions that a notebook needs, and one notebook in a real kernel."""

import json

import nbclient
import nbformat
import pytest
import torch
import toys  # noqa: F401
from moviepy import VideoFileClip
from rigs import ON_POLICY
from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes

from rl_zoo import api
from rl_zoo.cli.python_words import in_python_words

QUICK = {"n_timesteps": 64, "hyperparams": ON_POLICY | {"batch_size": 64}, "eval_freq": -1, "verbose": 0}

CELLS = [
    """
import gymnasium as gym, numpy as np
from rl_zoo import api

class Coin(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action), True, False, {}

small = {"n_envs": 2, "n_steps": 32, "learning_rate": 0.01}
run = api.train("ppo", Coin, n_timesteps=256, hyperparams=small, seed=1)
""",
    "print(api.evaluate(run).mean_reward, api.load_agent(run).act([0.0]))",
    "api.load_agent(run, load_checkpoint=7)",
]


def test_a_notebook_trains_its_own_env_under_a_bar_and_gets_errors_in_python():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in CELLS])
    nbclient.NotebookClient(notebook, allow_errors=True, timeout=300).execute()
    training, playing, failing = (cell.outputs for cell in notebook.cells)

    [bar] = [output for output in training if output.output_type == "display_data"]
    assert "256/256" in bar.data["text/html"]
    assert "ep_rew_mean" not in json.dumps(training)
    assert [output.text for output in playing] == ["1.0 1\n"]
    assert "train with `save_freq` to get them" in failing[0].evalue


@pytest.mark.parametrize(
    ("for_a_command", "for_python"),
    [
        ("Hint: --vec-env workers would be faster", 'Hint: vec_env="workers" would be faster'),
        ("if you trust it, pass --trust-code", "if you trust it, pass trust_code=True"),
        ("--metrics: no info has cost", "metrics: no info has cost"),
        ("a larger -n extends it; -i starts anew", "a larger `n_timesteps` extends it; `trained_agent` starts anew"),
        ("with --env-kwargs max_episode_steps:N", 'with env_kwargs={"max_episode_steps": N}'),
        ("-params normalize:false turns it off", 'hyperparams={"normalize": False} turns it off'),
        ("use --resume logs/ppo/A-v0_1.", 'use resume="logs/ppo/A-v0_1".'),
        ("the same command with --n-trials 0 completes it", "the same call with n_trials=0 completes it"),
        ("To resume: python -m rl_zoo.train --resume a/b", None),
        ("see `evaluate --deterministic`", None),
        ("the simulator wants --headless, got -inf in logs/--env/a-n", None),
    ],
)
def test_flags_become_arguments_and_other_text_stays(for_a_command, for_python):
    assert in_python_words(for_a_command) == (for_python or for_a_command)


def test_hints_name_arguments_for_the_call_alone(zoo, capsys):
    api.train("ppo", "Taxi-v4", **QUICK | {"verbose": 1})
    assert 'algo="maskable_ppo" follows them' in capsys.readouterr().out
    assert "--algo maskable_ppo follows them" in zoo("train --env Taxi-v4 -n 8 -params n_envs:1 n_steps:64").out


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_train_many_gives_the_runs_that_train_would_in_order(n_jobs):
    runs = api.train_many("ppo", ["CartPole-v1", "Acrobot-v1"], seeds=range(3, 5), n_jobs=n_jobs, **QUICK)
    assert [(run.path.name[:4], run.seed) for run in runs] == [("Cart", 3), ("Cart", 4), ("Acro", 3), ("Acro", 4)]
    alone = api.train("ppo", "Acrobot-v1", seed=4, **QUICK)
    observation = [0.1] * 6
    values = [
        api.load_agent(run).model.policy.predict_values(torch.tensor([observation])).item()
        for run in (alone, runs[3], runs[2])
    ]
    assert values[0] == values[1] != values[2]


def test_each_of_many_runs_starts_with_a_fresh_callback():
    stop = StopTrainingOnMaxEpisodes(4)
    runs = api.train_many("ppo", "Counter-v0", seeds=[1, 2], callback=stop, **QUICK)
    assert [run.timesteps for run in runs] == [40, 40]


def test_a_callback_may_be_a_function_or_a_list():
    steps = []

    def note_step(local_variables, _):
        steps.append(local_variables["self"].num_timesteps)
        return True

    api.train("ppo", "CartPole-v1", callback=[note_step], **QUICK)
    assert steps == list(range(2, 65, 2))
    with pytest.raises(api.InputError, match="not both"):
        api.train("ppo", "CartPole-v1", callback=note_step, hyperparams={"callback": None})


def test_a_video_has_whole_episodes(zoo):
    run = api.train("ppo", "CartPole-v1", **QUICK)
    path = api.record_video(run, episodes=2)
    assert path == run.path / "videos/final-model-ppo-CartPole-v1-episodes-2.mp4"
    with VideoFileClip(path) as clip:
        assert (
            round(clip.duration * clip.fps) == sum(api.evaluate(run, episodes=2).lengths) + 2
        )  # Each has a first state too.
    assert "as --episodes or as -n, not both" in zoo("record_video --episodes 1 -n 5", run.path, status=2).err
