"""Compares methods across envs."""

import re
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from rl_zoo.config.data import data_folder
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.workflows.reporting import statistics
from rl_zoo.workflows.reporting.grouping import Comparison

_ATARI_ID = re.compile(r"(?:ALE[/-])?([A-Za-z]+?)(?:NoFrameskip|Deterministic)?-v[045]")


@dataclass(frozen=True)
class Aggregate:
    """Each result is an estimate and the two ends of its interval. `scales` map the envs' scores to 0 and 1."""

    scales: dict[str, dict[str, Any]]
    interquartile_means: dict[str, tuple[Any, Any, Any]]
    thresholds: list[float]
    profiles: dict[str, tuple[Any, Any, Any]]
    improvements: list[tuple[str, str, Any, Any, Any]]


def human_scale(env: str) -> list[float] | None:
    """The scores of random and of human play, for an Atari game."""
    return _atari_scores().get(match[1].lower()) if (match := _ATARI_ID.fullmatch(env)) else None


@cache
def _atari_scores() -> dict[str, list[float]]:
    return read_yaml(data_folder("configs") / "atari_scores.yaml")


def aggregate(comparison: Comparison, key: str) -> Aggregate | None:
    """Over the most envs that one method has, and the methods that have them all."""
    scores: dict[str, dict[str, np.ndarray]] = {}
    for group in comparison.groups:
        if group.scores:
            scores.setdefault(group.label, {})[group.env] = np.array(group.scores)
    envs = max([[], *map(list, scores.values())], key=len)
    if len(envs) < 2:
        return None
    for label in list(scores):
        if missing := [env for env in envs if env not in scores[label]]:
            comparison.notes.append((label, f"is not compared across envs: no data on {', '.join(missing)}"))
            del scores[label]
    for env in [env for env in comparison.by_env() if env not in envs]:
        comparison.notes.append((env, "is not part of the comparison across envs"))

    scales = {env: _scale(env, key, np.concatenate([own[env] for own in scores.values()])) for env in envs}
    methods = {label: [_normalise(own[env], scales[env]) for env in envs] for label, own in scores.items()}
    everything = np.concatenate([runs for own in methods.values() for runs in own])
    thresholds = np.linspace(min(everything.min(), 0) - 0.02, max(everything.max(), 0.01) * 1.02, 101)
    profile = partial(statistics.performance_profile, thresholds=thresholds)
    return Aggregate(
        scales,
        {label: statistics.with_interval(statistics.interquartile_mean, own) for label, own in methods.items()},
        thresholds.tolist(),
        {label: statistics.with_interval(profile, own) for label, own in methods.items()},
        [
            (one, other, *statistics.with_interval(statistics.probability_of_improvement, methods[one], methods[other]))
            for one, other in combinations(methods, 2)
        ],
    )


def _scale(env: str, key: str, scores: np.ndarray) -> dict[str, Any]:
    if key == "successes":
        return {"zero": 0.0, "one": 1.0, "from": "the success rate itself"}
    if human := human_scale(env):
        return {"zero": human[0], "one": human[1], "from": "random and human play"}
    return {"zero": float(scores.min()), "one": float(scores.max()), "from": "the worst and the best run here"}


def _normalise(scores: np.ndarray, scale: dict[str, Any]) -> np.ndarray:
    spread = scale["one"] - scale["zero"]
    return (scores - scale["zero"]) / spread if spread else np.ones_like(scores)
