"""Compares methods across envs, after bringing the scores of each env to a common scale."""

import re
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from rl_zoo.config.data import data_folder
from rl_zoo.config.yaml_files import read_yaml
from rl_zoo.workflows.reporting import statistics
from rl_zoo.workflows.reporting.final_scores import ScoreKey
from rl_zoo.workflows.reporting.grouping import Comparison
from rl_zoo.workflows.reporting.statistics import Estimate, ScoresPerEnv

_ATARI_ID = re.compile(r"(?:ALE[/-])?(?P<game>[A-Za-z]+?)(?:NoFrameskip|Deterministic)?-v[045]")
_N_THRESHOLDS = 101

_ScoresByEnv = dict[str, np.ndarray]


class Scale(NamedTuple):
    """The two scores of an env that are normalised to 0 and to 1, and in words where they come from."""

    zero: float
    one: float
    source: str

    def normalise(self, score: float) -> float:
        """Map a score to (score - zero) / (one - zero). If all runs scored alike, each counts as the best."""
        spread = self.one - self.zero
        if not spread:
            return 1.0
        return (score - self.zero) / spread


class Improvement(NamedTuple):
    """The probability that a run of `method` beats a run of `other_method`."""

    method: str
    other_method: str
    probability: Estimate[float]


@dataclass(frozen=True)
class Aggregate:
    """The statistics of normalised scores across envs. A method goes by the label of its groups."""

    scales: dict[str, Scale]  # By env.
    interquartile_means: dict[str, Estimate[float]]  # By method.
    thresholds: list[float]
    profiles: dict[str, Estimate[list[float]]]  # By method, with a share of runs for each of `thresholds`.
    improvements: list[Improvement]


def human_scale(env: str) -> Scale | None:
    """The scale from random to human play, if `env` is an Atari game for which those scores are published."""
    match = _ATARI_ID.fullmatch(env)
    if not match:
        return None
    scores = _atari_scores().get(match["game"].lower())
    if not scores:
        return None
    random_score, human_score = scores
    return Scale(random_score, human_score, "random and human play")


@cache
def _atari_scores() -> dict[str, list[float]]:
    return read_yaml(data_folder("configs") / "atari_scores.yaml")


def aggregate(comparison: Comparison, key: ScoreKey) -> Aggregate | None:
    """Compare the methods on the most envs that any one of them has scores for, or return None if that is under two.

    The methods that lack one of those envs, and all other envs, are left out with a note.
    """
    raw_scores = _scores_by_method(comparison)
    envs = max((list(scores) for scores in raw_scores.values()), key=len, default=[])
    if len(envs) < 2:
        return None
    raw_scores = _keep_complete_methods(raw_scores, envs, comparison)

    scales = {}
    for env in envs:
        scores_of_all_methods = np.concatenate([scores[env] for scores in raw_scores.values()])
        scales[env] = _choose_scale(env, key, scores_of_all_methods)
    methods = {label: _normalise(scores, scales) for label, scores in raw_scores.items()}

    thresholds = _profile_thresholds(list(methods.values()))
    performance_profile = partial(statistics.performance_profile, thresholds=thresholds)
    interquartile_means = {}
    profiles = {}
    for label, scores in methods.items():
        interquartile_means[label] = statistics.bootstrap(statistics.interquartile_mean, scores)
        profiles[label] = statistics.bootstrap(performance_profile, scores)
    improvements = []
    for label, other_label in combinations(methods, 2):
        probability = statistics.bootstrap(statistics.probability_of_improvement, methods[label], methods[other_label])
        improvements.append(Improvement(label, other_label, probability))
    return Aggregate(scales, interquartile_means, thresholds.tolist(), profiles, improvements)


def _scores_by_method(comparison: Comparison) -> dict[str, _ScoresByEnv]:
    methods: dict[str, _ScoresByEnv] = {}
    for group in comparison.groups:
        if group.scores:
            methods.setdefault(group.label, {})[group.env] = np.array(group.scores)
    return methods


def _keep_complete_methods(
    methods: dict[str, _ScoresByEnv], envs: list[str], comparison: Comparison
) -> dict[str, _ScoresByEnv]:
    """Keep the methods that have scores on all of `envs`, and note the methods and envs that are left out."""
    complete_methods = {}
    for label, scores in methods.items():
        missing = [env for env in envs if env not in scores]
        if missing:
            comparison.add_note(label, f"is not compared across envs: no data on {', '.join(missing)}")
        else:
            complete_methods[label] = scores
    for env in comparison.by_env():
        if env not in envs:
            comparison.add_note(env, "is not part of the comparison across envs")
    return complete_methods


def _choose_scale(env: str, key: ScoreKey, scores: np.ndarray) -> Scale:
    if key == "successes":
        return Scale(0.0, 1.0, "the success rate itself")
    return human_scale(env) or Scale(float(scores.min()), float(scores.max()), "the worst and the best run here")


def _normalise(scores: _ScoresByEnv, scales: dict[str, Scale]) -> ScoresPerEnv:
    """Normalise the scores of one method, and put its envs in the order of `scales`."""
    normalised = []
    for env, scale in scales.items():
        normalised.append(np.array([scale.normalise(score) for score in scores[env]]))
    return normalised


def _profile_thresholds(methods: list[ScoresPerEnv]) -> np.ndarray:
    """Evenly spaced scores that reach just past the worst and the best run, so that each profile falls from 1 to 0."""
    all_scores = np.concatenate([env_scores for scores in methods for env_scores in scores])
    lowest = min(all_scores.min(), 0) - 0.02
    highest = max(all_scores.max(), 0.01) * 1.02
    return np.linspace(lowest, highest, _N_THRESHOLDS)
