"""Makes Optuna's samplers and pruners, and draws a trial's values from a search space."""

import math
import warnings
from collections.abc import Sequence

import optuna
from optuna import pruners, samplers

from rl_zoo.config.search import Dimension
from rl_zoo.config.spec import TuneSpec

_MAX_GP_TRIALS = 250  # The cost of fitting a Gaussian process grows with the cube of their number.


def make_pruner(options: TuneSpec, n_evaluations: int, n_runs: int) -> pruners.BasePruner:
    """Make the pruner for trials of `n_runs` runs, each with `n_evaluations` evaluations.

    What Optuna calls a trial's steps are its evaluations, counted from 1 through all of its runs.
    """
    match options.pruner:
        case "median":
            return pruners.MedianPruner(options.n_startup_trials, n_warmup_steps=math.ceil(n_evaluations / 3))
        case "halving":
            return pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
        case "hyperband":
            return pruners.HyperbandPruner(min_resource=1, max_resource=n_evaluations * n_runs)
    return pruners.NopPruner()


def make_sampler(options: TuneSpec, space: Sequence[Dimension], seed: int, trial_number: int) -> samplers.BaseSampler:
    """Make the sampler for one trial.

    Each trial has its own, with a `seed` derived from its number. One seeded sampler for the whole study would repeat
    its draws in every other worker, and after every restart.
    """
    kind = options.sampler
    if kind == "auto":
        has_choices = any(dimension.kind == "choice" for dimension in space)
        kind = "tpe" if has_choices or trial_number >= _MAX_GP_TRIALS else "gp"

    if kind == "random":
        return samplers.RandomSampler(seed)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        if kind == "gp":
            return samplers.GPSampler(seed=seed, n_startup_trials=options.n_startup_trials)
        return samplers.TPESampler(seed=seed, n_startup_trials=options.n_startup_trials, multivariate=True)


def draw(trial: optuna.Trial, space: Sequence[Dimension]) -> dict[str, object]:
    """Ask the study's sampler for a value for each key of `space`."""
    return {dimension.key: dimension.decode(_suggest(trial, dimension)) for dimension in space}


def _suggest(trial: optuna.Trial, dimension: Dimension) -> object:
    """Draw the parameter that the sampler sees, such as the exponent of a power of two."""
    if dimension.kind == "choice":
        return trial.suggest_categorical(dimension.name, dimension.parameters)
    low, high = dimension.parameters
    if dimension.kind == "float":
        return trial.suggest_float(dimension.name, low, high, log=bool(dimension.log))
    return trial.suggest_int(dimension.name, low, high, log=bool(dimension.log))
