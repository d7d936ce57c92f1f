"""Many runs from one command: all are checked, then trained here or on a cluster, then summed up."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rl_zoo.config.export import export_spec, first_difference
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import RunSpec
from rl_zoo.console import make_printer, warn
from rl_zoo.errors import InputError, TrainingError, describe
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.record import RunRecord
from rl_zoo.workflows.launching.cluster import Launch, saving_before_requeue
from rl_zoo.workflows.launching.pool import Trainer, run_side_by_side
from rl_zoo.workflows.training.assembly import check_buildable
from rl_zoo.workflows.training.hooks import RunHooks
from rl_zoo.workflows.training.planning import plan_run
from rl_zoo.workflows.training.run import train


@dataclass(frozen=True)
class Job:
    resolved: ResolvedRun
    title: str
    # The options that were left to us, such as a random seed, and that stay as an earlier try chose them.
    inherited_options: tuple[str, ...]

    def continuing_earlier_run(self) -> ResolvedRun:
        """A named job goes on in the folder of an earlier try, if there is one."""
        spec = self.resolved.spec
        if not spec.name or self.resolved.resume:
            return self.resolved
        parent = Path(spec.log_folder).expanduser() / spec.algo
        for _, path in reversed(numbered_folders(parent, folder_name(spec.env))):
            with suppress(InputError):
                record = RunRecord.read(RunFolder.of(path, spec.env).record)
                own = replace(spec, **{name: record.settings[name] for name in self.inherited_options})
                is_alike = not first_difference(record.settings, export_spec(own))
                if is_alike and (record.name, record.total_timesteps) == (spec.name, spec.hp.n_timesteps):
                    return replace(self.resolved, spec=own, resume=path)
        return self.resolved


def plan_jobs(jobs: Sequence[Sequence[Setting]]) -> list[Job]:
    plans = [plan_run(settings) for settings in jobs]
    if len(plans) > 1 and any(plan.resume for plan in plans):
        raise InputError("--resume continues one run; give several a --name, and the same command continues them")
    requests = [_as_requested(plan) for plan in plans]
    planned = []
    for index, plan in enumerate(plans):
        peers = [job for job, other in zip(jobs, plans, strict=True) if other.spec.name == plan.spec.name]
        words = [str(plan.spec.name)] if len(peers) < len(jobs) else []
        title = ", ".join([f"{plan.spec.algo} on {plan.spec.env}", *words, *_peculiarities(jobs[index], peers)])
        if requests[index] in requests[:index]:
            raise InputError(f"{title} would be run twice")
        inherited = plan.automatic
        if "core" in inherited and any(replace(requests[index], core=core) in requests for core in ("fast", "sb3")):
            # In a sweep such as core=sb3,auto, an earlier run on the other core belongs to the other job.
            inherited.remove("core")
        planned.append(Job(plan, title, tuple(inherited)))
    return planned


def _as_requested(plan: ResolvedRun) -> RunSpec:
    """The spec as the user asked for it, before we chose a random seed or a core."""
    return replace(plan.spec, **{name: getattr(RunSpec, name) for name in plan.automatic})


def _peculiarities(job: Sequence[Setting], peers: Sequence[Sequence[Setting]]) -> list[str]:
    in_force = {setting.path: setting for setting in job if setting.path[0] not in ("algo", "env")}.values()
    return [f"{own.path[-1]}={own.value}" for own in in_force if any(own not in other for other in peers)]


def run_jobs(jobs: Sequence[Job], n_jobs: int, launch: Launch | None) -> None:
    for spec in dict.fromkeys(replace(job.resolved.spec, seed=0) for job in jobs):
        check_buildable(spec)
    spec = jobs[0].resolved.spec
    say = make_printer(spec.verbose)
    if launch and not spec.name:  # A job that is requeued has to find its folder again.
        name = time.strftime("sweep-%Y%m%d-%H%M%S")
        jobs = [
            replace(job, resolved=replace(job.resolved, spec=replace(job.resolved.spec, name=name))) for job in jobs
        ]
        say(f"This experiment is named {name}; with --name {name}, the same command continues it")
    if launch:
        tasks = [partial(saving_before_requeue, partial(_attempt, job, train)) for job in jobs]
        outcomes = launch(tasks, Path(spec.log_folder).expanduser())
    else:
        outcomes = _run_here(jobs, min(n_jobs, len(jobs)), say)
    if paths := [outcome for outcome in outcomes if isinstance(outcome, Path)]:
        from rl_zoo.workflows.reporting.summary import summary  # Its statistics would cost each run 30 MB.

        say(summary(paths))
    failures = [f"{job.title}: {why}" for job, why in zip(jobs, outcomes, strict=True) if not isinstance(why, Path)]
    if failures:
        error = TrainingError(f"{len(failures)} of {len(jobs)} runs failed")
        error.add_note("\n".join(f"  {failure}" for failure in failures))
        raise error


def _attempt(job: Job, trainer: Trainer, quiet: bool = False) -> Path | str:
    """The run's folder, or why it failed."""
    try:
        resolved = job.continuing_earlier_run()
        if quiet:
            resolved = replace(resolved, spec=replace(resolved.spec, verbose=0, progress=False))
        return trainer(resolved, RunHooks()).path
    except Exception as error:
        return describe(error)


def _run_here(jobs: Sequence[Job], n_jobs: int, say: Callable[[str], None]) -> list[Path | str]:
    outcomes: dict[int, Path | str] = {}
    queue = enumerate(jobs)

    def work(trainer: Trainer) -> None:
        for index, job in queue:
            say(f"[{index + 1}/{len(jobs)}] {job.title}")
            outcome = outcomes[index] = _attempt(job, trainer, quiet=n_jobs > 1)
            if not isinstance(outcome, Path):
                warn(f"[{index + 1}/{len(jobs)}] failed: {outcome}")
            elif n_jobs > 1:
                say(f"[{index + 1}/{len(jobs)}] finished: {outcome}")

    try:
        run_side_by_side(work, n_jobs)
    except KeyboardInterrupt as stop:
        is_named = bool(jobs[0].resolved.spec.name)
        advice = "`rl_zoo runs` lists the runs to --resume. With a --name, the same command would continue them all"
        stop.add_note("The same command continues the experiment" if is_named else advice)
        raise
    return [outcomes[index] for index in range(len(jobs))]
