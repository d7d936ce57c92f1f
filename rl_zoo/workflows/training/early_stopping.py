"""Lets a run's own evaluations drive SB3's callbacks for early stopping, which expect an `EvalCallback` as parent."""

import copy
import math
from collections.abc import Iterable, Iterator

from stable_baselines3.common.callbacks import (
    BaseCallback,
    CallbackList,
    EventCallback,
    StopTrainingOnNoModelImprovement,
    StopTrainingOnRewardThreshold,
)

from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import InputError


class AfterEvaluationCallback(EventCallback):
    """Calls its child once after each evaluation, and offers it the scores under the names that `EvalCallback` has.

    It counts as one of the user's callbacks, so its attributes and its child's are part of the resume state.
    """

    def __init__(self, child: BaseCallback) -> None:
        super().__init__(child)
        self.best_mean_reward = -math.inf
        self.last_mean_reward = -math.inf
        self.has_new_score = False

    def note_score(self, mean_reward: float) -> None:
        self.last_mean_reward = mean_reward
        self.best_mean_reward = max(self.best_mean_reward, mean_reward)
        self.has_new_score = True

    def _on_step(self) -> bool:
        if not self.has_new_score:
            return True
        self.has_new_score = False
        return self._on_event()


def give_parent(callback: BaseCallback) -> BaseCallback:
    """Put a callback that stops by the scores under an `AfterEvaluationCallback`. Any other stays as it is."""
    if isinstance(callback, StopTrainingOnRewardThreshold | StopTrainingOnNoModelImprovement):
        return AfterEvaluationCallback(callback)
    if isinstance(callback, CallbackList):
        members = [give_parent(member) for member in callback.callbacks]
        if members != callback.callbacks:
            callback = copy.copy(callback)  # The list is the user's, who may train with it again.
            callback.callbacks = members
    return callback


def score_listeners(callbacks: Iterable[BaseCallback]) -> Iterator[AfterEvaluationCallback]:
    """Those among `callbacks`, within lists too, that have to be told the score of each evaluation."""
    for callback in callbacks:
        if isinstance(callback, AfterEvaluationCallback):
            yield callback
        elif isinstance(callback, CallbackList):
            yield from score_listeners(callback.callbacks)


def check_early_stopping(spec: RunSpec, callbacks: Iterable[BaseCallback]) -> None:
    """Refuse a callback that stops by the scores in a run that it could never stop."""
    for listener in score_listeners(callbacks):
        name = type(listener.callback).__name__
        if not spec.evaluates:
            raise InputError(f"callback {name} goes by the evaluations, which are off; give a positive --eval-freq")
        if spec.algo == "ars":
            raise InputError(f"callback {name} cannot stop ARS, which ignores what its callbacks return")
