"""The search itself: takes trials from the queue, draws their values, trains them and records their scores."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from statistics import fmean

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from rl_zoo.config.export import export_spec, plain
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.search import entry_value, steps_before_pruning
from rl_zoo.config.spec import RunSpec
from rl_zoo.console import make_printer
from rl_zoo.errors import CalledOffError, Stopped, TrainingError, describe
from rl_zoo.runs.folder import RunFolder
from rl_zoo.runs.record import RunRecord
from rl_zoo.runs.run import Run
from rl_zoo.runs.scores import Scores
from rl_zoo.workflows.launching.pool import Trainer, WorkerDiedError
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.lowered_counts import LoweredCount, lowered_counts
from rl_zoo.workflows.tuning.objective import NoObjectiveError, score_by
from rl_zoo.workflows.tuning.ranking import MAX_FINALISTS
from rl_zoo.workflows.tuning.sampling import draw, make_sampler
from rl_zoo.workflows.tuning.task import Task
from rl_zoo.workflows.tuning.trial_attributes import TrialRun, is_baseline, set_attributes
from rl_zoo.workflows.tuning.trial_queue import TrialQueue

_FAILURES_TO_GIVE_UP = 10
_CONFIRMATION_TIME_MARGIN = 1.2


class _ReportError(TrainingError):
    """The storage failed while a trial reported to it. Like a death, that says nothing of the trial's values."""


