"""Runs trials, and then the best of them again on fresh seeds."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from statistics import fmean
from typing import Any

import optuna
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from rl_zoo.compute.randomness import derived_seed
from rl_zoo.config.export import export_spec, plain
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.search import entry_value, steps_before_judging
from rl_zoo.config.spec import TuneSpec
from rl_zoo.errors import CalledOffError, Stopped, describe
from rl_zoo.runs.folder import RunFolder, StudyFolder
from rl_zoo.runs.record import RunRecord
from rl_zoo.workflows.launching.pool import Trainer, WorkerDiedError
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.run import Run
from rl_zoo.workflows.tuning import sampling
from rl_zoo.workflows.tuning.header import StudyHeader
from rl_zoo.workflows.tuning.results import CONFIRMATION, finalists
from rl_zoo.workflows.tuning.task import Task, normalised
from rl_zoo.workflows.tuning.trial_queue import TrialQueue

_FAILURES_TO_GIVE_UP = 10
_DRAWING, _SEARCHING, _CONFIRMING = range(3)  # Each has seeds of its own.


class Search:
    """`search` and `confirm` may each be called from several threads at once."""

    def __init__(
        self,
        task: Task,
        ledger: TrialQueue,
        folder: StudyFolder,
        options: TuneSpec,
        header: StudyHeader,
        deadline: float,
        on_trial: Callable[[int], None],
    ) -> None:
        self._task, self._ledger, self._folder, self._options = task, ledger, folder, options
        self._seed, self._scales, self._deadline, self._on_trial = header.seed, header.scales, deadline, on_trial
        self._lock, self._trials_left, self._own_trials = threading.Lock(), options.n_trials, list[int]()
        self._run_seconds: list[float] = []
        self._to_confirm: list[tuple[FrozenTrial, int]] | None = None

    def search(self, train: Trainer) -> None:
        while trial := self._start():
            try:
                self._ledger.finish(trial, self._score(trial, train))
            except CalledOffError:
                if time.time() < self._deadline:
                    self._ledger.finish(trial, None)
                else:
                    self._ledger.fail(trial, "out of time", retry=True)
            except Stopped as stop:
                self._ledger.fail(trial, str(stop), retry=True)
                raise
            except WorkerDiedError as error:
                self._ledger.fail(trial, describe(error), retry=True, died=True)
                with self._lock:
                    self._trials_left += 1
            except Exception as error:
                self._ledger.fail(trial, describe(error))
            self._on_trial(trial.number)

    def confirm(self, train: Trainer) -> None:
        """Every finalist gets the same fresh seeds. Each result is stored at once, for a later command to go on."""
        while job := self._next_confirmation():
            trial, index = job
            seed, folder = derived_seed(self._seed, _CONFIRMING, index), self._folder.confirmation(trial.number)
            drawn = {item.key: item.decode(trial.params[item.name]) for item in self._task.space}
            result: dict[str, Any] = {"seed": seed}
            try:
                with self._lock:
                    plans = self._plans(None if trial.user_attrs.get("is_entry") else drawn)
                hooks = RunHooks(deadline=self._deadline)
                runs = {env: train(self._task.run_of(plan, seed, folder, False), hooks) for env, plan in plans.items()}
                result["score"] = fmean(self._final_score(env, run) for env, run in runs.items())
            except CalledOffError:
                return
            except WorkerDiedError:
                continue
            except Exception as error:
                result["error"] = describe(error)
            self._ledger.study.set_user_attr(f"{CONFIRMATION} {trial.number} {index}", result)

    def _start(self) -> optuna.Trial | None:
        with self._lock:
            if not self._trials_left or self._is_hopeless() or not self._has_time():
                return None
            if trial := self._ledger.start():
                self._trials_left -= 1
                self._own_trials.append(trial.number)
            return trial

    def _is_hopeless(self) -> bool:
        failed = [trial for trial in self._ledger.trials(TrialState.FAIL) if trial.number in self._own_trials]
        return len(failed) >= _FAILURES_TO_GIVE_UP and not self._ledger.trials(TrialState.COMPLETE, TrialState.PRUNED)

    def _has_time(self) -> bool:
        """For another trial, and for confirming, which may take half of the whole."""
        options, per_seed = self._options, fmean(self._run_seconds or [0]) * len(self._task.entries)
        rounds = math.ceil(4 * options.confirm_seeds / options.n_jobs)
        reserve = min(1.2 * rounds * per_seed, (options.timeout or 0) / 2)
        return time.time() + per_seed * options.seeds_per_trial + reserve < self._deadline

    def _plans(self, drawn: Mapping[str, Any] | None) -> dict[str, ResolvedRun]:
        return {env: self._task.plan(env, drawn) for env in self._task.entries}

    def _score(self, trial: optuna.Trial, train: Trainer) -> float:
        task, number, is_entry = self._task, trial.number, trial.user_attrs.get("is_entry")
        with self._lock:
            seed = derived_seed(self._seed, _DRAWING, number)
            self._ledger.study.sampler = sampling.make_sampler(self._options, task.space, seed, number)
            drawn = sampling.draw(trial, task.space)
            plans = self._plans(None if is_entry else drawn)
        seeds = [derived_seed(self._seed, _SEARCHING, number, index) for index in range(self._options.seeds_per_trial)]
        first = plans[task.spec.env].spec.hp
        trial.set_user_attr("values", {item.key: plain(entry_value(first, item.key)) for item in task.space})
        trial.set_user_attr("settings", {env: export_spec(plan.spec) for env, plan in plans.items()})
        trial.set_user_attr("seeds", seeds)

        scores: list[float] = []
        runs: list[dict[str, Any]] = []
        for seed, env in product(seeds, plans):
            run_plan, started = task.run_of(plans[env], seed, self._folder.trial(number), True), time.time()
            is_last = len(scores) + 1 == len(seeds) * len(plans)
            run = train(run_plan, RunHooks(self._judge(trial, run_plan, scores, is_last), self._deadline))
            self._run_seconds.append(time.time() - started)
            scores.append(self._final_score(env, run))
            threads = RunRecord.read(RunFolder.of(run.path, env).record).num_threads
            raw = run.evaluations[run.timesteps].mean_reward
            runs.append({"env": env, "seed": seed, "num_threads": threads, "score": raw, "path": str(run.path)})
            trial.set_user_attr("runs", runs)
        return fmean(scores)

    def _judge(
        self, trial: optuna.Trial, plan: ResolvedRun, earlier: Sequence[float], is_last: bool
    ) -> Callable[[int, float], bool]:
        spec, per_run = plan.spec, self._task.n_evaluations()

        def goes_on(steps: int, score: float) -> bool:
            is_final = steps >= spec.hp.n_timesteps
            if steps < steps_before_judging(spec.hp) and not is_final:
                return True
            step = len(earlier) * per_run + (per_run if is_final else steps // spec.eval_freq)
            with suppress(UpdateFinishedTrialError):
                trial.report(fmean([*earlier, normalised(score, self._scales.get(spec.env))]), step)
                return (is_final and is_last) or trial.user_attrs.get("is_entry", False) or not trial.should_prune()
            return False  # Others took it for dead.

        return goes_on

    def _final_score(self, env: str, run: Run) -> float:
        return normalised(run.evaluations[run.timesteps].mean_reward, self._scales.get(env))

    def _next_confirmation(self) -> tuple[FrozenTrial, int] | None:
        with self._lock:
            if self._to_confirm is None:
                done, study = self._ledger.study.user_attrs, self._ledger.study
                jobs = product(range(self._options.confirm_seeds), finalists(study))
                self._to_confirm = [(trial, i) for i, trial in jobs if f"{CONFIRMATION} {trial.number} {i}" not in done]
            return self._to_confirm.pop(0) if self._to_confirm and time.time() < self._deadline else None
