"""Every entry that we ship, and every entry that RL Zoo ships for the same algorithms."""

import importlib.util
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from rl_zoo.algorithms.build import build_model
from rl_zoo.config.arguments import Signature
from rl_zoo.config.export import export_spec, table_text
from rl_zoo.config.resolve import EnvInfo, resolve
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.tables import built_in_table, read_table
from rl_zoo.config.values import thaw
from rl_zoo.envs.factory import make_env
from rl_zoo.errors import InputError
from rl_zoo.workflows.training.planning import InstalledCatalog

ALGORITHMS = ["a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc", "trpo"]
PEER_TABLES = Path(importlib.util.find_spec("rl_zoo3").origin).parent / "hyperparams"
GOAL_BASED = r"Fetch|Panda|parking"

CANNOT_RESOLVE = {
    ("ppo_lstm", "default"): "RecurrentPPO has no policy MlpPolicy",
    ("sac", "CarRacing-v3"): "cannot import ae.wrapper.AutoencoderWrapper",
    ("sac", "donkey-generated-track-v0"): "cannot import gymnasium.wrappers.time_limit.TimeLimit",
    ("tqc", "CarRacing-v0"): "cannot import ae.wrapper.AutoencoderWrapper",
}


class AnyEnv(InstalledCatalog):
    """For entries whose simulators are not installed, or whose ids are retired."""

    @staticmethod
    def env(env_id, packages):
        return EnvInfo(Signature({}, takes_any_name=True), "noframeskip" if env_id == "Pong-v5" else None)


def resolved(algo, name, catalog, **options):
    env = {"atari": "Pong-v5", "default": "Unlisted-v0"}.get(name, name)
    result = resolve(
        [
            Setting((k,), v, Origin(Source.ARGUMENT, "test"))
            for k, v in {"algo": algo, "env": env, "seed": 0, **options}.items()
        ],
        catalog,
    )
    assert result.entry.name == name
    return result.spec


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_rl_zoos_entries_resolve_to_their_values(algo):
    path = PEER_TABLES / f"{algo}.yml"
    failures = {}
    for name, entry in yaml.safe_load(path.read_text()).items():
        try:
            hp = resolved(algo, name, AnyEnv, conf_file=path).hp
        except InputError as error:
            failures[algo, name] = str(error)
            continue
        numbers = {key: value for key, value in entry.items() if isinstance(value, int | float) and key != "normalize"}
        assert numbers == {key: hp.arguments.get(key, getattr(hp, key, None)) for key in numbers}
    assert failures.keys() == {key for key in CANNOT_RESOLVE if key[0] == algo}, failures
    assert all(CANNOT_RESOLVE[key] in message for key, message in failures.items())


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_our_entries_resolve_and_survive_being_saved(algo):
    table = read_table(built_in_table(algo))
    assert "default" in table
    for name in table:
        spec = resolved(algo, name, AnyEnv if re.match(f"{GOAL_BASED}|default", name) else InstalledCatalog)
        for write in (json.dumps, table_text):
            Path("saved.yml").write_text(write({name: export_spec(spec)["hp"]}))
            assert resolved(algo, name, AnyEnv, conf_file="saved.yml").hp == spec.hp


@pytest.mark.filterwarnings("ignore:You have specified a mini-batch size")
@pytest.mark.parametrize("algo", ALGORITHMS)
def test_our_entries_build_a_model_that_acts(algo):
    for name in read_table(built_in_table(algo)):
        if re.match(f"{GOAL_BASED}|default", name) or name.endswith("-v4"):  # v4 and v5 share their entries.
            continue
        spec = resolved(algo, name, InstalledCatalog)
        small = {"buffer_size": 100} if "buffer_size" in spec.hp.arguments else {}
        spec = replace(spec, hp=replace(spec.hp, n_envs=1, arguments=spec.hp.arguments | small))
        env = make_env(spec.training_env, seed=0)
        model = build_model(spec, env)
        actions, _ = model.predict(env.reset())
        assert env.action_space.contains(actions[0]), name
        assert thaw(spec.hp.arguments.get("policy_kwargs") or {}).items() <= model.policy_kwargs.items()
        env.close()
