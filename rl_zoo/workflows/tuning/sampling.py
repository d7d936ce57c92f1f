"""Makes Optuna's samplers and pruners, and draws a trial's values from a search space."""

import math
import warnings
from collections.abc import Container, Sequence
from typing import Any

import optuna
from optuna import pruners, samplers
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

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
            return _GpSampler(space, seed, options.n_startup_trials)
        # With `group`, an entry that lacks some parameters still counts for the others.
        return samplers.TPESampler(seed=seed, n_startup_trials=options.n_startup_trials, multivariate=True, group=True)


class _GpSampler(samplers.GPSampler):
    """Overlooks an entry that lacks some parameters. Optuna's own would draw those at random in all trials."""

    def __init__(self, space: Sequence[Dimension], seed: int, n_startup_trials: int) -> None:
        super().__init__(seed=seed, n_startup_trials=n_startup_trials)
        self._names = {dimension.name for dimension in space}

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return super().infer_relative_search_space(_TrialsWithParameters(study, self._names), trial)

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return super().sample_relative(_TrialsWithParameters(study, self._names), trial, search_space)


class _TrialsWithParameters(optuna.Study):
    """A view of `study` without the finished trials that lack any of the parameters `names`."""

    def __init__(self, study: optuna.Study, names: set[str]) -> None:
        super().__init__(study.study_name, study._storage)
        self._names = names

    def _get_trials(
        self, deepcopy: bool = True, states: Container[TrialState] | None = None, use_cache: bool = False
    ) -> list[FrozenTrial]:
        trials = super()._get_trials(deepcopy, states, use_cache)
        return [trial for trial in trials if not trial.state.is_finished() or self._names <= trial.params.keys()]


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
