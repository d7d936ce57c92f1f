"""Every public name of the release still exists. More may be added, and none may go."""

import contextlib
import json
import runpy
import sys
from pathlib import Path

import pytest
from released import stored, surface

import rl_zoo
from rl_zoo import api

RELEASED = stored.read_json(stored.FIXTURES / "surface.json")
ROOT = Path(__file__).parents[2]

# Running a module that other tests have imported already is harmless here.
pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")


def missing(released, present):
    return sorted(set(released) - set(present))


@pytest.mark.parametrize("command", RELEASED["flags"])
def test_a_command_has_its_flags(command, zoo):
    assert missing(RELEASED["flags"][command], surface.flags_of(zoo, command)) == []


@pytest.mark.parametrize("module", ["rl_zoo", *(f"rl_zoo.{command}" for command in RELEASED["flags"])])
def test_a_module_runs_with_python_m(module, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [module, "--help"])
    with contextlib.suppress(SystemExit):
        runpy.run_module(module, run_name="__main__")
    assert capsys.readouterr().out.startswith("usage:")


@pytest.mark.parametrize("script", ["train.py", "enjoy.py"])
def test_a_script_of_the_checkout_runs(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "--help"])
    with contextlib.suppress(SystemExit):
        runpy.run_path(str(ROOT / script), run_name="__main__")
    assert capsys.readouterr().out.startswith("usage:")


def test_plot_from_file_names_its_successor(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["rl_zoo.plot_from_file"])
    with pytest.raises(SystemExit):
        runpy.run_module("rl_zoo.plot_from_file", run_name="__main__")
    assert "rl_zoo.report" in capsys.readouterr().err


def test_every_option_is_accepted_as_a_setting(zoo):
    Path("all.yaml").write_text(json.dumps(RELEASED["options"]))
    zoo("train experiment=all.yaml --print-config")


def test_an_unknown_option_is_refused(refused):
    """Without this, the test above could pass for an option that has gone."""
    Path("all.yaml").write_text(json.dumps(RELEASED["options"] | {"never_released": None}))
    assert "never_released" in refused("train experiment=all.yaml --print-config")


@pytest.mark.parametrize("algo", RELEASED["hyperparameters"])
def test_an_algorithm_has_its_hyperparameters(algo, zoo):
    assert missing(RELEASED["hyperparameters"][algo], surface.hyperparameter_keys(zoo, algo)) == []


@pytest.mark.parametrize("module", RELEASED["names"])
def test_a_module_has_its_names(module):
    assert missing(RELEASED["names"][module], dir(surface.find(module))) == []


@pytest.mark.parametrize("cls", RELEASED["attributes"])
def test_a_class_has_its_attributes(cls):
    assert missing(RELEASED["attributes"][cls], surface.attributes_of(surface.find(cls))) == []


@pytest.mark.parametrize("function", RELEASED["parameters"])
def test_positional_parameters_keep_their_places(function):
    released = RELEASED["parameters"][function]["by_position"]
    present = surface.parameters_of(surface.find(function))["by_position"]
    assert present[: len(released)] == released


@pytest.mark.parametrize("function", RELEASED["parameters"])
def test_keyword_parameters_keep_their_names(function):
    released = RELEASED["parameters"][function]["by_keyword"]
    present = surface.parameters_of(surface.find(function))["by_keyword"]
    assert missing(released, present) == []


def test_evaluate_takes_its_options(zoo):
    surface.train_resumed_run(zoo)
    assert api.evaluate(**RELEASED["evaluate_options"]).episodes == 1


def test_ppo_takes_its_arguments():
    model = rl_zoo.PPO(policy="MlpPolicy", env="CartPole-v1", **RELEASED["ppo_arguments"])
    assert model.n_steps == RELEASED["ppo_arguments"]["n_steps"]


def test_ppo_takes_the_arguments_of_sb3_by_position():
    model = rl_zoo.PPO("MlpPolicy", "CartPole-v1", 1e-3, 32, 16, device="cpu")
    assert (model.learning_rate, model.n_steps, model.batch_size) == (1e-3, 32, 16)


def test_configure_takes_its_options():
    model = rl_zoo.PPO("MlpPolicy", "CartPole-v1", device="cpu")
    assert model.configure(**RELEASED["configure_options"]) is model


def test_the_rollout_buffer_has_the_names_of_sb3():
    model = rl_zoo.PPO("MlpPolicy", "CartPole-v1", n_steps=8, batch_size=8, n_epochs=1, device="cpu")
    model.configure(kernels=False).learn(8)
    arrays = ["observations", "actions", "rewards", "returns", "episode_starts", "values", "log_probs", "advantages"]
    names = [*arrays, "compute_returns_and_advantage"]
    assert [name for name in names if not hasattr(model.rollout_buffer, name)] == []


def test_run_json_has_its_keys(zoo):
    run = surface.train_resumed_run(zoo)
    assert missing(RELEASED["run_json"], surface.record_keys(run)) == []


def test_run_json_has_its_keys_for_atari(zoo):
    assert missing(RELEASED["run_json_atari"], surface.atari_record_keys(zoo)) == []


def test_the_json_of_runs_has_its_keys(zoo):
    surface.train_resumed_run(zoo)
    assert missing(RELEASED["runs_json"], surface.runs_json_keys(zoo)) == []


def test_the_json_of_evaluate_has_its_keys(zoo):
    run = surface.train_resumed_run(zoo)
    assert missing(RELEASED["evaluate_json"], surface.evaluate_json_keys(zoo, run)) == []