class Search:
    """One command's share of a study's trials. Several threads may call `run_trials` at once."""

    def __init__(
        self, task: Task, queue: TrialQueue, header: StudyHeader, deadline: float, on_trial_end: Callable[[int], None]
    ) -> None:
        """`deadline` is in seconds since the epoch. `on_trial_end` is given the number of each trial that ends."""
        self._task = task
        self._queue = queue
        self._header = header
        self._deadline = deadline
        self._on_trial_end = on_trial_end

        self._lock = threading.Lock()
        self._trials_left = task.options.n_trials
        self._started_trials: set[int] = set()
        self._run_durations: list[float] = []
        self._announced_counts: set[LoweredCount] = set()

    def run_trials(self, train: Trainer) -> None:
        """Run one trial after another with `train`, until the trials or the time are used up."""
        spec = self._task.spec
        while (trial := self._start_trial()) is not None:
            self._run_trial(trial, train)
            self._task.folder.copy_trial_for_zoo3(trial.number, spec.algo, spec.env)
            self._on_trial_end(trial.number)

    def _start_trial(self) -> optuna.Trial | None:
        with self._lock:
            if self._trials_left == 0 or self._is_hopeless() or not self._has_time_for_a_trial():
                return None
            trial = self._queue.start()
            if trial is not None:
                self._trials_left -= 1
                self._started_trials.add(trial.number)
            return trial

    def _is_hopeless(self) -> bool:
        """Tell whether many of this command's trials have failed, in a study where none has ever worked."""
        failed = [trial for trial in self._queue.trials(TrialState.FAIL) if trial.number in self._started_trials]
        return len(failed) >= _FAILURES_TO_GIVE_UP and not self._queue.trials(TrialState.COMPLETE, TrialState.PRUNED)

    def _has_time_for_a_trial(self) -> bool:
        """Tell whether another trial would leave time for confirming, which may take half of `--timeout`."""
        options = self._task.options
        seconds_per_run = fmean(self._run_durations) if self._run_durations else 0.0
        seconds_per_seed = seconds_per_run * len(self._task.entries)
        trial_seconds = seconds_per_seed * options.seeds_per_trial

        confirmation_rounds = math.ceil(MAX_FINALISTS * options.confirm_seeds / options.n_jobs)
        confirmation_seconds = _CONFIRMATION_TIME_MARGIN * confirmation_rounds * seconds_per_seed
        reserved_seconds = min(confirmation_seconds, (options.timeout or 0) / 2)
        return time.time() + trial_seconds + reserved_seconds < self._deadline

    def _run_trial(self, trial: optuna.Trial, train: Trainer) -> None:
        """Train `trial` and record how it ended. A signal or a missing objective ends the search too."""
        try:
            self._queue.complete(trial, self._score_trial(trial, train))
        except CalledOffError:
            if time.time() < self._deadline:
                self._queue.prune(trial)
            else:
                self._queue.fail(trial, "out of time", retry=True)
        except (Stopped, NoObjectiveError) as stop:
            self._queue.fail(trial, str(stop), retry=True)
            raise
        except (WorkerDiedError, _ReportError) as error:
            is_retried = self._queue.fail(trial, describe(error), retry=True, died=True)
            if is_retried:
                with self._lock:
                    self._trials_left += 1  # The retry takes its place.
        except Exception as error:
            self._queue.fail(trial, describe(error))

    def _score_trial(self, trial: optuna.Trial, train: Trainer) -> float:
        """Train on each of the trial's seeds in each env, and return the mean of the final scores."""
        task = self._task
        plans = self._draw_plans(trial)
        seeds = [self._header.trial_seed(trial.number, index) for index in range(task.options.seeds_per_trial)]
        self._record_settings(trial, plans, seeds)
        self._announce_lowered_counts(trial)

        seeds_and_envs = list(product(seeds, plans))
        scores: list[float] = []
        runs: list[TrialRun] = []
        for seed, env in seeds_and_envs:
            plan = task.prepare_run(plans[env], seed, task.folder.trial(trial.number), may_be_pruned=True)
            is_last_run = len(runs) + 1 == len(seeds_and_envs)
            on_evaluation = self._pruning_hook(trial, plan.spec, scores, is_last_run)

            start_time = time.time()
            run = train(plan, RunHooks(on_evaluation=on_evaluation, deadline=self._deadline))
            self._run_durations.append(time.time() - start_time)

            score = task.final_score(run)
            scores.append(self._header.scaled_score(env, score))
            runs.append(_describe_run(run, env, score))
            set_attributes(trial, runs=runs)
        return fmean(scores)

    def _draw_plans(self, trial: optuna.Trial) -> dict[str, ResolvedRun]:
        """Draw the trial's values, and plan its run in each env."""
        task = self._task
        with self._lock:  # The threads share one study, and so one sampler at a time.
            seed = self._header.sampler_seed(trial.number)
            self._queue.study.sampler = make_sampler(task.options, task.space, seed, trial.number)
            if not is_baseline(trial):
                return task.plan_all_envs(draw(trial, task.space))
            # The entry draws what it was enqueued with, for the sampler to learn from. Where its value lies outside
            # the space, it has no parameter.
            parameters = task.entry_parameters()
            draw(trial, [dimension for dimension in task.space if dimension.name in parameters])
            return task.plan_all_envs(None)

    def _record_settings(self, trial: optuna.Trial, plans: Mapping[str, ResolvedRun], seeds: list[int]) -> None:
        """Store what the trial really trains with, which fitting to the budget may have changed from what it drew."""
        hyperparams = plans[self._task.spec.env].spec.hp
        set_attributes(
            trial,
            values={dimension.key: plain(entry_value(hyperparams, dimension.key)) for dimension in self._task.space},
            settings={env: export_spec(plan.spec) for env, plan in plans.items()},
            seeds=seeds,
        )

    def _announce_lowered_counts(self, trial: optuna.Trial) -> None:
        """Say it the first time that a trial lowers a count which the user did not ask to have searched."""
        print_line = make_printer(self._task.spec.verbose)
        with self._lock:
            for count in lowered_counts(trial, self._task):
                if count not in self._announced_counts:
                    self._announced_counts.add(count)
                    print_line(f"{count.describe(trial)}; -params {count.key}:{count.entry_value} holds it")

    def _pruning_hook(
        self, trial: optuna.Trial, spec: RunSpec, earlier_scores: Sequence[float], is_last_run: bool
    ) -> Callable[[int, Scores], bool]:
        """Make the hook that reports each evaluation of a run to the pruner, and says whether the run goes on.

        What it reports is the mean of that evaluation and the final scores of the trial's earlier runs.
        """
        evaluations_per_run = self._task.n_evaluations
        eval_freq = spec.eval_freq
        assert eval_freq is not None, "a study sets it for each run"

        def should_continue(steps: int, scores: Scores) -> bool:
            objective = score_by(self._task.options.objective, scores)
            is_final = steps >= spec.hp.n_timesteps
            if steps < steps_before_pruning(spec.hp) and not is_final:
                return True

            evaluation_in_run = evaluations_per_run if is_final else steps // eval_freq
            evaluation_in_trial = len(earlier_scores) * evaluations_per_run + evaluation_in_run
            score = fmean([*earlier_scores, self._header.scaled_score(spec.env, objective)])
            try:
                trial.report(score, step=evaluation_in_trial)
                has_nothing_left = is_final and is_last_run
                return has_nothing_left or is_baseline(trial) or not trial.should_prune()
            except UpdateFinishedTrialError:  # Another worker took this one for dead, and has failed the trial.
                return False
            except Exception as error:
                raise _ReportError(f"cannot report to the storage: {describe(error)}") from error

        return should_continue


def _describe_run(run: Run, env: str, score: float) -> TrialRun:
    record = RunRecord.read(RunFolder.of(run.path, env).record)
    return TrialRun(env=env, seed=record.seed, num_threads=record.num_threads, score=score, path=str(run.path))
