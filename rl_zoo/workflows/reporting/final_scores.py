"""Gives each run of a comparison one final score, or a note that says why it has none."""

from collections import Counter
from pathlib import Path

import numpy as np

from rl_zoo.errors import InputError, describe
from rl_zoo.runs.run_data import RunData
from rl_zoo.workflows.reporting.grouping import Comparison, Group

ScoreKey = str
"""What `--key` scores a run by: one of `BUILT_IN_KEYS`, or else a metric in its evaluations."""

BUILT_IN_KEYS = {
    "results": "the mean reward of its last evaluation",
    "successes": "the success rate of its last evaluation",
    "training": "the mean reward of the training episodes in its last tenth",
}

# With the key "training", a run is scored by the episodes that ended in this last share of its timesteps.
_LAST_SHARE = 0.1


def is_metric(key: ScoreKey) -> bool:
    return key not in BUILT_IN_KEYS


def score_groups(comparison: Comparison, key: ScoreKey, max_timesteps: int | None) -> None:
    """Fill in `scored_runs` and `scores` of each group. A run without a score is noted, and never counts as 0."""
    for group in comparison.groups:
        _score_group(group, comparison, key, max_timesteps)
    for groups in comparison.by_env().values():
        _note_missing_seeds(groups, comparison)


def evaluation_means(run: RunData, key: ScoreKey, max_timesteps: int | None) -> dict[int, float]:
    """The mean reward, success rate or metric of each evaluation up to `max_timesteps`, by its timestep."""
    means = {}
    for step, scores in run.evaluations.items():
        if max_timesteps and step > max_timesteps:
            continue
        values = scores.successes if key == "successes" else scores.returns
        if is_metric(key):
            values = tuple(value for value in scores.metrics.get(key, ()) if not np.isnan(value))
        if values:
            means[step] = float(np.mean(values))
    return means


def _score_group(group: Group, comparison: Comparison, key: ScoreKey, max_timesteps: int | None) -> None:
    """Score one run for each seed. Two runs with one seed are not independent, so only the later one counts."""
    runs_by_seed: dict[int | Path, RunData] = {}
    scores_by_seed: dict[int | Path, float] = {}
    for run in group.runs:
        try:
            score = _final_score(run, key, max_timesteps)
        except Exception as error:
            comparison.add_note(run.path, describe(error))
            continue
        seed = run.path if run.seed is None else run.seed  # An unknown seed is taken to be like no other.
        if seed in runs_by_seed:
            comparison.add_note(runs_by_seed[seed].path, f"has the seed of {run.path}, which counts instead")
        runs_by_seed[seed] = run
        scores_by_seed[seed] = score
    group.scored_runs = list(runs_by_seed.values())
    group.scores = list(scores_by_seed.values())


def _note_missing_seeds(groups: list[Group], comparison: Comparison) -> None:
    """Note each of the groups on one env that has only some of the seeds that the others have."""
    seeds_of_groups = [{run.seed for run in group.runs} for group in groups]
    counts = Counter(seed for seeds in seeds_of_groups for seed in seeds)
    # A seed is expected of all once two groups have it, or, where there are only two, once either has it.
    min_count = 1 if len(groups) == 2 else 2
    expected = {seed for seed, count in counts.items() if seed is not None and count >= min_count}
    for group, seeds in zip(groups, seeds_of_groups, strict=True):
        if seeds < expected:
            missing = ", ".join(sorted(str(seed) for seed in expected - seeds))
            comparison.add_note(f"{group.label} on {group.env}", f"has no run with seed {missing}")


def _final_score(run: RunData, key: ScoreKey, max_timesteps: int | None) -> float:
    """The run's score at its end, or at `max_timesteps` if it came that far. Raises `InputError` if it has none."""
    limits = [limit for limit in (run.budget, max_timesteps) if limit]
    required_steps = min(limits, default=run.timesteps)
    is_cut = max_timesteps is not None and max_timesteps <= run.timesteps
    if not is_cut:
        _check_complete(run, required_steps)

    if key == "training":
        end = required_steps if is_cut else run.timesteps
        return _mean_of_last_episodes(run, end)
    # A run ends on a whole rollout, so its last evaluation may lie past its budget. A cut at the budget keeps that.
    if is_cut and max_timesteps != run.budget:
        return _last_evaluation(run, key, max_timesteps)
    return _last_evaluation(run, key, max_timesteps=None)


def _check_complete(run: RunData, required_steps: int) -> None:
    progress = f"at {run.timesteps:,} of {required_steps:,} steps"
    if run.status == "failed":
        raise InputError(f"failed, {progress}: {run.error}")
    if run.status != "finished":
        raise InputError(f"{run.status}, {progress}")
    if run.timesteps < required_steps:
        raise InputError(f"short, {progress}")


def _mean_of_last_episodes(run: RunData, end: int) -> float:
    episodes = run.read_episodes()
    steps = episodes.steps
    is_late = (steps > (1 - _LAST_SHARE) * end) & (steps <= end)
    if not is_late.any():
        raise InputError("no training episode ended in its last tenth")
    return float(episodes.reward[is_late].mean())


def _last_evaluation(run: RunData, key: ScoreKey, max_timesteps: int | None) -> float:
    means = evaluation_means(run, key, max_timesteps)
    if not means:
        if key == "successes" and run.evaluations:
            raise InputError("its env reports no success")
        if is_metric(key) and run.evaluations:
            raise InputError(f"its evaluations have no {key}")
        raise InputError("no evaluation; try -k training")
    last_step = max(step for step in run.evaluations if step <= (max_timesteps or step))
    if last_step not in means:  # An earlier value must not pass for the final one.
        raise InputError(f"its last evaluation has no {key}")
    score = means[last_step]
    if not np.isfinite(score):
        raise InputError("its score is not a number")
    return score
