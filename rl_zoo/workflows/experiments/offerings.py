"""What `list` prints: the algorithms, the envs that have an entry in a table, and the experiment files."""

from pathlib import Path
from typing import TypeAlias

import gymnasium as gym

from rl_zoo.algorithms.registry import ALGOS, action_spaces_of, names_with_a_core
from rl_zoo.config.data import data_folder
from rl_zoo.config.tables import built_in_table
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.envs.catalog import atari_form, find_env

Item: TypeAlias = dict[str, str | list[str]]

ADVICE = {
    "algos": "`rl_zoo check_env --env ID` says which of them fit an env.",
    "envs": "These have entries in the tables of those algorithms. Any other Gymnasium env gets the entry `default`.",
    "experiments": "Run one with `rl_zoo train experiment=NAME`.",
}


def algos() -> list[Item]:
    return [
        {
            "name": name,
            "core": "fast" if name in names_with_a_core() else "sb3",
            "actions": [kind.__name__ for kind in action_spaces_of(name)],
        }
        for name in sorted(ALGOS)
    ]


def envs() -> list[Item]:
    """The entry `atari` stands for each game, which is listed by its shortest id."""
    find_env("Pong-v5")  # This registers them all.
    games = [spec.id for spec in gym.registry.values() if atari_form(spec) == "envpool"]
    algos_by_env: dict[str, list[str]] = {}
    for algo in sorted(ALGOS):
        table = built_in_table(algo)
        for entry in read_yaml(Path(table)) if table else ():
            for env in games if entry == "atari" else [entry]:
                algos_by_env.setdefault(env, []).append(algo)
    return [
        {"name": env, "algos": list(dict.fromkeys(algos_by_env[env]))}
        for env in sorted(algos_by_env, key=lambda env: (env not in games, env))
        if env != "default"
    ]


def experiments() -> list[Item]:
    """Each file describes itself in a comment on its second line."""
    paths = sorted((data_folder("configs") / "experiment").glob("*.yaml"))
    return [
        {"name": path.stem, "description": path.read_text(encoding="utf-8").splitlines()[1].removeprefix("# ")}
        for path in paths
    ]
