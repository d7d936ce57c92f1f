"""Plans the jobs of one command, each of which is one run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.settings import KeyPath, Setting
from rl_zoo.config.spec import RunSpec
from rl_zoo.errors import InputError
from rl_zoo.workflows.experiments.earlier_runs import EarlierRuns
from rl_zoo.workflows.training.planning import plan_run


@dataclass(frozen=True)
class Job:
    """One run of a command. Its `title` tells it from the command's other jobs."""

    resolved: ResolvedRun
    title: str
    earlier_runs: EarlierRuns

    def continuing_earlier_run(self) -> ResolvedRun:
        """Return the run to train. A named job goes on in the folder of its earlier try, if there is one."""
        if not self.resolved.spec.name or self.resolved.resume:
            return self.resolved
        return self.earlier_runs.continuing(self.resolved)

    def with_name(self, name: str) -> "Job":
        spec = replace(self.resolved.spec, name=name)
        return replace(self, resolved=replace(self.resolved, spec=spec))


def plan_jobs(settings_per_job: Sequence[Sequence[Setting]]) -> list[Job]:
    """Resolve and check all jobs, so that a mistake in the last is found before the first is trained."""
    plans = [plan_run(settings) for settings in settings_per_job]
    if len(plans) > 1 and any(plan.resume for plan in plans):
        raise InputError("--resume continues one run; give several a --name, and the same command continues them")
    requests = [_as_requested(plan) for plan in plans]

    # The jobs of one name form an experiment. A command has several if it sweeps over experiment files.
    indices_by_name = defaultdict(list)
    for index, plan in enumerate(plans):
        indices_by_name[plan.spec.name].append(index)
    varied_paths = {}
    earlier_runs = {}
    for name, indices in indices_by_name.items():
        varied_paths[name] = _varied_paths([settings_per_job[index] for index in indices])
        earlier_runs[name] = EarlierRuns([requests[index] for index in indices])

    jobs = []
    seen_requests = set()
    for settings, plan, request in zip(settings_per_job, plans, requests, strict=True):
        name = request.name
        title = _title(request, settings, varied_paths[name], shows_name=len(indices_by_name) > 1)
        if request in seen_requests:
            raise InputError(f"{title} would be run twice")
        seen_requests.add(request)
        jobs.append(Job(earlier_runs[name].with_request(plan, request), title, earlier_runs[name]))
    return jobs


def _as_requested(plan: ResolvedRun) -> RunSpec:
    """Return the spec as the user asked for it, before we chose a random seed or a core."""
    defaults = {name: getattr(RunSpec, name) for name in plan.automatic}
    return replace(plan.spec, **defaults)


def _varied_paths(settings_per_job: Sequence[Sequence[Setting]]) -> set[KeyPath]:
    """Return the paths at which the jobs do not all have the same setting."""
    first, *others = [_last_at_each_path(settings) for settings in settings_per_job]
    paths: set[KeyPath] = set()
    for other in others:
        paths.update(path for path in first.keys() | other.keys() if first.get(path) != other.get(path))
    return paths


def _title(spec: RunSpec, settings: Sequence[Setting], varied_paths: set[KeyPath], shows_name: bool) -> str:
    """Describe a job, as in "ppo on CartPole-v1, gamma=0.9, seed=1"."""
    words = [f"{spec.algo} on {spec.env}"]
    if shows_name:
        words.append(str(spec.name))
    for path, setting in _last_at_each_path(settings).items():
        if path in varied_paths and path[0] not in ("algo", "env"):
            words.append(f"{path[-1]}={setting.value}")
    return ", ".join(words)


def _last_at_each_path(settings: Sequence[Setting]) -> dict[KeyPath, Setting]:
    return {setting.path: setting for setting in settings}
