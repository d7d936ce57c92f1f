"""Every entry that we ship, and every entry that RL Zoo ships for the same algorithms."""

import functools
import importlib.util
import json
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from rl_zoo.algorithms.build import build_model
from rl_zoo.algorithms.fitting import fitted_to
from rl_zoo.config.arguments import Signature
from rl_zoo.config.export import export_spec, table_text
from rl_zoo.config.resolve import EnvInfo, resolve
from rl_zoo.config.search import entry_value
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.tables import built_in_table, read_table
from rl_zoo.config.values import thaw
from rl_zoo.envs.factory import make_env
from rl_zoo.errors import InputError
from rl_zoo.workflows.training.planning import InstalledCatalog

PEER_ALGORITHMS = ["a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc", "trpo"]
ALGORITHMS = [*PEER_ALGORITHMS, "maskable_ppo"]
PEER_TABLES = Path(importlib.util.find_spec("rl_zoo3").origin).parent / "hyperparams"
GOAL_BASED = r"Fetch|Panda|parking"

SOME_OF_A_FAMILY = {
    "MiniGrid-Empty-*": "MiniGrid-Empty-8x8-v0",
    "MiniGrid-DoorKey-*": "MiniGrid-DoorKey-6x6-v0",
    "MiniGrid-RedBlueDoors-*": "MiniGrid-RedBlueDoors-8x8-v0",
    "MiniGrid-MultiRoom-*": "MiniGrid-MultiRoom-N2-S4-v0",
    "MiniGrid-ObstructedMaze-*": "MiniGrid-ObstructedMaze-1Dl-v0",
    "MiniGrid-PutNear-*": "MiniGrid-PutNear-8x8-N3-v0",
    "MiniGrid-*": "MiniGrid-LavaGapS5-v0",
    "BabyAI-*": "BabyAI-GoToRedBall-v0",
}

CANNOT_RESOLVE = {
    ("ppo_lstm", "default"): "RecurrentPPO has no policy MlpPolicy",
    ("sac", "CarRacing-v3"): "cannot import ae.wrapper.AutoencoderWrapper",
    ("sac", "donkey-generated-track-v0"): "cannot import gymnasium.wrappers.time_limit.TimeLimit",
    ("tqc", "CarRacing-v0"): "cannot import ae.wrapper.AutoencoderWrapper",
}


class AnyEnv(InstalledCatalog):
    """A catalog that accepts any env, for entries whose simulators are not installed or whose ids are retired."""

    @staticmethod
    def env(env_id, packages):
        return EnvInfo(Signature({}, takes_any_name=True), "noframeskip" if env_id == "Pong-v5" else None)


def resolve_entry(algo, name, catalog, **options):
    """Resolve a run on an env that takes the entry `name`, and return its spec."""
    env = {"atari": "Pong-v5", "default": "Unlisted-v0"}.get(name, name)
    env = SOME_OF_A_FAMILY.get(name, env)
    options = {"algo": algo, "env": env, "seed": 0, **options}
    settings = [Setting((key,), value, Origin(Source.ARGUMENT, "test")) for key, value in options.items()]
    resolved = resolve(settings, catalog)
    assert resolved.entry.name == name
    return resolved.spec


def has_installed_env(name):
    return name != "default" and not re.match(GOAL_BASED, name)


@functools.cache
def our_specs(algo):
    """Return the spec of each entry of our table for `algo`."""
    specs = {}
    for name in read_table(built_in_table(algo)):
        catalog = InstalledCatalog if has_installed_env(name) else AnyEnv
        specs[name] = resolve_entry(algo, name, catalog)
    return specs


@pytest.mark.parametrize("algo", PEER_ALGORITHMS)
def test_rl_zoos_entries_resolve_to_the_numbers_written(algo):
    path = PEER_TABLES / f"{algo}.yml"
    for name, entry in yaml.safe_load(path.read_text()).items():
        if (algo, name) in CANNOT_RESOLVE:
            continue
        hp = resolve_entry(algo, name, AnyEnv, conf_file=path).hp
        for key, value in entry.items():
            if isinstance(value, int | float) and key != "normalize":
                assert entry_value(hp, key) == value, (name, key)


@pytest.mark.parametrize(("algo", "name"), CANNOT_RESOLVE)
def test_a_broken_entry_of_rl_zoo_is_refused_with_the_reason(algo, name):
    with pytest.raises(InputError, match=CANNOT_RESOLVE[algo, name]):
        resolve_entry(algo, name, AnyEnv, conf_file=PEER_TABLES / f"{algo}.yml")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_our_table_has_a_default_entry(algo):
    assert "default" in our_specs(algo)


@pytest.mark.parametrize("write", [json.dumps, table_text], ids=["as JSON", "as a table"])
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_our_entries_survive_being_saved(algo, write):
    for name, spec in our_specs(algo).items():
        Path("saved.yml").write_text(write({name: export_spec(spec)["hp"]}))
        assert resolve_entry(algo, name, AnyEnv, conf_file="saved.yml").hp == spec.hp


def with_one_env_and_a_small_buffer(spec):
    arguments = spec.hp.arguments
    if "buffer_size" in arguments:
        arguments |= {"buffer_size": 100}
    return replace(spec, hp=replace(spec.hp, n_envs=1, arguments=arguments))


class BuiltEntry(NamedTuple):
    acts_within_its_space: bool
    policy_kwargs: dict


@functools.cache
def built_entries(algo):
    """Build a model for each of our entries whose env is installed, and let it choose one action."""
    built = {}
    for name, spec in our_specs(algo).items():
        if not has_installed_env(name) or name.endswith("-v4"):  # v4 and v5 share their entries.
            continue
        spec = with_one_env_and_a_small_buffer(spec)
        with closing(make_env(spec.training_env, seed=0)) as env:
            model = build_model(fitted_to(spec, env), env)
            actions, _ = model.predict(env.reset())
            built[name] = BuiltEntry(env.action_space.contains(actions[0]), model.policy_kwargs)
    return built


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_our_entries_build_a_model_that_acts(algo):
    for name, built in built_entries(algo).items():
        assert built.acts_within_its_space, name


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_our_entries_policy_kwargs_reach_the_model(algo):
    for name, built in built_entries(algo).items():
        written = thaw(our_specs(algo)[name].hp.arguments.get("policy_kwargs") or {})
        assert written.items() <= built.policy_kwargs.items(), name
