"""What we store with each trial, as Optuna's user attributes. The keys are part of a study's format."""

from typing import Any, TypedDict, Unpack, cast

import optuna
from optuna.trial import FrozenTrial


class TrialRun(TypedDict):
    """One finished run of a trial. `score` is the objective in its final evaluation, before any scaling."""

    env: str
    seed: int
    num_threads: int
    score: float
    path: str


class TrialAttributes(TypedDict, total=False):
    """A trial's user attributes. Each is missing until the trial has come that far."""

    # Set as the trial is enqueued.
    is_entry: bool  # It is the baseline: it trains with the env's entry in the table, not with sampled values.
    retry_of: int  # The number of the failed trial that it repeats.
    deaths: int  # How often a process has died on these values before, or lost its storage.

    # Set while it runs.
    heartbeat: dict[str, Any]  # The fields of a `Heartbeat`.
    values: dict[str, object]  # For each searched key, the value that it trains with.
    settings: dict[str, dict[str, Any]]  # For each env, its spec as `export_spec` writes it.
    seeds: list[int]
    runs: list[TrialRun]
    error: str  # Why it failed.


def attributes_of(trial: optuna.Trial | FrozenTrial) -> TrialAttributes:
    return cast(TrialAttributes, trial.user_attrs)


def set_attributes(trial: optuna.Trial, **attributes: Unpack[TrialAttributes]) -> None:
    for name, value in attributes.items():
        trial.set_user_attr(name, value)


def is_baseline(trial: optuna.Trial | FrozenTrial) -> bool:
    """Tell whether `trial` is the one that trains with the env's untuned hyperparameters, for the others to beat."""
    return attributes_of(trial).get("is_entry", False)


def attributes_of_retry(failed: FrozenTrial, deaths: int) -> TrialAttributes:
    """Return the attributes for a retry of the `failed` trial. A retry of the baseline is the baseline."""
    return TrialAttributes(deaths=deaths, retry_of=failed.number, is_entry=is_baseline(failed))
