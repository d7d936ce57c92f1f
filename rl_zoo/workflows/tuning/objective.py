"""What a study judges a run by: `--objective`, in the evaluation of its weights."""

import math
from statistics import fmean

from rl_zoo.config.metrics import SUCCESS_KEY, parse_metrics
from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import InputError, TrainingError, hint
from rl_zoo.runs.scores import Scores

REWARD = "reward"
_SUCCESS_NAMES = ("success", SUCCESS_KEY)


class NoObjectiveError(InputError):
    """The env does not give the objective, so no trial could ever be scored."""


def check_objective(objective: str, spec: RunSpec) -> None:
    """Refuse an objective that the runs of `spec` would not measure."""
    choices = [REWARD, "success", *(metric.key for metric in parse_metrics(spec.metrics))]
    if objective not in (*choices, *_SUCCESS_NAMES):
        raise InputError(f"--objective: {objective} is no key of --metrics{hint(objective, choices)}")


def score_by(objective: str, scores: Scores) -> float:
    """Return the mean of `objective` over the episodes of `scores`. A metric that is called `success` goes first."""
    if objective == REWARD:
        return scores.mean_reward
    if objective in scores.metrics:
        mean = scores.mean_metric(objective)
        if not math.isfinite(mean):
            raise TrainingError(f"the evaluation's {objective} is not a number")
        return mean
    if objective in _SUCCESS_NAMES and scores.successes:
        return fmean(scores.successes)
    key = SUCCESS_KEY if objective in _SUCCESS_NAMES else objective
    raise NoObjectiveError(f"--objective: the env's info has had no {key}; give it in every episode")
