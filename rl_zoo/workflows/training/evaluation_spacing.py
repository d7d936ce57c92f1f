"""Spaces a run's evaluations out where no `--eval-freq` is given, so that they take a small share of its time.

Costs are counted in env steps, and never read from the clock. So a seed repeats, and a resumed run evaluates where an
unbroken one does.
"""

from collections.abc import Iterator, Sequence
from itertools import count

from rl_zoo.config.spec import RunSpec

SHORTEST_INTERVAL = 25_000

_TRAINING_PER_EVALUATION = 25  # So that evaluations take at most 4% of a run.
# What these two cost, in env steps. Each errs towards fewer evaluations.
_COST_OF_A_GRADIENT_STEP = 5
_COST_OF_SAVING_THE_BEST_MODEL = 1000


def affordable_interval(spec: RunSpec, episode_lengths: Sequence[float]) -> int:
    """The env steps to train for between two evaluations whose episodes have these lengths."""
    cost_of_a_training_step = 1 + _COST_OF_A_GRADIENT_STEP * _gradient_steps_per_env_step(spec)
    needed = _TRAINING_PER_EVALUATION * _cost_of_evaluation(spec, episode_lengths) / cost_of_a_training_step
    return next(interval for interval in _round_intervals() if interval >= needed)


def _cost_of_evaluation(spec: RunSpec, episode_lengths: Sequence[float]) -> float:
    """On a GPU or with many cores, a step of a few envs takes as long as a step of all the training envs."""
    env_steps = sum(episode_lengths)
    steps_in_a_row = max(max(episode_lengths), env_steps / spec.evaluation_env.n_envs)
    return max(env_steps, steps_in_a_row * spec.hp.n_envs) + _COST_OF_SAVING_THE_BEST_MODEL


def _gradient_steps_per_env_step(spec: RunSpec) -> float:
    """As the hyperparameters have it. It is 0 where they do not tell, or where updates are rare anyway."""
    arguments = spec.hp.arguments
    if arguments.get("n_epochs") and arguments.get("batch_size"):
        return arguments["n_epochs"] / arguments["batch_size"]
    if "gradient_steps" not in arguments or "train_freq" not in arguments:
        return 0
    if arguments["gradient_steps"] < 0:  # That stands for one gradient step for each env step.
        return 1
    frequency = arguments["train_freq"]
    if not isinstance(frequency, int):
        frequency, unit = frequency
        if unit != "step":
            return 0
    return arguments["gradient_steps"] / (frequency * spec.hp.n_envs)


def _round_intervals() -> Iterator[int]:
    """25,000, 50,000, 100,000, 250,000 and so on. Seeds whose episodes differ then still share most of their steps."""
    for power in count():
        for factor in (1, 2, 4):
            yield SHORTEST_INTERVAL * factor * 10**power
