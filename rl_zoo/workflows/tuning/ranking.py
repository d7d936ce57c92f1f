"""Ranks a study's trials: the finalists by their scores in the search, and the winner by its scores on fresh seeds.

The best score of a search is too high, since it is partly the luckiest. So the finalists are trained again, and each
such confirmation is stored as a user attribute of the study.
"""

from collections.abc import Iterable
from itertools import count
from statistics import fmean
from typing import NotRequired, TypedDict

import optuna
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from rl_zoo.workflows.tuning.trial_attributes import is_baseline

_BEST_TRIALS_TO_CONFIRM = 3
MAX_FINALISTS = _BEST_TRIALS_TO_CONFIRM + 1  # The entry is always one of them.


class Confirmation(TypedDict):
    """The outcome of one finalist on one fresh seed. It has either a `score` or an `error`."""

    seed: int
    score: NotRequired[float]
    error: NotRequired[str]


def confirmation_key(trial_number: int, seed_index: int) -> str:
    """Return the name of the study's user attribute that holds a `Confirmation`."""
    return f"confirmation {trial_number} {seed_index}"


def complete_trials(study: optuna.Study) -> list[FrozenTrial]:
    return study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])


def best_first(study: optuna.Study, trials: Iterable[FrozenTrial]) -> list[FrozenTrial]:
    """Sort complete trials by their scores in the search. Of equal ones, the earlier in `trials` comes first."""
    return sorted(trials, key=lambda trial: _loss(study, trial.value or 0.0))


def _loss(study: optuna.Study, score: float) -> float:
    """Return a number that is the lower, the better `score` is."""
    return score if study.direction is StudyDirection.MINIMIZE else -score


def entry_trial(study: optuna.Study) -> FrozenTrial | None:
    """Return the complete trial that ran the env's present entry, if there is one."""
    for trial in complete_trials(study):
        if is_baseline(trial):
            return trial
    return None


def finalists(study: optuna.Study) -> list[FrozenTrial]:
    """Return the entry and the best of the other complete trials. The entry comes first, so that it wins a tie."""
    entry = entry_trial(study)
    others = [trial for trial in complete_trials(study) if trial != entry]
    best_others = best_first(study, others)[:_BEST_TRIALS_TO_CONFIRM]
    if entry is None:
        return best_others
    return [entry, *best_others]


def confirmed_scores(study: optuna.Study) -> dict[int, tuple[float, ...]]:
    """Return each finalist's scores, by its number, on the fresh seeds that all finalists have run.

    A finalist that failed on any of those seeds is left out.
    """
    stored = study.user_attrs
    confirmations = {trial.number: _confirmations_of(trial.number, stored) for trial in finalists(study)}
    n_shared_seeds = min(map(len, confirmations.values()), default=0)
    if n_shared_seeds == 0:
        return {}

    scores = {}
    for number, outcomes in confirmations.items():
        on_shared_seeds = outcomes[:n_shared_seeds]
        if all("score" in outcome for outcome in on_shared_seeds):
            scores[number] = tuple(outcome["score"] for outcome in on_shared_seeds)
    return scores


def confirmation_errors(study: optuna.Study) -> dict[int, str]:
    """Return the first error of each finalist that failed on a fresh seed, by its number."""
    stored = study.user_attrs
    errors: dict[int, str] = {}
    for trial in finalists(study):
        for confirmation in _confirmations_of(trial.number, stored):
            if "error" in confirmation:
                errors.setdefault(trial.number, confirmation["error"])
    return errors


def _confirmations_of(trial_number: int, stored: dict[str, Confirmation]) -> list[Confirmation]:
    """List a trial's confirmations in the order of their seeds, up to the first seed that it has not run."""
    confirmations = []
    for seed_index in count():
        key = confirmation_key(trial_number, seed_index)
        if key not in stored:
            break
        confirmations.append(stored[key])
    return confirmations


def winner(study: optuna.Study) -> FrozenTrial | None:
    """Return the finalist with the best mean on fresh seeds, or before any confirmation, the best in the search."""
    confirmed = confirmed_scores(study)
    if not confirmed:
        return next(iter(best_first(study, finalists(study))), None)
    best_number = min(confirmed, key=lambda number: _loss(study, fmean(confirmed[number])))
    return study.get_trials(deepcopy=False)[best_number]
