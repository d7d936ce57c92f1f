"""Lists the public names of whichever rl_zoo is imported. `surface.json` is this list for the release.

`zoo` runs a command line, and returns an object with its output in `out`.
"""

import argparse
import inspect
import json
from pathlib import Path
from unittest import mock

import stable_baselines3
import yaml

import rl_zoo
from rl_zoo import api, wrappers

# RL Zoo's name for `report`, which `rl_zoo --help` leaves out.
UNLISTED_COMMANDS = ["all_plots"]
ALGORITHMS = ["a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc", "trpo"]

# No command prints the keys below, so they are written out, each with a value that it takes.
OPTIONS_OF_MANY_RUNS = {
    "resume": False,
    "seeds": [1],
    "n_jobs": 1,
    "envs": [],
    "search_space": None,
    "n_trials": 1,
    "max_total_trials": None,
    "timeout": None,
    "sampler": "tpe",
    "pruner": "median",
    "n_startup_trials": 1,
    "n_evaluations": None,
    "seeds_per_trial": 1,
    "confirm_seeds": 1,
    "storage": None,
    "study_name": None,
    "trial_id": None,
    "optimization_log_path": None,
    "no_optim_plots": True,
}
EVALUATE_OPTIONS = {
    "algo": "a2c",
    "env": "CartPole-v1",
    "folder": "logs",
    "exp_id": 1,
    "load_best": False,
    "load_checkpoint": 8,
    "load_last_checkpoint": False,
    "trust_code": False,
    "deterministic": True,
    "seed": 1,
    "n_envs": 1,
    "env_kwargs": {},
    "gym_packages": [],
    "device": "cpu",
    "num_threads": 1,
    "verbose": 0,
    "episodes": 1,
}
CONFIGURE_OPTIONS = {
    "loop": "sebulba",
    "learner_device": "cpu",
    "kernels": False,
    "cuda_graphs": False,
    "compile": False,
    "bfloat16": False,
}


def describe(zoo):
    run = train_resumed_run(zoo)
    return {
        "flags": {command: flags_of(zoo, command) for command in commands(zoo)},
        "options": run_options(zoo) | OPTIONS_OF_MANY_RUNS,
        "hyperparameters": {algo: hyperparameter_keys(zoo, algo) for algo in ALGORITHMS},
        "evaluate_options": EVALUATE_OPTIONS,
        "configure_options": CONFIGURE_OPTIONS,
        "ppo_arguments": ppo_arguments(),
        "names": {"api": api.__all__, "wrappers": wrappers.__all__},
        "attributes": {name: attributes_of(find(name)) for name in ("api.Run", "api.Agent", "api.Scores", "api.Study")},
        "parameters": {name: parameters_of(find(name)) for name in callables()},
        "run_json": record_keys(run),
        "run_json_atari": atari_record_keys(zoo),
        "runs_json": runs_json_keys(zoo),
        "evaluate_json": evaluate_json_keys(zoo, run),
    }


def commands(zoo):
    lines = zoo("--help").out.splitlines()
    return [line.split()[0] for line in lines if line.startswith("  ")] + UNLISTED_COMMANDS


def flags_of(zoo, command):
    """Every spelling. They are taken from the parser, since the help text hides some flags."""
    with mock.patch.object(argparse.ArgumentParser, "print_help", autospec=True) as print_help:
        zoo(f"{command} --help")
    parser = print_help.call_args.args[0]
    return sorted(parser._option_string_actions)


def run_options(zoo):
    settings = yaml.safe_load(zoo("train --seed 1 --print-config").out)
    del settings["hp"]
    return settings


def hyperparameter_keys(zoo, algo):
    settings = yaml.safe_load(zoo(f"train --algo {algo} --env Pendulum-v1 --print-config", *_bare_entry()).out)
    return sorted(settings["hp"])


def _bare_entry():
    """Flags for an entry that any algorithm takes, so that the keys do not depend on our tables."""
    Path("bare.yml").write_text("default: {policy: stable_baselines3.common.policies.BasePolicy, n_timesteps: 1}")
    return ["-conf", "bare.yml"]


def ppo_arguments():
    """The defaults of SB3's arguments and of ours, since `rl_zoo.PPO` takes both."""
    defaults = {}
    for cls in (stable_baselines3.PPO, rl_zoo.PPO):
        for name, parameter in inspect.signature(cls).parameters.items():
            if parameter.default is not parameter.empty and not name.startswith("_"):
                defaults[name] = parameter.default
    return defaults


def callables():
    functions = [f"api.{name}" for name in api.__all__ if inspect.isfunction(getattr(api, name))]
    wrapper_classes = [f"wrappers.{name}" for name in wrappers.__all__]
    return [*functions, "api.Agent.make_env", "PPO.learn", *wrapper_classes]


def find(dotted_name):
    """The object that a name such as `api.Agent.make_env` stands for, under `rl_zoo`."""
    found = rl_zoo
    for name in dotted_name.split("."):
        found = getattr(found, name)
    return found


def attributes_of(cls):
    """Public fields, properties and methods."""
    names = set(dir(cls))
    for base in cls.__mro__:
        names |= inspect.get_annotations(base).keys()
    return sorted(name for name in names if not name.startswith("_"))


def parameters_of(function):
    """What a caller may pass by position, in order, and what by keyword."""
    by_position = []
    by_keyword = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            by_position.append(name)
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            by_keyword.append(name)
    return {"by_position": by_position, "by_keyword": by_keyword}


def train_resumed_run(zoo):
    """A short run in `logs`, with a checkpoint at step 8 and an entry under `resumes`."""
    run = Path("logs/a2c/CartPole-v1_1")
    zoo("train --algo a2c --env CartPole-v1 -n 8 --save-freq 8 --eval-episodes 1 -params n_envs:1 n_steps:8")
    zoo(f"train --resume {run} -n 16")
    return run


def record_keys(run):
    """Those of `run.json`, with the nested ones as dotted paths."""
    record = json.loads((run / "run.json").read_text())
    # Libraries of optional extras are listed only where they are installed.
    versions = record["versions"].keys() - {"mujoco", "box2d"}
    return [
        *record,
        *(f"versions.{key}" for key in sorted(versions)),
        *(f"resumes.{key}" for key in record["resumes"][0]),
        *(f"settings.{key}" for key in record["settings"]),
        *(f"settings.hp.{key}" for key in record["settings"]["hp"]),
    ]


def atari_record_keys(zoo):
    tiny = "n_envs:1 n_steps:2 policy:MlpPolicy policy_kwargs:dict(net_arch=[]) frame_stack:1"
    zoo(f"train --algo a2c --env Pong-v5 -n 2 -f atari --eval-freq -1 --state-interval -1 -params {tiny}")
    record = json.loads(Path("atari/a2c/Pong-v5_1/run.json").read_text())
    return list(record["atari"])


def runs_json_keys(zoo):
    return list(json.loads(zoo("runs --json").out)[0])


def evaluate_json_keys(zoo, run):
    return list(json.loads(zoo(f"evaluate {run} --episodes 1 --json").out))
