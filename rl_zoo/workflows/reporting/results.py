"""Computes the figures of a report, once, for all the formats in which it is written."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from rl_zoo.config.spec import ReportSpec
from rl_zoo.errors import InputError, hint
from rl_zoo.workflows.reporting.aggregating import Aggregate, aggregate, human_scale
from rl_zoo.workflows.reporting.final_scores import BUILT_IN_KEYS, ScoreKey, is_metric, score_groups
from rl_zoo.workflows.reporting.grouping import Comparison, Group
from rl_zoo.workflows.reporting.selecting import select_runs
from rl_zoo.workflows.reporting.statistics import mean_and_margin

# The names that `plot_train -y` and `tune --objective` have for the same.
_OTHER_NAMES = {"reward": "results", "success": "successes", "is_success": "successes"}


@dataclass(kw_only=True)
class GroupResult:
    """The final scores of one group. The fields are the keys of a group in `report.json`, in their order."""

    env: str
    algo: str
    label: str
    runs: int
    left_out: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    human_normalised: float | None = None
    seeds: list[int | None]
    scores: list[float]
    paths: list[str]
    settings: Mapping[str, object]


@dataclass(frozen=True)
class Results:
    """All that a report states. `groups` has an item for each group of `comparison`."""

    comparison: Comparison
    key: ScoreKey
    max_timesteps: int | None
    shows_medians: bool
    groups: list[GroupResult]
    across_envs: Aggregate | None


def compute_results(spec: ReportSpec) -> Results:
    """Read, score and compare the runs that `spec` asks for."""
    return score_comparison(select_runs(spec), spec)


def score_comparison(comparison: Comparison, spec: ReportSpec) -> Results:
    key = _check_key(spec.key, comparison) if spec.key else _default_key(comparison)
    score_groups(comparison, key, spec.max_timesteps)
    return Results(
        comparison=comparison,
        key=key,
        max_timesteps=spec.max_timesteps,
        shows_medians=spec.median,
        groups=[_group_result(group, key) for group in comparison.groups],
        # Those statistics take more to be better, which only the user knows of a metric.
        across_envs=None if is_metric(key) else aggregate(comparison, key),
    )


def _check_key(key: str, comparison: Comparison) -> ScoreKey:
    """Return the key that `--key` stands for, or refuse one that no run has."""
    if not is_metric(key):
        return key
    metric_keys: set[str] = set()
    for group in comparison.groups:
        for run in group.runs:
            with suppress(InputError):  # A run that cannot be read gets its note later.
                metric_keys.update(key for scores in run.evaluations.values() for key in scores.metrics)
    if key in metric_keys:
        return key
    if key in _OTHER_NAMES:
        return _OTHER_NAMES[key]
    raise InputError(f"--key: no evaluation of these runs has {key}{hint(key, [*BUILT_IN_KEYS, *sorted(metric_keys)])}")


def _default_key(comparison: Comparison) -> ScoreKey:
    """Runs are scored by their evaluations, unless none of them was evaluated."""
    runs = [run for group in comparison.groups for run in group.runs]
    if any(run.folder.evaluations.exists() for run in runs):
        return "results"
    return "training"


def _group_result(group: Group, key: ScoreKey) -> GroupResult:
    result = GroupResult(
        env=group.env,
        algo=group.algo,
        label=group.label,
        runs=len(group.scored_runs),
        left_out=len(group.runs) - len(group.scored_runs),
        seeds=[run.seed for run in group.scored_runs],
        scores=group.scores,
        paths=[str(run.path) for run in group.scored_runs],
        settings=group.settings,
    )
    if not group.scores:
        return result

    mean, margin = mean_and_margin(group.scores)
    result.mean = float(mean)
    if margin is not None:
        result.low = float(mean - margin)
        result.high = float(mean + margin)
    scale = human_scale(group.env)
    if scale and key in ("results", "training"):
        result.human_normalised = scale.normalise(fmean(group.scores))
    return result
