"""Optuna's samplers and pruners, and drawing from a search space with them."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna import pruners, samplers

from rl_zoo.config.search import Dimension
from rl_zoo.config.spec import TuneSpec

_MAX_GP_TRIALS = 250  # Its cost grows with their cube.


def make_pruner(options: TuneSpec, n_evaluations: int, n_runs: int) -> pruners.BasePruner:
    """A trial's steps are its evaluations, counted from 1 through all its runs."""
    match options.pruner:
        case "median":
            return pruners.MedianPruner(options.n_startup_trials, n_warmup_steps=-(-n_evaluations // 3))
        case "halving":
            return pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
        case "hyperband":
            return pruners.HyperbandPruner(min_resource=1, max_resource=n_evaluations * n_runs)
    return pruners.NopPruner()


def make_sampler(options: TuneSpec, space: Sequence[Dimension], seed: int, number: int) -> samplers.BaseSampler:
    """One for each trial, seeded by its number, so that neither another worker nor a restart repeats a draw."""
    suits_gp = number < _MAX_GP_TRIALS and all(item.kind != "choice" for item in space)
    if options.sampler == "random":
        return samplers.RandomSampler(seed)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        if options.sampler == "gp" or (options.sampler == "auto" and suits_gp):
            return samplers.GPSampler(seed=seed, n_startup_trials=options.n_startup_trials)
        return samplers.TPESampler(seed=seed, n_startup_trials=options.n_startup_trials, multivariate=True)


def draw(trial: optuna.Trial, space: Sequence[Dimension]) -> dict[str, Any]:
    return {item.key: item.decode(_suggest(trial, item)) for item in space}


def _suggest(trial: optuna.Trial, item: Dimension) -> Any:
    if item.kind == "choice":
        return trial.suggest_categorical(item.name, item.parameters)
    low, high = item.parameters
    if item.kind == "float":
        return trial.suggest_float(item.name, low, high, log=bool(item.log))
    return trial.suggest_int(item.name, low, high, log=bool(item.log))
