"""Turns flags, overrides and an experiment into the settings of each job."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from rl_zoo.config.coerce import coerce
from rl_zoo.config.resolve import split_off
from rl_zoo.config.settings import Origin, Setting, Source
from rl_zoo.config.spec import TuneSpec
from rl_zoo.errors import InputError, blame


@dataclass(frozen=True)
class Request:
    """A job's settings are in the order experiment, flags, overrides."""

    jobs: list[list[Setting]]
    tuning: TuneSpec
    launch: Callable[..., list[Any]] | None
    print_config: bool

    @property
    def settings(self) -> list[Setting]:
        if len(self.jobs) > 1:
            raise InputError("a study takes no sweep and no seeds; use --seeds-per-trial, and several values of --env")
        return self.jobs[0]


def make_request(flags: list[Setting], words: Sequence[str], multirun: bool, print_config: bool) -> Request:
    for_hydra = [word for word in words if word.lstrip("+~").startswith(("hydra/", "hydra."))]
    launch = None
    if for_hydra:
        from rl_zoo.cli.launchers import launcher

        launch = launcher(for_hydra)
    swept = _swept(flags, [word for word in words if word not in for_hydra], multirun)
    named = [(name, job) for name, settings in swept for job in _with_seeds(settings)]
    # The runs of an experiment take its name, so that the same command finds them again.
    jobs = [
        [Setting(("name",), name, Origin(Source.EXPERIMENT, "experiment")), *job] if name and len(named) > 1 else job
        for name, job in named
    ]
    split = [split_off(job, TuneSpec) for job in jobs]
    return Request([job for job, _ in split], split[0][1], launch, print_config)


def _swept(flags: list[Setting], words: Sequence[str], multirun: bool) -> Iterator[tuple[str | None, list[Setting]]]:
    if not words:
        yield None, flags
        return
    from rl_zoo.cli.overrides import compose_jobs

    for job in compose_jobs(words, multirun):
        given = [*flags, *job.overrides]
        paths = {("seed",) if setting.path == ("seeds",) else setting.path for setting in given}
        for choice in product(*(options for options in job.sweep if options[0].path not in paths)):
            yield job.name, [*job.experiment, *choice, *given]


def _with_seeds(settings: list[Setting]) -> list[list[Setting]]:
    """The later of `seed` and `seeds` holds."""
    chosen = [setting for setting in settings if setting.path in (("seed",), ("seeds",))]
    if len({setting.path for setting in chosen if setting.origin.source is Source.FLAG}) > 1:
        raise InputError("give --seed or --seeds, not both")
    rest = [setting for setting in settings if setting.path != ("seeds",)]
    if not chosen or chosen[-1].path == ("seed",):
        return [rest]
    origin = chosen[-1].origin
    with blame(origin.label):
        seeds = coerce(tuple(value) if isinstance(value := chosen[-1].value, list) else value, list[int])
        if not seeds:
            raise InputError("expected at least one seed")
    return [[*rest, Setting(("seed",), seed, origin)] for seed in seeds]
