"""Expands flags, overrides, sweeps and seeds into jobs. A job is the list of settings for one run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from rl_zoo.config.coerce import coerce
from rl_zoo.config.resolve import split_off_options
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import TuneSpec
from rl_zoo.errors import InputError, blame

if TYPE_CHECKING:
    from rl_zoo.workflows.launching.cluster import Launch

_SEED = ("seed",)
_SEEDS = ("seeds",)


@dataclass(frozen=True)
class Request:
    """What a `train` or `tune` command line asks for."""

    settings_per_job: list[list[Setting]]
    """The settings of each run, in the order in which they apply: the experiment's, the flags', the overrides'."""
    tuning: TuneSpec
    """The options of a study. `train` reads `n_jobs` from them, and the study and trial that `--trial-id` means."""
    launch: "Launch | None"
    """The function that hands work to a Hydra launcher, if the command line names one."""
    print_config: bool

    @property
    def settings(self) -> list[Setting]:
        """The settings of the only job. A study is one job, so this refuses a request for several."""
        if len(self.settings_per_job) > 1:
            raise InputError("a study takes no sweep and no seeds; use --seeds-per-trial, and several values of --env")
        return self.settings_per_job[0]


class _Job(NamedTuple):
    experiment_name: str | None
    settings: list[Setting]


def make_request(flag_settings: list[Setting], overrides: Sequence[str], multirun: bool, print_config: bool) -> Request:
    """Combine the settings of the flags with Hydra's `overrides` into one job for each point of a sweep and seed."""
    launcher_overrides = [override for override in overrides if _configures_hydra(override)]
    run_overrides = [override for override in overrides if not _configures_hydra(override)]
    launch = None
    if launcher_overrides:
        from rl_zoo.cli.launchers import make_launcher  # Hydra is slow to import, and most commands do without it.

        launch = make_launcher(launcher_overrides)

    jobs = []
    for experiment_name, settings in _expand_sweeps(flag_settings, run_overrides, multirun):
        jobs += [_Job(experiment_name, seeded) for seeded in expand_seeds(settings)]

    settings_of_runs = []
    tuning_specs = []
    for job in jobs:
        settings = _with_experiment_name(job) if len(jobs) > 1 else job.settings
        run_settings, tuning = split_off_options(settings, TuneSpec)
        settings_of_runs.append(run_settings)
        tuning_specs.append(tuning)
    # Options such as `n_jobs` hold for the whole command, so the first job's are taken.
    return Request(settings_of_runs, tuning_specs[0], launch, print_config)


def _configures_hydra(override: str) -> bool:
    return override.lstrip("+~").startswith(("hydra/", "hydra."))


def _with_experiment_name(job: _Job) -> list[Setting]:
    """Name the run after its experiment file, so that the same command finds it again. `--name` still wins."""
    if not job.experiment_name:
        return job.settings
    name = Setting(("name",), job.experiment_name, Origin(Source.EXPERIMENT, "experiment"))
    return [name, *job.settings]


def _expand_sweeps(flag_settings: list[Setting], overrides: Sequence[str], multirun: bool) -> Iterator[_Job]:
    """Yield a job for each combination of the values that the overrides and the experiment file sweep over."""
    if not overrides:
        yield _Job(None, flag_settings)
        return
    from rl_zoo.cli.overrides import compose_jobs  # Hydra is slow to import, and most commands do without it.

    for composed in compose_jobs(overrides, multirun):
        command_line = [*flag_settings, *composed.overrides]
        # The experiment does not sweep a key that the command line sets.
        fixed_paths = {_SEED if setting.path == _SEEDS else setting.path for setting in command_line}
        axes = [axis for axis in composed.sweep_axes if axis[0].path not in fixed_paths]
        for swept_settings in product(*axes):
            yield _Job(composed.experiment_name, [*composed.experiment, *swept_settings, *command_line])


def expand_seeds(settings: list[Setting]) -> list[list[Setting]]:
    """Return a copy of `settings` for each of its `seeds`. If both `seed` and `seeds` are set, the later one holds."""
    seed_settings = [setting for setting in settings if setting.path in (_SEED, _SEEDS)]
    paths_from_flags = {setting.path for setting in seed_settings if setting.origin.source is Source.FLAG}
    if paths_from_flags == {_SEED, _SEEDS}:
        raise InputError("give --seed or --seeds, not both")

    other_settings = [setting for setting in settings if setting.path != _SEEDS]
    if not seed_settings or seed_settings[-1].path == _SEED:
        return [other_settings]
    seeds_setting = seed_settings[-1]
    return [[*other_settings, Setting(_SEED, seed, seeds_setting.origin)] for seed in _check_seeds(seeds_setting)]


def _check_seeds(setting: Setting) -> Sequence[int]:
    # `coerce` takes frozen values, in which a list is a tuple.
    value = tuple(setting.value) if isinstance(setting.value, list) else setting.value
    with blame(setting.origin.label):
        seeds = coerce(value, list[int])
        if not seeds:
            raise InputError("expected at least one seed")
    return seeds
