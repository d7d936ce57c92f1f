"""Plans the jobs of one command, each of which is one run, and finds the earlier try that a named job continues."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from rl_zoo.config.export import export_spec, first_difference
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import InputError
from rl_zoo.runs.files import numbered_folders
from rl_zoo.runs.folder import RunFolder, folder_name
from rl_zoo.runs.record import RunRecord
from rl_zoo.workflows.training.planning import plan_run


@dataclass(frozen=True)
class Job:
    """One run of a command. Its `title` tells it from the command's other jobs."""

    resolved: ResolvedRun
    title: str
    # The options that were left to us, such as a random seed, and that stay as an earlier try chose them.
    inherited_options: tuple[str, ...]

    def continuing_earlier_run(self) -> ResolvedRun:
        """Return the run to train. A named job goes on in the folder of its latest earlier try, if there is one."""
        spec = self.resolved.spec
        if not spec.name or self.resolved.resume:
            return self.resolved
        earlier_runs = _earlier_runs(spec)
        for path, record in earlier_runs:
            continued_spec = self._with_choices_of(record)
            if _is_same_run(record, continued_spec):
                return replace(self.resolved, spec=continued_spec, resume=path)
        # A seed that has not begun takes the core of the others, or a report would not pool them.
        for _, record in earlier_runs:
            sibling_spec = self._with_choices_of(record)
            if _is_same_run(record, replace(sibling_spec, seed=record.seed)):
                return replace(self.resolved, spec=replace(sibling_spec, seed=spec.seed))
        return self.resolved

    def with_name(self, name: str) -> "Job":
        spec = replace(self.resolved.spec, name=name)
        return replace(self, resolved=replace(self.resolved, spec=spec))

    def _with_choices_of(self, record: RunRecord) -> RunSpec:
        """Return this job's spec, with what was left to us settled as it was for the run of `record`."""
        return replace(self.resolved.spec, **{name: record.settings[name] for name in self.inherited_options})


def plan_jobs(settings_per_job: Sequence[Sequence[Setting]]) -> list[Job]:
    """Resolve and check all jobs, so that a mistake in the last is found before the first is trained."""
    plans = [plan_run(settings) for settings in settings_per_job]
    if len(plans) > 1 and any(plan.resume for plan in plans):
        raise InputError("--resume continues one run; give several a --name, and the same command continues them")

    settings_by_name: dict[str | None, list[Sequence[Setting]]] = {}
    for settings, plan in zip(settings_per_job, plans, strict=True):
        settings_by_name.setdefault(plan.spec.name, []).append(settings)
    requests = [_as_requested(plan) for plan in plans]

    jobs = []
    for index, plan in enumerate(plans):
        spec = plan.spec
        title_words = [f"{spec.algo} on {spec.env}"]
        if len(settings_by_name) > 1:
            title_words.append(str(spec.name))
        title_words += _distinguishing_settings(settings_per_job[index], settings_by_name[spec.name])
        title = ", ".join(title_words)
        if requests[index] in requests[:index]:
            raise InputError(f"{title} would be run twice")
        jobs.append(Job(plan, title, _inherited_options(plan, requests)))
    return jobs


def _earlier_runs(spec: RunSpec) -> list[tuple[Path, RunRecord]]:
    """Return the folder and the record of each run of this algorithm and env, the latest first."""
    algo_folder = Path(spec.log_folder).expanduser() / spec.algo
    runs = []
    for _, path in reversed(numbered_folders(algo_folder, folder_name(spec.env))):
        with suppress(InputError):  # It is RL Zoo's, or was killed before it had a record.
            runs.append((path, RunRecord.read(RunFolder.of(path, spec.env).record)))
    return runs


def _is_same_run(record: RunRecord, spec: RunSpec) -> bool:
    if record.name != spec.name or record.total_timesteps != spec.hp.n_timesteps:
        return False
    return not first_difference(record.settings, export_spec(spec))


def _as_requested(plan: ResolvedRun) -> RunSpec:
    """Return the spec as the user asked for it, before we chose a random seed or a core."""
    defaults = {name: getattr(RunSpec, name) for name in plan.automatic}
    return replace(plan.spec, **defaults)


def _inherited_options(plan: ResolvedRun, all_requests: Sequence[RunSpec]) -> tuple[str, ...]:
    """Return the options that `plan` left to us, and may therefore take from an earlier try."""
    request = _as_requested(plan)
    if any(replace(request, core=core) in all_requests for core in ("fast", "sb3")):
        # In a sweep such as core=sb3,auto, an earlier run on the other core belongs to the other job.
        return tuple(name for name in plan.automatic if name != "core")
    return tuple(plan.automatic)


def _distinguishing_settings(settings: Sequence[Setting], peers: Sequence[Sequence[Setting]]) -> list[str]:
    """Return `key=value` for each of a job's settings that some other job of its experiment does not share."""
    last_at_each_path = {setting.path: setting for setting in settings}
    words = []
    for path, setting in last_at_each_path.items():
        is_in_title = path[0] in ("algo", "env")
        if not is_in_title and any(setting not in peer for peer in peers):
            words.append(f"{path[-1]}={setting.value}")
    return words
