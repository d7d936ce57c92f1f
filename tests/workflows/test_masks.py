"""Action masks hold wherever an agent acts. The envs raise on any action that their mask forbids."""

import json
from pathlib import Path

import masked_toys
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from rigs import outcome_of
from stopping import broken_run, with_mishap

from rl_zoo import api
from rl_zoo.envs.action_masks import MaskError, MaskLayout

SMALL = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "n_epochs": 1}
TRAIN = "train --algo maskable_ppo --gym-packages masked_toys -n 64 --seed 0 hp.n_envs=2 hp.n_steps=16 hp.n_epochs=1"


@pytest.mark.parametrize("env", ["Doors-v0", "DoorsInInfo-v0"])
def test_every_backend_learns_the_same(zoo, env):
    for backend in ("dummy", "workers", "subproc"):
        zoo(f"{TRAIN} --env {env} --vec-env {backend} --env-kwargs actions:multi_discrete")
    dummy, *others = map(outcome_of, sorted(Path("logs/maskable_ppo").iterdir()))
    np.testing.assert_equal(others, [dummy, dummy])


@pytest.mark.parametrize("flags", ["--core sb3", "--no-kernels", "--loop sebulba --env-groups 2", "hp.normalize=true"])
def test_other_ways_to_train_follow_the_masks(zoo, flags):
    output = zoo(f"{TRAIN} --env DoorsInInfo-v0 {flags} hp.frame_stack=2").out
    assert "Finished 64 steps" in output


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("env", ["BatchedDoors-v0", "BatchedDoorsInInfo-v0"])
def test_a_batched_env_gives_its_masks(zoo, env, mode):
    assert "Finished 64 steps" in zoo(f"{TRAIN} --env {env} --env-kwargs mode:{mode} actions:multi_binary").out


def test_every_command_plays_with_the_masks(zoo):
    zoo(f"{TRAIN} --env DoorsInInfo-v0 --save-freq 32")
    run = "logs/maskable_ppo/DoorsInInfo-v0_1"
    assert json.loads(zoo("evaluate --json --episodes 20 --n-envs 3 --stochastic", run).out)["episodes"] == 20
    assert "Episode 3" in zoo("enjoy --no-render -n 30", run).out
    assert "Saved" in zoo("record_video -n 20", run).out
    assert "Saved" in zoo("record_training -n 20", run).out


def test_a_study_of_two_envs_follows_the_masks(zoo):
    flags = TRAIN.removeprefix("train ")
    zoo(f"tune {flags} --env Doors-v0 DoorsInInfo-v0 --n-trials 2 --confirm-seeds 0 --no-optim-plots")
    [trials] = Path("logs").rglob("trials.csv")
    assert trials.read_text().count("complete") == 2


@pytest.mark.parametrize("env", ["Doors-v0", "DoorsInInfo-v0"])
def test_a_resumed_run_equals_an_unbroken_one(env):
    options = {"n_timesteps": 128, "seed": 3, "eval_episodes": 1, "verbose": 0}
    unbroken = api.train("maskable_ppo", env, hyperparams=SMALL, log_folder="unbroken", **options)
    broken = broken_run("maskable_ppo", env, with_mishap(SMALL, [50]), **options)
    np.testing.assert_equal(outcome_of(broken.path), outcome_of(unbroken.path))


@pytest.mark.parametrize("flags", ["Doors-v0", "Doors-v0 --core sb3", "Doors-v0 --vec-env workers", "BatchedDoors-v0"])
def test_a_mask_that_allows_nothing_ends_the_run(zoo, flags):
    error = zoo(f"{TRAIN} --env {flags} --env-kwargs jam_at:9", status=1).err
    assert "the env's action mask allows no action; end the episode in such a state" in error


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env Counter-v0", 'no method action_masks, and no info["action_mask"]'),
        ("--env Counters-v0 --gym-packages batched_toys", "no method action_masks"),
        ("--env Pendulum-v1", "needs Discrete or MultiDiscrete or MultiBinary actions"),
        ("--env Doors-v0 --env-kwargs jam_at:1 actions:multi_discrete", "allows no value for action[1]"),
    ],
)
def test_an_env_without_usable_masks_is_refused(refused, flags, message):
    assert message in refused(f"{TRAIN} {flags}")


@pytest.mark.parametrize("env", ["Doors-v0", "DoorsInInfo-v0", "BatchedDoorsInInfo-v0"])
def test_ppo_says_that_it_ignores_the_masks(zoo, env):
    outcome = zoo(f"{TRAIN} --env {env} --algo ppo", status=1)
    assert "which ppo ignores; --algo maskable_ppo follows them" in outcome.out
    assert "is locked" in outcome.err


def test_an_env_without_masks_gets_no_hint(zoo):
    assert "maskable_ppo" not in zoo(f"{TRAIN} --env Counter-v0 --algo ppo").out


@given(sizes=st.lists(st.integers(1, 4), min_size=1, max_size=4), data=st.data())
def test_a_mask_may_be_flat_or_in_pieces(sizes, data):
    pieces = [np.array(data.draw(st.lists(st.booleans(), min_size=size, max_size=size)), np.int8) for size in sizes]
    layout = MaskLayout(spaces.MultiDiscrete(sizes))
    flat = np.concatenate(pieces)
    if not all(piece.any() for piece in pieces):
        with pytest.raises(MaskError, match="allows no"):
            layout.stack([flat])
        return
    for form in (flat, flat.tolist(), tuple(pieces)):
        assert layout.stack([form, form]).tolist() == [flat.astype(bool).tolist()] * 2
    action = layout.sample(flat, np.random.default_rng(0))
    assert all(piece[value] for piece, value in zip(pieces, action, strict=True))


def test_a_mask_of_the_wrong_size_is_explained():
    with pytest.raises(MaskError, match=r"has 3 flags, but MultiBinary\(3\) needs 6, two for each bit"):
        MaskLayout(masked_toys.Doors("multi_binary").action_space).stack([[1, 0, 1]])
