"""A tiny study of A2C on `Counter-v0`, for tests that run `tune` in their own process."""

import csv
import socket
from contextlib import contextmanager
from pathlib import Path

import optuna

FOLDER = Path("logs/a2c/studies/Counter-v0")
# An episode has 5 steps, so a trial's score is 5 times its pay.
PAY = "env_kwargs.pay: {float: [0, 4]}"
ENTRY = "n_timesteps: 16, n_envs: 1, n_steps: 2, env_kwargs: {pay: 1.0}"


def tune_command(space=PAY, entry=ENTRY):
    """Write the study's two files, and return its command line. A flag that is added to it wins."""
    Path("space.yml").write_text(space)
    Path("entry.yml").write_text(f"default: {{policy: MlpPolicy, {entry}}}")
    return (
        "tune --algo a2c --env Counter-v0 -conf entry.yml --search-space space.yml --seed 0 --no-kernels "
        "--eval-episodes 1 --n-evaluations 1 --pruner none --confirm-seeds 0 --no-optim-plots --n-trials 2"
    )


def trial_rows(folder=FOLDER):
    return list(csv.DictReader((folder / "trials.csv").read_text().splitlines()))


def column(name, folder=FOLDER):
    return [row[name] for row in trial_rows(folder)]


def load_study(folder=FOLDER):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{folder}/study.db")


@contextmanager
def closed_port():
    """Hold a port on loopback that refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
