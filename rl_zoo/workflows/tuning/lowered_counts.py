"""Finds the counts that are not searched, but that a trial has lowered to fit the budget, so that the user is told."""

from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial

from rl_zoo.config.search import BUDGETED_COUNTS
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import attributes_of


class LoweredCount(NamedTuple):
    """The hyperparameter `key` in the entry of `env`. Its `label` names the env too, if the study has several."""

    env: str
    key: str
    label: str
    entry_value: int

    def value_in(self, trial: optuna.Trial | FrozenTrial) -> int | None:
        """Return the value that `trial` trained with, or None if it never started."""
        settings = attributes_of(trial).get("settings")
        return settings[self.env]["hp"][self.key] if settings else None

    def describe(self, trial: optuna.Trial | FrozenTrial) -> str:
        change = f"from {self.entry_value} to {self.value_in(trial)}"
        return f"{self.label} is not searched, but trial {trial.number} lowers it {change} to fit the budget"


def lowered_counts(trial: optuna.Trial | FrozenTrial, task: Task) -> list[LoweredCount]:
    """List the counts that are not searched, and that differ in `trial` from the entry's."""
    searched_keys = {dimension.key for dimension in task.space}
    counts = []
    for env, spec in task.entries.items():
        for key in BUDGETED_COUNTS:
            entry_value = spec.hp.arguments.get(key)
            if key in searched_keys or type(entry_value) is not int:
                continue
            label = key if len(task.entries) == 1 else f"{key} for {env}"
            count = LoweredCount(env, key, label, entry_value)
            if count.value_in(trial) not in (None, entry_value):
                counts.append(count)
    return counts
