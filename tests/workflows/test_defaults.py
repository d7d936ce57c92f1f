"""With no hyperparameter file, the first command works, and says what it chose."""

import json
from pathlib import Path

import gymnasium as gym
import pytest

from rl_zoo import api
from rl_zoo.config import resolve
from rl_zoo.config.tables import built_in_table, choose_entry

QUICK = "-n 8 --eval-episodes 1 --seed 0 --no-kernels"
SMALL = {"ppo": "n_steps:8 batch_size:8 n_epochs:1", "ppo_lstm": "n_steps:8 n_epochs:1", "dqn": "buffer_size:10"}


def saved_policy(run):
    return json.loads(Path(run, "run.json").read_text())["settings"]["hp"]["policy"]


@pytest.mark.parametrize(
    ("algo", "observations", "policy", "words"),
    [
        ("ppo", "box", "MlpPolicy", "a Box of 5"),
        ("ppo", "discrete", "MlpPolicy", "Discrete observations"),
        ("ppo", "image", "CnnPolicy", "images of 3 x 36 x 40"),
        ("ppo", "dict", "MultiInputPolicy", "a Dict of image, vector, kind"),
        ("ppo_lstm", "vectors", "MultiInputLstmPolicy", "a Dict of vector, kind"),
        ("dqn", "channels_first", "CnnPolicy", "images of 2 x 36 x 40"),
    ],
)
def test_the_policy_follows_from_the_observations(zoo, algo, observations, policy, words):
    command = f"train --algo {algo} --env Noise-v0 --env-kwargs observations:{observations} {QUICK} --name first"
    assert f"Policy: {policy}, for {words}" in zoo(f"{command} -params {SMALL[algo]}").out
    assert saved_policy(f"logs/{algo}/Noise-v0_1") == policy
    assert "has finished already" in zoo(f"{command} -params {SMALL[algo]}").out


def test_an_image_too_small_for_the_cnn_gets_an_mlp(zoo):
    wrapper = "env_wrapper:minigrid.wrappers.ImgObsWrapper"
    output = zoo(f"train --env MiniGrid-Empty-5x5-v0 {QUICK} -params {SMALL['ppo']} {wrapper}").out
    assert "entry default" in output
    assert "Policy: MlpPolicy, for images of 3 x 7 x 7" in output


def test_a_file_may_leave_the_policy_out_and_still_resume(zoo):
    Path("mine.yml").write_text("Noise-v0: {n_timesteps: 8, n_steps: 8, env_kwargs: {observations: vectors}}")
    zoo(f"train --env Noise-v0 -conf mine.yml {QUICK}")
    zoo(f"train --env Noise-v0 -conf mine.yml {QUICK} --resume -n 16")
    assert saved_policy("logs/ppo/Noise-v0_1") == "MultiInputPolicy"


def test_normalize_takes_the_box_keys_of_a_dict(zoo):
    command = f"train --env Noise-v0 {QUICK} -params {SMALL['ppo']} normalize:true --env-kwargs"
    assert "Normalising the observations vector\n" in zoo(command, "observations:vectors").out
    statistics = api.load_agent("logs/ppo/Noise-v0_1")._saved.statistics
    assert [key for key in statistics if key.endswith(".mean")] == ["returns.mean", "observations.vector.mean"]
    assert "normalize: {norm_obs_keys: [vector]}" in zoo(command, "observations:dict").out


@pytest.mark.parametrize("algo", ["a2c", "dqn", "ppo", "ppo_lstm", "qrdqn", "trpo"])
def test_every_minigrid_id_has_an_entry(algo):
    pytest.importorskip("minigrid")
    ids = [env_id for env_id in gym.registry if env_id.startswith(("MiniGrid-", "BabyAI-"))]
    assert len(ids) > 100
    for env_id in ids:
        entry = choose_entry(built_in_table(algo), env_id, is_atari=False)
        assert any(setting.path == ("hp", "env_wrapper") for setting in entry.settings), env_id


@pytest.mark.parametrize(("env", "budget"), [("CartPole-v1", 1), ("CartPole-v0", 2), ("CarRacing-v3", 3), ("Taxi", 4)])
def test_the_closest_family_of_a_users_file_is_taken(env, budget):
    names = ["Car*", "default", "CartPole-v1", "CartPole-*"]
    Path("mine.yml").write_text("".join(f"{name}: {{n: {n}}}\n" for name, n in zip(names, [3, 4, 1, 2], strict=True)))
    assert choose_entry("mine.yml", env, is_atari=False).settings[0].value == budget


def test_a_study_keeps_the_entry_that_our_table_had(zoo, refused, monkeypatch):
    def tune_with_table(entry, *more, run=zoo):
        table = Path(f"table{len(entry)}.yml")
        table.write_text(f"default: {entry}")
        monkeypatch.setattr(resolve, "built_in_table", lambda algo: str(table))
        options = "--n-trials 1 --confirm-seeds 0 --no-optim-plots --search-space space.yml"
        return run(f"tune --env Counter-v0 {QUICK} {options}", *more)

    Path("space.yml").write_text("gamma: {float: [0.9, 0.99]}")
    tune_with_table("{policy: MlpPolicy, n_steps: 8, n_epochs: 1}")
    retuned = "{policy: auto, n_steps: 4, n_epochs: 2, normalize: true}"
    tune_with_table(retuned)
    [study] = Path("logs").rglob("trials.csv")
    assert study.read_text().count("complete") == 2
    zoo("train --env Counter-v0 --trial-id 1")
    hp = json.loads(Path("logs/ppo/Counter-v0_1/run.json").read_text())["settings"]["hp"]
    assert (hp["n_epochs"], hp["normalize"]) == (1, False)
    assert "has n_epochs for Counter-v0 1, not 3" in tune_with_table(retuned, "hp.n_epochs=3", run=refused)
