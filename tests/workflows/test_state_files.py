"""When resume state is saved, what it holds, and what happens if it is damaged."""

import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import toys
from rigs import OFF_POLICY, SMALL, outcome_of
from stopping import SMALL_PPO, record_of

from rl_zoo import api
from rl_zoo.algorithms.build import core_of
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.state_file import newest_whole_state, write_state
from rl_zoo.workflows.training import resume_callback

LINE = "train --seed 1 -n 256 --eval-episodes 1 -params n_envs:2 n_steps:32 batch_size:64 n_epochs:1"
RUN = Path("logs/ppo/CartPole-v1_1")


def state_json(run_folder):
    return newest_whole_state(RunFolder.at(run_folder), print).data


def truncated(content):
    return content[: len(content) // 2]


def with_a_flipped_bit(content):
    damaged = bytearray(content)
    # In the last array, since a zip's own headers have bits that nothing reads.
    damaged[content.rindex(np.lib.format.MAGIC_PREFIX) + 20] ^= 1
    return damaged


def emptied(content):
    return b""


@pytest.mark.parametrize("damage", [truncated, with_a_flipped_bit, emptied])
def test_a_damaged_state_gives_way_to_the_one_before(damage, zoo):
    zoo(f"{LINE} --save-freq 64")
    unbroken = outcome_of(RUN)
    newest = RUN / "resume/state_256.zip"
    newest.write_bytes(damage(newest.read_bytes()))
    (RUN / "run.json").write_text(json.dumps(record_of(RUN) | {"status": "running"}))
    errors = zoo("train --resume").err
    assert "state_256.zip is damaged" in errors
    assert "back to step 192" in errors
    np.testing.assert_equal(outcome_of(RUN), unbroken)


def test_a_run_whose_states_are_all_damaged_is_refused(zoo, refused):
    zoo(LINE)
    for path in RUN.glob("resume/*.zip"):
        path.write_bytes(b"")
    assert "no earlier whole state" in refused("train --resume -n 512")


def test_a_run_whose_states_were_deleted_is_refused(zoo, refused):
    zoo(LINE)
    for path in RUN.glob("resume/*.zip"):
        path.unlink()
    assert "has no resume state" in refused("train --resume -n 512")


def test_a_state_holds_no_pickle(zoo):
    zoo(LINE)
    with zipfile.ZipFile(RUN / "resume/state_256.zip") as archive:
        arrays = [name for name in archive.namelist() if name != "state.json"]
        assert all(not np.load(archive.open(name), allow_pickle=False).dtype.hasobject for name in arrays)


def test_a_newer_format_is_refused(zoo, refused):
    zoo(LINE)
    with zipfile.ZipFile(RUN / "resume/state_256.zip", "w") as archive:
        archive.writestr("state.json", '{"format": 5}')
    assert "has format 5, but this rl_zoo reads up to 4" in refused("train --resume -n 512")


HER = {"policy": "MultiInputPolicy", "replay_buffer_class": "HerReplayBuffer", "learning_starts": 30}
NAMED_KEY_CASES = {
    **{algo: (algo, env, hyperparams) for algo, (env, hyperparams) in SMALL.items()},
    "her": ("sac", "Bits-v0", OFF_POLICY | HER | {"replay_buffer_kwargs": {"copy_info_dict": True}}),
    "wrappers": ("ppo", "Pendulum-v1", SMALL_PPO | {"normalize": True, "frame_stack": 2}),
}


@pytest.mark.parametrize("case", NAMED_KEY_CASES)
def test_all_that_training_changes_has_a_named_key(case):
    """Whatever is saved under an attribute's own name would be lost if that attribute were renamed."""
    algo, env, hyperparams = NAMED_KEY_CASES[case]
    run = api.train(algo, env, hyperparams=hyperparams, n_timesteps=64, eval_freq=-1, verbose=0)
    (rank,) = state_json(run.path)["ranks"]
    parts = rank["core"] | rank["wrappers"] | {"logger": rank["logger"]}
    assert {name: list(part["other_attributes"]) for name, part in parts.items()} == {name: [] for name in parts}


def test_what_a_callback_changes_on_the_model_is_saved_by_name():
    def meddle(spy):
        spy.model.ent_coef = 0.25
        spy.model.my_counter = 7

    run = api.train(hyperparams=SMALL_PPO | {"callback": toys.Spy(meddle)}, n_timesteps=64, eval_freq=-1, verbose=0)
    assert state_json(run.path)["ranks"][0]["core"]["model"]["other_attributes"] == {"ent_coef": 0.25, "my_counter": 7}


def test_the_filled_part_of_a_replay_buffer_is_saved_without_a_copy(tmp_path):
    model = stable_baselines3.DQN("MlpPolicy", "CartPole-v1", buffer_size=8_000_000)
    model.replay_buffer.pos = 4_000_000
    model.replay_buffer.observations[:4_000_000] = 1
    folder = RunFolder(tmp_path, "CartPole-v1")
    folder.lock.parent.mkdir()
    tracemalloc.start()
    write_state(folder, 1, {}, core_of(model).replay_arrays())
    model.replay_buffer.observations[:] = 2
    newest_whole_state(folder, print).read_bulk(core_of(model).replay_arrays())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert folder.state(1).stat().st_size == pytest.approx(4_000_000 * 52, rel=0.01)
    assert peak < 40e6
    assert model.replay_buffer.observations[3_999_999:4_000_001, 0, 0].tolist() == [1, 2]


def test_the_default_interval_stretches_with_the_time_that_saving_takes(monkeypatch):
    clock = [0.0]
    saves = []

    def slow_write(*_):
        saves.append(clock[0])
        clock[0] += 100 if len(saves) > 2 else 0

    monkeypatch.setattr(resume_callback.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(resume_callback, "write_state", slow_write)
    tick = toys.Spy(lambda _: clock.append(clock.pop() + 10))
    api.train("a2c", hyperparams={"n_envs": 1, "callback": tick}, n_timesteps=500, eval_freq=-1, verbose=0)
    assert saves == [0, 600, 1200, 3800, 5200]


def test_only_the_latest_checkpoints_are_kept(zoo):
    zoo(f"{LINE} --save-freq 50 --keep-checkpoints 2")
    assert RunFolder.at(RUN).checkpoint_steps() == [200, 250]
