"""A study keeps the core that it began with, also if release 0.1 began it."""

import json
from pathlib import Path

import pytest

from rl_zoo import api
from rl_zoo.workflows.tuning.migration import upgrade_trial_settings

GAMMA = "gamma: {float: [0.5, 0.9]}"
STORAGE = Path("study.log")


def tune(space=GAMMA, **options):
    """Start or continue a tiny PPO study."""
    Path("space.yml").write_text(space)
    defaults = {
        "n_timesteps": 32,
        "hyperparams": {"n_envs": 1, "n_steps": 16, "batch_size": 16, "n_epochs": 1},
        "kernels": False,
        "n_trials": 1,
        "n_evaluations": 1,
        "confirm_seeds": 0,
        "eval_episodes": 1,
        "no_optim_plots": True,
        "seed": 0,
        "verbose": 0,
    }
    return api.tune("ppo", "Counter-v0", search_space="space.yml", storage=str(STORAGE), **defaults | options)


def cores_used(folder="logs"):
    """The core of each run under `folder`, in the order of their paths."""
    return [json.loads(path.read_text())["core"] for path in sorted(Path(folder).rglob("run.json"))]


def store_as_release_0_1(given_core):
    """Rewrite the journal as release 0.1 would have written it, had its command said `--core given_core`."""
    operations = [json.loads(line) for line in STORAGE.read_text().splitlines()]
    for operation in operations:
        attributes = operation.get("user_attr", {})
        if "rl_zoo" in attributes:
            header = attributes["rl_zoo"]
            del header["cores"], header["identity"]["env_groups"], header["identity"]["bfloat16"]
        for settings in attributes.get("settings", {}).values():
            settings["core"] = given_core
    STORAGE.write_text("".join(json.dumps(operation) + "\n" for operation in operations))


def test_later_trials_and_confirmations_take_the_core_of_the_study():
    tune(core="sb3")
    tune(confirm_seeds=1)
    assert cores_used() == ["sb3"] * 4


def test_another_core_is_refused():
    tune()
    with pytest.raises(api.InputError, match="has core fast, not sb3"):
        tune(core="sb3")


def test_a_draw_that_rules_out_the_core_of_the_study_runs_on_the_other():
    tune("rollout_buffer_class: {choice: [toys.OwnBuffer]}", n_trials=2)
    assert cores_used() == ["fast", "sb3"]


@pytest.mark.parametrize(("given_core", "core"), [("auto", "fast"), ("sb3", "sb3")])
def test_a_study_of_release_0_1_continues_on_its_core(given_core, core):
    tune(core=given_core)
    store_as_release_0_1(given_core)
    tune()
    assert cores_used() == [core, core]


@pytest.mark.parametrize(
    ("options", "message"), [({"core": "sb3"}, "has core fast, not sb3"), ({"bfloat16": True}, "has bfloat16 False")]
)
def test_a_study_of_release_0_1_refuses_what_its_header_did_not_name(options, message):
    tune()
    store_as_release_0_1("auto")
    with pytest.raises(api.InputError, match=message):
        tune(**options)


@pytest.mark.parametrize(("flags", "core"), [("", "sb3"), ("--core auto", "sb3"), ("--core fast", "fast")])
def test_a_trial_is_trained_again_on_its_core_unless_another_is_given(flags, core, zoo):
    tune(core="sb3")
    shown = zoo(f"train --env Counter-v0 --storage {STORAGE} --trial-id 0 --print-config {flags}").out
    assert f"\ncore: {core} " in shown


@pytest.mark.parametrize(
    ("algo", "buffer", "core"),
    [
        ("ppo", None, "fast"),
        ("ppo", "stable_baselines3.common.buffers.RolloutBuffer", "fast"),
        ("ppo", "toys.OwnBuffer", "sb3"),
        ("a2c", None, "sb3"),
        ("sac", None, "sb3"),
    ],
)
def test_what_auto_meant_in_release_0_1(algo, buffer, core):
    settings = {"algo": algo, "core": "auto", "hp": {"rollout_buffer_class": buffer}}
    assert upgrade_trial_settings(settings)["core"] == core
