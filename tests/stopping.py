"""Help for tests that stop runs and resume them."""

import json
from contextlib import suppress

import pytest
from rigs import ON_POLICY

from rl_zoo import api

SMALL_PPO = ON_POLICY | {"batch_size": 32, "n_epochs": 2, "learning_rate": "lin_0.001"}
OPTIONS = {"seed": 3, "eval_freq": 150, "eval_episodes": 1, "verbose": 0, "n_timesteps": 448}


def record_of(run_folder):
    return json.loads((run_folder / "run.json").read_text())


def with_mishap(hyperparams, steps, kind="SIGTERM"):
    """Add a callback that sends a signal, crashes or spoils the weights at each of `steps`."""
    return hyperparams | {"callback": [{"toys.Mishap": {"steps": steps, "kind": kind}}]}


def broken_run(algo, env, hyperparams, **options):
    """Train a run that has one or two mishaps, and resume it until it has finished."""
    with pytest.raises((KeyboardInterrupt, RuntimeError), match=r"SIGTERM|mishap"):
        api.train(algo, env, hyperparams=hyperparams, **options)
    log_folder = options.get("log_folder")
    with suppress(KeyboardInterrupt):
        return api.train(algo, env, resume=True, log_folder=log_folder)
    return api.train(algo, env, resume=True, log_folder=log_folder)
