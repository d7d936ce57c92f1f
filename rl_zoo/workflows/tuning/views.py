"""Shows a study on the screen: its trials while it runs, and its result at the end."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import optuna
from optuna.trial import FrozenTrial, TrialState
from rich.table import Table
from rich.text import Text

from rl_zoo.config.export import short_value
from rl_zoo.console import make_printer, on_terminal, redrawing
from rl_zoo.workflows.reporting.statistics import describe_mean, mean_and_margin
from rl_zoo.workflows.tuning.outcome import Study
from rl_zoo.workflows.tuning.ranking import best_first
from rl_zoo.workflows.tuning.trial_attributes import attributes_of, is_baseline

_BEST_TRIALS_SHOWN = 5
_RUNNING_TRIALS_SHOWN = 8
_THE_ENTRY = "the present entry"


class _TrialRow(NamedTuple):
    """A trial in words. `details` are its values, or why it failed."""

    number: str
    state: str
    score: str
    details: str


@contextmanager
def show_progress(study: optuna.Study, verbose: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of each trial that ends.

    A terminal gets a live table, which needs no such calls. A log gets one line for each trial.
    """
    if verbose and on_terminal():
        with redrawing(lambda: _live_table(study)):
            yield lambda number: None
        return

    print_line = make_printer(verbose)

    def print_trial(number: int) -> None:
        row = _describe_trial(study.get_trials(deepcopy=False)[number])
        print_line(f"Trial {row.number} {row.state}: {row.score}  {row.details}")

    yield print_trial


def describe_result(result: Study, study: optuna.Study) -> str:
    """Name the winner and its values, after the finalists' scores on fresh seeds if there are any."""
    values = _THE_ENTRY if result.best_trial == result.entry_trial else _describe_values(result.best_values)
    if not result.confirmed:
        return f"Best: trial {result.best_trial} (not confirmed on fresh seeds, so its score is too good): {values}"

    n_seeds = max(len(scores) for scores in result.confirmed.values())
    noun = "seed" if n_seeds == 1 else "seeds"
    lines = [f"On {n_seeds} fresh {noun}, with the 95% interval of the mean:"]
    trials = study.get_trials(deepcopy=False)
    for number, scores in result.confirmed.items():
        name = f"trial {number}"
        if number == result.entry_trial:
            name += f" ({_THE_ENTRY})"
        lines.append(f"  {name:<30}{describe_mean(scores):<24}{trials[number].value:,.2f} in the search")
    lines.append(f"Best: trial {result.best_trial}: {values}")
    if _may_be_chance(result):
        lines.append("Its lead over the present entry may be chance; more --confirm-seeds would tell")
    return "\n".join(lines)


def _may_be_chance(result: Study) -> bool:
    """Whether the 95% interval of the winner's lead, seed by seed, takes in 0."""
    best = result.confirmed.get(-1 if result.best_trial is None else result.best_trial, ())
    entry = result.confirmed.get(-1 if result.entry_trial is None else result.entry_trial, ())
    if result.best_trial == result.entry_trial or not best or len(best) != len(entry):
        return False
    lead, margin = mean_and_margin([ours - theirs for ours, theirs in zip(best, entry, strict=True)])
    return margin is None or bool(abs(lead) <= margin)


def _live_table(study: optuna.Study) -> Table:
    """Make a table of the best trials, the entry wherever it ranks, and the trials that are running."""
    trials = study.get_trials(deepcopy=False)
    complete = [trial for trial in trials if trial.state is TrialState.COMPLETE]
    ranked = best_first(study, complete)
    outranked_entry = [trial for trial in ranked[_BEST_TRIALS_SHOWN:] if is_baseline(trial)]
    running = [trial for trial in trials if trial.state is TrialState.RUNNING]

    state_counts = Counter(_state_name(trial) for trial in trials)
    caption = ", ".join(f"{count} {state}" for state, count in state_counts.items())
    table = Table("Trial", "State", "Score", caption=caption)
    table.add_column("Values", overflow="ellipsis")
    for trial in [*ranked[:_BEST_TRIALS_SHOWN], *outranked_entry, *running[:_RUNNING_TRIALS_SHOWN]]:
        # As `Text`, or rich would take the brackets of a list for markup.
        table.add_row(*map(Text, _describe_trial(trial)))
    return table


def _state_name(trial: FrozenTrial) -> str:
    return "failed" if trial.state is TrialState.FAIL else trial.state.name.lower()


def _describe_trial(trial: FrozenTrial) -> _TrialRow:
    score = trial.value
    if score is None and trial.last_step:
        score = trial.intermediate_values[trial.last_step]

    attributes = attributes_of(trial)
    if attributes.get("error"):
        details = attributes["error"]
    elif is_baseline(trial):
        details = _THE_ENTRY
    else:
        details = _describe_values(attributes.get("values", {}))
    return _TrialRow(str(trial.number), _state_name(trial), "-" if score is None else f"{score:,.2f}", details)


def _describe_values(values: Mapping[str, object]) -> str:
    """Put searched values on one short line, such as `learning_rate=lin_0.00123 net_arch=[64,64]`."""
    words = []
    for key, value in values.items():
        innermost_key = key.rpartition(".")[2]
        words.append(f"{innermost_key}={short_value(value)}")
    return " ".join(words)
